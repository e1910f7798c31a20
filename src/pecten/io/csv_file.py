"""A CSV file as columns of strings. Arrow parses it; Python's `csv` reads its first rows and locates faults."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pecten.compiler.files import TableFile
from pecten.errors import DataError, data_error, plural
from pecten.io.columns import flags_of
from pecten.runtime.jit import Array

DELIMITERS = ",;\t|"
HEAD_ROWS = 50
BLOCK_BYTES = 2 << 20
_UNDECODED = re.compile("[\udc80-\udcff]")
# Built from buffers, since `pa.scalar` would import pandas.
_EMPTY = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])[0]


class Record(NamedTuple):
    line: int
    cells: list[str]
    end: int  # The byte after it.

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1].strip()), 0)


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


class CsvFile:
    """`width` is the number of columns that the relation needs, or None if they are chosen by name."""

    def __init__(self, file: TableFile, data: bytes, width: int | None) -> None:
        self.file, self._data, self._wanted = file, data, width
        self._start, self._line = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8), 1
        self._kept: Array | None = None
        stated = re.compile(rb"sep=([\t -~])\r?\n").match(data, self._start) if width != 1 else None
        if stated:
            self._start, self._line = stated.end(), 2
        self._delimiter, head = self._head(file.delimiter or (stated[1].decode() if stated else DELIMITERS))
        for record in head:
            self._check_encoding(record)
        self.header = self._header(head) if file.header and head else None
        self.has_title = self.header is not None and self.header is not head[0]
        # A title that fills its row with empty cells, right above the next row, could be a header that lacks names.
        above = head[head.index(self.header) - 1] if self.header and self.has_title else None
        self.title_is_clear = bool(
            self.header and above and (len(above.cells) < self.header.width or above.line + 1 < self.header.line)
        )
        if self.header:
            self._start, self._line = self.header.end, 1 + len(data[: self.header.end].splitlines())
        body = [record for record in head if record.end > self._start]
        by_name = len(self.header.cells) if self.header else 0
        self._width = max(len(body[0].cells) if body else 0, width or (self.header.width if self.header else 0), 1)
        if width is None and not body:
            self._width = max(by_name, 1)
        self.columns = self._without_padding(self._read())
        self.names = (self.header.cells if self.header else []) + [""] * len(self.columns)
        del self.names[len(self.columns) :]

    def where(self, row: int, column: int | None = None) -> str:
        index = row if self._kept is None else int(self._kept[row])
        rows = (record for record in self._records(self._delimiter) if len(record.cells) == self._width)
        record = next(islice(rows, index, None), None)
        place = f"{self.file.path}, line {record.line}" if record else f"{self.file.path}, row {row + 1}"
        return place if column is None else f"{place}, column {column + 1}"

    def _error(self, record: Record, problem: str, hint: str) -> DataError:
        return data_error("bad-table", f"{self.file.path}, line {record.line}{problem}", hint, self.file.span)

    def _records(self, delimiter: str, strict: bool = False) -> Iterator[Record]:
        stream, end, line = io.BytesIO(self._data), self._start, self._line
        stream.seek(end)

        def lines() -> Iterator[str]:
            nonlocal end
            for text in io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""):
                end += len(text.encode("utf-8", "surrogateescape"))
                yield text

        csv.field_size_limit(max(csv.field_size_limit(), min(len(self._data), 2**31 - 1)))
        reader, first = csv.reader(lines(), delimiter=delimiter, strict=strict), line
        try:
            for cells in reader:
                yield Record(line, cells, end)
                line = first + reader.line_num
        except csv.Error:
            hint = 'close it, and write a quote inside a quoted cell as ""'
            raise self._error(Record(line, [], end), ": a quote does not end with its cell", hint) from None

    def _fits(self, record: Record) -> bool:
        if self._wanted is not None:
            return record.width <= self._wanted <= len(record.cells)
        return set(map(folded, self.file.named_columns)) <= set(map(folded, record.cells))

    def _head(self, delimiters: str) -> tuple[str, list[Record]]:
        """The first rows that are not blank, under the delimiter that gives most of them the right columns."""
        heads = {}
        for delimiter in delimiters[: 1 if self._wanted == 1 else None]:
            head = heads[delimiter] = list(islice((each for each in self._records(delimiter) if each.width), HEAD_ROWS))
            if not head or self._fits(head[0]):
                return delimiter, head
        return max(
            heads.items(), key=lambda pair: (sum(map(self._fits, pair[1])), len(pair[1][0].cells) if pair[1] else 0)
        )

    def _header(self, head: list[Record]) -> Record:
        """The first row with a name for each column. Narrower rows above it are a title."""
        if self._wanted is None:
            return next(filter(self._fits, head), max(head, key=lambda record: record.width))
        declared = [folded(name or "") for name in self.file.declared_names]
        for record in head[:5] if all(declared) else ():
            if list(map(folded, record.cells[self.file.has_probability : record.width])) == declared:
                return record
        return next((record for record in head if record.width >= self._wanted), head[0])

    def _read(self) -> list[Any]:
        names, blank = list(map(str, range(self._width))), self._delimiter + ' \t"'
        body = pa.py_buffer(self._data)[self._start :]
        if not re.compile(rb"[^\r\n]").search(self._data, self._start):
            return [pa.chunked_array([], pa.string()) for _ in names]
        quoted = self._data.find(b'"', self._start) >= 0

        def read(block_bytes: int, handler: Any) -> Any:
            return arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=handler is None),
                arrow_csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=quoted, invalid_row_handler=handler
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )

        try:
            table = read(BLOCK_BYTES, None)
        except pa.ArrowInvalid:  # Blank rows of another width, a row longer than a block, or a fault.
            try:
                self._data.decode()
                table = read(min(len(body) + 1, 1 << 30), lambda row: "error" if row.text.strip(blank) else "skip")
            except (pa.ArrowInvalid, UnicodeDecodeError) as error:
                self._find_fault()
                message = f"{self.file.path}: {error}"
                raise data_error("bad-table", message, "save it again as CSV UTF-8", self.file.span) from None
        if quoted and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
            self._find_fault()  # A quote that is left open would swallow the rows after it.
        if all(column.null_count for column in table.columns):
            filled = reduce(pc.or_, (column.is_valid() for column in table.columns))
            table, self._kept = table.filter(filled), np.flatnonzero(flags_of(filled))
        return [column.fill_null(_EMPTY) if column.null_count else column for column in table.columns]

    def _without_padding(self, columns: list[Any]) -> list[Any]:
        """Spreadsheets save columns that were once in use."""
        wanted = self._wanted if self._wanted is not None else self.header.width if self.header else 0
        if any(pc.max(pc.binary_length(column)).as_py() for column in columns[wanted:]):
            self._find_fault()
        return columns[:wanted]

    def _check_encoding(self, record: Record) -> None:
        for column, cell in enumerate(record.cells, 1):
            if _UNDECODED.search(cell):
                raise self._error(record, f", column {column}: this is not UTF-8 text", "save the file as CSV UTF-8")

    def _find_fault(self) -> None:
        for number, record in enumerate(each for each in self._records(self._delimiter, strict=True) if each.width):
            self._check_encoding(record)
            most = self.header.width if self._wanted is None and self.header else self._wanted or 0
            too_wide = record.width > most
            if too_wide or len(record.cells) != self._width:
                wanted = most if too_wide else self._width
                if len(record.cells) > wanted:
                    hint = f"quote cells that hold `{self._delimiter}`, or choose columns with `fields=[…]`"
                elif number == 0 and not self.header:
                    hint = "remove a title, or add `header=true` if a header follows it; check the `delimiter`"
                else:
                    hint = "complete the row or remove it"
                problem = (
                    f", column {min(len(record.cells), wanted) + 1}: the row has {plural(len(record.cells), 'cell')}"
                )
                raise self._error(record, f"{problem} instead of {wanted}", hint)
