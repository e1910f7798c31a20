"""The facts in a file of delimited text or of Parquet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.compiler.files import TableFile
from pecten.engine.facts import FactBlock, check_tags
from pecten.engine.storage.table import stacked
from pecten.errors import DataError, data_error, plural
from pecten.io import cells, matching
from pecten.io.columns import flags_of, typed_weights, typed_words
from pecten.io.delimited import DelimitedText
from pecten.io.dialects import HEAD_BYTES, RowShape
from pecten.io.matching import ColumnMatch, folded
from pecten.io.source import SourceTable
from pecten.provenance.base import Provenance
from pecten.runtime.files import suffix_of
from pecten.runtime.jit import Array
from pecten.runtime.reading import read_start, read_whole
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.python import BadValue


def read_table(
    file: TableFile, relation: str, kinds: tuple[t.Type, ...], entities: Entities, provenance: Provenance
) -> FactBlock:
    """The facts of `relation` in its file."""
    with _pointing_at(file):
        reader = _FileReader(file, relation, kinds, entities)
        table = reader.opened()
        block, tag = reader.block(table, provenance)
        check_tags(block, provenance, lambda fact: table.where(fact % table.rows, tag))
        return block


def holds_tags(file: TableFile, kinds: tuple[t.Type, ...], entities: Entities) -> bool:
    """Whether `read_table` would find a column of tags. It reads only the file's start, and leaves faults to that."""
    if file.has_probability is not None or file.named_columns:
        return bool(file.has_probability)
    if not (os.path.isfile(file.path) or os.path.isdir(file.path)):  # A pipe can be read only once.
        return False
    try:
        reader = _FileReader(file, "", kinds, entities)
        return reader.match(reader.opened(only_start=True)).tag is not None
    except DataError:
        return False


@contextmanager
def _pointing_at(file: TableFile) -> Iterator[None]:
    """Give each error the place of the file's attribute."""
    try:
        yield
    except DataError as error:
        (problem,) = error.diagnostics
        hint = "a path is relative to the working directory" if problem.hint == "check the path" else problem.hint
        raise DataError(replace(problem, span=file.span, hint=hint)) from None


class _FileReader:
    """Applies a file's options and its relation's declaration to the file."""

    def __init__(self, file: TableFile, relation: str, kinds: tuple[t.Type, ...], entities: Entities) -> None:
        self.file = file
        self.relation = relation
        self.kinds = kinds
        self.entities = entities
        self.declared = file.declared_names or (None,) * len(kinds)
        if file.keys is not None:
            if len(kinds) != len(file.keys) + 2 or kinds[-2] not in (t.SYMBOL, t.STRING) or kinds[-1] is not t.STRING:
                hint = "declare a column for each key, then `Symbol` for the field's name and `String` for its cell"
                raise data_error("bad-table", f"`{relation}` does not have the columns that `keys` gives", hint)
        elif file.fields is not None and len(file.fields) != len(kinds):
            message = f"`{relation}` has {plural(len(kinds), 'column')}, but `fields` names {len(file.fields)}"
            raise data_error("bad-table", message, "name one field for each column")

    def opened(self, only_start: bool = False) -> SourceTable:
        file = self.file
        path = os.path.join(os.curdir, file.path) if file.path == "-" else file.path
        if file.is_parquet or os.path.isdir(path):
            from pecten.io import parquet

            if only_start:
                return parquet.parquet_preview(path)
            return parquet.parquet_folder(path) if os.path.isdir(path) else parquet.parquet_file(path, read_whole(path))
        shape = RowShape(
            width=len(file.named_columns or self.kinds) + bool(file.has_probability),
            is_header=self._is_header,
            is_row=self._is_row,
            too_wide="quote the cells that hold the delimiter, or choose columns with `fields=[…]`",
            too_narrow="remove a title, or add `header=true` if a header follows it; check the `delimiter`",
        )
        header = bool(file.header) if suffix_of(path) == ".facts" else file.header
        data = read_start(path, HEAD_BYTES) if only_start else read_whole(path)
        return DelimitedText(path, data, shape, file.delimiter, header)

    def _is_header(self, row: list[str]) -> bool:
        names = [folded(cell) for cell in row if cell.strip()]
        if self.file.named_columns:
            return set(map(folded, self.file.named_columns)) <= set(names)
        if not names or any(map(matching.is_number, row)):
            return False
        if all(self.declared) and self.declared and {folded(name or "") for name in self.declared} <= set(names):
            return True
        # The names that results are written under, and any others beside a column of tags.
        printed = [folded(name or f"column_{place}") for place, name in enumerate(self.declared)]
        if names == printed or (len(names) == len(printed) + 1 and any(map(matching.is_tag_name, names))):
            return True
        return any(map(matching.is_probability_name, names)) and not set(names).isdisjoint(printed)

    def _is_row(self, row: list[str]) -> bool:
        if self.file.named_columns:
            return False
        kinds = (t.F64, *self.kinds) if self.file.has_probability else self.kinds
        fits = len(row) >= len(kinds) and not any(row[len(kinds) :])
        return fits and all(cells.reads_as(cell, kind, self.entities) for cell, kind in zip(row, kinds))

    def match(self, table: SourceTable) -> ColumnMatch:
        """With `keys`, the places are those of the keys and then those of the other columns."""
        file = self.file
        if not file.named_columns:
            advice = "declare a column for each, or choose among them with `fields=[…]`"
            return matching.match_columns(table, self.declared, file.has_probability, advice)
        keys = [matching.place_of(table, name) for name in file.keys or ()]
        tag = None
        if file.has_probability:
            tag = matching.stated_tag(table, file.named_columns)
        if file.fields is None:
            others = [place for place in range(len(table.names)) if place != tag]
        else:
            others = [matching.place_of(table, name) for name in file.fields]
        return ColumnMatch(keys + [place for place in others if place not in keys], tag)

    def block(self, table: SourceTable, provenance: Provenance) -> tuple[FactBlock, int | None]:
        """The facts, and the column that their tags come from."""
        rows, keys = table.rows, len(self.file.keys or ())
        if not rows:
            if any(table.names):
                self.match(table)
            return FactBlock(self.relation, self.kinds, stacked([np.empty(0, np.int64)] * len(self.kinds), 0)), None
        places, tag = self.match(table)
        kinds = self.kinds if self.file.keys is None else self.kinds[:keys] + (t.STRING,) * (len(places) - keys)
        if isinstance(table, DelimitedText):
            self._check_header(table)
            _check_blanks(table, places, kinds)
        if self.file.has_probability is None and not self.file.named_columns:
            self._check_for_missing_column(table, places)
        weights = self._tags(table, tag, provenance)
        columns = [self._words(table, place, kind) for place, kind in zip(places, kinds)]
        if self.file.keys is None:
            return FactBlock(self.relation, kinds, stacked(columns, rows), weights), tag
        copies = len(places) - keys
        names = self.entities.pool.encode([table.names[place] for place in places[keys:]], self.kinds[-2])
        melted = [np.tile(column, copies) for column in columns[:keys]]
        melted += [np.repeat(names, rows), stacked(columns[keys:], rows).ravel()]
        weights = None if weights is None else np.tile(weights, copies)
        return FactBlock(self.relation, self.kinds, stacked(melted, rows * copies), weights), tag

    def _check_header(self, text: DelimitedText) -> None:
        """With `type edge(a: String, b: String)`, a first row `a,b` may well be the first edge."""
        if self.file.header is not None or text.header is None or not self._is_row(text.header.cells):
            return
        if any(pc.any(pc.is_in(column, cells.strings(text.names))).as_py() for column in text.columns):
            message = f"{text.origin}, line {text.header.line}: this row has the declared names, but they are data too"
            raise data_error("bad-table", message, "add `header=true` if it is a header, and `header=false` if not")

    def _check_for_missing_column(self, table: SourceTable, places: list[int]) -> None:
        """In a file that lacks a column, the tags would otherwise fill a column of text."""
        for place, kind, name in zip(places, self.kinds, self.declared):
            is_stray = matching.is_probability_name(table.names[place]) and not matching.is_probability_name(name or "")
            if is_stray and kind.bit & t.TEXT and matching.is_number(str(table.first_value(place))):
                message = f"{table.names_at}: beside the probabilities, there are too few columns for `{self.relation}`"
                raise data_error("bad-table", message, "add the one that is missing, or `has_probability=false`")

    def _tags(self, table: SourceTable, tag: int | None, provenance: Provenance) -> Array | None:
        if tag is None:
            if provenance.probabilistic and self.file.has_probability is None and not self.file.named_columns:
                self._refuse_unnamed_tags(table)
            return None
        try:
            return typed_weights(table.columns[tag], self.entities)
        except BadValue as error:
            if not provenance.takes_tags and not self.file.has_probability:
                return None
            hint = error.hint or self._hint(table, error.place, "add `has_probability=false` if it holds no tags")
            raise data_error("bad-table", f"{table.where(error.place, tag)}: {error}", hint) from None

    def _refuse_unnamed_tags(self, table: SourceTable) -> None:
        """From a data frame such a column would be the tags, and a file should not give another result in silence."""
        spare = matching.spare_first_column(table, self.declared)
        if spare is None:
            return
        with suppress(BadValue):
            weights = typed_weights(table.columns[spare], self.entities)
            if ((weights >= 0) & (weights <= 1)).all() and (weights % 1).any():
                message = f"{table.origin}: the extra column `{table.names[spare]}` could hold probabilities"
                hint = "add `has_probability=true` if it does, and `has_probability=false` if not"
                raise data_error("bad-table", message, hint)

    def _words(self, table: SourceTable, place: int, kind: t.Type) -> Array:
        column = table.columns[place]
        try:
            if isinstance(table, DelimitedText) and suffix_of(table.origin) != ".facts":
                column = cells.unshielded_column(column)
            elif self.file.keys is not None and kind is t.STRING:
                column = cells.as_text(column)
            return typed_words(column, kind, self.entities, self.file.day_first)
        except BadValue as error:
            types = f"change the types of `{self.relation}`, which are ({', '.join(map(str, self.kinds))})"
            hint = error.hint or self._hint(table, error.place, types)
            raise data_error("bad-table", f"{table.where(error.place, place)}: {error}", hint) from None

    def _hint(self, table: SourceTable, row: int, otherwise: str) -> str:
        if row == 0 and isinstance(table, DelimitedText) and table.header is None:
            return f"add `header=true` if the first row names the columns; otherwise correct it, or {otherwise}"
        return f"correct it, or {otherwise}"


def _check_blanks(text: DelimitedText, places: list[int], kinds: Sequence[t.Type]) -> None:
    """Blanks around text are part of it, but are refused where the rest of the file makes them look like a slip."""
    if suffix_of(text.origin) == ".facts":
        return
    texts = [place for place, kind in zip(places, kinds) if kind.bit & cells.TEXT]
    for place in texts:
        column = text.columns[place]
        flags = _is_padded(column)
        if not pc.any(flags).as_py():
            continue
        padded = column.filter(flags)
        trimmed = pc.utf8_trim(padded, " ").combine_chunks()
        beside_numbers = any(
            pc.any(_is_padded(text.columns[each][:100])).as_py() for each in places if each not in texts
        )
        is_a_habit = len(padded) > max(1, len(column) // 2) and text.dialect.delimiter != "\t"
        if not beside_numbers and not is_a_habit:  # Then only those that the file also has without the blanks.
            twins = [text.columns[each].filter(pc.is_in(text.columns[each], trimmed)) for each in texts]
            known = pa.chunked_array([chunk for each in twins for chunk in each.chunks], pa.string()).unique()
            padded = padded.filter(pc.is_in(trimmed, known))
        for cell in padded.unique()[:10].to_pylist():
            if cell.strip() and not text.has_quoted(cell):
                row = int(flags_of(pc.is_in(column, cells.strings([cell]))).argmax())
                message = f"{text.where(row, place)}: the blanks around {cell[:60]!r} would become part of the text"
                raise data_error("bad-table", message, "remove the blanks, or quote the cell if they are meant")


def _is_padded(column: Any) -> Any:
    return pc.or_(pc.starts_with(column, " "), pc.ends_with(column, " "))
