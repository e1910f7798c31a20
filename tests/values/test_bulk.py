"""Long lists go through kernels, and must give what short ones do: the same rows, or the same error."""

import random
import sys
from collections import namedtuple

import numpy as np
import pytest

import pecten
from pecten.values import bulk
from tests.oracles.running import seeds

Pair = namedtuple("Pair", "first second")
PLAIN = {
    "i8": [-128, -1, 0, 127],
    "i64": [-(2**63), -1, 7, 2**63 - 1],
    "u64": [0, 5, 2**63 - 1],
    "i128": [-(2**100), 3],
    "f32": [0.1, -1.0, -0.0, 3, 1e60],
    "f64": [0.1, -1.0, -1, float("inf"), 2**70],
    "String": ["", "a", "é\0𝄞"],
    "Symbol": ["a", "b"],
    "char": ["a", "é"],
    "bool": [True, False],
}
ODD = [128, -1, 2**63, 2**64, 10**400, True, 1.5, float("nan"), None, "\ud800", "7", np.int64(3), np.str_("s"), (1,)]


def outcome(kinds, rows):
    ctx = pecten.Context()
    ctx.add_program(f"type r({', '.join(kinds)})")
    try:
        ctx.add_facts("r", rows)
    except pecten.DataError as error:
        return str(error)
    ctx.run()
    return repr(list(ctx.relation("r")))


@pytest.mark.parametrize("seed", seeds(200))
def test_kernels_read_and_write_what_python_does(seed, monkeypatch):
    rng = random.Random(seed)
    kinds = rng.choices(list(PLAIN), k=rng.randint(1, 3))
    rows = [[rng.choice(PLAIN[kind]) for kind in kinds] for _ in range(30)]
    if seed % 2:
        rng.choice(rows)[rng.randrange(len(kinds))] = rng.choice(ODD)
    rows = [rng.choice((tuple, tuple, list))(row) for row in rows]
    if seed % 5 == 0:
        rows[rng.randrange(30)] = rng.choice([(), rows[0][0], Pair(rows[0][0], rows[0][-1]), (*rows[0], 1)])
    expected = outcome(kinds, rows)
    monkeypatch.setattr(bulk, "MANY", 1)
    monkeypatch.setattr(bulk, "AT_ONCE", 7)
    assert outcome(kinds, rows) == expected


def test_each_value_is_held_once_by_each_row_and_by_nothing_else():
    ctx = pecten.Context()
    ctx.add_program("type r(i64, String, f64, i32)")
    ctx.add_facts("r", [(10**9 * i, f"text {i % 2}", i + 0.5, 100_000) for i in range(600)])
    ctx.run()
    rows = list(ctx.relation("r"))
    alone = [[object()]]
    unshared = sys.getrefcount(alone[0][0])
    counts = [sys.getrefcount(rows[7][column]) - unshared + 1 for column in range(4)]
    assert counts == [1, 300, 1, 600]
    holders, expected = sys.getrefcount(rows[7]), sys.getrefcount(alone[0])
    assert holders == expected
