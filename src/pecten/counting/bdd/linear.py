"""Compiles a linear cycle: from its terms to edges, and from the states that `frontier` explores to diagrams.

Diagrams share only their ends, so many targets would each repeat the layers above their own. Where nothing else
needs their diagrams, those layers are summed once from the top down instead: a target's probability is the sum,
over the states in which it becomes live, of getting to the state times the diagram from there on.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pecten.counting.bdd.frontier import (
    AS_IF_NONE,
    BEGIN,
    CONDITION,
    DONE,
    EDGE_WORDS,
    END,
    HEAD,
    MOST_LIVE,
    SOURCE,
    TAIL,
    TOO_COSTLY,
    UNSUITED,
    explore,
)
from pecten.counting.bdd.store import AND, BOTTOM, DEEPEST, FAILED, LEVEL, combine, field, make, opened
from pecten.graph.cones import Cones
from pecten.graph.nodes import FALSE, TRUE
from pecten.runtime.jit import Array, int64, kernel
from pecten.runtime.pointers import words
from pecten.runtime.structures.heaps import LOW_HALF, sort_descending

AS_ROOT, AS_CHILD = 1, 2  # Why a node is wanted.
SUMMED = 1 << 30  # From here on, a value is the number of a sum and not a diagram.
ONE = -1  # In place of a product's earlier sum.

Result = TypeVar("Result")


class Sums:
    """Sums of products. `rows` are (sum, an earlier sum or ONE, diagram)."""

    def __init__(self) -> None:
        self.count = 0
        self._pieces = [np.empty((0, 3), np.int32)]

    @property
    def rows(self) -> Array:
        if len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces)]
        return self._pieces[0]

    def renaming(self, roots: Array, rename: Callable[[Array], Result]) -> Result:
        """Call `rename`, which works in place, on all the diagrams that `roots` and the sums name."""
        if not self.count:
            return rename(roots)
        plain = roots < SUMMED
        diagrams = np.concatenate([self.rows[:, 2], roots[plain]])
        result = rename(diagrams)
        self.rows[:, 2], roots[plain] = np.split(diagrams, [len(self.rows)])
        return result

    def add(self, rows: Array, count: int) -> int:
        """Add `count` sums that are numbered from 0, and return the new number of the first."""
        if count:
            rows[:, :2][rows[:, :2] != ONE] += self.count
            self._pieces.append(rows)
        self.count += count
        return self.count - count


def solve_linear(
    memory: tuple[Array, ...],
    group_starts: Array,
    cones: Cones,
    wanted: Array,
    values: Array,
    first: int,
    sums: Sums | None,
) -> int:
    """Write the `values` of the wanted nodes of the cycle at `first`, and return a status."""
    end = int(cones.graph.cycle_ends[first])
    edges, status = _edges(memory, cones.graph.starts, cones.graph.left, cones.graph.right, values, first, end)
    if status != DONE:
        return status
    profile, wanted, values = _profile(edges, end - first), wanted[first:end], values[first:end]
    if profile[-1].max(initial=0) > MOST_LIVE:
        return UNSUITED
    targets = np.flatnonzero(wanted)
    share = sums is not None and len(targets) > 2 and bool(wanted.max() == AS_ROOT)
    status, layers, children, spawns, states = explore(memory, group_starts, edges, profile, wanted, share)
    if status != DONE:
        return status
    diagrams = np.zeros(states, np.int32)
    if not _reduce(memory, layers, children, diagrams):
        return TOO_COSTLY
    if sums is None or not share:
        values[targets] = diagrams[: len(targets)]
        return DONE
    beginnings, numbers = _beginnings(memory, layers, children, states)
    if beginnings[:, 2].min() == FAILED:
        return TOO_COSTLY
    spawns, count = spawns.reshape(-1, 3), int(numbers.max())
    spawns = spawns[diagrams[spawns[:, 2]] != FALSE]
    reached, places = np.unique(spawns[:, 0], return_inverse=True)
    endings = np.stack([count + places, numbers[spawns[:, 1]] - 1, diagrams[spawns[:, 2]]], axis=1).astype(np.int32)
    offset = sums.add(np.concatenate([beginnings, endings]), count + len(reached))
    values[targets], values[reached] = FALSE, SUMMED + offset + count + np.arange(len(reached))
    return DONE


@kernel
def _edges(
    memory: tuple[Array, ...], starts: Array, left: Array, right: Array, values: Array, first: int, end: int
) -> tuple[Array, int]:
    """The edges, in the order in which they begin, and a status."""
    store = opened(memory)
    edges, count = np.empty((starts[end] - starts[first], EDGE_WORDS), np.int64), 0
    begins = np.zeros(end - first, np.int64)
    for node in range(end - first):
        begins[node] = BOTTOM
    for head in range(first, end):
        for term in range(starts[head], starts[head + 1]):
            a, b = int64(max(left[term], right[term])), int64(min(left[term], right[term]))
            if b >= first and a != b:
                return edges, UNSUITED
            condition = TRUE if b >= first else int64(values[b])
            if a < first:
                condition = combine(store, int64(AND), int64(values[a]), condition)
            if condition < 0:
                return edges, TOO_COSTLY
            if condition != FALSE and a != head:
                edges[count, TAIL], edges[count, HEAD] = a - first if a >= first else SOURCE, head - first
                edges[count, CONDITION], edges[count, BEGIN] = condition, BOTTOM
                if condition != TRUE:
                    edges[count, BEGIN] = store.group_ends[field(store, condition, LEVEL)]
                    edges[count, END] = store.group_ends[field(store, condition, DEEPEST)]
                    for node in (head - first, a - first if a >= first else head - first):
                        begins[node] = min(begins[node], edges[count, BEGIN])
                count += 1
    # An edge that always holds may be taken at any level. It waits until both its nodes are live anyway.
    for _ in range(4):
        for e in range(count):
            a, b = edges[e, TAIL], edges[e, HEAD]
            if a != SOURCE and max(begins[a], begins[b]) == BOTTOM:
                begins[a] = begins[b] = min(begins[a], begins[b])
    keys, ordered = np.empty(count, np.int64), np.empty((count, EDGE_WORDS), np.int64)
    for e in range(count):
        if edges[e, CONDITION] == TRUE:
            a, b = edges[e, TAIL], edges[e, HEAD]
            begin = max(begins[b], begins[b if a == SOURCE else a])
            edges[e, BEGIN] = edges[e, END] = store.group_ends[0] if begin == BOTTOM else begin
        keys[e] = edges[e, BEGIN] << 32 | e
    sort_descending(words(keys), count)
    for e in range(count):
        for i in range(EDGE_WORDS):
            ordered[e, i] = edges[keys[count - 1 - e] & LOW_HALF, i]
    return ordered, DONE


@kernel
def _profile(edges: Array, size: int) -> tuple[Array, Array, Array]:
    """When each node's incoming and outgoing edges end, and the live nodes at the last edge of each beginning."""
    in_ends, out_ends = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)  # The source is last.
    for e in range(len(edges)):
        in_ends[edges[e, HEAD]] = max(in_ends[edges[e, HEAD]], edges[e, END])
        out_ends[edges[e, TAIL]] = max(out_ends[edges[e, TAIL]], edges[e, END])
    ends, seen, widths = np.zeros(size, np.int64), np.zeros(size + 1, np.int64), np.zeros(len(edges), np.int64)
    waiting = live = 0
    for node in range(size):
        ends[waiting] = max(in_ends[node], out_ends[node])
        waiting += ends[waiting] > 0
    sort_descending(words(ends), waiting)
    seen[SOURCE] = 1
    for e in range(len(edges)):
        while ends[waiting - 1] < edges[e, BEGIN]:
            waiting, live = waiting - 1, live - 1
        for node in (edges[e, TAIL], edges[e, HEAD]):
            live, seen[node] = live + 1 - seen[node], 1
        if e + 1 == len(edges) or edges[e + 1, BEGIN] != edges[e, BEGIN]:
            widths[e] = live
    return in_ends, out_ends, widths


@kernel
def _reduce(memory: tuple[Array, ...], layers: Array, children: Array, diagrams: Array) -> bool:
    """Write each state's diagram, from the bottom up. Returns whether there was room."""
    store, end, at = opened(memory), 0, len(children)
    for layer in range(0, len(layers), 3):
        end += layers[layer + 2]
    for layer in range(len(layers) - 3, -1, -3):
        level_start, level_end, count = layers[layer], layers[layer + 1], layers[layer + 2]
        for state in range(end - 1, end - count - 1, -1):
            diagram = FALSE
            for level in range(level_end, level_start - 1, -1):
                at -= 1
                if children[at] != AS_IF_NONE:
                    below = int64(diagrams[end + children[at] - 2] if children[at] > TRUE else children[at])
                    diagram = below if level == level_end else make(store, level, below, diagram)
                    if diagram < 0 or store.stop[0]:
                        return False
            diagrams[state] = diagram
        end -= count
    return True


@kernel
def _beginnings(memory: tuple[Array, ...], layers: Array, children: Array, states: int) -> tuple[Array, Array]:
    """The rows of sums for getting to each state without a target, and for each state one more than its sum."""
    store, numbers = opened(memory), np.zeros(states, np.int32)
    rows = np.empty((len(children) + 1, 3), np.int32)
    rows[0, 0], rows[0, 1], rows[0, 2], numbers[0] = 0, ONE, TRUE, 1
    used, count, end, at = 1, 1, 0, 0
    for layer in range(0, len(layers), 3):
        level_start, level_end, none = layers[layer], layers[layer + 1], TRUE
        for level in range(level_end - 1, level_start - 1, -1):
            none = make(store, level, int64(FALSE), none) if none >= 0 else none
        end += layers[layer + 2]
        for state in range(end - layers[layer + 2], end):
            at += level_end - level_start + 1
            for level in range(level_start, level_end + 1 if numbers[state] else 0):
                child = children[at - 1 - level_end + level]
                child = children[at - 1] if child == AS_IF_NONE else child
                if child > TRUE:
                    if not numbers[end + child - 2]:
                        count += 1
                        numbers[end + child - 2] = count
                    rows[used, 0], rows[used, 1] = numbers[end + child - 2] - 1, numbers[state] - 1
                    rows[used, 2] = none if level == level_end else make(store, level, int64(TRUE), int64(FALSE))
                    used += 1
    return rows[:used], numbers
