"""Training the calibrator, on queries as users draw them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pecten.errors import data_error
from pecten.rules.evaluation.drawing import WeightedQueries, unanswered_queries
from pecten.rules.evaluation.reliability import CANDIDATES, Reliability
from pecten.rules.evaluation.splits import Split
from pecten.rules.fitting.adam import Adam
from pecten.rules.models import CHANNELS, FEATURES, QUERY_HIDDEN, QUERY_INPUTS, Calibrator
from pecten.rules.ranking.probabilities import calibrated_logits, query_inputs, share_terms, sigmoid
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.tasks import Workers, results_of
from pecten.runtime.jit import Array

_LISTED = 2 * CANDIDATES  # The candidates of each query that the loss counts.
_BATCH, _EPOCHS, _LEAST_STEPS, _MOST_STEPS = 512, 30, 300, 2000
_RATES = (0.01, 0.02, 0.02, 0.02)
_PRECISIONS = (10.0, 3.0, 4.0, 3.0)  # Of a Gaussian prior about the first values.


class QueryOutcomes(NamedTuple):
    """For each query: what the calibrator reads, and which of its best candidates are held out."""

    labels: Array
    entities: Array
    inputs: Array
    terms: Array  # [queries, _LISTED, 2]
    truths: Array
    weights: Array  # For each candidate, the number that it stands for; 0 for padding.

    def take(self, queries: Array) -> "QueryOutcomes":
        """Some of the queries."""
        return QueryOutcomes(*(column[queries] for column in self))


@dataclass(frozen=True)
class _ObserveQueries:
    batch: WeightedQueries

    def run(self, ranker: Ranker) -> QueryOutcomes:
        queries, weights = self.batch
        found = ranker.reranked(queries, ranker.uses(queries.label, queries.entities))
        best = np.argsort(-found.shares, axis=1, kind="stable")[:, :_LISTED]
        shares, top, listed = (
            np.take_along_axis(each, best, 1) for each in (found.shares, found.raw.top, found.lists.listed)
        )
        inputs = query_inputs(ranker.graph, queries.label, found.forward.inputs, found.shares)
        columns = (inputs, share_terms(shares), queries.is_held_out(top), listed * weights[:, None])
        outcomes = QueryOutcomes(found.lists.labels, queries.entities, *(each.astype(np.float32) for each in columns))
        return outcomes.take(listed[:, 0])


def observe(ranker: Ranker, split: Split, most: int, seed: int, workers: Workers) -> QueryOutcomes:
    """The outcomes of up to `most` of the split's queries, and of about as many that have no held-out answer."""
    answered, share = split.sample(most, seed)
    batches = [WeightedQueries(each, np.full(len(each.entities), 1 / share)) for each in answered]
    batches += unanswered_queries(ranker, split, most, seed, workers)
    parts = results_of(list(map(_ObserveQueries, batches)), ranker, "Calibrating", workers)
    return QueryOutcomes(*map(np.concatenate, zip(*parts)))


def _initial(labels: int, random: np.random.Generator) -> Calibrator:
    """One whose probabilities are about the first scores."""
    output = np.zeros(QUERY_INPUTS + QUERY_HIDDEN)
    output[CHANNELS + 1 + FEATURES.index("first score")] = 2
    layer = 0.1 * random.standard_normal((QUERY_INPUTS + 1, QUERY_HIDDEN))
    return Calibrator(layer, output, np.zeros(labels + 1), np.log([1.0, 0.3]))


def calibrator_gradient(model: Calibrator, outcomes: QueryOutcomes) -> list[Array]:
    """Of the weighted cross-entropy, by each of the model's arrays. Every label shares the last bias."""
    logits, read = calibrated_logits(model, outcomes.labels, outcomes.inputs, outcomes.terms)
    by_logit = outcomes.weights * (sigmoid(logits) - outcomes.truths)
    by_query = by_logit.sum(1)
    by_hidden = by_query[:, None] * model.output[QUERY_INPUTS:] * (1 - read[:, QUERY_INPUTS:] ** 2)
    by_layer = np.vstack([outcomes.inputs.T @ by_hidden, by_hidden.sum(0)])
    by_biases = np.bincount(outcomes.labels, by_query, len(model.biases))[: len(model.biases)]
    by_biases[-1] = by_query.sum()
    return [by_layer, by_query @ read, by_biases, np.tensordot(by_logit, outcomes.terms) * np.exp(model.slopes)]


def train_calibrator(outcomes: QueryOutcomes, labels: int, seed: int) -> Calibrator:
    """Adam on batches of the queries."""
    random, count = np.random.default_rng(seed), len(outcomes.labels)
    model = _initial(labels, random)
    arrays = list(vars(model).values())
    centres = [each.copy() for each in arrays]
    steps = int(np.clip(_EPOCHS * count // _BATCH, _LEAST_STEPS, _MOST_STEPS)) if count else 0
    optimiser, share = Adam(arrays, _RATES, steps), min(1, _BATCH / max(1, count))
    for _ in range(steps):
        batch = outcomes if count <= _BATCH else outcomes.take(random.integers(count, size=_BATCH))
        terms = zip(calibrator_gradient(model, batch), _PRECISIONS, arrays, centres)
        optimiser.step([gradient + share * precision * (now - centre) for gradient, precision, now, centre in terms])
    return model


def cross_validated(outcomes: QueryOutcomes, labels: int, seed: int) -> Reliability:
    """The reliability of each half of the entities' queries, under a calibrator trained on the other half."""
    if not len(outcomes.labels):
        raise data_error("no-predictions", "the rules predict nothing to calibrate", "give more rules or triples")
    is_even, probabilities = outcomes.entities % 2 == 0, np.zeros(outcomes.truths.shape)
    for half in (is_even, ~is_even):
        model, own = train_calibrator(outcomes.take(~half), labels, seed), outcomes.take(half)
        probabilities[half] = sigmoid(calibrated_logits(model, own.labels, own.inputs, own.terms)[0])
    return Reliability.of(
        *(each[:, :CANDIDATES].ravel() for each in (probabilities, outcomes.truths, outcomes.weights))
    )
