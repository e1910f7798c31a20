"""The negation of a compiled CNF, which is how a DNF is compiled. It subtracts nothing, so tiny counts stay exact."""

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.runtime.jit import Array, int64, kernel


def complement(circuit: Circuit, budget: Budget) -> Circuit:
    """`circuit` is smooth, and each of its nodes is one product or a decision `x * a + ¬x * b`."""
    if not budget.allows(100 * circuit.nodes) or circuit.nodes > 2**31 // 6:
        raise budget.out_of_memory("negating the circuit", "count approximately")
    starts, left, right, opposite = _negate(circuit.starts, circuit.left, circuit.right, FIRST_LEAF + circuit.leaves)
    return Circuit(circuit.leaves, starts, left, right, circuit.roots).with_roots(opposite[circuit.roots])


@kernel
def _negate(starts: Array, left: Array, right: Array, first: int) -> tuple[Array, Array, Array, Array]:
    """Append, for each slot, the other assignments to its variables (`opposite`) and all of them (`whole`)."""
    nodes, edges = len(starts) - 1, len(left)
    room = edges + 3 * nodes + first
    new_starts, new_left, new_right = np.zeros(room + 1, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    for node in range(nodes + 1):
        new_starts[node] = starts[node]
    for edge in range(edges):
        new_left[edge], new_right[edge] = left[edge], right[edge]

    def add(count: int, terms: tuple[int, int, int, int]) -> tuple[int, int]:
        top = new_starts[count]
        for at in (0, 2):
            if terms[at] != FALSE and terms[at + 1] != FALSE:
                new_left[top], new_right[top] = terms[at], terms[at + 1]
                top += 1
        new_starts[count + 1] = top
        return (count + 1, first + count) if top > new_starts[count] else (count, FALSE)

    opposite, whole = np.zeros(first + nodes, np.int64), np.full(first + nodes, TRUE, np.int64)
    count = nodes
    for leaf in range(FIRST_LEAF, first, 2):
        opposite[leaf], opposite[leaf + 1] = leaf + 1, leaf
        count, whole[leaf] = add(count, (leaf, TRUE, leaf + 1, TRUE))
        whole[leaf + 1] = whole[leaf]
    for node in range(nodes):
        edge = starts[node]
        one, other = int64(left[edge]), int64(right[edge])
        count, whole[first + node] = add(count, (whole[one], whole[other], FALSE, FALSE))
        otherwise = whole[other] if starts[node + 1] == edge + 1 else opposite[right[edge + 1]]
        count, opposite[first + node] = add(count, (one, opposite[other], opposite[one], otherwise))
    return new_starts[: count + 1], new_left[: new_starts[count]], new_right[: new_starts[count]], opposite
