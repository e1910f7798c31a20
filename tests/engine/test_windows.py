"""Joins on comparisons go through an ordered index, and give what comparing every pair gives."""

import random
import warnings

import pytest

import pecten
from pecten.engine.vm import bytecode, machine
from tests.engine.thresholds import as_if_large
from tests.oracles.running import seeds

NUMBERS = {
    "i32": [-(2**31), -7, -2, -1, 0, 1, 2, 3, 5, 8, 2**31 - 1],
    "u8": [0, 1, 2, 3, 5, 8, 250, 255],
    "u64": [0, 1, 2, 5, 2**63 - 1, 2**63, 2**63 + 2, 2**64 - 2, 2**64 - 1],
    "i64": [-(2**63), -3, 0, 2**60, 2**60 + 1, 2**60 + 2, 2**60 + 4, 2**63 - 1],
    "f32": [-float("inf"), -1e30, -2.1, -0.1, 0.0, 0.1, 1.9, 2.1, 16777216.0, 16777218.0, 3e38, float("inf")],
}
OTHERS = {
    "String": ["", "a", "ab", "b", "z", "é", "𝄞", "\uffff"],
    "DateTime": [f"20{year}-0{month}-01" for year in (19, 20, 21) for month in (1, 5)],
    "i128": [-(2**100), -1, 0, 1, 2**100, 2**100 + 1],
    "char": list("abcxyzé"),
}
COMPARED = ["a <= x, x < b", "x > a", "a < y, x <= b", "x <= a, a <= y", "a <= x, x < b, k == j", "a < x, x < y, y < b"]
COMPUTED = ["a < x, x - a <= 2", "$abs(x - a) < 3", "x - a >= 1, b - x > 1", "a <= x + 1, x + 2 < b + 1"]


def joined(kind, values, condition, seed, provenance="unit", **switches):
    rng, ctx = random.Random(seed), pecten.Context(provenance)
    ctx.add_program(f"""type p(i32, {kind}, {kind}), q(i32, {kind}, {kind})
        rel r(a, b, x, y) = p(k, a, b), q(j, x, y), {condition}""")
    for name in "pq":
        ctx.add_facts(name, [(rng.randrange(2), rng.choice(values), rng.choice(values)) for _ in range(90)])
    ctx.set_rewritings(**switches)
    with warnings.catch_warnings(action="ignore"):
        ctx.run()
    return ctx


@pytest.mark.parametrize("kind", [*NUMBERS, *OTHERS])
@pytest.mark.parametrize("seed", seeds(1))
def test_a_window_loses_and_repeats_no_match(kind, seed):
    values = (NUMBERS | OTHERS)[kind]
    for condition in COMPARED + (COMPUTED if kind in NUMBERS else []):
        for provenance in ("unit", "natural"):
            expected = list(joined(kind, values, condition, seed, provenance, ranges=False).relation("r"))
            with as_if_large():
                ctx = joined(kind, values, condition, seed, provenance)
                assert "search for" in ctx.get_ram_ir() or kind[0] == "u", condition
            assert list(ctx.relation("r")) == expected, condition


def test_a_window_on_a_growing_relation_sees_each_tuple_once():
    program = """type step(i32, i32)  rel step(3 * i, 3 * i + 2) = i in 0..60
        rel step(a, d) = step(a, b), step(c, d), b < c, c <= b + 1, d - a < 20"""
    found = []
    for ranges in (False, True):
        ctx = pecten.Context("natural")
        ctx.add_program(program)
        ctx.set_rewritings(ranges=ranges)
        with as_if_large():
            ctx.run()
        found.append(list(ctx.relation("step")))
    assert found[0] == found[1] and max(found[0])[0] == 42


@pytest.mark.parametrize("condition", ["a <= x, x < b", "x in a..b", "a < y, x < b", "$abs(x - a) <= 5"])
def test_a_join_on_comparisons_costs_what_it_finds(condition, monkeypatch):
    reasons, execute = [], machine.execute
    monkeypatch.setattr(machine, "execute", lambda *args: reasons.append(execute(*args)) or reasons[-1])
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    ctx = pecten.Context()
    ctx.add_program(f"type p(i64, i64), q(i64, i64)  rel r(a, x) = p(a, b), q(x, y), {condition}")
    ctx.add_facts("p", [(10**9 * i, 10**9 * i + 10**6) for i in range(20_000)])
    ctx.add_facts("q", [(10**9 * i + 5, 10**9 * i + 9) for i in range(20_000)])
    ctx.run()
    assert len(ctx.relation("r")) == 20_000
    assert bytecode.YIELDING not in reasons  # The machine yields after some millions of rows.
