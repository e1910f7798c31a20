"""Whole worlds given evidence: the most probable one, and random ones."""

import numpy as np

from pecten.counting.circuit.choices import ROUNDING, ChoiceCircuit
from pecten.graph.inputs import UsedInputs
from pecten.runtime.jit import Array, kernel

CELLS_AT_ONCE = 1 << 24


class Worlds:
    """The worlds in which a circuit's one root holds, as masks over the inputs. No free input is in any."""

    def __init__(self, choices: ChoiceCircuit, inputs: UsedInputs) -> None:
        self.circuit, self.rests, self.groups = choices.circuit, choices.rests, inputs.groups
        self.weights = np.where(inputs.free, 0.0, inputs.weights)
        self.leaves = np.maximum(choices.leaves(self.weights[None])[:, 0], 0.0)
        # By a group's first member: the probability that none holds.
        nothing = 1 - np.bincount(self.groups, self.weights, len(inputs))
        sizes = np.bincount(self.groups, minlength=len(inputs))
        self.nothing = np.where(nothing < ROUNDING * (sizes > 1), 0.0, nothing)
        self.members = np.lexsort((-self.weights, self.groups))  # By group, likeliest first.

    def most_probable(self) -> Array:
        # With each weight relative to its group's best outcome, a group that the circuit skips contributes 1.
        best = self.nothing.copy()
        np.maximum.at(best, self.groups, self.weights)
        others = _best_of_rests(self.rests, self.groups, self.weights, self.nothing, self.members)
        relative = np.concatenate([self.weights / best[self.groups], others / best[self.groups[self.rests[:, 0]]], [0]])
        return self._completed(self.circuit.best(relative)[1][None], np.full((1, len(self.groups)), -1.0))[0]

    def log_prior(self, world: Array, decided: Array) -> float:
        """The log-probability of a world's outcomes in those groups whose inputs are `decided`."""
        outcomes = self.nothing.copy()
        outcomes[self.groups[world]] = self.weights[world]
        return float(np.log(outcomes[decided]).sum())

    def sample(self, count: int, random: np.random.Generator) -> Array:
        step, parts = max(1, CELLS_AT_ONCE // max(1, len(self.leaves))), [np.zeros((0, len(self.groups)), np.bool_)]
        for first in range(0, count, step):
            chosen = self.circuit.sample(self.leaves, min(step, count - first), random)[1]
            parts.append(self._completed(chosen, random.random((len(chosen), len(self.groups)))))
        return np.concatenate(parts)

    def _completed(self, chosen: Array, draws: Array) -> Array:
        return _completed(chosen, self.rests, self.groups, self.weights, self.nothing, self.members, draws)


@kernel
def _best_of_rests(rests: Array, groups: Array, weights: Array, nothing: Array, members: Array) -> Array:
    """The probability of the likeliest outcome that each rest allows."""
    firsts, barred, best = np.zeros(len(groups), np.int64), np.zeros(len(groups), np.int64), np.zeros(len(rests))
    for place in range(len(members) - 1, -1, -1):
        firsts[groups[members[place]]] = place
    for rest in range(len(rests)):
        link, group = rest, groups[rests[rest, 0]]
        while link >= 0:
            barred[rests[link, 0]], link = rest + 1, rests[link, 1]
        place = firsts[group]
        while place < len(members) and barred[members[place]] == rest + 1:
            place += 1
        allowed = place < len(members) and groups[members[place]] == group
        best[rest] = max(nothing[group], weights[members[place]] if allowed else 0.0)
    return best


@kernel
def _completed(
    chosen: Array, rests: Array, groups: Array, weights: Array, nothing: Array, members: Array, draws: Array
) -> Array:
    """Decide each group that the chosen leaves leave open: by a uniform draw, or for the best if that is negative."""
    variables = len(groups)
    worlds, barred = np.zeros((len(chosen), variables), np.bool_), np.zeros(variables, np.int64)
    for world in range(len(chosen)):
        for rest in range(len(rests)):
            link = rest if chosen[world, variables + rest] else -1
            while link >= 0:
                barred[rests[link, 0]], link = world + 1, rests[link, 1]
        end = 0
        while end < variables:
            first, group, taken = end, groups[members[end]], -1
            total = nothing[group]
            while end < variables and groups[members[end]] == group:
                total += 0.0 if barred[members[end]] == world + 1 else weights[members[end]]
                taken = members[end] if chosen[world, members[end]] else taken
                end += 1
            goal = draws[world, group] * total
            for place in range(first, end):
                member = members[place]
                if taken < 0 and barred[member] != world + 1:
                    goal -= weights[member]
                    if weights[member] > nothing[group] if draws[world, group] < 0 else goal < 0:
                        taken = member
            if taken >= 0:
                worlds[world, taken] = True
    return worlds
