"""The cyclic components of a graph: who uses whom within them."""

import numpy as np

from pecten.graph.graph import Graph
from pecten.runtime.jit import Array, kernel

NO_USES: tuple[Array, Array] = np.zeros(1, np.int32), np.zeros((0, 2), np.int32)


def uses_within_cycles(graph: Graph) -> tuple[Array, Array]:
    """(use_starts, uses): for each node, the (derivation, head) pairs of its own component that it feeds."""
    if not graph.is_cyclic:
        return NO_USES
    return _uses_within_cycles(graph)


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
