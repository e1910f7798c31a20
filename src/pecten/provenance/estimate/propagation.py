"""Belief propagation: the probability of a rare event, its gradient, and the probabilities of queries given it.

Each round is one pass up and down a relaxed circuit, whose derivatives are the new messages. With the smallest
mini-buckets, its fixed points are those of loopy belief propagation; with larger ones it comes closer, and without
copies it is exact. It promises no accuracy.
"""

from typing import NamedTuple

import numpy as np

from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.graphs.elimination import Elimination
from pecten.counting.graphs.relaxation import relaxed
from pecten.graph.nodes import FALSE
from pecten.provenance.estimate.factorised import factorised
from pecten.runtime.jit import Array, kernel

SAFE = 1e200  # Floats will do for a total within this factor of 1.
LARGEST = 1e300  # Of the logarithm's derivatives, as floats find them.
LEAST_SHARE = 1e-140  # Of a message, for a value that is possible. The product of two is a float.
LEAST_FIRST_SHARE = 1e-9
MOST_SCALE = 50.0  # The logarithm of the most by which a link's messages are scaled.
# Under a symmetric constraint, the converged gradient gives a fresh network little reason to tell classes apart. That
# of the second round does, as a pseudo-likelihood would, and a share of it costs little in accuracy.
EARLY_ROUND, EARLY_SHARE = 1, 0.4
NUDGE = 1e-4


class Patience(NamedTuple):
    rounds: int
    tolerance: float  # It stops once no belief moves by more.


class Beliefs(NamedTuple):
    """For some rows of weights."""

    log_probabilities: Array
    log_gradients: Array  # [rows, variables]
    posteriors: Array  # [rows, queries]
    is_sane: Array  # False where the rounds ended because the probability passed its ceiling.
    messages: Array  # [entries, rows]


class Propagation:
    def __init__(self, elimination: Elimination, most_entries: int) -> None:
        self.circuit, self._starts, nodes = relaxed(elimination, most_entries)
        problem = elimination.problem
        self._is_none, self._priors = nodes == FALSE, factorised(problem.graph.with_roots(nodes))
        self._rests, self._plain, self._queries = problem.leaves.rests, problem.leaves.count, len(problem.queries)
        self._choices = ChoiceCircuit(self.circuit, self._rests)

    def beliefs(
        self,
        weights: Array,
        patience: Patience,
        ceilings: Array,
        messages: Array | None = None,
        indicators: Array | float = 1.0,
    ) -> Beliefs:
        """Each row stops on its own, so that it does not depend on the others."""
        rows, first_message, sizes = len(weights), self._plain + self._queries, np.diff(self._starts)
        leaves = np.empty((self.circuit.leaves, rows))
        np.maximum(self._choices.leaves(weights), 0.0, out=leaves[: self._plain])
        leaves[self._plain : first_message] = indicators
        leaves[first_message:] = self._first_messages(weights) if messages is None else messages
        logs, found, final = np.full(rows, -np.inf), np.zeros((first_message, rows)), leaves[first_message:].copy()
        active, scales, is_sane = np.arange(rows), np.zeros(rows), np.ones(rows, np.bool_)
        for number in range(patience.rounds):
            totals, gradient = self._log_and_gradient(leaves)
            estimates = totals - scales * len(sizes)
            is_sane[active] = (estimates <= ceilings[active]) | (number == 0)
            is_alive = is_sane[active] & (totals > -np.inf)
            logs[active[is_alive]] = estimates[is_alive]
            found[:, active[is_alive]] = gradient[:first_message, is_alive]
            if number <= EARLY_ROUND:
                early = found.copy()
            # This keeps the total near 1, as far as floats allow.
            scales = np.where(is_alive, scales - totals / max(len(sizes), 1), 0.0).clip(-MOST_SCALE, MOST_SCALE)
            moves = _update(self._starts, leaves[first_message:], gradient[first_message:], np.exp(scales), number > 0)
            goes_on = is_alive & (moves > patience.tolerance) & (number + 1 < patience.rounds and len(sizes) > 0)
            if not goes_on.all():
                final[:, active[is_alive & ~goes_on]] = leaves[first_message:, is_alive & ~goes_on]
                active, scales, leaves = active[goes_on], scales[goes_on], leaves.compress(goes_on, axis=1)
            if not len(active):
                break
        posteriors = found[self._plain :].T.clip(0, 1)
        gradients = self._choices.pull_back(
            weights, found + EARLY_SHARE * (early - found) if messages is None else found
        )
        return Beliefs(np.minimum(logs, 0.0), gradients, posteriors, is_sane, final)

    def _first_messages(self, weights: Array) -> Array:
        """A copy starts with its original's factorised probabilities."""
        starts, sizes = self._starts[:-1], np.diff(self._starts)
        logs = self._priors(weights, log=True).values.T
        if not len(starts):
            return logs
        rests = (1 - np.add.reduceat(np.exp(logs), starts)).clip(LEAST_FIRST_SHARE).repeat(sizes, axis=0)
        logs = np.where(self._is_none[:, None], np.log(rests), logs).clip(-1e300)
        priors = np.exp(logs - np.logaddexp.reduceat(logs, starts).repeat(sizes, axis=0)).clip(LEAST_SHARE)
        return np.vstack([priors, np.ones(priors.shape)])

    def _log_and_gradient(self, leaves: Array) -> tuple[Array, Array]:
        """The logarithm of the total, and its gradient."""
        ones = np.ones((1, leaves.shape[1]))
        (totals,), gradient = self.circuit.gradient(leaves, ones)
        is_safe = (totals > 1 / SAFE) & (totals < SAFE) & (np.abs(gradient).max(0) / LARGEST < totals)
        totals = np.where(is_safe, totals, 1.0)
        gradient /= totals
        logs = np.log(totals)
        if not is_safe.all():
            (logs[~is_safe],), gradient[:, ~is_safe] = self.circuit.logs(leaves[:, ~is_safe], ones[:, ~is_safe])
        return logs, gradient

    def posterior_gradient(self, weights: Array, found: Beliefs, seeds: Array, patience: Patience) -> Array:
        """Of the posteriors weighted by `seeds`. It is how the log-gradient changes as their indicators are nudged."""
        sizes = np.abs(seeds).max(1, keepdims=True, initial=0.0)
        nudges = NUDGE * (seeds / np.where(sizes > 0, sizes, 1)).T
        start = patience._replace(tolerance=-1.0), np.full(len(weights), np.inf), found.messages
        above, below = (self.beliefs(weights, *start, 1 + way * nudges) for way in (1, -1))
        return (above.log_gradients - below.log_gradients) * sizes / (2 * NUDGE)


@kernel
def _update(starts: Array, messages: Array, gradient: Array, scales: Array, is_damped: bool) -> Array:
    """A prior becomes the derivative by its likelihood, and the reverse. Returns how far each row's beliefs differ.

    The dot product of each link's two messages is left at `scales`.
    """
    half, rows = starts[-1], messages.shape[1]
    moves, priors, likelihoods, both = np.zeros(rows), np.empty(rows), np.empty(rows), np.empty(rows)
    for link in range(len(starts) - 1):
        priors[:] = likelihoods[:] = both[:] = 1e-300
        for entry in range(starts[link], starts[link + 1]):
            for row in range(rows):
                prior, likelihood = gradient[half + entry, row], gradient[entry, row]
                old_prior, old_likelihood = messages[entry, row], messages[half + entry, row]
                moves[row] = max(moves[row], abs(old_prior * likelihood - old_likelihood * prior))
                if is_damped:
                    prior, likelihood = np.sqrt(prior * old_prior), np.sqrt(likelihood * old_likelihood)
                messages[entry, row], messages[half + entry, row] = prior, likelihood
                priors[row] += prior
                likelihoods[row] += likelihood
        for entry in range(starts[link], starts[link + 1]):
            for row in range(rows):
                prior, likelihood = messages[entry, row] / priors[row], messages[half + entry, row] / likelihoods[row]
                prior, likelihood = max(prior, LEAST_SHARE), max(likelihood, LEAST_SHARE)
                messages[entry, row], messages[half + entry, row] = prior, likelihood
                both[row] += prior * likelihood
        for entry in range(starts[link], starts[link + 1]):
            for row in range(rows):
                messages[half + entry, row] *= scales[row] / both[row]
    return moves
