"""The built-in functions."""

import hashlib
import string
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pecten.foreign.signatures import Function, Variable
from pecten.values import dates
from pecten.values import types as t
from pecten.values.text import text_of

N, INT, F = Variable(t.NUMBER), Variable(t.INTEGER), Variable(t.FLOAT)
S = t.STRING
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def _power(base: int, exponent: int) -> int:
    if abs(base) > 1 and exponent > 128:
        raise OverflowError
    return base**exponent


def _substring(text: str, begin: int, end: int | None = None) -> str | None:
    stop = len(text) if end is None else end
    return text[begin:stop] if begin <= stop <= len(text) else None


def _format(kinds: tuple[t.Type, ...], template: str, *values: Any) -> str | None:
    return _formatter(kinds, template)(*values)


@lru_cache(256)
def _formatter(kinds: tuple[t.Type, ...], template: str) -> Callable[..., str | None]:
    pieces = [piece.replace("{", "{{").replace("}", "}}") for piece in template.split("{}")]
    if len(pieces) != len(kinds):
        return lambda *values: None
    fill = "{}".join(pieces).format
    if all(kind.bit & (t.INTEGER | S.bit | t.SYMBOL.bit | t.CHAR.bit) for kind in kinds):
        return fill
    return lambda *values: fill(*map(text_of, values, kinds[1:]))


def _hash(*values: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest())


FUNCTIONS = [
    Function("abs", (N,), N, abs),
    Function("floor", (N,), N, int),
    Function("ceil", (N,), N, int),
    Function("sign", (N,), N, lambda x: (x > 0) - (x < 0)),
    Function("min", (N,), N, min, variadic=N),
    Function("max", (N,), N, max, variadic=N),
    Function("pow", (INT, t.U32), INT, _power),
    *(Function(name, (F,), F, None) for name in ("exp", "exp2", "log", "log2", "sin", "cos", "tan")),
    *(Function(name, (F,), F, None) for name in ("asin", "acos", "atan")),
    *(Function(name, (F, F), F, None) for name in ("atan2", "powf")),
    Function("string_concat", (), S, lambda *parts: "".join(parts), variadic=S),
    Function("string_length", (S,), t.USIZE, len),
    Function("string_char_at", (S, t.USIZE), t.CHAR, lambda text, i: text[i] if i < len(text) else None),
    Function("substring", (S, t.USIZE), S, _substring, optional=(t.USIZE,)),
    Function("string_index_of", (S, S), t.USIZE, str.index),
    Function("string_replace", (S, S, S), S, str.replace),
    Function("string_upper", (S,), S, lambda text: text.upper() if text.isascii() else text.translate(_TO_UPPER)),
    Function("string_lower", (S,), S, lambda text: text.lower() if text.isascii() else text.translate(_TO_LOWER)),
    Function("string_trim", (S,), S, str.strip),
    Function("format", (S,), S, _format, variadic=t.ANY, typed=True),
    Function("hash", (), t.U64, _hash, variadic=t.ANY),
    Function("datetime_year", (t.DATETIME,), t.I32, lambda instant: dates.to_python(instant).year),
    Function("datetime_month", (t.DATETIME,), t.U32, lambda instant: dates.to_python(instant).month),
    Function("datetime_month0", (t.DATETIME,), t.U32, lambda instant: dates.to_python(instant).month - 1),
    Function("datetime_day", (t.DATETIME,), t.U32, lambda instant: dates.to_python(instant).day),
    # The engine parses any text that stands where an entity is due.
    Function("parse_entity", (S,), t.ENTITY, str),
    Function("dot", (t.TENSOR, t.TENSOR), t.TENSOR, lambda a, b: (a * b).sum() if a.shape == b.shape else None),
    Function("dim", (t.TENSOR,), t.USIZE, lambda tensor: len(tensor.shape)),
]
