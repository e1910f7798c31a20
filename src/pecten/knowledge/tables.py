"""Data frames, arrays and files as facts of a context."""

import datetime as dt
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pecten.compiler.program import Program
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import stacked
from pecten.errors import data_error
from pecten.io import CSVFileOptions
from pecten.io.columns import typed_weights, typed_words
from pecten.io.frames import is_table, python_table
from pecten.io.matching import is_number, match_columns, spare_first_column
from pecten.io.source import SourceTable, python_values
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Provenance
from pecten.values import types as t
from pecten.values.python import BadValue

__all__ = ["files_hold_tags", "is_table", "with_file", "with_table"]


def with_table(
    knowledge: Knowledge,
    relation: str,
    table: Any,
    disjunctions: Iterable[Iterable[int]] | None,
    provenance: Provenance,
    is_named: bool = True,
) -> Knowledge:
    """Add the rows of a data frame or an array. `io.matching` says which column is which.

    `is_named` says whether the user chose the provenance, and so expects to give tags.
    """
    reader = knowledge.reader(relation, provenance, lambda place: f"`{relation}`, row {place}")
    if isinstance(table, np.ndarray) and t.TENSOR in knowledge.program.kinds_of(relation):
        return knowledge.with_rows(relation, list(table), disjunctions, provenance)
    source = python_table(table, f"`{relation}`", first_row=0)
    if not source.rows:
        return knowledge
    declared = knowledge.program.symbols.relations[relation].field_names or (None,) * reader.arity
    advice = "pass only the relation's columns"
    if reader.tagged:
        advice += ", with tags first or in a column called `probability`"
    has_tags = True if reader.tagged and _starts_with_tags(source, declared, provenance, is_named) else None
    places, tag = match_columns(source, declared, has_tags, advice, provenance.takes_objects)
    knowledge = knowledge.pinned(relation, [source.first_value(place) for place in places])
    kinds, entities = knowledge.program.kinds_of(relation), knowledge.entities()

    def converted(place: int, kind: t.Type | None) -> Any:
        column = source.columns[place]
        try:
            return typed_words(column, kind, entities) if kind else typed_weights(column, entities)
        except BadValue as error:
            hint = f"the columns are ({', '.join(map(str, kinds))})" if kind else "a tag is a number"
            raise data_error("bad-fact", f"{source.where(error.place, place)}: {error}", error.hint or hint) from None

    block = FactBlock(relation, kinds, stacked(list(map(converted, places, kinds)), source.rows))
    if tag is not None and provenance.takes_objects:
        block, _ = reader.with_tags(block, python_values(source.columns[tag]))
    elif tag is not None:
        block = replace(block, weights=converted(tag, None))
    groups = None if disjunctions is None else reader.groups([disjunctions], np.array([source.rows]))
    return knowledge.with_block(reader.finish(block, groups))


def _starts_with_tags(
    source: SourceTable, declared: tuple[str | None, ...], provenance: Provenance, is_named: bool
) -> bool:
    """A spare first column holds tags, unless it plainly holds something else: words, dates or large integers."""
    spare = spare_first_column(source, declared)
    if spare is None:
        return False
    value = source.first_value(spare)
    if not is_named:  # Then it must plainly hold probabilities.
        return all(isinstance(each, float) and 0 <= each <= 1 for each in python_values(source.columns[spare][:1000]))
    if provenance.takes_objects:
        return True
    if isinstance(value, int) and provenance.probabilistic:
        return set(python_values(source.columns[spare][:1000])) <= {0, 1}
    return is_number(value) if isinstance(value, str) else not isinstance(value, dt.date)


def with_file(knowledge: Knowledge, relation: str, load_csv: str | os.PathLike[str] | CSVFileOptions) -> Knowledge:
    """As `@file` does: the file is read by each run."""
    if not isinstance(load_csv, str | os.PathLike | CSVFileOptions):
        raise data_error("bad-table", f"cannot load {repr(load_csv)[:60]}", "give a path or a `CSVFileOptions`")
    options = load_csv if isinstance(load_csv, CSVFileOptions) else CSVFileOptions(load_csv)
    symbols = knowledge.program.symbols.copy()
    names = symbols.relations[relation].field_names or ()
    symbols.input_files[relation] = replace(options.checked(), declared_names=names)
    return replace(knowledge, program=Program(symbols, knowledge.program.clauses))


def files_hold_tags(knowledge: Knowledge) -> bool:
    """Whether an input file has a column of tags now. Only the start of each is read."""
    program = knowledge.program
    if not program.symbols.input_files:
        return False
    from pecten.io.tables import holds_tags

    entities = knowledge.entities(knowledge.pool.fork())
    return any(holds_tags(file, program.kinds_of(name), entities) for name, file in program.symbols.input_files.items())
