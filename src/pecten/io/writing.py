"""Relations to delimited text and Parquet files that read back into the same tuples."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pecten.compiler.files import TableFile
from pecten.errors import data_error
from pecten.io.formulas import shielded
from pecten.io.results import arrow_column
from pecten.runtime.files import output_file, suffix_of, write_text
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.rows import TextColumn, joined_rows, text_column
from pecten.values.text import text_of

# Beside what CSV itself quotes: blanks at an end, `;`, and what another delimiter would split into a formula.
_NEEDS_QUOTES = re.compile(r'[";\r\n]|^[ \ufeff]| $|[,\t]\s*[-=+@]')


def stored_text(value: Any, kind: t.Type, entities: Entities) -> str:
    """A value's text, but an entity as its term, since its number means nothing outside the run."""
    try:
        return entities.text(value) if kind is t.ENTITY else text_of(value, kind)
    except ValueError as error:
        raise data_error("cannot-write", f"cannot write an entity: {error}", "leave its column out") from None


def csv_cell(text: str, delimiter: str, is_number: bool = False) -> str:
    """The text as a cell that reads back, and that no spreadsheet runs."""
    text = text if is_number else shielded(text)
    if delimiter in text or not text.strip() or _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def csv_columns(words: Array, kinds: Sequence[t.Type], entities: Entities, delimiter: str) -> list[TextColumn]:
    """The cells of each column of a relation."""

    def render(value: Any, kind: t.Type) -> str:
        return csv_cell(stored_text(value, kind, entities), delimiter, bool(kind.bit & t.NUMBER))

    return [text_column(entities.pool, column, kind, render) for column, kind in zip(words, kinds)]


def csv_rows(columns: Sequence[TextColumn], rows: int, delimiter: str, names: Sequence[str] = ()) -> Iterator[str]:
    """The lines in chunks, after a header if there are `names`."""
    if names:
        yield delimiter.join(csv_cell(name, delimiter) for name in names) + "\n"
    yield from joined_rows(columns, ["", *[delimiter] * (len(columns) - 1), "\n"] if columns else ['""\n'], rows)


def write_table(
    file: TableFile, names: Sequence[str], words: Array, kinds: Sequence[t.Type], entities: Entities, tags: Array | None
) -> None:
    """With `tags`, they are the first column, and `names` starts with theirs."""
    suffix = suffix_of(file.path)
    if not names and (file.is_parquet or suffix == ".facts"):
        raise data_error("cannot-write", f"{file.path} cannot hold a relation without columns", "write CSV", file.span)
    if file.is_parquet:
        return _write_parquet(file, names, words, kinds, entities, tags)
    delimiter = file.delimiter or ("," if suffix == ".csv" else "\t")
    if suffix == ".facts":
        columns = _unquoted_columns(words, kinds, entities, delimiter, file)
    else:
        columns = csv_columns(words, kinds, entities, delimiter)
    if tags is not None:
        columns[:0] = csv_columns(tags.view(words.dtype)[None], [t.F64], entities, delimiter)
    write_text(file.path, csv_rows(columns, words.shape[1], delimiter, names if file.header else ()))


def _unquoted_columns(
    words: Array, kinds: Sequence[t.Type], entities: Entities, delimiter: str, file: TableFile
) -> list[TextColumn]:
    """Soufflé's `.facts` have no quotes, so they cannot hold every text."""

    def render(value: Any, kind: t.Type) -> str:
        text = stored_text(value, kind, entities)
        if not text or any(mark in text for mark in (delimiter, "\r", "\n")):
            message = f"{file.path} cannot hold the text {text[:60]!r}"
            raise data_error("cannot-write", message, "write a `.tsv` file, which has quotes", file.span)
        return text

    return [text_column(entities.pool, column, kind, render) for column, kind in zip(words, kinds)]


def _write_parquet(
    file: TableFile, names: Sequence[str], words: Array, kinds: Sequence[t.Type], entities: Entities, tags: Array | None
) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    columns = [] if tags is None else [pa.array(tags)]
    for column, kind in zip(words, kinds):
        if kind is t.ENTITY:
            terms = text_column(entities.pool, column, kind, partial(stored_text, entities=entities))
            columns.append(pa.array(terms.texts, pa.large_string()).take(terms.places))
        else:
            columns.append(arrow_column(entities.pool, column, kind))
    with output_file(file.path) as stream:
        parquet.write_table(pa.table(columns, list(names)), stream)
