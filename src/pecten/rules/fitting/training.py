"""Training the reranker, on held-out queries."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pecten.rules.fitting.adam import Adam
from pecten.rules.models import BIASES, HIDDEN, INPUTS, PARAMETERS, Reranker
from pecten.rules.ranking.queries import QueryBatch
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ranking.reranking import RerankerPass, Shortlists, softmax
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

_BATCH = 128
_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 10, 60, 3000
_RATES = (0.02, 0.02, 0.02, 0.015)
# A Gaussian prior's precision: the shared parameters about their first values, each label's about those, and the
# hidden layer's about zero.
_SHARED_PRECISION, _OWN_PRECISION, _BIAS_PRECISION, _LAYER_PRECISION = 3.0, 30.0, 3.0, 3.0


class Lesson(NamedTuple):
    """Shortlists with their answers marked."""

    lists: Shortlists
    targets: Array
    cuts: int = 0  # The queries that ran into the limit on steps.


@dataclass(frozen=True)
class GatherLesson:
    """A task: the `Lesson` of a batch of queries."""

    queries: QueryBatch

    def run(self, ranker: Ranker) -> Lesson:
        """Apply the rules, and describe each query's best candidates."""
        queries = self.queries
        raw, lists = ranker.shortlists(queries, ranker.uses(queries.label, queries.entities))
        return Lesson(lists, queries.is_held_out(raw.top) & lists.listed, int(raw.was_cut.sum()))


def loss_gradient(logits: Array, listed: Array, targets: Array) -> Array:
    """By the logits, of the cross-entropy in which each target competes with the candidates that are no targets."""
    shares = softmax(logits, listed)
    rivals = (shares * ~targets).sum(1, keepdims=True)
    inverses = targets / (shares + rivals + 1e-300)
    return np.where(targets, -rivals * inverses, shares * inverses.sum(1, keepdims=True)).astype(np.float32)


def train_reranker(lesson: Lesson, labels: int, used: Array, deadline: float, seed: int) -> Reranker:
    """Adam on shared parameters plus each label's own departure from them. `used` masks the inputs."""
    random, initial = np.random.default_rng(seed), Reranker.initial().rows.astype(np.float32)
    answered = np.flatnonzero(lesson.targets.any(1))
    own, shared = np.zeros((labels + 1, PARAMETERS), np.float32), np.zeros(PARAMETERS, np.float32)
    layer, output = 0.15 * random.standard_normal((INPUTS, HIDDEN), np.float32), np.zeros(HIDDEN, np.float32)
    parameters = [own, shared, layer, output]
    own_precisions = np.where(np.arange(PARAMETERS) < BIASES, _OWN_PRECISION, _BIAS_PRECISION).astype(np.float32)
    precisions: list[Array | float] = [own_precisions, _SHARED_PRECISION, _LAYER_PRECISION, _LAYER_PRECISION]
    steps = int(np.clip(_EPOCHS * len(answered) // _BATCH, _LEAST_STEPS, _MOST_STEPS)) if len(answered) else 0
    optimiser, share = Adam(parameters, _RATES, steps), _BATCH / max(1, len(answered))
    with Progress("Learning weights", total=steps) as progress:
        for step in range(steps):
            if step > _LEAST_STEPS and time.monotonic() > deadline:
                break
            queries = np.sort(random.choice(answered, _BATCH))
            forward = RerankerPass(Reranker(initial + shared + own, layer, output, used), lesson.lists, queries)
            by_logit = loss_gradient(forward.logits, lesson.lists.listed[queries], lesson.targets[queries])
            by_rows, by_layer, by_output = forward.gradient(by_logit)
            gradients = [by_rows, by_rows.sum(0), by_layer, by_output]
            optimiser.step([each + share * p * now for each, p, now in zip(gradients, precisions, parameters)])
            progress.update(step + 1)
    own[-1] = 0
    return Reranker(initial + shared + own, layer, output, used)
