"""Reduced, ordered decision diagrams over variables that may form exclusive groups.

A node says: if the variable at LEVEL holds then HIGH, else LOW. The levels of a group are adjacent, so LOW leads
along a chain of the group's members to OTHERWISE, the function where none of them holds. A member for which
HIGH would be OTHERWISE is left out, which keeps diagrams canonical and large groups sparse.
"""

from typing import NamedTuple

from pecten.graph.nodes import FALSE, TRUE
from pecten.runtime.jit import Array, inline, int64, routine
from pecten.runtime.pointers import Pointer, i32_pointer, words
from pecten.runtime.structures.slots import mixed_triple

LEVEL, HIGH, LOW, OTHERWISE, DEEPEST, NEXT, NODE_WORDS = range(7)
COUNT, ROOM, MASK, MASK_LIMIT, WORK, LIMIT, FULL = range(7)
AND, OR, NEGATE = range(3)
FAILED = -1  # In place of a diagram that would have passed the limit.
BOTTOM = (1 << 31) - 1  # The level of the constants.


class Store(NamedTuple):
    header: Pointer
    nodes: Pointer
    buckets: Pointer
    cache: Pointer  # Rows of (operation, a, b, result).
    stack: Pointer
    group_ends: Pointer  # By level: the first level after its group.
    stop: Pointer


@inline
def opened(memory: tuple[Array, ...]) -> Store:
    header, nodes, buckets, cache, stack, group_ends, stop = memory
    return Store(
        words(header),
        i32_pointer(nodes),
        i32_pointer(buckets),
        i32_pointer(cache),
        i32_pointer(stack),
        i32_pointer(group_ends),
        words(stop),
    )


@inline
def field(store: Store, node: int, which: int) -> int:
    return int64(store.nodes[NODE_WORDS * node + which])


@inline
def spend(store: Store, work: int) -> bool:
    """Whether the work is within the limit, and nobody has asked to stop."""
    store.header[WORK] += work
    return store.header[WORK] <= store.header[LIMIT] and not store.stop[0]


@routine
def resize(store: Store, mask: int) -> None:
    store.header[MASK] = mask
    for i in range(mask + 1):
        store.buckets[i] = store.cache[2 * i] = store.cache[2 * i + 1] = 0
    for node in range(2, store.header[COUNT]):
        slot = mixed_triple(field(store, node, LEVEL), field(store, node, HIGH), field(store, node, LOW)) & mask
        store.nodes[NODE_WORDS * node + NEXT], store.buckets[slot] = store.buckets[slot], node


@routine
def make(store: Store, level: int, high: int, low: int) -> int:
    header, nodes = store.header, store.nodes
    otherwise = field(store, low, OTHERWISE) if field(store, low, LEVEL) < store.group_ends[level] else low
    if high == otherwise:
        return low
    slot = mixed_triple(level, high, low) & header[MASK]
    node = int64(store.buckets[slot])
    while node:
        if field(store, node, HIGH) == high and field(store, node, LOW) == low and field(store, node, LEVEL) == level:
            return node
        node = field(store, node, NEXT)
    node, at = header[COUNT], NODE_WORDS * header[COUNT]
    if node == header[ROOM]:
        header[FULL] = 1
        return FAILED
    nodes[at + LEVEL], nodes[at + HIGH], nodes[at + LOW], nodes[at + OTHERWISE] = level, high, low, otherwise
    nodes[at + DEEPEST] = max(level, field(store, high, DEEPEST), field(store, low, DEEPEST))
    nodes[at + NEXT], store.buckets[slot], header[COUNT] = store.buckets[slot], node, node + 1
    if node > header[MASK] and header[MASK] < header[MASK_LIMIT]:
        resize(store, min(4 * header[MASK] + 3, header[MASK_LIMIT]))
    return node


@inline
def _given(store: Store, node: int, level: int) -> int:
    """`node` where the variable at `level`, which is not below it, holds."""
    own = field(store, node, LEVEL)
    if own >= store.group_ends[level]:
        return node
    return field(store, node, HIGH if own == level else OTHERWISE)


@inline
def _cache_row(store: Store, operation: int, a: int, b: int) -> int:
    return 4 * (mixed_triple(a, b, operation) & store.header[MASK] >> 1)


@routine
def combine(store: Store, operation: int, a: int, b: int) -> int:
    """AND or OR of two diagrams, or NEGATE of one that is given twice. Each pair of nodes met is a step of work."""
    if a < 0 or b < 0:
        return FAILED
    stack, cache, top = store.stack, store.cache, 0
    while True:
        a, b = min(a, b), max(a, b)
        if a <= TRUE:
            result = TRUE - a if operation == NEGATE else b if (a == TRUE) == (operation == AND) else a
        elif a == b and operation != NEGATE:
            result = a
        else:
            row = _cache_row(store, operation, a, b)
            if cache[row + 1] == a and cache[row + 2] == b and cache[row] == operation:
                result = int64(cache[row + 3])
            elif spend(store, 1):
                level = min(field(store, a, LEVEL), field(store, b, LEVEL))
                stack[top], stack[top + 1], stack[top + 2], stack[top + 3] = a, b, level, FAILED
                a, b, top = _given(store, a, level), _given(store, b, level), top + 4
                continue
            else:
                return FAILED
        while top and stack[top - 1] != FAILED:
            top -= 4
            result = make(store, int64(stack[top + 2]), int64(stack[top + 3]), result)
            if result < FALSE:
                return FAILED
            row = _cache_row(store, operation, stack[top], stack[top + 1])
            cache[row], cache[row + 1], cache[row + 2], cache[row + 3] = operation, stack[top], stack[top + 1], result
        if not top:
            return result
        a, b, level, stack[top - 1] = int64(stack[top - 4]), int64(stack[top - 3]), int64(stack[top - 2]), result
        a = field(store, a, LOW) if field(store, a, LEVEL) == level else a
        b = field(store, b, LOW) if field(store, b, LEVEL) == level else b
