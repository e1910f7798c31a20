"""Shared pipelines, intersections and bulk loading, judged by Python's sets."""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest

import pecten
from pecten.engine.storage.table import Table
from pecten.engine.vm import bytecode, machine
from tests.engine.thresholds import as_if_large
from tests.oracles.running import seeds

CYCLES = {
    "triangle": ["ab", "bc", "ac"],
    "square": ["ab", "bc", "cd", "da"],
    "clique": ["ab", "ac", "ad", "bc", "bd", "cd"],
    "both ways": ["ab", "bc", "cb"],
}


def solved(program, provenance="unit", **facts):
    ctx = pecten.Context(provenance=provenance)
    ctx.add_program(program)
    for name, rows in facts.items():
        ctx.add_facts(name, rows)
    ctx.run()
    return ctx


def skewed_arcs(rng, nodes, count):
    return [(int(rng.random() ** 2 * nodes), rng.randrange(nodes))[:: rng.choice((1, -1))] for _ in range(count)]


@pytest.mark.parametrize("shape", CYCLES)
@pytest.mark.parametrize("seed", seeds(3))
def test_a_cycle_gives_each_match_once(shape, seed):
    rng, atoms = random.Random(seed), CYCLES[shape]
    arcs = {arc: rng.uniform(0.1, 0.9) for arc in skewed_arcs(rng, 9, 45)}
    names, expected = sorted(set("".join(atoms))), {}
    for values in itertools.product(range(9), repeat=len(names)):
        used = [(values[names.index(x)], values[names.index(y)]) for x, y in atoms]
        if all(arc in arcs for arc in used):
            expected[values] = np.prod([arcs[arc] for arc in used])
    program = f"type e(i32, i32)\nrel r({', '.join(names)}) = {', '.join(f'e({x}, {y})' for x, y in atoms)}"
    with as_if_large():
        plain = solved(program, e=list(arcs))
        tagged = solved(program, "addmultprob", e=[(p, arc) for arc, p in arcs.items()])
    assert expected and list(plain.relation("r")) == sorted(expected)
    assert {row: p for p, row in tagged.relation("r")} == pytest.approx(expected)


def test_a_hub_costs_no_more_than_its_arcs(monkeypatch):
    n, reasons, execute = 5000, [], machine.execute
    arcs = [arc for i in range(n) for arc in ((i, n), (n, n + 1 + i), (i, n + 1 + i))]
    monkeypatch.setattr(machine, "execute", lambda *args: reasons.append(execute(*args)) or reasons[-1])
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    ctx = solved("type e(i32, i32)\nrel r(a, b, c) = e(a, b), e(b, c), e(a, c)", e=arcs)
    assert len(ctx.relation("r")) == n
    assert bytecode.YIELDING not in reasons  # The machine yields after some millions of rows.


@pytest.mark.parametrize("rule", ["r(a, c) = r(a, b), e(b, c)", "r(a, c) = r(a, b), r(b, c)"])
@pytest.mark.parametrize("seed", seeds(3))
def test_threads_that_share_a_recursion_lose_and_repeat_nothing(rule, seed, monkeypatch):
    arcs, following, expected = skewed_arcs(random.Random(seed), 150, 260), defaultdict(set), set()
    for a, b in arcs:
        following[a].add(b)
    new = set(arcs)
    while new:
        expected |= new
        new = {(a, c) for a, b in new for c in following[b]} - expected
    reasons, execute = [], machine.execute
    monkeypatch.setattr(machine, "execute", lambda *args: reasons.append(reason := execute(*args)) or reason)
    with as_if_large():
        ctx = solved(f"type e(i32, i32)\nrel r(a, b) = e(a, b)\nrel {rule}", e=arcs)
    assert list(ctx.relation("r")) == sorted(expected)
    assert bytecode.SHARING in reasons


def test_an_overflow_in_any_thread_is_reported():
    with as_if_large(), pytest.warns(pecten.PectenWarning, match="overflowed"):
        ctx = solved("type n(i32)\nrel r(x * x) = n(x)", n=[(i,) for i in [*range(40_000), 50_000, *range(-9, 0)]])
    assert len(ctx.relation("r")) == 40_000


@pytest.mark.parametrize("seed", seeds(12))
def test_a_table_loads_and_grows_in_parts_as_it_does_alone(seed):
    rng = np.random.default_rng(seed)
    columns = rng.integers(rng.choice([2, 9, 10**6]), size=(rng.integers(4), rng.choice([30, 64, 1000])))
    more = rng.integers(40, size=(len(columns), 3000))
    numbers = {}
    expected = [numbers.setdefault(tuple(row), len(numbers)) for row in np.hstack([columns, more]).T.tolist()]
    with as_if_large():
        table = Table(len(columns))
        rows = table.load(columns)
        found = [*(range(columns.shape[1]) if rows is None else rows), *table.add(more)]
        index = table.index((0,) if len(columns) else ())
        index.catch_up(len(table))
    assert found == expected and list(map(tuple, table.rows.tolist())) == list(numbers)
    newest = {}
    for row, values in enumerate(numbers):
        assert index.links[row] == newest.get(values[:1], -1)
        newest[values[:1]] = row


def test_a_seeded_draw_does_not_depend_on_the_threads():
    arcs = skewed_arcs(random.Random(0), 300, 3000)
    program = "type e(i32, i32)\nrel r(a, c) = c := uniform<1>(c: e(a, b), e(b, c))"
    with as_if_large():
        assert len({tuple(solved(program, e=arcs).relation("r")) for _ in range(6)}) == 1


def test_more_rows_than_slots_can_number_are_refused(monkeypatch):
    monkeypatch.setattr("pecten.engine.storage.index.MOST_ROWS", 2048)
    with pytest.raises(pecten.LimitError, match="more than 2,048 tuples"):
        solved("rel n(0)\nrel n(x + 1) = n(x), x < 5000")


@pytest.mark.parametrize("provenance", ["unit", "natural"])
@pytest.mark.parametrize("beyond", [2**31, -(2**31) - 1, 2**32 + 5])
def test_a_table_widens_when_a_value_needs_it(provenance, beyond):
    rows = [(i,) for i in [*range(-3000, 3000), 2**31 - 1, -(2**31)]]
    program = f"type n(i64)  rel r(x) = n(x)  rel r({beyond}) = r(5)  rel copy(x) = r(x)  rel hit(x) = r(x), n(x)"
    with as_if_large():
        ctx = solved(program, provenance, n=rows)
    assert ctx.database.tables["n"].is_narrow and not ctx.database.tables["r"].is_narrow
    assert list(ctx.relation("copy").tuples()) == sorted([*rows, (beyond,)])
    assert len(ctx.relation("hit")) == len(rows)


def test_a_table_that_was_freed_is_hashed_again_for_new_facts(monkeypatch):
    monkeypatch.setattr("pecten.engine.run.WORTH_FREEING", 0)
    ctx = solved("type e(i32, i32)  rel r(a, c) = e(a, c) or (r(a, b), e(b, c))", e=[(0, 1), (1, 2)])
    assert ctx.database.tables["r"].slots is None
    ctx.add_facts("e", [(2, 0), (0, 1)])
    ctx.run()
    assert len(ctx.relation("r")) == 9
