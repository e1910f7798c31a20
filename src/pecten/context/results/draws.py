"""The draws among weighted alternatives that only some worlds make.

A run has inputs for the draw of every derivation. In a world in which that derivation does not hold, the draw is not
made: its outcome is no part of the world, and must not count towards the world's probability.
"""

from dataclasses import replace

import numpy as np

from pecten.engine.database import Database
from pecten.graph.graph import Graph
from pecten.graph.inputs import Label, UsedInputs
from pecten.graph.nodes import NOT, OR, TRUE
from pecten.runtime.jit import Array


class ConditionalDraws:
    """The draws of a finished run whose derivations are uncertain. `bodies` has the node of each derivation."""

    def __init__(self, database: Database, inputs: UsedInputs) -> None:
        self._database, self._inputs = database, inputs
        bodies, leaders = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for variables, conditions in database.weighted_draws:
            uncertain = (conditions != TRUE).any(axis=0)
            nodes = np.full(uncertain.sum(), TRUE)
            for condition in conditions:
                nodes = database.recording.gates(OR, nodes, condition[uncertain])
            bodies.append(nodes)
            leaders.append(inputs.places_of(variables[uncertain, 0]))
        self.bodies = np.concatenate(bodies)
        self._leaders = np.concatenate(leaders)  # The first alternative of each, which names its group.

    def decided(self, made: Array) -> Array:
        """Which inputs belong to a world, given which of the draws it has `made`."""
        return ~np.isin(self._inputs.groups, self._leaders[~made])

    def with_skipping(self, observed: Array) -> tuple[Graph, UsedInputs]:
        """A graph of conditions whose heaviest world is the likeliest one, given the `observed` nodes.

        Maximising would give a draw that is not made the weight of its best outcome, where it should count as 1. So
        each draw gets one more outcome, "skipped", which is allowed only then, and weighs as much as all the others.
        These inputs come after those of the run.
        """
        recording, own = self._database.recording, len(self._inputs)
        variables = recording.inputs.add(np.full(len(self.bodies), 0.5), lambda _: Label("a skipped draw"))
        skipped = recording.nodes(len(variables), variables)
        allowed = recording.gates(NOT, recording.gates(OR, self.bodies, skipped))
        graph, inputs = self._database.graph(np.append(observed, allowed), [slice(None)])
        groups = np.append(inputs.groups[:own], self._leaders)
        weights = np.where(np.isin(inputs.groups, self._leaders), inputs.weights / 2, inputs.weights)
        return graph._replace(groups=groups), replace(inputs, weights=weights, groups=groups)
