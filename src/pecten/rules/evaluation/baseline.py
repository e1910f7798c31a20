"""The baseline that knows no rules: it ranks each entity by how often it is an answer of the query's relation."""

from typing import NamedTuple

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.ranking.queries import QueryBatch
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import ranges


class Ranks(NamedTuple):
    """For each held-out answer: the candidates above it, and those that tie with it, itself included."""

    better: Array
    tied: Array


def ranks_by_frequency(graph: KnowledgeGraph, batches: list[QueryBatch]) -> list[Ranks]:
    """The filtered ranks for each batch."""
    found: dict[int, Ranks] = {}
    for label in {batch.label for batch in batches}:
        frequencies, edges = graph.fan_out(label ^ 1).astype(np.int64), graph.edges_with(label)
        ordered = np.sort(frequencies)
        for number, batch in enumerate(batches):
            if batch.label == label:
                found[number] = _ranks(batch, frequencies, ordered, *edges)
    return [found[number] for number in range(len(batches))]


def _ranks(batch: QueryBatch, frequencies: Array, ordered: Array, entities: Array, targets: Array) -> Ranks:
    size, span, owners = len(frequencies), ordered[-1] + 2, batch.owners()
    low, high = (np.searchsorted(entities, batch.entities, side) for side in ("left", "right"))
    known = np.arange(len(low)).repeat(high - low) * size + targets[ranges(low, high)]
    queries, answers = np.divmod(np.union1d(known, owners * size + batch.held_out), size)
    filtered, own = np.sort(queries * span + frequencies[answers]), frequencies[batch.held_out]

    def rivals_from(least: Array) -> Array:
        dropped = np.searchsorted(filtered, (owners + 1) * span) - np.searchsorted(filtered, owners * span + least)
        return size - np.searchsorted(ordered, least) - dropped

    return Ranks(rivals_from(own + 1), rivals_from(own) - rivals_from(own + 1) + 1)
