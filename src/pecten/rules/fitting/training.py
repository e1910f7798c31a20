"""Training the learned rule weights on validation queries."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pecten.rules.ranking import learned
from pecten.rules.ranking.learned import PARAMETERS, SHORTLIST, Evidence, Workspace
from pecten.rules.ranking.ranker import Queries, Ranker
from pecten.rules.scoring import Fitted
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.runtime.threads import in_threads, thread_count

EPOCHS = 16
_STEPS_PER_EPOCH = 12
_WORTH_THREADS = 1_000_000  # Cells of evidence.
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


class _Share:
    """One thread's lessons. It has all those of a relation, which share their rules' offsets and nothing else."""

    def __init__(self) -> None:
        self.lessons: dict[int, Lesson] = {}
        self.cells, self.work = 0, Workspace.empty()

    @cached_property
    def logits(self) -> Array:
        return np.zeros((max((len(lesson.targets) for lesson in self.lessons.values()), default=0), SHORTLIST))


def _shares(lessons: list[Lesson]) -> list[_Share]:
    sizes = Counter[int]()
    for lesson in lessons:
        sizes[lesson.label >> 1] += len(lesson.evidence.cells)
    shares, owners = [_Share() for _ in range(thread_count() if sizes.total() > _WORTH_THREADS else 1)], {}
    for relation, size in sizes.most_common():
        owners[relation] = min(shares, key=lambda share: share.cells)
        owners[relation].cells += size
    for number, lesson in enumerate(lessons):
        owners[lesson.label >> 1].lessons[number] = lesson
    return shares


def _gradient(shares: list[_Share], queries: list[Array], rows: Array, offsets: Array) -> Array:
    """The gradient by `rows` on these `queries` of each lesson. The `offsets` descend on the way."""
    gradient = np.zeros_like(rows)

    def add(share: _Share, _: Array) -> None:
        for number, lesson in share.lessons.items():
            if len(queries[number]):
                arguments = (
                    rows[lesson.label],
                    offsets,
                    _OFFSET_RATE,
                    share.work,
                    share.logits,
                    gradient[lesson.label],
                )
                learned.evaluate(lesson.evidence, lesson.targets, queries[number], *arguments)

    in_threads(add, shares, brief=True)
    return gradient


def train_weights(lessons: list[Lesson], labels: int, rules: int, deadline: float, seed: int) -> Fitted:
    """Adam on shared parameters plus each label's own departure from them. Past `deadline`, no new epoch starts."""
    random, shares = np.random.default_rng(seed), _shares(lessons)
    start, offsets = learned.initial_parameters(), np.zeros(2 * rules, np.float32)
    departures, means, squares = np.zeros((3, labels + 1, PARAMETERS))
    precisions = np.append(np.full(labels, _OWN_PRECISION), _SHARED_PRECISION)[:, None] / _STEPS_PER_EPOCH
    answered = [np.flatnonzero(lesson.targets.any(1)) for lesson in lessons]
    with Progress("Learning weights", total=EPOCHS) as progress:
        for epoch in range(EPOCHS):
            if epoch and time.monotonic() > deadline:
                break
            offsets *= _OFFSET_DECAY
            turns = [random.integers(_STEPS_PER_EPOCH, size=len(each)) for each in answered]
            for turn in range(_STEPS_PER_EPOCH):
                queries = [each[when == turn] for each, when in zip(answered, turns)]
                gradient = _gradient(shares, queries, start + departures[-1] + departures, offsets)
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
