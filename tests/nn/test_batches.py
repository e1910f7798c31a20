"""A run for each batch: what it keeps from one to the next, and the forms that its facts may take."""

import warnings

import pytest
import torch

import pecten
from pecten.batch import grounder
from pecten.engine.run import Run
from pecten.tensors.tags import MANY_SCALARS
from pecten.values.entities import Entities
from tests.context.helpers import same
from tests.nn.device.helpers import as_lists, layer_of
from tests.oracles.programs import random_program
from tests.oracles.running import seeds


def outcome(layer, given, leaves):
    with warnings.catch_warnings(action="ignore", category=pecten.PectenWarning):
        results = layer(**given)
    tuples, values = zip(*(results.values() if isinstance(results, dict) else [results]))
    values = torch.hstack(values)
    return tuples, values, torch.autograd.grad(values.square().sum(), leaves, materialize_grads=True)


@pytest.mark.parametrize("provenance", ["diffaddmultprob", "diffmaxmultprob", "diffexact"])
def test_tensors_beside_lists_give_what_tensors_alone_do_in_batch_after_batch(provenance):
    for seed in seeds(12):
        layer, chances = layer_of(random_program(seed, uncertain=9, facts=8, coins=seed % 3 == 0), provenance)
        random = torch.Generator().manual_seed(seed)
        for samples in (3, 3, 2, 3):
            inputs = {
                name: (usual * torch.rand(samples, len(usual), generator=random).add(1) / 2).requires_grad_()
                for name, usual in chances.items()
            }
            listed = sorted(inputs)[seed % len(inputs)]
            mixed = inputs | as_lists(layer, {listed: inputs[listed]})
            found, expected = (outcome(layer, given, list(inputs.values())) for given in (mixed, inputs))
            assert found[0] == expected[0], seed
            torch.testing.assert_close(found[1:], expected[1:], msg=f"seed {seed}")


def test_what_no_list_reaches_is_derived_once_and_follows_its_tags(monkeypatch):
    trust, derived = torch.tensor(0.5, requires_grad=True), []
    layer = pecten.Module(
        program="""
            type arc(i32, i32), open(i32), start(i32)
            rel near(a, c) = arc(a, b), arc(b, c)
            rel way(a, c) = near(a, c), open(c)
            rel out(c) = start(a), way(a, c), not arc(a, c)
        """,
        provenance="diffaddmultprob",
        facts={"arc": [(trust, (0, 1)), (0.5, (1, 2)), (0.2, (0, 2))]},
        input_mappings={"open": range(3)},
        output_relation="out",
        output_mapping=(2,),
    )
    evaluate = Run.evaluate_stratum
    monkeypatch.setattr(Run, "evaluate_stratum", lambda *args: derived.extend(args[1].relations) or evaluate(*args))
    for chance, door in [(0.5, 1.0), (0.9, 0.5), (0.1, 0.25)]:
        trust.data.fill_(chance)
        out = layer(open=torch.full((2, 3), door), start=[[(0.5, (0,))], [(None, (1,))]])
        same(out, [0.5 * chance * 0.5 * door * 0.8, 0])
        same(torch.autograd.grad(out.sum(), trust)[0], 0.5 * 0.5 * door * 0.8)
    assert [derived.count(name) for name in ("near", "way", "out")] == [1, 1, 3]


def test_a_stratum_that_reads_tags_is_not_kept():
    layer = pecten.Module(
        program="type item(i32), asked(i32)\nrel best(i) = i := top<1>(i: item(i))\nrel out(i) = best(i), asked(i)",
        provenance="diffaddmultprob",
        input_mappings={"item": range(2)},
        output_relation="out",
        output_mapping=range(2),
    )
    for chances, expected in [([0.9, 0.1], [0.9, 0]), ([0.2, 0.7], [0, 0.7])]:
        same(layer(item=torch.tensor([chances]), asked=[[(0,), (1,)]]), [expected])


def evens(count):
    return pecten.Module(
        program="type item(i32)\nrel out(i) = item(i), i % 2 == 0",
        provenance="difftopkproofs",
        output_relation="out",
        output_mapping=range(count),
    )


def test_a_sample_may_be_a_tensor_of_tags_and_a_list_of_rows():
    x = torch.tensor([[0.1, 0.2], [0.3, 0.4]], requires_grad=True)
    out = evens(3)(item=[(x[0], [(2,), (1,)]), [], (x[1:], [0, 2])], disjunctions={"item": [[[0, 1]], [], []]})
    same(out, [[0, 0, 0.1], [0, 0, 0], [0.3, 0, 0.4]])
    same(torch.autograd.grad(out.sum(), x)[0], [[1, 0], [1, 1]])
    ((tag, row),) = evens(3).ctx.run_batch({"item": [(x[0], [(2,), (1,)])]}, "out")[0]
    assert row == (2,)
    same(torch.autograd.grad(tag, x)[0], [[1, 0], [0, 0]])
    for bad, message in [([(x[0], [0])], "sample 0, is not"), ([(x[0] * torch.nan, [0, 1])], "fact 0: .* NaN")]:
        with pytest.raises(pecten.DataError, match=message):
            evens(3)(item=bad)


@pytest.mark.parametrize("form", ["views", "with an axis", "two dtypes", "leaves"])
def test_many_scalar_tags_get_their_gradients_and_run_their_hooks(form):
    x = torch.rand(MANY_SCALARS, generator=torch.Generator().manual_seed(0)).requires_grad_()
    tags, seen = list(x.unbind()), []
    if form == "leaves":
        tags = [tag.detach().requires_grad_() for tag in tags]
    tags[-1] = tags[-1][None] if form == "with an axis" else tags[-1].double() if form == "two dtypes" else tags[-1]
    out = evens(len(x))(item=[list(zip(tags, range(len(x))))])
    assert out.dtype is tags[-1].dtype
    tags[1].register_hook(seen.append)
    for _ in range(2):
        out.square().sum().backward(retain_graph=True)
    gradient = torch.stack([tag.grad for tag in tags]) if form == "leaves" else x.grad
    same(gradient, 4 * x * (torch.arange(len(x)) % 2 == 0))
    assert seen == [0, 0]
    (slope,) = torch.autograd.grad(out.square().sum(), tags[0], create_graph=True)
    same(torch.autograd.grad(slope, tags[0])[0], 2.0)


@pytest.mark.parametrize("provenance", ["diffaddmultprob", "difftopkproofs"])
def test_a_batch_that_is_shared_among_threads_gives_the_same(provenance, monkeypatch):
    trust = torch.tensor(0.5, requires_grad=True)
    layer = pecten.Module(
        program="""
            type arc(String, String), open(String), cost(String), lucky()
            rel reach("a") = lucky()
            rel reach(y) = reach(x), arc(x, y), open(y), not cost(y)
        """,
        provenance=provenance,
        facts={"lucky": [(trust, ())]},
        input_mappings={"open": list("abc"), "cost": list("abc")},
        output_relation="reach",
        output_mapping=list("abc"),
    )
    random, rows = torch.Generator().manual_seed(0), [("a", "b"), ("a", "c"), ("b", "c"), ("c", "b")]
    x, y, z = (torch.rand(shape, generator=random).mul(0.5).requires_grad_() for shape in [(5, 4), (5, 3), (3,)])

    def call(arcs):
        lists = [list(zip(row, rows[:size])) for row, size in zip(arcs, (0, 4, 2, 4, 3))]
        out = layer(arc=lists, open=y, cost=z, disjunctions={"arc": [[], *[[[0, 1]]] * 4]})
        return out, torch.autograd.grad(out.square().sum(), (x, y, z, trust))

    expected = call(x)
    monkeypatch.setattr(grounder, "thread_count", lambda: 3)
    monkeypatch.setattr(grounder, "WORTH_A_THREAD", 1)
    for _ in range(2):
        torch.testing.assert_close(call(x), expected)
    assert layer.counts.runs == 1 + 3 + 3
    with pytest.raises(pecten.DataError, match="sample 4, fact 0"):
        call(x + 2 * (torch.arange(5) == 4)[:, None])


def test_terms_that_come_again_are_not_parsed_again(monkeypatch):
    layer = pecten.Module(
        program="""
            type Sum = Number(i32) | Length(String) | Plus(Sum, Sum)
            type asked(Sum)
            rel value(e, n) = case e is Number(n)
            rel value(e, $string_length(s) as i32) = case e is Length(s)
            rel value(e, m + n) = case e is Plus(a, b), value(a, m), value(b, n)
            rel out(n) = asked(e), value(e, n)
        """,
        provenance="diffaddmultprob",
        output_relation="out",
        output_mapping=range(8),
    )
    values = {'Plus(Length("abc"), Plus(Number(1), Length("abc")))': 7, "Number(1)": 1, 'Length("")': 0}
    parsed, parse = [], Entities.parse
    monkeypatch.setattr(Entities, "parse", lambda *args: parsed.append(args[1]) or parse(*args))
    for texts in (list(values), list(values)[::-1]):
        assert layer(asked=[[(text,)] for text in texts]).argmax(1).tolist() == [values[text] for text in texts]
    assert parsed == list(values)
    with pytest.raises(pecten.DataError, match="sample 1, fact 0"):
        layer(asked=[[("Number(1)",)], [("Number(",)]])


@pytest.mark.parametrize("ends", [True, False])
def test_a_long_recursion_is_grounded_once_if_it_ends_without_discarding(ends):
    rule = "rel alive(t + 1) = alive(t), survives(t)" if ends else "rel alive(t + 1) = alive(t), survives(t % 300)"
    layer = pecten.Module(
        program=f"type survives(i32)\nrel alive(0)\n{rule}",
        provenance="diffmaxmultprob",
        input_mappings={"survives": range(300)},
        output_relation="alive",
        output_mapping=(299,),
    )
    x = torch.full((1, 300), 0.99, dtype=torch.float64).index_fill(1, torch.tensor(299), 0)
    same(layer(survives=x), [0.99**299])
    assert (layer.counts.groundings, layer.counts.runs) == ((1, 0) if ends else (0, 1))
