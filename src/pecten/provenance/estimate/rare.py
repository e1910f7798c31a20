"""The probability of an event that plain sampling seldom meets, and the probabilities of queries given it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pecten.counting.graphs.elimination import Elimination
from pecten.graph.graph import Graph
from pecten.provenance.arrays import pulled
from pecten.provenance.estimate.factorised import factorised, with_cycles_cut
from pecten.provenance.estimate.propagation import Beliefs, Patience, Propagation
from pecten.provenance.estimate.rough_bounds import RoughBounds
from pecten.runtime.jit import Array

USUAL_ROUNDS, FEWEST_ROUNDS, MOST_ROUNDS = 16, 8, 100
MOST_ENTRIES = 1 << 22
TOLERANCE = 3e-3
SLACK = 0.5  # How far the logarithm may pass a sound bound before the messages count as having run away.
MOST_CELLS = 1 << 22  # Rows times leaves, at a time.
PLANNING_EDGES = 1000  # What it costs to plan the propagation, for each node and derivation.


class RareEstimate(NamedTuple):
    """For each row of weights."""

    log_probabilities: Array
    log_gradients: Array
    posteriors: Array  # [rows, queries]
    is_sane: Array
    backward: Callable[[Array], Array]  # From seeds for the posteriors to the gradient by the weights.


class RareEvent:
    """The graph's last root is the event, and the others are the queries. A row may cost about `work` edges."""

    def __init__(self, graph: Graph, work: int) -> None:
        self._graph, self._work = graph, work
        self._shared = None if graph.is_cyclic else _Relaxed.of(graph, work)

    def estimate(self, weights: Array) -> RareEstimate | None:
        """None if the graph is too large to be read as a network."""
        if self._graph.is_cyclic:  # A cycle is cut to suit each row's own weights.
            owners, step = [_Relaxed.of(with_cycles_cut(self._graph, row), self._work) for row in weights], 1
        else:
            step = 1 if self._shared is None else max(1, MOST_CELLS // self._shared.propagation.circuit.leaves)
            owners = [self._shared] * len(range(0, len(weights), step))
        parts = [(owner, slice(step * number, step * (number + 1))) for number, owner in enumerate(owners) if owner]
        if len(parts) < len(owners):
            return None
        found = [owner.beliefs(weights[rows]) for owner, rows in parts]

        def backward(seeds: Array) -> Array:
            return np.vstack(
                [
                    owner.propagation.posterior_gradient(weights[rows], own, seeds[rows], owner.patience)
                    for (owner, rows), own in zip(parts, found)
                ]
            )

        logs, gradients, posteriors, is_sane = (np.concatenate([each[field] for each in found]) for field in range(4))
        return RareEstimate(logs, gradients, posteriors, is_sane, backward)

    @property
    def is_dear(self) -> bool:
        """Whether each row needs a plan of its own, which alone would cost more than the row may."""
        return self._graph.is_cyclic and PLANNING_EDGES * self._graph.size > self._work

    def factorised_estimate(self, weights: Array) -> RareEstimate:
        """For an event without queries. Cycles are cut as for `estimate`, but the rest takes linear time."""
        found = [factorised(with_cycles_cut(self._graph, row))(row[None], True, True) for row in weights]
        logs = np.concatenate([each.values[0] for each in found])
        gradients = np.vstack([pulled(each, np.ones((1, 1))) for each in found])
        posteriors, is_sane = np.empty((len(weights), 0)), np.ones(len(weights), np.bool_)
        return RareEstimate(logs, gradients, posteriors, is_sane, lambda _: np.zeros(weights.shape))


class _Relaxed(NamedTuple):
    propagation: Propagation
    patience: Patience
    bounds: RoughBounds

    @classmethod
    def of(cls, graph: Graph, work: int) -> "_Relaxed | None":
        elimination = Elimination(graph, None, ticks_per_entry=1.0)
        if not elimination.has_tables:
            return None
        is_exact = elimination.entries <= min(work, MOST_ENTRIES)  # Then it takes one round.
        propagation = Propagation(elimination, min(work if is_exact else work // USUAL_ROUNDS, MOST_ENTRIES))
        rounds = min(max(work // (propagation.circuit.edges + 1), FEWEST_ROUNDS), MOST_ROUNDS)
        return cls(propagation, Patience(rounds, TOLERANCE), RoughBounds(graph.with_roots(graph.roots[-1:])))

    def beliefs(self, weights: Array) -> Beliefs:
        """Where proofs part and meet again, messages can support each other until the event seems common."""
        ceilings = np.log([max(self.bounds(row)[0, 1], 1e-300) for row in weights]) + SLACK
        return self.propagation.beliefs(weights, self.patience, ceilings)
