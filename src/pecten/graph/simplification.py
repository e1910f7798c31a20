"""What follows from certain facts alone, and graphs from which that is removed."""

import numpy as np

from pecten.graph.arrange import rebuilt
from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, OR, TRUE
from pecten.runtime.jit import Array, kernel

GIVEN, UNDERIVED = -1, -2


def simplified(graph: Graph) -> Graph:
    """The same functions, without certain nodes, and with one node for those that imply each other.

    This holds only where tags are events, so that 1 ⊕ t = 1. It makes cycles smaller and breaks some of them.
    """
    graph = _without_certain(graph)
    if not graph.is_cyclic:
        return graph
    size, rows, heads = len(graph.kinds), graph.derivations, graph.heads
    ends = np.maximum.accumulate(graph.cycle_ends)
    copies = (graph.right == TRUE) & (ends[heads] > heads)
    if not copies.any():
        return graph
    nodes = np.arange(size, dtype=np.int32)
    # Every node gets a derivation of its own here, so that `rebuilt` folds none and only finds the cycles.
    own = np.stack([nodes[2:], np.full_like(nodes[2:], TRUE), np.full_like(nodes[2:], TRUE)], axis=1)
    implied = rebuilt(graph, np.full(size, OR, np.int32), np.concatenate([rows[copies], own]), nodes)
    places, ends = implied.roots, np.maximum.accumulate(implied.cycle_ends)[implied.roots]
    leaders = np.zeros(len(implied.kinds) + 1, np.int32)
    leaders[ends[ends > places]] = nodes[ends > places]
    same = np.where(ends > places, leaders[ends], nodes).astype(np.int32)
    rows = same[rows]
    useful = (rows[:, 0] != rows[:, 1]) & (rows[:, 0] != rows[:, 2])
    return rebuilt(graph, graph.kinds, rows[useful], same[graph.roots])


def _without_certain(graph: Graph) -> Graph:
    """A negation of what is certain makes more so, which takes another round."""
    while ((graph.left == TRUE) & (graph.right == TRUE)).any():
        size, rows = len(graph.kinds), graph.derivations
        certain = first_derivations(rows[graph.kinds[graph.heads] != NOT], size, np.array([TRUE])) != UNDERIVED
        same = np.where(certain, TRUE, np.arange(size)).astype(np.int32)
        graph = rebuilt(graph, graph.kinds, same[rows[~certain[graph.heads]]], same[graph.roots])
    return graph


def with_true_stored(graph: Graph, stored: Array) -> Graph:
    """With these STORED nodes replaced by TRUE."""
    if not len(stored):
        return graph
    rows = graph.derivations
    rows[graph.starts[stored], 1] = TRUE
    return _without_certain(rebuilt(graph, graph.kinds, rows, graph.roots))


@kernel
def first_derivations(derivations: Array, size: int, given: Array) -> Array:
    """For each node, the row of `derivations` that first derives it from the nodes `given`, breadth first."""
    firsts, uses = np.zeros(size + 2, np.int64), np.empty(2 * len(derivations), np.int32)
    for row in range(len(derivations)):
        firsts[derivations[row, 1] + 2] += 1
        firsts[derivations[row, 2] + 2] += 1
    for node in range(size):
        firsts[node + 2] += firsts[node + 1]
    for i in range(2 * len(derivations)):
        child = derivations[i >> 1, 1 + (i & 1)]
        uses[firsts[child + 1]] = i >> 1
        firsts[child + 1] += 1
    chosen, queue, settled = np.empty(size, np.int64), np.empty(size, np.int64), np.zeros(size, np.int32)
    for node in range(size):
        chosen[node] = UNDERIVED
    front = back = 0
    for node in given:
        if chosen[node] == UNDERIVED:
            chosen[node], queue[back] = GIVEN, node
            back += 1
    while front < back:
        settled[queue[front]] = 1
        for use in range(firsts[queue[front]], firsts[queue[front] + 1]):
            row = uses[use]
            head = derivations[row, 0]
            if chosen[head] == UNDERIVED and settled[derivations[row, 1]] and settled[derivations[row, 2]]:
                chosen[head], queue[back] = row, head
                back += 1
        front += 1
    return chosen
