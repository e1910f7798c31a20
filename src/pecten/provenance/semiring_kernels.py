"""The forward and reverse pass of any one-number semiring, over blocks of `lanes` samples."""

from functools import cache
from typing import NamedTuple

from pecten.provenance.recording import FALSE, NOT, OR, STORED, TRUE
from pecten.provenance.tracing import run
from pecten.runtime.jit import Array, Kernel, lean_kernel
from pecten.runtime.pointers import halves, is_set, reals


class Operations(NamedTuple):
    """A semiring's constants, and the keys of its compiled operations and of their derivatives."""

    zero: float
    one: float
    ceiling: float
    masks: bool  # Whether a negative weight stands for an absent input.
    add: int
    add_by_a: int
    add_by_b: int
    mult: int
    mult_by_a: int
    mult_by_b: int
    negate: int
    negate_by_a: int


@cache
def forward_kernel(operations: Operations, lanes: int) -> Kernel:
    zero, one, ceiling, masks, add, _, _, mult, _, _, negate, _ = operations

    @lean_kernel
    def forward(
        kind_array: Array,
        start_array: Array,
        left_array: Array,
        right_array: Array,
        cycle_ends: Array,
        roots: Array,
        use_start_array: Array,
        use_array: Array,
        queue_array: Array,
        weights: Array,
        first_block: int,
        end_block: int,
        discards: bool,
        all_tags: Array,
        all_winners: Array,
        values: Array,
        stop: Array,
    ) -> None:
        """Fill `values[samples, roots]`. On a cycle, `all_winners` gets the derivation behind each tag."""
        kinds, starts, left, right = halves(kind_array), halves(start_array), halves(left_array), halves(right_array)
        use_starts, uses, queue = halves(use_start_array), halves(use_array), halves(queue_array)
        size, samples = len(kind_array), len(weights)
        for block in range(first_block, end_block):
            place = min(block - first_block, len(all_tags) - 1)
            tags, winners = reals(all_tags[place]), halves(all_winners[place])
            for lane in range(lanes):
                tags[FALSE * lanes + lane], tags[TRUE * lanes + lane] = zero, one
            node = 2
            while node < size and not is_set(stop):
                kind, out, end = kinds[node], node * lanes, cycle_ends[node]
                if kind >= 0:
                    for lane in range(lanes):
                        weight = weights[min(block * lanes + lane, samples - 1), kind]
                        tags[out + lane] = zero if masks and weight < 0 else weight
                elif kind == NOT or kind == STORED:
                    a = left[starts[node]] * lanes
                    for lane in range(lanes):
                        stored = zero if discards and tags[a + lane] == zero else one
                        tags[out + lane] = run(negate, tags[a + lane], 0.0) if kind == NOT else stored
                elif end == 0:
                    a, b = left[starts[node]] * lanes, right[starts[node]] * lanes
                    for lane in range(lanes):
                        tags[out + lane] = run(mult, tags[a + lane], tags[b + lane])
                    for d in range(starts[node] + 1, starts[node + 1]):
                        a, b = left[d] * lanes, right[d] * lanes
                        for lane in range(lanes):
                            tags[out + lane] = run(add, tags[out + lane], run(mult, tags[a + lane], tags[b + lane]))
                    for lane in range(lanes if kind == OR else 0):
                        tags[out + lane] = min(tags[out + lane], ceiling)
                else:
                    # Improve tags until none changes. `queue[:size]` is a ring; `queue[size:]` marks its members.
                    for i in range(out, end * lanes):
                        tags[i], winners[i] = zero, -1
                    for member in range(node, end):
                        queue[size + member] = 0
                    front = waiting = 0
                    at, at_end, head, seeding = starts[node], starts[end], node, True
                    while (at < at_end or waiting > 0) and not is_set(stop):
                        if at == at_end:
                            changed = queue[front]
                            front, waiting, seeding = (front + 1 if front + 1 < size else 0), waiting - 1, False
                            at, at_end, queue[size + changed] = use_starts[changed], use_starts[changed + 1], 0
                            continue
                        d = at if seeding else uses[2 * at]
                        while seeding and starts[head + 1] <= d:
                            head += 1
                        head = head if seeding else uses[2 * at + 1]
                        at += 1
                        if seeding and (left[d] >= node or right[d] >= node):
                            continue
                        a, b, h, better = left[d] * lanes, right[d] * lanes, head * lanes, False
                        for lane in range(lanes):
                            old = tags[h + lane]
                            new = run(add, old, run(mult, tags[a + lane], tags[b + lane]))
                            tags[h + lane], winners[h + lane] = new, (d if new != old else winners[h + lane])
                            better |= new != old
                        if better and not queue[size + head]:
                            back = front + waiting
                            queue[back if back < size else back - size], queue[size + head] = head, 1
                            waiting += 1
                node = max(node + 1, end)
            for lane in range(min(lanes, samples - block * lanes)):
                for r in range(len(roots)):
                    values[block * lanes + lane, r] = tags[roots[r] * lanes + lane]

    return forward


@cache
def backward_kernel(operations: Operations, lanes: int) -> Kernel:
    _, _, _, masks, add, add_by_a, add_by_b, mult, mult_by_a, mult_by_b, _, negate_by_a = operations

    @lean_kernel
    def backward(
        kind_array: Array,
        start_array: Array,
        left_array: Array,
        right_array: Array,
        cycle_ends: Array,
        roots: Array,
        weights: Array,
        first_block: int,
        end_block: int,
        all_tags: Array,
        all_winners: Array,
        room: Array,
        seeds: Array,
        gradients: Array,
        stop: Array,
    ) -> None:
        """Add to `gradients[samples, inputs]`. `room` holds an adjoint for each node, then one node's partial sums."""
        kinds, starts, left, right = halves(kind_array), halves(start_array), halves(left_array), halves(right_array)
        size, samples, adjoints = len(kind_array), len(weights), reals(room)
        for block in range(first_block, end_block):
            tags, winners, live = (
                reals(all_tags[block]),
                halves(all_winners[block]),
                min(lanes, samples - block * lanes),
            )
            for i in range(size * lanes):
                adjoints[i] = 0.0
            for lane in range(live):
                for r in range(len(roots)):
                    adjoints[roots[r] * lanes + lane] += seeds[block * lanes + lane, r]
            node, cycle = size - 1, size
            while node >= 2 and not is_set(stop):
                while cycle > node or (cycle > 0 and cycle_ends[cycle] == 0):
                    cycle -= 1
                kind, out = kinds[node], node * lanes
                if node < cycle_ends[cycle]:
                    # Winners form no cycle, so passing adjoints on to them ends. Sweeps alternate in direction.
                    moved, upwards = True, False
                    while moved:
                        moved, upwards = False, not upwards
                        for step in range((node + 1 - cycle) * lanes):
                            i = cycle * lanes + step if upwards else (node + 1) * lanes - 1 - step
                            if adjoints[i] != 0.0 and winners[i] >= 0:
                                a, b = left[winners[i]] * lanes + i % lanes, right[winners[i]] * lanes + i % lanes
                                flow, adjoints[i], moved = adjoints[i], 0.0, True
                                adjoints[a] += flow * run(mult_by_a, tags[a], tags[b])
                                adjoints[b] += flow * run(mult_by_b, tags[a], tags[b])
                    node = cycle
                elif kind >= 0:
                    for lane in range(live):
                        if not masks or weights[block * lanes + lane, kind] >= 0:
                            gradients[block * lanes + lane, kind] += adjoints[out + lane]
                elif kind == NOT:
                    a = left[starts[node]] * lanes
                    for lane in range(lanes):
                        if adjoints[out + lane] != 0.0:
                            adjoints[a + lane] += adjoints[out + lane] * run(negate_by_a, tags[a + lane], 0.0)
                elif kind != STORED:
                    first = starts[node]
                    for d in range(first, starts[node + 1] - 1):
                        a, b, s = left[d] * lanes, right[d] * lanes, (size + d - first) * lanes
                        for lane in range(lanes):
                            term = run(mult, tags[a + lane], tags[b + lane])
                            adjoints[s + lane] = run(add, adjoints[s - lanes + lane], term) if d > first else term
                    for d in range(starts[node + 1] - 1, first - 1, -1):
                        a, b, s = left[d] * lanes, right[d] * lanes, (size + d - first - 1) * lanes
                        for lane in range(lanes):
                            x, y, flow = tags[a + lane], tags[b + lane], adjoints[out + lane]
                            if d > first:
                                adjoints[out + lane] = flow * run(add_by_a, adjoints[s + lane], run(mult, x, y))
                                flow *= run(add_by_b, adjoints[s + lane], run(mult, x, y))
                            adjoints[a + lane] += flow * run(mult_by_a, x, y)
                            adjoints[b + lane] += flow * run(mult_by_b, x, y)
                node -= 1

    return backward
