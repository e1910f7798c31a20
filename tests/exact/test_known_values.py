"""Worked examples, the traps of other systems, and problems whose answers other tools have confirmed."""

import functools
import itertools
import math
import random

import numpy as np
import pytest

import pecten
from pecten.errors import LimitError
from tests.exact import problems
from tests.exact.helpers import ACADEMIC, context, goal, tags

WITHOUT_P3_P1 = ACADEMIC.read_text().replace(', 0.5::("p3", "p1")', "")
DIE = "rel die = {0.25::1; 0.35::2; 0.4::3}\n"
D = "rel d = {0.2::0; 0.3::1; 0.5::2}\n"


def close(value):
    return pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ("provenance", "k", "relation", "row", "expected"),
    [
        ("exact", 3, "influences", ("alice", "dave"), 0.934360942),
        ("auto", 3, "influences", ("alice", "dave"), 0.934360942),
        ("maxmultprob", 3, "influences", ("alice", "dave"), 0.765),
        ("topkproofs", 1, "influences", ("alice", "dave"), 0.765),
        ("topkproofs", 2, "influences", ("alice", "dave"), 0.848652750),
        ("topkproofs", 4, "influences", ("alice", "dave"), 0.908377371),
        ("topkproofs", 8, "influences", ("alice", "dave"), 0.934360942),
        ("exact", 3, "grand_advisor", ("alice", "carol"), 0.81),
        ("exact", 3, "cites_transitively", ("p3", "p1"), 0.86),
    ],
)
def test_academic_probabilities(provenance, k, relation, row, expected):
    assert tags(context(ACADEMIC.read_text(), provenance, k=k), relation)[row] == close(expected)


def test_academic_derivatives():
    ctx = context(ACADEMIC.read_text())
    slopes = {each.fact: each.influence for each in ctx.explain('influences("alice", "dave")').influences}
    asked = ['advises("alice", "bob")', 'cites("p3", "p1")', 'authored("dave", "p3")']
    assert [slopes[fact] for fact in asked] == pytest.approx([0.298868, 0.051967, 0.199248], abs=5e-7)
    assert [each.influence for each in ctx.explain('grand_advisor("alice", "carol")').influences] == close([0.9, 0.9])


def test_the_sum_of_products_over_counts():
    proofs = context(ACADEMIC.read_text()).explain('cites_transitively("p3", "p1")').proofs
    assert sum(proof.probability for proof in proofs) == close(1.22)


@pytest.mark.parametrize(
    ("relation", "row", "evidence", "prior", "joint", "posterior"),
    [
        ("grand_advisor", ("alice", "carol"), ['colleague("carol", "erin")'], 0.81, 0.4455, 0.81),
        ("grand_advisor", ("alice", "dave"), ['grand_advisor("alice", "carol")'], 0.765, 0.6885, 0.85),
        ("cites_transitively", ("p3", "p1"), ['cites("p2", "p1")'], 0.72, 0.72, 0.9),
        ("has_grand_student", ("alice",), [], 0.8865, 0.8865, 0.8865),
    ],
)
def test_academic_posteriors(relation, row, evidence, prior, joint, posterior):
    assert tags(context(WITHOUT_P3_P1), relation)[row] == close(prior)
    ctx = context(WITHOUT_P3_P1, observe=evidence)
    assert tags(ctx, relation)[row] == close(posterior)
    ctx.observe(f"{relation}({', '.join(f'{chr(34)}{value}{chr(34)}' for value in row)})")
    assert ctx.evidence_probability() == close(joint)


def test_certain_and_underivable_queries():
    found = tags(context(WITHOUT_P3_P1), "colleague")
    assert found["alice", "bob"] == 1 and ("alice", "carol") not in found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DIE + "rel goal() = die(_)", 1),
        (DIE + "rel goal() = die(1)", 0.25),
        (D + "rel goal() = d(0) or d(1)", 0.5),
        (D + "rel goal() = not d(0) and not d(1)", 0.5),
        (D + "rel goal() = d(0) and not d(1)", 0.2),
        (D + "rel goal() = n := count(x: d(x)) and n == 1", 1),
        (D + "rel goal() = m := max(x: d(x)) and m == 1", 0.3),
        ("rel a = {0.2::1, 0.6::2}\nrel goal() = not a(_)", 0.32),
        ("rel a = {1, 2}\nrel 0.5::b(x) = a(x)\nrel goal() = b(1) and b(2)", 0.25),
        (problems.facts("a", [(i,) for i in range(8)], 0.5) + "rel goal() = n := count(x: a(x)) and n == 4", 70 / 256),
        (problems.grid(3, probability=0.5), 1135 / 4096),
        ("rel 0.5::a()\nrel p() = q() or a()\nrel q() = p()\nrel goal() = q()", 0.5),
        ("rel 0.5::a()\nrel 0.4::b()\nrel goal() = b() or (b() and (a() and not a()))", 0.4),
        ("rel 0.5::a()\nrel 0.4::b()\nrel goal() = b() or (b() and a() and not a())", 0.4),
        ("rel 0.5::a()\nrel 0.3::goal() = a()", 0.15),
        ("rel 0.5::a()\nrel 0.3::w()\nrel goal() = a() and w()", 0.15),
        # A disjunctive head only forbids holding two together.
        ("rel 0.5::n(1)\nrel {c(x, 0); c(x, 1)} = n(x)\nrel goal() = c(1, 0) or c(1, 1)", 0.5),
        ("rel n = {0.5::1, 0.4::2}\nrel {c(x, 0); c(x, 1)} = n(x)\nrel goal() = c(x, 0) and c(y, 1)", 0.2),
    ],
)
def test_possible_worlds(text, expected):
    assert goal(text) == close(expected)


def test_the_disjunction_flag_changes_nothing():
    ctx = context(DIE + "rel goal() = die(_)", "topkproofs", k=1000, wmc_with_disjunctions=True)
    assert (tags(ctx, "goal")[()], tags(ctx, "die")[(1,)]) == close((1, 0.25))


@pytest.mark.parametrize("weights", [[1.5], [0.8, 0.7], [-2.0], [math.nan]])
def test_what_is_no_probability_is_refused(weights):
    ctx = context("type a(i32)")
    with pytest.raises(pecten.PectenError, match="`a`, fact 0"):
        ctx.add_facts("a", [(weight, (i,)) for i, weight in enumerate(weights)], [range(len(weights))])
    ctx.add_facts("a", [(1 + 1e-7, (0,))])


def test_tags_that_no_provenance_reads_are_warned_of():
    ctx = pecten.ScallopContext("unit")
    with pytest.warns(pecten.PectenWarning):
        ctx.add_program("rel 0.0::a()")
        ctx.run()
    assert list(ctx.relation("a")) == [()]


def test_an_implicit_group_keeps_its_count_of_zero():
    found = tags(context("rel a = {0.5::(7, 1), 0.5::(7, 2)}\nrel c(g, n) = n := count(x: a(g, x))"), "c")
    assert found == close({(7, 0): 0.25, (7, 1): 0.5, (7, 2): 0.25})


def test_a_group_that_needs_a_certain_fact_to_fail_has_no_count():
    text = "rel a = {0.5::(7, 1), 0.5::(8, 1)} rel b = {0.9::8, 8}\nrel c(g, n) = n := count(x: a(g, x) and not b(g))"
    assert tags(context(text), "c") == close({(7, 0): 0.5, (7, 1): 0.5})


def test_recursion_that_only_discarding_ends():
    text = "rel hop = {0.5::(0, 1); 0.5::(1, 0)}\nrel at(0, 0)\nrel at(b, n + 1) = at(a, n) and hop(a, b)"
    assert tags(context(text), "at") == {(0, 0): 1, (1, 1): 0.5}


def test_a_count_takes_polynomial_work():
    found = tags(context(problems.facts("a", [(i,) for i in range(200)], 0.5) + "rel c(n) = n := count(x: a(x))"), "c")
    assert found == pytest.approx({(n,): math.comb(200, n) / 2**200 for n in range(201)}, rel=1e-12)


def test_a_sum_over_groups_whose_states_are_too_many_for_tables():
    text = "".join(f"rel d = {{{'; '.join(f'0.1::({i}, {v})' for v in range(10))}}}\n" for i in range(12))
    expected = functools.reduce(np.convolve, [np.full(10, 0.1)] * 12)
    found = tags(context(text + "rel total(n) = n := sum[i](v: d(i, v))"), "total")
    assert [found[(n,)] for n in range(109)] == close(expected)


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize(("n", "budget"), [(4, 1e4), (6, 1e5), (8, 1e6)])
def test_grids_whatever_their_names_and_order(n, budget, seed):
    assert goal(problems.grid(n, seed), budget=budget) == pytest.approx(problems.GRID[n], abs=1e-13)


def test_every_node_of_a_grid_shares_one_pass():
    found = tags(context(problems.grid(8), budget=3e6), "reach")
    assert found[(63,)] == pytest.approx(problems.GRID[8], abs=1e-13)
    assert [found[(8 * r + c,)] for r in range(8) for c in range(8)] == close(
        [found[(8 * c + r,)] for r in range(8) for c in range(8)]
    )
    assert found[(20,)] == close(goal(problems.grid(8).replace("reach(63)", "reach(20)")))


def test_grid_10():
    assert goal(problems.grid(10, 1), "auto") == pytest.approx(problems.GRID[10], abs=1e-13)


@pytest.mark.parametrize("n", problems.SMOKERS)
def test_smokers(n):
    assert goal(problems.smokers(n, seed=n), "auto") == pytest.approx(problems.SMOKERS[n], abs=1e-13)


def test_a_random_dnf():
    assert goal(problems.random_dnf(40)) == pytest.approx(0.388666920685755, abs=1e-13)


def test_a_directed_grid_is_one_region():
    edges = problems.grid_edges(11)
    rules = "rel reach(0)\nrel reach(b) = reach(a) and edge({})\nrel goal() = reach(120)"
    forward = goal(problems.facts("edge", edges, 0.6, 1) + rules.format("a, b"), budget=8e6)
    mirrored = [(120 - a, 120 - b) for a, b in edges]
    assert goal(problems.facts("edge", mirrored, 0.6, 2) + rules.format("b, a"), budget=8e6) == close(forward)


def test_a_table_is_read_below_the_parents_that_select_its_row():
    rows = list(itertools.product(range(4), repeat=3))
    chances = {row: round(random.Random(str(row)).random(), 3) for row in rows}
    text = "".join(f"rel parent = {{{'; '.join(f'0.25::({i}, {v})' for v in range(4))}}}\n" for i in range(3))
    text += f"rel row = {{{', '.join(f'{p}::{row}' for row, p in chances.items())}}}\n"
    text += "".join(f"rel 0.5::on({i})\nrel p{i}(v) = parent({i}, v) and on({i})\n" for i in range(3))
    text += "rel goal() = row(a, b, c) and p0(a) and p1(b) and p2(c)"
    assert goal(text, budget=1e6) == close(sum(chances.values()) / 8**3)


def test_linear_and_non_linear_recursion_agree():
    edges = [(a, b) for a in range(5) for b in range(5) if a != b]
    linear = problems.facts("edge", edges, 0.5) + "rel r(0)\nrel r(b) = r(a) and edge(a, b)\nrel goal() = r(4)"
    assert goal(problems.closure(edges, 0, 4)) == close(goal(linear))


def edges_of_circuit(ctx, relation):
    database = ctx.knowledge.run(ctx.provenance_with(None))
    evaluator = database.prepare(database.nodes_of(relation)).evaluator
    pieces = [piece.evaluator for piece in evaluator.pieces] if hasattr(evaluator, "pieces") else [evaluator]
    return sum(piece.choices.circuit.edges for piece in pieces)


@pytest.mark.parametrize("split", [False, True])
def test_a_chain_of_pairs_is_linear_in_any_order(split):
    assert goal(problems.pairs(10, split)) == close(0.999728026391)
    assert edges_of_circuit(context(problems.pairs(1000, split)), "goal") <= 4 * 1000


def test_a_sum_with_carries_is_linear_in_its_digits():
    def size(digits):
        ctx, rng = context(problems.CARRIES), random.Random(digits)
        for name in ("left", "right"):
            rows = [(place, digit) for place in rng.sample(range(digits), digits) for digit in range(10)]
            ctx.add_facts(name, [(0.1, row) for row in rows], [range(i, i + 10) for i in range(0, len(rows), 10)])
        return edges_of_circuit(ctx, "total")

    assert size(60) < 4.4 * size(15)


def test_queries_that_need_different_orders_do_not_blow_each_other_up():
    text = (
        problems.facts("on", [(i, j) for i in range(30) for j in range(30)], 0.9, seed=1)
        + """
        rel broken(0, i) = i in 0..30 and j in 0..30 and not on(i, j)
        rel broken(1, j) = i in 0..30 and j in 0..30 and not on(i, j)
        rel whole(way) = way in 0..2 and i in 0..30 and not broken(way, i)
    """
    )
    expected = 1 - (1 - 0.9**30) ** 30
    assert tags(context(text, budget=5e5), "whole") == close({(0,): expected, (1,): expected})


def test_the_budget_error_names_the_budget_and_the_alternatives():
    clique = problems.closure([(a, b) for a in range(14) for b in range(14) if a != b], 0, 6)
    for text in (problems.grid(30), clique):
        with pytest.raises(LimitError, match=r"(?s)budget of 200,000 steps.*set_budget.*`bounds`.*`topkproofs`"):
            goal(text, budget=200_000)


def test_auto_says_which_it_is():
    ctx = context(problems.grid(8, 1), "auto")
    assert ctx.relation("goal").method == "exact" and np.ptp(ctx.relation("goal").intervals) == 0
    ctx.set_budget(2e4)
    ctx.run()
    with pytest.warns(pecten.PectenWarning, match="estimates"):
        relation = ctx.relation("goal")
    [(tag, _)], [(lower, upper)] = relation, relation.intervals
    assert relation.method == "estimate" and lower < problems.GRID[8] < upper < lower + 0.02 and lower < tag < upper
    assert list(ctx.relation("goal")) == list(relation)


def test_bounds_on_a_large_grid_are_informative():
    lower, upper = goal(problems.grid(30, 1), "bounds", budget=4e6)
    assert 0.02 < lower < upper < 0.6


def test_top_k_can_be_asked_what_it_lost():
    text = problems.grid(3, probability=0.5)
    [lossy] = context(text, "topkproofs", k=3).approximation("goal")
    assert lossy.dropped and lossy.lower == lossy.upper == close(1135 / 4096)
    assert lossy.error == close(lossy.upper - lossy.value) and lossy.error > 0.1
    assert context(text, "topkproofs", k=100).approximation("goal")[0].dropped is False
    assert context(problems.grid(8), "topkproofs", budget=0).approximation("goal")[0].dropped is not False


def test_karp_luby_keeps_its_promise():
    ctx, errors = context(problems.random_dnf(40), "karpluby"), []
    ctx.set_accuracy(epsilon=0.05, delta=0.01)
    for seed in range(10):
        ctx.set_seed(seed)
        ctx.run()
        errors.append(tags(ctx, "goal")[()] / 0.388666920685755 - 1)
    assert max(map(abs, errors)) < 0.05 and len(set(errors)) > 5
    assert ctx.relation("goal").method == "Karp-Luby estimate (ε = 0.05, δ = 0.01)"


def test_karp_luby_with_groups_recursion_and_evidence():
    text = D + problems.grid(3, probability=0.5) + "rel both() = goal() and (d(0) or d(1))"
    assert tags(context(text, "karpluby"), "both")[()] == pytest.approx(0.5 * 1135 / 4096, rel=0.02)
    given = {"observe": ["reach(4)", "not d(0)"]}
    assert tags(context(text, "karpluby", **given), "both") == pytest.approx(
        tags(context(text, **given), "both"), rel=0.02
    )
    with pytest.raises(pecten.PectenError, match="negates"):
        tags(context(text + "\nrel none() = not goal()", "karpluby"), "none")
