"""Inputs, outputs and their errors."""

import math

import numpy as np
import pytest
import torch

import pecten
from tests.context.helpers import PATH, context, rows, same

COPY = "type item(i32)\nrel out(i) = item(i)\n"
X = torch.tensor([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])


def layer(program=COPY, mapping=range(3), outputs=range(3), **options):
    mappings = {} if mapping is None else {"item": mapping}
    return pecten.Module(
        program=program, input_mappings=mappings, output_relation="out", output_mapping=outputs, **options
    )


def as_lists(batch):
    return [[(p, (i,)) for i, p in enumerate(row)] for row in batch]


@pytest.mark.parametrize(
    "given",
    [X, list(X), X.numpy(), X.T.contiguous().T, as_lists(X), as_lists(X.tolist()), as_lists(X[..., None])],
    ids=["tensor", "tensors", "array", "strided", "facts", "floats", "one-element-tags"],
)
def test_every_form_of_input_gives_the_same_result(given):
    same(layer()(item=given), X)


def test_tensors_and_fact_lists_mix_and_share_gradients():
    x = X.clone().requires_grad_()
    module = layer(COPY + "type gate()\nrel out(3) = item(0), gate()", outputs=[3, 0, 3, 7])
    out = module(item=x, gate=[[(x[0, 2], ())], []])
    same(out, [[0.1, 0.2, 0.1, 0], [0, 0.6, 0, 0]])
    same(torch.autograd.grad(out.sum(), x)[0], [[2, 0, 0.4], [1, 0, 0]])


@pytest.mark.parametrize(
    ("shape", "message"),
    [((3,), r"\(3,\).*\(batch, 3\).*\n.*batch axis"), ((2, 1, 3), r"\(2, 1, 3\).*\(batch, 3\)"), ((), r"\(\)")],
)
def test_a_wrong_shape_names_the_relation_and_both_shapes(shape, message):
    with pytest.raises(pecten.DataError, match=f"`item`.*{message}"):
        layer()(item=torch.full(shape, 0.1))


@pytest.mark.parametrize("form", [lambda x: x, as_lists], ids=["tensor", "facts"])
@pytest.mark.parametrize(("value", "message"), [(-2.0, "softmax"), (1.5, r"1\.5"), (math.nan, "NaN")])
def test_logits_and_nan_name_the_relation_and_the_sample(form, value, message):
    x = X.clone()
    x[1, 2] = value
    with pytest.raises(pecten.DataError, match=f"(?s)`item`, sample 1, fact \\(?2.*{message}"):
        layer()(item=form(x))


def test_other_bad_calls_say_what_is_expected():
    for call, message in [
        (lambda: layer()(X), "by name"),
        (lambda: layer()(itme=X), "did you mean `item`"),
        (lambda: layer(mapping=None)(item=X), "no input mapping"),
        (lambda: layer()(item=as_lists(X)[0]), "`item`.*list of"),
        (lambda: layer()(item=None), "`item`"),
        (lambda: layer()(item=[X[0], X[1, :2]]), "differ in shape"),
        (lambda: layer()(item=[[(0.5, (1, 2))]]), "`item`, sample 0, fact 0"),
        (lambda: layer()(item=as_lists(X), disjunctions={"item": [[[0, 1]]]}), "for each sample"),
        (lambda: layer(mapping=pecten.Map(range(3), disjunctive=True))(item=X * 1.5), r"sample 0.*sum to 1\.5"),
        (lambda: layer(outputs={0: range(3)}), "bad output mapping"),
        (lambda: layer(outputs=["a"]), "output mapping of `out`, entry 0"),
        (lambda: layer(provenance="topkproofs"), "differentiable"),
        (lambda: layer(retain_topk={"item": 4}), "retain_k"),
        (lambda: layer(test_k=0), "positive integer"),
        (lambda: layer(dispatch="fast"), "dispatch"),
    ]:
        with pytest.raises(pecten.DataError, match=f"(?s){message}"):
            call()


def test_a_mapped_input_that_is_left_out_warns():
    module = pecten.Module(
        program="type a(i32), b(i32)\nrel out(x) = a(x), not b(x)",
        input_mappings={"a": range(3), "b": range(3)},
        output_mappings={"out": range(3)},
    )
    with pytest.warns(pecten.PectenWarning, match="`b`"):
        same(module(a=X), X)


EITHER = "type item(i32)\nrel out() = item(0) or item(1)"


def test_disjunctions_apply_to_the_entries_of_a_tensor():
    x = X.clone().requires_grad_()
    out = layer(EITHER, outputs=())(item=x, disjunctions={"item": [[[0, 1]], []]})
    same(out, [0.2 + 0.3, 1 - 0.4 * 0.7])
    same(torch.autograd.grad(out.sum(), x)[0], [[1, 1, 0], [0.7, 0.4, 0]])


def test_disjunctions_that_repeat_the_mapping_keep_its_graph():
    module = layer(EITHER, pecten.Map(range(3), disjunctive=True), ())
    same(module(item=X, disjunctions={"item": [[[0, 1]], [range(3)]]}), [0.5, 0.9])
    assert module.counts.runs == 0


def test_disjunctions_that_cannot_apply_are_refused():
    for mapping, name, groups, message in [
        (range(3), "itme", [[[0, 1]], []], "did you mean `item`"),
        (range(3), "item", [[0, 1], []], "for each sample"),
        (range(3), "item", [[[0, 1]]], "for each sample"),
        (pecten.Map(range(3), retain_k=2), "item", [[[0, 1]], []], "disjunctive=True"),
    ]:
        with pytest.raises(pecten.DataError, match=message):
            layer(mapping=mapping)(item=X, disjunctions={name: groups})


@pytest.mark.parametrize("given", [X, as_lists(X)], ids=["tensor", "facts"])
def test_an_output_mapping_demands_its_tuples(given):
    text = "type out(bound n: i32)\nrel out(n) = item(n % 3)\nrel elsewhere() = out(1)"
    module = layer(text, outputs=[1, 3, 5])
    same(module(item=given), X[:, [1, 0, 2]])
    same(module(item=given, output_mappings={"out": [8]}), X[:, [2]])
    same(module(item=given, observations=[["item(0)"], []]), [[0.3, 1, 0.5], [0.3, 0.6, 0.1]])


def test_inferred_outputs_are_sorted():
    module = layer("type item(String)\nrel out(s) = item(s)", ["pear", "apple", "fig"], None)
    for given in (X, [[(p, (s,)) for p, s in zip(row, ["pear", "apple", "fig"])] for row in X]):
        mapping, out = module(item=given)
        assert mapping == [("apple",), ("fig",), ("pear",)]
        same(out, X[:, [1, 2, 0]])


def test_outputs_named_in_the_call():
    ctx = context(COPY + "rel high(i) = item(i), i > 0\nrel any() = item(0)", "difftopkproofs")
    ctx.set_input_mapping("item", range(3))
    same(ctx.forward_function(output_mapping=[2, 0])(item=X, output_relations=["high", "out"]), [[0.5, 0], [0.1, 0.6]])
    free = ctx.forward_function()
    assert free(item=X, output_relations="high")[0] == [(1,), (2,)]
    both = free(item=X, output_relations=[["out", "any"], ["high", "any"]])
    same(both["out"][1], [[0.2, 0.3, 0.5], [0, 0.3, 0.1]])
    both = free(item=X, output_mappings={"any": (), "high": [1]})
    same(both["any"], X[:, 0])
    same(both["high"], X[:, 1:2])
    with pytest.raises(pecten.DataError, match="no output relation"):
        free(item=X)


def test_an_output_need_not_be_queried():
    same(layer(COPY + "rel other(i) = item(i)\nquery other")(item=X), X)


def test_the_layer_sees_what_its_context_is_told_later():
    module = layer(COPY + "type also(i32)\nrel out(i) = also(i)")
    same(module(item=X), X)
    module.ctx.add_facts("also", [(0.5, (0,))])
    same(module(item=X)[:, 0], 1 - 0.5 * (1 - X[:, 0]))
    module.ctx.add_rule("out(1) = also(0)", tag=1.0)
    same(module(item=as_lists(X))[:, 1], 1 - 0.5 * (1 - X[:, 1]))


def test_retain_topk_of_a_relation_prunes_lists_but_not_tensors():
    ctx = pecten.Context("difftopkproofs")
    ctx.add_relation("item", int, input_mapping=range(3), retain_topk=1)
    module = ctx.forward_function("item", range(3), retain_graph=True, jit=True, jit_name="a", sparse_jacobian=True)
    same(module(item=X), X)
    same(module(item=as_lists(X)), [[0, 0, 0.5], [0.6, 0, 0]])


def test_categorical_sampling_follows_torchs_seed():
    module = layer(mapping=pecten.Map(range(3), retain_k=2, sample_strategy="categorical"))
    results = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        results.append(module(item=X.repeat(20, 1)))
    assert torch.equal(results[0], results[1]) and not torch.equal(results[0], results[2])


def test_the_members_of_a_mapping():
    mapping = pecten.Map({0: range(2), 1: ["a", "b"]}, disjunctive_dim=1, supports_disjunctions=True, retain_k=3)
    assert (mapping.kind, mapping[1, 0], list(mapping.all_indices())[2]) == ("dict", (1, "a"), (1, 0))
    tensor = torch.tensor([[0.25, 0.75], [0.0, 1.0]])
    assert mapping.process_tensor(tensor) == [((0.25, 0), (0, "a")), ((0.75, 0), (0, "b")), ((1.0, 1), (1, "b"))]
    assert mapping.process_tensor(tensor[None]) == mapping.process_tensor(tensor, batched=True)
    assert [pecten.Map(each).kind for each in ([1], (1,), 1)] == ["list", "tuple", "value"]
    for source in (np.arange(2), torch.arange(2), iter([0, 1]), {0: "a", 1: "b"}.keys()):
        assert list(pecten.Map(source).all_tuples()) == [(0,), (1,)]


@pytest.mark.parametrize("outputs", [[()], None])
def test_proofs_come_best_first_for_each_sample(outputs):
    module = layer("type item(i32)\nrel out() = item(_)", None, outputs, provenance="difftopkproofsdebug", k=2)
    *_, out, proofs = module(item=[[((p, i + 1), (i,)) for i, p in enumerate(row)] for row in X])
    assert proofs == [[[[(True, 3)], [(True, 2)]]], [[[(True, 1)], [(True, 2)]]]]
    same(out, [[0.65], [0.72]])


def test_a_context_gives_proofs_with_its_tags():
    ctx = context("type a(i32)\nrel out() = a(0), not a(1)", "difftopkproofsdebug")
    ctx.add_facts("a", [((torch.tensor(0.5), 1), (0,)), ((torch.tensor(0.2), 2), (1,))])
    [((p, proofs), row)] = rows(ctx, "out")
    assert (round(p.item(), 6), proofs, row) == (0.4, [[(True, 1), (False, 2)]], ())


@pytest.mark.parametrize("form", [lambda x: x, as_lists], ids=["tensor", "facts"])
@pytest.mark.parametrize("provenance", [None, "difftopkproofs", "diffaddmultprob", "diffmaxmultprob"])
@pytest.mark.parametrize("length", [60, 400])
def test_log_probabilities_of_a_long_chain_stay_finite_and_train(form, provenance, length):
    program = f"type item(i32)\nrel at(0)\nrel at(i + 1) = at(i), item(i)\nrel out(0) = at({length})"
    x = torch.full((1, length), 0.1, requires_grad=True)
    out = layer(program, range(length), range(2), provenance=provenance, log_prob=True)(item=form(x))
    same(out, [[length * math.log(0.1), -math.inf]], 1e-3)
    same(torch.autograd.grad(out[0, 0], x)[0], torch.full_like(x, 10), 1e-4)


@pytest.mark.parametrize("provenance", [None, "difftopkproofs", "diffaddmultprob"])
@pytest.mark.parametrize("form", [lambda x: x, as_lists], ids=["tensor", "facts"])
def test_tags_on_facts_and_rules_are_learnt(provenance, form):
    trust, coin = torch.nn.Parameter(torch.full((3,), 0.5)), torch.nn.Parameter(torch.tensor(0.5))
    module = layer("type item(i32), trusted(i32)\nrel out(i) = item(i), trusted(i)", provenance=provenance)
    module.ctx.add_facts("trusted", [(p, (i,)) for i, p in enumerate(trust)])
    module.ctx.add_rule("out(3) = item(_)", tag=coin)
    optimiser, target = torch.optim.SGD([trust, coin], lr=0.4), torch.tensor([[0.9, 0.1, 0.3, 0.7]])
    for _ in range(12):
        optimiser.zero_grad()
        out = module(item=form(torch.eye(3)), output_mappings=range(4)).amax(0)
        (out - target).square().sum().backward()
        optimiser.step()
    same(torch.cat([trust, coin[None]]), target[0], 1e-4)


def test_a_learnt_tag_is_followed_through_moves_and_checked():
    holder = torch.nn.ParameterList([torch.tensor([0.5, 0.25])])
    module = layer(COPY + "type also(i32)\nrel out(i) = also(i)", outputs=[8, 9])
    module.ctx.add_facts("also", [(holder[0][i], (8 + i,)) for i in range(2)])
    holder.double()
    holder[0].data = holder[0].data + 0.25
    for given in (X[:1], as_lists(X[:1])):
        same(module(item=given), [[0.75, 0.5]])
    holder[0].data += 0.5
    with pytest.raises(pecten.DataError, match=r"also\(8\).*1\.25"):
        module(item=X)


@pytest.mark.parametrize("provenance", ["diffaddmultprob", "difftopkproofs", None])
def test_a_probability_of_zero_has_its_gradient(provenance):
    x = torch.tensor([[0.0, 0.5]], requires_grad=True)
    module = layer(PATH + "type item(i32)\nrel out() = item(0), item(1)", range(2), (), provenance=provenance)
    same(torch.autograd.grad(module(item=x).sum(), x)[0], [[0.5, 0]])


def test_scallopys_ways_to_build_a_layer():
    program = "type a(i32, i32), b(i32) rel c(y) = a(_, y) rel d(x) = b(x)"
    grid = pecten.Map({0: range(2), 1: range(2)}, retain_k=1, sample_dim=1)
    layer = pecten.Module(
        program=program,
        input_mappings={"a": pecten.Map(grid), "b": None},
        output_relation="c",
        output_mappings={"c": range(2), "d": range(2)},
    )
    inputs = {"a": torch.tensor([[[0.5, 0.25], [0.125, 0.75]]]), "b": [[(0.5, (1,))]]}
    assert layer.forward_fn(**inputs).tolist() == [[0.5, 0.75]] and not list(layer.children())
    layer.forward_fn.ctx.set_sample_topk_facts("a", 1)
    assert layer(**inputs).tolist() == [[0, 0.75]]
