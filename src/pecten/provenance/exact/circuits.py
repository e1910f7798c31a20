"""A derivation graph as a circuit, and that circuit's values."""

from functools import cached_property

import numpy as np

from pecten.counting.bdd.compiler import compile_network
from pecten.counting.bdd.export import ChoiceCircuit, to_circuit
from pecten.counting.bdd.network import Network
from pecten.counting.circuit.wide import Wide
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import FALSE
from pecten.graph.simplification import simplified
from pecten.provenance.base import EXACT, FIXED, UNDERFLOW, Draws, Evaluation
from pecten.runtime.jit import Array


def network_of(graph: Graph, inputs: UsedInputs) -> Network:
    """The kinds of a graph are those of a network, where STORED is SATISFIABLE."""
    gates = graph.kinds, graph.starts, graph.left, graph.right, graph.cycle_ends
    return Network(*gates, graph.roots, inputs.groups, inputs.free)


class Compiled:
    """An evaluator of exact probabilities. The roots that are not `finished` within the budget evaluate to 0."""

    def __init__(self, graph: Graph, inputs: UsedInputs, budget: int) -> None:
        self._groups = inputs.groups
        self._diagrams = compile_network(network_of(simplified(graph), inputs), budget)
        self.finished, self.possible = self._diagrams.finished, self._diagrams.roots != FALSE
        self.work, self.out_of_memory = self._diagrams.work, self._diagrams.out_of_memory

    @cached_property
    def choices(self) -> ChoiceCircuit:
        choices = to_circuit(self._diagrams, len(self._groups))
        del self._diagrams
        return choices

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        choices, circuit = self.choices, self.choices.circuit
        leaves = choices.leaves(weights)
        found = circuit.values(leaves)
        values, wide = np.minimum(np.maximum(found, 0.0), 1.0), None
        if log and found[self.possible].min(initial=1.0) < UNDERFLOW:
            wide = circuit.wide_values(np.maximum(leaves, 0.0, out=leaves))
            values = np.minimum(wide.log(), 0.0)
        elif log:
            with np.errstate(divide="ignore"):
                values = np.log(values)

        def backward(seeds: Array) -> Array:
            if wide is not None:
                return choices.pull_back(weights, circuit.wide_gradient(leaves, Wide.of(seeds.T) / wide)[1].floats())
            scaled = seeds.T / np.where(found > 0, found, np.inf) if log else seeds.T
            return choices.pull_back(weights, circuit.gradient(leaves, scaled)[1])

        return Evaluation(values.T, self._kept(weights), backward if gradient else None, EXACT)

    def _kept(self, weights: Array) -> Array:
        """Whether each root holds in some world without pruned facts, however unlikely that world is."""
        if weights.min(initial=0.0) >= 0:
            return self.possible[None].repeat(len(weights), axis=0)
        leaves = self.choices.leaves(weights)
        leaves[: weights.shape[1]], leaves[weights.shape[1] :] = weights.T >= 0, 1.0
        # This counts products. One that overflowed and then met a 0 is in doubt.
        counts = self.choices.circuit.values(leaves)
        return (self.choices.circuit.wide_values(leaves).mantissa if np.isnan(counts).any() else counts).T > 0
