"""Aims the search at the roots, where they are few and the cycles beneath them are large.

Such cycles and all that depends on them become one region, which is searched as a cycle is, but by A*: a
candidate's key is its cost plus the least that the way from its node to a root can add. Each node still gets its
proofs in the same order, so the results are the same, and the search ends as soon as the roots are full.
"""

from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, STORED
from pecten.provenance.proofs import store as ps
from pecten.runtime.jit import Array, int64, kernel, routine
from pecten.runtime.pointers import Pointer
from pecten.runtime.structures.unions import unite

NODES_A_ROOT = 8  # With fewer, too little of a region would be left out to pay for its larger heap.
GOAL, SEEDED = 1, 2  # A search ends when its goals are full. It starts from nodes that need no other of its nodes.


class Aim(NamedTuple):
    """A node's unit is the first node of its true cycle, or itself. A step joins two units of a region."""

    roles: Array
    units: Array
    step_starts: Array  # By the head of the step's derivation.
    steps: Array  # Rows of (the child's unit, the head's unit, the other child or -1 if that is in the region).
    supports: Array  # For each unit, the set of all that its proofs may decide.


NO_AIM = Aim(*(np.zeros(0, np.int32),) * 3, np.zeros((0, 3), np.int32), np.zeros((0, ps.SET_WORDS), np.int64))


def aimed(graph: Graph, positions: Array, position_of: Array) -> tuple[Graph, Aim]:
    """The graph with each region's nodes together, and marked as one cycle."""
    if not graph.is_cyclic or len(graph.roots) * NODES_A_ROOT > len(graph.kinds):
        return graph, NO_AIM
    units, regions = _regions(graph.kinds, graph.starts, graph.left, graph.right, graph.cycle_ends, graph.roots)
    if not regions.any():
        return graph, NO_AIM
    order = np.argsort(regions, kind="stable")
    moved, regions = np.empty(len(order), np.int32), regions[order]
    moved[order] = np.arange(len(order))
    ends = np.where(graph.cycle_ends, moved[graph.cycle_ends - 1] + 1, 0)[order] * (regions == 0)
    firsts = np.flatnonzero(np.diff(regions)) + 1
    ends[firsts] = np.append(firsts[1:], len(order))
    derivations = np.argsort(moved[graph.heads], kind="stable")
    starts = np.append(0, np.cumsum(np.diff(graph.starts)[order])).astype(np.int32)
    left, right = moved[graph.left[derivations]], moved[graph.right[derivations]]
    graph, units = (
        Graph(graph.kinds[order], starts, left, right, ends, moved[graph.roots], graph.groups, graph.free),
        moved[units[order]],
    )
    found = _steps(graph.kinds, starts, left, right, graph.roots, units, firsts[0], positions, position_of)
    return graph, Aim(found[0], units, *found[1:])


@kernel
def _regions(
    kinds: Array, starts: Array, left: Array, right: Array, cycle_ends: Array, roots: Array
) -> tuple[Array, Array]:
    """Each node's unit, and its region or 0. What a negation reads needs all its proofs first, so it is in none."""
    size = len(kinds)
    units, leaders, negated = np.empty(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.bool_)
    for node in range(size - 1, -1, -1):
        end = max(node + 1, cycle_ends[node])
        negated[node] |= kinds[node] == NOT or kinds[node] == STORED
        for member in range(node, end):
            units[member] = node
            negated[node] |= negated[member]
        if negated[node]:
            for d in range(starts[node], starts[end]):
                negated[left[d]] = negated[right[d]] = True
    for node in range(size):
        leaders[node] = units[node] if cycle_ends[units[node]] and not negated[units[node]] else 0
    for node in range(size):
        for d in range(starts[node], 0 if negated[units[node]] else starts[node + 1]):
            for child in (left[d], right[d]):
                if leaders[child]:
                    leaders[node] = unite(leaders, child, leaders[node] or child)
    # A region must have nodes to spare, and be mostly cyclic: the heap is a slow way through acyclic nodes.
    spare, cyclic = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for node in range(size):
        leaders[node] = leaders[leaders[node]]
        spare[leaders[node]] += 1
        cyclic[leaders[node]] += (starts[node + 1] - starts[node]) * (1 if cycle_ends[units[node]] else -1)
    for root in roots:
        spare[leaders[root]] -= NODES_A_ROOT
    for node in range(size):
        leaders[node] *= spare[leaders[node]] >= 0 and cyclic[leaders[node]] >= 0
    return units, leaders


@kernel
def _steps(
    kinds: Array,
    starts: Array,
    left: Array,
    right: Array,
    roots: Array,
    units: Array,
    first: int,
    positions: Array,
    position_of: Array,
) -> tuple[Array, ...]:
    """The fields of `Aim` besides the units, given that the regions are the nodes from `first` on."""
    size, count = len(kinds), 0
    roles, step_starts = np.zeros(size, np.int32), np.zeros(size + 1, np.int32)
    steps, supports = np.empty((2 * len(left), 3), np.int32), np.zeros((size, ps.SET_WORDS), np.int64)
    for node in range(size):
        unit, roles[node] = units[node], GOAL if node < first else 0
        if kinds[node] >= 0:
            for word in range(ps.SET_WORDS):
                supports[node, word] = positions[position_of[kinds[node]], ps.DECIDED + word]
        for d in range(starts[node], starts[node + 1]):
            roles[node] |= SEEDED if max(left[d], right[d]) < first else 0
            for child, other in ((left[d], right[d]), (right[d], left[d])):
                for word in range(ps.SET_WORDS):
                    supports[unit, word] |= supports[units[child], word]
                if child >= first and units[child] != unit:
                    steps[count, 0], steps[count, 1] = units[child], unit
                    steps[count, 2] = other if other < first else -1
                    count += 1
        step_starts[node + 1] = count
    for root in roots:
        roles[root] |= GOAL
    return roles, step_starts, steps[:count], supports


@routine
def estimate(space: ps.Space, aim: tuple[Pointer, ...], first: int, end: int) -> None:
    """Fill `space.ahead` for a region whose nodes are empty, and whose other children have their proofs."""
    roles, units, step_starts, steps, supports = aim
    ahead = space.ahead
    for node in range(first, end):
        ahead[node] = ps.NO_COST
        if roles[node] & GOAL:
            ahead[units[node]] = 0
    for step in range(step_starts[end] - 1, step_starts[first] - 1, -1):
        child, head, other = steps[3 * step], steps[3 * step + 1], steps[3 * step + 2]
        added = 0 if other < 0 else ps.least_outside(space, int64(other), ps.set_at(supports, ps.SET_WORDS * child))
        ahead[child] = min(ahead[child], ahead[head] + added)
    for node in range(first, end):
        ahead[node] = ahead[units[node]]
