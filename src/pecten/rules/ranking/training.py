"""Training the learned rule weights on validation queries."""

import time
from dataclasses import dataclass

import numpy as np

from pecten.rules.ranking import learned
from pecten.rules.ranking.learned import PARAMETERS, SHORTLIST, Evidence, Workspace
from pecten.rules.ranking.ranker import Queries, Ranker
from pecten.rules.scoring import Fitted
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

EPOCHS = 16
_STEPS_PER_EPOCH = 12
_RATE, _OFFSET_RATE, _OFFSET_DECAY = 0.06, 0.006, 0.8
# A Gaussian prior's precision: the shared parameters about their first values, and each relation's about those.
_SHARED_PRECISION, _OWN_PRECISION = 1.0, 4.0


@dataclass(frozen=True)
class Lesson:
    label: int
    evidence: Evidence
    targets: Array


@dataclass(frozen=True)
class Gather:
    """A task: the shortlists of a batch of queries, with their answers marked."""

    queries: Queries

    def run(self, ranker: Ranker) -> Lesson:
        queries = self.queries
        out, lists = ranker.shortlists(queries, ranker.uses(queries.label, queries.entities))
        return Lesson(queries.label, lists.evidence, (queries.is_held_out(out.top) & lists.listed).astype(np.int8))


def train_weights(lessons: list[Lesson], labels: int, rules: int, deadline: float, seed: int) -> Fitted:
    """Adam on shared parameters plus each label's own departure from them. Past `deadline`, no new epoch starts."""
    random, work = np.random.default_rng(seed), Workspace.empty()
    start, offsets = learned.initial_parameters(), np.zeros(2 * rules, np.float32)
    departures, means, squares = np.zeros((3, labels + 1, PARAMETERS))
    precisions = np.append(np.full(labels, _OWN_PRECISION), _SHARED_PRECISION)[:, None] / _STEPS_PER_EPOCH
    answered = [np.flatnonzero(lesson.targets.any(1)) for lesson in lessons]
    logits = np.zeros((max((len(lesson.targets) for lesson in lessons), default=0), SHORTLIST))
    with Progress("Learning weights", total=EPOCHS) as progress:
        for epoch in range(EPOCHS):
            if epoch and time.monotonic() > deadline:
                break
            offsets *= _OFFSET_DECAY
            turns = [random.integers(_STEPS_PER_EPOCH, size=len(each)) for each in answered]
            for turn in range(_STEPS_PER_EPOCH):
                rows, gradient = start + departures[-1] + departures, np.zeros_like(departures)
                for lesson, queries, when in zip(lessons, answered, turns):
                    arguments = (rows[lesson.label], offsets, _OFFSET_RATE, work, logits, gradient[lesson.label])
                    learned.evaluate(lesson.evidence, lesson.targets, queries[when == turn], *arguments)
                gradient[-1] = gradient.sum(0)
                gradient += precisions * departures
                step = epoch * _STEPS_PER_EPOCH + turn + 1
                means += 0.2 * (gradient - means)
                squares += 0.02 * (gradient**2 - squares)
                rate = _RATE * (1 - step / (EPOCHS * _STEPS_PER_EPOCH + 1))
                departures -= rate * means / (1 - 0.8**step) / (np.sqrt(squares / (1 - 0.98**step)) + 0.1)
            progress.update(epoch + 1)
    parameters = start + departures[-1] + np.append(departures[:-1], np.zeros((1, PARAMETERS)), 0)
    return Fitted(parameters=parameters, offsets=offsets.reshape(-1, 2))
