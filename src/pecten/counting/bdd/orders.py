"""Three ways to order variables. They read only a graph's shape, never its names."""

import math

import numpy as np

from pecten.graph.cones import Cones
from pecten.graph.graph import Graph
from pecten.graph.nodes import TRUE
from pecten.runtime.jit import Array, inline, int64, kernel
from pecten.runtime.pointers import is_set, words
from pecten.runtime.structures.heaps import LOW_HALF, pop, push, sort_descending
from pecten.runtime.threads import NEVER_STOP

GATE_WEIGHT = 4  # What the sweep pays for opening a gate, where a variable costs 1.
LOOK_AHEAD = 12
MOST_ATTRACTED = 3  # A node that draws more groups than this to its side is a hub, and says nothing of their place.


def depth_first(cones: Cones) -> Array:
    """The first node of each group, from the top of the diagram down.

    Variables that are used together stay together, and those used later lie higher, so that each step of a
    dynamic programme only adds nodes on top. A new variable goes next to those that it is used with.
    """
    arrays = cones.graph.starts, cones.graph.left, cones.graph.right
    return _depth_first(cones.graph.kinds, *arrays, cones.choices, cones.graph.roots, _depths(*arrays))


def selectors_first(cones: Cones) -> Array:
    """The other way up: a gate's own variables lie below all the gates that it reads.

    Where those gates select which variable counts, as parents select a row of a Bayesian network's table, a
    diagram then need not remember every row.
    """
    arrays = cones.graph.starts, cones.graph.left, cones.graph.right
    return _selectors_first(cones.graph.kinds, *arrays, cones.choices, cones.graph.roots, _depths(*arrays))


def sweep(cones: Cones, tries: int, stop: Array) -> Array:
    """Like `depth_first`, but keeps few nodes half finished at any point. Each part takes the best of `tries`."""
    return _swept(cones, tries, stop)[0]


def estimated_states(cones: Cones) -> float:
    """Roughly how many states the sweep's order passes through, if no two of them turn out to be equal."""
    return _swept(cones, 2, NEVER_STOP)[1]


def _swept(cones: Cones, tries: int, stop: Array) -> tuple[Array, float]:
    depths = _depths(cones.graph.starts, cones.graph.left, cones.graph.right)
    return _sweep(cones.graph, cones.choices, cones.parts, len(cones.sizes), depths, tries, stop)


@kernel
def _depths(starts: Array, left: Array, right: Array) -> Array:
    depths = np.zeros(len(starts) - 1, np.int64)
    for node in range(len(depths)):
        for term in range(starts[node], starts[node + 1]):
            depths[node] = max(depths[node], depths[left[term]] + 1, depths[right[term]] + 1)
    return depths


@kernel
def _depth_first(
    kinds: Array, starts: Array, left: Array, right: Array, choices: Array, roots: Array, depths: Array
) -> Array:
    size = len(kinds)
    uses, met = np.zeros(size, np.int32), np.zeros(size, np.int32)
    # Groups form a list from the bottom up, which starts at node 0. `heights` rise along it, and `highest` is the
    # topmost group under a node.
    above, highest, heights = np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size)
    stack, keys = np.empty(2 * len(left) + size + 1, np.int64), np.empty(len(left), np.int64)
    for term in range(len(left)):
        uses[choices[left[term]]] += 1
        uses[choices[right[term]]] += 1
    ranked = np.empty(len(roots), np.int64)
    for r in range(len(roots)):
        ranked[r] = depths[roots[r]] << 32 | roots[r]
    sort_descending(words(ranked), len(ranked))
    attracted = np.zeros(size, np.int32)
    placed = top = anchor = 0
    for r in range(len(roots)):
        stack[0], height, cursor = choices[ranked[r] & LOW_HALF], 1, top
        while height:
            height -= 1
            node = stack[height]
            if node < 0:
                node = -node
                for term in range(starts[node], starts[node + 1]):
                    for child in (choices[left[term]], choices[right[term]]):
                        if highest[child] and heights[highest[child]] >= heights[highest[node]]:
                            highest[node] = highest[child]
                cursor = highest[node] if highest[node] else cursor
            elif node <= TRUE or (met[node] == r + 1 and attracted[node] >= MOST_ATTRACTED):
                continue
            elif met[node]:
                met[node], cursor, anchor = r + 1, highest[node] if highest[node] else cursor, node
            elif kinds[node] >= 0:
                attracted[anchor] += 1
                placed, anchor = placed + 1, 0
                gap = heights[above[cursor]] - heights[cursor] if above[cursor] else 32.0
                heights[node] = heights[cursor] + gap / 32  # Near the lower end, since more will follow this one.
                above[node], above[cursor] = above[cursor], node
                top = node if cursor == top else top
                met[node], highest[node], cursor = r + 1, node, node
            else:
                met[node], stack[height], count = r + 1, -node, starts[node + 1] - starts[node]
                height += 1
                for i in range(count):
                    term = starts[node] + i
                    keys[i] = max(depths[left[term]], depths[right[term]]) << 32 | (count - 1 - i)
                sort_descending(words(keys), count)
                for i in range(count):
                    term = starts[node + 1] - 1 - (keys[count - 1 - i] & LOW_HALF)
                    a, b = choices[left[term]], choices[right[term]]
                    if depths[b] > depths[a] or (depths[b] == depths[a] and uses[b] > uses[a]):
                        a, b = b, a
                    stack[height], stack[height + 1] = b, a
                    height += 2
    order, node = np.empty(placed, np.int32), 0
    for i in range(placed):
        order[placed - 1 - i] = node = int64(above[node])
    return order


@kernel
def _selectors_first(
    kinds: Array, starts: Array, left: Array, right: Array, choices: Array, roots: Array, depths: Array
) -> Array:
    """A variable waits until the nearest gate of several terms above it is finished. The most used go first."""
    size = len(kinds)
    uses, done, marks = np.zeros(size, np.int64), np.zeros(size, np.int32), np.zeros(size, np.int64)
    stack, waiting = np.zeros(2 * len(left) + size + 1, np.int64), np.zeros(2 * len(left) + 1, np.int64)
    order, ranked, placed = np.empty(size, np.int32), np.zeros(len(roots), np.int64), 0
    for term in range(len(left)):
        uses[choices[left[term]]] += 1
        uses[choices[right[term]]] += 1
    for r in range(len(roots)):
        ranked[r] = depths[roots[r]] << 32 | roots[r]
    sort_descending(words(ranked), len(ranked))
    for r in range(len(roots)):
        stack[0], height, count = choices[ranked[r] & LOW_HALF], 1, 0
        while height:
            height -= 1
            node, mark = stack[height], count
            if node < 0:
                mark = marks[-node] if starts[1 - node] - starts[-node] > 1 else count
            elif node > TRUE and not done[node] and kinds[node] >= 0:
                waiting[count] = uses[node] << 32 | node
                mark = count = count + 1
            elif node > TRUE and not done[node]:
                done[node], marks[node], stack[height] = 1, count, -node
                height += 1
                for term in range(starts[node + 1] - 1, starts[node] - 1, -1):
                    a, b = choices[left[term]], choices[right[term]]
                    stack[height], stack[height + 1] = (b, a) if depths[a] > depths[b] else (a, b)
                    height += 2
            mark = mark if height else 0
            sort_descending(words(waiting[mark:]), count - mark)
            for i in range(mark, count):
                if not done[waiting[i] & LOW_HALF]:
                    done[waiting[i] & LOW_HALF], order[placed] = 1, waiting[i] & LOW_HALF
                    placed += 1
            count = mark
    return order[:placed]


@kernel
def _incidence(starts: Array, left: Array, right: Array, choices: Array) -> tuple[Array, Array, Array]:
    """(ends, firsts, terms): each term's distinct nodes, filled up with 0, and the terms at each node."""
    size = len(choices)
    ends, firsts = np.zeros(3 * len(left), np.int32), np.zeros(size + 2, np.int32)
    for node in range(size):
        for term in range(starts[node], starts[node + 1]):
            a, b = choices[left[term]], choices[right[term]]
            ends[3 * term] = node
            ends[3 * term + 1] = a if a > TRUE and a != node else 0
            ends[3 * term + 2] = b if b > TRUE and b != node and b != a else 0
    for end in ends:
        firsts[end + 2] += 1
    for node in range(size):
        firsts[node + 2] += firsts[node + 1]
    terms = np.empty(len(ends), np.int32)
    for i in range(len(ends)):
        terms[firsts[ends[i] + 1]] = i // 3
        firsts[ends[i] + 1] += 1
    return ends, firsts, terms


@inline
def _open_sides(own: int, every: int, own_untaken: int, untaken: int) -> int:
    """What a state must remember of a node: that it is derived, while uses remain, and that it is needed, while
    its own terms do. A variable has no terms of its own, and counts while it is partly used."""
    if not own:
        return 0 < untaken < every
    uses_untaken = untaken - own_untaken
    return (own_untaken < own and uses_untaken > 0) + (uses_untaken < every - own and own_untaken > 0)


@kernel
def _sweep(
    graph: Graph,
    choices: Array,
    parts: Array,
    part_count: int,
    depths: Array,
    tries: int,
    stop: Array,
) -> tuple[Array, float]:
    """Take the terms one by one, always at the open node that the fewest unopened ones keep from closing."""
    kinds, starts, left, right, cycle_ends, _, _, _ = graph
    size = len(kinds)
    ends, firsts, terms = _incidence(starts, left, right, choices)
    weights, full_costs = np.zeros(size, np.int64), np.zeros(size, np.int64)
    last_member, cyclic = np.zeros(part_count, np.int64), np.zeros(part_count, np.int64)
    earlier_member = np.zeros(size, np.int64)
    for node in range(2, size):
        if choices[node] == node:
            weights[node] = 0 if firsts[node + 1] - firsts[node] <= 1 else GATE_WEIGHT if kinds[node] < 0 else 1
            earlier_member[node], last_member[parts[node]] = last_member[parts[node]], node
            cyclic[parts[node]] |= cycle_ends[node] > 0
    for i in range(0, len(ends), 3):
        for k in range(3):
            full_costs[ends[i + k]] += weights[ends[i + (k + 1) % 3]] + weights[ends[i + (k + 2) % 3]]
    costs, ages, untaken = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    next_terms, opened, taken = np.zeros(size, np.int64), np.zeros(size + 1, np.int64), np.zeros(len(left), np.int64)
    keys, drafted = np.zeros(2 * len(ends) + size + 1, np.int64), np.zeros(size, np.int64)
    order, own_untaken = np.empty(size, np.int32), np.zeros(size, np.int64)
    placed, random, states = 0, 1, 0.0
    for part in range(part_count):
        best, start, count, heap = math.inf, last_member[part], 0, words(keys)
        for attempt in range(1, tries + 1):
            node = last_member[part]
            while node:
                costs[node], ages[node], next_terms[node] = full_costs[node], 0, firsts[node]
                own_untaken[node] = starts[node + 1] - starts[node]
                untaken[node], node = firsts[node + 1] - firsts[node], earlier_member[node]
            if not untaken[start]:
                order[placed], count = start, int64(kinds[start] >= 0)
                break
            age = height = live = count = 0
            score = depth_total = depth_moment = 0.0
            node, flip = start, LOW_HALF if (attempt - 1) & 4 else 0  # Ties go to the oldest node, or to the newest.
            while True:
                while taken[terms[next_terms[node]]] == attempt:
                    next_terms[node] += 1
                term, least = 0, 1 << 30
                for i in range(next_terms[node], min(next_terms[node] + LOOK_AHEAD, firsts[node + 1])):
                    if taken[terms[i]] != attempt:
                        price = 0
                        for k in range(3 * terms[i], 3 * terms[i] + 3):
                            price += 0 if ages[ends[k]] else weights[ends[k]]
                        if price < least:
                            term, least = terms[i], price
                taken[term] = attempt
                for k in range(3 * term, 3 * term + 3):
                    end = ends[k]
                    weighs = end > 0 and (kinds[end] < 0 or not cyclic[part])
                    own, uses = starts[end + 1] - starts[end], firsts[end + 1] - firsts[end]
                    live -= weighs * _open_sides(own, uses, own_untaken[end], untaken[end])
                    if end and not ages[end]:
                        age += 1
                        ages[end], opened[age] = age, end
                        push(heap, height, costs[end] << 32 | age ^ flip)
                        height += 1
                        for i in range(firsts[end], firsts[end + 1] if weights[end] else 0):
                            for j in range(3 * terms[i], 3 * terms[i] + 3):
                                other = ends[j]
                                if other and other != end:
                                    costs[other] -= weights[end]
                                    if ages[other] and untaken[other]:
                                        push(heap, height, costs[other] << 32 | ages[other] ^ flip)
                                        height += 1
                        if kinds[end] >= 0:
                            drafted[count] = end
                            depth_total += depths[ends[3 * term]]
                            depth_moment += count * depths[ends[3 * term]]
                            score += math.exp(min(0.6 * live, 600 + live / 1000))
                            count += 1
                    untaken[end] -= 1
                    own_untaken[end] -= k == 3 * term
                    live += weighs * _open_sides(own, uses, own_untaken[end], untaken[end])
                while height and not untaken[opened[(heap[0] & LOW_HALF) ^ flip]]:
                    pop(heap, height)
                    height -= 1
                if not height:
                    break
                node = opened[(heap[0] & LOW_HALF) ^ flip]
            if score < best or attempt == 1:
                best, deepens = score, depth_moment > depth_total * (count - 1) / 2
                for i in range(count):
                    order[placed + i] = drafted[count - 1 - i if deepens else i]
            if is_set(stop):
                break
            random = (random * 48271) % 2147483647
            start = opened[age if attempt & 1 else 1 + random % age]
        placed, states = placed + count, states + (best if best < math.inf else 0.0)
    keys[0] = 0  # Numba would free the heap after the last use that it can see.
    return order[:placed], states
