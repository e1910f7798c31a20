"""Queries as users draw them: any entity with any relation, whether or not the graph lacks an answer to it.

Held-out triples alone would show only queries that do lack one. There are too many of the others to ask them all, so
they are sampled, the promising ones most often, and each stands for those that were passed over.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pecten.rules.evaluation.splits import Split
from pecten.rules.ranking.queries import QUERIES_PER_TASK, QueryBatch
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ranking.screening import promise_of
from pecten.rules.tasks import Workers, results_of
from pecten.runtime.jit import Array

_EFFORT = 500
_FEWEST_FOR_A_LABEL = 12
_LEAST_PROMISE = 0.001


class WeightedQueries(NamedTuple):
    """A batch, and how many queries each of its own stands for."""

    queries: QueryBatch
    weights: Array


@dataclass(frozen=True)
class _Draw:
    """A task: about `count` entities that are not `answered`, and the inverse of each one's chance."""

    label: int
    answered: Array
    count: float
    seed: int

    def run(self, ranker: Ranker) -> tuple[Array, Array]:
        sizes = promise_of(ranker, self.label, _EFFORT) + _LEAST_PROMISE
        sizes[self.answered] = 0
        chances = np.minimum(1, self.count * sizes / max(sizes.sum(), _LEAST_PROMISE))
        drawn = np.flatnonzero(np.random.default_rng([self.seed, self.label]).random(len(sizes)) < chances)
        return drawn, 1 / chances[drawn]


def unanswered_queries(ranker: Ranker, split: Split, count: int, seed: int, workers: Workers) -> list[WeightedQueries]:
    """A sample of about `count` of the queries to which `split` has no answer."""
    graph, answered = ranker.graph, dict[int, list[Array]]()
    for batch in split.batches:
        answered.setdefault(batch.label, []).append(batch.entities)
    sizes = graph.label_sizes[: 2 * len(ranker.rules.relations)] ** 0.75
    tasks = []
    for label in np.flatnonzero(sizes).tolist():
        entities = np.concatenate([np.zeros(0, np.int64), *answered.get(label, [])])
        tasks.append(_Draw(label, entities, max(_FEWEST_FOR_A_LABEL, count * sizes[label] / sizes.sum()), seed))
    batches = []
    for task, (entities, weights) in zip(tasks, results_of(tasks, ranker, "Drawing queries", workers)):
        for at in range(0, len(entities), QUERIES_PER_TASK):
            part = slice(at, at + QUERIES_PER_TASK)
            queries = QueryBatch.with_answers(graph, task.label, entities[part], split.known)
            batches.append(WeightedQueries(queries, weights[part]))
    return batches
