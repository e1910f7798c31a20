"""The reranker, which reorders each query's shortlist, and its gradient.

A rule's weight is its confidence times exp(coefficients · features), where the features describe its counts. In each
channel, a candidate's best rules are summed with a learned share for each place. The logarithms of those sums and of
their total, and the candidate's own features, are the inputs. The logit is a linear function of them that each label
has for itself, plus one hidden layer that all labels share.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.models import (
    BIASES,
    CHANNELS,
    DEPTH,
    FLOORS,
    GAINS,
    PRIORS,
    RULE_FEATURES,
    SHARES,
    Reranker,
)
from pecten.rules.ranking.answering import QueryArrays, RawAnswers
from pecten.rules.ranking.features import features_of
from pecten.rules.ranking.firing import SIDE, RulePlan
from pecten.rules.scoring import Scoring
from pecten.rules.table import CORRECT, DANGLING, PATH, PREDICTED, REFINED, ZERO
from pecten.runtime.jit import Array, lean_kernel

SHORTLIST = 100
_SLOTS = CHANNELS * DEPTH


def channels(kinds: Array, sides: Array, lengths: Array) -> Array:
    """Paths by length, from 1 to 4 or more; rules with constants by side; dangling, zero and refined rules."""
    tests = [kinds == PATH, kinds == DANGLING, kinds == ZERO, kinds == REFINED]
    return np.select(tests, [np.minimum(lengths, 4) - 1, 6, 7, 8], 4 + sides)


class Shortlists(NamedTuple):
    """Each query's best candidates, as the reranker sees them.

    Query i has the uses from `starts[i]` to `starts[i + 1]`, and use u the cells from `cell_starts[u]` likewise.
    """

    labels: Array
    starts: Array
    cell_starts: Array
    cells: Array
    rules: Array  # Twice the rule's place, plus the side.
    rule_features: Array  # [uses, RULE_FEATURES]: the logarithm of the first weight, then the features that vary.
    features: Array  # [queries, SHORTLIST, FEATURES]
    listed: Array  # [queries, SHORTLIST]

    @staticmethod
    def of(
        graph: KnowledgeGraph, asked: QueryArrays, plan: RulePlan, raw: RawAnswers, rows: Array, places: Array
    ) -> "Shortlists":
        """`rows` and `places` are the rules behind `raw.evidence`."""
        uses, sizes, cell_ends, is_discounted = raw.evidence[: len(rows)].T
        sides, support = plan.uses[uses, SIDE], rows[:, CORRECT] - is_discounted
        standard = support / (rows[:, PREDICTED] + 5) + 1e-9
        rule_features = [
            np.log(plan.weights[is_discounted, uses]),
            (np.log(standard) + 2) / 2,
            np.log(Scoring().pca(rows, sides, standard, is_discounted) / standard),
            (np.log1p(support) - 2.5) / 2,
            np.log(sizes) / 2,
        ]
        # Candidates that tie with the last of a full list stay out, because their equals may not have fitted.
        listed = (raw.top != NONE) & (raw.top_scores > raw.top_scores.min(1, keepdims=True))
        return Shortlists(
            labels=np.full(len(listed), plan.label),
            starts=raw.evidence_starts,
            cell_starts=np.append(0, cell_ends).astype(np.int64),
            cells=raw.cells[: cell_ends[-1] if len(rows) else 0].copy(),
            rules=(2 * places + sides).astype(np.int32),
            rule_features=np.stack(rule_features, 1, dtype=np.float32),
            features=features_of(graph, plan.label, asked, raw),
            listed=listed,
        )

    @staticmethod
    def joined(parts: Sequence["Shortlists"]) -> "Shortlists":
        """The queries of all the parts, in order."""
        columns = {}
        for name, arrays in zip(Shortlists._fields, zip(*parts)):
            if name.endswith("starts"):
                columns[name] = np.cumsum(np.concatenate([[0], *map(np.diff, arrays)]))
            else:
                columns[name] = np.concatenate(arrays)
        return Shortlists(**columns)


@lean_kernel
def _use_weights(s: Shortlists, queries: Array, rows: Array, offsets: Array, weights: Array) -> None:
    """Write the weight of each use of the `queries`. Each query has its own row of parameters."""
    at = 0
    for i, query in enumerate(queries):
        for use in range(s.starts[query], s.starts[query + 1]):
            first = s.cells[s.cell_starts[use]] % _SLOTS // DEPTH * RULE_FEATURES
            power = s.rule_features[use, 0] + rows[i, first] + (offsets[s.rules[use]] if len(offsets) else 0.0)
            for feature in range(1, RULE_FEATURES):
                power += rows[i, first + feature] * s.rule_features[use, feature]
            weights[at] = math.exp(min(power, 30.0))
            at += 1


@lean_kernel
def _sum_channels(s: Shortlists, queries: Array, shares: Array, weights: Array, sums: Array) -> None:
    at = 0
    for i, query in enumerate(queries):
        for use in range(s.starts[query], s.starts[query + 1]):
            for cell in range(s.cell_starts[use], s.cell_starts[use + 1]):
                place, slot = divmod(s.cells[cell], _SLOTS)
                part = weights[at] * shares[i, slot]
                sums[i, place, slot // DEPTH] += part
                sums[i, place, CHANNELS] += part
            at += 1


@lean_kernel
def _channel_gradients(s: Shortlists, queries: Array, shares: Array, weights: Array, by_sum: Array, out: Array) -> None:
    """From the gradient by each sum, add that by the coefficients and the shares to each query's row of `out`."""
    at = 0
    for i, query in enumerate(queries):
        for use in range(s.starts[query], s.starts[query + 1]):
            channel, by_power = s.cells[s.cell_starts[use]] % _SLOTS // DEPTH, 0.0
            for cell in range(s.cell_starts[use], s.cell_starts[use + 1]):
                place, slot = divmod(s.cells[cell], _SLOTS)
                part = (by_sum[i, place, channel] + by_sum[i, place, CHANNELS]) * weights[at] * shares[i, slot]
                out[i, SHARES + slot] += part
                by_power += part
            out[i, channel * RULE_FEATURES] += by_power
            for feature in range(1, RULE_FEATURES):
                out[i, channel * RULE_FEATURES + feature] += by_power * s.rule_features[use, feature]
            at += 1


class RerankerPass:
    """One forward pass over some queries of `lists`, which keeps what the gradient needs."""

    def __init__(self, model: Reranker, lists: Shortlists, queries: Array) -> None:
        self.model, self.lists, self.queries = model, lists, queries
        self.labels = np.minimum(lists.labels[queries], len(model.rows) - 1)
        rows = model.rows[self.labels].astype(np.float32)
        offsets = np.asarray([] if model.offsets is None else model.offsets, np.float32).ravel()
        self._weights = np.empty((lists.starts[queries + 1] - lists.starts[queries]).sum(), np.float32)
        _use_weights(lists, queries, rows, offsets, self._weights)
        self._shares = np.exp(rows[:, SHARES:GAINS])
        self._sums = np.zeros((len(queries), lists.listed.shape[1], CHANNELS + 1), np.float32)
        _sum_channels(lists, queries, self._shares, self._weights, self._sums)
        self._floors = np.exp(rows[:, None, FLOORS:PRIORS])
        self.inputs = np.concatenate([np.log1p(self._sums / self._floors), lists.features[queries]], 2)
        self.inputs *= model.used
        self._linear = np.hstack([np.exp(rows[:, GAINS:FLOORS]), rows[:, PRIORS:BIASES]])
        self._biases = rows[:, None, BIASES:]
        self.logits, self._hidden = self.logits_of(self.inputs)

    def logits_of(self, inputs: Array) -> tuple[Array, Array]:
        """The logits for these inputs, and the hidden layer's values."""
        hidden = inputs @ self.model.layer
        hidden += self._biases
        np.maximum(hidden, 0, out=hidden)
        return (inputs @ self._linear[:, :, None])[:, :, 0] + hidden @ self.model.output, hidden

    def gradient(self, by_logit: Array) -> tuple[Array, Array, Array]:
        """The gradient by the model's rows, layer and output, given that by the logits."""
        model, evidence = self.model, slice(CHANNELS + 1)
        by_hidden = (self._hidden > 0) * model.output
        by_hidden *= by_logit[:, :, None]
        by_evidence = by_hidden @ model.layer[evidence].T + by_logit[:, :, None] * self._linear[:, None, evidence]
        by_sum = by_evidence * model.used[evidence] / (self._floors + self._sums)
        by_linear = (by_logit[:, None] @ self.inputs)[:, 0]
        by_row = np.zeros((len(self.queries), model.rows.shape[1]), np.float32)
        by_row[:, GAINS:FLOORS] = (by_linear * self._linear)[:, evidence]
        by_row[:, FLOORS:PRIORS] = -np.einsum("qpc,qpc->qc", by_sum, self._sums)
        by_row[:, PRIORS:BIASES] = by_linear[:, CHANNELS + 1 :]
        by_row[:, BIASES:] = by_hidden.sum(1)
        _channel_gradients(self.lists, self.queries, self._shares, self._weights, by_sum, by_row)
        rows = np.zeros(model.rows.shape, np.float32)
        np.add.at(rows, self.labels, by_row)
        layer = (self.inputs.transpose(0, 2, 1) @ by_hidden).sum(0)
        return rows, layer, (by_logit[:, None] @ self._hidden).sum((0, 1))


def softmax(logits: Array, listed: Array) -> Array:
    """Each listed candidate's share of its query; 0 for the others."""
    logits = np.where(listed, logits, -np.inf).astype(np.float64)
    powers = np.exp(np.maximum(logits - logits.max(1, keepdims=True, initial=-1e30), -600)) * listed
    return powers / np.maximum(powers.sum(1, keepdims=True), 1)
