"""Proofs in flat memory, and their unions.

A literal is `group << 32 | free << 31 | variable << 1 | negated`, so sorting keeps a group's literals together.
A proof's cost is the sum of its literals' -ln p in fixed point, so it neither underflows nor depends on the order
of the factors.

Each variable of a graph has a position, and a proof has sets of positions modulo WINDOW: those whose value it
decides, those that it makes true, and those that it negates. Proofs are narrow if all their positions lie within
one window. Their sets are then exact, and nothing needs their literals until they are counted. Otherwise the
sets only rule out overlap and absorption, and sorted lists of literals settle the rest.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from pecten.runtime.intrinsics import lanes
from pecten.runtime.intrinsics.lanes import any_of
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.pointers import Pointer, trailing_zeros

WINDOW, SET_WORDS = 256, 4
# A proof. SPAN is `lowest << 32 | highest` of its positions. LIST is 0, or the place of (length, *literals).
COST, NEXT, SPAN, LIST, DECIDED, AFFIRMED, NEGATED, PROOF_WORDS = 0, 1, 2, 3, 4, 8, 12, 16
# A node has its proofs as a chain, the least of their costs, and at DECIDED all that any of them decides.
FIRST, LAST, COUNT, BEST, NODE_WORDS = 0, 1, 2, 3, 8
# A position has its positive literal, and at SPAN and DECIDED what that literal has.
LITERAL, POSITION_WORDS = 0, 8
# The store starts with these fields, so no proof is at 0, which ends a chain. Proofs follow, and then lists.
TOP, TOP_LIMIT, LIST_TOP, LIST_LIMIT, HEAP_SIZE, HEAP_LIMIT, FULL, RANDOM, LISTS_ALL, EMPTY_LIST = range(10)
SPARE_SET, EMPTY_PROOF = PROOF_WORDS - SET_WORDS, PROOF_WORDS
FOR_PROOFS, FOR_LISTS, FOR_HEAP, FOR_OUTPUT = range(4)  # The bits of FULL, which say what room ran out.

CODE = (1 << 31) - 1  # The mask of `variable << 1 | negated`.
FREE = 1 << 31
COST_SCALE = float(1 << 32)
COST_OF_ZERO = 1 << 43  # Above that of any float, yet a million of them fit a word.
NO_COST = 1 << 61  # The BEST of a node without proofs.
CONFLICT = -(1 << 62)
_HALF = (1 << 32) - 1

# For a link in a chain of routines. As an `inline` it would be compiled on its own first, with all that it calls.
spliced = numba.njit(inline="always")


class Space(NamedTuple):
    store: Pointer
    heap: Pointer
    nodes: Pointer
    ahead: Pointer  # By node, the least cost that the way to a root adds, or 0 if the search is not aimed.
    costs: Pointer  # By position, of the positive and the negative literal.
    positions: Pointer
    position_of: Pointer  # By variable.


@kernel
def positioned(kinds: Array, groups: Array, free: Array) -> tuple[Array, Array, bool]:
    """(the positions, that of each variable, whether any group has two). A group's members lie side by side.

    Variables are taken in the order of the graph, which keeps those of one sample or one region close.
    """
    position_of, members = np.zeros(len(groups), np.int32), np.zeros(len(groups), np.int32)
    literals, used = np.empty(min(len(kinds), len(groups)), np.int64), 0
    for kind in kinds:
        if kind >= 0 and not position_of[kind]:
            literals[used], position_of[kind] = groups[kind] << 32 | int64(free[kind]) << 31 | kind << 1, 1
            members[groups[kind]] += 1
            used += 1
    for count in range(used if used <= WINDOW else 0):  # Any order fits, and in this one lists need no sorting.
        _insert(literals, 0, count, literals[count])
    positions, end, grouped = np.zeros((used, POSITION_WORDS), np.int64), 0, False
    for literal in literals[:used]:
        group = literal >> 32
        if members[group] > 0:
            position, end, grouped = end, end + members[group], grouped or members[group] > 1
            positions[position, SPAN] = position << 32 | end - 1
            for member in range(position, min(end, position + WINDOW)):
                positions[position, DECIDED + member % WINDOW // 64] |= 1 << (member & 63)
        else:
            position = -members[group]
            for field in range(POSITION_WORDS):
                positions[position, field] = positions[position - 1, field]
        positions[position, LITERAL], position_of[(literal & CODE) >> 1] = literal, position
        members[group] = -(position + 1)
    return positions, position_of, grouped


@inline
def _insert(literals: Any, first: int, end: int, literal: int) -> None:
    """Add to the sorted `literals[first:end]`."""
    while end > first and literals[end - 1] > literal:
        literals[end] = literals[end - 1]
        end -= 1
    literals[end] = literal


@inline
def set_at(memory: Pointer, place: int) -> Any:
    return lanes.load(memory, place >> 2, SET_WORDS)


@inline
def put_set(memory: Pointer, place: int, members: Any) -> None:
    lanes.store(memory, place >> 2, members)


@inline
def clear(space: Space, node: int) -> None:
    nodes, at = space.nodes, NODE_WORDS * node
    nodes[at + FIRST], nodes[at + COUNT], nodes[at + BEST], space.ahead[node] = 0, 0, NO_COST, 0
    put_set(nodes, at + DECIDED, lanes.filled(0, SET_WORDS))


@inline
def keep(space: Space, node: int, cost: int) -> int:
    """Append the proof at the top of the store to those of `node`. Sets FULL if the store runs out."""
    store, nodes, at = space.store, space.nodes, NODE_WORDS * node
    proof = store[TOP]
    if proof + 2 * PROOF_WORDS > store[TOP_LIMIT]:
        store[FULL] |= 1 << FOR_PROOFS
        return 0
    store[TOP], store[proof + NEXT], store[proof + COST] = proof + PROOF_WORDS, 0, cost
    if nodes[at + COUNT]:
        store[nodes[at + LAST] + NEXT] = proof
    else:
        nodes[at + FIRST] = proof
    nodes[at + LAST], nodes[at + BEST] = proof, min(nodes[at + BEST], cost, NO_COST - 1)
    nodes[at + COUNT] += 1
    put_set(nodes, at + DECIDED, set_at(nodes, at + DECIDED) | set_at(store, proof + DECIDED))
    return proof


@inline
def _blank(store: Pointer, span: int, literals: int) -> int:
    proof = store[TOP]
    store[proof + SPAN], store[proof + LIST] = span, literals
    for field in range(DECIDED, PROOF_WORDS, SET_WORDS):
        put_set(store, proof + field, lanes.filled(0, SET_WORDS))
    return proof


@inline
def start(space: Space, node: int) -> None:
    """Empty the store, and give `node` the proof without literals."""
    store = space.store
    store[TOP], store[LIST_TOP], store[EMPTY_LIST] = EMPTY_PROOF, store[TOP_LIMIT], 0
    _blank(store, CODE << 32, int64(EMPTY_LIST))
    clear(space, node)
    keep(space, node, int64(0))


@inline
def cost_at(probability: float) -> int:
    return int64(-math.log(min(probability, 1.0)) * COST_SCALE) if probability > 0 else COST_OF_ZERO


@routine
def keep_literal(space: Space, node: int, variable: int, negated: int, weight: float) -> None:
    store, position = space.store, int64(space.position_of[variable])
    at, word, bit = POSITION_WORDS * position, (position & WINDOW - 1) >> 6, 1 << (position & 63)
    literal, alone = space.positions[at + LITERAL] | negated, store[LIST_TOP]
    probability = 1.0 if literal & FREE else 1.0 - weight if negated else weight
    cost = cost_at(probability)
    space.costs[2 * position + negated], store[alone], store[alone + 1] = cost, 1, literal
    proof = _blank(store, position << 32 | position if negated else space.positions[at + SPAN], _kept_list(store))
    if negated:
        store[proof + DECIDED + word] = store[proof + NEGATED + word] = bit
    else:
        store[proof + AFFIRMED + word] = bit
        put_set(store, proof + DECIDED, set_at(space.positions, at + DECIDED))
    keep(space, node, cost)


@inline
def _kept_list(store: Pointer) -> int:
    """Keep the list at the top. If the store runs out, it sets FULL and gives a list that is safe to read."""
    place = store[LIST_TOP]
    if place + 1 + store[place] > store[LIST_LIMIT]:
        store[FULL] |= 1 << FOR_LISTS
        return EMPTY_LIST
    store[LIST_TOP] = place + 1 + store[place]
    return place


@inline
def _joint(span: int, other: int) -> int:
    return min(span, other) & ~_HALF | max(span & _HALF, other & _HALF)


@inline
def _is_narrow(span: int) -> bool:
    return (span & _HALF) - (span >> 32) < WINDOW


@inline
def _position(span: int, word: int, bit: int) -> int:
    return (span >> 32) + (64 * word + bit - (span >> 32) & WINDOW - 1)


@routine
def _spell(space: Space, proof: int) -> None:
    store, first, span = space.store, space.store[LIST_TOP] + 1, space.store[proof + SPAN]
    end = first
    for turn in range(span >> 38, min((span & _HALF) >> 6, (span >> 38) + SET_WORDS - 1) + 1):
        word = turn & SET_WORDS - 1
        negated = store[proof + NEGATED + word]
        members = store[proof + AFFIRMED + word] | negated
        while members:
            bit = trailing_zeros(members)
            literal = space.positions[POSITION_WORDS * _position(span, word, bit) + LITERAL]
            _insert(store, first, end, literal | negated >> bit & 1)
            members, end = members & members - 1, end + 1
    store[first - 1] = end - first
    store[proof + LIST] = _kept_list(store)


@inline
def listed(space: Space, proof: int) -> int:
    """The place of a proof's list."""
    if not space.store[proof + LIST]:
        _spell(space, proof)
    return space.store[proof + LIST]


@inline
def literals_at(store: Pointer, place: int) -> range:
    return range(place + 1, place + 1 + store[place])


@inline
def _cost_of(space: Space, literal: int) -> int:
    return space.costs[2 * space.position_of[(literal & CODE) >> 1] + (literal & 1)]


@routine
def _merge(space: Space, a: int, b: int, out: int) -> int:
    """Write the union of two lists at `out`. Returns the cost of the literals that it leaves out, or CONFLICT.

    A true member of a group makes the negations of the other members redundant.
    """
    store, i, j, end = space.store, a + 1, b + 1, out + 1
    i_end, j_end = i + store[a], j + store[b]
    previous, group_start, saved, store[out] = -1, end, 0, 0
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
            saved += _cost_of(space, literal)
            continue
        elif not previous & 1:
            return CONFLICT
        elif not literal & 1:
            while end > group_start:
                end -= 1
                saved += _cost_of(space, store[end])
        store[end] = previous = literal
        end += 1
    store[out] = end - out - 1
    return saved


@routine
def _merge_on_top(space: Space, a: int, b: int) -> int:
    store, overlap = space.store, any_of(set_at(space.store, a + DECIDED) & set_at(space.store, b + DECIDED))
    a, b = listed(space, a), listed(space, b)
    if overlap or store[b] != 1:
        return _merge(space, a, b, store[LIST_TOP])
    # The commonest union, of a proof and one new literal, needs no branch for each of the others.
    out, literal, place = store[LIST_TOP], store[b + 1], 1
    for i in range(1, store[a] + 1):
        before = store[a + i] < literal
        store[out + i + 1 - before], place = store[a + i], place + before
    store[out], store[out + place] = store[a] + 1, literal
    return 0


@routine
def _overlap(space: Space, a: int, b: int) -> int:
    """How much less the union of two proofs costs than both do, or CONFLICT."""
    store, span = space.store, _joint(space.store[a + SPAN], space.store[b + SPAN])
    if not _is_narrow(span):
        apart = max(store[a + SPAN], store[b + SPAN]) >> 32 > min(store[a + SPAN] & _HALF, store[b + SPAN] & _HALF)
        return 0 if apart else _merge_on_top(space, a, b)
    both, true = set_at(store, a + DECIDED) & set_at(store, b + DECIDED), set_at(store, a + AFFIRMED)
    if any_of(both & (true ^ set_at(store, b + AFFIRMED))):
        return CONFLICT
    return _cost_of_set(space, both & (true | _in_union(store, a, b, NEGATED)), span, a)


@inline
def _cost_of_set(space: Space, chosen: Any, span: int, proof: int) -> int:
    """The cost of the literals at some positions of a narrow span, which are negative unless `proof` affirms them."""
    store, cost = space.store, 0
    put_set(store, SPARE_SET, chosen)
    for word in range(SET_WORDS):
        members, false = store[SPARE_SET + word], ~store[proof + AFFIRMED + word]
        while members:
            bit = trailing_zeros(members)
            cost += space.costs[2 * _position(span, word, bit) + (false >> bit & 1)]
            members &= members - 1
    return cost


@inline
def least_outside(space: Space, node: int, support: Any) -> int:
    """A lower bound on what a proof of `node` adds to the cost of one that decides nothing outside `support`."""
    store, nodes, at = space.store, space.nodes, NODE_WORDS * node
    if not any_of(set_at(nodes, at + DECIDED) & support):
        return nodes[at + BEST]
    least, proof = NO_COST - 1, nodes[at + FIRST]
    while proof:
        span, own = store[proof + SPAN], (set_at(store, proof + AFFIRMED) | set_at(store, proof + NEGATED)) & ~support
        least = min(least, _cost_of_set(space, own, span, proof) if _is_narrow(span) else 0)
        proof = store[proof + NEXT]
    return least


@inline
def union_cost(space: Space, a: int, b: int) -> int:
    """Or CONFLICT."""
    store = space.store
    saved = _overlap(space, a, b) if any_of(set_at(store, a + DECIDED) & set_at(store, b + DECIDED)) else 0
    return CONFLICT if saved == CONFLICT else store[a + COST] + store[b + COST] - saved


@routine
def compare_unions(space: Space, a: int, b: int, c: int, d: int) -> int:
    """The sign of the order of the union of a and b against that of c and d: by length, then by literals."""
    store = space.store
    if _is_narrow(_joint(_joint(store[a + SPAN], store[b + SPAN]), _joint(store[c + SPAN], store[d + SPAN]))):
        decided = _in_union(store, a, b, DECIDED) ^ _in_union(store, c, d, DECIDED)
        if not any_of(decided | _in_union(store, a, b, AFFIRMED) ^ _in_union(store, c, d, AFFIRMED)):
            return 0
    a, b, c, d = listed(space, a), listed(space, b), listed(space, c), listed(space, d)
    first = store[LIST_TOP]
    _merge(space, a, b, first)
    second = first + 1 + store[first]
    _merge(space, c, d, second)
    for i in range(1 + store[first]):
        if store[first + i] != store[second + i]:
            return -1 if store[first + i] < store[second + i] else 1
    return 0


@inline
def _in_union(store: Pointer, a: int, b: int, field: int) -> Any:
    return set_at(store, a + field) | set_at(store, b + field)


@routine
def _union_implies(space: Space, a: int, b: int, old: int) -> bool:
    store, old = space.store, listed(space, old)
    if _merge_on_top(space, a, b) == CONFLICT:
        return True
    j = store[LIST_TOP] + 1
    j_end = j + store[j - 1]
    for i in literals_at(store, old):
        literal = store[i]
        while j < j_end and store[j] < literal and (store[j] & 1 or store[j] >> 32 != literal >> 32):
            j += 1
        if j == j_end:
            return False
        excluded = literal & 1 and not store[j] & 1 and store[j] >> 32 == literal >> 32 and store[j] != literal - 1
        if store[j] != literal and not excluded:
            return False
    return True


@spliced
def is_absorbed(space: Space, node: int, a: int, b: int) -> bool:
    """Whether the union of two proofs implies one that `node` has."""
    store, old = space.store, space.nodes[NODE_WORDS * node + FIRST]
    decided, true = _in_union(store, a, b, DECIDED), _in_union(store, a, b, AFFIRMED)
    while old:
        if not any_of(set_at(store, old + DECIDED) & ~decided | set_at(store, old + AFFIRMED) & ~true):
            if _is_narrow(_joint(_joint(store[a + SPAN], store[b + SPAN]), store[old + SPAN])):
                if not any_of(true & set_at(store, old + DECIDED) ^ set_at(store, old + AFFIRMED)):
                    return True
            elif _union_implies(space, a, b, old):
                return True
        old = store[old + NEXT]
    return False


@routine
def accept(space: Space, node: int, cost: int, a: int, b: int) -> int:
    """Keep the union of two proofs for `node` unless it is absorbed. Returns the new proof, or 0."""
    if is_absorbed(space, node, a, b):
        return 0
    store, proof, span = space.store, space.store[TOP], _joint(space.store[a + SPAN], space.store[b + SPAN])
    store[proof + SPAN], store[proof + LIST] = span, 0
    if store[LISTS_ALL] or not _is_narrow(span):
        _merge_on_top(space, a, b)
        store[proof + LIST] = _kept_list(store)
    by_a, by_b = set_at(store, a + NEGATED), set_at(store, b + NEGATED)
    redundant = set_at(store, a + DECIDED) & ~by_a | set_at(store, b + DECIDED) & ~by_b
    put_set(store, proof + DECIDED, _in_union(store, a, b, DECIDED))
    put_set(store, proof + AFFIRMED, _in_union(store, a, b, AFFIRMED))
    put_set(store, proof + NEGATED, (by_a | by_b) & ~redundant)
    return keep(space, node, cost)
