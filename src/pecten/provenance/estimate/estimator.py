"""Estimates of a graph's queries: by plain sampling where that meets them, and otherwise by guided sampling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pecten.graph.arrange import restricted
from pecten.graph.nodes import OR
from pecten.graph.recording import Extension
from pecten.provenance.arrays import pulled
from pecten.provenance.base import ESTIMATE, FIXED, Draws, Evaluation, Evaluator
from pecten.provenance.estimate.bits import BLOCK
from pecten.provenance.estimate.factorised import factorised
from pecten.provenance.estimate.intervals import Accuracy
from pecten.provenance.estimate.rare import RareEvent
from pecten.provenance.estimate.rough_bounds import rough_bounds
from pecten.provenance.estimate.sampling import Tally, WorldSampler
from pecten.provenance.exact.evidence import ImpossibleEvidence, Queries
from pecten.runtime.jit import Array

FEW_HITS = 10  # With fewer, sampling says little of the gradient.
FEW_HITS_FOR_A_LOGARITHM = 64
FEW_WORLDS_WITH_EVIDENCE = 200
MOST_GUIDED = 4  # Rare roots of one sample that get a guided run each. The rest keep their factorised values.
# Under evidence more worlds are drawn, so that enough of them meet it: at most so many times more, and so much work.
MOST_REPEATS, MOST_WORK = 64, 1 << 30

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

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        tally, count = self._tally(weights, draws), self._count
        logs = self._frequencies(tally)
        self._factorise_rare(logs, tally, gradient, FEW_HITS_FOR_A_LOGARITHM if log else FEW_HITS)
        if self._has_evidence:
            logs = self._posteriors(logs, tally, gradient)
        elif log:
            self._guide_rare(logs, tally, gradient)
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

    def _tally(self, weights: Array, draws: Draws) -> Tally:
        """Where results must repeat, every sample has the same seed, so that its place in a batch does not matter."""
        rows, wanted = len(weights), self._accuracy.worlds
        random = np.random.default_rng([draws.seed] if draws.repeats else [draws.seed, self._stream])
        seeds = random.integers(1 << 62, size=1 if draws.repeats else rows)
        tally = self._sampler.tally(weights, np.resize(seeds, rows), np.full(rows, wanted))
        if not self._has_evidence:
            return tally
        most = max(1, min(MOST_REPEATS, MOST_WORK * BLOCK // (self._sampler.block_cost * wanted)))
        met = tally.hits[:, self._count :]
        can_be_met = met * most >= FEW_WORLDS_WITH_EVIDENCE
        repeats = np.where(can_be_met, np.ceil(wanted / np.maximum(met, 1)), 1).max(1).clip(1, most).astype(np.int64)
        return tally if (repeats == 1).all() else self._sampler.tally(weights, tally.seeds, wanted * repeats)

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
            self._events[root] = RareEvent(restricted(graph, np.append(own, root)), self._accuracy)
        return self._events[root]

    def _guide_rare(self, logs: _Logs, tally: Tally, gradient: bool) -> None:
        is_rare = tally.hits < FEW_HITS_FOR_A_LOGARITHM
        is_rare &= is_rare.sum(1, keepdims=True) <= MOST_GUIDED
        for column in np.flatnonzero(is_rare.any(0)).tolist():
            (rows,) = is_rare[:, column].nonzero()
            found = self._event(int(self._asked.roots[column])).estimate(
                tally.weights[rows], tally.seeds[rows], gradient
            )
            values, cells = logs.values.copy(), is_rare & (np.arange(self._count) == column)
            with np.errstate(divide="ignore"):
                allowed = np.log(self._accuracy.interval(tally.hits[rows, column], tally.worlds[rows]))
            values[rows, column] = found.log_probabilities.clip(*allowed.T)
            gradients = np.zeros(tally.weights.shape)
            gradients[rows] = found.log_gradients
            logs.replace(cells, values, lambda seeds, own=gradients: seeds.sum(1, keepdims=True) * own)  # type: ignore[misc]

    def _posteriors(self, both: _Logs, tally: Tally, gradient: bool) -> _Logs:
        """From the logarithms of the queries with their conditions, and of the conditions."""
        (joints, conditions), shape = np.hsplit(both.values, 2), tally.weights.shape
        with np.errstate(invalid="ignore"):
            logs = _Logs(np.minimum(joints - conditions, 0.0))
        logs.parts.append((joints > -np.inf, lambda seeds: both.backward(np.hstack([seeds, -seeds]), shape)))
        is_rare, roots = tally.hits[:, self._count :] < FEW_WORLDS_WITH_EVIDENCE, self._asked.roots[self._count :]
        for root in np.unique(roots[is_rare.any(0)]).tolist():
            (columns,) = (roots == root).nonzero()
            (rows,) = is_rare[:, columns[0]].nonzero()
            found = self._event(root).estimate(tally.weights[rows], tally.seeds[rows], gradient)
            if (is_impossible := found.log_probabilities == -np.inf).any():
                raise ImpossibleEvidence(int(rows[is_impossible.argmax()]), int(columns[0]))
            values, cells = logs.values.copy(), np.ix_(rows, columns)
            with np.errstate(divide="ignore"):
                values[cells] = np.log(found.posteriors)

            def pullback(
                seeds: Array, rows: Array = rows, cells: tuple[Array, ...] = cells, own: Pullback = found.backward
            ) -> Array:
                gradients = np.zeros(shape)
                gradients[rows] = own(seeds[cells])
                return gradients

            logs.replace(is_rare & (roots == root), values, pullback)
        return logs

    def _intervals(self, tally: Tally) -> Array:
        """What the plain sampling shows, within what the graph's shape does."""
        if self._has_evidence:
            return self._accuracy.interval(*np.hsplit(tally.hits, 2))
        sampled = self._accuracy.interval(tally.hits, tally.worlds[:, None])
        sound = np.array([rough_bounds(self._asked, row) for row in tally.weights]).reshape(sampled.shape)
        return sampled.clip(sound[..., :1], sound[..., 1:])
