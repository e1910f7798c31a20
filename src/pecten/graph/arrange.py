"""From derivations in any order to a graph: only what some roots need, with children before parents."""

from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, NOT, OR, PRODUCT, STORED, SUM, TRUE
from pecten.runtime.jit import Array, inline, kernel
from pecten.runtime.pointers import Pointer, i32_pointer


class Adjacency(NamedTuple):
    """The i-th node has the derivations `children[starts[i]:starts[i + 1]]`, two entries each. All are int32."""

    kinds: Array
    starts: Array
    children: Array

    @classmethod
    def of(cls, kinds: Array, derivations: Array, first: int = 0) -> "Adjacency":
        """For the nodes from `first` on, and rows of (head, left, right)."""
        return cls(kinds, *_by_head(derivations, first, len(kinds)))

    def followed_by(self, later: "Adjacency") -> "Adjacency":
        if not len(self.kinds):
            return later
        starts = np.concatenate([self.starts[:-1], later.starts + len(self.children)])
        return Adjacency(np.append(self.kinds, later.kinds), starts, np.append(self.children, later.children))


NO_NODES = Adjacency(np.zeros(0, np.int32), np.zeros(1, np.int32), np.zeros(0, np.int32))


def arranged(earlier: Adjacency, later: Adjacency, roots: Array) -> tuple[Array, ...]:
    """A graph's fields up to its roots, with constants folded and without the nodes that only copy another.

    The nodes of `later` follow those of `earlier`. The time follows the size of the result.
    """
    size = len(earlier.kinds) + len(later.kinds)
    return _arrange(earlier, later, roots.astype(np.int32), np.zeros(2 * size, np.int32), np.empty(3 * size, np.int32))


def rebuilt(graph: Graph, kinds: Array, derivations: Array, roots: Array) -> Graph:
    """Another graph over the same variables."""
    return Graph(*arranged(NO_NODES, Adjacency.of(kinds, derivations), roots), graph.groups, graph.free)  # type: ignore[call-arg]


def restricted(graph: Graph, roots: Array) -> Graph:
    """The part of a graph that `roots` need, with its nodes in the same order."""
    return Graph(*_restricted(graph.with_roots(roots)), graph.groups, graph.free)  # type: ignore[call-arg]


@kernel
def _by_head(derivations: Array, first: int, size: int) -> tuple[Array, Array]:
    """A counting sort."""
    starts, children = np.zeros(size + 2, np.int32), np.empty(2 * len(derivations), np.int32)
    given, places, out = i32_pointer(derivations), i32_pointer(starts), i32_pointer(children)
    for d in range(len(derivations)):
        places[given[3 * d] - first + 2] += 2
    for node in range(size):
        places[node + 2] += places[node + 1]
    for d in range(len(derivations)):
        cursor = given[3 * d] - first + 1
        out[places[cursor]] = given[3 * d + 1]
        out[places[cursor] + 1] = given[3 * d + 2]
        places[cursor] += 2
    return starts[: size + 1], children


@inline
def _find(earlier: Adjacency, later: Adjacency, node: int) -> tuple[int, Pointer, int, int]:
    """A node's kind, and the array, the start and the end of its children."""
    if node < len(earlier.kinds):
        starts = i32_pointer(earlier.starts)
        return i32_pointer(earlier.kinds)[node], i32_pointer(earlier.children), starts[node], starts[node + 1]
    own, starts = node - len(earlier.kinds), i32_pointer(later.starts)
    return i32_pointer(later.kinds)[own], i32_pointer(later.children), starts[own], starts[own + 1]


@inline
def _stand_in(kind: int, count: int, only: int, other: int, only_kind: int) -> int:
    """The node that can replace a gate with `count` derivations, whose first is `only` ⊗ `other`; or else -1."""
    if count == 0:
        return TRUE if kind == NOT else FALSE
    if count > 1 or other != TRUE:
        return -1
    if kind == NOT or kind == STORED:
        return -1 if only != TRUE else FALSE if kind == NOT else TRUE
    clamps = kind == OR and (only_kind == SUM or only_kind == PRODUCT)
    return -1 if clamps else only


@kernel
def _arrange(earlier: Adjacency, later: Adjacency, roots: Array, zeros: Array, work: Array) -> tuple[Array, ...]:
    """Tarjan's algorithm, which emits each component as it completes."""
    size = len(earlier.kinds) + len(later.kinds)
    total = (len(earlier.children) + len(later.children)) // 2
    # For each node: one more than the lowest place on the stack that it reaches, and one more than its new number.
    low, renamed = i32_pointer(zeros[:size]), i32_pointer(zeros[size:])
    stack, path = i32_pointer(work[:size]), i32_pointer(work[size:])
    new_kinds, new_starts, ends = np.empty(size, np.int32), np.empty(size + 1, np.int32), np.empty(size, np.int32)
    new_left, new_right = np.empty(total, np.int32), np.empty(total, np.int32)
    kinds, starts, cycle_ends = i32_pointer(new_kinds), i32_pointer(new_starts), i32_pointer(ends)
    left, right = i32_pointer(new_left), i32_pointer(new_right)
    for node in range(2):
        renamed[node], kinds[node], starts[node], cycle_ends[node] = node + 1, OR, 0, 0
    count, used, height = 2, 0, 0
    for r in range(len(roots)):
        depth = 0
        if not renamed[roots[r]]:
            stack[0], low[roots[r]] = roots[r], 1
            path[0], path[1] = roots[r], 0  # A node, and how many of its children have been visited.
            height = depth = 1
        while depth > 0:
            node = path[2 * depth - 2]
            kind, children, begin, end = _find(earlier, later, node)
            place = begin + path[2 * depth - 1]
            while place < end and (renamed[children[place]] or low[children[place]]):
                if not renamed[children[place]]:
                    low[node] = min(low[node], low[children[place]])
                place += 1
            if place < end:
                child = children[place]
                path[2 * depth - 1], path[2 * depth], path[2 * depth + 1] = place - begin, child, 0
                stack[height], low[child] = child, height + 1
                height, depth = height + 1, depth + 1
                continue
            depth -= 1
            bottom = low[node] - 1
            if stack[bottom] != node:
                continue
            first, first_used, cyclic = count, used, height - bottom > 1
            for i in range(height - bottom):
                renamed[stack[height - 1 - i]] = first + i + 1
            while height > bottom:
                height -= 1
                kinds[count], children, begin, end = _find(earlier, later, stack[height])
                starts[count], cycle_ends[count] = used, 0
                for place in range(begin, end, 2):
                    a, b = renamed[children[place]] - 1, renamed[children[place + 1]] - 1
                    if a != FALSE and b != FALSE:
                        left[used], right[used] = (b, a) if a == TRUE else (a, b)
                        cyclic |= a == count or b == count
                        used += 1
                count += 1
            if cyclic:
                cycle_ends[first] = count
            elif kind < 0:
                only, other = (left[first_used], right[first_used]) if used > first_used else (FALSE, FALSE)
                same = _stand_in(kind, used - first_used, only, other, kinds[only])
                if same >= 0:
                    renamed[node], count, used = same + 1, first, first_used
        roots[r] = renamed[roots[r]] - 1
    starts[count] = used
    return new_kinds[:count], new_starts[: count + 1], new_left[:used], new_right[:used], ends[:count], roots


@kernel
def _restricted(graph: Graph) -> tuple[Array, ...]:
    kinds, starts, left, right, cycle_ends, roots, _, _ = graph
    size = len(kinds)
    # First whether each node is needed, then its new number. One member of a cycle needs all the others.
    renamed = np.zeros(size + 1, np.int32)
    renamed[FALSE] = renamed[TRUE] = 1
    for root in roots:
        renamed[root] = 1
    for node in range(size - 1, TRUE, -1):
        needed, end = False, max(node + 1, cycle_ends[node])
        for member in range(node, end):
            needed |= renamed[member] != 0
        if needed:
            for member in range(node, end):
                renamed[member] = 1
                for d in range(starts[member], starts[member + 1]):
                    renamed[left[d]] = renamed[right[d]] = 1
    count = 0
    for node in range(size + 1):
        renamed[node], count = count, count + renamed[node]
    new_kinds, new_starts, ends = np.empty(count, np.int32), np.empty(count + 1, np.int32), np.empty(count, np.int32)
    new_left, new_right, new_roots, used = np.empty_like(left), np.empty_like(right), np.empty_like(roots), 0
    for node in range(size):
        new = renamed[node]
        if renamed[node + 1] > new:
            new_kinds[new], new_starts[new], ends[new] = kinds[node], used, renamed[cycle_ends[node]]
            for d in range(starts[node], starts[node + 1]):
                new_left[used], new_right[used] = renamed[left[d]], renamed[right[d]]
                used += 1
    new_starts[count] = used
    for r in range(len(roots)):
        new_roots[r] = renamed[roots[r]]
    return new_kinds, new_starts, new_left[:used], new_right[:used], ends, new_roots
