"""Proofs as pairs of pointers, and their unions.

Literals are numbered in the order that breaks ties. Proof 1 has none, and proof `FIRST_LEAF + literal` has just that.
Each proof has a set of the groups in it that can repeat, and then one of those groups' literals. If the sets would be
too large there is only the first, folded onto fewer bits. It then only rules overlap out, and a walk decides the rest.
"""

from typing import NamedTuple

from pecten.provenance.proofs.store import CONFLICT
from pecten.runtime.jit import inline, int64, routine
from pecten.runtime.pointers import Pointer, trailing_zeros

NONE, EMPTY, FIRST_LEAF = range(3)
# A proof is a cost as an int64, then these int32s, and then its sets. HASH is the sum of its literals' hashes.
ONE, OTHER, NEXT, LENGTH, HASH, STAMP = range(2, 8)
HEAD_WORDS = 4
TOP, LIMIT, WALKS, HEAP_SIZE, HEAP_LIMIT, BUCKET, IS_FULL, STATE_SIZE = range(8)


class LinkedStore(NamedTuple):
    state: Pointer
    words: Pointer  # The proofs,
    fields: Pointer  # and the same memory as int32s.
    size: int  # The words of a proof.
    group_words: int
    literal_words: int  # 0 if the sets are folded.
    # By node: its chain of proofs, their number, and the least of their costs.
    firsts: Pointer
    counts: Pointer
    least: Pointer
    groups: Pointer  # By literal.
    literal_of_bit: Pointer
    chosen: Pointer  # By group: the number of a walk, and the literal that it met.
    stack: Pointer
    listed: Pointer  # Room for two lists of literals.


@inline
def cost_of(store: LinkedStore, proof: int) -> int:
    return store.words[proof * store.size]


@inline
def field(store: LinkedStore, proof: int, which: int) -> int:
    return int64(store.fields[2 * proof * store.size + which])


@inline
def set_field(store: LinkedStore, proof: int, which: int, value: int) -> None:
    store.fields[2 * proof * store.size + which] = value


@inline
def _set_word(store: LinkedStore, proof: int, word: int) -> int:
    return store.words[proof * store.size + HEAD_WORDS + word]


@routine
def spell(store: LinkedStore, a: int, b: int, out: int) -> int:
    """List the literals of a union from `listed[out]` on, in no order. Returns where they end."""
    stack, height = store.stack, 2
    store.state[WALKS] = stamp = store.state[WALKS] % ((1 << 31) - 1) + 1
    stack[0], stack[1] = a, b
    while height:
        height -= 1
        proof = int64(stack[height])
        if proof == EMPTY or field(store, proof, STAMP) == stamp:
            continue
        set_field(store, proof, STAMP, stamp)
        if field(store, proof, ONE) == NONE:
            store.listed[out] = proof - FIRST_LEAF
            out += 1
        else:
            stack[height], stack[height + 1] = field(store, proof, ONE), field(store, proof, OTHER)
            height += 2
    return out


@inline
def _disjoint_union(store: LinkedStore, a: int, b: int) -> tuple[int, int, int]:
    length, hashed = field(store, a, LENGTH) + field(store, b, LENGTH), field(store, a, HASH) + field(store, b, HASH)
    return cost_of(store, a) + cost_of(store, b), length, hashed


@routine
def union(store: LinkedStore, a: int, b: int) -> tuple[int, int, int]:
    """The cost, the length and the hash of a union. The cost is CONFLICT if it contradicts itself."""
    cost, length, hashed = _disjoint_union(store, a, b)
    shared_groups = 0
    for word in range(store.group_words):
        both = _set_word(store, a, word) & _set_word(store, b, word)
        while both:
            both &= both - 1
            shared_groups += 1
    if shared_groups and not store.literal_words:
        return _walked_union(store, a, b)
    if shared_groups:
        for word in range(store.literal_words):
            both = _set_word(store, a, store.group_words + word) & _set_word(store, b, store.group_words + word)
            while both:
                leaf = FIRST_LEAF + store.literal_of_bit[64 * word + trailing_zeros(both)]
                cost, length, hashed = cost - cost_of(store, leaf), length - 1, hashed - field(store, leaf, HASH)
                both &= both - 1
                shared_groups -= 1
    return CONFLICT if shared_groups else cost, length, hashed & 0xFFFFFFFF


@inline
def _walked_union(store: LinkedStore, a: int, b: int) -> tuple[int, int, int]:
    length, cost, hashed = spell(store, a, b, int64(0)), 0, 0
    for i in range(length):
        literal = store.listed[i]
        if store.chosen[store.groups[literal]] >> 32 == store.state[WALKS]:
            return CONFLICT, length, 0
        store.chosen[store.groups[literal]] = store.state[WALKS] << 32
        cost += cost_of(store, FIRST_LEAF + literal)
        hashed += field(store, FIRST_LEAF + literal, HASH)
    return cost, length, hashed & 0xFFFFFFFF


@inline
def _least_unmet(store: LinkedStore, first: int, end: int) -> int:
    """The least of the listed literals that the latest walk did not meet, or a larger number than any."""
    least = 1 << 62
    for i in range(first, end):
        if field(store, FIRST_LEAF + store.listed[i], STAMP) != store.state[WALKS]:
            least = min(least, store.listed[i])
    return least


@routine
def comes_before(store: LinkedStore, a: int, b: int, c: int, d: int) -> bool:
    """Whether the union of a and b precedes that of c and d, which costs the same: by length, then by literals."""
    _, length, hashed = union(store, a, b)
    _, other_length, other_hashed = union(store, c, d)
    if length != other_length or hashed == other_hashed:
        return length < other_length
    middle = spell(store, a, b, int64(0))
    end = spell(store, c, d, middle)
    own = _least_unmet(store, int64(0), middle)
    spell(store, a, b, int64(0))
    return own < _least_unmet(store, middle, end)


@routine
def is_absorbed(store: LinkedStore, node: int, a: int, b: int) -> bool:
    """Whether a union has all the literals of a proof of `node`."""
    old = int64(store.firsts[node])
    while old != NONE:
        beyond = 0
        for word in range(store.group_words + store.literal_words):
            beyond |= _set_word(store, old, word) & ~(_set_word(store, a, word) | _set_word(store, b, word))
        if not beyond:
            end = spell(store, old, int64(EMPTY), int64(0))
            spell(store, a, b, end)
            if _least_unmet(store, int64(0), end) == 1 << 62:
                return True
        old = field(store, old, NEXT)
    return False


@inline
def keep(store: LinkedStore, node: int, a: int, b: int) -> int:
    """Add a union to the proofs of `node`, and return it. It is NONE if the store is full."""
    proof = store.state[TOP]
    if proof == store.state[LIMIT]:
        store.state[IS_FULL] = 1
        return NONE
    store.state[TOP] += 1
    cost, length, hashed = union(store, a, b) if store.group_words else _disjoint_union(store, a, b)
    store.words[proof * store.size] = cost
    set_field(store, proof, ONE, a)
    set_field(store, proof, OTHER, b)
    set_field(store, proof, LENGTH, length)
    set_field(store, proof, HASH, hashed)
    set_field(store, proof, NEXT, NONE)
    set_field(store, proof, STAMP, 0)
    for word in range(store.group_words + store.literal_words):
        store.words[proof * store.size + HEAD_WORDS + word] = _set_word(store, a, word) | _set_word(store, b, word)
    last = int64(store.firsts[node])
    if last == NONE:
        store.firsts[node], store.least[node] = proof, cost
    else:
        while field(store, last, NEXT) != NONE:
            last = field(store, last, NEXT)
        set_field(store, last, NEXT, proof)
    store.counts[node] += 1
    return proof
