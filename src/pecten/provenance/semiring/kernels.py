"""The forward and reverse pass of any one-number semiring, over blocks of `lanes` samples."""

from functools import cache
from typing import NamedTuple

from pecten.graph.graph import Graph, gate_pointers
from pecten.graph.nodes import FALSE, NOT, OR, STORED, TRUE
from pecten.runtime.jit import Array, Kernel, lean_kernel
from pecten.runtime.lanes import WHERE, any_of, apply, filled, load, operation, store
from pecten.runtime.pointers import i32_pointer, is_set, reals

MAX_CHANGES = 10_000  # Of one tag on a cycle, beyond one for each member.


class Operations(NamedTuple):
    """A semiring's constants, and its operations and their derivatives as `lanes.apply` takes them."""

    zero: float
    one: float
    ceiling: float
    masks: bool  # Whether a negative weight stands for an absent input.
    add: str
    add_by_a: str
    add_by_b: str
    mult: str
    mult_by_a: str
    mult_by_b: str
    negate: str
    negate_by_a: str


@cache
def forward_kernel(operations: Operations, lanes: int) -> Kernel:
    zero, one, ceiling, masks, add, _, _, mult, _, _, negate, _ = operations

    @lean_kernel
    def forward(
        graph: Graph,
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
    ) -> bool:
        """Fill `values[samples, roots]`, and for cycles `all_winners`, the derivation behind each tag.

        Returns False if the tags of a cycle do not settle.
        """
        kinds, starts, left, right = gate_pointers(graph)
        cycle_ends, roots = graph.cycle_ends, graph.roots
        use_starts, uses, queue = i32_pointer(use_start_array), i32_pointer(use_array), i32_pointer(queue_array)
        size, samples = len(graph.kinds), len(weights)
        zeros, ones, ceilings = filled(zero, lanes), filled(one, lanes), filled(ceiling, lanes)
        for block in range(first_block, end_block):
            place = min(block - first_block, len(all_tags) - 1)
            tags, winners = reals(all_tags[place]), reals(all_winners[place])
            store(tags, FALSE, zeros)
            store(tags, TRUE, ones)
            node = 2
            while node < size and not is_set(stop):
                kind, end, first = kinds[node], cycle_ends[node], starts[node]
                if kind >= 0:
                    for lane in range(lanes):
                        weight = weights[min(block * lanes + lane, samples - 1), kind]
                        tags[node * lanes + lane] = zero if masks and weight < 0 else weight
                elif kind == NOT:
                    store(tags, node, apply(negate, load(tags, left[first], lanes)))
                elif kind == STORED:
                    stored = apply(WHERE, load(tags, left[first], lanes) != zeros, ones, zeros)
                    store(tags, node, stored if discards else ones)
                elif end == 0:
                    total = apply(mult, load(tags, left[first], lanes), load(tags, right[first], lanes))
                    for d in range(first + 1, starts[node + 1]):
                        total = apply(add, total, apply(mult, load(tags, left[d], lanes), load(tags, right[d], lanes)))
                    store(tags, node, apply(WHERE, ceilings < total, ceilings, total) if kind == OR else total)
                else:
                    # Improve tags until none changes. `queue[:size + 1]` is a ring; the rest marks its members.
                    marks = size + 1
                    for member in range(node, end):
                        store(tags, member, zeros)
                        store(winners, member, filled(-1.0, lanes))
                        queue[marks + member] = 0
                    front = back = 0
                    changes_left = (end - node) * (MAX_CHANGES + end - node)
                    at, at_end, head, seeding = first, starts[end], node, True
                    while (at < at_end or front != back) and not is_set(stop):
                        if at == at_end:
                            if changes_left == 0:
                                return False
                            changed, changes_left = queue[front], changes_left - 1
                            front, seeding = (front + 1 if front < end - node else 0), False
                            at, at_end, queue[marks + changed] = use_starts[changed], use_starts[changed + 1], 0
                            continue
                        d = at if seeding else uses[2 * at]
                        while seeding and starts[head + 1] <= d:
                            head += 1
                        head = head if seeding else uses[2 * at + 1]
                        at += 1
                        if seeding and (left[d] >= node or right[d] >= node):
                            continue
                        old = load(tags, head, lanes)
                        new = apply(add, old, apply(mult, load(tags, left[d], lanes), load(tags, right[d], lanes)))
                        store(tags, head, new)
                        store(
                            winners, head, apply(WHERE, new != old, filled(float(d), lanes), load(winners, head, lanes))
                        )
                        # Whether the head joins the ring cannot be predicted, so it is not a branch.
                        joins = any_of(new != old) & (queue[marks + head] == 0)
                        queue[back] = head
                        queue[marks + head] |= joins
                        back = 0 if back + joins > end - node else back + joins
                node = max(node + 1, end)
            for lane in range(min(lanes, samples - block * lanes)):
                for r in range(len(roots)):
                    values[block * lanes + lane, r] = tags[roots[r] * lanes + lane]
        return True

    return forward


@cache
def backward_kernel(operations: Operations, lanes: int) -> Kernel:
    _, _, _, masks, add, add_by_a, add_by_b, mult, mult_by_a, mult_by_b, _, negate_by_a = operations
    plain_sum = add_by_a == add_by_b == operation(1.0)

    @lean_kernel
    def backward(
        graph: Graph,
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
        kinds, starts, left, right = gate_pointers(graph)
        cycle_ends, roots = graph.cycle_ends, graph.roots
        size, samples, adjoints, nothing = len(graph.kinds), len(weights), reals(room), filled(0.0, lanes)
        for block in range(first_block, end_block):
            tags, winners, live = reals(all_tags[block]), reals(all_winners[block]), min(lanes, samples - block * lanes)
            for node in range(size):
                store(adjoints, node, nothing)
            for lane in range(live):
                for r in range(len(roots)):
                    adjoints[roots[r] * lanes + lane] += seeds[block * lanes + lane, r]
            node, cycle = size - 1, size if all_winners.size else 0
            while node >= 2 and not is_set(stop):
                while cycle > node or (cycle > 0 and cycle_ends[cycle] == 0):
                    cycle -= 1
                kind, first, flow = kinds[node], starts[node], load(adjoints, node, lanes)
                if node < cycle_ends[cycle]:
                    # Adjoints are passed on to the winners, in sweeps that alternate in direction.
                    moved, sweeps = True, 0
                    while moved and sweeps <= node - cycle:  # Only a tag that grew to infinity wins from itself.
                        moved, sweeps, upwards = False, sweeps + 1, sweeps % 2 == 0
                        for step in range(node + 1 - cycle):
                            member = cycle + step if upwards else node - step
                            for lane in range(lanes if any_of(load(adjoints, member, lanes)) else 0):
                                i = member * lanes + lane
                                if adjoints[i] != 0.0 and winners[i] >= 0:
                                    a, b = left[int(winners[i])] * lanes + lane, right[int(winners[i])] * lanes + lane
                                    share, adjoints[i], moved = load(adjoints, i, 1), 0.0, True
                                    p, q = load(tags, a, 1), load(tags, b, 1)
                                    store(adjoints, a, load(adjoints, a, 1) + share * apply(mult_by_a, p, q))
                                    store(adjoints, b, load(adjoints, b, 1) + share * apply(mult_by_b, p, q))
                    node = cycle
                elif kind == STORED or not any_of(flow):
                    pass
                elif kind >= 0:
                    for lane in range(live):
                        if not masks or weights[block * lanes + lane, kind] >= 0:
                            gradients[block * lanes + lane, kind] += adjoints[node * lanes + lane]
                elif kind == NOT:
                    flow = apply(WHERE, flow, flow * apply(negate_by_a, load(tags, left[first], lanes)), nothing)
                    store(adjoints, left[first], load(adjoints, left[first], lanes) + flow)
                else:
                    total = nothing
                    for d in range(first, first if plain_sum else starts[node + 1] - 1):
                        term = apply(mult, load(tags, left[d], lanes), load(tags, right[d], lanes))
                        total = apply(add, total, term) if d > first else term
                        store(adjoints, size + d - first, total)
                    for d in range(starts[node + 1] - 1, first - 1, -1):
                        x, y, own = load(tags, left[d], lanes), load(tags, right[d], lanes), flow
                        if d > first and not plain_sum:
                            total, term = load(adjoints, size + d - first - 1, lanes), apply(mult, x, y)
                            flow, own = flow * apply(add_by_a, total, term), flow * apply(add_by_b, total, term)
                        store(adjoints, left[d], load(adjoints, left[d], lanes) + own * apply(mult_by_a, x, y))
                        store(adjoints, right[d], load(adjoints, right[d], lanes) + own * apply(mult_by_b, x, y))
                node -= 1

    return backward
