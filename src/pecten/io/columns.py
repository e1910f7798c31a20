"""Typed columns of NumPy and Arrow to the engine's words."""

from contextlib import suppress
from typing import Any

import numpy as np

from pecten.runtime.jit import Array
from pecten.values import dates
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import factorized
from pecten.values.python import BadValue, checked_float_words, column_words


def typed_words(column: Any, kind: t.Type, entities: Entities, day_first: bool | None = None) -> Array:
    """The words of a NumPy array or a chunked Arrow array. Raises BadValue.

    Text in a column of another type is read as a cell of a CSV file is, whatever its source.
    """
    if not len(column):
        return np.empty(0, np.int64)
    if isinstance(column, np.ndarray):
        return _numpy_words(column, kind, entities, day_first)
    import pyarrow as pa

    try:
        return _arrow_words(column, kind, entities, day_first)
    except BadValue:
        raise
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError, ValueError, OverflowError) as error:
        raise BadValue(0, f"a column of {column.type} cannot be read as `{kind}`: {error}") from None


def _arrow_words(column: Any, kind: t.Type, entities: Entities, day_first: bool | None) -> Array:
    import pyarrow as pa

    if column.null_count:
        raise BadValue(int(flags_of(column.is_null()).argmax()), "the value is missing")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _numpy_words(numbers_of_arrow(column), kind, entities)
    if pa.types.is_boolean(column.type):
        return _numpy_words(flags_of(column), kind, entities)
    if _is_text(column):
        return _text_words(column, kind, entities, day_first)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        dtype = f"{'M' if pa.types.is_timestamp(column.type) else 'm'}8[{column.type.unit}]"
        return _numpy_words(numbers_of_arrow(column.cast(pa.int64())).view(dtype), kind, entities)
    values = column.to_pylist()
    if pa.types.is_decimal(column.type) and kind.bit & t.INTEGER:
        values = [int(value) if value == int(value) else value for value in values]
    return column_words(values, kind, entities)


def _is_text(column: Any) -> bool:
    return not isinstance(column, np.ndarray) and str(column.type) in ("string", "large_string")


def _text_words(column: Any, kind: t.Type, entities: Entities, day_first: bool | None) -> Array:
    from pecten.io import cells

    if kind.bit & t.TEXT:
        return np.concatenate([_interned(chunk, entities) for chunk in column.chunks if len(chunk)])
    if (typed := cells.plainly_typed(column, kind)) is not None:
        with suppress(BadValue):  # The error is better told from the text.
            return _arrow_words(typed, kind, entities, day_first)
    encoded = [chunk for chunk in column.dictionary_encode().chunks if len(chunk)]
    places: Array = np.concatenate([np.from_dlpack(chunk.indices) for chunk in encoded])
    try:
        values = cells.cell_values(encoded[-1].dictionary.to_pylist(), kind, entities, day_first)
    except BadValue as error:
        error.place = int((places == error.place).argmax())
        raise
    return entities.pool.encode(values, kind).take(places)


def _interned(chunk: Any, entities: Entities) -> Array:
    """Arrow's bytes go straight into the pool, once they are known to be UTF-8."""
    chunk.validate(full=True)
    chunk = chunk.cast("large_string")
    _, offsets, data = chunk.buffers()
    starts = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
    return entities.pool.encode_at(starts[:-1] + (0 if data is None else data.address), np.diff(starts))


def numbers_of_arrow(column: Any) -> Array:
    """Arrow's own `to_numpy` would import pandas, which takes longer than reading most files."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)])


def flags_of(column: Any) -> Array:
    """A chunked array of booleans, without nulls, for NumPy."""
    return numbers_of_arrow(column.cast("uint8")).view(np.bool_)


def _numpy_words(column: Array, kind: t.Type, entities: Entities, day_first: bool | None = None) -> Array:
    if np.ma.is_masked(column):
        raise BadValue(int(np.ma.getmaskarray(column).reshape(len(column), -1).any(1).argmax()), "the value is masked")
    column, family = np.asarray(column), column.dtype.kind
    if column.ndim > 1:  # A field of a structured array.
        return column_words(list(column), kind, entities)
    if family in "iuf" and kind.bit & t.FLOAT:
        return checked_float_words(column, kind)
    if family in "iuf" and kind.bit & t.INTEGER and not kind.interned:
        return _integer_words(column, kind)
    if family == "b" and kind is t.BOOL:
        return column.astype(np.int64)
    if family in "Mm":
        return _time_words(column, kind, entities)
    values = column.tolist()
    if not kind.bit & t.TEXT and all(isinstance(value, str) for value in values):
        import pyarrow as pa

        with suppress(UnicodeEncodeError):
            return _text_words(pa.chunked_array([values], pa.large_string()), kind, entities, day_first)
    return column_words(values, kind, entities)


def _integer_words(column: Array, kind: t.Type) -> Array:
    if column.dtype.kind == "f":
        if (broken := column != np.floor(column)).any():
            raise BadValue(int(broken.argmax()), f"{column[broken.argmax()]} is not of type `{kind}`")
        if (rounded := np.abs(column) >= 2.0 ** (np.finfo(column.dtype).nmant + 1)).any():
            message = f"{column[rounded.argmax()]} is a float, and so large that it may have been rounded"
            raise BadValue(int(rounded.argmax()), message, "give the column as integers")
    for place in (column.argmin(), column.argmax()):
        if not kind.low <= column[place].item() <= kind.high:
            raise BadValue(int(place), f"{column[place]} does not fit `{kind}`")
    return column.astype(np.uint64 if kind.bit & t.UNSIGNED else np.int64, copy=False).view(np.int64)


def _time_words(column: Array, kind: t.Type, entities: Entities) -> Array:
    if kind is not (t.DATETIME if column.dtype.kind == "M" else t.DURATION):
        raise BadValue(0, f"{column[0]} is not of type `{kind}`")
    if np.isnat(column).any():
        raise BadValue(int(np.isnat(column).argmax()), "the value is missing")
    ticks, places = factorized(column.astype(np.int64))
    for end in (ticks.argmin(), ticks.argmax()):
        try:
            dates.checked(*dates.from_numpy([int(ticks[end])], column.dtype))
        except (ValueError, OverflowError) as error:
            raise BadValue(int((places == end).argmax()), str(error)) from None
    values = dates.from_numpy(ticks.tolist(), column.dtype)
    return entities.pool.encode(values, kind)[places]


def typed_weights(column: Any, entities: Entities) -> Array:
    """A column of numbers or booleans, or of their text, as floats. Raises BadValue."""
    if str(column.dtype if isinstance(column, np.ndarray) else column.type) == "bool":
        return typed_words(column, t.BOOL, entities).astype(np.float64)
    if _is_text(column) and len(column) and not column.null_count:
        from pecten.io import cells

        typed = cells.plainly_typed(column, t.F64)
        if typed is not None:
            with suppress(BadValue):
                return typed_words(typed, t.F64, entities).view(np.float64)
        column = cells.with_booleans_as_numbers(column)
    return typed_words(column, t.F64, entities).view(np.float64)
