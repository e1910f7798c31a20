"""One node for all those of a circuit that have the same edges."""

import numpy as np

from pecten.counting.circuit.circuit import Circuit
from pecten.runtime.jit import Array, int64, lean_kernel
from pecten.runtime.structures.slots import home, mixed


def merged(circuit: Circuit) -> Circuit:
    """Edges are compared in their order."""
    starts, left, right = circuit.starts.copy(), circuit.left.copy(), circuit.right.copy()
    renamed, bits = np.arange(circuit.slots, dtype=np.int32), circuit.nodes.bit_length() + 1
    kept = _merge(starts, left, right, renamed, np.full(1 << bits, -1, np.int32), bits)
    edges = starts[kept]
    return Circuit(
        circuit.leaves, starts[: kept + 1].copy(), left[:edges].copy(), right[:edges].copy(), renamed[circuit.roots]
    )


@lean_kernel
def _merge(starts: Array, left: Array, right: Array, renamed: Array, table: Array, bits: int) -> int:
    """In place. Returns how many nodes are left."""
    nodes = len(starts) - 1
    first, kept, end = len(renamed) - nodes, 0, 0
    for node in range(nodes):
        begin, end, own, hashed = end, starts[node + 1], starts[kept], 0
        count = end - begin
        for edge in range(count):
            left[own + edge], right[own + edge] = renamed[left[begin + edge]], renamed[right[begin + edge]]
            hashed = mixed(hashed, int64(left[own + edge]) << 32 | right[own + edge])
        place = home(hashed, bits)
        while table[place] >= 0:
            other = starts[table[place]]
            same = starts[table[place] + 1] - other == count
            for edge in range(count * same):
                same &= left[other + edge] == left[own + edge] and right[other + edge] == right[own + edge]
            if same:
                break
            place = place + 1 & len(table) - 1
        if table[place] < 0:
            table[place], kept = kept, kept + 1
            starts[kept] = own + count
        renamed[first + node] = first + table[place]
    return kept
