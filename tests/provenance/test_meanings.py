"""What each provenance gives on small programs whose answers are known."""

import math
import operator
from pathlib import Path

import numpy as np
import pytest
import torch

import pecten
from pecten.provenance.registry import PROVENANCES
from tests.context.helpers import PATH, context, near, rows, same, tags

ALL = 1000
DIE = "rel d = {0.2::0; 0.3::1; 0.5::2}\n"
FORMULAS = ["topkproofs", "topbottomkclauses", "probproofs", "samplekproofs", "difftopkproofs", "exact"]
CYCLE = "rel e = {0.9::(0, 1), 0.2::(0, 2), 0.7::(1, 2), 0.35::(2, 1), 0.3::(1, 3), 0.8::(2, 3)}\n"
ACADEMIC = (Path(__file__).parents[2] / "examples/academic/academic.scl").read_text()

# Where Scallop 0.2.5 differs from the possible worlds.
WORLDS = {
    "W1 or": (DIE + "rel out() = d(0) or d(1)", {(): 0.5}),
    "W1 any": (DIE + "rel out() = d(_)", {(): 1}),
    "W1 bits": ("rel a = {0.5::0; 0.5::1} rel b = {0.5::0; 0.5::1} rel out() = a(x), b(y), x + y == 1", {(): 0.5}),
    "W2 neither": (DIE + "rel out() = not d(0) and not d(1)", {(): 0.5}),
    "W2 one": (DIE + "rel out() = d(0) and not d(1)", {(): 0.2}),
    "W3 count": (DIE + "rel out = count(x: d(x))", {(1,): 1}),
    "W3 exists": (DIE + "rel out = exists(x: d(x))", {(True,): 1}),
    "W3 max": (DIE + "rel out = max(x: d(x))", {(0,): 0.2, (1,): 0.3, (2,): 0.5}),
    "W4": (DIE + "rel 0.1::out(9) rel out(0) = d(0)", {(0,): 0.2, (9,): 0.1}),
    "W6": ("rel a = {0.2::1, 0.6::2} rel out() = not a(_)", {(): 0.32}),
    "W7": (
        "rel a = {0.5::(0, 1), 0.5::(1, 2), 0.5::(2, 2)} rel out(i) = i := argmax[i](v: a(i, v))",
        {(0,): 0.125, (1,): 0.5, (2,): 0.5},
    ),
    "W8 cycle": (CYCLE + "rel at(0) rel at(b) = at(a), e(a, b) rel out() = at(3)", {(): 0.66946}),
    "W8 exclusion": (DIE + "rel a = {0.5::0, 0.5::1} rel t() = d(0), not (a(0), a(1)) rel out() = t(), d(1)", {}),
    "W10": (
        "rel a = {0.5::(7, 0), 0.5::(7, 1)} rel out(g, n) = n := count(x: a(g, x))",
        {(7, 0): 0.25, (7, 1): 0.5, (7, 2): 0.25},
    ),
    "W11": ("rel a = {1, 2} rel 0.5::b(x) = a(x) rel out() = b(1), b(2)", {(): 0.25}),
}


@pytest.mark.parametrize("provenance", FORMULAS)
@pytest.mark.parametrize("case", WORLDS)
def test_formula_provenances_give_the_possible_world_value(case, provenance):
    program, expected = WORLDS[case]
    found = tags(context(program, provenance, k=ALL, wmc_with_disjunctions=case == "W4"), "out")
    assert {row: p for row, p in found.items() if p > 1e-9} == near(expected)


@pytest.mark.parametrize("provenance", ["difftopkproofs", "difftopbottomkclauses", "diffexact"])
def test_w5_and_w9_mappings_keep_their_groups_and_their_gradients(provenance):
    layer = pecten.Module(
        program="type a(i32), b(i32) rel a = {0.5::9} rel out(0) = a(0), b(1) rel out(1) = a(0), a(9)",
        input_mappings={name: pecten.Map(range(2), disjunctive=True) for name in "ab"},
        output_mappings={"out": range(2)},
        provenance=provenance,
    )
    a = torch.tensor([[0.3, 0.7]], requires_grad=True)
    out = layer(a=a, b=torch.tensor([[0.6, 0.4]]))
    same(out, [[0.12, 0.15]])
    same(torch.autograd.grad(out[0, 1], a)[0], [[0.5, 0]])


@pytest.mark.parametrize(
    ("provenance", "k", "expected"),
    [
        ("maxmultprob", 1, 0.765),
        *(("topkproofs", k, p) for k, p in [(1, 0.765), (2, 0.848652750), (4, 0.908377371), (8, 0.934360942)]),
        ("probproofs", 1, 0.934360942),
    ],
)
def test_the_worked_example(provenance, k, expected):
    assert tags(context(ACADEMIC, provenance, k=k), "influences")["alice", "dave"] == pytest.approx(expected, abs=1e-9)


def test_the_worked_example_over_counts_under_a_sum_of_products():
    unclamped = pecten.Semiring(0, 1, operator.add, operator.mul, probabilistic=False)
    found = [tags(context(ACADEMIC, each), "cites_transitively")["p3", "p1"] for each in (unclamped, "addmultprob")]
    assert found == near([1.22, 1])


def test_the_worked_example_under_the_discrete_provenances():
    def tag(provenance, relation="influences", row=("alice", "dave")):
        return tags(context(ACADEMIC, provenance), relation)[row]

    why, how = tag("why"), tag("how")
    assert ("alice", "dave") in rows(context(ACADEMIC), "influences") and tag("bool") is True
    assert len(why) == 6 and {'advises("alice", "bob")', 'advises("bob", "dave")'} in why
    assert tag("lineage") == set().union(*how) and sum(how.values()) == tag("natural")
    assert all(any(proof <= set(term) for proof in why) for term in how)
    cited = {('cites("p3", "p1")',): 1, ('cites("p2", "p1")', 'cites("p3", "p2")'): 1}
    assert tag("how", "cites_transitively", ("p3", "p1")) == cited


@pytest.mark.parametrize("provenance", sorted(PROVENANCES))
def test_every_provenance_agrees_on_certain_facts_with_negation_and_aggregation(provenance):
    program = """
        rel edge = {(0, 1), (1, 2), (0, 3)}
        rel leaf(x) = edge(_, x), not edge(x, _)
        rel out(n, m, s) = n := count(x: path(0, x)), m := max(x: leaf(x)), s := sum(x: leaf(x)),
                           forall(x: leaf(x) implies x > 1), not exists(x: path(x, 0))"""
    ctx = context(PATH + program, provenance)
    ctx.run()
    relation = ctx.relation("out")
    assert [
        row for row, tag in zip(relation.tuples(), relation.plain_tags or [1]) if tag != 0 or "trop" in provenance
    ] == [(3, 3, 5)]


@pytest.mark.parametrize(
    ("provenance", "expected"),
    [
        ("addmultprob", [0.032, 0.344, 0.516, 0.108]),
        ("topkproofs", [0.032, 0.344, 0.516, 0.108]),
        ("minmaxprob", [0.1, 0.4, 0.6, 0.2]),
        ("maxmultprob", [0.032, 0.288, 0.432, 0.108]),
    ],
)
def test_counts(provenance, expected):
    ctx = context("rel a = {0.2::0, 0.6::1, 0.9::2} rel out = count(x: a(x))", provenance)
    assert list(tags(ctx, "out").values()) == near(expected)


def test_one_number_provenances_do_not_know_that_tags_share_a_fact():
    program = "rel 0.5::a() rel b() = a() rel out(0) = a(), b() rel out(1) = a() or b() rel out(2) = a(), not b()"
    assert list(tags(context(program + " rel out(3) = a(), a()", "addmultprob"), "out").values()) == [
        0.25,
        1,
        0.25,
        0.25,
    ]
    assert tags(context(program, "topkproofs"), "out") == {(0,): 0.5, (1,): 0.5}


def test_a_tuple_stated_twice_is_two_facts_and_subsumed_proofs_use_no_k():
    assert tags(context("rel out = {0.5::1, 0.5::1}", "topkproofs"), "out") == {(1,): 0.75}
    program = "rel 0.9::a() rel 0.8::b() rel 0.5::c() rel out() = a() or (a(), b()) or c()"
    assert tags(context(program, "topkproofs", k=2), "out") == near({(): 0.95})


def test_normalize_and_softmax_also_work_with_gradients():
    for operator_name, expected in [("normalize", [0.25, 0.75]), ("softmax", [0.401312, 0.598688])]:
        for provenance in ("minmaxprob", "difftopkproofs"):
            ctx = context(f"rel a = {{0.2::0, 0.6::1}} rel out = {operator_name}(x: a(x))", provenance)
            assert list(tags(ctx, "out").values()) == near(expected)


def test_costs():
    program = (
        PATH + "rel edge = {3::(0, 1), 4::(1, 2), 9::(0, 2)} rel first = min(x: path(0, x)) rel no() = not edge(0, 1)"
    )
    for provenance in ("tropical", "realtropical"):
        ctx = context(program, provenance)
        assert (tags(ctx, "path")[0, 2], tags(ctx, "first"), tags(ctx, "no")) == (7, {(1,): 3}, {})
    assert tags(context(program, "realtropicalproofs"), "path")[0, 2] == (7, ("edge(0, 1)", "edge(1, 2)"))


def test_proofs_keeps_sets_that_are_not_minimal_and_drops_those_that_conflict():
    ctx = context("rel a = {0; 1} rel b(2) rel out() = a(0) or (a(0), b(2)) or (a(0), a(1))", "proofs")
    assert rows(ctx, "out") == [()] and ctx.relation("out").plain_tags == [[[0], [0, 2]]]
    ctx.add_facts("b", [(5,)])
    assert rows(ctx, "b") == [(2,), (5,)] and ctx.relation("b").plain_tags == [[[2]], [[3]]]


@pytest.mark.parametrize("rule", ["rel out() = not a(0)", "rel out = count(x: a(x))"])
def test_proofs_refuses_to_negate_a_choice(rule):
    with pytest.raises(pecten.DataError, match="use `topkproofs`"):
        rows(context("rel a = {0; 1} " + rule, "proofs"), "out")


def test_on_a_cycle_why_is_exact_and_how_is_endless():
    program = PATH + "rel edge = {(0, 1), (1, 0)}"
    assert tags(context(program, "why"), "path")[0, 1] == {frozenset(["edge(0, 1)"])}
    assert tags(context(program, "lineage"), "path")[0, 1] == {"edge(0, 1)", "edge(1, 0)"}
    with pytest.warns(pecten.PectenWarning, match="endless derivations"):
        assert tags(context(program, "how"), "path")[0, 1] == math.inf


def test_natural_counts_derivations_without_overflow():
    assert tags(context("rel two = {0, 1} rel n(0) rel n(i + 1) = n(i), two(_), i < 80", "natural"), "n")[80,] == 2**80


class Sums(pecten.Provenance):
    def one(self):
        return 1.0

    def add(self, a, b):
        return a + b

    def mult(self, a, b):
        return a * b


def test_a_custom_provenance_names_the_method_that_it_lacks():
    for rule, method in [("rel out() = not edge(0, 1)", "negate"), ("rel out() = path(0, 1)", "saturated")]:
        with pytest.raises(pecten.DataError, match=f"`Sums` has no `{method}`"):
            rows(context(PATH + "rel edge = {0.5::(0, 1), 0.5::(1, 0)}" + rule, Sums()), "out")


def test_a_custom_provenance_settles_on_a_cycle_or_says_that_it_does_not():
    class Series(Sums):
        def saturated(self, old, new):
            return abs(old - new) < 1e-12

    assert tags(context(PATH + "rel edge = {0.5::(0, 1), 0.5::(1, 0)}", Series()), "path")[0, 1] == near(2 / 3)
    with pytest.raises(pecten.LimitError, match="does not settle"):
        rows(context(PATH + "rel edge = {(0, 1), (1, 0)}", Series()), "path")


def test_a_discarded_tuple_reaches_no_other_rule():
    class Cut(Sums):
        def discard(self, tag):
            return tag < 0.3

    ctx = context("rel a = {0.5::0, 0.5::1} rel low(x) = a(x), a(0) rel out() = low(_)", Cut())
    assert rows(ctx, "out") == []
    ctx.set_early_discard(False)
    assert rows(ctx, "out") == [(0.5, ())]


def test_a_custom_provenance_has_any_tags_and_collates_a_batch():
    class Words(pecten.Provenance):
        def one(self):
            return ""

        def add(self, a, b):
            return f"({a}|{b})"

        def mult(self, a, b):
            return "".join(sorted(a + b))

        def tagging_fn(self, tag):
            return tag.upper()

    layer = pecten.Module(
        program="type a(i32) rel out(x + y) = a(x), a(y), x < y",
        custom_provenance=Words(),
        output_mappings={"out": [1, 2]},
    )
    assert layer(a=[[("p", (0,)), ("q", (1,))], [("r", (0,)), (None, (2,))]]) == [["PQ", None], [None, "R"]]


def test_a_custom_provenance_of_tensors_is_differentiated_by_autograd():
    class Tensors(Sums):
        def collate(self, batch):
            return torch.stack([torch.stack([torch.zeros(()) if tag is None else tag for tag in row]) for row in batch])

    ctx = context("type a(i32) rel out() = a(0), a(1)", "custom", custom_provenance=Tensors())
    ctx.set_input_mapping("a", range(2))
    x = torch.tensor([[0.5, 3.0]], requires_grad=True)
    out = ctx.forward_function("out", ())(a=x)
    same(out, [1.5])
    same(torch.autograd.grad(out, x)[0], [[3, 0.5]])


def test_a_semiring_of_plain_functions_gets_gradients():
    def soft_max(a, b):
        return a if b == -math.inf else b if a == -math.inf else max(a, b) + np.log1p(np.exp(-abs(a - b)))

    layer = pecten.Module(
        program="type a(i32) rel out() = a(x), a(y), x < y",
        custom_provenance=pecten.Semiring(-math.inf, 0, soft_max, operator.add),
        input_mappings={"a": range(3)},
        output_mappings={"out": ()},
    )
    x = torch.tensor([[-1.0, 2.0, 0.5]], requires_grad=True)
    expected = (x[:, [0, 0, 1]] + x[:, [1, 2, 2]]).logsumexp(1)
    for given in (x, [[(p, (i,)) for i, p in enumerate(x[0])]]):
        out = layer(a=given)
        same(out, expected)
        same(torch.autograd.grad(out, x)[0], torch.autograd.grad(expected, x, retain_graph=True)[0])


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_cycle_that_improves_a_tag_without_end_is_an_error(backend):
    longest = pecten.Module(
        program="rel path(a, b) = edge(a, b) or path(a, c) and edge(c, b)",
        custom_provenance=pecten.Semiring(-math.inf, 0, max, operator.add),
        input_mappings={"edge": [(0, 1), (1, 2), (2, 0)]},
        output_mappings={"path": (0, 2)},
        backend=backend,
    )
    same(longest(edge=torch.tensor([[1.0, 2.0, -4.0]])), [3.0])
    with pytest.raises(pecten.LimitError, match="does not settle"):
        longest(edge=torch.tensor([[1.0, 2.0, 4.0]]))


def test_a_semiring_that_cannot_be_traced_says_what_may_be_used():
    with pytest.raises(pecten.DataError, match="NumPy's exp"):
        pecten.Context(pecten.Semiring(0, 1, math.hypot, min))
