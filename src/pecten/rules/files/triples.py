"""Triples from delimited text, RDF, Parquet, data frames, arrays, tensors and Python rows."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.compiler.files import PARQUET_SUFFIXES
from pecten.errors import Diagnostic, data_error, warn
from pecten.io import parquet
from pecten.io.cells import strings, unshielded_column
from pecten.io.columns import flags_of
from pecten.io.delimited import DelimitedText
from pecten.io.dialects import HEAD_BYTES, HEAD_ROWS, RowShape
from pecten.io.frames import is_table, python_table
from pecten.io.matching import folded, is_number, is_row_number, match_columns
from pecten.io.source import SourceTable, python_values
from pecten.rules.files import rdf
from pecten.rules.files.captions import short_name
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import suffix_of
from pecten.runtime.reading import read_whole

Triples: TypeAlias = Any  # Whatever `read_triples` takes.

COLUMNS = ("head", "relation", "tail")
_HEADINGS = {
    "head": "head|subject|subj|source|src|from|start|h|s|entity_?1|e1|node_?1",
    "relation": "relation|predicate|pred|rel|type|label|edge|property|relationship|r|p",
    "tail": "tail|object|obj|target|dst|destination|to|end|t|o|entity_?2|e2|node_?2",
}
# Such as `head_id`, SPARQL's `?s`, Neptune's `~from` and Neo4j's `person:START_ID(Person)`.
_HEADING = re.compile(
    r"(?:[#?~_]*|.*:(?=start_id|end_id|type))(?:{})(?:_?(?:id|name|entity|node|label|type))?(?:\(.*\))?".format(
        "|".join(f"(?P<{column}>{words})" for column, words in _HEADINGS.items())
    )
)
_FINAL_DOT = re.compile(rb'\.(?<=[ \t>"]\.)[ \t]*(?![^\r\n])')
_SHAPE = "give head, relation and tail, in that order or under those headings, and nothing else"
_FEWEST_ROWS_TO_DOUBT = 100
_CAPTIONS = b"pecten.captions"


@entry_point
def read_triples(source: Triples, unused: Sequence[str] = ()) -> pa.Table:
    """A table of three string columns, from a path, a data frame, an array or rows of (head, relation, tail).

    Any further column is refused, since it may say that a triple is doubtful or false, unless it numbers the rows or
    is named in `unused`.
    """
    if isinstance(source, pa.Table) and _CAPTIONS in (source.schema.metadata or {}):
        return _from_table(_python_source(source), unused).replace_schema_metadata(source.schema.metadata)
    if not isinstance(source, str | os.PathLike):
        return _from_table(_python_source(source), unused)
    path = os.fspath(source)
    if os.path.isdir(path):
        return _from_table(parquet.parquet_folder(path), unused)
    data = read_whole(path)
    if parquet.is_parquet(data) or suffix_of(path) in PARQUET_SUFFIXES:
        return _from_table(parquet.parquet_file(path, data), unused)
    if suffix_of(path) in rdf.FORMATS:
        return _from_rdf(path, data)
    return _from_text(path, _without_final_dots(data), unused)


def _from_rdf(path: str, data: bytes) -> pa.Table:
    """The table carries a caption for each name: its label, or else its short name."""
    columns, labels = rdf.read_rdf(path, data)
    names = pc.unique(pa.chunked_array([chunk for column in columns for chunk in column.chunks])).to_pylist()
    captions = {name: labels.get(name) or short_name(name) for name in names}
    return pa.table(columns, COLUMNS, metadata={_CAPTIONS: json.dumps(captions)})


def captions_in(table: pa.Table) -> dict[str, str]:
    """The captions of a table from `read_triples`, by name. Only RDF has any."""
    return dict(json.loads((table.schema.metadata or {}).get(_CAPTIONS, "{}")))


def distinct_triples(source: Triples) -> list[tuple[str, str, str]]:
    """Each triple once, in the order of the source."""
    return list(dict.fromkeys(zip(*(column.to_pylist() for column in read_triples(source).columns))))


def _roles(names: list[str]) -> list[str]:
    """The names, with each known heading replaced by the one of COLUMNS that it stands for."""
    roles = []
    for name in names:
        match = _HEADING.fullmatch(folded(name))
        roles.append(str(match.lastgroup) if match else name)
    # Beside a column `relation`, one called `label` says something else.
    plain = set(map(folded, names))
    return [name if role in plain and folded(name) != role else role for name, role in zip(names, roles)]


def _is_heading(cells: list[str]) -> bool:
    """Short words such as `s` and `e1` name entities too, so they count only if all three columns have one."""
    roles = _roles(cells)
    spelt_out = {
        role for role, cell in zip(roles, cells) if re.search("head|tail|subject|object|source|target", folded(cell))
    }
    return set(COLUMNS) <= set(roles) or (len(cells) > 2 and {"head", "tail"} <= spelt_out)


def _places(table: SourceTable, unused: Sequence[str]) -> list[int]:
    """The columns of head, relation and tail."""
    headed = SourceTable(table.names_at, _roles(table.names), [], table.indexes)
    headed.has_order = table.has_order
    places = match_columns(headed, COLUMNS, False, _SHAPE).places
    for place, name in enumerate(table.names):
        is_spare = place < table.indexes or is_row_number(name.lstrip("~:")) or folded(name) in map(folded, unused)
        if place not in places and not is_spare:
            message = f"{table.names_at}: there is a column `{name}` besides head, relation and tail"
            raise data_error("bad-triples", message, "keep the rows that are true, and leave that column out")
    return places


def _python_source(source: Any) -> SourceTable:
    origin = "the triples"
    if hasattr(source, "detach"):  # A tensor.
        source = source.detach().cpu()
        source = (source.double() if source.is_floating_point() else source).numpy()
    if is_table(source):
        return python_table(source, origin)
    rows: list[Any]
    try:
        if isinstance(source, Mapping):
            names, rows = list(map(str, source)), list(zip(*source.values(), strict=True))
        else:
            names, rows = [""] * 3, list(source)
    except (TypeError, ValueError) as error:
        raise data_error("bad-triples", f"cannot read triples from this: {error}", _SHAPE) from None
    if rows and isinstance(rows[0], Mapping):
        keys = list(rows[0])
        names = list(map(str, keys))
        rows = [[row.get(key) for key in keys] if isinstance(row, Mapping) else row for row in rows]
    elif rows and hasattr(rows[0], "_fields"):
        names = list(rows[0]._fields)
    if not set(map(type, rows)) <= {tuple, list} or set(map(len, rows)) - {len(names)}:
        rows = [_python_row(row, number, len(names)) for number, row in enumerate(rows, 1)]
    columns = [np.fromiter((row[place] for row in rows), object, len(rows)) for place in range(len(names))]
    return SourceTable(origin, names, columns)


def _python_row(row: Any, number: int, width: int) -> Sequence[Any]:
    cells = row.tolist() if hasattr(row, "tolist") else row
    if isinstance(cells, str | bytes) or not isinstance(cells, Sequence) or len(cells) != width:
        raise data_error("bad-triples", f"row {number} of the triples is {row!r:.80}", _SHAPE)
    return cells


def _from_table(table: SourceTable, unused: Sequence[str]) -> pa.Table:
    if not table.rows:
        return pa.table([strings([]).cast(pa.large_string())] * 3, COLUMNS)
    columns = []
    for role, place in zip(COLUMNS, _places(table, unused)):
        try:
            names = _names_in(table.columns[place])
        except (ValueError, TypeError, pa.ArrowNotImplementedError) as error:
            raise data_error("bad-triples", f"{table.origin}: {error}", "names are text or numbers") from None
        lengths = pc.binary_length(names)
        if names.null_count or pc.min(lengths).as_py() == 0:
            row = pc.index(lengths.fill_null(0), 0).as_py()
            raise data_error("bad-triples", f"{table.where(row)} has no {role}", "fill it in or drop the row")
        columns.append(names)
    return pa.table(columns, COLUMNS)


def _names_in(column: Any) -> Any:
    """A column as Arrow strings, with null for what is missing."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iuU" and not np.ma.is_masked(column):
            return pa.chunked_array([np.asarray(column)]).cast(pa.large_string())
    elif not (pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)):
        return column.cast(pa.large_string())
    values = python_values(column)
    if set(map(type, values)) != {str}:
        values = list(map(_name_of, values))
    return pa.chunked_array([values], pa.large_string())


def _name_of(value: Any) -> str | None:
    """The number 7 is one entity, whether it comes as an integer, a float or a tensor."""
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return None
    value = value.item() if hasattr(value, "item") and getattr(value, "ndim", None) == 0 else value
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode()
    return None if value is None else str(value)


def _without_final_dots(data: bytes) -> bytes:
    """N-Triples and its kin end each line with ` .`, which is no part of the tail unless heads end like that too."""
    lines = [line for line in data[:HEAD_BYTES].splitlines()[:HEAD_ROWS] if line.strip()]
    dotted = [line for line in lines if _FINAL_DOT.search(line) and not re.search(rb" \.\t", line.rstrip())]
    return _FINAL_DOT.sub(b"", data) if dotted and 2 * len(dotted) >= len(lines) else data


def _from_text(path: str, data: bytes, unused: Sequence[str]) -> pa.Table:
    shape = RowShape(3, _is_heading, lambda cells: True, _SHAPE, _SHAPE)
    text = DelimitedText(path, data, shape)
    table = _filled_rows(text, _places(text, unused))
    if text.header is None:
        if len(table) > 1 and _is_heading_of_numbers(table):
            return table[1:]
        _doubt_first_row(table, path)
        return table
    # Files that were joined end to end repeat their heading.
    heading = [strings([text.names[place]])[0] for place in _places(text, unused)]
    same = [pc.equal(column, name) for column, name in zip(table.columns, heading)]
    table = table.filter(pc.invert(pc.and_(pc.and_(same[0], same[1]), same[2])))
    if len(text.names) == 3 and pc.any(pc.equal(table["relation"], heading[1])).as_py():
        # A row like `e1 r e2` is a triple after all, if `r` is a relation of the graph.
        return _filled_rows(DelimitedText(path, data, shape, text.dialect.delimiter, header=False), [0, 1, 2])
    return table


def _filled_rows(text: DelimitedText, places: list[int]) -> pa.Table:
    """Blanks around a name are never part of it."""
    if not text.rows:
        return read_triples([])
    columns = [unshielded_column(pc.utf8_trim_whitespace(text.columns[place])) for place in places]
    columns = [column.cast(pa.large_string()) for column in columns]
    table = pa.table(columns, COLUMNS)
    if all(pc.min(pc.binary_length(column)).as_py() for column in columns):
        return table
    filled = np.array([flags_of(pc.binary_length(column).cast(pa.bool_())) for column in columns])
    for row in np.flatnonzero(filled.any(0) & ~filled.all(0))[:1].tolist():
        message = f"{text.where(row)}: the {COLUMNS[filled[:, row].argmin()]} is empty"
        raise data_error("bad-triples", message, "fill it in or drop the row")
    return table.filter(filled.all(0))


def _is_heading_of_numbers(table: pa.Table) -> bool:
    if any(is_number(column[0].as_py()) for column in table.columns):
        return False
    return all(pc.all(pc.ascii_is_decimal(table[end][1:])).as_py() for end in ("head", "tail")) and not _recurs(table)


def _recurs(table: pa.Table) -> bool:
    """Whether a name of the first row comes again in its column."""
    return any(pc.index(column[1:], column[0]).as_py() >= 0 for column in table.columns)


def _doubt_first_row(table: pa.Table, path: str) -> None:
    if len(table) < _FEWEST_ROWS_TO_DOUBT:
        return
    names = ", ".join(column[0].as_py() for column in table.columns)
    if re.fullmatch(r"[\w ,-]+", names) and not _recurs(table):
        message = f"{path}: the first row ({names}) is read as a triple, but none of its names comes again"
        warn(Diagnostic("heading", message, None, "if it is a heading, write `head`, `relation` and `tail`"))
