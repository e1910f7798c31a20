"""The planner is judged by the work that it leaves: the size of the graph, and the steps that it lists."""

import itertools

import numpy as np
import pytest

import pecten
from pecten.engine.plan.listing import pipelines_text
from pecten.engine.vm import bytecode, machine
from pecten.provenance.registry import provenance_named


def sum_of_digits(count, provenance, atoms=None, disjunctions=None, **options):
    ctx = pecten.Context(provenance=provenance, **options)
    atoms = [f"digit({i}, d{i})" for i in atoms or range(count)]
    ctx.add_program(
        f"type digit(i32, i32)\nrel total({' + '.join(f'd{i}' for i in range(count))}) = {', '.join(atoms)}"
    )
    ctx.add_facts("digit", [(0.1, (i, d)) for i in range(count) for d in range(10)], disjunctions)
    ctx.set_limits(derivations=20_000)
    ctx.run()
    return [p for p, _ in ctx.relation("total")]


def test_a_wide_sum_goes_through_partial_sums_in_any_order():
    expected = np.ones(1)
    for _ in range(8):
        expected = np.convolve(expected, np.full(10, 0.1))
    for order in (range(8), (5, 2, 7, 0, 3, 6, 1, 4)):
        assert sum_of_digits(8, "addmultprob", order) == pytest.approx(expected)


def test_top_k_factors_only_parts_that_share_no_group():
    by_position = [list(range(10 * i, 10 * i + 10)) for i in range(8)]
    assert sum_of_digits(8, "topkproofs", disjunctions=by_position, k=1) == pytest.approx([1e-8] * 73)
    with pytest.raises(pecten.LimitError, match="`total` has more than 20,000 derivations"):
        sum_of_digits(8, "topkproofs", disjunctions=[[0, 10, 20, 30, 40, 50, 60, 70]], k=1)


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["a(w, x)", "b(x, y)", "c(y, z)", "d(z + 1, v)"])), ids=" ".join
)
def test_no_order_of_atoms_gives_a_cross_product(order):
    ctx = pecten.Context()
    ctx.add_program(f"type a(i32, i32), b(i32, i32), c(i32, i32), d(i32, i32)\nrel r(w, v) = {', '.join(order)}")
    rows = [(i, i + 1) for i in range(20_000)]
    for name in "abcd":
        ctx.add_facts(name, rows)
    ctx.run()
    assert list(ctx.relation("r")) == [(i, i + 5) for i in range(19_996)]
    assert pipelines_text(ctx.compile(), provenance_named("unit")).count("scan") == 1


def test_a_long_chain_of_atoms_merges_its_paths():
    ctx = pecten.Context()
    ctx.add_program(
        f"rel e(a, b) = a in 0..4, b in 0..4\nrel r(x0, x50) = {', '.join(f'e(x{i}, x{i + 1})' for i in range(50))}"
    )
    ctx.run()
    assert len(ctx.relation("r")) == 16


def test_demand_may_pass_through_the_negation_of_an_uncertain_fact():
    ctx = pecten.Context(provenance="topkproofs")
    ctx.add_program("""
        type double(bound i32, i32)
        rel double(x, 2 * x) = x > 0
        rel want = {1, 2, 3} rel skip = {0.25::2, 3}
        rel out(y) = want(x), not skip(x), double(x, y)
    """)
    ctx.run()
    assert list(ctx.relation("out")) == [(1, (2,)), (0.75, (4,))]
    assert [row for _, row in ctx.relation("double")] == [(1, 2), (2, 4)]


@pytest.mark.parametrize(
    ("rule", "sizes"),
    [
        ("r(x, z) = pair(x, k), flipped(k, z), same(x, z)", {"pair": 4000, "flipped": 4000, "same": 4005}),
        ("r(x, z) = same(x, _), pair(z, _), z == x * 3", {"pair": 4000, "same": 4005}),
    ],
)
def test_joins_avoid_keys_that_match_half_a_relation(rule, sizes, monkeypatch):
    rows = {"pair": lambda i: (i, i % 2), "flipped": lambda i: (i % 2, i), "same": lambda i: (i, i)}
    ctx, reasons, execute = pecten.Context(), [], machine.execute
    ctx.add_rule(rule)
    for name, size in sizes.items():
        ctx.add_facts(name, [rows[name](i) for i in range(size)])
    monkeypatch.setattr(machine, "execute", lambda *args: reasons.append(execute(*args)) or reasons[-1])
    ctx.run()
    assert len(ctx.relation("r")) == (4000 if "flipped" in sizes else 1334)
    assert bytecode.YIELDING not in reasons  # The machine yields after some millions of rows.


@pytest.mark.parametrize("provenance", ["topkproofs", "addmultprob", "diffaddmultprob", "minmaxprob"])
def test_certain_rows_add_no_states_to_a_count(provenance):
    ctx = pecten.Context(provenance=provenance)
    ctx.add_program("type item(i32)\nrel n = count(i: item(i))")
    ctx.add_facts("item", [(0.5 if i == 7 else None, (i,)) for i in range(20_000)])
    ctx.run()
    assert [(float(p), row) for p, row in ctx.relation("n")] == [(0.5, (19_999,)), (0.5, (20_000,))]


@pytest.mark.parametrize("dots", ["..", "..="])
def test_each_range_is_counted_or_tested_whichever_is_shorter(dots):
    """Either way alone would take billions of steps."""
    ranges = [(i * 3, i * 3 + 2) for i in range(50_000)] + [(-(2**63), 2**63 - 1), (-5, 10**13), (9, 10**13), (7, 7)]
    events = [(time, kind) for time in [-6, -5, 10**13, *range(0, 150_000, 2)] for kind in range(1 + time % 3)]
    ctx = pecten.Context(provenance="natural")
    ctx.add_program(f"type w(i64, i64), e(i64, i32), none(i64)\nrel hit(t) = w(a, b), e(t, _), t in a{dots}b")
    ctx.add_rule(f"missed(t) = w(a, b), none(t), t in a{dots}b")
    ctx.add_facts("w", ranges)
    ctx.add_facts("e", events)
    ctx.run()
    starts, ends = np.sort(np.array(ranges).T)
    times, repeats = np.unique([time for time, _ in events], return_counts=True)
    covering = np.searchsorted(starts, times, "right") - np.searchsorted(
        ends, times, "left" if "=" in dots else "right"
    )
    assert list(ctx.relation("hit")) == [(n, (t,)) for n, t in zip((covering * repeats).tolist(), times.tolist()) if n]
    assert not list(ctx.relation("missed"))


def test_a_bound_member_is_tested_in_a_range_of_any_width():
    ctx = pecten.Context()
    ctx.add_program(f"type n(i128)\nrel n = {{0, 5}}\nrel r(x) = n(x), x in 1..={2**127 - 1}")
    ctx.run()
    assert list(ctx.relation("r")) == [(5,)]
