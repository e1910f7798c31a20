"""Builds the diagram of every node of a graph under one order of its variables."""

from typing import NamedTuple

import numpy as np

from pecten.counting.bdd import store as s
from pecten.counting.bdd.frontier import DONE, TOO_COSTLY, UNSUITED
from pecten.counting.bdd.linear import AS_CHILD, AS_ROOT, Sums, solve_linear
from pecten.counting.bdd.store import FAILED, Store, combine, field, make, opened, spend
from pecten.graph.cones import Cones
from pecten.graph.graph import Graph
from pecten.graph.nodes import FALSE, NOT, STORED, TRUE
from pecten.runtime.jit import Array, int64, kernel, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, words
from pecten.runtime.structures.heaps import LOW_HALF, sort_descending

BYTES_PER_NODE = 64  # In the store, its tables, and the copy that is handed out.
EASY_CYCLE = 24  # The work for each term within which plain iteration is tried before the frontier method.
_UNTRIED = -1
_CHARGED, _WASTED, _FAILURES = range(3)  # Work that is charged to parts, that of the failed parts, and their number.


class Built(NamedTuple):
    nodes: Array  # int32 rows of (variable, high, low, otherwise), children first; rows 0 and 1 are the constants.
    roots: Array  # FAILED for those that were not finished.
    sums: Sums  # What the roots from SUMMED on stand for.
    work: int
    progress: float  # The share of the graph's nodes that were finished.
    full: bool  # Whether it ran out of room.


class WorkLimits(NamedTuple):
    limits: Array  # The work that each part may take.
    total: int  # And all together.
    patient: bool = True  # If not, give up once failures outweigh successes.
    linear_only: bool = False  # Give up on a hard cycle that does not suit the frontier method.


def build(cones: Cones, order: Array, allowed: WorkLimits, room: int, stop: Array) -> Built:
    """The store holds `room` nodes beside those of the variables."""
    limits, total, patient, linear_only = allowed
    at_levels, group_starts, group_ends = _levels(cones.graph.kinds, cones.choices, order)
    room += len(at_levels) + 2
    slots = 1 << max(4, room.bit_length() - 1)
    header = np.array(
        [2, room, min(slots, 1 << (len(cones.graph.left) + 16).bit_length()) - 1, slots - 1, 0, 0, 0], np.int64
    )
    nodes, stack = np.empty(s.NODE_WORDS * room, np.int32), np.empty(4 * len(at_levels) + 4, np.int32)
    memory = (header, nodes, np.empty(slots, np.int32), np.empty(2 * slots, np.int32), stack, group_ends, stop)
    size, graph = len(cones.graph.kinds), cones.graph
    values, wanted = np.full(size, FAILED, np.int32), np.zeros(size, np.int32)
    times, terms = np.empty(2 * size, np.int64), np.empty(len(cones.graph.left) + 2, np.int64)
    scratch = (times, terms, np.zeros_like(limits), np.zeros(3, np.int64))
    _start(memory, graph, cones.graph.roots, at_levels, values, wanted)
    first, status, settings = 2, _UNTRIED, (cones.parts, limits, total, patient, EASY_CYCLE)
    variables, sums = cones.graph.kinds[at_levels], Sums()
    chooses = cones.graph.free[variables].any()
    # The frontier method is called from here so that its kernels are compiled only once a cycle needs them.
    while first := _build(memory, graph, scratch, *settings, values, first, status):
        status = solve_linear(memory, group_starts, cones, wanted, values, first, None if chooses else sums)
        status = TOO_COSTLY if linear_only and status == UNSUITED else status
    roots = values[cones.graph.roots]
    if chooses:
        header[s.LIMIT] = min(total, header[s.WORK] + limits.sum())
        _choose_freely(memory, roots, cones.graph.free[variables])
    finished = np.count_nonzero(values >= 0) / len(values)
    nodes = sums.renaming(roots, lambda needed: _compact(memory, needed, variables))
    return Built(nodes, roots, sums, int(header[s.WORK]), finished, bool(header[s.FULL]))


@kernel
def _levels(kinds: Array, choices: Array, order: Array) -> tuple[Array, Array, Array]:
    """For each level: its node, and where its group starts and ends."""
    places, count = np.zeros(len(kinds), np.int32), 0
    for node in range(len(kinds)):
        places[choices[node]] += kinds[node] >= 0
    group_starts, group_ends = np.zeros(len(kinds), np.int32), np.ones(len(kinds), np.int32)
    for leader in order:
        for level in range(count, count + places[leader]):
            group_starts[level], group_ends[level] = count, count + places[leader]
        count, places[leader] = count + places[leader], count
    at_levels = np.zeros(count, np.int32)
    for node in range(len(kinds)):
        if kinds[node] >= 0:
            at_levels[places[choices[node]]] = node
            places[choices[node]] += 1
    return at_levels, group_starts, group_ends


@routine
def _any_of(store: Store, terms: Pointer, count: int) -> int:
    """The OR of diagrams, from the lowest up. Those that start at one level are merged in a balanced tree."""
    for i in range(count):
        terms[i] |= field(store, terms[i], s.LEVEL) << 32
    sort_descending(terms, count)
    # The front of `terms` becomes a stack of (how many were merged, their OR).
    height = 0
    for i in range(count):
        diagram, merged = terms[i] & LOW_HALF, 1
        while height:
            other, others = terms[height - 1] & LOW_HALF, terms[height - 1] >> 32
            if merged < others and i + 1 < count and field(store, diagram, s.LEVEL) >= field(store, other, s.LEVEL):
                break
            diagram, merged, height = combine(store, int64(s.OR), diagram, other), merged + others, height - 1
            if diagram < 0:
                return FAILED
        terms[height] = merged << 32 | diagram
        height += 1
    return terms[0] & LOW_HALF if count else FALSE


@routine
def _iterate(
    store: Store, gates: tuple[Pointer, ...], values: Pointer, times: Pointer, terms: Pointer, first: int, end: int
) -> bool:
    """The least fixpoint of the nodes `first:end`. A term is taken again only if one of its nodes has changed.

    `times` holds, for each node, when it last changed and when it was last visited.
    """
    starts, left, right = gates
    for node in range(first, end):
        values[node], times[2 * node], times[2 * node + 1] = FALSE, 0, 0
    clock, changed, backwards = 0, True, False
    while changed:
        if not spend(store, (starts[end] - starts[first] + 7) // 8):
            return False
        changed = False
        for i in range(end - first):
            node, count = end - 1 - i if backwards else first + i, 1
            visited, terms[0] = times[2 * node + 1], values[node]
            for term in range(starts[node], starts[node + 1]):
                a, b = left[term], right[term]
                if (a >= first and times[2 * a] >= visited) or (b >= first and times[2 * b] >= visited) or not visited:
                    terms[count] = combine(store, int64(s.AND), int64(values[a]), int64(values[b]))
                    if terms[count] < 0:
                        return False
                    count += terms[count] != FALSE
            clock += 1
            diagram, times[2 * node + 1] = _any_of(store, terms, count), clock
            if diagram < 0:
                return False
            if diagram != values[node]:
                values[node], times[2 * node], changed = diagram, clock, True
        backwards = not backwards
    return True


@lean_kernel
def _start(
    memory: tuple[Array, ...], graph: Graph, roots: Array, at_levels: Array, values: Array, wanted: Array
) -> None:
    """Make the constants and the variables, and mark the nodes that are used outside their own cycle."""
    store, (_, starts, left, right, cycle_ends, _, _, _) = opened(memory), graph
    for node in range(2):
        store.nodes[s.NODE_WORDS * node + s.LEVEL], store.nodes[s.NODE_WORDS * node + s.DEEPEST] = s.BOTTOM, 0
        values[node] = node
    s.resize(store, store.header[s.MASK])
    for level in range(len(at_levels)):
        values[at_levels[level]] = make(store, level, int64(TRUE), int64(FALSE))
    for r in range(len(roots)):
        wanted[roots[r]] = AS_ROOT
    first = 2
    while first < len(values):
        end = max(first + 1, cycle_ends[first])
        for term in range(starts[first], starts[end]):
            wanted[left[term]] |= AS_CHILD * (left[term] < first)
            wanted[right[term]] |= AS_CHILD * (right[term] < first)
        first = end


@lean_kernel
def _build(
    memory: tuple[Array, ...],
    graph: Graph,
    scratch: tuple[Array, ...],
    parts: Array,
    limits: Array,
    total: int,
    patient: bool,
    easy: int,
    values: Array,
    end: int,
    status: int,
) -> int:
    """Go on from the node `end`. Returns 0, or the first node of a cycle that is left to the frontier method.

    The next call then starts at that node again, with the method's `status`.
    """
    kinds, starts, left, right, cycle_ends, _, _, _ = graph
    store, (times, buffer, spent, tally) = opened(memory), scratch
    header, terms, arrays = store.header, words(buffer), (i32_pointer(starts), i32_pointer(left), i32_pointer(right))
    while end < len(kinds):
        first, end = end, max(end + 1, cycle_ends[end])
        part = parts[first]
        if kinds[first] >= 0 or spent[part] < 0:
            continue
        limit = header[s.LIMIT] = min(total, tally[_CHARGED] + limits[part] - spent[part])
        done = status == DONE
        if not cycle_ends[first]:
            count, done = 0, spend(store, 1)
            for term in range(starts[first], starts[end]):
                terms[count] = combine(store, int64(s.AND), int64(values[left[term]]), int64(values[right[term]]))
                done &= terms[count] >= 0
                count += terms[count] > FALSE
            diagram = _any_of(store, terms, count) if done else FAILED
            if kinds[first] == NOT:
                diagram = combine(store, int64(s.NEGATE), diagram, diagram)
            values[first], done = min(diagram, TRUE) if kinds[first] == STORED else diagram, diagram >= 0
        elif status == _UNTRIED or status == UNSUITED:
            if status == _UNTRIED:
                header[s.LIMIT] = min(limit, header[s.WORK] + easy * (starts[end] - starts[first]))
            done = _iterate(store, arrays, i32_pointer(values), words(times), terms, first, end)
            header[s.LIMIT] = limit
            if not done and status == _UNTRIED:
                return first
        spent[part] += header[s.WORK] - tally[_CHARGED]
        tally[_CHARGED], status = header[s.WORK], _UNTRIED
        if not done:
            for node in range(first, end):
                values[node] = FAILED
            tally[_WASTED], tally[_FAILURES], spent[part] = tally[_WASTED] + spent[part], tally[_FAILURES] + 1, -1
            fruitless = not patient and tally[_FAILURES] > 1 and 2 * tally[_WASTED] > header[s.WORK]
            if fruitless or limit == total or header[s.FULL] or store.stop[0]:
                break
    return 0


@kernel
def _needed(memory: tuple[Array, ...], roots: Array) -> Array:
    store = opened(memory)
    needed = np.zeros(store.header[s.COUNT], np.int32)
    for root in roots:
        needed[max(root, 0)] = 1
    for node in range(len(needed) - 1, TRUE, -1):
        if needed[node]:
            needed[field(store, node, s.HIGH)] = needed[field(store, node, s.LOW)] = 1
    needed[FALSE], needed[TRUE] = FALSE, TRUE
    return needed


@kernel
def _choose_freely(memory: tuple[Array, ...], roots: Array, free: Array) -> None:
    """Quantify the free levels away."""
    store, results = opened(memory), _needed(memory, roots)
    for node in range(2, len(results)):
        if results[node]:
            high, low = int64(results[field(store, node, s.HIGH)]), int64(results[field(store, node, s.LOW)])
            if free[field(store, node, s.LEVEL)] or min(high, low) < 0:
                results[node] = combine(store, int64(s.OR), high, low)
            else:
                results[node] = make(store, field(store, node, s.LEVEL), high, low)
    for r in range(len(roots)):
        roots[r] = results[roots[r]] if roots[r] >= 0 else FAILED


@kernel
def _compact(memory: tuple[Array, ...], roots: Array, variables: Array) -> Array:
    """The nodes under `roots`, which are renumbered in place."""
    store, renamed, count = opened(memory), _needed(memory, roots), 2
    for node in range(2, len(renamed)):
        count += renamed[node]
    nodes, count = np.zeros((count, 4), np.int32), 2
    for node in range(2, len(renamed)):
        if renamed[node]:
            nodes[count, 0], renamed[node] = variables[field(store, node, s.LEVEL)], count
            for which in range(s.HIGH, s.OTHERWISE + 1):
                nodes[count, which] = renamed[field(store, node, which)]
            count += 1
    for r in range(len(roots)):
        roots[r] = renamed[roots[r]] if roots[r] >= 0 else FAILED
    return nodes
