"""Each rewriting applies where it should, and changes no result under any provenance."""

import random
import warnings

import pytest

import pecten
from pecten.compiler.rewriting.choice import REWRITINGS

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


def assert_same_both_ways(program, seeds, **sizes):
    for seed in seeds:
        for provenance in PROVENANCES:
            fast = context(program, provenance, seed, **sizes)
            written = context(program, provenance, seed, **sizes, **dict.fromkeys(REWRITINGS, False))
            assert rounded(results(fast)) == rounded(results(written)), (seed, provenance)


@pytest.mark.parametrize("program", COMPOSITIONS)
def test_a_composition_becomes_linear(program):
    assert "#base" in context(program, "exact").get_back_ir()
    assert "#base" not in context(program, "exact", closure=False).get_back_ir()
    assert "#base" not in context(program, "addmultprob").get_back_ir()
    assert_same_both_ways(program, range(2))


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


def test_an_unknown_rewriting_is_refused():
    with pytest.raises(pecten.DataError, match="unknown rewriting `magic`"):
        pecten.Context().set_rewritings(magic=False)
