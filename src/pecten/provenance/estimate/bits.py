"""Kernels that sample worlds as bits. A node's truth in 512 worlds is one vector, so a gate is one instruction."""

from typing import Any, NamedTuple

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import FALSE, NOT, TRUE
from pecten.runtime.intrinsics.lanes import any_of, apply, bit_count, filled, load, operation, store
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, is_set, words
from pecten.runtime.structures.slots import mixed

WORDS = 8
BLOCK = 64 * WORDS  # Worlds.
PLANES = 48  # The bits of a world's score.
MOST_DIGITS = 60  # Of a probability.

# Chris Doty-Humphrey's generator SFC64, in every lane.
_SUM = operation(("add", ("add", "a", "b"), "c"))
_XORSHIFT = operation(("^", "a", (">>", "a", 11)))
_TIMES_NINE = operation(("add", "a", ("<<", "a", 3)))
_ROTATE_ADD = operation(("add", ("|", ("<<", "a", 24), (">>", "a", 40)), "b"))
_INCREMENT = operation(("add", "a", 1))


class Sampled(NamedTuple):
    """A graph without STORED nodes and free choices, as the kernels take it."""

    graph: Graph
    use_starts: Array
    uses: Array
    members: Array  # The input nodes, group by group.


class Room(NamedTuple):
    """One thread's scratch space."""

    bits: Array  # int64[nodes, WORDS]
    pivotal: Array  # The same, for the worlds in which changing a node would change the root.
    queue: Array  # int32[2 * nodes + 1]: a ring of nodes, and then whether each node is in it.
    planes: Array  # int64[PLANES, WORDS]


@inline
def _next_random(state: tuple[Any, Any, Any, Any]) -> tuple[Any, tuple[Any, Any, Any, Any]]:
    a, b, c, counter = state
    result = apply(_SUM, a, b, counter)
    return result, (
        apply(_XORSHIFT, b),
        apply(_TIMES_NINE, c),
        apply(_ROTATE_ADD, c, result),
        apply(_INCREMENT, counter),
    )


@routine
def _draw_inputs(sampled: Sampled, room: Room, weights: Array, seed: int) -> None:
    """An input holds where a uniform number is below its chance. Digits are compared until every world differs."""
    bits, seeds, graph = words(room.bits), words(room.planes), sampled.graph
    for word in range(4 * WORDS):
        seeds[word] = mixed(mixed(seed, word), word)
    state = load(seeds, 0, WORDS), load(seeds, 1, WORDS), load(seeds, 2, WORDS), load(seeds, 3, WORDS)
    nothing = filled(int64(0), WORDS)
    group, open_worlds, rest = -1, nothing, 1.0
    for node in sampled.members:
        variable = graph.kinds[node]
        if graph.groups[variable] != group:
            group, open_worlds, rest = graph.groups[variable], ~nothing, 1.0
        weight = max(weights[variable], 0.0)
        chance, holds, tied = weight / rest if weight < rest else 1.0 * (weight > 0), nothing, open_worlds
        if chance >= 1.0:
            holds = open_worlds
        elif chance > 0.0:
            digits = int64(chance * 2.0**MOST_DIGITS) << 64 - MOST_DIGITS
            while digits and any_of(tied):
                uniform, state = _next_random(state)
                digit = filled(digits >> 63, WORDS)
                holds, tied, digits = holds | (tied & digit & ~uniform), tied & ~(uniform ^ digit), digits << 1
        store(bits, node, holds)
        open_worlds, rest = open_worlds & ~holds, rest - weight


@inline
def _enqueue(queue: Pointer, marks: int, back: int, length: int, node: int, changed: bool) -> int:
    """Add a node to a ring of `length` + 1 places if it `changed`. That cannot be predicted, so it is not a branch."""
    joins = changed & (queue[marks + node] == 0)
    queue[back] = node
    queue[marks + node] |= joins
    return 0 if back + joins > length else back + joins


@routine
def _evaluate(sampled: Sampled, room: Room) -> None:
    """Every gate, from the inputs. A cycle is a worklist."""
    graph, bits, queue = sampled.graph, words(room.bits), i32_pointer(room.queue)
    kinds, starts, left, right = gate_pointers(graph)
    use_starts, uses, marks = i32_pointer(sampled.use_starts), i32_pointer(sampled.uses), len(graph.kinds) + 1
    nothing, end = filled(int64(0), WORDS), TRUE + 1
    store(bits, FALSE, nothing)
    store(bits, TRUE, ~nothing)
    while end < len(graph.kinds):
        first, end = end, max(end + 1, graph.cycle_ends[end])
        if kinds[first] >= 0:
            continue
        is_cycle, front, back = graph.cycle_ends[first] > 0, 0, 0
        for node in range(first, end):
            total = nothing
            for d in range(starts[node], starts[node + 1]):
                if not is_cycle or (left[d] < first and right[d] < first):
                    total = total | (load(bits, left[d], WORDS) & load(bits, right[d], WORDS))
            store(bits, node, ~total if kinds[node] == NOT else total)
            if is_cycle:
                back = _enqueue(queue, marks, back, end - first, node, any_of(total))
        while front != back:
            node = queue[front]
            front, queue[marks + node] = front + 1 if front < end - first else 0, 0
            for use in range(use_starts[node], use_starts[node + 1]):
                d, head = uses[2 * use], uses[2 * use + 1]
                old = load(bits, head, WORDS)
                new = load(bits, left[d], WORDS) & load(bits, right[d], WORDS) & ~old
                store(bits, head, old | new)
                back = _enqueue(queue, marks, back, end - first, int64(head), any_of(new))


@lean_kernel
def count_hits(sampled: Sampled, room: Room, weights: Array, tasks: Array, hits: Array, stop: Array) -> None:
    """For each task (row, seed, first block, end block), count in `hits[task]` the worlds in which each root holds."""
    bits, roots = words(room.bits), sampled.graph.roots
    for task in range(len(tasks)):
        for block in range(tasks[task, 2], tasks[task, 3]):
            if is_set(stop):
                return
            _draw_inputs(sampled, room, weights[tasks[task, 0]], mixed(tasks[task, 1], block))
            _evaluate(sampled, room)
            for root in range(len(roots)):
                hits[task, root] += bit_count(load(bits, roots[root], WORDS))


@routine
def _score(sampled: Sampled, room: Room, coefficients: Array) -> int:
    """Each world's sum of the coefficients of the roots that hold, plus a constant. Returns how many planes it has."""
    bits, planes, nothing, used = words(room.bits), words(room.planes), filled(int64(0), WORDS), 0
    for plane in range(PLANES):
        store(planes, plane, nothing)
    for root in range(len(coefficients)):
        size, plane, carry = abs(coefficients[root]), 0, nothing
        addend = load(bits, sampled.graph.roots[root], WORDS) ^ filled(coefficients[root] >> 63, WORDS)
        while size or any_of(carry):
            digit, old = addend & filled(-(size & 1), WORDS), load(planes, plane, WORDS)
            store(planes, plane, old ^ digit ^ carry)
            carry, size, plane = (old & digit) | (carry & (old ^ digit)), size >> 1, plane + 1
        used = max(used, plane)
    return used


@routine
def _find_pivotal(sampled: Sampled, room: Room, root: int) -> None:
    """Mark the worlds in which changing a node changes the root along some one path. A cycle is only followed up."""
    graph, bits, pivotal, queue = sampled.graph, words(room.bits), words(room.pivotal), i32_pointer(room.queue)
    _, starts, left, right = gate_pointers(graph)
    nothing, marks = filled(int64(0), WORDS), len(graph.kinds) + 1
    for node in range(len(graph.kinds)):
        store(pivotal, node, ~nothing if node == root else nothing)
    end = cycle = len(graph.kinds)
    while end > TRUE + 1:
        while cycle >= end or (cycle > 0 and not graph.cycle_ends[cycle]):
            cycle -= 1
        is_cycle = graph.cycle_ends[cycle] == end
        first, front, back = cycle if is_cycle else end - 1, 0, 0
        for node in range(first, end):
            back = _enqueue(queue, marks, back, end - first, node, any_of(load(pivotal, node, WORDS)))
        while front != back:
            node = queue[front]
            front, queue[marks + node] = front + 1 if front < end - first else 0, 0
            once = twice = nothing
            for d in range(starts[node], starts[node + 1]):
                term = load(bits, left[d], WORDS) & load(bits, right[d], WORDS)
                once, twice = once | term, twice | (once & term)
            own = load(pivotal, node, WORDS)
            could_rise, could_fall = own & ~once, nothing if is_cycle else own & ~twice
            for d in range(starts[node], starts[node + 1]):
                for child, other in ((left[d], right[d]), (right[d], left[d])):
                    holds, old = load(bits, child, WORDS), load(pivotal, child, WORDS)
                    new = load(bits, other, WORDS) & ((could_rise & ~holds) | (could_fall & holds)) & ~old
                    store(pivotal, child, old | new)
                    back = _enqueue(queue, marks, back, end - first, int64(child), (child >= first) & any_of(new))
        end = first


# The columns of `count_together`'s sums.
WORLDS, SCORES, PIVOTS, SUMS = range(4)


@lean_kernel
def count_together(
    sampled: Sampled,
    room: Room,
    weights: Array,
    tasks: Array,
    coefficients: Array,
    lone_roots: Array,
    sums: Array,
    stop: Array,
) -> None:
    """For each task and input variable: the worlds in which it holds, and the sum of their scores.

    The last row of `sums[task]` has both for all worlds. For a row of weights with a lone root, PIVOTS has the net
    number of worlds without the variable in which it would turn that root on.
    """
    bits, planes, pivotal, graph = words(room.bits), words(room.planes), words(room.pivotal), sampled.graph
    for task in range(len(tasks)):
        row = tasks[task, 0]
        for block in range(tasks[task, 2], tasks[task, 3]):
            if is_set(stop):
                return
            _draw_inputs(sampled, room, weights[row], mixed(tasks[task, 1], block))
            _evaluate(sampled, room)
            used, root = _score(sampled, room, coefficients[row]), lone_roots[row]
            if root:
                _find_pivotal(sampled, room, root)
            for place in range(len(sampled.members) + 1):
                node = sampled.members[place] if place < len(sampled.members) else TRUE
                variable, holds, score = graph.kinds[node], load(bits, node, WORDS), 0
                for plane in range(used):
                    score += bit_count(holds & load(planes, plane, WORDS)) << plane
                sums[task, variable, WORLDS] += bit_count(holds)
                sums[task, variable, SCORES] += score
                if root:
                    decides, on = load(pivotal, node, WORDS) & ~holds, load(bits, root, WORDS)
                    sums[task, variable, PIVOTS] += bit_count(decides & ~on) - bit_count(decides & on)
