"""The forward and reverse pass of any one-number semiring, over blocks of `lanes` samples."""

from functools import cache
from typing import NamedTuple

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import FALSE, NOT, OR, STORED, TRUE
from pecten.provenance.semiring import selective_cycles, summing_cycles
from pecten.provenance.semiring.operations import SETTLED, Cycle, Operations, spreading, summing
from pecten.runtime.intrinsics.lanes import WHERE, any_of, apply, filled, load, store
from pecten.runtime.jit import Array, Kernel, int64, lean_kernel
from pecten.runtime.pointers import i32_pointer, is_set, reals


class Blocks(NamedTuple):
    """One thread's share of a batch: the blocks of samples from `first` to `end`."""

    weights: Array  # [samples, inputs], for the whole batch.
    first: int
    end: int
    tags: Array  # [blocks, nodes, lanes]. If no reverse pass follows, one block's room serves them all.
    winners: Array  # The same, if the graph has cycles and ⊕ selects.
    notes: Array  # Room for the work on the largest cycle, if ⊕ does not select.
    stop: Array


class Worklist(NamedTuple):
    """What `uses_within_cycles` gives, and room for twice the largest cycle."""

    use_starts: Array
    uses: Array
    queue: Array


@cache
def forward_kernel(operations: Operations, lanes: int) -> Kernel:
    """The kernel that fills `values[samples, roots]`. It returns the bits of how the work on the cycles ended."""
    zero, one, ceiling, negate = operations.zero, operations.one, operations.ceiling, operations.negate
    masks, total_of = operations.probabilistic, summing(operations, lanes)
    settle = (selective_cycles if operations.selective else summing_cycles).settling(operations, lanes)

    @lean_kernel
    def forward(graph: Graph, blocks: Blocks, worklist: Worklist, discards: bool, values: Array) -> int:
        gates = kinds, starts, left, _ = gate_pointers(graph)
        use_starts, uses = i32_pointer(worklist.use_starts), i32_pointer(worklist.uses)
        zeros, ones, ceilings = filled(zero, lanes), filled(one, lanes), filled(ceiling, lanes)
        samples, outcome = len(blocks.weights), SETTLED
        for block in range(blocks.first, blocks.end):
            place = min(block - blocks.first, len(blocks.tags) - 1)
            tags, winners = reals(blocks.tags[place]), reals(blocks.winners[place])
            store(tags, FALSE, zeros)
            store(tags, TRUE, ones)
            node = TRUE + 1
            while node < len(graph.kinds) and not is_set(blocks.stop):
                kind, end = kinds[node], int64(graph.cycle_ends[node])
                if kind >= 0:
                    for lane in range(lanes):
                        weight = blocks.weights[min(block * lanes + lane, samples - 1), kind]
                        tags[node * lanes + lane] = zero if masks and weight < 0 else weight
                elif kind == NOT:
                    store(tags, node, apply(negate, load(tags, left[starts[node]], lanes)))
                elif kind == STORED:
                    stored = apply(WHERE, load(tags, left[starts[node]], lanes) != zeros, ones, zeros)
                    store(tags, node, stored if discards else ones)
                elif end == 0:
                    total = total_of(gates, tags, node)
                    store(tags, node, apply(WHERE, ceilings < total, ceilings, total) if kind == OR else total)
                else:
                    cycle = Cycle(node, end, gates, tags, winners, reals(blocks.notes), blocks.stop)
                    outcome |= settle(cycle, use_starts, uses, i32_pointer(worklist.queue))
                node = max(node + 1, end)
            for lane in range(min(lanes, samples - block * lanes)):
                for r in range(len(graph.roots)):
                    values[block * lanes + lane, r] = tags[graph.roots[r] * lanes + lane]
        return outcome

    return forward


@cache
def backward_kernel(operations: Operations, lanes: int) -> Kernel:
    """The kernel that adds to `gradients[samples, inputs]`, given the `seeds[samples, roots]`."""
    masks, negate_by_a, spread = operations.probabilistic, operations.negate_by_a, spreading(operations, lanes)
    drain = (selective_cycles if operations.selective else summing_cycles).draining(operations, lanes)

    @lean_kernel
    def backward(graph: Graph, blocks: Blocks, room: Array, seeds: Array, gradients: Array) -> None:
        """`room` has a row for each node's adjoint, and then one for each partial sum of the widest node."""
        gates = kinds, starts, left, _ = gate_pointers(graph)
        size, nothing = len(graph.kinds), filled(0.0, lanes)
        adjoints, partial_sums = reals(room[:size]), reals(room[size:])
        has_cycles = blocks.winners.size + blocks.notes.size > 0
        for block in range(blocks.first, blocks.end):
            tags, winners = reals(blocks.tags[block - blocks.first]), reals(blocks.winners[block - blocks.first])
            live = min(lanes, len(blocks.weights) - block * lanes)
            for node in range(size):
                store(adjoints, node, nothing)
            for lane in range(live):
                for r in range(len(graph.roots)):
                    adjoints[graph.roots[r] * lanes + lane] += seeds[block * lanes + lane, r]
            node = size - 1
            first = node if has_cycles else 0  # It becomes the first node of the nearest cycle at or below `node`.
            while node > TRUE and not is_set(blocks.stop):
                while first > node or (first > 0 and graph.cycle_ends[first] == 0):
                    first -= 1
                kind, flow = kinds[node], load(adjoints, node, lanes)
                if node < graph.cycle_ends[first]:
                    cycle = Cycle(first, node + 1, gates, tags, winners, reals(blocks.notes), blocks.stop)
                    drain(cycle, adjoints, partial_sums)
                    node = first
                elif kind == STORED or not any_of(flow):
                    pass
                elif kind >= 0:
                    for lane in range(live):
                        if not masks or blocks.weights[block * lanes + lane, kind] >= 0:
                            gradients[block * lanes + lane, kind] += adjoints[node * lanes + lane]
                elif kind == NOT:
                    child = left[starts[node]]
                    flow = apply(WHERE, flow, flow * apply(negate_by_a, load(tags, child, lanes)), nothing)
                    store(adjoints, child, load(adjoints, child, lanes) + flow)
                else:
                    spread(gates, tags, adjoints, partial_sums, node, flow)
                node -= 1

    return backward
