"""The built-in predicates."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pecten.foreign.builtin.functions import dot
from pecten.foreign.signatures import Predicate, TypeVariable
from pecten.values import dates
from pecten.values import types as t

INT, F, SOFT = TypeVariable(t.INTEGER), TypeVariable(t.FLOAT), TypeVariable(t.FLOAT | t.TENSOR.bit)
S = t.STRING


def _logistic(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))


def _likeness(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return 1 / math.cosh(min(abs(a - b) / 2, 700)) if a != b else 1.0
    cosine = dot(a, b) / (dot(a, a) * dot(b, b)).clip(1e-16) ** 0.5
    return ((cosine + 1) / 2).clip(0, 1)


def _soft(name: str, kind: TypeVariable, probability: Callable[[Any, Any], Any]) -> Predicate:
    return Predicate(name, (kind, kind), (), lambda a, b: [(probability(a, b), ())], (kind,), tagged=True)


def soft_equalities(kind: TypeVariable) -> list[Predicate]:
    """`soft_eq` and `soft_neq` for the types of `kind`."""
    return [_soft("soft_eq", kind, _likeness), _soft("soft_neq", kind, lambda a, b: 1 - _likeness(a, b))]


def _float_eq(kinds: tuple[t.Type, ...], a: float, b: float) -> list[tuple[()]]:
    width: Any = np.float32 if kinds[0] is t.F32 else float
    return [()] if abs(a - b) < 1 and abs(width(a) - width(b)) < width(0.001) else []


def _split(text: str, pattern: str) -> list[tuple[str]]:
    return [(part,) for part in (text.split(pattern) if pattern else ["", *text])]


def _find(text: str, pattern: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(re.escape(pattern), text)]


def _year_month_day(instant: int) -> list[tuple[int, ...]]:
    return [dates.to_python(instant).timetuple()[:3]]


# The engine's kernel counts through these two itself, except over 128-bit integers.
RANGE = Predicate("range", (INT, INT), (INT,), lambda a, b: zip(range(a, b)), (INT,))
INCLUSIVE_RANGE = Predicate("range", (INT, INT), (INT,), lambda a, b: zip(range(a, b + 1)), (INT,))

PREDICATES = [
    RANGE,
    Predicate("string_chars", (S,), (t.USIZE, t.CHAR), enumerate),
    Predicate("string_index", (S,), (t.USIZE,), lambda text: zip(range(len(text)))),
    Predicate("string_find", (S, S), (t.USIZE, t.USIZE), _find),
    Predicate("string_split", (S, S), (S,), _split),
    Predicate("datetime_ymd", (t.DATETIME,), (t.I32, t.U32, t.U32), _year_month_day),
    Predicate("float_eq", (F, F), (), _float_eq, (F,), typed=True),
    _soft("soft_gt", F, lambda a, b: _logistic(a - b) if a != b else 0.5),
    _soft("soft_lt", F, lambda a, b: _logistic(b - a) if a != b else 0.5),
    *soft_equalities(SOFT),
    Predicate("tensor_shape", (t.TENSOR,), (t.USIZE, t.I64), lambda tensor: enumerate(tensor.shape)),
    Predicate("new_tag_variable", (), (), lambda: [(1.0, ())], tagged=True),
]
