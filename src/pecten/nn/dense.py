"""The relations of a run that is keyed by sample, as one matrix of [samples, columns]."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pecten.context.results.relation import with_ids
from pecten.engine.database import Database
from pecten.engine.storage.table import distinct
from pecten.knowledge.knowledge import Knowledge
from pecten.nn.outputs import Columns, Output, inferred, positions
from pecten.provenance.base import Evaluation
from pecten.runtime.jit import Array
from pecten.values.pool import Pool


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


class DenseOutputs:
    """The matrix has the tags of `nodes[roots]` in its `cells`."""

    def __init__(self, database: Database, outputs: Sequence[Wanted]) -> None:
        self._database, self._outputs = database, outputs
        self._found = [_rows(database, output) for output in outputs]
        self.samples, self.nodes = (np.concatenate([rows[part] for rows in self._found]) for part in (0, 2))

    def evaluate(self, gradient: bool, log: bool) -> Evaluation:
        sparse = self._database.answer(self.nodes, gradient, log, self.samples)
        self.lay_out(sparse.kept[0])
        return self._dense(sparse, log)

    def lay_out(self, kept: Array) -> None:
        """An output without a mapping gets a column for each tuple that has a `kept` node."""
        database, outputs, found = self._database, self._outputs, self._found
        self.layout: list[Columns] = []
        roots, rows, columns = [], [], []
        first = width = 0
        for (output, distinct_tuples, wanted), (samples, tuples, nodes) in zip(outputs, found):
            chosen, listed = np.arange(len(nodes)), None
            if wanted is None:
                chosen = np.flatnonzero(kept[first : first + len(nodes)])
                listed, tuples = inferred(database, output.relation, tuples[:, chosen])
            self.layout.append(Columns(width, width + len(output.tuples or listed or ()), listed))
            if distinct_tuples is not None and len(output.tuples or ()) > distinct_tuples.shape[1]:
                self.layout[-1].chosen = wanted  # The mapping names a tuple twice.
            roots.append(first + chosen)
            rows.append(samples[chosen])
            columns.append(width + tuples)
            first, width = first + len(nodes), self.layout[-1].stop
        self.roots, self.cells = np.concatenate(roots), (np.concatenate(rows), np.concatenate(columns))
        self.shape = (database.samples, width)

    def with_weights(self, weights: Array, log: bool) -> Evaluation:
        """The same cells, with gradients, under other weights for the run's inputs."""
        evaluator, _ = self._database.prepare(self.nodes, self.samples)
        return self._dense(evaluator(weights[None], True, log), log)

    def _dense(self, sparse: Evaluation, log: bool) -> Evaluation:
        provenance, roots, cells, direct = self._database.provenance, self.roots, self.cells, sparse.backward
        kept = np.zeros(self.shape, np.bool_)
        kept[cells] = sparse.kept[0, roots]
        if provenance.takes_objects:
            objects = np.full(self.shape, None, object)
            objects[cells] = np.fromiter(provenance.recover(sparse.values[0, roots]), object, len(roots))
            objects[~kept] = None
            return Evaluation(objects, kept)
        values = np.full(self.shape, -np.inf if log else provenance.zero)
        values[cells] = sparse.values[0, roots]
        proofs: Any = None
        if sparse.proofs:
            proofs = [[[] for _ in range(self.shape[1])] for _ in range(self.shape[0])]
            for root, sample, column in zip(roots, *cells):
                proofs[sample][column] = with_ids(sparse.proofs[0][root], self._database.recording.inputs)
        size = sparse.values.shape[1]
        backward = direct and (lambda seeds: direct(np.bincount(roots, seeds[cells], size).astype(float)[None]))
        return Evaluation(values, kept, backward, sparse.method, proofs)


def _rows(database: Database, wanted: Wanted) -> tuple[Array, Array, Array]:
    """(sample, tuple, node) of each row that an output reads, by sample, so that each sample's graph is together.

    If it has a mapping, a tuple is given as its column, and other rows are left out.
    """
    output, pieces = wanted.output, []
    for name in dict.fromkeys(output.relations):
        block = np.vstack([database.tables[name].columns, database.nodes_of(name)])
        if name not in database.plan.keyed:
            samples = np.repeat(np.arange(database.samples), block.shape[1])
            block = np.vstack([samples, np.tile(block, database.samples)])
        pieces.append(block[:, (np.array(output.by_sample) == name)[block[0]]] if output.by_sample else block)
    rows = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
    rows = rows.take(rows[0].argsort(kind="stable"), axis=1)
    if wanted.tuples is None:
        return rows[0], rows[1:-1], rows[-1]
    columns = positions(wanted.tuples, rows[1:-1])
    named = columns >= 0
    return rows[0][named], columns[named], rows[-1][named]
