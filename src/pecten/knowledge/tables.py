"""Data frames, arrays and files as facts of a context."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pecten.compiler.program import Program
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import stacked
from pecten.errors import data_error, plural
from pecten.io import CSVFileOptions
from pecten.io.columns import typed_weights, typed_words
from pecten.io.frames import is_table, named_columns
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Provenance
from pecten.values import types as t
from pecten.values.python import BadValue

__all__ = ["is_table", "with_file", "with_table"]

TAG_NAMES = ("probability", "tag")


def with_table(
    knowledge: Knowledge,
    relation: str,
    table: Any,
    disjunctions: Iterable[Iterable[int]] | None,
    provenance: Provenance,
) -> Knowledge:
    """Columns go by name if the table has every declared name, and else by position."""
    reader = knowledge.reader(relation, provenance, lambda place: f"`{relation}`, row {place}")
    columns = named_columns(table)
    rows = len(columns[0][1]) if columns else 0
    if not rows:
        return knowledge
    if isinstance(table, np.ndarray) and t.TENSOR in knowledge.program.kinds_of(relation):
        return knowledge.with_rows(relation, list(table), disjunctions, provenance)
    declared = knowledge.program.symbols.relations[relation].field_names or (None,) * reader.arity
    places, tag = _places(relation, [name for name, _ in columns], declared, reader.tagged)
    knowledge = knowledge.pinned(relation, [_first(columns[place][1]) for place in places])
    kinds, entities = knowledge.program.kinds_of(relation), knowledge.entities()

    def converted(place: int, kind: t.Type | None) -> Any:
        name, column = columns[place]
        try:
            return typed_words(column, kind, entities) if kind else typed_weights(column, entities)
        except BadValue as error:
            message = f"{reader.where(error.place)}, column {f'`{name}`' if name else place + 1}: {error}"
            hint = f"the columns are ({', '.join(map(str, kinds))})" if kind else "a tag is a number"
            raise data_error("bad-fact", message, hint) from None

    block = FactBlock(relation, kinds, stacked(list(map(converted, places, kinds)), rows))
    if tag is not None and provenance.takes_objects:
        reader.add_tags(block, _values(columns[tag][1]))
    elif tag is not None:
        block.weights = converted(tag, None)
    groups = None if disjunctions is None else reader.groups([disjunctions], np.array([rows]))
    return knowledge.with_block(reader.finish(block, groups))


def _places(
    relation: str, names: list[str | None], declared: tuple[str | None, ...], tagged: bool
) -> tuple[list[int], int | None]:
    """The table's column for each of the relation's, and the one with the tags."""
    tag = next((place for place, name in enumerate(names) if name in TAG_NAMES and name not in declared), None)
    if len(names) == len(declared):
        tag = None
    if declared and all(name and names.count(name) == 1 for name in declared):
        places = [names.index(name) for name in declared]
        if tag is not None or not tagged or len(names) == len(declared):
            return places, tag
        if len(names) == len(declared) + 1 and 0 not in places:
            return places, 0
    elif len(names) == len(declared):
        return list(range(len(names))), None
    elif len(names) == len(declared) + 1 and (tagged or tag is not None):
        return [place for place in range(len(names)) if place != (tag or 0)], tag or 0
    message = f"`{relation}` has {plural(len(declared), 'column')}, but the table has {len(names)}"
    hint = "pass only the relation's columns" + ", with tags first or in a column called `probability`" * tagged
    raise data_error("bad-fact", message, hint)


def _values(column: Any) -> list[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()


def _first(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        return column[:1].astype(f"{column.dtype.kind}8[us]").item()
    return _values(column[:1])[0]


def with_file(knowledge: Knowledge, relation: str, load_csv: str | os.PathLike[str] | CSVFileOptions) -> Knowledge:
    """As `@file` does: the file is read by each run."""
    if not isinstance(load_csv, str | os.PathLike | CSVFileOptions):
        raise data_error("bad-table", f"cannot load {repr(load_csv)[:60]}", "give a path or a `CSVFileOptions`")
    options = load_csv if isinstance(load_csv, CSVFileOptions) else CSVFileOptions(load_csv)
    symbols = knowledge.program.symbols.copy()
    names = symbols.relations[relation].field_names or ()
    symbols.input_files[relation] = replace(options.checked(), declared_names=names)
    return replace(knowledge, program=Program(symbols, knowledge.program.clauses))
