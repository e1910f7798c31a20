"""The facts in a CSV or Parquet file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pecten.compiler.files import TableFile
from pecten.engine.facts import FactBlock, check_tags
from pecten.engine.storage.table import stacked
from pecten.errors import DataError, data_error, plural, suggest
from pecten.io.cells import TEXT, cell_weights, cell_words, reads_as
from pecten.io.columns import flags_of, typed_weights, typed_words
from pecten.io.csv_file import CsvFile, folded
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array
from pecten.runtime.reading import read_whole
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.python import BadValue


def read_table(
    file: TableFile, relation: str, kinds: tuple[t.Type, ...], entities: Entities, provenance: Provenance
) -> FactBlock:
    try:
        data = read_whole(os.path.join(os.curdir, file.path) if file.path == "-" else file.path)
    except DataError as error:
        (problem,) = error.diagnostics
        hint = "a path is relative to the working directory" if problem.code == "cannot-read" else problem.hint
        raise DataError(replace(problem, span=file.span, hint=hint)) from None
    except ValueError as error:
        raise data_error("cannot-read", f"cannot read {file.path!r}: {error}", "check the path", file.span) from None
    reader = (_ParquetReader if file.is_parquet else _CsvReader)(file, relation, kinds, entities, data)
    block, rows = reader.block()
    check_tags(block, provenance, lambda fact: reader.where(fact % rows, 0))
    return block


class _Reader:
    """Chooses the columns that the file's options ask for. Subclasses read and convert them."""

    names: list[str]
    columns: list[Any]

    def __init__(
        self, file: TableFile, relation: str, kinds: tuple[t.Type, ...], entities: Entities, data: bytes
    ) -> None:
        self.file, self.relation, self.kinds, self.entities = file, relation, kinds, entities
        self.first = int(file.has_probability)
        self._check_shape()
        self.load(data)

    def load(self, data: bytes) -> None:
        raise NotImplementedError

    def where(self, row: int, column: int) -> str:
        raise NotImplementedError

    def words(self, column: int, kind: t.Type) -> Array:
        raise NotImplementedError

    def weights(self) -> Array:
        raise NotImplementedError

    def hint(self, row: int) -> str:
        return f"correct it, or change the types of `{self.relation}`, which are ({', '.join(map(str, self.kinds))})"

    def error(self, message: str, hint: str) -> DataError:
        return data_error("bad-table", message, hint, self.file.span)

    def _check_shape(self) -> None:
        file, kinds = self.file, self.kinds
        if file.keys is not None:
            if len(kinds) != len(file.keys) + 2 or kinds[-2] not in (t.SYMBOL, t.STRING) or kinds[-1] is not t.STRING:
                hint = "declare a column for each key, then `Symbol` for the field's name and `String` for its cell"
                raise self.error(f"`{self.relation}` does not have the columns that `keys` gives", hint)
        elif file.fields is not None and len(file.fields) != len(kinds):
            message = f"`{self.relation}` has {plural(len(kinds), 'column')}, but `fields` names {len(file.fields)}"
            raise self.error(message, "name one field for each column")

    def place_of(self, name: str) -> int:
        for same in (str, folded):
            places = [place for place, other in enumerate(self.names) if same(other) == same(name)]
            if len(places) > 1:
                raise self.error(f"{self.file.path} has {len(places)} columns called `{name}`", "rename all but one")
            if places:
                return places[0]
        hint = suggest(name, self.names, f"its columns are {', '.join(self.names[:20]) or 'missing'}")
        raise self.error(f"{self.file.path} has no column `{name}`", hint)

    def places(self) -> list[int]:
        return list(range(self.first, len(self.columns)))

    def located(self, column: int, convert: Callable[..., Array], *args: Any) -> Array:
        try:
            return convert(*args)
        except BadValue as error:
            raise self.error(
                f"{self.where(error.place, column)}: {error}", error.hint or self.hint(error.place)
            ) from None

    def block(self) -> tuple[FactBlock, int]:
        """The facts, and the number of rows that they come from."""
        file, kinds = self.file, self.kinds
        places = self.places() if file.fields is None else list(map(self.place_of, file.fields))
        rows = len(self.columns[0]) if self.columns else 0
        weights = self.located(0, self.weights) if file.has_probability else None
        if file.keys is None:
            columns = self.converted(places, kinds)
            return FactBlock(self.relation, kinds, stacked(columns, rows), weights), rows
        keys = list(map(self.place_of, file.keys))
        others = [place for place in places if place not in keys]
        converted = self.converted(keys + others, kinds[:-2] + (t.STRING,) * len(others))
        names = self.entities.pool.encode([self.names[place] for place in others], kinds[-2])
        columns = [np.tile(column, len(others)) for column in converted[: len(keys)]]
        columns += [np.repeat(names, rows), stacked(converted[len(keys) :], rows).ravel()]
        weights = None if weights is None else np.tile(weights, len(others))
        return FactBlock(self.relation, kinds, stacked(columns, rows * len(others)), weights), rows

    def converted(self, places: list[int], kinds: Sequence[t.Type]) -> list[Array]:
        return [self.located(place, self.words, place, kind) for place, kind in zip(places, kinds)]


class _CsvReader(_Reader):
    def load(self, data: bytes) -> None:
        file = self.file
        if file.fields is not None or file.keys is not None:
            return self._adopt(CsvFile(file, data, None))
        try:
            self._adopt(CsvFile(file, data, self.first + len(self.kinds)))
        except DataError:
            if not self._by_declared_names(data):
                raise
            return
        names, declared = list(map(folded, self.names[self.first :])), [folded(n or "") for n in file.declared_names]
        if self.csv.header is None:
            return self._skip_names(declared, data)
        if names == declared:
            return
        if sorted(names) == sorted(declared) and self._by_declared_names(data):
            return
        cells = zip(self.names[self.first :], self.kinds)
        if self.csv.title_is_clear and all(kind.bit & TEXT for kind in self.kinds):
            return
        if self.csv.has_title and all(reads_as(name, kind, self.entities) for name, kind in cells):
            message = f"{file.path}, line {self.csv.header.line}, column 1: this row could be the header or data"
            hint = "remove the lines above the header, or name its columns in `fields=[…]` or in the declaration"
            raise self.error(message, hint)

    def _skip_names(self, declared: list[str], data: bytes) -> None:
        """Unless the options say otherwise, a first row that has just the declared names is a header."""
        first = [folded(column[0].as_py()) for column in self.columns[self.first :] if len(column)]
        if self.file.header is None and all(declared) and first and sorted(first) == sorted(declared):
            self.file = replace(self.file, header=True)
            self.load(data)

    def _adopt(self, csv: CsvFile) -> None:
        self.csv, self.names, self.columns = csv, csv.names, csv.columns

    def _by_declared_names(self, data: bytes) -> bool:
        """Choose the columns by name, if the header has every name of the declaration."""
        file = replace(self.file, fields=tuple(filter(None, self.file.declared_names)))
        if not file.header or len(file.named_columns) < max(len(self.kinds), 1):
            return False
        try:
            csv = CsvFile(file, data, None)
        except DataError:
            return False
        if not set(map(folded, file.named_columns)) <= set(map(folded, csv.names[self.first :])):
            return False
        self.file = file
        self._adopt(csv)
        return True

    def where(self, row: int, column: int) -> str:
        return self.csv.where(row, column)

    def words(self, column: int, kind: t.Type) -> Array:
        return cell_words(self.columns[column], kind, self.entities, self.file.day_first)

    def weights(self) -> Array:
        return cell_weights(self.columns[0], self.entities)

    def hint(self, row: int) -> str:
        header = "add `header=true` if the first row names the columns; otherwise "
        return header * (row == 0 and not self.file.header) + super().hint(row)

    def converted(self, places: list[int], kinds: Sequence[t.Type]) -> list[Array]:
        """Blanks round a number are harmless, but they put those round the text beside it in doubt."""

        def padded(column: Any) -> Any:
            return pc.not_equal(column, pc.utf8_trim_whitespace(column))

        texts = [place for place, kind in zip(places, kinds) if kind.bit & TEXT]
        others = [place for place in places if place not in texts]
        if texts and any(pc.any(padded(self.columns[place][:100])).as_py() for place in others):
            for place in texts:
                if (flags := flags_of(padded(self.columns[place]))).any():
                    message = "the cells of this file have blanks around them, which would become part of this text"
                    hint = "remove the blanks around the separators"
                    raise self.error(f"{self.where(int(flags.argmax()), place)}: {message}", hint)
        return super().converted(places, kinds)


class _ParquetReader(_Reader):
    def load(self, data: bytes) -> None:
        from pyarrow import parquet

        try:
            table = parquet.ParquetFile(pa.BufferReader(data)).read()
        except (pa.ArrowException, OSError) as error:
            raise self.error(f"cannot read {self.file.path}: {error}", "write it again as Parquet") from None
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        self.names, self.columns = table.column_names, table.columns

    def places(self) -> list[int]:
        declared, places = self.file.declared_names, super().places()
        if self.file.keys is not None:
            return places
        if declared and set(declared) <= set(self.names):
            return [self.place_of(name or "") for name in declared]
        if len(places) != len(self.kinds):
            message = f"{self.file.path} has {plural(len(self.columns), 'column')}, not {self.first + len(self.kinds)}"
            raise self.error(message, f"choose from {', '.join(self.names[:20])} with `fields=[…]`")
        return places

    def where(self, row: int, column: int) -> str:
        return f"{self.file.path}, row {row + 1}, column `{self.names[column]}`"

    def words(self, column: int, kind: t.Type) -> Array:
        values = self.columns[column]
        if self.file.keys is not None and kind is t.STRING and not pa.types.is_nested(values.type):
            values = values.cast(pa.string())
        return typed_words(values, kind, self.entities)

    def weights(self) -> Array:
        return typed_weights(self.columns[0], self.entities)
