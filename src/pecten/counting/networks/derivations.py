"""A product of tables as a derivation graph, so that its sum is a probability, up to a known factor.

A table whose rows have equal sums *draws* its last variable: each row is an exclusive group. Any other variable is
drawn by its own weights. Every other table is a test that a world passes with a chance of its entry divided by the
table's largest, and the evidence is that the world passes them all.
"""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from pecten.counting.networks.product import TableProduct, TableStack, cubes
from pecten.graph.arrange import NO_NODES, Adjacency, arranged
from pecten.graph.graph import Graph
from pecten.graph.nodes import PRODUCT, TRUE
from pecten.graph.recording import Recording
from pecten.runtime.jit import Array

EQUAL_SUMS = 1e-6  # Files round their entries.
ROUNDING = 1e-12


class Derivations(NamedTuple):
    """The graph's roots are each state of each of the product's variables, and last the evidence."""

    graph: Graph
    weights: Array
    log_scale: float  # Of the factor from the evidence's probability to the product's sum.
    log_error: float  # How far rounding may have moved the logarithm of any world's weight.


def derivations_of(product: TableProduct, values: Array) -> Derivations:
    """`values` has the number in each slot. Some world must have a weight above 0."""
    stacks = [stack._replace(entries=values[stack.entries]) for stack in product.stacks()]
    drawing = _drawing_tables(product, stacks)
    builder = _GraphBuilder(product.sizes)
    is_drawn = drawing >= 0
    log_priors = np.zeros(product.sizes.sum())
    for stack in stacks:
        draws = np.isin(stack.numbers, drawing)
        if draws.any():
            builder.draw(stack.scopes[draws], stack.entries[draws])
        is_prior = ~is_drawn[stack.scopes[:, 0]] if stack.scopes.shape[1] == 1 else np.zeros_like(draws)
        if is_prior.any():
            with np.errstate(divide="ignore"):
                np.add.at(log_priors, builder.rows(stack.scopes[is_prior, 0]), np.log(stack.entries[is_prior]))
        if (tests := ~draws & ~is_prior).any():
            builder.test(stack.scopes[tests], stack.entries[tests])
    for size in np.unique(product.sizes[~is_drawn]):
        variables = np.flatnonzero(~is_drawn & (product.sizes == size))
        logs = log_priors[builder.rows(variables)]
        builder.log_scale += logs.max(1).sum()
        builder.draw(variables[:, None], np.exp(logs - logs.max(1, keepdims=True)))
    return builder.finished()


def _drawing_tables(product: TableProduct, stacks: list[TableStack]) -> Array:
    """For each variable, the number of the table that draws it from others, or -1. No variable is its own ancestor."""
    drawing, parents = np.full(len(product.sizes), -1), {}
    for numbers, scopes, entries in sorted(stacks, key=lambda stack: stack.scopes.shape[1]):
        if scopes.shape[1] > 1:
            sums = entries.sum(-1).reshape(len(numbers), -1)
            is_even = sums.min(1) >= sums.max(1) * (1 - EQUAL_SUMS)
            for number, (*others, last) in zip(numbers[is_even].tolist(), scopes[is_even].tolist()):
                drawing[last], parents[last] = number, others
    drawing[_cycle_breakers(parents)] = -1
    return drawing


def _cycle_breakers(parents: dict[int, list[int]]) -> list[int]:
    """Variables without whose parents no cycle is left. Kahn's algorithm takes one whenever it is stuck."""
    children = defaultdict(list)
    for child, own in parents.items():
        for parent in own:
            children[parent].append(child)
    missing = {child: sum(parent in parents for parent in own) for child, own in parents.items()}
    ready, breakers = deque(child for child in parents if not missing[child]), []
    for stuck in [None, *parents]:
        if stuck is not None and missing[stuck] > 0:
            breakers.append(stuck)
            ready.append(stuck)
            missing[stuck] = 0
        while ready:
            for child in children[ready.popleft()]:
                missing[child] -= 1
                if missing[child] == 0:
                    ready.append(child)
    return breakers


class _GraphBuilder:
    def __init__(self, sizes: Array) -> None:
        self._sizes, self._first_rows = sizes, np.cumsum(sizes) - sizes
        self._recording = Recording()
        self._states = self._recording.nodes(int(sizes.sum()))
        self._passed = [np.array([TRUE])]
        self._weights, self._groups, self._inputs = [np.zeros(0)], [np.zeros(0, np.int64)], 0
        self.log_scale, self._log_error = 0.0, ROUNDING

    def rows(self, variables: Array) -> Array:
        """[variables, states], for variables of one size."""
        return self._first_rows[variables, None] + np.arange(self._sizes[variables[0]])

    def draw(self, scopes: Array, tables: Array) -> None:
        """Let each table draw its last variable."""
        sums = tables.sum(-1, keepdims=True)
        log_sums = np.log(sums.reshape(len(tables), -1))
        self.log_scale += log_sums.max(1).sum()
        self._log_error += np.ptp(log_sums, axis=1).sum()
        places = np.argwhere(tables > 0)
        rows = np.flatnonzero(tables > 0) // tables.shape[-1]
        choices = self._chances((tables / sums)[*places.T], rows)
        states = self._states[self._first_rows[scopes[places[:, 0]]] + places[:, 1:]]
        self._recording.derive(states[:, -1], self._conjunctions(states[:, :-1]), choices)

    def test(self, scopes: Array, tables: Array) -> None:
        """Add each table to the evidence."""
        largest = tables.reshape(len(tables), -1).max(1)
        self.log_scale += np.log(largest).sum()
        places, is_fixed = cubes(tables, tables > 0)
        coins = self._chances(tables[*places.T] / largest[places[:, 0]], np.arange(len(places)))
        states = np.where(is_fixed, self._states[self._first_rows[scopes[places[:, 0]]] + places[:, 1:]], TRUE)
        self._passed.append(self._recording.nodes(len(tables)))
        self._recording.derive(self._passed[-1][places[:, 0]], self._conjunctions(states), coins)

    def _chances(self, chances: Array, groups: Array) -> Array:
        """A node for each chance. Those with the same one of the sorted `groups` exclude each other."""
        is_uncertain = (chances < 1) | (np.bincount(groups)[groups] > 1)
        own, nodes = groups[is_uncertain], np.full(len(chances), TRUE)
        nodes[is_uncertain] = self._recording.nodes(len(own), self._inputs + np.arange(len(own)))
        self._weights.append(chances[is_uncertain])
        self._groups.append(self._inputs + np.searchsorted(own, own))
        self._inputs += len(own)
        return nodes

    def _conjunctions(self, nodes: Array) -> Array:
        """Of each row. Neighbouring rows share the gates for the columns that they begin with."""
        found, is_new = np.full(len(nodes), TRUE), np.arange(len(nodes)) == 0
        for column in nodes.T:
            is_new[1:] |= column[1:] != column[:-1]
            found = self._recording.gates(PRODUCT, found[is_new], column[is_new])[np.cumsum(is_new) - 1]
        return found

    def finished(self) -> Derivations:
        recording, passed = self._recording, np.concatenate(self._passed)
        roots = np.append(self._states, recording.conjunctions(passed, np.zeros(len(passed), np.int64)))
        arrays = arranged(NO_NODES, Adjacency.of(recording.kinds, recording.derivations), roots)
        graph = Graph(*arrays, np.concatenate(self._groups), np.zeros(self._inputs, np.bool_))  # type: ignore[call-arg]
        return Derivations(graph, np.concatenate(self._weights), float(self.log_scale), float(self._log_error))
