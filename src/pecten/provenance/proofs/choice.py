"""Choosing the best proofs of a node, or of a cycle, among the unions of their children's.

A candidate is (cost, node, proof, proof). Candidates are taken by cost, then length, then literals.
"""

import math

from pecten.graph.nodes import PRODUCT
from pecten.provenance.proofs import store as ps
from pecten.provenance.proofs.goals import GOAL
from pecten.provenance.proofs.store import (
    BEST,
    COST,
    COUNT,
    DECIDED,
    FIRST,
    FULL,
    HEAP_LIMIT,
    HEAP_SIZE,
    NEXT,
    NO_COST,
    NODE_WORDS,
    RANDOM,
    Space,
    spliced,
)
from pecten.runtime.intrinsics.lanes import any_of
from pecten.runtime.jit import Array, inline, int64, routine, uint64
from pecten.runtime.pointers import Pointer, is_set

SHORT_LIST = 32  # Up to this many proofs are selected by insertion, without the heap.
SHORT_LIST_WORDS = 4 * (SHORT_LIST + 1)
_UNBOUNDED = (1 << 63) - 1


@inline
def partial_limit(k: int) -> int:
    """Partial products keep more than k, so that the order of a rule's atoms seldom shows in its result."""
    return max(k, min(min(k, SHORT_LIST) ** 2, SHORT_LIST))


@spliced
def _order(space: Space, cost: int, a: int, b: int, entry: int) -> int:
    """Negative if a candidate comes before heap entry number `entry`, and zero if they are the same proof."""
    heap, at = space.heap, 4 * entry
    return cost - heap[at] if cost != heap[at] else ps.compare_unions(space, a, b, heap[at + 2], heap[at + 3])


@inline
def _place(heap: Pointer, entry: int, cost: int, node: int, a: int, b: int) -> None:
    heap[4 * entry], heap[4 * entry + 1], heap[4 * entry + 2], heap[4 * entry + 3] = cost, node, a, b


@inline
def _move(heap: Pointer, source: int, target: int) -> None:
    _place(heap, target, heap[4 * source], heap[4 * source + 1], heap[4 * source + 2], heap[4 * source + 3])


@inline
def _noise(store: Pointer) -> int:
    """When sampling, Gumbel noise turns taking the best into drawing by score."""
    state = uint64(store[RANDOM]) * uint64(6364136223846793005) + uint64(1442695040888963407)
    store[RANDOM] = int64(state)
    return int64(math.log(-math.log(((state >> uint64(12)) + 0.5) / 2.0**52)) * ps.COST_SCALE)


@spliced
def _rise(space: Space, entry: int, cost: int, node: int, a: int, b: int) -> None:
    while entry > 0 and _order(space, cost, a, b, (entry - 1) >> 1) < 0:
        _move(space.heap, (entry - 1) >> 1, entry)
        entry = (entry - 1) >> 1
    _place(space.heap, entry, cost, node, a, b)


@routine
def _push_unions(space: Space, node: int, a: int, other: int) -> None:
    """Offer `node` the union of proof `a` with each proof of the node `other`."""
    store, b = space.store, space.nodes[NODE_WORDS * other + FIRST]
    while b:
        cost, entry = ps.CONFLICT if ps.is_absorbed(space, node, a, b) else ps.union_cost(space, a, b), store[HEAP_SIZE]
        if entry == store[HEAP_LIMIT]:
            store[FULL] |= 1 << ps.FOR_HEAP
        elif cost != ps.CONFLICT and space.ahead[node] < NO_COST:
            store[HEAP_SIZE] = entry + 1
            _rise(space, entry, cost + (_noise(store) if store[RANDOM] else space.ahead[node]), node, a, b)
        b = store[b + NEXT]


@spliced
def _drop_best(space: Space) -> None:
    """The gap sinks to the bottom without a branch that depends on costs, and the last entry rises from there."""
    heap, size = space.heap, space.store[HEAP_SIZE] - 1
    space.store[HEAP_SIZE] = size
    entry, child = int64(0), int64(1)
    while child < size:
        child += _order(space, heap[4 * child + 4], heap[4 * child + 6], heap[4 * child + 7], child) < 0
        _move(heap, child, entry)
        entry, child = child, 2 * child + 1
    _rise(space, min(entry, size), heap[4 * size], heap[4 * size + 1], heap[4 * size + 2], heap[4 * size + 3])


@spliced
def offer_all(space: Space, node: int, left: Pointer, right: Pointer, first: int, end: int) -> None:
    for d in range(first, end):
        a = space.nodes[NODE_WORDS * left[d] + FIRST]
        while a:
            _push_unions(space, node, a, int64(right[d]))
            a = space.store[a + NEXT]


@routine
def drain(
    space: Space, graph: tuple[Pointer, ...], k: int, open_nodes: int, cyclic: bool, aims: bool, stop: Array
) -> None:
    """Accept candidates in order until `open_nodes` goals are full. On a cycle each new proof makes more."""
    kinds, left, right, use_starts, uses, roles = graph
    store, heap, nodes = space.store, space.heap, space.nodes
    wide = partial_limit(k)
    while store[HEAP_SIZE] and open_nodes and not store[FULL] and not is_set(stop):
        cost, node, a, b = heap[0] - space.ahead[heap[1]], heap[1], heap[2], heap[3]
        _drop_best(space)
        limit = wide if cyclic and kinds[node] == PRODUCT else k
        if nodes[NODE_WORDS * node + COUNT] < limit:
            proof = ps.accept(space, node, ps.union_cost(space, a, b) if store[RANDOM] else cost, a, b)
            open_nodes -= (nodes[NODE_WORDS * node + COUNT] == limit) & (roles[node] & GOAL if aims else 1)
            if cyclic and proof:
                for use in range(use_starts[node], use_starts[node + 1]):
                    d, head = uses[2 * use], uses[2 * use + 1]
                    if nodes[NODE_WORDS * head + COUNT] < (wide if kinds[head] == PRODUCT else k):
                        _push_unions(space, int64(head), proof, left[d] + right[d] - node)
    store[HEAP_SIZE] = 0


@inline
def _are_apart(nodes: Pointer, x: int, y: int) -> bool:
    """Whether the cost of each union of two nodes' proofs is the sum of their costs."""
    return not any_of(ps.set_at(nodes, NODE_WORDS * x + DECIDED) & ps.set_at(nodes, NODE_WORDS * y + DECIDED))


@inline
def _contenders(space: Space, left: Pointer, right: Pointer, first: int, end: int, k: int) -> tuple[int, int]:
    """For k up to 3: list after the short list the derivations that may matter. Returns their number, and a bound.

    The bound is the k-th least of the derivations' best costs. No branch here depends on a cost.
    """
    heap, nodes, count = space.heap, space.nodes, 0
    least = second = third = NO_COST
    for d in range(first, end):
        x, y = nodes[NODE_WORDS * left[d] + BEST], nodes[NODE_WORDS * right[d] + BEST]
        apart = _are_apart(nodes, left[d], right[d])
        heap[SHORT_LIST_WORDS + d - first] = x + y if apart else max(x, y)
        cost = x + y if apart & (x + y != least) & (x + y != second) else NO_COST  # A tie may be the same proof.
        least, second, third = min(least, cost), min(second, max(least, cost)), min(third, max(second, cost))
    bound = least if k == 1 else second if k == 2 else third
    bound = bound if bound < NO_COST else _UNBOUNDED
    for d in range(first, end):
        chosen = heap[SHORT_LIST_WORDS + d - first] <= bound
        heap[SHORT_LIST_WORDS + count] = d
        count += chosen
    return count, bound


@routine
def select(space: Space, node: int, left: Pointer, right: Pointer, first: int, end: int, k: int) -> bool:
    """Try to fill an acyclic node from its k best candidates. Fails if absorption leaves room for a dropped one."""
    store, heap, nodes = space.store, space.heap, space.nodes
    ps.clear(space, node)
    if k > SHORT_LIST or store[RANDOM]:
        return False
    sifted = k <= 3 and k < end - first <= 4 * store[HEAP_LIMIT] - SHORT_LIST_WORDS
    count, worst = _contenders(space, left, right, first, end, k) if sifted else (end - first, _UNBOUNDED)
    size = int64(0)
    for i in range(count):
        d = heap[SHORT_LIST_WORDS + i] if sifted else first + i
        a, apart = nodes[NODE_WORDS * left[d] + FIRST], _are_apart(nodes, left[d], right[d])
        while a:
            b = nodes[NODE_WORDS * right[d] + FIRST]
            while b:
                cost = store[a + COST] + store[b + COST] if apart else max(store[a + COST], store[b + COST])
                if not apart and cost <= worst:
                    cost = ps.union_cost(space, a, b)
                if cost <= worst and cost != ps.CONFLICT:
                    size = _shortlist(space, size, k, cost, a, b)
                    worst = heap[4 * k - 4] if size == k else worst
                b = store[b + NEXT]
            a = store[a + NEXT]
    for entry in range(size):
        ps.accept(space, node, heap[4 * entry], heap[4 * entry + 2], heap[4 * entry + 3])
    if worst != _UNBOUNDED and nodes[NODE_WORDS * node + COUNT] < k:
        ps.clear(space, node)
        return False
    return True


@spliced
def _shortlist(space: Space, size: int, k: int, cost: int, a: int, b: int) -> int:
    """Put a candidate in its place among `size` sorted ones, unless it is one of them. Returns their new number."""
    entry = size
    while entry > 0:
        order = _order(space, cost, a, b, entry - 1)
        if order > 0:
            break
        if order == 0:
            for later in range(entry, size):
                _move(space.heap, later + 1, later)
            return size
        _move(space.heap, entry - 1, entry)
        entry -= 1
    _place(space.heap, entry, cost, int64(0), a, b)
    return min(size + 1, k)
