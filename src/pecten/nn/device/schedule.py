"""A graph's nodes in levels, each of which needs only earlier ones. It needs only NumPy."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, NOT, STORED, TRUE
from pecten.runtime.jit import Array, kernel
from pecten.runtime.structures.ragged import spread

# The kinds of level, beside NOT and STORED.
LEAF, GATE, CYCLE = range(3)


@dataclass(frozen=True, eq=False)
class Level:
    """Derivation d is `left[d]` ⊗ `right[d]`, of the level's node number `heads[d]`. Each node has at least one."""

    kind: int
    nodes: slice
    heads: Array  # Ascending, from 0.
    left: Array
    right: Array

    @property
    def size(self) -> int:
        return self.nodes.stop - self.nodes.start


@dataclass(frozen=True, eq=False)
class Schedule:
    """Nodes are numbered anew: the leaves in their old order, then level after level."""

    originals: Array  # The old number of each node.
    leaves: int
    levels: list[Level]
    roots: Array

    @classmethod
    def of(cls, kinds: Array, starts: Array, left: Array, right: Array, cycle_ends: Array, roots: Array) -> "Schedule":
        """`kinds` has each node's kind of level. The other arrays are as in a `Graph`."""
        depths = _depths(kinds == LEAF, starts, left, right, cycle_ends)
        originals = np.lexsort((kinds, depths))
        places = np.empty_like(originals)
        places[originals] = np.arange(len(originals))
        kinds, depths, counts = kinds[originals], depths[originals], np.diff(starts)[originals]
        cuts = [*(np.flatnonzero(np.diff(depths) | np.diff(kinds)) + 1).tolist(), len(kinds)]
        lefts, rights = places[np.append(left, FALSE)], places[np.append(right, TRUE)]
        levels = []
        for first, end in pairwise(cuts):
            heads, ranks = spread(np.maximum(counts[first:end], 1))
            own = np.where(counts[first + heads] > 0, starts[originals[first + heads]] + ranks, -1)
            levels.append(Level(int(kinds[first]), slice(first, end), heads, lefts[own], rights[own]))
        return cls(originals, cuts[0], levels, places[roots])

    @classmethod
    def of_graph(cls, graph: Graph) -> "Schedule":
        kinds = np.where(np.isin(graph.kinds, (NOT, STORED)), graph.kinds, np.where(graph.kinds >= 0, LEAF, GATE))
        kinds[np.arange(len(kinds)) < np.maximum.accumulate(graph.cycle_ends)] = CYCLE
        kinds[[FALSE, TRUE]] = LEAF
        return cls.of(kinds, graph.starts, graph.left, graph.right, graph.cycle_ends, graph.roots)

    @property
    def widest(self) -> int:
        """The most derivations in one level."""
        return max((len(level.heads) for level in self.levels), default=0)


@kernel
def _depths(is_leaf: Array, starts: Array, left: Array, right: Array, cycle_ends: Array) -> Array:
    """One more than the deepest child's, where a cyclic component counts as one node. O(nodes + derivations)."""
    depths, node = np.zeros(len(is_leaf), np.int64), 0
    while node < len(depths):
        end, below = max(node + 1, cycle_ends[node]), 0
        for d in range(starts[node], starts[end]):
            below = max(below, depths[left[d]], depths[right[d]])
        for member in range(node, end):
            depths[member] = 0 if is_leaf[member] else below + 1
        node = end
    return depths
