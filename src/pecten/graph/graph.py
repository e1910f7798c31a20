"""The finished derivation graph, which every provenance evaluates and every kernel takes whole."""

from typing import NamedTuple

import numpy as np

from pecten.runtime.jit import Array, inline
from pecten.runtime.pointers import Pointer, i32_pointer


class Graph(NamedTuple):
    """Node v has the derivations `starts[v]:starts[v + 1]`, and derivation d is `left[d]` ⊗ `right[d]`.

    Nodes 0 and 1 are FALSE and TRUE, and children come before their parents. A cyclic component is a run of nodes,
    and means its least fixpoint. NOT and STORED nodes are never on a cycle.
    """

    kinds: Array  # int32[nodes]; see `nodes.py`.
    starts: Array  # int32[nodes + 1]
    left: Array  # int32[derivations]
    right: Array  # int32[derivations]
    cycle_ends: Array  # int32[nodes]: the end of a cyclic component at its first node, and 0 everywhere else.
    roots: Array  # int32: the nodes whose tags are wanted.
    groups: Array  # int64[variables]: the first variable of each one's exclusive group, which may be itself.
    free: Array  # bool[variables]: those that are chosen and not drawn. A root holds if it does for some choice.

    @property
    def is_cyclic(self) -> bool:
        return bool(self.cycle_ends.any())

    @property
    def size(self) -> int:
        """The nodes and the derivations together, by which the cost of a pass is judged."""
        return len(self.kinds) + len(self.left)

    @property
    def heads(self) -> Array:
        """The node of each derivation."""
        return np.repeat(np.arange(len(self.kinds), dtype=np.int32), np.diff(self.starts))

    @property
    def derivations(self) -> Array:
        """Rows of (head, left, right)."""
        return np.stack([self.heads, self.left, self.right], axis=1)

    def with_roots(self, roots: Array) -> "Graph":
        """The same nodes with other roots. `arrange.restricted` also drops the nodes that they do not need."""
        return self._replace(roots=np.ascontiguousarray(roots, np.int32))


@inline
def gate_pointers(graph: Graph) -> tuple[Pointer, Pointer, Pointer, Pointer]:
    """`kinds`, `starts`, `left` and `right`, for hot loops."""
    return i32_pointer(graph.kinds), i32_pointer(graph.starts), i32_pointer(graph.left), i32_pointer(graph.right)
