"""The best new facts of a whole graph.

There is a query for each entity and relation, far too many to ask in a large graph. So each relation's queries are
asked in order of promise, in rounds that double in size. The *bar* is the score that a fact needs to be among the best
so far. A relation drops out after a round in which nothing came near the bar.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pecten.rules.grounding import NONE
from pecten.rules.prediction.scores import turned
from pecten.rules.ranking.queries import QUERIES_PER_TASK, QueryBatch
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ranking.reranking import SHORTLIST
from pecten.rules.ranking.screening import promise_of
from pecten.rules.tasks import Workers, results_of
from pecten.runtime.jit import Array

_EFFORT = 3000
_FIRST_ROUND = 64
_MARGIN = 1.1  # The final scores may differ a little from those of the search, so it finds this much more.
_NEAR = 0.8  # Of the bar's odds.
_ALWAYS_ASKED = 30_000  # No relation drops out of a graph that has no more queries than this.


class Found(NamedTuple):
    """Rows of (entity, label, candidate), and their scores."""

    rows: Array
    scores: Array


@dataclass(frozen=True)
class _Order:
    """A task: the entities in order of promise."""

    label: int

    def run(self, ranker: Ranker) -> Array:
        return np.argsort(-promise_of(ranker, self.label, _EFFORT), kind="stable").astype(np.int32)


@dataclass(frozen=True)
class _Ask:
    """A task: the `most` best candidates that reach `bar`, the best score, and whether any rule was skipped."""

    label: int
    entities: Array
    bar: float
    most: int

    def run(self, ranker: Ranker) -> tuple[Found, float, bool]:
        uses, entities, top = ranker.uses(self.label, self.entities), self.entities, min(SHORTLIST, self.most)
        parts, best, bar, was_cut = list[Found](), 0.0, self.bar, False
        while len(entities):
            answers = ranker.answer(QueryBatch.open(self.label, entities, top), uses)
            was_cut |= bool(answers.was_cut.any())
            if answers.scores.size >= self.most:  # These alone would fill the result.
                bar = max(bar, np.partition(answers.scores, -self.most, axis=None)[-self.most])
            is_good = (answers.scores >= bar) & (answers.scores > 0) & (answers.top != NONE)
            has_more = is_good[:, -1] & (top < min(self.most, ranker.graph.size))
            query, place = np.nonzero(is_good & ~has_more[:, None])
            rows = np.stack([entities[query], np.full(len(query), self.label), answers.top[query, place]], 1)
            parts.append(Found(rows, answers.scores[query, place]))
            entities, top, best = entities[has_more], min(8 * top, self.most), max(best, answers.scores.max())
        return _best_of(parts, self.most), best, was_cut


def _best_of(parts: list[Found], most: int) -> Found:
    rows, scores = map(np.concatenate, zip(*parts))
    order = np.argsort(-scores, kind="stable")[:most]
    return Found(rows[order], scores[order])


def search(ranker: Ranker, top: int, min_score: float, exhaustive: bool, workers: Workers) -> tuple[Array, str]:
    """New triples among which are the `top` best that reach `min_score`, and a note if some may be missing."""
    most, min_score = int(_MARGIN * top), min_score / _MARGIN
    graph = ranker.graph
    labels = [ranker.scoring_label(label) for label in range(0, graph.labels, 2) if len(ranker.rules_of(label))]
    total = graph.size * len(labels)
    asks_all = exhaustive or total <= _ALWAYS_ASKED
    if asks_all:
        orders = dict.fromkeys(labels, np.arange(graph.size, dtype=np.int32))
    else:
        orders = dict(zip(labels, results_of(list(map(_Order, labels)), ranker, "Screening", workers)))
    found, bar, asked = Found(np.zeros((0, 3), np.int64), np.zeros(0)), min_score, 0
    start, stop, was_cut = 0, _FIRST_ROUND, False
    while labels and start < graph.size:
        tasks = [
            _Ask(label, orders[label][at : min(stop, at + QUERIES_PER_TASK)], bar, most)
            for label in labels
            for at in range(start, min(stop, graph.size), QUERIES_PER_TASK)
        ]
        parts, bests, cuts = zip(*results_of(tasks, ranker, f"Completing, {asked:,} queries so far", workers))
        found, asked = _best_of([found, *parts], most), asked + sum(len(task.entities) for task in tasks)
        was_cut |= any(cuts)
        if len(found.scores) == most:
            bar = max(bar, found.scores[-1])
        if not asks_all:
            near = _NEAR * bar / (1 - bar + _NEAR * bar)
            labels = sorted({task.label for task, best in zip(tasks, bests) if best > 0 and best >= near})
        start, stop = stop, 2 * stop
    shortcuts = [f"asked the {asked:,} most promising of {total:,} queries"] if asked < total else []
    shortcuts += ["skipped some rules at hubs"] if was_cut else []
    note = f"The search {' and '.join(shortcuts)}, so a few facts may be missing." if shortcuts else ""
    return turned(found.rows, found.rows[:, 1] & 1 == 1), note
