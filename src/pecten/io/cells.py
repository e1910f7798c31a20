"""Columns of CSV cells to words. Arrow converts the plain spellings; others are read once for each distinct cell."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.io.columns import by_distinct, typed_weights, typed_words
from pecten.io.formulas import unshielded
from pecten.runtime.jit import Array
from pecten.values import dates
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.python import BadValue
from pecten.values.text import parse_value

TEXT = t.TEXT | t.CHAR.bit
_GAPS = " '\u00a0\u202f\u2019"
# For each decimal mark: a number whose digits are grouped in threes, and the table that makes a number plain.
_NOTATIONS = {
    mark: (
        re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+(?:[{mark}]\d*)?"),
        str.maketrans(mark, ".", group + _GAPS),
    )
    for mark, group in (".,", ",.")
}


def cell_words(column: Any, kind: t.Type, entities: Entities, day_first: bool | None = None) -> Array:
    """The words of a chunked array of strings. Raises BadValue."""
    if not len(column):
        return np.empty(0, np.int64)
    for plain in _plain_types(kind):
        try:
            return typed_words(column.cast(plain), kind, entities)
        except (pa.ArrowInvalid, BadValue):
            continue
    if kind.bit & t.TEXT:
        if not pc.any(pc.starts_with(column, "'")).as_py():
            return typed_words(column, kind, entities)
        return by_distinct(column, lambda cells: entities.pool.encode(list(map(unshielded, cells)), kind))
    return by_distinct(column, lambda cells: entities.pool.encode(_values(cells, kind, entities, day_first), kind))


def cell_weights(column: Any, entities: Entities) -> Array:
    """A column of numbers and booleans as floats. Raises BadValue."""
    try:
        return typed_weights(column.cast(pa.float64()), entities)
    except (pa.ArrowInvalid, BadValue):
        for word, number in (("true", "1"), ("false", "0")):
            column = pc.replace_substring_regex(column, rf"(?i)^\s*{word}\s*$", number)
    return cell_words(column, t.F64, entities).view(np.float64)


def _plain_types(kind: t.Type) -> list[Any]:
    if kind is t.DATETIME:
        return [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    if kind.bit & t.NUMBER:
        return [pa.float64() if kind.bit & t.FLOAT else pa.uint64() if kind.bit & t.UNSIGNED else pa.int64()]
    return []


def _each(cells: list[str], read: Callable[[str], Any], kind: t.Type) -> list[Any]:
    values = []
    for place, cell in enumerate(cells):
        try:
            values.append(read(cell))
        except ValueError as error:
            reason = f"{cell[:60]!r} is not a valid `{kind}`" if cell else f"an empty cell is not a valid `{kind}`"
            raise BadValue(place, f"{reason}: {error}" if kind is t.ENTITY else reason) from None
    return values


def _values(cells: list[str], kind: t.Type, entities: Entities, day_first: bool | None) -> list[Any]:
    cells = [unshielded(cell if kind is t.CHAR else cell.strip()) for cell in cells]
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
    return parse_value(re.sub(r"\.00?$", "", cell) if kind.bit & t.INTEGER else cell, kind)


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
    if len(dates.date_parts(cell[:100])) == 2 and ":" not in cell:  # A spreadsheet's `Jan-24` or `5-Jan`.
        raise ValueError("the year or the day is missing")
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
    try:
        return bool(kind.bit & (t.STRING.bit | t.SYMBOL.bit) or _values([cell], kind, entities, False))
    except BadValue:
        return False
