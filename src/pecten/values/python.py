"""Values as users' Python code gives and receives them."""

import datetime as dt
import operator
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from pecten.runtime.jit import Array
from pecten.values import dates
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import Pool, float_words
from pecten.values.text import parse_value, text_of

LARGEST_F32 = 2.0**128 - 2.0**103 - 2.0**75  # The largest float that does not round to an infinite `f32`.


class BadValue(ValueError):
    """The value at `place` in a column does not fit its type."""

    def __init__(self, place: int, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.place, self.hint = place, hint


def to_python(pool: Pool, words: Array, kind: t.Type) -> list[Any]:
    """A column as users receive it, with dates and durations as text."""
    values = pool.decode(words, kind)
    return [text_of(value, kind) for value in values] if kind is t.DATETIME or kind is t.DURATION else values


def column_of(rows: Sequence[Any], place: int) -> list[Any]:
    """The value at one place of each row."""
    return list(map(operator.itemgetter(place), rows))


def types_of(value: Any) -> int:
    """The types that a Python value could have."""
    if isinstance(value, bool | np.bool_):
        return t.BOOL.bit
    if isinstance(value, np.timedelta64):  # NumPy counts it among the integers.
        return t.DURATION.bit
    if isinstance(value, int | np.integer):
        return t.NUMBER
    if isinstance(value, float | np.floating):
        return t.FLOAT
    if isinstance(value, dt.date | np.datetime64):
        return t.DATETIME.bit
    if isinstance(value, dt.timedelta):
        return t.DURATION.bit
    return t.ANY & ~t.NUMBER & ~t.BOOL.bit if isinstance(value, str) else t.ANY


def from_python(value: Any, kind: t.Type, entities: Entities) -> Any:
    """The engine's form of one value. Raises ValueError with the reason."""
    if value is np.ma.masked:
        raise ValueError("the value is masked")
    try:
        if kind.bit & t.INTEGER:
            if not kind.low <= operator.index(value) <= kind.high:
                raise ValueError(f"{value} does not fit `{kind}`, which runs from {kind.low} to {kind.high}")
            return operator.index(value)
        if kind.bit & t.FLOAT:
            number = array("d", [value])[0]
            if number != number:
                raise ValueError("NaN is not a value")
            if kind is t.F32 and LARGEST_F32 < abs(number) < np.inf:
                raise ValueError(f"{number} does not fit `{kind}`")
            return number
    except (TypeError, OverflowError):
        pass
    else:
        if kind is t.ENTITY and isinstance(value, str):
            return entities.parse(value)
        if kind is t.ENTITY and isinstance(value, int) and entities.is_entity(value):
            return value
        if kind is t.TENSOR and hasattr(value, "shape"):
            return value
        if kind is t.BOOL and isinstance(value.item() if getattr(value, "shape", None) == () else value, bool):
            return bool(value)
        if isinstance(value, dt.date | np.datetime64 | np.timedelta64) and value != value:
            raise ValueError("the value is missing")
        if isinstance(value, np.datetime64 | np.timedelta64) and types_of(value) == kind.bit:
            return dates.checked(*dates.from_numpy([int(value.astype(np.int64))], value.dtype))
        if kind is t.DATETIME and isinstance(value, dt.date):
            return dates.from_python(value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time()))
        if kind is t.DURATION and isinstance(value, dt.timedelta):
            return 0, dates.nanoseconds_in(value)
        if isinstance(value, str) and kind is not t.BOOL:
            return parse_value(str(value), kind)
    raise ValueError(f"{repr(value)[:60]} is not of type `{kind}`")


def checked_float_words(numbers: Array, kind: t.Type) -> Array:
    """The words of an array of numbers. Raises BadValue for NaN, and for a number that would become infinite."""
    words = float_words(numbers, kind)
    if not np.isfinite(words.view(np.float64)).all():
        for place in np.flatnonzero(np.isnan(numbers) | (np.isinf(words.view(np.float64)) & np.isfinite(numbers))):
            is_nan = np.isnan(numbers[place])
            raise BadValue(int(place), "NaN is not a value" if is_nan else f"{numbers[place]} does not fit `{kind}`")
    return words


def column_words(values: Sequence[Any], kind: t.Type, entities: Entities) -> Array:
    """The words of a column. Raises BadValue. Plain numbers and strings are checked in bulk."""
    try:
        if kind.bit & t.INTEGER and not kind.interned:
            if kind.bit & t.FULL_WORD_UNSIGNED:
                return np.frombuffer(array("Q", values), np.int64)
            words = np.frombuffer(array("q", values), np.int64)
            if not len(words) or (kind.low <= words.min() and words.max() <= kind.high):
                return words
        elif kind.bit & t.FLOAT:
            return checked_float_words(np.frombuffer(array("d", values)), kind)
        elif (kind is t.STRING or kind is t.SYMBOL) and set(map(type, values)) == {str}:
            return entities.pool.encode(values, kind)
    except (TypeError, ValueError, OverflowError):
        pass
    checked = []
    for place, value in enumerate(values):
        try:
            checked.append(from_python(value, kind, entities))
        except ValueError as error:
            raise BadValue(place, str(error)) from None
    return entities.pool.encode(checked, kind)
