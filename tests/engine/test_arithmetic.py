"""The machine's operators at the edges of each type, against Python's unbounded integers."""

import itertools
import math
import warnings

import numpy as np
import pytest

import pecten
from pecten.values import types as t

INTEGERS = [kind for kind in t.ALL_TYPES if kind.bit & t.INTEGER]


def edges(kind):
    near = [
        kind.low,
        kind.low + 1,
        -7,
        -2,
        -1,
        0,
        1,
        2,
        3,
        7,
        math.isqrt(kind.high) + 1,
        kind.high // 2 + 1,
        kind.high - 1,
        kind.high,
    ]
    return sorted({value for value in near if kind.low <= value <= kind.high})


def table(kind, values, expression, body="v(a), v(b)"):
    ctx = pecten.Context()
    ctx.add_program(f"type v({kind})\nrel out(a, b, {expression}) = {body}")
    ctx.add_facts("v", values)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pecten.PectenWarning)
        ctx.run()
    return {(a, b): value for a, b, value in ctx.relation("out")}


def quotient(a, b):
    return None if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


@pytest.mark.parametrize("kind", INTEGERS, ids=str)
def test_integer_operators_fail_exactly_when_the_result_does_not_fit(kind):
    operations = {
        "a + b": lambda a, b: a + b,
        "a - b": lambda a, b: a - b if kind.low else max(a - b, 0),
        "a * b": lambda a, b: a * b,
        "a / b": quotient,
        "a % b": lambda a, b: None if b == 0 else a - b * quotient(a, b),
        "a < b": lambda a, b: a < b,
        "$min(a, b)": min,
        "$abs(a)": lambda a, b: abs(a),
        "$sign(a)": lambda a, b: (a > 0) - (a < 0),
        "$pow(a, 3)": lambda a, b: a**3,
        "$pow(a, 1001)": lambda a, b: a**1001,
    }
    for expression, operation in operations.items():
        exact = {pair: operation(*pair) for pair in itertools.product(edges(kind), repeat=2)}
        expected = {
            pair: value for pair, value in exact.items() if value is not None and kind.low <= value <= kind.high
        }
        assert table(kind, edges(kind), expression) == expected, expression


@pytest.mark.parametrize("target", INTEGERS, ids=str)
def test_casts_keep_low_bits_from_integers_and_clamp_from_floats(target):
    for source in (t.I8, t.U32, t.I64, t.U64, t.I128):
        wrapped = {(a, a): (a - target.low) % (target.high - target.low + 1) + target.low for a in edges(source)}
        assert table(source, edges(source), f"a as {target}", "v(a), b == a") == wrapped
    floats = [-math.inf, -1e30, -2.9, -0.5, 0.0, 2.9, 300.0, 1e19, 1e40, math.inf]
    clamped = {(a, a): int(min(max(a, target.low), target.high)) for a in floats}
    assert table(t.F64, floats, f"a as {target}", "v(a), b == a") == clamped


@pytest.mark.parametrize(("kind", "width"), [(t.F32, np.float32), (t.F64, np.float64)], ids=str)
def test_float_operators_round_to_their_width_and_fail_on_nan(kind, width):
    values = [float(width(value)) for value in (-math.inf, -2.5, 0, 0.1, 3, 16777216, 3e38, math.inf)]
    for symbol, operation in {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}.items():
        with np.errstate(all="ignore"):
            exact = {(a, b): float(operation(width(a), width(b))) for a, b in itertools.product(values, repeat=2)}
        assert table(kind, values, f"a {symbol} b") == {pair: value for pair, value in exact.items() if value == value}


@pytest.mark.parametrize("kind", INTEGERS, ids=str)
def test_ranges_reach_the_ends_of_their_type(kind):
    found = table(kind, [kind.low, kind.high - 2], "i", "v(a), b == a + 2, i in a..=b, i == b")
    assert found == {(a, a + 2): a + 2 for a in (kind.low, kind.high - 2)}
    assert table(kind, [kind.high - 2], "i", "v(a), b == a + 2, i in a..=b, i > a + 1").popitem()[1] == kind.high


def test_an_overflow_warns_once_for_its_rule():
    ctx = pecten.Context()
    ctx.add_program("rel n = {2000000000, 2000000001, 3}\nrel twice(x + x, x * 2) = n(x)")
    with pytest.warns(pecten.PectenWarning, match="`i32` overflowed(?s:.*)i64") as caught:
        ctx.run()
    assert len(caught) == 1
    assert list(ctx.relation("twice")) == [(6, 6)]
