"""The engine's words as NumPy and Arrow columns."""

from decimal import Decimal
from typing import Any

import numpy as np

from pecten.errors import data_error
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.pool import Pool, factorized, numbers_of
from pecten.values.python import to_python
from pecten.values.text import text_of

_DECIMAL_DIGITS = 38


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
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            message = "a text holds half of a surrogate pair, which Arrow cannot store"
            raise data_error("bad-text", message, "remove it from the facts") from None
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
