"""Elimination orders of a graph, which are its tree decompositions. Formulas and networks both use them."""

from typing import NamedTuple

import numpy as np

from pecten.counting.budget import Budget
from pecten.runtime.jit import Array, int64, kernel
from pecten.runtime.pointers import i32_pointer, reals
from pecten.runtime.structures.heaps import drop_top, settle

# Past this many neighbours no order helps, so the vertices that are left share one bag.
WIDEST = 250


class Neighbours(NamedTuple):
    """Vertex v has the neighbours `neighbours[starts[v]:starts[v + 1]]`."""

    starts: Array
    neighbours: Array


class EliminationOrder(NamedTuple):
    """Step i removes `order[i]`, whose neighbours by then are `bags[starts[i]:starts[i + 1]]`.

    If the graph is too dense, `starts` ends early and `order` ends with the vertices that were never removed.
    `cost` is log2 of the sum of the sizes of the steps' tables.
    """

    order: Array
    starts: Array
    bags: Array
    cost: float
    ticks: int

    @classmethod
    def of_width(cls, order: Array, width: int) -> "EliminationOrder":
        """An order that is known to be cheap, and whose bags are not listed but have at most `width` vertices."""
        return cls(order, width * np.arange(len(order) + 1), order[:0], 0.0, 0)


class OrderSearch:
    """Tries greedy orders and keeps the cheapest. Vertex v has `2 ** bits[v]` values, and the `late` ones go last."""

    def __init__(self, graph: Neighbours, bits: Array, late: Array) -> None:
        self._graph, self._bits, self._late = graph, bits, late
        self._best: EliminationOrder | None = None
        self._spent = self._attempts = 0

    def best(
        self, ticks_per_entry: float, most_ticks: int, budget: Budget, remedy: str = "try a smaller problem"
    ) -> EliminationOrder:
        """Go on for as long as a better order could repay the search. The limits count the earlier calls' work too."""
        while self._best is None or self._spent < min(most_ticks, ticks_per_entry * 2 ** min(self._best.cost, 60)):
            self._attempt()
            budget.check_time("ordering the variables", remedy)
        return self._best

    def _attempt(self) -> None:
        # Least fill alone works from many places at once, and on a mesh the fronts meet in a wide bag.
        # A slope away from one far vertex keeps a single front.
        slope = (0.0, 8.0, 0.0, 1.0, 0.0, 64.0, 0.0, 0.25)[self._attempts % 8]
        bias = _bias(*self._graph, slope, self._attempts) + 1e9 * self._late
        size_weight = (0.1, 0.1, 1.0, 0.1, 4.0)[self._attempts % 5]
        to_beat = self._best.cost if self._best else np.inf
        found = EliminationOrder(*_eliminate(*self._graph, self._bits, bias, self._late, size_weight, to_beat))
        self._spent += found.ticks + 20_000
        self._attempts += 1
        if self._best is None or found.cost < to_beat:
            self._best = found


def best_elimination(
    graph: Neighbours, bits: Array, late: Array, ticks_per_entry: float, most_ticks: int, budget: Budget
) -> EliminationOrder:
    """The result of an `OrderSearch` that will not be resumed."""
    return OrderSearch(graph, bits, late).best(ticks_per_entry, most_ticks, budget)


@kernel
def graph_of_cliques(vertices: int, starts: Array, members: Array) -> tuple[Array, Array]:
    """The graph in which each `members[starts[c]:starts[c + 1]]` is a clique."""
    heads, links, owners = np.full(vertices, -1, np.int32), np.empty_like(members), np.empty_like(members)
    for clique in range(len(starts) - 1):
        for at in range(starts[clique], starts[clique + 1]):
            links[at], owners[at], heads[members[at]] = heads[members[at]], clique, at
    begins, neighbours = np.zeros(vertices + 1, np.int64), np.empty(0, np.int32)
    for filling in (False, True):
        seen_by, top = np.full(vertices, -1, np.int32), 0
        for vertex in range(vertices):
            seen_by[vertex], at = vertex, heads[vertex]
            while at >= 0:
                for position in range(starts[owners[at]], starts[owners[at] + 1]):
                    if seen_by[members[position]] != vertex:
                        seen_by[members[position]] = vertex
                        if filling:
                            neighbours[top] = members[position]
                        top += 1
                at = links[at]
            begins[vertex + 1] = top
        if not filling:
            neighbours = np.empty(top, np.int32)
    return begins, neighbours


@kernel
def _bias(starts: Array, neighbours: Array, slope: float, seed: int) -> Array:
    """Noise to break ties, plus `slope` times the distance from a far vertex of each connected part."""
    vertices = len(starts) - 1
    bias, state = np.zeros(vertices), seed
    distance, seen_in, queue = np.zeros(vertices, np.int32), np.zeros(vertices, np.int32), np.zeros(vertices, np.int32)
    for offset in range(vertices):
        source = (offset + seed * 7919) % vertices
        for sweep in range(1, 3 + seed // 8 % 2 if slope and not seen_in[source] else 0):
            queue[0], seen_in[source], distance[source], head, tail = source, sweep, 0, 0, 1
            while head < tail:
                source = queue[head]
                head += 1
                for at in range(starts[source], starts[source + 1]):
                    other = neighbours[at]
                    if seen_in[other] != sweep:
                        seen_in[other], distance[other], queue[tail] = sweep, distance[source] + 1, other
                        tail += 1
    for vertex in range(vertices):
        state = state * 6364136223846793005 + 1442695040888963407
        bias[vertex] = slope * distance[vertex] + (state >> 40 & 0xFFFF) / 0x10000 * (0.05, 0.05, 1.5)[seed % 3]
    return bias


@kernel
def _eliminate(
    starts: Array, neighbours: Array, bits: Array, bias: Array, late: Array, size_weight: float, give_up: float
) -> tuple[Array, Array, Array, float, int]:
    """Remove the vertex with the least fill, size and bias, again and again. Fill is kept up to date edge by edge."""
    vertices = len(starts) - 1
    most_ticks = 30_000_000 + 30 * len(neighbours)
    pool, top = np.empty(6 * len(neighbours) + 400 * min(vertices, 10_000) + 40 * vertices, np.int32), 0
    bags, bag_starts = np.empty(len(pool) // 2, np.int32), np.zeros(vertices + 1, np.int64)
    begin, degree, room = np.zeros(vertices, np.int64), np.zeros(vertices, np.int64), np.zeros(vertices, np.int64)
    fill, size, keys = np.zeros(vertices, np.int64), np.zeros(vertices), np.zeros(vertices)
    marks, changed_in = np.zeros(vertices, np.int64), np.zeros(vertices, np.int64)
    heap, places = np.zeros(vertices, np.int32), np.zeros(vertices, np.int32)
    order, changed = np.zeros(vertices, np.int32), np.zeros(vertices, np.int32)
    stamp = ticks = 0
    for vertex in range(vertices):
        begin[vertex], degree[vertex] = top, starts[vertex + 1] - starts[vertex]
        room[vertex], changed[vertex] = degree[vertex] + 4, vertex
        fill[vertex] = degree[vertex] * (degree[vertex] - 1) // 2
        stamp += 1
        for at in range(degree[vertex]):
            other = pool[top + at] = neighbours[starts[vertex] + at]
            size[vertex] += bits[other]
            marks[other] = stamp
        top += room[vertex]
        for at in range(starts[vertex], starts[vertex + 1] if ticks < most_ticks // 2 else 0):
            other = neighbours[at]  # Each triangle is found along its edges, from the end with more neighbours.
            others = starts[other + 1] - starts[other]
            if others < degree[vertex] or (others == degree[vertex] and other < vertex):
                ticks += others
                for position in range(starts[other], starts[other + 1]):
                    changed_in[neighbours[position]] -= marks[neighbours[position]] == stamp
    for vertex in range(vertices):
        fill[vertex], changed_in[vertex] = fill[vertex] + changed_in[vertex], 0
    changes, waiting, steps, cost = vertices, int64(0), 0, -np.inf
    while True:
        for at in range(changes):
            vertex = int64(changed[at])
            harmless = fill[vertex] <= 0 or degree[vertex] <= 2
            lean = 1e9 * late[vertex] - 1e6 if harmless else bias[vertex]
            keys[vertex] = -(fill[vertex] + size_weight * size[vertex] + lean)
            waiting = settle(i32_pointer(heap), i32_pointer(places), reals(keys), waiting, vertex)
        ticks += 10 * changes
        if not waiting or cost >= give_up:
            break
        vertex, bag = heap[0], bag_starts[steps]
        width = degree[vertex]
        needed = 0
        for at in range(width):
            other = pool[begin[vertex] + at]
            needed += 2 * (degree[other] + width) * (degree[other] + width > room[other])
        if width > WIDEST or ticks > most_ticks or top + needed > len(pool) or bag + width > len(bags):
            break
        waiting = drop_top(i32_pointer(heap), i32_pointer(places), reals(keys), waiting)
        order[steps], bag_starts[steps + 1] = vertex, bag + width
        steps += 1
        cost = np.logaddexp2(cost, size[vertex] + bits[vertex])
        changes = width
        for at in range(width):
            other = bags[bag + at] = changed[at] = pool[begin[vertex] + at]
            changed_in[other] = steps
            if degree[other] + width > room[other]:
                for position in range(degree[other]):
                    pool[top + position] = pool[begin[other] + position]
                begin[other], room[other] = top, 2 * (degree[other] + width)
                top += room[other]
        changed_in[vertex] = steps
        for at in range(width):
            one, own_place = bags[bag + at], 0
            stamp += 1
            ticks += degree[one] + width
            for position in range(begin[one], begin[one] + degree[one]):
                marks[pool[position]] = stamp
                if pool[position] == vertex:
                    own_place = position
            for later in range(at + 1, width):
                other, shared = bags[bag + later], 0
                if marks[other] == stamp:
                    continue
                ticks += degree[other]
                for position in range(begin[other], begin[other] + degree[other]):
                    third = pool[position]
                    if marks[third] == stamp:
                        shared += 1
                        fill[third] -= 1
                        if changed_in[third] != steps:
                            changed_in[third], changed[changes] = steps, third
                            changes += 1
                for end, new in ((one, other), (other, one)):
                    fill[end] += degree[end] - shared
                    pool[begin[end] + degree[end]] = new
                    degree[end] += 1
                    size[end] += bits[new]
                marks[other] = stamp
            fill[one] -= degree[one] - width
            degree[one] -= 1
            size[one] -= bits[vertex]
            pool[own_place] = pool[begin[one] + degree[one]]
    rest = 0.0
    for at in range(waiting):
        order[steps + at] = heap[at]
        rest += bits[heap[at]]
    return order, bag_starts[: steps + 1], bags[: bag_starts[steps]], np.logaddexp2(cost, rest), ticks + len(keys)
