"""Finding the linked proofs of every node, best first, and counting those of the roots.

A candidate is (cost, node, proof, proof). Those that are due soon are in a heap. On a large cycle the others wait in
buckets by cost, so that the heap stays within the processor's cache.
"""

from typing import NamedTuple

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import FALSE, NOT, PRODUCT, TRUE
from pecten.provenance.proofs import store as ps
from pecten.provenance.proofs.choice import partial_limit
from pecten.provenance.proofs.count import count_few
from pecten.provenance.proofs.linked import store as ls
from pecten.provenance.proofs.linked.store import EMPTY, FIRST_LEAF, NONE, LinkedStore
from pecten.provenance.proofs.search import export
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, i32_pointer_at, is_set, reals, words
from pecten.runtime.structures import buckets as q
from pecten.runtime.structures.buckets import BucketQueue
from pecten.runtime.structures.heaps import sort_descending


class Literals(NamedTuple):
    """Literal `2 * i` says that the i-th variable in the order of ties holds, and the next that it does not."""

    codes: Array  # As in `proofs.store`.
    groups: Array
    of_variable: Array
    of_bit: Array
    group_words: int
    literal_words: int


class LinkedMemory(NamedTuple):
    """What one search writes. The fields are those of `LinkedStore`, and then those of the candidates."""

    state: Array
    proofs: Array  # [proofs, words]. The leaves come with their sets and hashes.
    firsts: Array
    counts: Array
    least: Array
    chosen: Array
    stack: Array
    listed: Array
    heap: Array
    ends: Array
    blocks: Array


class Cycles(NamedTuple):
    """What `uses_within_cycles` gives, and the size from which a cycle needs buckets."""

    use_starts: Array
    uses: Array
    large: int


class Counted(NamedTuple):
    """Where the probabilities of one sample's roots go, and the memory for finding them. See `proofs.search`."""

    values: Array
    kept: Array
    partials: Array
    exported: Array
    spelled: Array  # Room for one root's proofs, as `proofs.store` lays them out.
    scratch: Array
    first_slot: int
    exports_all: bool
    gradient: bool


@inline
def _store_of(literals: Literals, memory: LinkedMemory) -> LinkedStore:
    fields = i32_pointer_at(int64(memory.proofs.ctypes.data), 2 * memory.proofs.size)
    return LinkedStore(
        words(memory.state),
        words(memory.proofs),
        fields,
        memory.proofs.shape[1],
        literals.group_words,
        literals.literal_words,
        i32_pointer(memory.firsts),
        i32_pointer(memory.counts),
        words(memory.least),
        i32_pointer(literals.groups),
        i32_pointer(literals.of_bit),
        words(memory.chosen),
        i32_pointer(memory.stack),
        words(memory.listed),
    )


@inline
def _precedes(store: LinkedStore, heap: Pointer, entry: int, other: int) -> bool:
    at, to = 4 * entry, 4 * other
    if heap[at] != heap[to]:
        return heap[at] < heap[to]
    return ls.comes_before(store, heap[at + 2], heap[at + 3], heap[to + 2], heap[to + 3])


@inline
def _swap(heap: Pointer, entry: int, other: int) -> None:
    for word in range(4):
        heap[4 * entry + word], heap[4 * other + word] = heap[4 * other + word], heap[4 * entry + word]


@routine
def _push(store: LinkedStore, heap: Pointer, cost: int, node: int, a: int, b: int) -> None:
    entry = store.state[ls.HEAP_SIZE]
    if entry == store.state[ls.HEAP_LIMIT]:
        store.state[ls.IS_FULL] = 1
        return
    store.state[ls.HEAP_SIZE] += 1
    heap[4 * entry], heap[4 * entry + 1], heap[4 * entry + 2], heap[4 * entry + 3] = cost, node, a, b
    while entry > 0 and _precedes(store, heap, entry, entry - 1 >> 1):
        _swap(heap, entry, entry - 1 >> 1)
        entry = entry - 1 >> 1


@inline
def _pop(store: LinkedStore, heap: Pointer) -> tuple[int, int, int]:
    store.state[ls.HEAP_SIZE] = size = store.state[ls.HEAP_SIZE] - 1
    entry = int64(0)
    _swap(heap, entry, size)
    while 2 * entry + 1 < size:
        child = 2 * entry + 1
        child += child + 1 < size and _precedes(store, heap, child + 1, child)
        if not _precedes(store, heap, child, entry):
            break
        _swap(heap, entry, child)
        entry = child
    return heap[4 * size + 1], heap[4 * size + 2], heap[4 * size + 3]


@routine
def _offer(store: LinkedStore, heap: Pointer, queue: BucketQueue, node: int, a: int, other: int) -> None:
    """Offer `node` the union of proof `a` with each proof of the node `other`."""
    b = int64(store.firsts[other])
    while b != NONE:
        cost = ls.union(store, a, b)[0]
        bucket = q.bucket_of(cost / ps.COST_SCALE)
        if cost != ps.CONFLICT and bucket <= store.state[ls.BUCKET]:
            _push(store, heap, cost, node, a, b)
        elif cost != ps.CONFLICT:
            for value in (node, a, b, cost >> 31, cost & (1 << 31) - 1):
                q.push(queue, bucket, value)
            store.state[ls.IS_FULL] |= q.is_full(queue)
        b = ls.field(store, b, ls.NEXT)


@inline
def _has_room(store: LinkedStore, kinds: Pointer, node: int, k: int) -> bool:
    return store.counts[node] < (partial_limit(k) if kinds[node] == PRODUCT else k)


@routine
def _settle(
    graph: Graph, cycles: Cycles, store: LinkedStore, memory: LinkedMemory, first: int, k: int, stop: Array
) -> None:
    """Give a node, or the cycle that starts there, its proofs. On a cycle each new proof makes more candidates."""
    kinds, starts, left, right = gate_pointers(graph)
    state, heap, end = store.state, words(memory.heap), max(first + 1, graph.cycle_ends[first])
    queue = BucketQueue(i32_pointer(memory.ends), i32_pointer(memory.blocks), len(memory.blocks) - 2 * q.BLOCK)
    use_starts, uses, is_cyclic = i32_pointer(cycles.use_starts), i32_pointer(cycles.uses), graph.cycle_ends[first] > 0
    state[ls.HEAP_SIZE], state[ls.BUCKET] = 0, 0 if end - first >= cycles.large else q.BUCKETS
    for node in range(first, end):
        store.firsts[node], store.counts[node], store.least[node] = NONE, 0, ps.NO_COST
    for node in range(first, end):
        for d in range(starts[node], starts[node + 1]):
            a = int64(store.firsts[left[d]])
            while a != NONE:
                _offer(store, heap, queue, node, a, int64(right[d]))
                a = ls.field(store, a, ls.NEXT)
    while (state[ls.HEAP_SIZE] or queue.blocks[q.LENGTH]) and not state[ls.IS_FULL] and not is_set(stop):
        if not state[ls.HEAP_SIZE]:
            state[ls.BUCKET] = bucket = state[ls.BUCKET] + 1
            while not q.is_empty(queue, bucket):
                node, a, b = q.pop(queue, bucket), q.pop(queue, bucket), q.pop(queue, bucket)
                cost = q.pop(queue, bucket) << 31 | q.pop(queue, bucket)
                if _has_room(store, kinds, node, k):
                    _push(store, heap, cost, node, a, b)
            continue
        node, a, b = _pop(store, heap)
        if not is_cyclic and not _has_room(store, kinds, node, k):
            return
        is_wanted = not is_cyclic or kinds[node] != PRODUCT  # A partial product is needed only by heads with room.
        if not is_wanted:
            for use in range(use_starts[node], use_starts[node + 1]):
                is_wanted |= _has_room(store, kinds, int64(uses[2 * use + 1]), k)
        if not is_wanted or not _has_room(store, kinds, node, k) or ls.is_absorbed(store, node, a, b):
            continue
        proof = ls.keep(store, node, a, b)
        if is_cyclic and proof != NONE:
            for use in range(use_starts[node], use_starts[node + 1]):
                d, head = uses[2 * use], int64(uses[2 * use + 1])
                if _has_room(store, kinds, head, k):
                    _offer(store, heap, queue, head, proof, left[d] + right[d] - node)


@inline
def _keep_best(graph: Graph, store: LinkedStore, node: int) -> None:
    """For k = 1, and a node that is on no cycle."""
    _, starts, left, right = gate_pointers(graph)
    least, a, b = ps.NO_COST, int64(NONE), int64(NONE)
    for d in range(starts[node], starts[node + 1]):
        x, y = store.least[left[d]], store.least[right[d]]
        cost = max(x, y) if store.group_words else x + y
        if cost > least or cost >= ps.NO_COST:
            continue
        one, other = int64(store.firsts[left[d]]), int64(store.firsts[right[d]])
        if store.group_words:
            cost = ls.union(store, one, other)[0]
        if cost != ps.CONFLICT and (cost < least or (cost == least and ls.comes_before(store, one, other, a, b))):
            least, a, b = cost, one, other
    store.firsts[node], store.counts[node], store.least[node] = NONE, 0, ps.NO_COST
    if a != NONE:
        ls.keep(store, node, a, b)


@lean_kernel
def find_proofs(
    graph: Graph, cycles: Cycles, literals: Literals, memory: LinkedMemory, weights: Array, k: int, stop: Array
) -> bool:
    """Returns False if some part of `memory` was too small."""
    kinds, starts, left, _ = gate_pointers(graph)
    store = _store_of(literals, memory)
    store.state[ls.TOP] = FIRST_LEAF + len(literals.codes)
    store.firsts[FALSE], store.least[FALSE] = NONE, ps.NO_COST
    store.firsts[TRUE], store.least[TRUE] = EMPTY, 0
    node = int64(TRUE + 1)
    while node < len(graph.kinds) and not store.state[ls.IS_FULL] and not is_set(stop):
        negates = kinds[node] == NOT
        variable = kinds[left[starts[node]]] if negates else kinds[node]
        if variable >= 0 and weights[variable] < 0:  # It is absent.
            like = TRUE if negates else FALSE
            store.firsts[node], store.least[node] = store.firsts[like], store.least[like]
        elif variable >= 0:
            leaf = FIRST_LEAF + literals.of_variable[variable] + negates
            probability = 1.0 if graph.free[variable] else 1.0 - weights[variable] if negates else weights[variable]
            store.firsts[node] = leaf
            store.least[node] = store.words[leaf * store.size] = ps.cost_at(probability)
        elif k == 1 and not graph.cycle_ends[node]:
            _keep_best(graph, store, node)
        else:
            _settle(graph, cycles, store, memory, node, k, stop)
        node = max(node + 1, graph.cycle_ends[node])
    return not store.state[ls.IS_FULL]


@inline
def _spell_all(store: LinkedStore, literals: Literals, node: int, spelled: Pointer) -> int:
    """Write a node's proofs as `proofs.store` has them, from PROOF_WORDS on. Returns the words that they took."""
    proof, at = int64(store.firsts[node]), ps.PROOF_WORDS
    while proof != NONE:
        length, first = ls.spell(store, proof, int64(EMPTY), int64(0)), at + ps.LIST + 1
        sort_descending(store.listed, length)
        spelled[at + ps.LIST], spelled[first] = first, length
        for i in range(length):
            spelled[first + length - i] = literals.codes[store.listed[i]]
        proof = ls.field(store, proof, ls.NEXT)
        spelled[at + ps.NEXT] = 0 if proof == NONE else first + length + 1
        at = first + length + 1
    return at


@lean_kernel
def count_roots(
    roots: Array, literals: Literals, memory: LinkedMemory, weights: Array, out: Counted, first: int
) -> tuple[int, int, int]:
    """Count roots from `first` on while there is room. Returns the next, and the words of partials and exports."""
    store, spelled = _store_of(literals, memory), words(out.spelled)
    partials = exports = int64(0)
    for r in range(first, len(roots)):
        out.kept[r], out.values[r] = store.firsts[roots[r]] != NONE, 0.0
        if not out.kept[r]:
            continue
        size, slot = _spell_all(store, literals, int64(roots[r]), spelled), out.first_slot + r
        if partials + 3 * size > len(out.partials) or exports + size > len(out.exported):
            return r, partials, exports
        entries, proof = -1, int64(ps.PROOF_WORDS)
        if not out.exports_all:
            rest = out.partials[partials:]
            out.values[r], entries = count_few(spelled, proof, reals(weights), out.scratch, len(weights), rest, slot)
        if entries >= 0:
            partials += 3 * entries * out.gradient
        else:
            exports = export(spelled, proof, slot, words(out.exported), exports, len(out.exported))
    return len(roots), partials, exports
