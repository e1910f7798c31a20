"""Queries in batches of one label."""

from dataclasses import dataclass

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.ranking.answering import QueryArrays
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import ranges, run_starts

QUERIES_PER_TASK = 256


def batches_by_label(labels: Array, size: int = QUERIES_PER_TASK) -> list[Array]:
    """The places of `labels`, in batches that each have one label, the largest first."""
    order, batches = np.argsort(labels, kind="stable"), []
    for places in np.split(order, run_starts(labels[order])[1:]) if len(order) else ():
        batches += np.array_split(places, -(-len(places) // size))
    return sorted(batches, key=lambda places: -len(places))


@dataclass(frozen=True)
class QueryBatch:
    """Queries (entity, label, ?). Query i has the answers `held_out[starts[i]:starts[i + 1]]`.

    With `hides`, each query has one answer, which is a known fact, and is asked as if that fact were missing.
    """

    label: int
    entities: Array
    starts: Array
    held_out: Array
    top: int = 0
    hides: bool = False

    @staticmethod
    def open(label: int, entities: Array, top: int) -> "QueryBatch":
        """Queries without answers."""
        return QueryBatch(label, entities, np.zeros(len(entities) + 1, np.int64), np.zeros(0, np.int64), top)

    @staticmethod
    def hiding(label: int, entities: Array, answers: Array) -> "QueryBatch":
        """A query for each known fact (entity, label, answer)."""
        return QueryBatch(label, entities, np.arange(len(entities) + 1), answers, hides=True)

    @staticmethod
    def with_answers(graph: KnowledgeGraph, label: int, entities: Array, known: Array) -> "QueryBatch":
        """Queries with their answers among the sorted keys `known`."""
        low, high = (np.searchsorted(known, graph.key(entities, label, end)) for end in (0, graph.size))
        return QueryBatch(label, entities, np.append(0, np.cumsum(high - low)), known[ranges(low, high)] % graph.size)

    @staticmethod
    def batches(graph: KnowledgeGraph, asked: Array, known: Array) -> list["QueryBatch"]:
        """The distinct queries behind the keys `asked`, each with its answers among the sorted keys `known`."""
        entities, labels = np.divmod(np.unique(asked // graph.size), graph.labels)
        return [
            QueryBatch.with_answers(graph, int(labels[places[0]]), entities[places], known)
            for places in batches_by_label(labels)
        ]

    def arrays(self) -> QueryArrays:
        """The queries as kernels see them."""
        hidden = self.held_out if self.hides else np.full(len(self.entities), NONE)
        columns = (self.entities, self.starts, self.held_out, hidden)
        return QueryArrays(*(np.ascontiguousarray(column, np.int64) for column in columns))

    def owners(self) -> Array:
        """The query of each held-out answer."""
        return np.repeat(np.arange(len(self.entities)), np.diff(self.starts))

    def keys(self, graph: KnowledgeGraph) -> Array:
        """The graph's key for each held-out answer."""
        return graph.key(self.entities[self.owners()], self.label, self.held_out)

    def is_held_out(self, candidates: Array) -> Array:
        """For a matrix with a row for each query."""
        span = int(max(candidates.max(initial=0), self.held_out.max(initial=0))) + 2
        return np.isin(np.arange(len(candidates))[:, None] * span + candidates, self.owners() * span + self.held_out)
