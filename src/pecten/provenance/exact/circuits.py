"""The values of a compiled graph, and their gradients."""

import numpy as np

from pecten.counting.circuit import FALSE
from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.provenance.base import EXACT, FIXED, UNDERFLOW, Draws, Evaluation
from pecten.runtime.jit import Array


class CircuitEvaluator:
    def __init__(self, choices: ChoiceCircuit) -> None:
        self.choices, self.possible = choices, choices.circuit.roots != FALSE

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        choices, circuit = self.choices, self.choices.circuit
        leaves = choices.leaves(weights)
        found = circuit.values(leaves)
        if log and found[self.possible].min(initial=1.0) < UNDERFLOW:
            return self._in_logarithms(weights, leaves, gradient)
        values = np.minimum(np.maximum(found, 0.0), 1.0)
        if log:
            with np.errstate(divide="ignore"):
                values = np.log(values)

        def backward(seeds: Array) -> Array:
            scaled = seeds.T / np.where(found > 0, found, np.inf) if log else seeds.T
            return choices.pull_back(weights, circuit.gradient(leaves, scaled)[1])

        return Evaluation(values.T, self._kept(weights), backward if gradient else None, EXACT)

    def _in_logarithms(self, weights: Array, leaves: Array, gradient: bool) -> Evaluation:
        """These passes are dear, so a lone root gets its gradient at once, unless some leaves are fixed."""
        choices, circuit = self.choices, self.choices.circuit
        np.maximum(leaves[choices.variables : -1], 0.0, out=leaves[choices.variables : -1])
        is_at_once = gradient and len(circuit.roots) == 1 and len(leaves) == circuit.leaves
        logs, by_leaves = circuit.logs(leaves, np.ones((1, len(weights))) if is_at_once else None)
        by_weights = choices.pull_back(weights, by_leaves) if is_at_once else None

        def backward(seeds: Array) -> Array:
            if by_weights is not None:
                return by_weights * seeds
            return choices.pull_back(weights, circuit.logs(leaves, seeds.T)[1])

        return Evaluation(np.minimum(logs, 0.0).T, self._kept(weights), backward if gradient else None, EXACT)

    def _kept(self, weights: Array) -> Array:
        """Whether each root holds in some world without pruned facts, however unlikely that world is."""
        if weights.min(initial=0.0) >= 0:
            return self.possible[None].repeat(len(weights), axis=0)
        leaves = self.choices.leaves(weights)
        leaves[: weights.shape[1]], leaves[weights.shape[1] :], leaves[-1] = weights.T >= 0, 1.0, 0.0
        # This counts products. One that overflowed and then met a 0 is in doubt.
        counts = self.choices.circuit.values(leaves)
        return (self.choices.circuit.wide_values(leaves).mantissa if np.isnan(counts).any() else counts).T > 0
