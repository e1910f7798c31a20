"""The kernel that finds the k best proofs of every node, best first."""

from pecten.provenance import proof_store as ps
from pecten.provenance.proof_count import count_apart, count_few
from pecten.provenance.proof_store import COST, COUNT, FIRST, FULL, HEAP_SIZE, LENGTH, LITERALS, NEXT, NODE_WORDS, Space
from pecten.provenance.recording import FALSE, NOT, PRODUCT, STORED, TRUE
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, halves, is_set, reals, words

SHORT_LIST = 32  # Up to this many proofs are selected by insertion, without the heap.
SCRATCH_NODES = 2


@inline
def partial_limit(k: int) -> int:
    """Partial products keep more than k, so that the order of a rule's atoms seldom shows in its result."""
    return max(k, min(min(k, SHORT_LIST) ** 2, SHORT_LIST))


@routine
def _drain(space: Space, graph: tuple[Pointer, ...], k: int, open_nodes: int, cyclic: bool, stop: Array) -> None:
    """Accept candidates in order until `open_nodes` nodes are full. On a cycle each new proof makes more."""
    kinds, left, right, use_starts, uses = graph
    store, heap, nodes = space.store, space.heap, space.nodes
    wide = partial_limit(k)
    while store[HEAP_SIZE] and open_nodes and not store[FULL] and not is_set(stop):
        node, a, b = heap[1], heap[2], heap[3]
        ps.drop_best(space)
        limit = wide if cyclic and kinds[node] == PRODUCT else k
        proof = ps.accept(space, node, a, b) if nodes[NODE_WORDS * node + COUNT] < limit else 0
        if proof:
            open_nodes -= nodes[NODE_WORDS * node + COUNT] == limit
            for use in range(use_starts[node] if cyclic else 0, use_starts[node + 1] if cyclic else 0):
                d, head = uses[2 * use], uses[2 * use + 1]
                if nodes[NODE_WORDS * head + COUNT] < (wide if kinds[head] == PRODUCT else k):
                    ps.push_unions(space, int64(head), proof, left[d] + right[d] - node)
    store[HEAP_SIZE] = 0


@routine
def _offer_all(space: Space, node: int, left: Pointer, right: Pointer, first: int, end: int) -> None:
    for d in range(first, end):
        a = space.nodes[NODE_WORDS * left[d] + FIRST]
        while a:
            ps.push_unions(space, node, a, int64(right[d]))
            a = space.store[a + NEXT]


@routine
def _select(space: Space, node: int, left: Pointer, right: Pointer, first: int, end: int, k: int) -> bool:
    """Try to fill an acyclic node from its k best candidates. Fails if absorption leaves room for a dropped one."""
    store, heap, nodes = space.store, space.heap, space.nodes
    ps.clear(space, node)
    if k > SHORT_LIST or store[ps.RANDOM]:
        return False
    size, dropped, worst = 0, False, 1 << 62
    for d in range(first, end):
        a = nodes[NODE_WORDS * left[d] + FIRST]
        while a:
            b = nodes[NODE_WORDS * right[d] + FIRST]
            while b:
                cost = max(store[a + COST], store[b + COST])
                if cost <= worst:
                    cost = ps.union_cost(space, a, b)
                if cost != ps.CONFLICT:
                    entry = size
                    dropped |= size == k
                    while cost <= worst and entry > 0 and ps.precedes(space, cost, a, b, entry - 1):
                        ps.move(heap, entry - 1, entry)
                        entry -= 1
                    if entry < k:
                        ps.place(heap, entry, cost, node, a, b)
                        size = min(size + 1, k)
                        worst = heap[4 * k - 4] if size == k else worst
                b = store[b + NEXT]
            a = store[a + NEXT]
    for entry in range(size):
        ps.accept(space, node, heap[4 * entry + 2], heap[4 * entry + 3])
    if dropped and nodes[NODE_WORDS * node + COUNT] < k:
        ps.clear(space, node)
        return False
    return True


@inline
def _share(space: Space, source: int, target: int) -> None:
    for field in range(NODE_WORDS):
        space.nodes[NODE_WORDS * target + field] = space.nodes[NODE_WORDS * source + field]


@routine
def _export(store: Pointer, proof: int, slot: int, exported: Pointer, used: int, room: int) -> int:
    """Append (slot, number of proofs, then each proof's length and literals). Returns the new end."""
    start = used
    used += 2
    while proof:
        length = store[proof + LENGTH]
        if used + 1 + length > room:
            store[FULL] = 1
            return start
        exported[start], exported[start + 1] = slot, 1 if used == start + 2 else exported[start + 1] + 1
        exported[used] = length
        for i in range(length):
            exported[used + 1 + i] = store[proof + LITERALS + i]
        used, proof = used + 1 + length, store[proof + NEXT]
    return used


@lean_kernel
def search(
    kind_array: Array,
    start_array: Array,
    left_array: Array,
    right_array: Array,
    cycle_ends: Array,
    roots: Array,
    use_starts: Array,
    uses: Array,
    literals: Array,
    all_weights: Array,
    first_sample: int,
    end_sample: int,
    k: int,
    seed: int,
    export_all: bool,
    gradient: bool,
    memory: tuple[Array, ...],
    pairs: Array,
    values: Array,
    kept: Array,
    stop: Array,
) -> tuple[int, int]:
    """Find the proofs of each root and count those that are few and simple into `values`.

    The others are exported. Returns the words used for partial derivatives and for exports, or -1s if some
    part of `memory` was too small. `literals` holds the positive literal of each variable.
    """
    store_array, heap_array, node_array, cost_array, count_array, partial_array, export_array = memory
    space = Space(words(store_array), words(heap_array), words(node_array), words(cost_array))
    store, nodes, counting = space.store, space.nodes, words(count_array)
    kinds, starts, left, right = halves(kind_array), halves(start_array), halves(left_array), halves(right_array)
    graph = (kinds, left, right, halves(use_starts), halves(uses))
    size, variables = len(kind_array), len(literals)
    so_far, failures = size, size + 1
    pairs[0], pairs[1] = so_far, failures
    # Comparing two candidates writes both above the top.
    store[ps.TOP_LIMIT], store[ps.HEAP_LIMIT] = len(store_array) - 2 * (variables + LITERALS), len(heap_array) // 4
    store[HEAP_SIZE] = store[FULL] = 0
    for i in range(variables):
        counting[i] = -1
    partials_used = exports_used = 0
    for sample in range(first_sample, end_sample):
        weights = reals(all_weights[sample])
        store[ps.TOP], store[ps.RANDOM] = ps.EMPTY_PROOF, seed
        store[ps.EMPTY_PROOF + COST] = store[ps.EMPTY_PROOF + ps.SIGNATURE] = store[ps.EMPTY_PROOF + LENGTH] = 0
        ps.clear(space, FALSE)
        ps.clear(space, TRUE)
        ps.keep(space, TRUE)
        node = 2
        while node < size and not store[FULL] and not is_set(stop):
            kind, end = kinds[node], int64(cycle_ends[node])
            first, last = int64(starts[node]), int64(starts[node + 1])
            if kind >= 0:
                ps.clear(space, node)
                if weights[kind] >= 0:
                    ps.keep_literal(space, node, literals[kind], weights[kind])
            elif kind == STORED:
                _share(space, TRUE if nodes[NODE_WORDS * left[first] + COUNT] else FALSE, node)
            elif end:
                for member in range(node, end):
                    ps.clear(space, member)
                for member in range(node, end):
                    _offer_all(space, member, left, right, int64(starts[member]), int64(starts[member + 1]))
                _drain(space, graph, k, end - node, end > 0, stop)
            else:
                # A negation is the product, over its child's proofs, of "one of these literals fails".
                lefts, rights, proof = left, right, 0
                if kind == NOT:
                    proof = nodes[NODE_WORDS * left[first] + FIRST]
                    lefts, rights, first, last = halves(pairs[:1]), halves(pairs[1:]), 0, 1
                    _share(space, TRUE, node)
                more = kind != NOT or proof != 0
                while more:
                    if kind == NOT:
                        _share(space, node, so_far)
                        ps.clear(space, failures)
                        for i in range(proof + LITERALS, proof + LITERALS + store[proof + LENGTH]):
                            ps.keep_literal(space, failures, store[i] ^ 1, weights[(store[i] & ps.CODE) >> 1])
                        proof = store[proof + NEXT]
                    more = proof != 0
                    limit = partial_limit(k) if more or kind == PRODUCT else k
                    if not _select(space, node, lefts, rights, first, last, limit):
                        _offer_all(space, node, lefts, rights, first, last)
                        _drain(space, graph, limit, end + 1, end > 0, stop)
            node = max(node + 1, end)
        for r in range(len(roots) if node == size else 0):
            proof, slot = nodes[NODE_WORDS * roots[r] + FIRST], sample * len(roots) + r
            kept[sample, r], values[sample, r] = proof != 0, 0.0
            if proof == 0:
                continue
            if partials_used + 6 * variables > len(partial_array):
                return -1, -1
            entries = -1
            if not export_all:
                out = partial_array[partials_used:]
                value, entries = count_apart(store, proof, weights, count_array, out, slot)
                if entries < 0:
                    value, entries = count_few(store, proof, weights, count_array, variables, out, slot)
                values[sample, r] = value
            if entries >= 0:
                partials_used += 3 * entries * gradient
            else:
                exports_used = _export(store, proof, slot, words(export_array), exports_used, len(export_array))
        if store[FULL]:
            return -1, -1
    return partials_used, exports_used
