"""Circuits over the probabilities of a graph's variables.

The leaves are the variables, then the *rests*, and last the constant -1. A rest is the event that none of some
members of one group holds. It is stored as (a variable, the rest of the other members or -1), so that rests share
their sums. A group that a product skips contributes its total, which is 1.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pecten.counting.circuit.circuit import FALSE, FIRST_LEAF, Circuit
from pecten.graph.graph import Graph
from pecten.runtime.jit import Array, kernel, uint64
from pecten.runtime.pointers import reals

# What is left of a group that sums to 1 but for rounding is 0, so that observing it is known to be impossible.
ROUNDING = 1e-14
_BLOCK = 64  # A matrix is transposed in blocks of so many variables, which stay in the cache.


@dataclass(frozen=True, eq=False)
class ChoiceCircuit:
    circuit: Circuit
    rests: Array  # int32 rows of (variable, earlier rest or -1).

    @property
    def variables(self) -> int:
        return self.circuit.leaves - len(self.rests) - 1

    def with_roots(self, roots: Array) -> "ChoiceCircuit":
        return ChoiceCircuit(replace(self.circuit, roots=np.ascontiguousarray(roots, np.int32)), self.rests)

    def over(self, variables: Array, count: int) -> "ChoiceCircuit":
        """The same circuit, with its variables as the `variables` among a larger `count`."""
        circuit, more = self.circuit, count - self.variables
        slots = np.arange(circuit.slots, dtype=np.int32)
        slots[FIRST_LEAF + self.variables :] += more
        slots[FIRST_LEAF : FIRST_LEAF + self.variables] = FIRST_LEAF + variables
        rests = np.stack([variables[self.rests[:, 0]], self.rests[:, 1]], axis=1, dtype=np.int32)
        renamed = slots[circuit.left], slots[circuit.right], slots[circuit.roots]
        return ChoiceCircuit(Circuit(circuit.leaves + more, circuit.starts, *renamed), rests)

    def leaves(self, weights: Array) -> Array:
        """The leaves [leaves, batch] for probabilities [batch, variables], of which a negative one counts as 0.

        A group that sums above 1 has a negative rest, so that the circuit stays the polynomial that it is.
        """
        return _leaves(np.ascontiguousarray(weights, np.float64), self.rests)

    def pull_back(self, weights: Array, gradient: Array) -> Array:
        """From a gradient by the leaves, which is overwritten, to that by `weights`."""
        return _pull_back(np.ascontiguousarray(weights, np.float64), self.rests, gradient)


class Leaves(NamedTuple):
    """The slots that a compiler gives a graph's inputs. Each array has an entry for each node."""

    holds: Array
    fails: Array  # The rest of this member alone.
    none: Array  # At a group's first node: the rest of all the group's nodes, or FALSE if one of them always holds.
    next_member: Array  # The next node of the same group, or 0.
    leader: Array  # The first node of the group.
    rests: Array
    minus_one: int  # The last leaf.

    @classmethod
    def of(cls, graph: Graph, negated: Array, branched: Array, complete: Array | None = None) -> "Leaves":
        """Only the `negated` nodes get `fails`, and only the groups with a `branched` node get `none`.

        `complete` marks the variables whose groups are known to sum to 1. That helps only where the graph has a node
        for every member.
        """
        marks = np.zeros(len(graph.groups), np.bool_) if complete is None else complete
        *arrays, rests = _assign(graph, negated, branched, marks)
        return cls(*arrays, rests, FIRST_LEAF + len(graph.groups) + len(rests))  # type: ignore[call-arg]

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.minus_one + 1 - FIRST_LEAF


@kernel
def _assign(graph: Graph, negated: Array, branched: Array, complete: Array) -> tuple[Array, ...]:
    size, first_rest = len(graph.kinds), FIRST_LEAF + len(graph.groups)
    holds, fails, none = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.int32)
    next_member, leader = np.zeros(size, np.int32), np.zeros(size, np.int32)
    latest, wanted = np.zeros(len(graph.groups), np.int32), np.zeros(size, np.bool_)
    without_node = np.zeros(len(graph.groups), np.int32)  # For each group, how many of its members have none.
    for group in graph.groups:
        without_node[group] += 1
    for node in range(size):
        if graph.kinds[node] >= 0:
            group = graph.groups[graph.kinds[node]]
            without_node[group] -= 1
            holds[node], leader[node] = FIRST_LEAF + graph.kinds[node], leader[latest[group]] if latest[group] else node
            next_member[latest[group]] = node
            latest[group] = node
            wanted[leader[node]] |= branched[node]
    next_member[FALSE] = 0
    rests, count = np.empty((2 * len(graph.groups), 2), np.int32), 0
    for node in range(size):
        variable = graph.kinds[node]
        if variable < 0:
            continue
        starts_chain = leader[node] == node and wanted[node]
        if negated[node] or starts_chain:
            rests[count, 0], rests[count, 1], fails[node] = variable, -1, first_rest + count
            count += 1
        if starts_chain and (without_node[graph.groups[variable]] or not complete[variable]):
            member = next_member[node]
            while member:
                rests[count, 0], rests[count, 1] = graph.kinds[member], count - 1
                count, member = count + 1, next_member[member]
            none[node] = first_rest + count - 1
    return holds, fails, none, next_member, leader, rests[:count]


@kernel
def _leaves(weights: Array, rests: Array) -> Array:
    batch, variables = weights.shape
    leaves = np.empty((variables + len(rests) + 1, batch))
    leaves[-1] = -1.0
    given, rows = reals(weights), reals(leaves)
    for first in range(0, variables, _BLOCK):
        for sample in range(batch):
            for variable in range(first, min(first + _BLOCK, variables)):
                rows[variable * batch + sample] = max(given[sample * variables + variable], 0.0)
    for rest in range(len(rests)):
        variable, earlier = rests[rest, 0], rests[rest, 1]
        for sample in range(batch):
            left = (1.0 if earlier < 0 else leaves[variables + earlier, sample]) - leaves[variable, sample]
            leaves[variables + rest, sample] = 0.0 if earlier >= 0 and abs(left) < ROUNDING else left
    return leaves


@kernel
def _pull_back(weights: Array, rests: Array, gradient: Array) -> Array:
    batch, variables = weights.shape
    for rest in range(len(rests) - 1, -1, -1):
        variable, earlier = rests[rest, 0], rests[rest, 1]
        for sample in range(batch):
            gradient[variable, sample] -= gradient[variables + rest, sample]
            if earlier >= 0:
                gradient[variables + earlier, sample] += gradient[variables + rest, sample]
    result = np.empty((batch, variables))
    given, rows = reals(weights), reals(result)
    for first in range(0, variables, _BLOCK):
        for sample in range(batch):
            for variable in range(first, min(first + _BLOCK, variables)):
                at = sample * variables + variable
                rows[at] = gradient[uint64(variable), uint64(sample)] if given[at] >= 0 else 0.0
    return result
