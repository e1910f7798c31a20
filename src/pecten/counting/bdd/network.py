"""What the compiler takes: monotone gates that may form cycles, and negations that lie on none."""

from dataclasses import dataclass

import numpy as np

from pecten.counting.bdd.sorting import sort_descending
from pecten.runtime.jit import Array, kernel
from pecten.runtime.pointers import i32_pointer, words
from pecten.runtime.unions import unite

FALSE, TRUE = 0, 1

# A node's kind is the number of its variable or one of these. Any other negative kind is the OR of its terms.
NOT = -4  # The negation of its one term.
SATISFIABLE = -5  # TRUE if its one term holds in some world, and else FALSE.


@dataclass(eq=False)
class Network:
    """Node v has the terms `starts[v]:starts[v + 1]`, each `left[t]` AND `right[t]`. All arrays are int32.

    Nodes 0 and 1 are FALSE and TRUE, and children come first. A cyclic component is a run of nodes, whose end
    `cycle_ends` holds at its first node; it means its least fixpoint. Variables with equal `groups` are exclusive.
    A `free` one is not drawn at random: a root holds if it does for some choice of the free variables.
    """

    kinds: Array
    starts: Array
    left: Array
    right: Array
    cycle_ends: Array
    roots: Array
    groups: Array  # int64[variables]
    free: Array  # bool[variables]

    @property
    def gates(self) -> tuple[Array, ...]:
        return self.kinds, self.starts, self.left, self.right, self.cycle_ends


@dataclass(eq=False)
class Cones(Network):
    """The part of a network that some of its roots need."""

    choices: Array  # For a variable's node, the first node of its group; for any other, itself.
    parts: Array  # The number of each node's connected part, or -1 for the constants.
    sizes: Array  # The nodes and terms of each part.


def cones(network: Network, roots: Array, separate: bool = False, most: int = 0) -> Cones:
    """With `separate`, each root gets a copy of its own, and the roots after the first `most` terms are left out."""
    gates, groups = network.gates, network.groups
    *copied, new_roots, choices = _copy_cones(*gates, groups, roots.astype(np.int32), separate, most)
    kinds, starts, left, right, cycle_ends = copied
    parts, sizes = _connected(starts, left, right, choices)
    return Cones(kinds, starts, left, right, cycle_ends, new_roots, groups, network.free, choices, parts, sizes)


@kernel
def _copy_cones(
    kinds: Array,
    starts: Array,
    left: Array,
    right: Array,
    cycle_ends: Array,
    groups: Array,
    roots: Array,
    separate: bool,
    most: int,
) -> tuple[Array, ...]:
    size = len(kinds)
    node_room, term_room = size + 2 * most + len(roots) * separate, len(left) + most
    new_kinds, new_ends = np.empty(node_room, np.int32), np.empty(node_room, np.int32)
    new_starts, choices = np.empty(node_room + 1, np.int32), np.empty(node_room, np.int32)
    new_left, new_right = np.empty(term_room, np.int32), np.empty(term_room, np.int32)
    seen, renamed, leaders = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(len(groups), np.int32)
    found, ends = np.empty(size, np.int64), np.zeros(size, np.int32)
    for node in range(2, size):
        ends[node] = max(ends[node - 1], cycle_ends[node])
    for node in range(2):
        renamed[node], new_kinds[node], new_starts[node], new_ends[node], choices[node] = node, -1, 0, 0, node
    count, used, done, cycle = 2, 0, 0, 0
    while done < len(roots) and used <= most:
        stop = done + 1 if separate else len(roots)
        seen[FALSE] = seen[TRUE] = stop
        members = visited = 0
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
            visited += 1
        if 16 * members < size:
            sort_descending(words(found), members)
        else:
            for node in range(2, size):
                if seen[node] == stop:
                    visited -= 1
                    found[visited] = node
        first = count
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
        done = stop
    new_starts[count] = used
    gates = new_kinds[:count], new_starts[: count + 1], new_left[:used], new_right[:used], new_ends[:count]
    return gates[0], gates[1], gates[2], gates[3], gates[4], roots[:done], choices[:count]


@kernel
def _connected(starts: Array, left: Array, right: Array, choices: Array) -> tuple[Array, Array]:
    """Union and find, in which the smallest node stands for its part."""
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
