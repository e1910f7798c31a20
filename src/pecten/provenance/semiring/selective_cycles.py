"""Cycles where ⊕ selects an operand: tags are improved until none changes, and gradients follow the winners."""

from functools import cache

from pecten.provenance.semiring.operations import SETTLED, UNSETTLED, Cycle, Operations
from pecten.runtime.intrinsics.lanes import WHERE, any_of, apply, filled, load, store
from pecten.runtime.jit import Kernel, inline
from pecten.runtime.pointers import Pointer, is_set

MAX_CHANGES = 10_000  # Of one tag on a cycle, beyond one for each member.
IN_RING, IMPROVED = 1, 2  # The bits of a member's mark.


@cache
def settling(operations: Operations, lanes: int) -> Kernel:
    """The routine that finds a cycle's tags, with a worklist of the members that have changed."""
    zero, add, mult = operations.zero, operations.add, operations.mult

    @inline
    def improve(cycle: Cycle, head: int, d: int) -> bool:
        _, _, left, right = cycle.gates
        old = load(cycle.tags, head, lanes)
        new = apply(add, old, apply(mult, load(cycle.tags, left[d], lanes), load(cycle.tags, right[d], lanes)))
        store(cycle.tags, head, new)
        winner = apply(WHERE, new != old, filled(float(d), lanes), load(cycle.winners, head, lanes))
        store(cycle.winners, head, winner)
        return any_of(new != old)

    @inline
    def settle(cycle: Cycle, use_starts: Pointer, uses: Pointer, queue: Pointer) -> int:
        """`queue` has a ring with a place to spare, and then a mark for each member."""
        _, starts, left, right = cycle.gates
        members = cycle.end - cycle.first
        marks = members + 1 - cycle.first
        front = back = 0
        for member in range(cycle.first, cycle.end):
            store(cycle.tags, member, filled(zero, lanes))
            store(cycle.winners, member, filled(-1.0, lanes))
            changed = False
            for d in range(starts[member], starts[member + 1]):
                if left[d] < cycle.first and right[d] < cycle.first:
                    changed |= improve(cycle, member, d)
            queue[back] = member
            queue[marks + member] = IN_RING * changed
            back += changed
        for _ in range(members * (MAX_CHANGES + members)):
            if front == back or is_set(cycle.stop):
                return SETTLED
            member = queue[front]
            queue[marks + member] = 0
            front = front + 1 if front < members else 0
            # The place in the ring depends on the arithmetic, which would wait for it if the loops were one.
            for use in range(use_starts[member], use_starts[member + 1]):
                head = uses[2 * use + 1]
                queue[marks + head] |= IMPROVED * improve(cycle, head, uses[2 * use])
            for use in range(use_starts[member], use_starts[member + 1]):
                head = uses[2 * use + 1]
                joins = queue[marks + head] == IMPROVED  # It cannot be predicted, so it is not a branch.
                queue[marks + head] = IN_RING * (queue[marks + head] != 0)
                queue[back] = head
                back = 0 if back + joins > members else back + joins
        return UNSETTLED

    return settle


@cache
def draining(operations: Operations, lanes: int) -> Kernel:
    """The routine that passes a cycle's adjoints on to the winners, until they have all left it."""
    mult_by_a, mult_by_b = operations.mult_by_a, operations.mult_by_b

    @inline
    def drain(cycle: Cycle, adjoints: Pointer, partial_sums: Pointer) -> None:
        _, _, left, right = cycle.gates
        members = cycle.end - cycle.first
        for sweep in range(members):  # More would be needed only by a tag that grew to infinity, and wins from itself.
            moved = False
            for step in range(members):
                member = cycle.end - 1 - step if sweep % 2 else cycle.first + step
                if not any_of(load(adjoints, member, lanes)):
                    continue
                for lane in range(lanes):
                    own = member * lanes + lane
                    if adjoints[own] != 0.0 and cycle.winners[own] >= 0:
                        winner = int(cycle.winners[own])
                        a, b = left[winner] * lanes + lane, right[winner] * lanes + lane
                        x, y = load(cycle.tags, a, 1), load(cycle.tags, b, 1)
                        flow = load(adjoints, own, 1)
                        adjoints[own] = 0.0
                        store(adjoints, a, load(adjoints, a, 1) + flow * apply(mult_by_a, x, y))
                        store(adjoints, b, load(adjoints, b, 1) + flow * apply(mult_by_b, x, y))
                        moved = True
            if not moved:
                break

    return drain
