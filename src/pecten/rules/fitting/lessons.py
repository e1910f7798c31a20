"""The queries that the rerankers learn from.

A validation set is seldom enough. So parts of the training triples are held out in turn, and the rules are mined again
without each. Merely hiding a fact from the rules that it helped to choose would teach too much trust in them.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pecten.rules.evaluation.holding_out import FIRST_SPARE_PART, Folds
from pecten.rules.evaluation.splits import Split
from pecten.rules.fitting.choices import warn_if_out_of_time
from pecten.rules.fitting.training import GatherLesson, Lesson, train_reranker
from pecten.rules.models import CONSTANT_CHANNELS, Reranker
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ranking.reranking import Shortlists
from pecten.rules.scoring import Fitted
from pecten.rules.tasks import Workers
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

_MOST_QUERIES, _MOST_INDUCTIVE_QUERIES = 45_000, 10_000
_MOST_FOLDS = 4
# No further part is held out once the queries so far have this much evidence. One that ran into the limit on steps
# counts for more.
_ENOUGH_CELLS, _CELLS_PER_CUT = 14_000_000, 1000


class FitBudget(NamedTuple):
    """Where the work runs, until when, and its seed."""

    workers: Workers
    deadline: float
    seed: int

    def part(self, share: float) -> "FitBudget":
        """With that share of the time that is left."""
        now = time.monotonic()
        return self._replace(deadline=now + share * (self.deadline - now))


def learn_rerankers(ranker: Ranker, split: Split, folds: Folds, used: Array, budget: FitBudget) -> Fitted:
    """The reranker, and if some rules have constants the one for other entities too. `used` masks their inputs."""
    # With a reranker in place, the shortlists have the candidates that they will have later.
    start, gathering = replace(ranker.fitted, reranker=Reranker.initial()), budget.part(0.6)
    lessons, inductive = list[Lesson](), list[Lesson]()

    def gather(ranker: Ranker, split: Split) -> None:
        ranker = ranker.changed(fitted=start)
        lessons.extend(_gathered(ranker, split, _MOST_QUERIES - _size(lessons), gathering))
        wanted = _MOST_INDUCTIVE_QUERIES - _size(inductive)
        if wanted > 0 and (general := ranker.without_constants()) is not None:
            inductive.extend(_gathered(general, split, wanted, gathering))

    gather(ranker, split)
    for part in range(FIRST_SPARE_PART, FIRST_SPARE_PART + _MOST_FOLDS):
        if not folds.can_mine_again() or _is_enough(lessons) or time.monotonic() > gathering.deadline:
            break
        if folds.has(part):
            fold = folds.without(part)
            gather(Ranker(fold.rules, fold.graph), Split.of(fold.graph, fold.held_out, "held-out"))
    labels = 2 * len(ranker.rules.relations)
    fitted = replace(start, reranker=_trained(lessons, labels, used, budget.part(0.6)))
    if not inductive:
        return fitted
    used = used.copy()
    used[CONSTANT_CHANNELS] = 0
    return replace(fitted, inductive_reranker=_trained(inductive, labels, used, budget.part(0.5)))


def _size(lessons: list[Lesson]) -> int:
    return sum(len(each.targets) for each in lessons)


def _is_enough(lessons: list[Lesson]) -> bool:
    cells = sum(len(each.lists.cells) + _CELLS_PER_CUT * each.cuts for each in lessons)
    return cells >= _ENOUGH_CELLS or _size(lessons) >= 0.8 * _MOST_QUERIES


def _gathered(ranker: Ranker, split: Split, most: int, budget: FitBudget) -> list[Lesson]:
    tasks, found = list(map(GatherLesson, split.sample(most, budget.seed)[0])), dict[int, Lesson]()
    with Progress("Applying rules", total=len(tasks)) as progress:
        budget.workers.run(tasks, ranker, found, progress.update, budget.deadline)
    warn_if_out_of_time(len(found), len(tasks), "batches of queries")
    return [found[number] for number in sorted(found)]


def _trained(lessons: list[Lesson], labels: int, used: Array, budget: FitBudget) -> Reranker:
    """This empties `lessons`, so that their memory is not held twice."""
    if not lessons:
        return replace(Reranker.initial(), used=used)
    lesson = Lesson(
        Shortlists.joined([each.lists for each in lessons]), np.concatenate([each.targets for each in lessons])
    )
    lessons.clear()
    return train_reranker(lesson, labels, used, budget.deadline, budget.seed)
