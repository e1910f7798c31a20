"""Copies of what some roots need, and the connected parts of those."""

from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, OR, TRUE
from pecten.runtime.jit import Array, kernel
from pecten.runtime.pointers import i32_pointer, words
from pecten.runtime.structures.growth import at_least
from pecten.runtime.structures.heaps import sort_descending
from pecten.runtime.structures.unions import unite

EVERYTHING = 1 << 62


class Cones(NamedTuple):
    """Several copies side by side in one graph. They share variables, but no nodes apart from the constants."""

    graph: Graph
    choices: Array  # For a variable's node, the first node of its group within its copy; for any other, itself.
    parts: Array  # The number of each node's connected part, or -1 for the constants.
    sizes: Array  # The nodes and derivations of each part.
    ends: Array  # Where the nodes of each copy end.

    def alone(self, copy: int, roots: slice) -> tuple[Graph, Array]:
        """One copy as a graph whose variables are numbered as they occur, and the former number of each."""
        graph, first, end = self.graph, int(self.ends[copy - 1]) if copy else TRUE + 1, int(self.ends[copy])
        shift, own = first - TRUE - 1, slice(graph.starts[first], graph.starts[end])

        def moved(nodes: Array) -> Array:
            return np.where(nodes > TRUE, nodes - shift, nodes)

        kinds = np.concatenate([graph.kinds[: TRUE + 1], graph.kinds[first:end]])
        variables, groups = self._renumber(kinds, shift)
        starts = np.concatenate([graph.starts[: TRUE + 1], graph.starts[first : end + 1] - own.start])
        cycle_ends = np.concatenate([graph.cycle_ends[: TRUE + 1], moved(graph.cycle_ends[first:end])])
        gates = kinds, starts, moved(graph.left[own]), moved(graph.right[own]), cycle_ends
        return Graph(*gates, moved(graph.roots[roots]), groups, graph.free[variables]), variables

    def without_sharing(self) -> tuple[Graph, Array]:
        """The same graph with each copy on variables of its own, and the former number of each variable."""
        graph, kinds = self.graph, self.graph.kinds.copy()
        variables, groups = self._renumber(kinds, 0)
        return graph._replace(kinds=kinds, groups=groups, free=graph.free[variables]), variables

    def _renumber(self, kinds: Array, shift: int) -> tuple[Array, Array]:
        """Give each input among `kinds`, whose nodes have moved down by `shift`, a new variable in place.

        Returns the former number of each variable, and its new group.
        """
        (leaves,) = (kinds >= 0).nonzero()
        variables = kinds[leaves]
        kinds[leaves] = np.arange(len(leaves))
        return variables, kinds[self.choices[leaves + shift] - shift].astype(np.int64)


def cones(graph: Graph, roots: Array, labels: Array | None = None, most: int = EVERYTHING) -> Cones:
    """A copy for each run of roots with equal `labels`. The runs after the first `most` derivations are left out."""
    labels = np.zeros(len(roots), np.int64) if labels is None else np.ascontiguousarray(labels, np.int64)
    *gates, new_roots, choices, ends = _copy_cones(graph, roots.astype(np.int32), labels, most)
    copied = Graph(*gates, new_roots, graph.groups, graph.free)  # type: ignore[call-arg]
    return Cones(copied, choices, *_connected(copied, choices), ends)  # type: ignore[call-arg]


@kernel
def _copy_cones(graph: Graph, roots: Array, labels: Array, most: int) -> tuple[Array, ...]:
    kinds, starts, left, right, cycle_ends, _, groups, _ = graph
    size = len(kinds)
    new_kinds, new_ends = np.empty(size + 1, np.int32), np.empty(size + 1, np.int32)
    new_starts, choices = np.empty(size + 1, np.int32), np.empty(size + 1, np.int32)
    new_left, new_right = np.empty(len(left), np.int32), np.empty(len(left), np.int32)
    copy_ends, copies = np.empty(len(roots), np.int32), 0
    seen, renamed, leaders = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(len(groups), np.int32)
    found, ends = np.empty(size, np.int64), np.zeros(size, np.int32)
    for node in range(2, size):
        ends[node] = max(ends[node - 1], cycle_ends[node])
    for node in range(2):
        renamed[node], new_kinds[node], new_starts[node], new_ends[node], choices[node] = node, OR, 0, 0, node
    count, used, done, cycle = 2, 0, 0, 0
    while done < len(roots) and used <= most:
        stop = done + 1
        while stop < len(roots) and labels[stop] == labels[done]:
            stop += 1
        seen[FALSE] = seen[TRUE] = stop
        members = visited = terms = 0
        for r in range(done, stop):
            if seen[roots[r]] != stop:
                seen[roots[r]], found[members] = stop, roots[r]
                members += 1
        while visited < members:
            for term in range(starts[found[visited]], starts[found[visited] + 1]):
                for child in (left[term], right[term]):
                    if seen[child] != stop:
                        seen[child], found[members] = stop, child
                        members += 1
            terms += starts[found[visited] + 1] - starts[found[visited]]
            visited += 1
        if 16 * members < size:
            sort_descending(words(found), members)
        else:
            for node in range(2, size):
                if seen[node] == stop:
                    visited -= 1
                    found[visited] = node
        first, room = count, count + members + 1
        new_kinds, new_ends = at_least(new_kinds, count, room), at_least(new_ends, count, room)
        new_starts, choices = at_least(new_starts, count, room), at_least(choices, count, room)
        new_left, new_right = at_least(new_left, used, used + terms), at_least(new_right, used, used + terms)
        for i in range(members):
            renamed[found[members - 1 - i]] = first + i
        for i in range(members):
            node = found[members - 1 - i]
            new_kinds[count], new_starts[count], choices[count] = kinds[node], used, count
            new_ends[count] = 0
            if node < ends[node]:  # A root may need only some nodes of a run.
                cycle = cycle if i and ends[found[members - i]] == ends[node] else count
                new_ends[cycle] = count + 1
            if kinds[node] >= 0:
                if leaders[groups[kinds[node]]] < first:
                    leaders[groups[kinds[node]]] = count
                choices[count] = leaders[groups[kinds[node]]]
            for term in range(starts[node], starts[node + 1]):
                new_left[used], new_right[used] = renamed[left[term]], renamed[right[term]]
                used += 1
            count += 1
        for r in range(done, stop):
            roots[r] = renamed[roots[r]]
        copy_ends[copies] = count
        done, copies = stop, copies + 1
    new_starts[count] = used
    gates = new_kinds[:count], new_starts[: count + 1], new_left[:used], new_right[:used], new_ends[:count]
    return gates[0], gates[1], gates[2], gates[3], gates[4], roots[:done], choices[:count], copy_ends[:copies]


@kernel
def _connected(graph: Graph, choices: Array) -> tuple[Array, Array]:
    """Union and find, in which the smallest node stands for its part."""
    starts, left, right = graph.starts, graph.left, graph.right
    parts, sizes = choices.copy(), np.zeros(len(choices), np.int64)
    leader = i32_pointer(parts)
    for node in range(2, len(parts)):
        for term in range(starts[node], starts[node + 1]):
            for child in (left[term], right[term]):
                if child > TRUE:
                    unite(leader, node, child)
    count = 0
    for node in range(2, len(parts)):
        count += leader[node] == node
        leader[node] = count - 1 if leader[node] == node else leader[leader[node]]
        sizes[leader[node]] += 1 + starts[node + 1] - starts[node]
    leader[FALSE] = leader[TRUE] = -1
    return parts, sizes[:count]
