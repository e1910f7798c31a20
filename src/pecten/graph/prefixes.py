"""Sharing the partners in a constraint over all pairs, such as all-different or sortedness.

`x1·x2 + x1·x3 + x2·x3 + x1·x4 + x2·x4 + x3·x4` becomes `s1·x2 + s2·x3 + s3·x4`, where `s1 = x1`, `s2 = s1 + x2` and
`s3 = s2 + x3`. This is the sequential encoding of SAT solvers. A compiler then has to remember only the latest sum, and
not which inputs made it true. It holds only where tags are events.
"""

import numpy as np

from pecten.graph.arrange import rebuilt
from pecten.graph.graph import Graph
from pecten.graph.nodes import OR, TRUE
from pecten.runtime.jit import Array

MANY_PAIRS = 64
LEAST_SAVING = 2  # The pairs must be so many times the sums that replace them.


def with_shared_prefixes(graph: Graph) -> Graph:
    """For a graph without cycles. It is the same graph if it has no such constraint."""
    kinds, heads = graph.kinds, graph.heads
    is_pair = (kinds[graph.left] >= 0) & (kinds[graph.right] >= 0)
    (pairs,) = (is_pair & (np.bincount(heads, is_pair, len(kinds))[heads] >= MANY_PAIRS)).nonzero()
    if not len(pairs):
        return graph
    left, right = graph.left[pairs], graph.right[pairs]
    is_in_order = kinds[left] < kinds[right]
    earlier, later = np.where(is_in_order, left, right), np.where(is_in_order, right, left)
    order = np.lexsort((kinds[earlier], later, heads[pairs]))
    owners, earlier, later = heads[pairs][order], earlier[order], later[order]
    (firsts,) = ((np.diff(owners, prepend=-1) != 0) | (np.diff(later, prepend=-1) != 0)).nonzero()
    found = _prefix_sums(earlier, firsts, len(kinds), len(pairs) // LEAST_SAVING)
    if found is None:
        return graph
    rows, sums, count = found
    factored = np.stack([owners[firsts], sums, later[firsts]], axis=1)
    derivations = np.concatenate([np.delete(graph.derivations, pairs, axis=0), rows, factored], dtype=np.int32)
    return rebuilt(graph, np.append(kinds, np.full(count, OR, np.int32)), derivations, graph.roots)


def _prefix_sums(members: Array, firsts: Array, first_node: int, most: int) -> tuple[Array, Array, int] | None:
    """A trie of the lists of `members` that begin at `firsts`, in which each node is the sum of its prefix.

    Returns the new derivations, the node of each whole list, and how many nodes are new; or None if over `most` are.
    """
    lengths, sums = np.diff(firsts, append=len(members)), members[firsts].astype(np.int64)
    rows, count, going = [np.empty((0, 3), np.int64)], 0, np.arange(len(firsts))
    for depth in range(1, lengths.max()):
        going = going[lengths[going] > depth]
        steps, places = np.unique(sums[going] << 32 | members[firsts[going] + depth], return_inverse=True)
        nodes = first_node + count + np.arange(len(steps))
        count += len(steps)
        if count + len(firsts) > most:
            return None
        rows += [np.stack([nodes, part, np.full(len(nodes), TRUE)], axis=1) for part in divmod(steps, 1 << 32)]
        sums[going] = nodes[places]
    return (np.concatenate(rows), sums, count) if count + len(firsts) <= most else None
