"""The kernel that finds the k best proofs of every node, best first."""

from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import FALSE, NOT, PRODUCT, STORED, TRUE
from pecten.provenance.proofs import store as ps
from pecten.provenance.proofs.choice import drain, offer_all, partial_limit, select
from pecten.provenance.proofs.count import count_apart, count_few
from pecten.provenance.proofs.goals import GOAL, SEEDED, Aim, estimate
from pecten.provenance.proofs.store import COUNT, FIRST, FULL, LIST, NEXT, NODE_WORDS, Space
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, is_set, reals, words

SCRATCH_NODES = 2


class SearchLayout(NamedTuple):
    """A graph with what `uses_within_cycles`, `aimed` and `positioned` say of it."""

    graph: Graph
    use_starts: Array
    uses: Array
    aim: Aim
    positions: Array
    position_of: Array
    grouped: bool


class SearchRequest(NamedTuple):
    weights: Array  # [samples, variables]
    first_sample: int
    end_sample: int
    k: int
    seed: int  # If not 0, proofs are drawn by score.
    exports_all: bool
    gradient: bool
    proof_room: int  # The words of the store that are for proofs. Lists have the rest.


class SearchWorkspace(NamedTuple):
    """The words behind a `Space`, then the scratch of the counting, and its results."""

    store: Array
    heap: Array
    nodes: Array
    ahead: Array
    costs: Array
    counting: Array
    partials: Array
    exports: Array


@inline
def _share(space: Space, source: int, target: int) -> None:
    for field in range(NODE_WORDS):
        space.nodes[NODE_WORDS * target + field] = space.nodes[NODE_WORDS * source + field]


@routine
def export(store: Pointer, proof: int, slot: int, exported: Pointer, used: int, room: int) -> int:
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
    layout: SearchLayout, request: SearchRequest, memory: SearchWorkspace, values: Array, kept: Array, stop: Array
) -> tuple[int, int]:
    """Find the proofs of each root and count those that are few and simple into `values`.

    The others are exported. Returns the words used for partial derivatives and for exports, or minus FULL if some
    part of `memory` was too small.
    """
    positions, position_of, roots, cycle_ends = (
        layout.positions,
        layout.position_of,
        layout.graph.roots,
        layout.graph.cycle_ends,
    )
    k, gradient = request.k, request.gradient
    space = Space(
        words(memory.store),
        words(memory.heap),
        words(memory.nodes),
        words(memory.ahead),
        words(memory.costs),
        words(positions),
        i32_pointer(position_of),
    )
    store, nodes, counting = space.store, space.nodes, words(memory.counting)
    kinds, starts, left, right = gate_pointers(layout.graph)
    roles, units, step_starts, steps, supports = layout.aim
    graph = (kinds, left, right, i32_pointer(layout.use_starts), i32_pointer(layout.uses), i32_pointer(roles))
    aim = (i32_pointer(roles), i32_pointer(units), i32_pointer(step_starts), i32_pointer(steps), words(supports))
    aims = len(roles) > 0
    size, variables = len(layout.graph.kinds), len(position_of)
    so_far, failures = size, size + 1
    pairs = memory.ahead[size + SCRATCH_NODES :][:1].view(np.int32)  # The one derivation that joins those two.
    pairs[0], pairs[1] = so_far, failures
    store[ps.LIST_LIMIT] = len(memory.store) - 2 * (len(positions) + 1)  # Comparing unions writes two above the top.
    store[ps.TOP_LIMIT], store[ps.HEAP_LIMIT] = request.proof_room, len(memory.heap) // 4
    store[ps.HEAP_SIZE] = store[FULL] = 0
    store[ps.LISTS_ALL] = 4 * len(roots) > 3 * size  # Merging two lists is faster than spelling one out.
    for position in range(len(positions)):
        counting[positions[position, ps.LITERAL] >> 32] = -1
    partials_used = exports_used = int64(0)
    for sample in range(request.first_sample, request.end_sample):
        weights = reals(request.weights[sample])
        store[ps.RANDOM] = request.seed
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
        if node < size:  # It has run out of room, or is to stop.
            return -store[FULL], 0
        for r in range(len(roots)):
            proof, slot = nodes[NODE_WORDS * roots[r] + FIRST], sample * len(roots) + r
            kept[sample, r], values[sample, r] = proof != 0, 0.0
            if proof == 0:
                continue
            if partials_used + 6 * len(positions) > len(memory.partials):
                return -(store[FULL] | 1 << ps.FOR_OUTPUT), 0
            entries, each = -1, proof
            while each:
                ps.listed(space, each)
                each = store[each + NEXT]
            if not request.exports_all:
                out = memory.partials[partials_used:]
                value, entries = count_apart(
                    store, proof, weights, layout.grouped, gradient, memory.counting, out, slot
                )
                if entries < 0:
                    value, entries = count_few(store, proof, weights, memory.counting, variables, out, slot)
                values[sample, r] = value
            if entries >= 0:
                partials_used += 3 * entries * gradient
            else:
                exports_used = export(store, proof, slot, words(memory.exports), exports_used, len(memory.exports))
        if store[FULL]:
            return -store[FULL], 0
    return partials_used, exports_used
