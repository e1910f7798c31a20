"""Estimates of a graph's queries: by plain sampling where that meets them, and otherwise by belief propagation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from pecten.graph.arrange import restricted
from pecten.graph.nodes import OR
from pecten.graph.recording import Extension
from pecten.provenance.arrays import pulled
from pecten.provenance.base import ESTIMATE, FIXED, Draws, Evaluation, Evaluator
from pecten.provenance.estimate.bits import BLOCK
from pecten.provenance.estimate.factorised import factorised
from pecten.provenance.estimate.intervals import Accuracy
from pecten.provenance.estimate.rare import RareEstimate, RareEvent
from pecten.provenance.estimate.rough_bounds import RoughBounds
from pecten.provenance.estimate.sampling import Tally, WorldSampler
from pecten.provenance.exact.evidence import ImpossibleEvidence, Queries
from pecten.runtime.jit import Array

FEW_HITS = 10  # With fewer, sampling says little of the gradient.
FEW_HITS_FOR_A_LOGARITHM = 50
FEW_WORLDS_WITH_EVIDENCE = 200
MOST_RARE = 4  # Up to so many rare roots of a sample get extra work. More keep their factorised values.
WANTED_HITS = 300  # For those.
MOST_REPEATS = 256  # How many times more worlds a rare root or rare evidence may get.

Pullback = Callable[[Array], Array]


@dataclass(slots=True)
class _Logs:
    """The logarithms of some values, as [rows, roots]. Each part of the reverse pass serves the cells of its mask."""

    values: Array
    parts: list[tuple[Array, Pullback]] = field(default_factory=list)

    def replace(self, cells: Array, values: Array, pullback: Pullback) -> None:
        self.values = np.where(cells, values, self.values)
        self.parts = [*((mask & ~cells, own) for mask, own in self.parts), (cells, pullback)]

    def backward(self, seeds: Array, shape: tuple[int, ...]) -> Array:
        masked = [(np.where(mask, seeds, 0.0), pullback) for mask, pullback in self.parts]
        return sum((pullback(own) for own, pullback in masked if own.any()), np.zeros(shape))


class Estimator:
    """For a graph without STORED nodes. `stream` tells this graph's draws from those of a batch's other samples."""

    def __init__(self, queries: Queries, accuracy: Accuracy, stream: int = 0) -> None:
        self._count, self._has_evidence = queries.count, queries.has_evidence
        self._accuracy, self._stream = accuracy, stream
        self._asked = graph = queries.graph
        if queries.has_evidence:
            extension, (own, conditions) = Extension(graph), graph.roots.reshape(2, -1)
            graph = extension.under(extension.gates(OR, own, conditions), conditions)
        self._sampler = WorldSampler(graph)
        self._events: dict[int, RareEvent] = {}

    @cached_property
    def _factorised(self) -> Evaluator:
        return factorised(self._sampler.graph, negations_too=True)

    @cached_property
    def _bounds(self) -> RoughBounds:
        return RoughBounds(self._asked)

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        # Among many roots some are nearly always rare, which matters only to their logarithms.
        count, minds_rare = self._count, log or self._count <= MOST_RARE
        tally = self._tally(weights, draws, minds_rare)
        logs = self._frequencies(tally)
        self._factorise_rare(logs, tally, gradient, FEW_HITS_FOR_A_LOGARITHM if minds_rare else FEW_HITS)
        if self._has_evidence:
            logs = self._posteriors(logs, tally)
        elif minds_rare:
            self._propagate_rare(logs, tally, gradient, log)
        values = logs.values if log else np.exp(logs.values)

        def backward(seeds: Array) -> Array:
            return logs.backward(seeds if log else seeds * values, weights.shape) * (weights >= 0)

        def intervals() -> Array:
            with np.errstate(divide="ignore"):
                found = np.log(self._intervals(tally))
            ends = np.stack([np.minimum(found[..., 0], logs.values), np.maximum(found[..., 1], logs.values)], axis=-1)
            return ends if log else np.exp(ends)

        kept = (logs.values > -np.inf) | (weights.min(1, initial=0.0, keepdims=True) >= 0)
        return Evaluation(values, kept[:, :count], backward if gradient else None, ESTIMATE, intervals=intervals)

    def _tally(self, weights: Array, draws: Draws, minds_rare: bool) -> Tally:
        """Where results must repeat, every sample has the same seed, so that its place in a batch does not matter."""
        rows, wanted = len(weights), self._accuracy.worlds
        random = np.random.default_rng([draws.seed] if draws.repeats else [draws.seed, self._stream])
        seeds = random.integers(1 << 62, size=1 if draws.repeats else rows)
        tally = self._sampler.tally(weights, np.resize(seeds, rows), np.full(rows, wanted))
        if self._has_evidence:
            hits, goal, least = tally.hits[:, self._count :], wanted, FEW_WORLDS_WITH_EVIDENCE
        else:
            hits, goal, least = tally.hits, WANTED_HITS * minds_rare, FEW_HITS_FOR_A_LOGARITHM
            hits = np.where((hits < goal).sum(1, keepdims=True) <= MOST_RARE, hits, goal)
        most = min(MOST_REPEATS, self._accuracy.work * BLOCK // (self._sampler.block_cost * wanted))
        is_worth_it = (hits * most >= least) | self._asked.is_cyclic  # Propagation has to cut a cycle.
        repeats = np.where(is_worth_it, np.ceil(goal / np.maximum(hits, 1)), 1).max(1).clip(1, max(most, 1))
        if (repeats == 1).all():
            return tally
        return self._sampler.tally(weights, tally.seeds, wanted * repeats.astype(np.int64))

    def _frequencies(self, tally: Tally) -> _Logs:
        shares = tally.hits / tally.worlds[:, None]

        def pullback(seeds: Array) -> Array:
            return self._sampler.gradient(tally, seeds / np.where(shares > 0, shares, np.inf))

        with np.errstate(divide="ignore"):
            return _Logs(np.log(shares), [(np.ones(shares.shape, np.bool_), pullback)])

    def _factorise_rare(self, logs: _Logs, tally: Tally, gradient: bool, few: int) -> None:
        """Where a root or its negation was seldom met, take its gradient, and if never then its value too."""
        worlds = tally.worlds[:, None]
        counts = np.hstack([tally.hits, worlds - tally.hits])
        is_rare = counts < np.repeat([few, FEW_HITS], tally.hits.shape[1])
        if not (is_rare if gradient else counts == 0).any():
            return
        found = self._factorised(tally.weights, gradient, True)
        with np.errstate(divide="ignore"):
            rare = np.where(counts > 0, np.log(counts / worlds), np.minimum(found.values, np.log(0.5 / worlds)))
        (own, opposite), (is_low, is_high) = np.hsplit(rare, 2), np.hsplit(is_rare, 2)
        missing = np.where(is_high, np.exp(opposite), 0.0)

        def pullback(seeds: Array) -> Array:
            return pulled(found, np.hstack([seeds * is_low, seeds * -missing / (1 - missing)]))

        logs.replace(is_low | is_high, np.where(is_low, own, np.log1p(-missing)), pullback)

    def _event(self, root: int) -> RareEvent:
        """For a root of the graph that was asked about, with the queries that have it as their condition."""
        graph = self._asked
        if root not in self._events:
            own = graph.roots[: self._count][graph.roots[self._count :] == root] if self._has_evidence else []
            self._events[root] = RareEvent(restricted(graph, np.append(own, root)), self._accuracy.work)
        return self._events[root]

    def _propagate_rare(self, logs: _Logs, tally: Tally, gradient: bool, log: bool) -> None:
        """A few hits say more about a value than about its gradient, which has a term for each input."""
        is_rare = is_unknown = tally.hits < FEW_HITS_FOR_A_LOGARITHM
        if gradient and not self._asked.is_cyclic:
            is_rare = is_unknown | (tally.hits * self._accuracy.worlds < WANTED_HITS * tally.worlds[:, None])
        is_rare = is_rare & (is_rare.sum(1, keepdims=True) <= MOST_RARE)
        for column in np.flatnonzero(is_rare.any(0)).tolist():
            (rows,) = is_rare[:, column].nonzero()
            event, weights = self._event(int(self._asked.roots[column])), tally.weights[rows]
            # Once a network has learnt, each false answer is a rare one, so this is the usual step in training.
            found = event.factorised_estimate(weights) if event.is_dear and not log else event.estimate(weights)
            if found is None:
                continue
            with np.errstate(divide="ignore"):
                allowed = np.log(self._accuracy.interval(tally.hits[rows, column], tally.worlds[rows]))
            values, cells, gradients = logs.values.copy(), np.zeros_like(is_rare), np.zeros(tally.weights.shape)
            values[rows, column] = found.log_probabilities.clip(*allowed.T)
            cells[rows, column], gradients[rows] = found.is_sane, found.log_gradients
            logs.replace(cells, np.where(is_unknown, values, logs.values), partial(_times_sums, gradients))

    def _posteriors(self, both: _Logs, tally: Tally) -> _Logs:
        """From the logarithms of the queries with their conditions, and of the conditions."""
        (joints, conditions), shape = np.hsplit(both.values, 2), tally.weights.shape
        if (conditions == -np.inf).any():
            raise ImpossibleEvidence(*np.argwhere(conditions == -np.inf)[0].tolist())
        logs = _Logs(np.minimum(joints - conditions, 0.0))
        logs.parts.append((joints > -np.inf, lambda seeds: both.backward(np.hstack([seeds, -seeds]), shape)))
        is_rare, roots = tally.hits[:, self._count :] < FEW_WORLDS_WITH_EVIDENCE, self._asked.roots[self._count :]
        for root in np.unique(roots[is_rare.any(0)]).tolist():
            (columns,) = (roots == root).nonzero()
            (rows,) = is_rare[:, columns[0]].nonzero()
            if (found := self._event(root).estimate(tally.weights[rows])) is None:
                continue
            is_met = tally.hits[rows, self._count + columns[0]]
            if (is_impossible := (found.log_probabilities == -np.inf) & (is_met == 0)).any():
                raise ImpossibleEvidence(int(rows[is_impossible.argmax()]), int(columns[0]))
            values, cells, block = logs.values.copy(), np.zeros_like(is_rare), np.ix_(rows, columns)
            allowed = self._accuracy.interval(*(half[block] for half in np.hsplit(tally.hits, 2)))
            with np.errstate(divide="ignore"):
                values[block] = np.log(found.posteriors.clip(allowed[..., 0], allowed[..., 1]))
            cells[block] = (found.is_sane | (is_met < FEW_HITS))[:, None]
            logs.replace(cells, values, partial(_through_posteriors, found, block, shape))
        return logs

    def _intervals(self, tally: Tally) -> Array:
        """What the plain sampling shows, within what the graph's shape does."""
        if self._has_evidence:
            return self._accuracy.interval(*np.hsplit(tally.hits, 2))
        sampled = self._accuracy.interval(tally.hits, tally.worlds[:, None])
        sound = np.array([self._bounds(row) for row in tally.weights]).reshape(sampled.shape)
        return sampled.clip(sound[..., :1], sound[..., 1:])


def _times_sums(gradients: Array, seeds: Array) -> Array:
    return seeds.sum(1, keepdims=True) * gradients


def _through_posteriors(found: RareEstimate, block: tuple[Array, ...], shape: tuple[int, ...], seeds: Array) -> Array:
    gradients = np.zeros(shape)
    gradients[block[0][:, 0]] = found.backward(seeds[block] / np.where(found.posteriors > 0, found.posteriors, np.inf))
    return gradients
