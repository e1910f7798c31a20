"""Data frames and arrays as named columns, and the engine's words as NumPy and Arrow columns."""

from decimal import Decimal
from typing import Any

import numpy as np

from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.pool import Pool, factorized, numbers_of
from pecten.values.python import to_python
from pecten.values.text import text_of

_DECIMAL_DIGITS = 38


def is_table(given: Any) -> bool:
    """Whether `given` holds typed columns. An array or a series of Python objects is a list of rows."""
    if isinstance(given, np.ndarray):
        return given.dtype != object and given.ndim in (1, 2)
    if _is_pandas(given):
        return given.ndim == 2 or given.dtype != object
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def _is_pandas(given: Any) -> bool:
    return hasattr(given, "iloc")


def named_columns(table: Any) -> list[tuple[str | None, Any]]:
    """Each column is a NumPy array or a chunked Arrow array."""
    if isinstance(table, np.ndarray):
        if table.dtype.names:
            return [(name, table[name]) for name in table.dtype.names]
        return [(None, column) for column in np.atleast_2d(np.asarray(table).T)]
    if _is_pandas(table):
        series = table.items() if table.ndim == 2 else [(table.name, table)]
        return [(str(name), _from_series(column)) for name, column in series]
    import pyarrow as pa

    whole = pa.chunked_array(table if hasattr(table, "__arrow_c_stream__") else [pa.array(table)])
    if not pa.types.is_struct(whole.type):
        return [(None, _without_views(whole))]
    return [(field.name, _without_views(column)) for field, column in zip(whole.type, whole.flatten())]


def _from_series(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    import pyarrow as pa

    column = pa.array(series)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _without_views(column: Any) -> Any:
    """Polars hands text over as views, for which Arrow lacks kernels."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def numpy_column(pool: Pool, words: Array, kind: t.Type) -> Array:
    """Numbers in their own width; other values as the objects that iterating gives."""
    if kind is t.ENTITY:
        return words.copy()
    if kind.interned or kind is t.CHAR:
        distinct, places = factorized(words)
        return np.fromiter(to_python(pool, distinct, kind), object, len(distinct))[places]
    dtype = kind.name if kind is t.BOOL else f"{kind.name[0]}{int(kind.name[1:].replace('size', '64')) // 8}"
    return numbers_of(words, kind).astype(dtype)


def arrow_column(pool: Pool, words: Array, kind: t.Type) -> Any:
    """Values that no Arrow type holds, such as a duration with months, come as text."""
    import pyarrow as pa

    if kind is t.ENTITY or not (kind.interned or kind is t.CHAR):
        return pa.array(numpy_column(pool, words, kind))
    if kind.bit & t.TEXT:
        data, offsets = map(pa.py_buffer, pool.texts.gathered(words))
        column = pa.LargeStringArray.from_buffers(len(words), offsets, data)
        column.validate(full=True)  # Half of a surrogate pair is not UTF-8.
        return column
    distinct, places = factorized(words)
    values = pool.decode(distinct, kind)
    if kind is t.TENSOR:
        return pa.array([tensor.reshape(-1).tolist() for tensor in values]).take(places)
    if kind.bit & t.INTEGER and all(abs(value) < 10**_DECIMAL_DIGITS for value in values):
        return pa.array(list(map(Decimal, values)), pa.decimal128(_DECIMAL_DIGITS)).take(places)
    if kind is t.DATETIME or (kind is t.DURATION and not any(months for months, _ in values)):
        ticks = values if kind is t.DATETIME else [nanoseconds for _, nanoseconds in values]
        for unit, size in (("us", 1000), ("ns", 1)):
            if all(tick % size == 0 and abs(tick // size) < 2**63 for tick in ticks):
                dtype = pa.timestamp(unit, "UTC") if kind is t.DATETIME else pa.duration(unit)
                return pa.array([tick // size for tick in ticks], dtype).take(places)
    return pa.array([text_of(value, kind) for value in values], pa.large_string()).take(places)
