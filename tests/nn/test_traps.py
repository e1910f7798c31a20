"""Cases where a tag decides whether a tuple exists, or where a cached or factored graph could go wrong."""

import itertools
import random
import warnings

import pytest
import torch

import pecten
from tests.context.helpers import PATH, context, near, rows, same, tags


def both_routes(program, outputs, x, provenance="difftopkproofs", k=3, **pruning):
    """The results for a pruned tensor, and for lists of only the facts that survive."""
    mapping = pecten.Map(range(x.shape[1]), **pruning)
    layer = pecten.Module(
        program="type item(i32)\n" + program,
        input_mappings={"item": mapping},
        output_mappings={"out": outputs},
        provenance=provenance,
        k=k,
    )
    return layer(item=x), layer(item=mapping.process_tensor(x))


def test_recursion_that_only_discarding_ends():
    program = "rel hop = {0.5::(0, 1); 0.5::(1, 0)}\nrel at(0, 0)\nrel at(b, n + 1) = at(a, n), hop(a, b)"
    assert tags(context(program, "topkproofs"), "at") == {(0, 0): 1, (1, 1): 0.5}


def test_impossible_tuples_are_not_counted():
    program = "rel die = {0.2::0; 0.3::1; 0.5::2}\nrel out(n) = n := count!(x, y: die(x), die(y))"
    assert tags(context(program, "topkproofs"), "out") == {(3,): 1}


@pytest.mark.parametrize("provenance", ["difftopkproofs", "diffaddmultprob", None])
def test_a_fully_pruned_implicit_group_has_no_count(provenance):
    program = "rel out(g, n) = n := count(i: item(i), g == i / 2)"
    x = torch.tensor([[0.9, 0.8, 0.1, 0.2]])
    for mapping, out in both_routes(program, None, x, provenance, retain_k=2):
        assert mapping == [(0, 0), (0, 1), (0, 2)]
        same(out, [[0.02, 0.26, 0.72]])


def test_a_pruned_fact_is_false_and_uses_none_of_k():
    x = torch.tensor([[0.45, 0.4, 0.9, 0.8]], requires_grad=True)
    program = "rel blocked() = (item(0), item(1)) or (item(2), item(3))\nrel out() = not blocked()"
    for out in both_routes(program, (), x, k=2, retain_k=2):
        same(out, [0.28])
        same(torch.autograd.grad(out, x)[0], [[0, 0, -0.8, -0.9]])


def test_inferred_columns_are_those_that_some_sample_derives_even_at_zero():
    x = torch.tensor([[1.0, 0.0, 0.0, 0.0], [0.5, 0.0, 0.5, 0.0]])
    for mapping, out in both_routes("rel out(i) = item(i)", None, x, retain_k=2):
        assert mapping == [(0,), (1,), (2,)]
        same(out, x[:, :3])


@pytest.mark.parametrize("provenance", ["topkproofs", "addmultprob", "nandmultprob"])
def test_tags_on_cycles_do_not_depend_on_the_order_of_facts_or_rules(provenance):
    generator, results = random.Random(0), []
    items = [f"rel {generator.choice([0.3, 0.5])}::edge{pair}" for pair in itertools.permutations(range(5), 2)]
    items += ["rel path(a, b) = edge(a, b)", "rel path(a, c) = path(a, b), edge(b, c)"]
    for _ in range(4):
        generator.shuffle(items)
        results.append(tags(context("\n".join(items), provenance, k=2), "path"))
    assert all(each == near(results[0]) for each in results)


def test_add_mult_on_a_cycle_counts_every_derivation():
    two_cycle = tags(context(PATH + "rel edge = {0.5::(0, 1), 0.5::(1, 0)}", "addmultprob"), "path")
    assert two_cycle == near({(0, 1): 2 / 3, (1, 0): 2 / 3, (0, 0): 1 / 3, (1, 1): 1 / 3})
    edges = "rel edge = {0.5::(0, 1), 0.4::(0, 2), 0.5::(2, 1), 0.5::(1, 3)}\n"
    for body in ("path(a, b), edge(b, c)", "edge(a, b), path(b, c)"):
        ctx = context(f"{edges}rel path(a, c) = edge(a, c) or ({body})", "addmultprob")
        assert tags(ctx, "path")[0, 3] == near(0.35)


def test_a_sum_of_eight_digits_goes_through_unclamped_partial_sums():
    names = "abcdefgh"
    ctx = context(f"rel out({' + '.join(names)}) = " + ", ".join(f"d{name}({name})" for name in names), "addmultprob")
    ctx.set_limits(derivations=20_000)
    weights = [1.0] * 7 + [1e-8]
    for name, weight in zip(names, weights):
        ctx.add_facts(f"d{name}", [(weight, (digit,)) for digit in range(10)])
    assert tags(ctx, "out")[36,] == pytest.approx(4_816_030e-8)


def test_factoring_keeps_proofs_that_share_a_group():
    assert tags(context("rel d = {0.6::0; 0.4::1}\nrel out() = d(_), d(1)", "topkproofs", k=1), "out") == {(): 0.4}


def test_factoring_is_not_used_under_nand_or_with_a_coin_for_each_derivation():
    facts = "rel a = {0.5::1, 0.5::2}\nrel 0.5::b()\n"
    assert tags(context(facts + "rel out() = a(_), b()", "nandmultprob"), "out") == near({(): 1 - 0.75**2})
    assert tags(context(facts + "rel 0.5::out() = a(_), b()", "topkproofs"), "out") == near({(): 0.5 * (1 - 0.75**2)})


def test_a_graph_past_its_budget_names_the_rule():
    ctx = context("rel 0.5::edge(a, b) = a in 0..30, b in 0..30\n" + PATH, "minmaxprob")
    ctx.set_limits(derivations=5000)
    with pytest.raises(pecten.LimitError, match=r"(?s)`path`.*rel path\(a, c\)"):
        rows(ctx, "path")


def test_a_softmax_that_sums_above_one_is_taken_as_it_is():
    x = torch.tensor([[0.502, 0.502]], requires_grad=True)
    layer = pecten.Module(
        program="type item(i32)", input_mappings={"item": pecten.Map(range(2), True)}, output_mappings={"item": [0, 1]}
    )
    out = layer(item=x)
    same(out, x)
    same(torch.autograd.grad(out[0, 0], x)[0], [[1, 0]])


def test_a_groups_kind_is_not_read_from_a_tensors_values():
    layer = pecten.Module(
        program="type item(i32)", input_mappings={"item": pecten.Map(range(2), True)}, output_mappings={"item": [0, 1]}
    )
    ones = torch.ones(1, 2)
    for call in ({"item": ones}, {"item": [list(zip(ones[0], [(0,), (1,)]))], "disjunctions": {"item": [[[0, 1]]]}}):
        with pytest.raises(pecten.DataError, match="sum to 2"):
            layer(**call)


def test_an_operator_that_reads_weights_is_not_cached():
    layer = pecten.Module(
        program="type item(i32)\nrel out(i) = i := top<1>(j: item(j))",
        input_mappings={"item": range(2)},
        output_mappings={"out": range(2)},
    )
    same(layer(item=torch.tensor([[0.2, 0.7]])), [[0, 0.7]])
    same(layer(item=torch.tensor([[0.9, 0.7], [0.1, 0.3]])), [[0.9, 0], [0, 0.3]])


def test_an_output_mapping_that_lists_of_facts_do_not_fill():
    def total(mapping):
        return pecten.Module(program="rel total(a + b) = x(a), y(b)", output_relation="total", output_mapping=mapping)

    with pytest.raises(pecten.DataError, match=r"is the number 19(.|\n)*range\(19\)"):
        total(19)
    layer, facts = total([19, 20]), {"x": [[(0.5, (9,))]], "y": [[(0.5, (9,))]]}
    with pytest.warns(pecten.PectenWarning, match=r"such as `total\(19\)`(.|\n)*such as `total\(18\)`"):
        layer(**facts)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert layer(**facts).tolist() == [[0, 0]]
        layer = total([18])
        assert layer(x=[[]], y=[[]]).tolist() == [[0]] and layer(**facts).tolist() == [[0.25]]
        assert layer(x=[[(0.5, (1,))]], y=[[(0.5, (1,))]]).tolist() == [[0]]
