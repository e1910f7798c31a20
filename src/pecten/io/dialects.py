"""How a file of delimited text is written: its delimiter, its quotes, and the row that names its columns.

These are worked out from the first rows, with Python's `csv`, which counts lines. Arrow then parses the whole file.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.io.matching import is_number

DELIMITERS = "\t,;| "  # Of two that fit equally well, the usual one for the file's name is taken, or else the earlier.
HEAD_ROWS = 50
HEAD_BYTES = 1 << 18

# Cells, as patterns for RE2. A writer quotes a cell that it need not quote only if it quotes all text.
_QUOTED = r'"(?:[^"]|"")*"'
_QUOTED_FOR_A_REASON = (
    r'"(?:[^"]|"")*(?:""|[\t\r\n,;{delimiter}])(?:[^"]|"")*"|"(?: |\xef\xbb\xbf)[^"]*"|"[^"]* "|"[^"[:alnum:]]*"'
)


class RowShape(NamedTuple):
    """What a reader expects of the rows, which decides between dialects."""

    width: int  # The cells of a row, unless a header says otherwise.
    is_header: Callable[[list[str]], bool]  # Whether these cells name the wanted columns.
    is_row: Callable[[list[str]], bool]  # Whether these cells have the wanted types.
    too_wide: str  # Advice for a row with too many cells.
    too_narrow: str  # Advice for a first row with too few.


class Dialect(NamedTuple):
    """Without `quoted`, a quote is a character like any other."""

    delimiter: str
    quoted: bool


class TextRow(NamedTuple):
    """A row, the line that it starts on, and the offset of the byte after it."""

    line: int
    cells: list[str]
    end: int

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1].strip()), 0)


class OpenQuote(Exception):
    """The quote of a cell in the row at `line` is not closed, or has text after it."""

    def __init__(self, line: int) -> None:
        self.line = line


def text_rows(data: bytes, start: int, line: int, dialect: Dialect, strict: bool = False) -> Iterator[TextRow]:
    """The rows from the byte `start`, which begins `line`. Unless `strict`, blanks may come before a quote."""
    stream, end = io.BytesIO(data), start
    stream.seek(start)

    def lines() -> Iterator[str]:
        nonlocal end
        for text in io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""):
            end += len(text.encode("utf-8", "surrogateescape"))
            yield text

    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    reader = csv.reader(
        lines(),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=not strict,
        strict=strict,
    )
    first_line = line
    try:
        for cells in reader:
            yield TextRow(line, cells, end)
            line = first_line + reader.line_num
    except csv.Error:
        raise OpenQuote(line) from None


def head_of(data: bytes, start: int, line: int, dialect: Dialect) -> list[TextRow]:
    """The first rows that are not blank."""
    return list(islice((row for row in text_rows(data, start, line, dialect) if row.width), HEAD_ROWS))


def delimiter_of(data: bytes, start: int, suffix: str, shape: RowShape, header: bool | None) -> str:
    """The delimiter under which a header has the wanted names, or else the most rows have the wanted columns."""
    sample = _sample(data, start)
    usual = "," if suffix == ".csv" else "\t"
    candidates = _candidates(sample, suffix, usual)
    if shape.width <= 1 and " " in candidates:
        candidates.remove(" ")
    if candidates == [usual] or suffix == ".facts":
        return usual
    heads = {each: head_of(sample, 0, 1, dialect_of(sample, 0, suffix, each)) for each in candidates}
    for delimiter in candidates:
        if header is not False and named_header(heads[delimiter], shape, bool(header)):
            return delimiter
    if shape.width <= 1:
        return usual

    def fitting(delimiter: str) -> list[TextRow]:
        return [row for row in heads[delimiter] if row.width <= shape.width <= len(row.cells)]

    def typed_share(delimiter: str) -> float:
        return sum(shape.is_row(row.cells) for row in fitting(delimiter)) / len(heads[delimiter])

    shares = {each: len(fitting(each)) / max(1, len(heads[each])) for each in candidates}
    most = max(shares.values())
    if not most:
        return max(candidates, key=lambda each: (_usual_width(heads[each]) > 1, each != " ", _usual_width(heads[each])))
    best = [each for each in candidates if shares[each] == most]
    if len(best) == 1:
        return best[0]
    # Commas that only stand between digits or before a blank are more likely decimal marks or prose.
    commas_are_text = ";" in best and not re.search(rb",(?! )(?:(?<!\d,)|(?!\d))", sample)
    return max(
        best,
        key=lambda each: (typed_share(each), not (each == "," and commas_are_text)),
    )


def _sample(data: bytes, start: int) -> bytes:
    return data[start : data.find(b"\n", start + HEAD_BYTES) + 1 or len(data)]


def _candidates(sample: bytes, suffix: str, usual: str) -> list[str]:
    """Blanks are common within text, so they are no delimiter where every line shows another."""
    found = [usual, *(each for each in DELIMITERS if each != usual and each.encode() in sample)]
    lines = [line for line in sample.splitlines()[:HEAD_ROWS] if line.strip()]
    rivals = DELIMITERS[:-1] if suffix == ".csv" else "\t"
    if " " in found and any(all(rival.encode() in line for line in lines) for rival in rivals):
        found.remove(" ")
    return found


def _usual_width(head: list[TextRow]) -> int:
    return sorted(len(row.cells) for row in head)[len(head) // 2] if head else 0


def named_header(head: list[TextRow], shape: RowShape, is_stated: bool) -> TextRow | None:
    """The row with the wanted names, if all the rows above it are a title. `is_stated` says that there is a header."""
    for place, row in enumerate(head):
        if shape.is_header(row.cells):
            return row
        if row.width < shape.width:
            continue
        if not is_stated:
            return None
        # This is a header of other names, and a later row is data even if it has the wanted ones; unless it is prose.
        is_apart = place + 1 < len(head) and head[place + 1].line > row.line + 1
        if not is_apart and shape.is_row(row.cells) and not any(map(is_number, row.cells)):
            return None
    return None


def dialect_of(data: bytes, start: int, suffix: str, delimiter: str) -> Dialect:
    """Between tabs or blanks, quotes count only if a CSV writer could have put them there.

    Many such files know no quoting, and have names like `"Weird_Al"_Yankovic`. Soufflé's `.facts` never quote.
    """
    if suffix == ".facts" or data.find(b'"', start) < 0:
        return Dialect(delimiter, False)
    if delimiter not in "\t " or _first_row_is_quoted(data, start, delimiter):
        return Dialect(delimiter, True)
    if suffix == ".csv":
        return Dialect(delimiter, quotes_are_closed(data, start, delimiter))
    cell = _QUOTED_FOR_A_REASON.format(delimiter=delimiter) + rf'|[^"{delimiter}\r\n]*'
    return Dialect(delimiter, _consists_of(cell, data, start, delimiter))


def _first_row_is_quoted(data: bytes, start: int, delimiter: str) -> bool:
    """Whether it has text, and all of that within quotes."""
    number, gap = r"[-+.\deE]*", rf"\x{ord(delimiter):02x}"
    row = rf"(?:{number}{gap})*{_QUOTED}(?:{gap}(?:{_QUOTED}|{number}))*"
    return _matches(rf"^\s*{row} *(?:[\r\n]|$)", data, start)


def quotes_are_closed(data: bytes, start: int, delimiter: str) -> bool:
    """Whether each cell that starts with a quote ends with it. Arrow would let one swallow the rows after it."""
    mark = rf"\x{ord(delimiter):02x}"
    return _consists_of(rf'{_QUOTED}|[^"{mark}\r\n][^{mark}\r\n]*', data, start, delimiter)


def _consists_of(cell: str, data: bytes, start: int, delimiter: str) -> bool:
    return _matches(rf"^(?:{cell})?(?:[\x{ord(delimiter):02x}\r\n](?:{cell})?)*$", data, start)


def _matches(pattern: str, data: bytes, start: int) -> bool:
    """Arrow's RE2 goes through a whole file many times faster than Python's `re`."""
    offsets = pa.py_buffer(np.array([start, len(data)], np.int64))
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pc.match_substring_regex(text, pattern)[0].as_py()


def is_spaced(data: bytes, start: int, dialect: Dialect) -> bool:
    """Whether blanks belong to the delimiter: it is a blank itself, or every row has one after it, as in `a, b`."""
    if dialect.delimiter in "\t ":
        return dialect.delimiter == " "
    gap = f"{dialect.delimiter} ".encode()
    sample = _sample(data, start)
    if gap not in sample:
        return False
    lines = b"q".join(_split_at_quotes(sample, dialect)[::2]).splitlines()
    return all(gap in line for line in lines if line.strip(gap))


def without_spacing(body: bytes, dialect: Dialect) -> bytes:
    """The rows without blanks around their cells. Those within quotes stay, and so does each row's line."""
    mark = dialect.delimiter.encode()
    edges = {edge: [b" " + edge, edge + b" "] for edge in (mark, b"\n", b"\r")}

    def tightened(part: bytes) -> bytes:
        for edge, gaps in edges.items():
            for gap in gaps:
                if gap in part:
                    part = part.replace(gap, edge)
                    if gap in part:  # Columns that are lined up.
                        part = re.sub(re.escape(gap).replace(rb"\ ", b" +"), edge.replace(b"\\", b"\\\\"), part)
        return part

    parts = _split_at_quotes(body.strip(b" "), dialect)
    parts[::2] = map(tightened, parts[::2])
    return b"".join(parts)


def _split_at_quotes(text: bytes, dialect: Dialect) -> list[bytes]:
    """What lies outside quoted cells and those cells, in turn."""
    if not dialect.quoted:
        return [text]
    return re.split(rb'("(?<![^ \r\n%b]")(?:[^"]++|"")*+")' % re.escape(dialect.delimiter.encode()), text)
