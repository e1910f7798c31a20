"""Which node of a run fills which cell of a layer's result, a matrix of [samples, columns] with all its outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pecten.batch.outputs import Output
from pecten.engine.database import Database, fact_text
from pecten.engine.storage.table import Table, distinct
from pecten.errors import DataError, Diagnostic
from pecten.graph.nodes import FALSE
from pecten.knowledge.knowledge import Knowledge
from pecten.runtime.jit import Array
from pecten.values.bulk import python_rows
from pecten.values.pool import Pool


class Columns(NamedTuple):
    """Where an output lies in the matrix, and its tuples if they were inferred."""

    start: int
    stop: int
    tuples: list[tuple[Any, ...]] | None = None
    chosen: Array | None = None  # If the result takes only some of those columns, or takes one twice.


class Cells(NamedTuple):
    """Root i fills the cell `[samples[i], columns[i]]`."""

    samples: Array
    columns: Array
    shape: tuple[int, int]


class Layout(NamedTuple):
    nodes: Array
    outputs: list[Columns]
    samples: Array | None = None  # The sample of each node, if the run is keyed by sample.
    cells: Cells | None = None  # Without them, node i fills column i.
    # For each mapped output of which the run has tuples: None, or a complaint if the mapping has none of them.
    mismatches: Mapping[str, Diagnostic | None] = {}


class Wanted(NamedTuple):
    """An output. If it has a mapping: the distinct tuples of that as words, and the place of each entry among them."""

    output: Output
    tuples: Array | None = None
    places: Array | None = None

    @classmethod
    def of(cls, knowledge: Knowledge, output: Output, pool: Pool) -> "Wanted":
        if output.tuples is None:
            return cls(output)
        mapped = knowledge.mapped_block(output.relation, list(output.tuples), "output mapping", pool)
        return cls(output, *distinct(mapped.columns))


def layout_for_every_sample(database: Database, outputs: Sequence[Wanted]) -> Layout:
    """For a run that had every fact which an input can give."""
    nodes, spans, width = [], [], 0
    for output, mapped, places in outputs:
        rows, own, tuples = database.tables[output.relation].columns, database.nodes_of(output.relation), None
        if mapped is None:
            tuples, columns = _inferred(database, output.relation, rows)
            nodes.append(own[np.argsort(columns)])
        else:
            found = _positions(rows, mapped)
            if len(own) and mapped.shape[1] and found.max() < 0:
                raise DataError(_mismatch("no input can derive", database, output.relation, mapped, rows))
            nodes.append(np.append(own, FALSE)[found[places]])
        spans.append(Columns(width, width + len(nodes[-1]), tuples))
        width += len(nodes[-1])
    return Layout(np.concatenate(nodes), spans)


def _mismatch(claim: str, database: Database, relation: str, mapped: Array, rows: Array) -> Diagnostic:
    kinds = database.plan.kinds[relation][relation in database.plan.keyed :]
    least = database.pool.order(list(rows), kinds, rows.shape[1])[0]
    named, derived = (fact_text(relation, row, kinds, database.pool) for row in (mapped[:, 0], rows[:, least]))
    message = f"{claim} any tuple of the output mapping of `{relation}`, such as `{named}`"
    hint = f"list the tuples that you want, such as `{derived}`; for n classes, write `range(n)`"
    return Diagnostic("bad-mapping", message, None, hint)


def layout_by_sample(database: Database, outputs: Sequence[Wanted]) -> Layout:
    """For a run that is keyed by sample."""
    pieces, spans, width = [], [], 0
    mismatches: dict[str, Diagnostic | None] = {}
    for output, mapped, places in outputs:
        rows = _rows_by_sample(database, output)
        samples, nodes = rows[0], rows[-1]
        if mapped is None or places is None:
            tuples, columns = _inferred(database, output.relation, rows[1:-1])
            spans.append(Columns(width, width + len(tuples), tuples))
        else:
            columns = _positions(mapped, rows[1:-1])
            named = columns >= 0
            if named.any():
                mismatches[output.relation] = None
            elif len(named) and mapped.shape[1]:
                claim = "no sample of this batch derives"
                mismatches[output.relation] = _mismatch(claim, database, output.relation, mapped, rows[1:-1])
            samples, columns, nodes = samples[named], columns[named], nodes[named]
            repeats = len(places) > mapped.shape[1]
            spans.append(Columns(width, width + mapped.shape[1], None, places if repeats else None))
        pieces.append((samples, columns + width, nodes))
        width = spans[-1].stop
    samples, columns, nodes = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces))
    return Layout(nodes, spans, samples, Cells(samples, columns, (database.samples, width)), mismatches)


def _rows_by_sample(database: Database, output: Output) -> Array:
    """The sample, the columns and the node of each row that an output reads. Each sample's rows lie together."""
    pieces = []
    for name in dict.fromkeys(output.relations):
        block = np.vstack([database.tables[name].columns, database.nodes_of(name)])
        if name not in database.plan.keyed:
            samples = np.repeat(np.arange(database.samples), block.shape[1])
            block = np.vstack([samples, np.tile(block, database.samples)])
        pieces.append(block[:, (np.array(output.by_sample) == name)[block[0]]] if output.by_sample else block)
    rows = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
    return rows.take(rows[0].argsort(kind="stable"), axis=1)


def _positions(rows: Array, wanted: Array) -> Array:
    """For each row of `wanted[arity, n]`, its place among the distinct `rows[arity, m]`, or -1."""
    table = Table(len(rows))
    table.add(rows)
    found = table.add(wanted)
    return np.where(found < rows.shape[1], found, -1)


def _inferred(database: Database, relation: str, columns: Array) -> tuple[list[tuple[Any, ...]], Array]:
    """The distinct tuples among `columns` in ascending order, and the place of each row among them."""
    kinds = database.plan.kinds[relation][relation in database.plan.keyed :]
    unique, places = distinct(columns)
    order = database.pool.order(list(unique), kinds, unique.shape[1])
    return list(python_rows(database.pool, unique[:, order], kinds, len(order))), np.argsort(order)[places]
