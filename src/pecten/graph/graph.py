"""The finished derivation graph: only what some roots need, children before parents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pecten.graph.recording import FALSE, NOT, OR, PRODUCT, STORED, SUM, TRUE
from pecten.runtime.jit import Array, kernel
from pecten.runtime.pointers import i32_pointer


@dataclass(eq=False)
class Graph:
    """All arrays are int32. Node v has the derivations `starts[v]:starts[v + 1]`, each `left[d]` ⊗ `right[d]`.

    Nodes 0 and 1 are FALSE and TRUE. A cyclic component is a run of nodes; `cycle_ends` holds its end at its
    first node, and 0 everywhere else. NOT and STORED nodes are never on a cycle.
    """

    kinds: Array
    starts: Array
    left: Array
    right: Array
    cycle_ends: Array
    roots: Array

    @cached_property
    def is_cyclic(self) -> bool:
        return bool(self.cycle_ends.any())

    @cached_property
    def heads(self) -> Array:
        return np.repeat(np.arange(len(self.kinds), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def uses(self) -> tuple[Array, Array]:
        """(use_starts, uses): for each node, the (derivation, head) pairs of its own component that it feeds."""
        if not self.is_cyclic:
            return np.zeros(1, np.int32), np.zeros((0, 2), np.int32)
        return _uses_within_cycles(self.starts, self.left, self.right, self.cycle_ends)

    @property
    def derivations(self) -> Array:
        return np.stack([self.heads, self.left, self.right], axis=1)

    def under(self, roots: Array) -> "Graph":
        """The part of this graph that `roots` need, with its nodes in the same order."""
        arrays = (self.kinds, self.starts, self.left, self.right, self.cycle_ends)
        return Graph(*_restricted(*arrays, np.ascontiguousarray(roots, np.int32)))

    def without_cycles(self) -> "Graph":
        """Within each component, keep only the derivations whose tuples are all shallower than their head.

        A tuple's depth is the height of its lowest derivation tree within the component, so no rule order matters.
        """
        if not self.is_cyclic:
            return self
        keep = _from_shallower(self.kinds, self.starts, self.left, self.right, self.cycle_ends, *self.uses)
        return arrange(self.kinds, self.derivations[keep], self.roots)


def arrange(kinds: Array, derivations: Array, roots: Array) -> Graph:
    """The graph under `roots`, with constants folded and with nodes that only copy another left out."""
    work = np.empty(6 * (len(kinds) + 2) + 2 * len(derivations), np.int32)
    return Graph(*_arrange(kinds, derivations, roots.astype(np.int32), work))


@kernel
def _arrange(kinds: Array, derivations: Array, roots: Array, work: Array) -> tuple[Array, ...]:
    """Tarjan's algorithm, which emits each component as it completes. O(nodes + derivations)."""
    size, total = len(kinds), len(derivations)
    firsts, children = i32_pointer(work[: size + 2]), i32_pointer(work[6 * (size + 2) :])
    low, renamed = i32_pointer(work[size + 2 : 2 * (size + 2)]), i32_pointer(work[2 * (size + 2) : 3 * (size + 2)])
    stack, path = i32_pointer(work[3 * (size + 2) : 4 * (size + 2)]), i32_pointer(work[4 * (size + 2) : 6 * (size + 2)])
    given = i32_pointer(derivations)
    for node in range(size + 2):
        firsts[node], low[node], renamed[node] = 0, 0, -1
    for d in range(total):
        firsts[given[3 * d] + 2] += 2
    for node in range(size):
        firsts[node + 2] += firsts[node + 1]
    for d in range(total):
        place = firsts[given[3 * d] + 1]
        children[place], children[place + 1] = given[3 * d + 1], given[3 * d + 2]
        firsts[given[3 * d] + 1] = place + 2

    new_kinds, new_starts, ends = np.empty(size, np.int32), np.empty(size + 1, np.int32), np.empty(size, np.int32)
    new_left, new_right = np.empty(total, np.int32), np.empty(total, np.int32)
    out_kinds, starts, cycle_ends = i32_pointer(new_kinds), i32_pointer(new_starts), i32_pointer(ends)
    left, right = i32_pointer(new_left), i32_pointer(new_right)
    for node in range(2):
        renamed[node], out_kinds[node], starts[node], cycle_ends[node] = node, OR, 0, 0
    count, used, height = 2, 0, 0
    for r in range(len(roots)):
        depth = 0
        if renamed[roots[r]] < 0:
            stack[0], low[roots[r]], path[0], path[1] = roots[r], 1, roots[r], firsts[roots[r]]
            height = depth = 1
        while depth > 0:
            # `low` is one more than the lowest place on the stack that a node is known to reach.
            node, place = path[2 * depth - 2], path[2 * depth - 1]
            while place < firsts[node + 1] and (renamed[children[place]] >= 0 or low[children[place]] > 0):
                if renamed[children[place]] < 0:
                    low[node] = min(low[node], low[children[place]])
                place += 1
            if place < firsts[node + 1]:
                child = children[place]
                path[2 * depth - 1], path[2 * depth], path[2 * depth + 1] = place, child, firsts[child]
                stack[height], low[child] = child, height + 1
                height, depth = height + 1, depth + 1
                continue
            depth -= 1
            bottom = low[node] - 1
            if stack[bottom] != node:
                continue
            first, first_used, cyclic = count, used, height - bottom > 1
            for i in range(height - bottom):
                renamed[stack[height - 1 - i]] = first + i
            while height > bottom:
                height -= 1
                member = stack[height]
                out_kinds[count], starts[count], cycle_ends[count] = kinds[member], used, 0
                for place in range(firsts[member], firsts[member + 1], 2):
                    a, b = renamed[children[place]], renamed[children[place + 1]]
                    if a != FALSE and b != FALSE:
                        left[used], right[used] = (b, a) if a == TRUE else (a, b)
                        cyclic |= a == count or b == count
                        used += 1
                count += 1
            kind, same = kinds[node], -1
            if cyclic:
                cycle_ends[first] = count
            elif kind < 0 and used == first_used:
                same = TRUE if kind == NOT else FALSE
            elif kind < 0 and used == first_used + 1 and right[first_used] == TRUE:
                only = left[first_used]
                if kind == NOT or kind == STORED:
                    same = -1 if only != TRUE else FALSE if kind == NOT else TRUE
                elif kind != OR or (out_kinds[only] != SUM and out_kinds[only] != PRODUCT):
                    same = only
            if same >= 0:
                renamed[node], count, used = same, first, first_used
        roots[r] = renamed[roots[r]]
    starts[count] = used
    return new_kinds[:count], new_starts[: count + 1], new_left[:used], new_right[:used], ends[:count], roots


@kernel
def _restricted(
    kinds: Array, starts: Array, left: Array, right: Array, cycle_ends: Array, roots: Array
) -> tuple[Array, ...]:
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
        for member in range(node, end if needed else node):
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


@kernel
def _uses_within_cycles(starts: Array, left: Array, right: Array, cycle_ends: Array) -> tuple[Array, Array]:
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


@kernel
def _from_shallower(
    kinds: Array, starts: Array, left: Array, right: Array, cycle_ends: Array, use_starts: Array, uses: Array
) -> Array:
    """Which derivations `without_cycles` keeps. Depths come from a breadth-first search in which products are free."""
    size = len(kinds)
    keep = np.empty(len(left), np.bool_)
    keep[:] = True
    depth, settled, queue = np.zeros(size, np.int32), np.zeros(size, np.bool_), np.empty(2 * size, np.int32)
    for first in range(size):
        front = back = size
        for head in range(first, cycle_ends[first]):
            for d in range(starts[head], starts[head + 1]):
                keep[d] = left[d] < first and right[d] < first
                if keep[d] and depth[head] == 0:
                    depth[head], queue[back] = 1, head
                    back += 1
        while front < back:
            node = queue[front]
            settled[node] = True
            front += 1
            for use in range(use_starts[node], use_starts[node + 1]):
                d, head = uses[use, 0], uses[use, 1]
                if (left[d] >= first and not settled[left[d]]) or (right[d] >= first and not settled[right[d]]):
                    continue
                if kinds[head] == PRODUCT:
                    front -= 1
                    keep[d], depth[head], queue[front] = True, depth[node], head
                    continue
                if depth[head] == 0:
                    depth[head], queue[back] = depth[node] + 1, head
                    back += 1
                keep[d] = depth[head] > depth[node]
    return keep
