"""Finds the linear regions of a graph, so that the frontier method can take each as if it were one cycle.

Reachability in a directed graph is many small cycles and acyclic stretches. Node by node, it costs the product of
two diagrams at each OR; as one region, only the size of the result.

A node's layer is the least such that each of its terms has at most one child of that layer, and that a plain gate.
So a connected set of nodes of one layer is linear, and its conditions all lie in lower layers.
"""

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, STORED, TRUE
from pecten.runtime.jit import Array, int64, kernel
from pecten.runtime.pointers import i32_pointer
from pecten.runtime.structures.ragged import ranges
from pecten.runtime.structures.unions import unite

LEAST_LENGTH = 4  # The shortest chain of nodes that makes a region worth the method.


def with_linear_regions(graph: Graph) -> Graph | None:
    """The same graph in another order, with each long region marked as a cycle; None if that adds nothing."""
    layers, leaders, lengths = _regions(graph)
    long = np.zeros(len(layers), np.bool_)
    long[leaders[lengths >= LEAST_LENGTH]] = True
    sizes, old_sizes = np.bincount(leaders, minlength=len(layers)), graph.cycle_ends - np.arange(len(layers))
    if not (long & (sizes > old_sizes)).any():
        return None
    order = np.lexsort((leaders, layers))
    renamed, counts = np.argsort(order).astype(np.int32), np.diff(graph.starts)[order]
    starts = np.append(0, np.cumsum(counts)).astype(np.int32)
    terms = ranges(graph.starts[order], graph.starts[order + 1])
    lengths = np.where(long[leaders], sizes, old_sizes.clip(0))[order]
    cycle_ends = np.where(lengths > 0, np.arange(len(order)) + lengths, 0).astype(np.int32)
    gates = graph.kinds[order], starts, renamed[graph.left[terms]], renamed[graph.right[terms]], cycle_ends
    return Graph(*gates, renamed[graph.roots], graph.groups, graph.free)


@kernel
def _regions(graph: Graph) -> tuple[Array, Array, Array]:
    """For each node: its layer, the first node of its region, and the longest chain up to it within that."""
    kinds, starts, left, right, cycle_ends, _, _, _ = graph
    size = len(kinds)
    layers, leaders, lengths = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.int32)
    leader, end = i32_pointer(leaders), 2
    leader[TRUE] = TRUE
    while end < size:
        first, end = end, max(end + 1, cycle_ends[end])
        # A node of length 0 cannot be part of a larger region.
        plain, layer = kinds[first] < 0 and kinds[first] != NOT and kinds[first] != STORED, 0
        for term in range(starts[first], starts[end]):
            plain &= min(left[term], right[term]) < first or left[term] == right[term]
        for term in range(starts[first], starts[end]):
            for child, other in ((left[term], right[term]), (right[term], left[term])):
                if TRUE < child < first:
                    continues = plain and lengths[child] > 0 and other < first and layers[other] < layers[child]
                    layer = max(layer, layers[child] + (not continues))
        for node in range(first, end):
            layers[node], leader[node] = max(layer, int64(plain)), first
        length = 0
        for term in range(starts[first], starts[end]):
            for child in (left[term], right[term]):
                if TRUE < child < first and layers[child] == layers[first]:
                    unite(leader, child, first)
                    length = max(length, lengths[child])
        for node in range(first, end):
            lengths[node] = length + end - first if plain else 0
    for node in range(size):
        leader[node] = leader[leader[node]]
    return layers, leaders, lengths
