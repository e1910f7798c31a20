"""Columns of text to values of other types. Arrow converts the plain spellings; others are read once for each cell."""

import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.io.formulas import FORMULA
from pecten.values import dates
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.python import LARGEST_F32, BadValue
from pecten.values.text import parse_value

TEXT = t.TEXT | t.CHAR.bit
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,32}")
_GAPS = " '\u00a0\u202f\u2019"
# For each decimal mark: a number whose digits are grouped in threes, and the table that makes a number plain.
_NOTATIONS = {
    mark: (
        re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+(?:[{mark}]\d*)?"),
        str.maketrans(mark, ".", group + _GAPS),
    )
    for mark, group in (".,", ",.")
}


def strings(texts: list[str]) -> Any:
    """An Arrow array, built from buffers since `pa.array` would import pandas."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def arrow_copy(data: bytes | memoryview) -> Any:
    """The bytes in Arrow's own memory. Its threads let go of Python's so late that they can abort a process's exit."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def as_text(column: Any) -> Any:
    """A column of any plain type as Arrow strings. Raises BadValue."""
    try:
        return (pa.chunked_array([column]) if isinstance(column, np.ndarray) else column).cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise BadValue(0, f"the column cannot be read as text: {error}") from None


def unshielded_column(column: Any) -> Any:
    """Without the apostrophes that `formulas.shielded` puts before text."""
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")


def plainly_typed(column: Any, kind: t.Type) -> Any:
    """The cells as numbers or dates, or None unless Arrow reads them all, and rightly."""
    for plain in _plain_types(column, kind):
        try:
            typed = column.cast(plain)
        except pa.ArrowInvalid:
            continue
        ends = pc.min_max(typed).as_py() if kind.bit & t.NUMBER else {}
        if kind.bit & t.FLOAT and np.isinf([ends["min"], ends["max"]]).any():  # It may be a number that overflowed.
            return None
        if kind.bit & t.SIGNED and ends["min"] < 0 and _has_long_hexadecimal(column):
            return None
        return typed
    return None


def _plain_types(column: Any, kind: t.Type) -> list[Any]:
    if kind is t.DATETIME:
        ends = pc.min_max(column).as_py()
        unit = "ns" if ends["min"] > "1678" and ends["max"] < "2262" else "us"  # Before Arrow 23, nanoseconds wrap.
        return [pa.timestamp(unit), pa.timestamp(unit, "UTC")]
    if kind.bit & t.FLOAT:
        return [pa.float64()]
    if kind.bit & t.INTEGER:
        return [pa.uint64() if kind.bit & t.UNSIGNED else pa.int64()]
    return []


def _has_long_hexadecimal(column: Any) -> bool:
    """Arrow reads 16 hexadecimal digits as the bits of a signed number."""
    if pc.max(pc.binary_length(column)).as_py() < len("0x") + 16:
        return False
    return pc.any(pc.or_(pc.starts_with(column, "0x"), pc.starts_with(column, "0X"))).as_py()


def with_booleans_as_numbers(column: Any) -> Any:
    """A tag may be `true` or `false`."""
    for word, number in (("true", "1"), ("false", "0")):
        column = pc.replace_substring_regex(column, rf"(?i)^\s*{word}\s*$", number)
    return column


def _each(cells: list[str], read: Callable[[str], Any], kind: t.Type) -> list[Any]:
    values = []
    for place, cell in enumerate(cells):
        try:
            values.append(read(cell))
        except ValueError as error:
            reason = f"{cell[:60]!r} is not a valid `{kind}`" if cell else f"an empty cell is not a valid `{kind}`"
            raise BadValue(place, f"{reason}: {error}" if kind is t.ENTITY else reason) from None
    return values


def cell_values(cells: list[str], kind: t.Type, entities: Entities, day_first: bool | None) -> list[Any]:
    """The distinct cells of one column, which settle its decimal mark and its order of dates. Raises BadValue."""
    cells = [cell if kind is t.CHAR else cell.strip() for cell in cells]
    if kind.bit & t.NUMBER:
        return _numbers(cells, kind)
    if kind is t.DATETIME:
        return _each(cells, partial(_date, day_first=_is_day_first(cells) if day_first is None else day_first), kind)
    if kind is t.ENTITY:
        return _each(cells, entities.parse, kind)
    return _each(cells, lambda cell: parse_value(cell.lower() if kind is t.BOOL else cell, kind), kind)


def _number(cell: str, kind: t.Type, mark: str) -> Any:
    grouped, plain = _NOTATIONS[mark]
    cell = cell.replace("\u2212", "-")
    if grouped.fullmatch(cell):
        cell = cell.translate(plain)
    elif mark == ",":
        cell = cell.replace(".", "?").replace(",", ".")
    if kind.bit & t.INTEGER:
        digits = str(int(cell, 16)) if _HEXADECIMAL.fullmatch(cell) else re.sub(r"\.00?$", "", cell)
        return parse_value(digits, kind)
    number = parse_value(cell, kind)
    if abs(number) > (LARGEST_F32 if kind is t.F32 else sys.float_info.max) and "inf" not in cell.lower():
        raise ValueError("the number is too large")
    return number


def _numbers(cells: list[str], kind: t.Type) -> list[Any]:
    """A column has one decimal mark. If both would do and they give different numbers, it is ambiguous."""
    readings, failures = [], []
    for mark in ".," if kind.bit & t.FLOAT and any("," in cell for cell in cells) else ".":
        try:
            readings.append(_each(cells, partial(_number, kind=kind, mark=mark), kind))
        except BadValue as error:
            failures.append(error)
    if not readings:
        raise max(failures, key=lambda error: error.place)
    for place, (one, other) in enumerate(zip(readings[0], readings[-1])):
        if one != other:
            hint = "write numbers with a decimal point and without thousands separators"
            raise BadValue(place, f"{cells[place]!r} could mean {one:g} or {other:g}", hint)
    return readings[0]


def _date(cell: str, day_first: bool) -> int:
    if len(dates.date_parts(cell[:100])) in (0, 2):  # `06:30` or `5-Jan`, which would be completed from today's date.
        raise ValueError("the date is not whole")
    return dates.parse_datetime(cell, day_first)


def _is_day_first(cells: list[str]) -> bool:
    """Whether `03/04/2024` is in April, which only a number above 12 elsewhere in the column can tell."""
    pairs = {i: (int(m[1]), int(m[2])) for i, cell in enumerate(cells) if (m := dates.NUMBERED_DATE.match(cell))}
    for first, second in pairs.values():
        if max(first, second) > 12:
            return first > 12
    for place, (first, second) in pairs.items():
        if first != second:
            hint = "add `day_first=true` or `day_first=false` to the file's options, or write dates like 2024-03-04"
            raise BadValue(place, f"{cells[place]!r} could have the day or the month first", hint)
    return False


def reads_as(cell: str, kind: t.Type, entities: Entities) -> bool:
    """Whether one cell could be a value of this type."""
    try:
        return bool(kind.bit & (t.STRING.bit | t.SYMBOL.bit) or cell_values([cell], kind, entities, False))
    except BadValue:
        return False
