"""The one reader of delimited text, for facts and for triples."""

import codecs
import re
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pecten.errors import DataError, data_error, plural
from pecten.io import dialects
from pecten.io.cells import arrow_copy, strings
from pecten.io.columns import flags_of
from pecten.io.dialects import Dialect, OpenQuote, RowShape, TextRow
from pecten.io.matching import folded, is_number
from pecten.io.source import SourceTable
from pecten.runtime.files import suffix_of
from pecten.runtime.jit import Array
from pecten.runtime.reading import check_utf8

BLOCK_BYTES = 2 << 20
_STATED_DELIMITER = re.compile(rb'"?sep=([\t -!#-~])"?\r?\n')  # Excel's.
_INDEX_NAME = re.compile(r"(unnamed:_\d+)?")
_EMPTY = strings([""])[0]


class DelimitedText(SourceTable):
    """A text file as columns of strings. Only its first rows are parsed until `columns` is read.

    `header` says whether a row names the columns. If it is None, a first row does so if `shape` knows its names.
    """

    def __init__(
        self, path: str, data: bytes, shape: RowShape, delimiter: str | None = None, header: bool | None = None
    ) -> None:
        self._data = data
        self._shape = shape
        self._start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        self._line = 1
        self._kept: Array | None = None  # Where blank rows were dropped, the parsed row behind each row.
        if shape.width != 1 and (stated := _STATED_DELIMITER.match(data, self._start)):
            self._start, self._line = stated.end(), 2
            delimiter = delimiter or stated[1].decode()
        suffix = suffix_of(path)
        delimiter = delimiter or dialects.delimiter_of(data, self._start, suffix, shape, header)
        self.dialect = dialects.dialect_of(data, self._start, suffix, delimiter)
        super().__init__(path, [], [])
        self.header = self._find_header(header)
        self._whole = data
        if self.header:
            self.names_at = f"{path}, line {self.header.line}"
            self._start, self._line = self.header.end, 1 + len(data[: self.header.end].splitlines())
        if dialects.is_spaced(data, self._start, self.dialect):
            self._data, self._start = dialects.without_spacing(data[self._start :], self.dialect), 0
        self._head = dialects.head_of(self._data, self._start, self._line, self.dialect)
        self.names = self._names()
        self.indexes = int(bool(self.header and self.names and _INDEX_NAME.fullmatch(folded(self.names[0]))))
        # Spreadsheets also save the columns that were once in use.
        self._cells = max(len(self._head[0].cells) if self._head else 0, len(self.names), 1)

    def _find_header(self, header: bool | None) -> TextRow | None:
        head = dialects.head_of(self._data, self._start, self._line, self.dialect)
        if header is False or not head:
            return None
        named = dialects.named_header(head, self._shape, bool(header))
        if named or not header:
            return named
        place = next((place for place, row in enumerate(head) if row.width >= self._shape.width), 0)
        row, above = head[place], head[place - 1]
        if place and self._shape.is_row(row.cells):
            # Rows above the header are a title; but one that is padded, and right above, could be a header itself.
            is_title = len(above.cells) < row.width or above.line + 1 < row.line
            if not is_title or any(map(is_number, row.cells)):
                hint = "remove the lines above the header, or name its columns in `fields=[…]` or in the declaration"
                raise self._error(row.line, 1, "this row could be the header or data", hint)
        return row

    def _names(self) -> list[str]:
        if self.header is None:
            return [""] * self._shape.width
        width = self.header.width
        if not self._shape.is_header(self.header.cells):  # Named columns at the right may be unused, too.
            width = max(self._shape.width, min(width, max((row.width for row in self._head), default=0)))
        return [name.strip() for name in (self.header.cells + [""] * width)[:width]]

    @cached_property
    def _table(self) -> Any:
        """Every cell, with null for an empty one that has no quotes."""
        check_utf8(self.origin, self._whole, self._column_after)
        if self.dialect.quoted and not dialects.quotes_are_closed(self._data, self._start, self.dialect.delimiter):
            self._find_fault()
        table = self._parsed()
        if all(column.null_count for column in table.columns):
            filled = reduce(pc.or_, (column.is_valid() for column in table.columns))
            table, self._kept = table.filter(filled), np.flatnonzero(flags_of(filled))
        if any(pc.max(pc.binary_length(column)).as_py() for column in table.columns[len(self.names) :]):
            self._find_fault()
        return table

    @cached_property
    def columns(self) -> list[Any]:
        """One chunked array of strings for each name."""
        used = self._table.columns[: len(self.names)]
        return [column.fill_null(_EMPTY) if column.null_count else column for column in used]

    @property
    def rows(self) -> int:
        """The number of rows that are not blank."""
        return self._table.num_rows

    def first_value(self, column: int) -> str | None:
        """A column's first cell, or None if there are no rows."""
        return next(iter(self._head[0].cells[column:]), "") if self._head else None

    def where(self, row: int, column: int | None = None) -> str:
        """The line of a row, and the number of a column."""
        index = row if self._kept is None else int(self._kept[row])
        parsed = (each for each in self._rows() if len(each.cells) == self._cells)
        found = next(islice(parsed, index, None), None)
        place = f"{self.origin}, line {found.line}" if found else f"{self.origin}, row {row + 1}"
        return place if column is None else f"{place}, column {column + 1}"

    def has_quoted(self, cell: str) -> bool:
        """Whether the file writes this text within quotes somewhere."""
        return self.dialect.quoted and b'"%b"' % cell.replace('"', '""').encode() in self._data

    def _parsed(self) -> Any:
        names = list(map(str, range(self._cells)))
        if not re.compile(rb"[^\r\n]").search(self._data, self._start):
            return pa.table([pa.chunked_array([], pa.string()) for _ in names], names)
        delimiter, quoted = self.dialect
        body = arrow_copy(memoryview(self._data)[self._start :])

        def parse(block_bytes: int, handler: Any) -> Any:
            return arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=handler is None),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char='"' if quoted else False,
                    newlines_in_values=quoted,
                    invalid_row_handler=handler,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )

        try:
            return parse(BLOCK_BYTES, None)
        except pa.ArrowInvalid:  # Blank rows of another width, a row longer than a block, or a fault.
            marks = str.maketrans("", "", delimiter + '"' if quoted else delimiter)
        try:
            return parse(
                min(len(body) + 1, 1 << 30), lambda row: "error" if row.text.translate(marks).strip() else "skip"
            )
        except pa.ArrowInvalid as error:
            self._find_fault()
            raise data_error("bad-table", f"{self.origin}: {error}", "save it again as CSV UTF-8") from None

    def _rows(self) -> Iterator[TextRow]:
        try:
            yield from dialects.text_rows(self._data, self._start, self._line, self.dialect, strict=True)
        except OpenQuote as error:
            hint = 'close it, and write a quote inside a quoted cell as ""'
            raise self._error(error.line, None, "a quote does not end with its cell", hint) from None

    def _find_fault(self) -> None:
        """Raise the error for the first row of the wrong width or with an open quote, if there is one."""
        for number, row in enumerate(each for each in self._rows() if each.width):
            wanted = len(self.names) if row.width > len(self.names) else self._cells
            if len(row.cells) == wanted:
                continue
            if len(row.cells) > wanted:
                hint = self._shape.too_wide
            elif number == 0 and not self.header:
                hint = self._shape.too_narrow
            else:
                hint = "complete the row or remove it"
            problem = f"the row has {plural(len(row.cells), 'cell')} instead of {wanted}"
            raise self._error(row.line, min(len(row.cells), wanted) + 1, problem, hint)

    def _column_after(self, line_so_far: bytes) -> int:
        return len(next(dialects.text_rows(line_so_far, 0, 1, Dialect(self.dialect.delimiter, True))).cells)

    def _error(self, line: int, column: int | None, problem: str, hint: str) -> DataError:
        place = f"{self.origin}, line {line}" + (f", column {column}" if column else "")
        return data_error("bad-table", f"{place}: {problem}", hint)
