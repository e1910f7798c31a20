"""The kernel that finds the k best proofs of every node, best first."""

import numpy as np

from pecten.graph.nodes import FALSE, NOT, PRODUCT, STORED, TRUE
from pecten.provenance.proofs import store as ps
from pecten.provenance.proofs.choice import drain, offer_all, partial_limit, select
from pecten.provenance.proofs.count import count_apart, count_few
from pecten.provenance.proofs.goals import GOAL, SEEDED, estimate
from pecten.provenance.proofs.store import COUNT, FIRST, FULL, LIST, NEXT, NODE_WORDS, Space
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, is_set, reals, words

SCRATCH_NODES = 2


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
        length = store[store[proof + LIST]]
        if used + 1 + length > room:
            store[FULL] |= 1 << ps.FOR_OUTPUT
            return start
        exported[start], exported[start + 1] = slot, 1 if used == start + 2 else exported[start + 1] + 1
        for i in range(1 + length):
            exported[used + i] = store[store[proof + LIST] + i]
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
    roles: Array,
    units: Array,
    step_starts: Array,
    steps: Array,
    supports: Array,
    positions: Array,
    position_of: Array,
    grouped: bool,
    all_weights: Array,
    first_sample: int,
    end_sample: int,
    k: int,
    seed: int,
    export_all: bool,
    gradient: bool,
    memory: tuple[Array, ...],
    proof_room: int,
    values: Array,
    kept: Array,
    stop: Array,
) -> tuple[int, int]:
    """Find the proofs of each root and count those that are few and simple into `values`.

    The others are exported. Returns the words used for partial derivatives and for exports, or minus FULL if some
    part of `memory` was too small. An `Aim` and the result of `positioned` are passed field by field.
    """
    store_array, heap_array, node_array, ahead_array, cost_array, count_array, partial_array, export_array = memory
    space = Space(
        words(store_array),
        words(heap_array),
        words(node_array),
        words(ahead_array),
        words(cost_array),
        words(positions),
        i32_pointer(position_of),
    )
    store, nodes, counting = space.store, space.nodes, words(count_array)
    kinds, starts, left, right = (
        i32_pointer(kind_array),
        i32_pointer(start_array),
        i32_pointer(left_array),
        i32_pointer(right_array),
    )
    graph = (kinds, left, right, i32_pointer(use_starts), i32_pointer(uses), i32_pointer(roles))
    aim, aims = (
        (i32_pointer(roles), i32_pointer(units), i32_pointer(step_starts), i32_pointer(steps), words(supports)),
        len(roles) > 0,
    )
    size, variables = len(kind_array), len(position_of)
    so_far, failures = size, size + 1
    pairs = ahead_array[size + SCRATCH_NODES :][:1].view(np.int32)  # The one derivation that joins those two.
    pairs[0], pairs[1] = so_far, failures
    store[ps.LIST_LIMIT] = len(store_array) - 2 * (len(positions) + 1)  # Comparing unions writes two above the top.
    store[ps.TOP_LIMIT], store[ps.HEAP_LIMIT] = proof_room, len(heap_array) // 4
    store[ps.HEAP_SIZE] = store[FULL] = 0
    store[ps.LISTS_ALL] = 4 * len(roots) > 3 * size  # Merging two lists is faster than spelling one out.
    for position in range(len(positions)):
        counting[positions[position, ps.LITERAL] >> 32] = -1
    partials_used = exports_used = int64(0)
    for sample in range(first_sample, end_sample):
        weights = reals(all_weights[sample])
        store[ps.RANDOM] = seed
        ps.clear(space, int64(FALSE))
        ps.start(space, int64(TRUE))
        node = int64(2)  # A literal would have each routine compiled a second time.
        while node < size and not store[FULL] and not is_set(stop):
            kind, end = kinds[node], int64(cycle_ends[node])
            first, last = int64(starts[node]), int64(starts[node + 1])
            if kind >= 0:
                ps.clear(space, node)
                if weights[kind] >= 0:
                    ps.keep_literal(space, node, int64(kind), int64(0), weights[kind])
            elif kind == STORED:
                _share(space, int64(TRUE if nodes[NODE_WORDS * left[first] + COUNT] else FALSE), node)
            elif end:
                goals = int64(0)
                for member in range(node, end):
                    ps.clear(space, member)
                    goals += roles[member] & GOAL if aims else 1
                if goals < end - node:
                    estimate(space, aim, node, end)
                for member in range(node, end):
                    if not aims or roles[member] & SEEDED:
                        offer_all(space, member, left, right, int64(starts[member]), int64(starts[member + 1]))
                drain(space, graph, k, goals, end > 0, aims, stop)
            else:
                # A negation is the product, over its child's proofs, of "one of these literals fails".
                lefts, rights, proof = left, right, int64(0)
                if kind == NOT:
                    proof = nodes[NODE_WORDS * left[first] + FIRST]
                    lefts, rights, first, last = i32_pointer(pairs[:1]), i32_pointer(pairs[1:]), int64(0), int64(1)
                    _share(space, int64(TRUE), node)
                more = kind != NOT or proof != 0
                while more:
                    if kind == NOT:
                        _share(space, node, so_far)
                        ps.clear(space, failures)
                        for i in ps.literals_at(store, ps.listed(space, proof)):
                            variable = (store[i] & ps.CODE) >> 1
                            ps.keep_literal(space, failures, variable, ~store[i] & 1, weights[variable])
                        proof = store[proof + NEXT]
                    more = proof != 0
                    limit = partial_limit(k) if more or kind == PRODUCT else k
                    if not select(space, node, lefts, rights, first, last, limit):
                        offer_all(space, node, lefts, rights, first, last)
                        drain(space, graph, limit, end + 1, end > 0, aims, stop)
            node = max(node + 1, end)
        for r in range(len(roots) if node == size else 0):
            proof, slot = nodes[NODE_WORDS * roots[r] + FIRST], sample * len(roots) + r
            kept[sample, r], values[sample, r] = proof != 0, 0.0
            if proof == 0:
                continue
            if partials_used + 6 * len(positions) > len(partial_array):
                return -(store[FULL] | 1 << ps.FOR_OUTPUT), 0
            entries, each = -1, proof
            while each:
                ps.listed(space, each)
                each = store[each + NEXT]
            if not export_all:
                out = partial_array[partials_used:]
                value, entries = count_apart(store, proof, weights, grouped, gradient, count_array, out, slot)
                if entries < 0:
                    value, entries = count_few(store, proof, weights, count_array, variables, out, slot)
                values[sample, r] = value
            if entries >= 0:
                partials_used += 3 * entries * gradient
            else:
                exports_used = _export(store, proof, slot, words(export_array), exports_used, len(export_array))
        if store[FULL]:
            return -store[FULL], 0
    return partials_used, exports_used
