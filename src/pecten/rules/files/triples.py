"""Triples from TSV, CSV or Parquet files, data frames and Python rows."""

import csv
import io
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pecten.errors import DataError, Diagnostic, data_error, plural, warn
from pecten.runtime.files import FilePath, suffix_of
from pecten.runtime.reading import decoded, line_error, read_whole

Triples: TypeAlias = Any  # Whatever `read_triples` takes.

COLUMNS = ("head", "relation", "tail")
_HEADINGS = (
    {"head", "subject", "source", "src", "from", "h", "s", "entity1", "e1", "node1"},
    {"relation", "predicate", "rel", "type", "label", "edge", "property", "relationship", "r", "p"},
    {"tail", "object", "target", "dst", "to", "t", "o", "entity2", "e2", "node2"},
)
_SHAPE = "give head, relation and tail, in that order or under those headings"
_FIRST_ROW = re.compile(r"^[^\r\n]*?[^\s,;][^\r\n]*", re.MULTILINE)
_END = "\ud800"  # No decoded text holds it.
_FEWEST_ROWS_TO_DOUBT = 100


def read_triples(source: Triples) -> pa.Table:
    """A table of three string columns, from a path, a data frame, an array or rows of (head, relation, tail)."""
    if not isinstance(source, str | os.PathLike):
        return _from_table(_as_table(source), "the triples")
    content = read_whole(source)
    if suffix_of(source) not in (".parquet", ".pq"):
        return _from_text(content, source)
    from pyarrow import parquet

    try:
        table = parquet.read_table(pa.BufferReader(content))
    except (pa.ArrowException, OSError) as error:
        raise data_error("bad-file", f"{source} is not a whole Parquet file: {error}", "write it again") from None
    return _from_table(table, str(source))


def distinct_triples(source: Triples) -> list[tuple[str, str, str]]:
    return list(dict.fromkeys(zip(*(column.to_pylist() for column in read_triples(source).columns))))


def _as_table(source: Any) -> pa.Table:
    try:
        if hasattr(source, "iloc"):
            return pa.Table.from_pandas(source, preserve_index=False)
        if hasattr(source, "__arrow_c_stream__") or isinstance(source, dict):
            return pa.table(source)
        rows = list(source)
    except (pa.ArrowException, TypeError) as error:
        raise data_error("bad-triples", f"cannot read triples from this: {error}", _SHAPE) from None
    for number, row in enumerate(rows, 1):
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 3:
            raise data_error("bad-triples", f"row {number} of the triples is {row!r:.80}", _SHAPE)
    columns = [[None if row[i] is None or row[i] != row[i] else str(row[i]) for row in rows] for i in range(3)]
    return pa.table([pa.array(column, pa.large_string()) for column in columns], COLUMNS)


def _headed(names: list[str]) -> list[int] | None:
    """The places of head, relation and tail, if `names` are headings for them."""
    plain = [re.sub(r"[ _](id|name|entity|label|type)$", "", name.strip().lower()) for name in names]
    places = [[i for i, name in enumerate(plain) if name in headings] for headings in _HEADINGS]
    return [found[0] for found in places] if all(len(found) == 1 for found in places) else None


def _from_table(table: pa.Table, origin: str) -> pa.Table:
    places = _headed(table.column_names)
    if places is None and table.num_columns != 3:
        raise data_error("bad-triples", f"{origin}: found {plural(table.num_columns, 'column')}", _SHAPE)
    try:
        columns = [table.column(place).cast(pa.large_string()) for place in places or range(3)]
    except pa.ArrowException as error:
        raise data_error("bad-triples", f"{origin}: {error}", "names are text or numbers") from None
    for name, column in zip(COLUMNS, columns):
        if (row := pc.index(pc.equal(column.fill_null(""), ""), True).as_py()) >= 0:
            raise data_error("bad-triples", f"{origin}: row {row + 1} has no {name}", "fill it in or drop the row")
    return pa.table(columns, COLUMNS)


def _from_text(content: bytes, path: FilePath) -> pa.Table:
    text = decoded(path, content)
    found = _FIRST_ROW.search(text)
    if found is None:
        return read_triples([])
    first = found[0]
    marks = ",;\t" if suffix_of(path) == ".csv" else "\t ,;"
    widths = {mark: len(next(csv.reader([first[:100_000]], delimiter=mark))) for mark in marks}
    mark = "\t" if "\t" in first and marks[0] == "\t" else next((m for m in marks if widths[m] >= 3), marks[0])
    # Outside CSV a quote is part of a name, as in "Weird_Al"_Yankovic, unless the whole row is quoted.
    quoted = mark in ",;" or all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in first.split(mark))
    if mark == " " and not quoted:
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
        content, first = text.encode(), " ".join(first.split())
    cells = next(_rows(first, mark, quoted))[1] or next(_rows(text[found.start() :], mark, quoted))[1] or []
    headed = _headed(cells)
    places = headed or [0, 1, 2]

    def fault() -> DataError:
        found = _first_fault(text, path, mark, quoted, len(cells), headed)
        return found or data_error("bad-file", f"{path} is not a table of triples", _SHAPE)

    if len(cells) < 3:
        raise fault()
    try:
        table = _parse(content, mark, quoted, len(cells))
    except pa.ArrowInvalid:
        raise fault() from None
    # Arrow lets a quote that is never closed swallow the rows after it.
    breaks = quoted and any(pc.any(pc.match_substring_regex(each, "[\r\n]")).as_py() for each in table.columns)
    if breaks and (error := _first_fault(text, path, mark, quoted, len(cells), headed)):
        raise error
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = [pc.not_equal(column, "").to_numpy() for column in columns]
    whole = filled[places[0]] & filled[places[1]] & filled[places[2]]
    if any((each & ~whole).any() for each in filled) or (not headed and any(each.any() for each in filled[3:])):
        raise fault()
    table = pa.table([columns[place] for place in places], COLUMNS)
    table = table if whole.all() else table.filter(whole)
    if headed:
        names = [cells[place].strip() for place in places]
        same = [pc.equal(column, name) for column, name in zip(table.columns, names)]
        return table.filter(pc.invert(pc.and_(pc.and_(same[0], same[1]), same[2])))
    _doubt_first_row(table, path)
    return table


def _parse(content: bytes, mark: str, quoted: bool, width: int) -> pa.Table:
    names = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
        pyarrow.csv.ParseOptions(
            delimiter=mark,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(mark, "").replace('""' * quoted, "").strip() else "skip"
            ),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )


def _rows(text: str, mark: str, quoted: bool) -> Iterator[tuple[int, list[str] | None]]:
    """Each row with its first line's number; None if its quote does not end. Arrow is faster, but counts no lines."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = chain(io.StringIO(text, newline=""), ["\n", _END])
    reader, line = csv.reader(lines, delimiter=mark, quoting=quoting), 1
    try:
        for cells in reader:
            if cells != [_END]:
                yield line, None if cells and cells[-1].endswith(_END) else cells
            line = reader.line_num + 1
    except csv.Error:
        yield line, None


def _first_fault(
    text: str, path: FilePath, mark: str, quoted: bool, width: int, headed: list[int] | None
) -> DataError | None:
    separator = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}[mark]
    hint = f"write head, relation and tail on each line, with {separator} between them and nothing else"
    for line, cells in _rows(text, mark, quoted):
        if cells is None:
            return line_error(path, line, "a field does not end", 'close its quote; a quote within one is written ""')
        if not "".join(cells).strip():
            continue
        if len(cells) != width or width < 3 or (not headed and "".join(cells[3:]).strip()):
            expected = width if headed else 3
            return line_error(
                path, line, f"expected {expected} fields, found {len(cells)}: {mark.join(cells)!r:.80}", hint
            )
        for name, place in zip(COLUMNS, headed or range(3)):
            if not cells[place].strip():
                return line_error(path, line, f"the {name} is empty", hint)
    return None


def _doubt_first_row(table: pa.Table, path: FilePath) -> None:
    if len(table) >= _FEWEST_ROWS_TO_DOUBT and all(
        pc.index(column[1:], column[0]).as_py() < 0 for column in table.columns
    ):
        names = ", ".join(column[0].as_py() for column in table.columns)
        message = f"{path}: the first row ({names}) is read as a triple, but none of its names comes again"
        warn(Diagnostic("heading", message, None, "if it is a heading, write `head`, `relation` and `tail`"))
