"""Typed columns of NumPy and Arrow to the engine's words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pecten.runtime.jit import Array
from pecten.values import dates
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import factorized, float_words
from pecten.values.python import BadValue, column_words

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}


def typed_words(column: Any, kind: t.Type, entities: Entities) -> Array:
    """The words of a NumPy array or a chunked Arrow array. Raises BadValue."""
    if not len(column):
        return np.empty(0, np.int64)
    if isinstance(column, np.ndarray):
        return _numpy_words(column, kind, entities)
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.null_count:
        raise BadValue(int(flags_of(column.is_null()).argmax()), "the value is missing")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _numpy_words(numbers_of_arrow(column), kind, entities)
    if pa.types.is_boolean(column.type):
        return _numpy_words(flags_of(column), kind, entities)
    if kind.bit & t.TEXT and (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return np.concatenate([_text_words(chunk, entities) for chunk in column.chunks if len(chunk)])
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        dtype = f"{'M' if pa.types.is_timestamp(column.type) else 'm'}8[{column.type.unit}]"
        return _numpy_words(numbers_of_arrow(column.cast(pa.int64())).view(dtype), kind, entities)
    if pa.types.is_nested(column.type):
        return column_words(column.to_pylist(), kind, entities)
    if pa.types.is_decimal(column.type) and kind.bit & t.INTEGER:
        return by_distinct(
            column, lambda values: column_words([int(v) if v == int(v) else v for v in values], kind, entities)
        )
    if kind is t.I128 or kind is t.U128:  # What no Arrow decimal holds travels as text.
        return by_distinct(column, lambda values: column_words([_integer(v) for v in values], kind, entities))
    return by_distinct(column, lambda values: column_words(values, kind, entities))


def _text_words(chunk: Any, entities: Entities) -> Array:
    """Arrow's bytes go straight into the pool, once they are known to be UTF-8."""
    chunk.validate(full=True)
    chunk = chunk.cast("large_string")
    _, offsets, data = chunk.buffers()
    starts = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
    return entities.pool.encode_at(starts[:-1] + (0 if data is None else data.address), np.diff(starts))


def _integer(value: Any) -> Any:
    return int(value) if isinstance(value, str) and len(value) < 50 and value.removeprefix("-").isdecimal() else value


def numbers_of_arrow(column: Any) -> Array:
    """Arrow's own `to_numpy` would import pandas, which takes longer than reading most files."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)])


def flags_of(column: Any) -> Array:
    return numbers_of_arrow(column.cast("uint8")).view(np.bool_)


def by_distinct(column: Any, convert: Callable[[list[Any]], Array]) -> Array:
    """`convert` the distinct values of an Arrow column without nulls, and spread the results over its rows."""
    encoded = [chunk for chunk in column.dictionary_encode().chunks if len(chunk)]
    places = np.concatenate([np.from_dlpack(chunk.indices) for chunk in encoded])
    return _spread(encoded[-1].dictionary.to_pylist(), places, convert)


def _spread(values: list[Any], places: Array, convert: Callable[[list[Any]], Array]) -> Array:
    try:
        return convert(values).take(places)
    except BadValue as error:
        error.place = int((places == error.place).argmax())
        raise


def _numpy_words(column: Array, kind: t.Type, entities: Entities) -> Array:
    family = column.dtype.kind
    if family in "iuf" and kind.bit & t.FLOAT and not np.isnan(column).any():
        return float_words(column, kind)
    if family in "iuf" and kind.bit & t.INTEGER and not kind.interned:
        if family == "f" and (broken := column != np.floor(column)).any():
            raise BadValue(int(broken.argmax()), f"{column[broken.argmax()]} is not of type `{kind}`")
        for place in (column.argmin(), column.argmax()):
            if not kind.low <= column[place].item() <= kind.high:
                raise BadValue(int(place), f"{column[place]} does not fit `{kind}`")
        return column.astype(np.uint64 if kind.bit & t.UNSIGNED else np.int64, copy=False).view(np.int64)
    if family == "b" and kind is t.BOOL:
        return column.astype(np.int64)
    if family in "Mm":
        return _time_words(column, kind, entities)
    return column_words(column.tolist(), kind, entities)


def _time_words(column: Array, kind: t.Type, entities: Entities) -> Array:
    if kind is not (t.DATETIME if column.dtype.kind == "M" else t.DURATION):
        raise BadValue(0, f"{column[0]} is not of type `{kind}`")
    if np.isnat(column).any():
        raise BadValue(int(np.isnat(column).argmax()), "the value is missing")
    unit = np.datetime_data(column.dtype)[0]
    unit = unit if unit in _NANOSECONDS else "s"
    ticks, places = factorized(column.astype(f"{column.dtype.kind}8[{unit}]").view(np.int64))
    values: list[Any] = [tick * _NANOSECONDS[unit] for tick in ticks.tolist()]
    for end in (0, len(values) - 1):
        try:
            dates.to_python(values[end]) if kind is t.DATETIME else dates.checked_duration(0, values[end])
        except (OverflowError, ValueError):
            raise BadValue(int((places == end).argmax()), f"the value is out of the range of `{kind}`") from None
    return entities.pool.encode(values if kind is t.DATETIME else [(0, value) for value in values], kind)[places]


def typed_weights(column: Any, entities: Entities) -> Array:
    """A column of tags as floats. Raises BadValue."""
    if str(column.dtype if isinstance(column, np.ndarray) else column.type) == "bool":
        return typed_words(column, t.BOOL, entities).astype(np.float64)
    return typed_words(column, t.F64, entities).view(np.float64)
