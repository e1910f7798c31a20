"""Proofs in flat memory, and the heap of candidates from which the best are taken.

A literal is `group << 32 | free << 31 | variable << 1 | negated`, so sorting keeps a group's literals together.
A proof is a record of words: its cost, a 64-bit signature of its groups, its length, the next proof of its
node, and its sorted literals. The cost is the sum of its literals' -ln p in fixed point, so it neither
underflows nor depends on the order of the factors. A candidate is (cost, node, proof, proof): a union that is
written out only if it is accepted.
"""

import math
from typing import NamedTuple

from pecten.runtime.jit import inline, int64, routine, uint64
from pecten.runtime.pointers import Pointer

COST, SIGNATURE, LENGTH, NEXT, LITERALS = range(5)
FIRST, LAST, COUNT, NODE_WORDS = range(4)
# The store starts with these fields, so no proof is at 0, which ends a list.
TOP, TOP_LIMIT, HEAP_SIZE, HEAP_LIMIT, FULL, RANDOM, EMPTY_PROOF = range(7)

CODE = (1 << 31) - 1  # The mask of `variable << 1 | negated`.
FREE = 1 << 31
COST_SCALE = float(1 << 32)
COST_OF_ZERO = 1 << 43  # Above that of any float, yet a million of them fit a word.
CONFLICT = -(1 << 62)


class Space(NamedTuple):
    store: Pointer
    heap: Pointer
    nodes: Pointer
    costs: Pointer  # By literal code.


@inline
def clear(space: Space, node: int) -> None:
    space.nodes[NODE_WORDS * node + FIRST] = space.nodes[NODE_WORDS * node + COUNT] = 0


@inline
def keep(space: Space, node: int) -> int:
    """Append the record at the top of the store to the proofs of `node`. Sets FULL if the store runs out."""
    store, nodes, at = space.store, space.nodes, NODE_WORDS * node
    proof = store[TOP]
    end = proof + LITERALS + store[proof + LENGTH]
    if end > store[TOP_LIMIT]:
        store[FULL] = 1
        return 0
    store[TOP], store[proof + NEXT] = end, 0
    if nodes[at + COUNT]:
        store[nodes[at + LAST] + NEXT] = proof
    else:
        nodes[at + FIRST] = proof
    nodes[at + LAST] = proof
    nodes[at + COUNT] += 1
    return proof


@inline
def keep_literal(space: Space, node: int, literal: int, weight: float) -> None:
    store, proof = space.store, space.store[TOP]
    probability = 1.0 if literal & FREE else 1.0 - weight if literal & 1 else weight
    cost = int64(-math.log(min(probability, 1.0)) * COST_SCALE) if probability > 0 else COST_OF_ZERO
    space.costs[literal & CODE] = store[proof + COST] = cost
    store[proof + SIGNATURE], store[proof + LENGTH], store[proof + LITERALS] = 1 << (literal >> 32 & 63), 1, literal
    keep(space, node)


@routine
def unite(store: Pointer, costs: Pointer, a: int, b: int, out: int) -> int:
    """Write the union of two proofs at `out` and return its cost, or CONFLICT.

    A true member of a group makes the negations of the other members redundant, so they are left out.
    """
    i, j, end = a + LITERALS, b + LITERALS, out + LITERALS
    i_end, j_end = i + store[a + LENGTH], j + store[b + LENGTH]
    previous, group_start, cost = -1, end, store[a + COST] + store[b + COST]
    while i < i_end or j < j_end:
        if j == j_end or (i < i_end and store[i] < store[j]):
            literal = store[i]
            i += 1
        else:
            literal = store[j]
            j += 1
        if literal >> 32 != previous >> 32:
            group_start = end
        elif literal == previous or (literal & 1 and not previous & 1 and literal != previous + 1):
            cost -= costs[literal & CODE]
            continue
        elif not previous & 1:
            return CONFLICT
        elif not literal & 1:
            while end > group_start:
                end -= 1
                cost -= costs[store[end] & CODE]
        store[end] = previous = literal
        end += 1
    store[out + COST], store[out + LENGTH] = cost, end - out - LITERALS
    store[out + SIGNATURE] = store[a + SIGNATURE] | store[b + SIGNATURE]
    return cost


@inline
def may_overlap(store: Pointer, a: int, b: int) -> bool:
    """False only if two proofs share no group. Signatures collide for long proofs, whose groups often lie apart."""
    if not store[a + SIGNATURE] & store[b + SIGNATURE]:
        return False
    a_last, b_last = store[a + LITERALS + store[a + LENGTH] - 1], store[b + LITERALS + store[b + LENGTH] - 1]
    return a_last >> 32 >= store[b + LITERALS] >> 32 and b_last >> 32 >= store[a + LITERALS] >> 32


@inline
def union_cost(space: Space, a: int, b: int) -> int:
    """The key of a candidate. When sampling, Gumbel noise turns taking the best into drawing by score."""
    store = space.store
    cost = store[a + COST] + store[b + COST]
    if may_overlap(store, a, b):
        cost = unite(store, space.costs, a, b, store[TOP])
    if store[RANDOM] and cost != CONFLICT:
        state = uint64(store[RANDOM]) * uint64(6364136223846793005) + uint64(1442695040888963407)
        store[RANDOM] = int64(state)
        cost += int64(math.log(-math.log(((state >> uint64(12)) + 0.5) / 2.0**52)) * COST_SCALE)
    return cost


@routine
def _wins_tie(store: Pointer, costs: Pointer, a: int, b: int, c: int, d: int) -> bool:
    first = store[TOP]
    unite(store, costs, a, b, first)
    second = first + LITERALS + store[first + LENGTH]
    unite(store, costs, c, d, second)
    if store[first + LENGTH] != store[second + LENGTH]:
        return store[first + LENGTH] < store[second + LENGTH]
    for i in range(LITERALS, LITERALS + store[first + LENGTH]):
        if store[first + i] != store[second + i]:
            return store[first + i] < store[second + i]
    return False


@inline
def precedes(space: Space, cost: int, a: int, b: int, entry: int) -> bool:
    """Whether a candidate beats heap entry number `entry`: by cost, then length, then literals."""
    heap, at = space.heap, 4 * entry
    if cost != heap[at]:
        return cost < heap[at]
    return _wins_tie(space.store, space.costs, a, b, heap[at + 2], heap[at + 3])


@inline
def move(heap: Pointer, source: int, target: int) -> None:
    for i in range(4):
        heap[4 * target + i] = heap[4 * source + i]


@inline
def place(heap: Pointer, entry: int, cost: int, node: int, a: int, b: int) -> None:
    heap[4 * entry], heap[4 * entry + 1], heap[4 * entry + 2], heap[4 * entry + 3] = cost, node, a, b


@routine
def push_unions(space: Space, node: int, a: int, other: int) -> None:
    """Offer `node` the union of proof `a` with each proof of the node `other`."""
    store, heap = space.store, space.heap
    b = space.nodes[NODE_WORDS * other + FIRST]
    while b:
        cost, entry = union_cost(space, a, b), store[HEAP_SIZE]
        if entry == store[HEAP_LIMIT]:
            store[FULL] = 1
            return
        if cost != CONFLICT:
            store[HEAP_SIZE] = entry + 1
            while entry > 0 and precedes(space, cost, a, b, (entry - 1) >> 1):
                move(heap, (entry - 1) >> 1, entry)
                entry = (entry - 1) >> 1
            place(heap, entry, cost, node, a, b)
        b = store[b + NEXT]


@inline
def drop_best(space: Space) -> None:
    heap, size = space.heap, space.store[HEAP_SIZE] - 1
    space.store[HEAP_SIZE] = size
    cost, node, a, b = heap[4 * size], heap[4 * size + 1], heap[4 * size + 2], heap[4 * size + 3]
    entry, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += precedes(space, heap[4 * child + 4], heap[4 * child + 6], heap[4 * child + 7], child)
        if precedes(space, cost, a, b, child):
            break
        move(heap, child, entry)
        entry, child = child, 2 * child + 1
    place(heap, entry, cost, node, a, b)


@inline
def _absorbs(store: Pointer, old: int, new: int) -> bool:
    """Whether `new` implies `old`."""
    if store[old + SIGNATURE] & ~store[new + SIGNATURE]:
        return False
    j, j_end = new + LITERALS, new + LITERALS + store[new + LENGTH]
    for i in range(old + LITERALS, old + LITERALS + store[old + LENGTH]):
        literal = store[i]
        while j < j_end and store[j] < literal and (store[j] & 1 or store[j] >> 32 != literal >> 32):
            j += 1
        if j == j_end:
            return False
        excluded = literal & 1 and not store[j] & 1 and store[j] >> 32 == literal >> 32 and store[j] != literal - 1
        if store[j] != literal and not excluded:
            return False
    return True


@inline
def accept(space: Space, node: int, a: int, b: int) -> int:
    """Keep the union of two proofs for `node` unless one that it has absorbs it. Returns the new proof, or 0."""
    store = space.store
    unite(store, space.costs, a, b, store[TOP])
    old = space.nodes[NODE_WORDS * node + FIRST]
    while old:
        if _absorbs(store, old, store[TOP]):
            return 0
        old = store[old + NEXT]
    return keep(space, node)
