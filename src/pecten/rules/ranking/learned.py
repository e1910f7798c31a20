"""Learned rule weights, which reorder each query's best candidates.

A rule's weight is its confidence times exp(offset + coefficients · features), where the offset is the rule's own and
the features describe its counts. A *channel* is a kind of rule. In each, a candidate's best rules are summed with a
learned share for each place. The candidate's logit is a weighted sum of the logarithms of those sums and of their
total, plus terms for how well connected the candidate is, and for its score and place before reordering.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pecten.rules.graph import Edges, Graph, groups_of, pointed
from pecten.rules.grounding import NONE
from pecten.rules.ranking.kernels import CHANNELS, DEPTH, SIDE, Plan, Results
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.table import CORRECT, DANGLING, PATH, PREDICTED, ZERO
from pecten.runtime.jit import Array, lean_kernel

SHORTLIST = 100
RULE_FEATURES, ENTITY_FEATURES = 5, 9
# A relation's parameters, in one row. Those that must be positive are logarithms.
_COEFFICIENTS = 0
_SHARES = _COEFFICIENTS + CHANNELS * RULE_FEATURES
_GAINS = _SHARES + CHANNELS * DEPTH
_FLOORS = _GAINS + CHANNELS + 1
_PRIORS = _FLOORS + CHANNELS + 1
PARAMETERS = _PRIORS + ENTITY_FEATURES


def channels(kinds: Array, sides: Array, lengths: Array) -> Array:
    """Paths by length, from 1 to 4 or more; rules with constants by side; dangling rules; zero rules."""
    return np.select([kinds == PATH, kinds == DANGLING, kinds == ZERO], [np.minimum(lengths, 4) - 1, 6, 7], 4 + sides)


def initial_parameters() -> Array:
    """These give nearly the order of the discounted aggregation."""
    row = np.zeros(PARAMETERS)
    row[_SHARES:_GAINS] = np.tile(np.arange(DEPTH) * math.log(0.6), CHANNELS)
    row[_GAINS:_FLOORS] = [math.log(0.1)] * CHANNELS + [-0.5]
    row[_FLOORS:_PRIORS] = [math.log(0.05)] * CHANNELS + [math.log(0.005)]
    row[-2:] = 0.5, 0.2
    return row


class Evidence(NamedTuple):
    """Query i has the uses from `starts[i]` to `starts[i + 1]`, and use u the cells that end at `cell_ends[u]`."""

    starts: Array
    cell_ends: Array
    cells: Array
    rules: Array  # Twice the rule's place, plus the side.
    features: Array  # [uses, RULE_FEATURES]: the logarithm of the first weight, then the features that vary.
    entity_features: Array  # [queries, SHORTLIST, ENTITY_FEATURES]
    listed: Array  # [queries, SHORTLIST]


@lean_kernel
def _describe(edges: Edges, label: int, rates: Array, candidates: Array, out: Array) -> None:
    """For each candidate: its edges, those with the inverse label and the label, its labels, and their `rates`."""
    g = pointed(edges)
    for i in range(len(candidates)):
        first, stop = groups_of(g, max(candidates[i], 0))
        out[0, i], out[3, i] = g.group_starts[stop] - g.group_starts[first], stop - first
        for group in range(first, stop):
            own = g.group_labels[group]
            if own >> 1 == label >> 1:
                out[1 + (own == label), i] = g.group_starts[group + 1] - g.group_starts[group]
            out[4, i] += rates[own] if own != label ^ 1 else 0.0


def _entity_features(graph: Graph, label: int, entities: Array, top: Array, scores: Array) -> Array:
    # How often the entities that share a label with the candidate are answers: a stand-in for its type.
    rates = graph.overlaps(label ^ 1) / (np.diff(graph.edges.subject_starts) + 5)
    described = np.zeros((5, top.size))
    _describe(graph.edges, label, rates, top.ravel(), described)
    degrees, seen, asked, kinds, totals = described.reshape(5, *top.shape)
    columns = [
        np.log1p(degrees) - 2,
        np.log1p(seen),
        seen == 0,
        seen == 1,
        np.log(0.01 + totals / np.maximum(1, kinds - (seen > 0))) + 2,
        asked > 0,
        top == entities[:, None],
        np.log(scores + 1e-6),
        -np.log1p((scores[:, None, :] > scores[:, :, None]).sum(2)),
    ]
    return np.stack(columns, 2, dtype=np.float32)


@dataclass(frozen=True)
class Shortlists:
    evidence: Evidence

    @staticmethod
    def of(graph: Graph, entities: Array, plan: Plan, out: Results, rows: Array, places: Array) -> "Shortlists":
        """`rows` and `places` are the rules behind `out.evidence`."""
        uses, sizes, cell_ends = out.evidence[: len(rows)].T
        sides, standard = plan.uses[uses, SIDE], rows[:, CORRECT] / (rows[:, PREDICTED] + 5) + 1e-9
        features = [
            np.log(plan.weights[uses]),
            (np.log(standard) + 2) / 2,
            np.log(Scoring().pca(rows, sides, standard) / standard),
            (np.log1p(rows[:, CORRECT]) - 2.5) / 2,
            np.log(sizes) / 2,
        ]
        # Candidates that tie with the last of a full list stay out, because their equals may not have fitted.
        listed = (out.top != NONE) & (out.top_scores > out.top_scores.min(1, keepdims=True))
        evidence = Evidence(
            out.evidence_starts,
            cell_ends.astype(np.int64),
            out.cells[: cell_ends[-1] if len(rows) else 0].copy(),
            (2 * places + sides).astype(np.int32),
            np.stack(features, 1, dtype=np.float32),
            _entity_features(graph, plan.label, entities, out.top, out.top_scores),
            listed,
        )
        return Shortlists(evidence)

    @property
    def listed(self) -> Array:
        return self.evidence.listed

    def shares(self, fitted: Fitted, label: int) -> Array:
        """The softmax of each query's logits; 0 for what is not listed."""
        logits = np.where(self.listed, self._logits(fitted, label), -np.inf)
        powers = np.exp(np.maximum(logits - logits.max(1, keepdims=True, initial=-1e30), -600)) * self.listed
        return powers / np.maximum(powers.sum(1, keepdims=True), 1)

    def _logits(self, fitted: Fitted, label: int) -> Array:
        assert fitted.parameters is not None and fitted.offsets is not None
        row, work = fitted.parameters[min(label, len(fitted.parameters) - 1)], Workspace.empty()
        queries, logits = np.arange(len(self.listed)), np.zeros(self.listed.shape)
        no_targets = np.zeros(self.listed.shape, np.int8)
        evaluate(
            self.evidence, no_targets, queries, row, fitted.offsets.ravel(), 0.0, work, logits, np.zeros(PARAMETERS)
        )
        return logits


class Workspace(NamedTuple):
    weights: Array
    sums: Array
    slopes: Array
    positive: Array

    @staticmethod
    def empty() -> "Workspace":
        shape = (SHORTLIST, CHANNELS + 1)
        return Workspace(np.zeros(SHORTLIST * CHANNELS * DEPTH), np.zeros(shape), np.zeros(shape), np.zeros(PARAMETERS))


@lean_kernel
def evaluate(
    e: Evidence, targets: Array, queries: Array, row: Array, offsets: Array, rate: float, w: Workspace,
    logits: Array, gradient: Array,
) -> float:  # fmt: skip
    """Write the logits of `queries`, add the loss's gradient by `row` to `gradient`, and return the loss.

    Each candidate that is marked in `targets` competes in a softmax with those that are not. The rules' own
    `offsets` are too many for a dense gradient, so they descend here, by `rate`.
    """
    loss, slots, positive, sums, slopes = 0.0, CHANNELS * DEPTH, w.positive, w.sums, w.slopes
    for i in range(_SHARES, _PRIORS):
        positive[i] = math.exp(row[i])
    for query in queries:
        first, stop = e.starts[query], e.starts[query + 1]
        for place in range(SHORTLIST):
            for channel in range(CHANNELS + 1):
                sums[place, channel] = 0.0
        for use in range(first, stop):
            low = e.cell_ends[use - 1] if use else 0
            channel = e.cells[low] % slots // DEPTH
            power = e.features[use, 0] + offsets[e.rules[use]] + row[channel * RULE_FEATURES]
            for i in range(1, RULE_FEATURES):
                power += row[channel * RULE_FEATURES + i] * e.features[use, i]
            w.weights[use - first] = weight = math.exp(power)
            for cell in range(low, e.cell_ends[use]):
                sums[e.cells[cell] // slots, channel] += weight * positive[_SHARES + e.cells[cell] % slots]
        highest, answers, rivals = -1e30, 0, 0.0
        for place in range(SHORTLIST):
            if e.listed[query, place]:
                logit = 0.0
                for channel in range(CHANNELS):
                    sums[place, CHANNELS] += sums[place, channel]
                for channel in range(CHANNELS + 1):
                    gain = (
                        math.log(1 + sums[place, channel] / positive[_FLOORS + channel])
                        if sums[place, channel]
                        else 0.0
                    )
                    slopes[place, channel] = positive[_GAINS + channel] * gain
                    logit += slopes[place, channel]
                for i in range(ENTITY_FEATURES):
                    logit += row[_PRIORS + i] * e.entity_features[query, place, i]
                logits[query, place], highest, answers = logit, max(highest, logit), answers + targets[query, place]
        if answers == 0:
            continue
        for place in range(SHORTLIST):
            if e.listed[query, place] and not targets[query, place]:
                rivals += math.exp(logits[query, place] - highest)
        pressure = 0.0
        for place in range(SHORTLIST):
            if targets[query, place]:
                own = math.exp(logits[query, place] - highest) + 1e-300
                loss, pressure = loss - math.log(own / (own + rivals)), pressure + 1 / (own + rivals)
        for place in range(SHORTLIST):
            slope = 0.0
            if e.listed[query, place]:
                own = math.exp(logits[query, place] - highest) + 1e-300
                slope = -rivals / (own + rivals) if targets[query, place] else own * pressure
            for i in range(ENTITY_FEATURES):
                gradient[_PRIORS + i] += slope * e.entity_features[query, place, i]
            for channel in range(CHANNELS, -1, -1):
                gradient[_GAINS + channel] += slope * slopes[place, channel]
                by_sum = slope * positive[_GAINS + channel] / (positive[_FLOORS + channel] + sums[place, channel])
                gradient[_FLOORS + channel] -= by_sum * sums[place, channel]
                slopes[place, channel] = by_sum + (slopes[place, CHANNELS] if channel < CHANNELS else 0.0)
        for use in range(first, stop):
            low, by_power = e.cell_ends[use - 1] if use else 0, 0.0
            channel = e.cells[low] % slots // DEPTH
            for cell in range(low, e.cell_ends[use]):
                share = _SHARES + e.cells[cell] % slots
                part = slopes[e.cells[cell] // slots, channel] * w.weights[use - first] * positive[share]
                gradient[share] += part
                by_power += part
            gradient[channel * RULE_FEATURES] += by_power
            for i in range(1, RULE_FEATURES):
                gradient[channel * RULE_FEATURES + i] += by_power * e.features[use, i]
            offsets[e.rules[use]] -= rate * max(-1.0, min(1.0, by_power))
    return loss
