"""Tags straight from a run's recording, best first, where ⊕ selects and ⊗ never improves a tag.

Arranging a large recursion as a graph costs far more than evaluating it once. This is Dijkstra's algorithm, as Knuth
extended it to derivations with several children, on one stratum at a time. Nodes whose tags are nearly equal are taken
together, so that their memory can be fetched at once. One that improves after its turn gets another.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from pecten.graph.nodes import NOT, STORED, TRUE
from pecten.graph.recording import Recording, Segment
from pecten.provenance.base import Evaluation
from pecten.provenance.semiring.operations import Operations
from pecten.runtime.intrinsics.lanes import apply, load, store
from pecten.runtime.jit import Array, Kernel, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import (
    Pointer,
    empty_words,
    i32_pointer,
    i32_pointer_at,
    is_set,
    prefetch,
    reals,
    stack_address,
    word_of,
    words_at,
)
from pecten.runtime.structures import buckets as q
from pecten.runtime.structures.buckets import BucketQueue
from pecten.runtime.threads import in_threads

# A node's record is four int32s: its tag as a float64, its best derivation so far, and the place of its first use.
# While the node waits for its turn, WINNER has the bit WAITING.
RECORD, WINNER, USES = 4, 2, 3
NO_WINNER, WAITING = (1 << 30) - 1, 1 << 30
NODES_AT_ONCE, USES_AT_ONCE = 128, 256


class BestFirstMemory(NamedTuple):
    kinds: Array
    derivations: Array
    records: Array  # float64[nodes + 2, 2]
    uses: Array  # For each node of the current segment, the derivations in which it is a child.
    product: Array  # One float.


def best_first(
    operations: Operations, recording: Recording, roots: Array, weights: Array, discards: bool, gradient: bool
) -> Evaluation:
    """The tags of `roots`, for one vector of `weights` over all the recording's variables."""
    kinds, derivations = recording.kinds, recording.derivations
    records = empty_words(2 * len(kinds) + 4).view(np.float64).reshape(-1, 2)
    uses = empty_words(len(derivations)).view(np.int32)
    memory = BestFirstMemory(kinds, derivations, records, uses, np.empty(1))
    reset, negate, search = _forward_kernels(operations)

    def evaluate(_: object, stop: Array) -> None:
        room = 2 * len(derivations)
        queue = q.queue_memory(room)
        for segment in recording.segments:
            reset(memory, segment, weights, True)
            negates = bool(kinds[segment.first : segment.end].min(initial=0) <= NOT)
            if negates:
                negate(memory, segment, discards)
                reset(memory, segment, weights, False)
            _index_uses(memory, segment, negates)
            while not search(memory, segment, *queue, stop):
                room *= 4
                queue = q.queue_memory(room)
                reset(memory, segment, weights, False)

    def backward(seeds: Array) -> Array:
        adjoints, gradients = np.bincount(roots, seeds[0], len(kinds)), np.zeros(len(weights))
        parents, ready = np.zeros(len(kinds), np.int32), np.empty(len(kinds), np.int32)
        _backward_kernel(operations)(memory, adjoints, parents, ready, gradients)
        return gradients[None]

    in_threads(evaluate, [None], "Evaluating tags")
    found = records.take(roots, axis=0)
    values = found[:, 0].copy()
    kept = values != operations.zero if discards else found.view(np.int32)[:, WINNER] != NO_WINNER
    return Evaluation(values[None], kept[None], backward if gradient else None)


@inline
def _is_searched(kinds: Pointer, segment: Segment, node: int) -> bool:
    """Otherwise the node has its tag before the segment's search starts."""
    return node >= segment.first and NOT < kinds[node] < 0


@lean_kernel
def _index_uses(memory: BestFirstMemory, segment: Segment, negates: bool) -> None:
    """A counting sort. The derivations that have no child to wait for count as the uses of the node `segment.end`."""
    kinds, log = i32_pointer(memory.kinds), i32_pointer(memory.derivations)
    records, uses = _fields(memory), i32_pointer(memory.uses)
    for node in range(segment.first, segment.end + 2):
        records[RECORD * node + USES] = 0
    for fills in range(2):
        for d in range(segment.end_derivation - 1, segment.first_derivation - 1, -1):
            if negates and kinds[log[3 * d]] <= NOT:
                continue
            left, right = int64(log[3 * d + 1]), int64(log[3 * d + 2])
            waits_for_left = _is_searched(kinds, segment, left)
            waits_for_right = _is_searched(kinds, segment, right) and right != left
            if waits_for_left:
                _note_use(records, uses, left, d, fills)
            if waits_for_right:
                _note_use(records, uses, right, d, fills)
            if not waits_for_left and not waits_for_right:
                _note_use(records, uses, segment.end, d, fills)
        if not fills:
            for node in range(segment.first, segment.end + 1):
                records[RECORD * (node + 1) + USES] += records[RECORD * node + USES]


@inline
def _note_use(records: Pointer, uses: Pointer, node: int, d: int, fills: int) -> None:
    if fills:
        records[RECORD * node + USES] -= 1
        uses[records[RECORD * node + USES]] = d
    else:
        records[RECORD * node + USES] += 1


@inline
def _fields(memory: BestFirstMemory) -> Pointer:
    return i32_pointer_at(int64(memory.records.ctypes.data), 2 * memory.records.size)


@cache
def _forward_kernels(operations: Operations) -> tuple[Kernel, Kernel, Kernel]:
    zero, one, mult, negation = operations.zero, operations.one, operations.mult, operations.negate

    @inline
    def bucket_of(tag: float) -> int:
        # The bits of a probability are nearly its logarithm.
        return q.bucket_of((word_of(one) - word_of(tag)) / 2.0**52 if zero == 0 else abs(tag - one))

    @inline
    def improves(memory: BestFirstMemory, d: int) -> bool:
        """Whether a derivation beats the winner of its head. Its tag is then in `memory.product`."""
        log, tags, records = i32_pointer(memory.derivations), reals(memory.records), _fields(memory)
        head, left, right = log[3 * d], log[3 * d + 1], log[3 * d + 2]
        product = reals(memory.product)
        store(product, 0, apply(mult, load(tags, 2 * left, 1), load(tags, 2 * right, 1)))
        if product[0] == zero:  # Such a tuple may be listed all the same, and may have a gradient.
            is_derived = records[RECORD * left + WINNER] != NO_WINNER and records[RECORD * right + WINNER] != NO_WINNER
            return is_derived and records[RECORD * head + WINNER] == NO_WINNER
        return product[0] > tags[2 * head] if one > zero else product[0] < tags[2 * head]

    @lean_kernel
    def reset(memory: BestFirstMemory, segment: Segment, weights: Array, with_negations: bool) -> None:
        tags, records = reals(memory.records), _fields(memory)
        for node in range(segment.first, segment.end):
            kind = memory.kinds[node]
            if kind >= 0 or node == TRUE:
                tags[2 * node] = one if node == TRUE else weights[kind]
                records[RECORD * node + WINNER] = 0
            elif kind > NOT or with_negations:
                tags[2 * node] = zero
                records[RECORD * node + WINNER] = NO_WINNER

    @lean_kernel
    def negate(memory: BestFirstMemory, segment: Segment, discards: bool) -> None:
        """Give NOT and STORED nodes their tags. All that lies beneath one was recorded before it, bottom up."""
        log, tags, records = i32_pointer(memory.derivations), reals(memory.records), _fields(memory)
        for d in range(segment.first_derivation, segment.end_derivation):
            head, child = log[3 * d], log[3 * d + 1]
            if memory.kinds[head] == NOT:
                store(tags, 2 * head, apply(negation, load(tags, 2 * child, 1)))
            elif memory.kinds[head] == STORED:
                if records[RECORD * child + WINNER] == NO_WINNER:
                    continue
                tags[2 * head] = zero if discards and tags[2 * child] == zero else one
            elif improves(memory, int64(d)):
                tags[2 * head] = memory.product[0]
            else:
                continue
            records[RECORD * head + WINNER] = d

    @routine
    def relax(memory: BestFirstMemory, queue: BucketQueue, offered: Pointer, count: int, earliest: int) -> None:
        log, tags, records = i32_pointer(memory.derivations), reals(memory.records), _fields(memory)
        for i in range(count):
            prefetch(int64(memory.records.ctypes.data) + 4 * RECORD * log[3 * offered[i]])
        for i in range(count):
            if improves(memory, offered[i]):
                head, tag = int64(log[3 * offered[i]]), reals(memory.product)[0]
                bucket, at = max(bucket_of(tag), earliest), RECORD * head
                waits_there = records[at + WINNER] & WAITING and bucket_of(tags[2 * head]) <= bucket
                is_used = records[at + USES] < records[at + RECORD + USES]
                if is_used and not waits_there:
                    q.push(queue, bucket, head)
                tags[2 * head] = tag
                records[at + WINNER] = offered[i] | WAITING * is_used

    @lean_kernel
    def search(memory: BestFirstMemory, segment: Segment, ends: Array, blocks: Array, stop: Array) -> bool:
        """Returns False if the queue needs more room."""
        queue = BucketQueue(i32_pointer(ends), i32_pointer(blocks), len(blocks) - 2 * q.BLOCK)
        records, uses = _fields(memory), i32_pointer(memory.uses)
        nodes = words_at(stack_address(NODES_AT_ONCE), NODES_AT_ONCE)
        offered = words_at(stack_address(USES_AT_ONCE), USES_AT_ONCE)
        nodes[0], count, bucket = segment.end, 1, int64(0)
        while not q.is_full(queue):
            offers = int64(0)
            for i in range(count):
                for use in range(records[RECORD * nodes[i] + USES], records[RECORD * (nodes[i] + 1) + USES]):
                    offered[offers] = uses[use]
                    prefetch(int64(memory.derivations.ctypes.data) + 12 * offered[offers])
                    offers += 1
                    if offers == USES_AT_ONCE:
                        relax(memory, queue, offered, offers, bucket)
                        offers = int64(0)
            relax(memory, queue, offered, offers, bucket)
            if not queue.blocks[q.LENGTH] or is_set(stop):
                return not q.is_full(queue)
            while q.is_empty(queue, bucket):
                bucket += 1
            taken = count = 0
            while taken < NODES_AT_ONCE and not q.is_empty(queue, bucket):
                nodes[taken] = q.pop(queue, bucket)
                prefetch(int64(memory.records.ctypes.data) + 4 * RECORD * nodes[taken])
                taken += 1
            for i in range(taken):  # A node that has moved to an earlier bucket has had its turn.
                at = RECORD * nodes[i]
                prefetch(int64(memory.uses.ctypes.data) + 4 * records[at + USES])
                nodes[count] = nodes[i]
                count += records[at + WINNER] & WAITING != 0
                records[at + WINNER] &= ~WAITING
        return False

    return reset, negate, search


@cache
def _backward_kernel(operations: Operations) -> Kernel:
    mult_by_a, mult_by_b, negate_by_a = operations.mult_by_a, operations.mult_by_b, operations.negate_by_a

    @lean_kernel
    def backward(memory: BestFirstMemory, adjoint_array: Array, parents: Array, ready: Array, gradients: Array) -> None:
        """The winners form no cycle, so each node passes its adjoint on once all its parents have."""
        kinds, log, tags = memory.kinds, i32_pointer(memory.derivations), reals(memory.records)
        records, adjoints, count = _fields(memory), reals(adjoint_array), 0
        for node in range(TRUE + 1, len(kinds)):
            winner = records[RECORD * node + WINNER]
            if kinds[node] < 0 and winner != NO_WINNER:
                parents[log[3 * winner + 1]] += 1
                parents[log[3 * winner + 2]] += 1
        for node in range(TRUE + 1, len(kinds)):
            ready[count] = node
            count += parents[node] == 0
        done = 0
        while done < count:
            node = int64(ready[done])
            winner = records[RECORD * node + WINNER]
            done += 1
            if kinds[node] >= 0:
                gradients[kinds[node]] += adjoints[node]
            elif winner != NO_WINNER:
                left, right = log[3 * winner + 1], log[3 * winner + 2]
                flow, x, y = load(adjoints, node, 1), load(tags, 2 * left, 1), load(tags, 2 * right, 1)
                if adjoints[node] != 0.0 and kinds[node] == NOT:
                    store(adjoints, left, load(adjoints, left, 1) + flow * apply(negate_by_a, x))
                elif adjoints[node] != 0.0 and kinds[node] != STORED:
                    store(adjoints, left, load(adjoints, left, 1) + flow * apply(mult_by_a, x, y))
                    store(adjoints, right, load(adjoints, right, 1) + flow * apply(mult_by_b, x, y))
                for child in (left, right):
                    parents[child] -= 1
                    if parents[child] == 0 and child > TRUE:
                        ready[count] = child
                        count += 1

    return backward
