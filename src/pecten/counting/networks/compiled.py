"""A network as a circuit, and the questions that it answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from decimal import Decimal
from typing import Any

import numpy as np

from pecten.counting.circuit import Circuit
from pecten.counting.circuit.wide import Wide
from pecten.counting.networks.states import Findings, StateSpace, impossible_evidence
from pecten.counting.result import Count
from pecten.counting.saving import save_network
from pecten.errors import plural
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array


@dataclass(frozen=True, slots=True, eq=False)
class Answers:
    """For each set of evidence: its probability, the natural logarithm of that, and the posteriors.

    `posteriors[variable]` is [batch, states], and is NaN for evidence of probability 0.
    """

    probabilities: Array
    log_probabilities: Array
    posteriors: dict[str, Array]


@entry_point
@dataclass(frozen=True, slots=True, eq=False, repr=False)
class CompiledNetwork:
    """Made by `Network.compile`, `Network.given` or `load`. A query is one pass up the circuit and at most one down.

    A query's evidence comes on top of any that is built in.
    """

    space: StateSpace
    circuit: Circuit  # Its leaves are an indicator for each state, and then the parameters.
    parameters: Array
    likelihoods: Array  # Of each state, under the evidence that is built in.
    bounded: bool  # Whether no slot or derivative exceeds 1 while no indicator does.

    @property
    def states(self) -> dict[str, list[str]]:
        """The states of each variable."""
        return self.space.states

    def __setstate__(self, state: list[Any]) -> None:
        if len(state) == 2:  # The first release held the network itself.
            network, circuit = state
            space = StateSpace(network.states)
            state = [space, circuit, network.parameters, np.ones(space.rows), network.bayesian]
        for field, value in zip(fields(self), state):
            object.__setattr__(self, field.name, value)

    def __repr__(self) -> str:
        return f"<CompiledNetwork: {plural(len(self.states), 'variable')}, {plural(self.circuit.edges, 'edge')}>"

    def _indicators(self, batch: Sequence[Findings]) -> Array:
        if not any(batch):
            return self.likelihoods[:, None].repeat(len(batch), axis=1)
        indicators = self.space.indicators(batch)
        if (self.likelihoods != 1).any():
            indicators *= self.likelihoods[:, None]
        return indicators

    def _evaluate(self, batch: Sequence[Findings], gradient: bool) -> tuple[Wide, Array]:
        indicators = self._indicators(batch)
        bounded = self.bounded and indicators.max(initial=0) <= 1
        values, gradients = self.circuit.value_and_log_gradient(indicators, bounded, self.parameters, gradient)
        indicators *= gradients
        return values, indicators

    def given(self, evidence: Findings) -> "CompiledNetwork":
        """The same circuit with this evidence built in too."""
        return replace(self, likelihoods=self._indicators([evidence])[:, 0])

    def count(self, evidence: Findings | None = None) -> Count:
        """The probability of the evidence."""
        value = self._evaluate([evidence or {}], False)[0].decimal()
        return Count(value, "bn", value > 0)

    def posteriors(self, evidence: Findings | None = None) -> dict[str, dict[str, float]]:
        """The probability of each state of each variable, given the evidence."""
        values, shares = self._evaluate([evidence or {}], True)
        if not values.mantissa[0]:
            raise impossible_evidence()
        return self.space.by_name(shares[:, 0].tolist())

    def query(self, batch: Sequence[Findings]) -> Answers:
        """The answers for many sets of evidence at once."""
        values, shares = self._evaluate(batch, True)
        shares[:, values.mantissa == 0] = np.nan
        return Answers(values.floats(), values.log(), {name: shares[rows].T for name, rows in self.space.spans()})

    def _leaves(self, evidence: Findings | None) -> Array:
        return np.concatenate([self._indicators([evidence or {}])[:, 0], self.parameters])

    def _worlds(self, chosen: Array) -> list[dict[str, str]]:
        labels = [(name, state) for name, states in self.states.items() for state in states]
        return [dict(labels[row] for row in np.flatnonzero(mask[: len(labels)]).tolist()) for mask in chosen]

    def most_probable(self, evidence: Findings | None = None) -> tuple[dict[str, str], Decimal]:
        """The most probable explanation: a state for every variable, and its probability together with the evidence."""
        weight, chosen = self.circuit.best(self._leaves(evidence))
        if not weight.mantissa:
            raise impossible_evidence()
        return self._worlds(chosen[None])[0], weight.decimal()

    def sample(self, draws: int, evidence: Findings | None = None, seed: int | None = None) -> list[dict[str, str]]:
        """Independent draws from the posterior."""
        total, chosen = self.circuit.sample(self._leaves(evidence), draws, np.random.default_rng(seed))
        if not total.mantissa:
            raise impossible_evidence()
        return self._worlds(chosen)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the circuit, with its names, parameters and built-in evidence, for `load`."""
        save_network(path, self.circuit, self.states, self.parameters, self.likelihoods, self.bounded)
