"""The built-in functions."""

import hashlib
from typing import Any

from pecten.foreign.signatures import Function, TypeVariable
from pecten.values import dates
from pecten.values import types as t

N, INT, F = TypeVariable(t.NUMBER), TypeVariable(t.INTEGER), TypeVariable(t.FLOAT)
S = t.STRING


def _power(base: int, exponent: int) -> int:
    if abs(base) > 1 and exponent > 128:
        raise OverflowError
    return base**exponent


def _hash(*values: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest())


def dot(a: Any, b: Any) -> Any:
    """The sum of the products of two tensors' elements. It does not broadcast."""
    if a.shape != b.shape:
        raise ValueError(f"the shapes {tuple(a.shape)} and {tuple(b.shape)} differ")
    return (a * b).sum()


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
    Function("string_concat", (), S, None, variadic=S),
    Function("string_length", (S,), t.USIZE, None),
    Function("string_char_at", (S, t.USIZE), t.CHAR, None),
    Function("substring", (S, t.USIZE), S, None, optional=(t.USIZE,)),
    Function("string_index_of", (S, S), t.USIZE, None),
    Function("string_replace", (S, S, S), S, None),
    *(Function(name, (S,), S, None) for name in ("string_upper", "string_lower", "string_trim")),
    Function("format", (S,), S, None, variadic=t.ANY),
    Function("hash", (), t.U64, _hash, variadic=t.ANY),
    Function("datetime_year", (t.DATETIME,), t.I32, lambda instant: dates.to_python(instant).year),
    Function("datetime_month", (t.DATETIME,), t.U32, lambda instant: dates.to_python(instant).month),
    Function("datetime_month0", (t.DATETIME,), t.U32, lambda instant: dates.to_python(instant).month - 1),
    Function("datetime_day", (t.DATETIME,), t.U32, lambda instant: dates.to_python(instant).day),
    # The engine parses any text that stands where an entity is due.
    Function("parse_entity", (S,), t.ENTITY, str),
    Function("dot", (t.TENSOR, t.TENSOR), t.TENSOR, dot),
    Function("dim", (t.TENSOR,), t.USIZE, lambda tensor: len(tensor.shape)),
]
