"""Top-bottom-k clauses as a rewriting of the graph.

The k least probable clauses of a CNF are the k best proofs of its negation. So a tag in CNF is a NOT node that
is never expanded: `not x and not y` becomes `not (x or y)`, `not x or not y` becomes `not (x and y)`, and
`not not x` becomes `x`. Only where the two forms meet is a negation expanded into proofs.
"""

import numpy as np

from pecten.graph.arrange import rebuilt
from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, OR, STORED, TRUE
from pecten.runtime.jit import Array, kernel


def with_lazy_negation(graph: Graph) -> tuple[Graph, Array | None]:
    """The rewritten graph, and which of its roots stand for their negation, if any do."""
    if not (graph.kinds == NOT).any():
        return graph, None
    kinds, derivations, same, opposite, in_cnf = _rewrite(
        graph.kinds, graph.starts, graph.left, graph.right, graph.cycle_ends
    )
    negated = in_cnf[graph.roots]
    rewritten = rebuilt(graph, kinds, derivations, np.where(negated, opposite[graph.roots], same[graph.roots]))
    return rewritten, negated if negated.any() else None


@kernel
def _rewrite(kinds: Array, starts: Array, left: Array, right: Array, cycle_ends: Array) -> tuple[Array, ...]:
    """For each node: the node that takes its place, one for its negation, and whether its tag is best kept as CNF."""
    size = len(kinds)
    new_kinds, rows = np.empty(2 * size + 2 * len(left), np.int32), np.empty((size + 4 * len(left), 3), np.int32)
    same, opposite = np.empty(size, np.int32), np.empty(size, np.int32)
    in_cnf, literal = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    count, used, cycle_end = 2 * size, 0, 0
    for node in range(size):
        same[node], opposite[node] = node, size + node if node > TRUE else 1 - node
        new_kinds[node], new_kinds[size + node], literal[node] = kinds[node], NOT, kinds[node] >= 0 or node == TRUE
    for node in range(2, size):
        cycle_end, first, end = max(cycle_end, cycle_ends[node]), starts[node], starts[node + 1]
        if kinds[node] == NOT:
            child = left[first]
            same[node], opposite[node] = opposite[child], same[child]
            literal[node], in_cnf[node] = literal[child], not literal[child] and not in_cnf[child]
            continue
        in_cnf[node] = node >= cycle_end and kinds[node] < 0 and kinds[node] != STORED
        for d in range(first, end):
            a, b = left[d], right[d]
            in_cnf[node] &= (in_cnf[a] or in_cnf[b]) and (in_cnf[a] or literal[a]) and (in_cnf[b] or literal[b])
        negated, product = node, TRUE
        for d in range(first, end):
            if in_cnf[node]:
                new_kinds[count], new_kinds[count + 1] = OR, OR
                rows[used, 0], rows[used, 1], rows[used, 2] = count, opposite[left[d]], TRUE
                rows[used + 1, 0], rows[used + 1, 1], rows[used + 1, 2] = count, opposite[right[d]], TRUE
                rows[used + 2, 0], rows[used + 2, 1], rows[used + 2, 2] = count + 1, product, count
                negated = product = count + 1
                count, used = count + 2, used + 3
            else:
                rows[used, 0], rows[used, 1], rows[used, 2] = node, same[left[d]], same[right[d]]
                used += 1
        rows[used, 0], rows[used, 1], rows[used, 2] = size + node, negated, TRUE
        used += 1
        if in_cnf[node]:
            same[node], opposite[node] = size + node, negated
    return new_kinds[:count], rows[:used], same, opposite, in_cnf
