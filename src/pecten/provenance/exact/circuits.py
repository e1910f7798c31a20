"""The values of a compiled graph, and their gradients."""

import numpy as np

from pecten.counting.circuit import FALSE
from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.circuit.wide import Wide
from pecten.provenance.base import EXACT, FIXED, UNDERFLOW, Draws, Evaluation
from pecten.runtime.jit import Array


class CircuitEvaluator:
    def __init__(self, choices: ChoiceCircuit) -> None:
        self.choices, self.possible = choices, choices.circuit.roots != FALSE

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        choices, circuit = self.choices, self.choices.circuit
        leaves = choices.leaves(weights)
        found = circuit.values(leaves)
        values, wide = np.minimum(np.maximum(found, 0.0), 1.0), None
        if log and found[self.possible].min(initial=1.0) < UNDERFLOW:
            np.maximum(leaves[:-1], 0.0, out=leaves[:-1])
            wide = circuit.wide_values(leaves)
            values = np.where(wide.mantissa > 0, np.minimum(wide.log(), 0.0), -np.inf)
        elif log:
            with np.errstate(divide="ignore"):
                values = np.log(values)

        def backward(seeds: Array) -> Array:
            if wide is not None:
                by_leaves = circuit.wide_gradient(leaves, Wide.of(seeds.T) / wide)[1].floats()
                return choices.pull_back(weights, by_leaves.clip(-_LARGEST, _LARGEST))
            scaled = seeds.T / np.where(found > 0, found, np.inf) if log else seeds.T
            return choices.pull_back(weights, circuit.gradient(leaves, scaled)[1])

        return Evaluation(values.T, self._kept(weights), backward if gradient else None, EXACT)

    def _kept(self, weights: Array) -> Array:
        """Whether each root holds in some world without pruned facts, however unlikely that world is."""
        if weights.min(initial=0.0) >= 0:
            return self.possible[None].repeat(len(weights), axis=0)
        leaves = self.choices.leaves(weights)
        leaves[: weights.shape[1]], leaves[weights.shape[1] :], leaves[-1] = weights.T >= 0, 1.0, 0.0
        # This counts products. One that overflowed and then met a 0 is in doubt.
        counts = self.choices.circuit.values(leaves)
        return (self.choices.circuit.wide_values(leaves).mantissa if np.isnan(counts).any() else counts).T > 0


_LARGEST = 1e305  # So that a difference of two derivatives is a number.
