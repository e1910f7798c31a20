"""Operators and casts on interned values: 128-bit integers, dates, durations and tensors."""

import math
import operator
from collections.abc import Callable
from typing import Any

from pecten.values import dates
from pecten.values import types as t
from pecten.values.text import parse_value, text_of

_PLAIN: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "exact -": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
    "<": operator.lt,
    "<=": operator.le,
}


def can_cast(source: t.Type, target: t.Type) -> bool:
    """Whether the language has `as` between these types."""
    if source is target or target is t.STRING:
        return True
    return bool(target.bit & t.NUMBER and source.bit & (t.NUMBER | t.STRING.bit | t.CHAR.bit))


def truncated_quotient(a: int, b: int) -> int:
    """`a / b` rounded towards zero, where Python's `//` rounds down."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def host_operator(name: str, kinds: tuple[t.Type, ...], result: t.Type) -> Callable[..., Any]:
    """The Python function for an operator at these types. It fails as `Function.call` does."""
    if name in ("as", "as tag"):
        return _cast(kinds[0], result)
    if name not in ("<", "<=") and t.DURATION in (*kinds, result):
        return _on_time(name, kinds, result)
    if name == "/":
        return truncated_quotient
    if name == "%":
        return lambda a, b: a - b * truncated_quotient(a, b)
    if result.bit & t.UNSIGNED and name == "-":
        return lambda a, b: max(a - b, 0)
    if result.bit & t.UNSIGNED and name == "exact -":
        return lambda a, b: a - b if a >= b else None
    return _PLAIN[name]


def _cast(source: t.Type, target: t.Type) -> Callable[[Any], Any]:
    if target is t.STRING:
        return lambda value: text_of(value, source)
    if source is t.STRING or source is t.CHAR:
        return lambda text: parse_value(text, target)
    if target.bit & t.FLOAT:
        return float
    if source.bit & t.FLOAT:
        return lambda value: math.trunc(min(max(value, target.low), target.high))
    return lambda value: (value - target.low) % (target.high - target.low + 1) + target.low


def _on_time(name: str, kinds: tuple[t.Type, ...], result: t.Type) -> Callable[[Any, Any], Any]:
    if name in ("+", "*") and kinds[1] is not t.I32 and (kinds[0] is t.I32 or kinds[1] is t.DATETIME):
        swapped = _on_time(name, kinds[::-1], result)
        return lambda a, b: swapped(b, a)
    if kinds[1] is t.DATETIME:
        return lambda a, b: (0, a - b)
    if name in ("*", "/"):
        scale = operator.mul if name == "*" else truncated_quotient
        return lambda a, b: dates.checked_duration(scale(a[0], b), scale(a[1], b))
    sign = 1 if name == "+" else -1
    if result is t.DATETIME:
        return lambda a, b: dates.shift(a, sign * b[0], sign * b[1])
    return lambda a, b: dates.checked_duration(a[0] + sign * b[0], a[1] + sign * b[1])
