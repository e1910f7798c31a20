"""Following a chain of labels through the graph. Mining, ranking and RNNLogic all ground rules with these routines."""

from typing import NamedTuple

import numpy as np

from pecten.rules.graph import Edges, KnowledgeGraph, holds, step
from pecten.runtime.jit import Array, inline, int64, routine
from pecten.runtime.pointers import Pointer, i32_pointer_at, words_at

MAX_LENGTH = 10
NONE = -1  # No constant: a variable stands in this place. It also pads chains.
SELF = -2  # The rule's own variable again, as in h(X,X).
UNLIMITED = 1 << 60

# Scratch.state holds a stamp, the steps taken so far, the hidden edge, and four stacks.
_STAMP, STEPS, _IS_HIDING, _HIDDEN_START, _HIDDEN_LABEL, _HIDDEN_TARGET = range(6)
_PATH, _CURSOR, _STOP, _BLOCKS, _STATE_SIZE = (6 + i * MAX_LENGTH for i in range(5))


class Scratch(NamedTuple):
    """One task's working memory. An entry of `seen` counts only while it equals the current stamp."""

    state: Pointer
    counts: Pointer  # Two rows of walk counts; `count_walks` leaves its result in the first.
    seen: Pointer  # A row for each depth.
    owed: Pointer
    on_path: Pointer
    frontier: Pointer
    spare: Pointer


def scratch_memory(graph: KnowledgeGraph, length: int) -> Array:
    """Memory for a `Scratch`, for chains of up to `length` labels."""
    return np.zeros(_STATE_SIZE + 2 * graph.size + (max(length, 1) + 5) * (graph.size + 1) // 2, np.int64)


def chain_buffers(graph: KnowledgeGraph, length: int) -> tuple[Array, Array, Array]:
    """Scratch memory, room for one chain, and a zero for each entity."""
    return scratch_memory(graph, length), np.empty(MAX_LENGTH, np.int32), np.zeros(graph.size, np.int32)


@inline
def scratch_in(memory: Array, n: int) -> Scratch:
    """The `Scratch` that lies in `memory`, for a graph of `n` entities."""
    base = int64(memory.ctypes.data)
    rest = base + 8 * (_STATE_SIZE + 2 * n)
    return Scratch(
        words_at(base, _STATE_SIZE),
        words_at(base + 8 * _STATE_SIZE, 2 * n),
        i32_pointer_at(rest + 16 * n, 2 * (memory.size - _STATE_SIZE) - 8 * n),
        i32_pointer_at(rest, n),
        i32_pointer_at(rest + 4 * n, n),
        i32_pointer_at(rest + 8 * n, n),
        i32_pointer_at(rest + 12 * n, n),
    )


@inline
def new_stamp(w: Scratch) -> int:
    """A number that no entry of the scratch memory holds yet."""
    w.state[_STAMP] += 1
    return w.state[_STAMP]


@inline
def hide(w: Scratch, start: int, label: int, target: int) -> None:
    """Ground rules as if this edge and its inverse were not there. A `target` of NONE hides nothing.

    Under object identity, paths heed this only in their first step: they begin at `start`, or else avoid it.
    """
    w.state[_IS_HIDING] = target != NONE
    w.state[_HIDDEN_START], w.state[_HIDDEN_LABEL], w.state[_HIDDEN_TARGET] = start, label, target


@inline
def hidden_target(w: Scratch, entity: int, label: int) -> int:
    """The neighbour under `label` that is hidden from `entity`, or NONE."""
    if not w.state[_IS_HIDING]:
        return NONE
    if entity == w.state[_HIDDEN_START] and label == w.state[_HIDDEN_LABEL]:
        return w.state[_HIDDEN_TARGET]
    if entity == w.state[_HIDDEN_TARGET] and label == w.state[_HIDDEN_LABEL] ^ 1:
        return w.state[_HIDDEN_START]
    return NONE


@inline
def is_visible(g: Edges, w: Scratch, entity: int, label: int, target: int) -> bool:
    """Whether the edge is there, and not hidden."""
    return holds(g, entity, label, target) and target != hidden_target(w, entity, label)


@inline
def visible_count(g: Edges, w: Scratch, entity: int, label: int) -> int:
    """How many edges with `label` the entity has, without a hidden one."""
    first, stop = step(g, entity, label)
    return stop - first - (hidden_target(w, entity, label) != NONE)


@inline
def load_chain(chain: Pointer, chains: Array, row: int, reverse: bool) -> int:
    """Copy a padded row to `chain`, as seen from its far end if `reverse`, and return its length."""
    length = 0
    while length < chains.shape[1] and chains[row, length] != NONE:
        length += 1
    for i in range(length):
        chain[i] = chains[row, length - 1 - i] ^ 1 if reverse else chains[row, i]
    return length


@routine
def count_walks(g: Edges, w: Scratch, start: int, chain: Pointer, length: int, limit: int, out: Pointer) -> int:
    """Write the ends of the walks along `chain` to `out`, and each one's number of walks to `w.counts[end]`.

    Walks may repeat entities. Returns the number of ends, or -1 rather than take more than `limit` steps.
    """
    n, size, steps = g.entities, 1, 0
    source, sink = (w.frontier, out) if length & 1 else (out, w.frontier)
    old, new = (n, 0) if length & 1 else (0, n)
    source[0], w.counts[old + start] = start, 1
    for depth in range(length):
        stamp, label, found = new_stamp(w), chain[depth], 0
        for i in range(size):
            entity = source[i]
            first, stop = step(g, entity, label)
            steps += 2
            if steps + stop - first > limit:
                w.state[STEPS] += steps
                return -1
            steps += stop - first
            hidden = hidden_target(w, entity, label)
            walks = min(w.counts[old + entity], 1 << 31)
            for edge in range(first, stop):
                target = g.targets[edge]
                if target == hidden:
                    continue
                if w.seen[target] != stamp:
                    w.seen[target], w.counts[new + target], sink[found] = stamp, 0, target
                    found += 1
                w.counts[new + target] += walks
        size, source, sink, old, new = found, sink, source, new, old
    w.state[STEPS] += steps
    return size


@routine
def _simple_path_ends(
    g: Edges, w: Scratch, start: int, chain: Pointer, length: int, avoid: int, limit: int, out: Pointer
) -> int:
    """A depth-first search that visits an entity again at one depth only if the path itself was in its way before.

    At the last depth that is nearly always one entity, which is kept in `owed`; so three steps cost O(edges).
    """
    state, n, last = w.state, g.entities, length - 1
    stamp, hidden = new_stamp(w), hidden_target(w, start, chain[0])
    found, steps, blocks, depth, entity = 0, 0, 0, 0, start
    for row in range(length):  # Row 0 marks the ends.
        w.seen[row * n + start] = stamp
        w.seen[row * n + (avoid if avoid >= 0 else start)] = stamp
    w.owed[start] = w.owed[avoid if avoid >= 0 else start] = NONE
    while entity >= 0:
        first, stop = step(g, entity, chain[depth])
        steps += 3
        if steps + stop - first > limit:
            found = -1
            break
        steps += stop - first
        if depth == last:
            missed, owed = 0, NONE
            barred = entity if depth else hidden  # The start is marked as seen, so it needs no bar of its own.
            for edge in range(first, stop):
                target = g.targets[edge]
                if w.seen[target] != stamp and target != barred:
                    if w.on_path[target] == stamp:
                        missed, owed = missed + 1, target + 0
                    else:
                        w.seen[target], out[found] = stamp, target
                        found += 1
            blocks += missed
            if missed < 2:
                w.seen[depth * n + entity], w.owed[entity] = stamp, owed
        else:
            state[_PATH + depth], state[_CURSOR + depth], state[_STOP + depth] = entity, first, stop
            state[_BLOCKS + depth], w.on_path[entity] = blocks, stamp
            depth += 1
        entity = NONE
        while depth > 0 and entity < 0:
            cursor = state[_CURSOR + depth - 1]
            if cursor == state[_STOP + depth - 1]:
                depth -= 1
                w.on_path[state[_PATH + depth]] = 0
                if depth > 0 and blocks == state[_BLOCKS + depth]:
                    w.seen[depth * n + state[_PATH + depth]] = stamp
                continue
            state[_CURSOR + depth - 1] = cursor + 1
            target = g.targets[cursor]
            if depth == 1 and target == hidden:
                continue
            if w.seen[depth * n + target] != stamp:
                if w.on_path[target] == stamp:
                    blocks += 1
                else:
                    entity = target + 0
            elif depth == last and w.owed[target] >= 0 and w.seen[w.owed[target]] != stamp:
                owed = w.owed[target] + 0
                if w.on_path[owed] == stamp or w.on_path[target] == stamp:
                    blocks += 1
                else:
                    w.seen[owed], out[found] = stamp, owed
                    found += 1
    state[STEPS] += steps
    return found


@routine
def reach(
    g: Edges, w: Scratch, start: int, chain: Pointer, length: int, identity: bool, avoid: int, limit: int, out: Pointer
) -> int:
    """Write the distinct ends of `chain` from `start` to `out`. Returns their number, or -1 past `limit` steps.

    Under object `identity` no path repeats an entity, or touches `avoid` after its start.
    """
    if identity:
        return _simple_path_ends(g, w, start, chain, length, avoid, limit, out)
    return count_walks(g, w, start, chain, length, limit, out)


@routine
def body_holds(
    g: Edges, w: Scratch, entity: int, chain: Pointer, length: int, identity: bool, constant: int, end: int, limit: int
) -> int:
    """Whether the body of a rule with a `constant` in its head holds for `entity`: 1, 0, or -1 past `limit` steps."""
    w.state[STEPS] += 2
    if identity and entity == constant:
        return 0
    if length == 0:
        return 1
    if length == 1 and end != NONE:
        if identity and end == entity:
            return 0
        return int64(is_visible(g, w, entity, chain[0], entity if end == SELF else end))
    if length == 1:
        first, stop = step(g, entity, chain[0])
        hidden = hidden_target(w, entity, chain[0])
        for edge in range(first, stop):
            target = g.targets[edge]
            if target != hidden and (not identity or (target != entity and target != constant)):
                return 1
        return 0
    found = reach(g, w, entity, chain, length, identity, constant if constant != end else NONE, limit, w.spare)
    if end == NONE or found < 0:
        return min(found, 1)
    while found > 0 and w.spare[found - 1] != end:
        found -= 1
    return min(found, 1)


@routine
def satisfying(
    g: Edges, w: Scratch, chain: Pointer, length: int, identity: bool, constant: int, end: int, limit: int, out: Pointer
) -> int:
    """Write every entity for which `body_holds` to `out`. Returns their number, or -1 past `limit` steps."""
    if end >= 0:
        _reverse(chain, length)
        found = reach(g, w, end, chain, length, identity, constant, limit, out)
        _reverse(chain, length)
        return found
    first, stop = g.subject_starts[chain[0]], g.subject_starts[chain[0] + 1]
    if 2 * (stop - first) > limit:
        return -1
    found, deadline = 0, w.state[STEPS] + limit
    for i in range(first, stop):
        entity = g.subjects[i] + 0
        held = body_holds(g, w, entity, chain, length, identity, constant, end, deadline - w.state[STEPS])
        if held < 0:
            return -1
        if held:
            out[found] = entity
            found += 1
    return found


@inline
def _reverse(chain: Pointer, length: int) -> None:
    for i in range((length + 1) >> 1):
        chain[i], chain[length - 1 - i] = chain[length - 1 - i] ^ 1, chain[i] ^ 1
