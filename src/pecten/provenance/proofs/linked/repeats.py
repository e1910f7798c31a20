"""Which groups of inputs a derivation could use twice. Only those can make a union cheaper, or contradict itself."""

import numpy as np

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import TRUE
from pecten.runtime.jit import Array, lean_kernel
from pecten.runtime.pointers import i32_pointer, words

WORDS_A_NODE, MOST_WORDS = 64, 1 << 25  # Beyond either, every group is taken to repeat.


def repeatable_groups(graph: Graph, ranks: Array, count: int) -> Array:
    """For an acyclic graph in which each variable's group has one of `count` `ranks`: a mask over those.

    Each node gets the set of the groups beneath it, as the words of a bit set from its lowest to its highest.
    """
    spans = np.empty((len(graph.kinds), 3), np.int32)
    total = _find_spans(graph, ranks, spans)
    if total > min(MOST_WORDS, WORDS_A_NODE * len(graph.kinds)):
        return np.ones(count, np.bool_)
    repeated = np.zeros(count // 64 + 1, np.int64)
    _find_repeats(graph, ranks, spans, np.zeros(total, np.int64), repeated)
    return np.unpackbits(repeated.view(np.uint8), count=count, bitorder="little").astype(np.bool_)


@lean_kernel
def _find_spans(graph: Graph, ranks: Array, span_array: Array) -> int:
    """For each node: its first word, the end of its words, and where its word 0 would lie. Returns their total."""
    kinds, starts, left, right = gate_pointers(graph)
    spans, total = i32_pointer(span_array), 0
    for node in range(len(graph.kinds)):
        low, high = 1 << 30, 0
        if kinds[node] >= 0:
            low = ranks[kinds[node]] >> 6
            high = low + 1
        for d in range(starts[node], starts[node + 1]):
            low = min(low, spans[3 * left[d]], spans[3 * right[d]])
            high = max(high, spans[3 * left[d] + 1], spans[3 * right[d] + 1])
        spans[3 * node], spans[3 * node + 1], spans[3 * node + 2] = low, high, total - low
        total += max(0, high - low)
    return total


@lean_kernel
def _find_repeats(graph: Graph, ranks: Array, span_array: Array, set_array: Array, repeated: Array) -> None:
    kinds, starts, left, right = gate_pointers(graph)
    spans, sets = i32_pointer(span_array), words(set_array)
    for node in range(TRUE + 1, len(graph.kinds)):
        own = spans[3 * node + 2]
        if kinds[node] >= 0:
            sets[own + (ranks[kinds[node]] >> 6)] = 1 << (ranks[kinds[node]] & 63)
        for d in range(starts[node], starts[node + 1]):
            a, b = 3 * left[d], 3 * right[d]
            for word in range(max(spans[a], spans[b]), min(spans[a + 1], spans[b + 1])):
                repeated[word] |= sets[spans[a + 2] + word] & sets[spans[b + 2] + word]
            for child in (a, b):
                for word in range(spans[child], spans[child + 1]):
                    sets[own + word] |= sets[spans[child + 2] + word]
