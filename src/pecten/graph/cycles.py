"""The cyclic components of a graph: who uses whom within them, and a cut that leaves no cycle."""

import numpy as np

from pecten.graph.arrange import rebuilt
from pecten.graph.graph import Graph
from pecten.graph.nodes import PRODUCT
from pecten.runtime.jit import Array, kernel

NO_USES: tuple[Array, Array] = np.zeros(1, np.int32), np.zeros((0, 2), np.int32)


def uses_within_cycles(graph: Graph) -> tuple[Array, Array]:
    """(use_starts, uses): for each node, the (derivation, head) pairs of its own component that it feeds."""
    if not graph.is_cyclic:
        return NO_USES
    return _uses_within_cycles(graph)


def without_cycles(graph: Graph) -> Graph:
    """Within each component, keep only the derivations whose tuples are all shallower than their head.

    A tuple's depth is the height of its lowest derivation tree within the component, so no rule order matters.
    """
    if not graph.is_cyclic:
        return graph
    keep = _from_shallower(graph, *uses_within_cycles(graph))
    return rebuilt(graph, graph.kinds, graph.derivations[keep], graph.roots)


@kernel
def _uses_within_cycles(graph: Graph) -> tuple[Array, Array]:
    starts, left, right, cycle_ends = graph.starts, graph.left, graph.right, graph.cycle_ends
    size = len(cycle_ends)
    use_starts = np.zeros(size + 2, np.int32)
    uses = np.empty((0, 2), np.int32)
    for filling in range(2):
        for first in range(size):
            for head in range(first, cycle_ends[first]):
                for d in range(starts[head], starts[head + 1]):
                    for side in range(1 if left[d] == right[d] else 2):
                        child = right[d] if side else left[d]
                        if child >= first:
                            if filling:
                                uses[use_starts[child + 1], 0], uses[use_starts[child + 1], 1] = d, head
                            use_starts[child + 2 - filling] += 1
        if not filling:
            for node in range(size):
                use_starts[node + 2] += use_starts[node + 1]
            uses = np.empty((use_starts[size + 1], 2), np.int32)
    return use_starts[: size + 1], uses


@kernel
def _from_shallower(graph: Graph, use_starts: Array, uses: Array) -> Array:
    """Which derivations `without_cycles` keeps. Depths come from a breadth-first search in which products are free."""
    kinds, starts, left, right, cycle_ends = graph.kinds, graph.starts, graph.left, graph.right, graph.cycle_ends
    size = len(kinds)
    keep = np.empty(len(left), np.bool_)
    keep[:] = True
    depth, settled, queue = np.zeros(size, np.int32), np.zeros(size, np.bool_), np.empty(2 * size, np.int32)
    for first in range(size):
        front = back = size
        for head in range(first, cycle_ends[first]):
            for d in range(starts[head], starts[head + 1]):
                keep[d] = left[d] < first and right[d] < first
                if keep[d] and depth[head] == 0:
                    depth[head], queue[back] = 1, head
                    back += 1
        while front < back:
            node = queue[front]
            settled[node] = True
            front += 1
            for use in range(use_starts[node], use_starts[node + 1]):
                d, head = uses[use, 0], uses[use, 1]
                if (left[d] >= first and not settled[left[d]]) or (right[d] >= first and not settled[right[d]]):
                    continue
                if kinds[head] == PRODUCT:
                    front -= 1
                    keep[d], depth[head], queue[front] = True, depth[node], head
                    continue
                if depth[head] == 0:
                    depth[head], queue[back] = depth[node] + 1, head
                    back += 1
                keep[d] = depth[head] > depth[node]
    return keep
