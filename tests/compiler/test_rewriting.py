"""Each rewriting applies where it should, and changes no result under any provenance."""

import random
import warnings

import pytest

import pecten
from pecten.compiler.rewriting.choice import REWRITINGS
from tests.engine.thresholds import as_if_demand_paid
from tests.oracles.running import seeds

PROVENANCES = ["unit", "minmaxprob", "maxmultprob", "addmultprob", "tropical", "exact", "topkproofs", "lineage", "why"]
DECLARED = "type e(i32, i32), f(i32, i32), n(i32), l(i32, i32, i32)\n"
ARITIES = {"e": 2, "f": 2, "n": 1, "l": 3}
R = "rel r(a, b) = e(a, b)  "
COMPOSITIONS = [
    R + "rel r(a, c) = r(a, b), r(b, c)",
    R + "rel r(a, c) = r(b, c), r(a, b)  rel r(a, b) = r(b, a)",
    R + "rel r(b, c) = r(a, b), r(a, c)  rel r(a, b) = r(b, a)",
    R + "rel r(a, c) = r(a, b), r(b, c), a != c  rel r(a, b) = r(b, a)",
    R + "rel r(a, c) = r(a, b), r(b, c), a != b, b != c",
    R + "rel r(a, c) = r(a, b), r(b, c), not n(b)  rel r(a, b) = r(b, a)",
    R + "rel r(a, d) = r(a, b), f(b, c), r(c, d)  rel r(a, b) = r(b, a)",
    R + "rel r(a, c) = r(a, b), r(b + 1, c)  rel r(a, c) = r(a, b), r(b, c)",
    R + "rel r(a, c) = r(a, b), r(b, c)  rel r(x, y) = r(a, b), f(a, x), f(b, y)",
    "rel e(a, c) = e(a, b), e(b, c)  rel e(a, b) = e(b, a)  rel r(a, b) = e(a, b)",
    "rel l(k, a, c) = l(k, a, b), l(k, b, c), n(k)  rel l(1, a, b) = l(1, b, a)",
    "rel l(1, a, c) = l(1, a, b), l(1, b, c)  rel l(k, a, b) = l(k, b, a)",
    "rel 0.5::r(a, b) = e(a, b)  rel r = {0.0::(0, 9)}  rel r(a, c) = r(a, b), r(b, c)",
]
NOT_COMPOSITIONS = [
    R + "rel r(b, c) = r(a, b), r(a, c)",
    R + "rel r(a, c) = r(a, b), r(b, c), n(a)",
    R + "rel r(a, c) = r(a, b), r(b, c), a < c",
    R + "rel r(a, a) = r(a, b), r(b, a)",
    R + "rel r(1, c) = r(1, b), r(b, c)",
    R + "rel 0.5::r(a, c) = r(a, b), r(b, c)",
]


def context(program, provenance, seed=0, values=4, facts=5, **switches):
    rng, ctx = random.Random(seed), pecten.Context(provenance)
    ctx.add_program(DECLARED + program)
    ctx.set_rewritings(**switches)
    for name, arity in ARITIES.items():
        rows = sorted({tuple(rng.randrange(values) for _ in range(arity)) for _ in range(facts)})
        ctx.add_facts(name, [(rng.uniform(0.05, 0.4), row) for row in rows] if provenance not in UNTAGGED else rows)
    return ctx


UNTAGGED = ("unit", "lineage", "why")


def results(ctx):
    with warnings.catch_warnings(action="ignore"):
        ctx.run()
        return {name: list(ctx.relation(name)) for name in ctx.relations() if ctx.relation_is_computed(name)}


def rounded(found):
    return {
        name: [(round(each[0], 9), each[1]) if each and isinstance(each[0], float) else each for each in tuples]
        for name, tuples in found.items()
    }


def assert_same_both_ways(program, numbers, **sizes):
    for seed in numbers:
        for provenance in PROVENANCES:
            fast = context(program, provenance, seed, **sizes)
            written = context(program, provenance, seed, **sizes, **dict.fromkeys(REWRITINGS, False))
            assert rounded(results(fast)) == rounded(results(written)), (seed, provenance)


@pytest.mark.parametrize("program", COMPOSITIONS)
def test_a_composition_becomes_linear(program):
    assert "#base" in context(program, "exact").get_back_ir()
    assert "#base" not in context(program, "exact", closure=False).get_back_ir()
    assert "#base" not in context(program, "addmultprob").get_back_ir()
    assert_same_both_ways(program, seeds(2))


@pytest.mark.parametrize("program", NOT_COMPOSITIONS)
def test_a_rule_that_is_not_associative_stays(program):
    assert "#base" not in context(program, "unit").get_back_ir()


@pytest.mark.parametrize("provenance", ["unit", "minmaxprob"])
def test_later_facts_reach_a_rewritten_relation(provenance):
    ctx = pecten.Context(provenance)
    ctx.add_program("type same(String, String)  rel same(a, c) = (same(a, b), same(b, c)) or same(c, a)")
    for count, pair in enumerate(["ab", "cb", "dc"], 2):
        ctx.add_facts("same", [tuple(pair) if provenance == "unit" else (0.5, tuple(pair))])
        ctx.run()
        assert len(ctx.relation("same")) == count**2


LEFT = R + "rel r(a, c) = r(a, b), f(b, c)  "
RIGHT = R + "rel r(a, c) = f(a, b), r(b, c)  "
ASKED = {
    LEFT + "rel out(c) = r(1, c)": "#asked r",
    LEFT + "rel out(a) = r(a, 1)": "#back r",
    RIGHT + "rel out(c) = r(1, c)": "#back r",
    RIGHT + "rel out(a, c) = n(x), f(x, c), r(a, c)": "#asked r",
    LEFT + "rel out(c) = r(1, c) or (n(a), r(a + 1, c))": "#asked r",
    LEFT + "rel out(a) = n(a), not r(a, _)": "#asked r",
    LEFT + "rel out(a) = n(a), not r(1, a)": "#asked r",
    LEFT + "rel far(a, c) = r(a, c), not e(a, c)  rel out(c) = far(2, c)": "#asked r",
    LEFT + "rel size(a, k) = k := count(c: r(a, c))  rel out(k) = size(1, k)": "#asked r",
    LEFT + "rel size(a, k) = k := count(c: r(a, c) where a: n(a))  rel out(k) = size(1, k)": "#asked r",
    LEFT + "rel s(a, b) = f(b, a) or (s(a, c), e(c, b))  rel out(y) = n(a), r(a, x), s(x, y)": "#asked s",
    R + "rel r(a, c) = r(a, b), r(b, c)  rel r(a, b) = r(b, a)  rel out(a) = r(a, 2)": "#back r",
    R + "rel r(x, y) = f(p, x), r(p, q), f(q, y)  rel out(y) = r(1, y)": "#asked r",
    R + "rel s(a, c) = r(a, b), f(b, c)  rel r(a, c) = s(a, b), e(b, c)  rel out(c) = s(1, c)": "#asked r",
    "rel e(a, c) = e(a, b), f(b, c), not n(b)  rel out(a) = e(a, 1)": "#back e",
    "rel 0.5::r(a, b) = e(a, b)  rel 0.5::r(a, c) = r(a, b), f(b, c)  rel out(a) = r(a, 1)": "#asked r",
    "rel l(k, a, c) = l(k, a, b), f(b, c), n(k)  rel out(a) = l(1, a, 2)": "#asked l",
    "rel two(a, c) = e(a, b), f(b, c)  rel out(c) = n(a), two(a, c)": "#asked two",
}


@pytest.mark.parametrize("program", ASKED)
def test_a_relation_is_derived_for_what_is_asked_and_completed_when_it_is_read(program):
    with as_if_demand_paid():
        assert ASKED[program] in context(program + "  query out", "unit").get_back_ir()
        assert "#asked" not in context(program + "  query out", "unit", demand=False).get_back_ir()
        assert_same_both_ways(program + "  query out", seeds(2))


def test_demand_follows_the_sizes():
    ctx = pecten.Context()
    ctx.add_program(DECLARED + LEFT + "rel out(c) = n(a), r(a, c)  query out")
    for name in "ef":
        ctx.add_facts(name, [(i, i + 1) for i in range(200)])
    ctx.add_facts("n", [(190,)])
    ctx.run()
    assert len(ctx.database.tables["r"]) == 10 and len(ctx.relation("r")) == 20_100
    ctx.add_facts("n", [(i,) for i in range(200)])
    ctx.run()
    assert not ctx.database.plan.partial and len(ctx.relation("out")) == 200


@pytest.mark.parametrize(("steady", "asks"), [("f", True), ("ef", False)])
def test_a_layer_asks_only_about_what_it_would_derive_in_each_step(steady, asks):
    chain = [(i, i + 1) for i in range(60)]
    layer = pecten.Module(
        program=DECLARED + LEFT + "rel out(c) = n(a), r(a, c)",
        provenance="diffminmaxprob",
        facts=dict.fromkeys(steady, chain),
        non_probabilistic=["e", "f"],
        output_mappings={"out": range(61)},
    )
    found = layer(n=[[(0.5, (57,))], [(0.25, (59,))]], **({"e": [chain] * 2} if asks else {}))
    assert found.sum(1).tolist() == [1.5, 0.25]
    [(grounder, _)] = layer._grounders.values()
    assert bool(grounder._plan.partial) == asks


SPLIT = [
    "rel s(i, i + 1, a) = e(i, a)  rel s(i, k, a) = s(i, j, b), s(j, k, c), l(a, b, c)",
    "rel s(i, i, a) = e(i, a)  rel s(i, k, a) = s(i, j, b), s(j + 1, k, c), l(a, b, c), not n(b), b != c",
    R + "rel r(a, d) = r(a, b), r(b, c), r(c, d), a < b",
    R + "rel r(x, z) = f(x, y), r(y, h), e(w, v), r(w, h), r(v, z)",
]


@pytest.mark.parametrize("program", SPLIT)
def test_a_recursive_rule_is_summed_in_parts(program):
    assert "#part" in context(program, "addmultprob").get_back_ir()
    assert "#part" not in context(program, "addmultprob", sums=False).get_back_ir()
    assert "#part" not in context(program, "nandmultprob").get_back_ir()
    assert_same_both_ways(program, seeds(2), facts=4)


def test_a_part_holds_only_what_the_rest_of_its_rule_can_use():
    def derivations(sums):
        ctx = pecten.Context("addmultprob")
        ctx.add_program(DECLARED + SPLIT[0])
        ctx.set_rewritings(sums=sums)
        ctx.add_facts("e", [(0.5, (i, i)) for i in range(3)])
        ctx.add_facts("l", [(0.01, (a, b, c)) for a in range(12) for b in range(12) for c in range(12)])
        return sum(rule.derivations for rule in ctx.profile().rules)

    assert derivations(True) <= 2 * derivations(False)


def test_an_unknown_rewriting_is_refused():
    with pytest.raises(pecten.DataError, match="unknown rewriting `magic`"):
        pecten.Context().set_rewritings(magic=False)
