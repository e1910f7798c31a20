"""Cycles where ⊕ adds up: the least fixpoint, in which every derivation counts, and its gradient.

Both come from Gauss-Seidel sweeps that alternate in direction. A series that converges slowly, or grows slowly
towards the clamp, is extrapolated. If each member's latest gain is at least `ratio` times the one before, the gains
to come are at least those of a geometric series, so taking them at once does not pass the fixpoint.
"""

import math
from functools import cache

from pecten.graph.nodes import OR
from pecten.provenance.semiring.operations import (
    CLAMPED,
    NOTES,
    SETTLED,
    UNSETTLED,
    Cycle,
    Operations,
    spreading,
    summing,
)
from pecten.runtime.intrinsics.lanes import WHERE, any_of, apply, filled, load, operation, store
from pecten.runtime.jit import Kernel, inline, routine
from pecten.runtime.pointers import Pointer, is_set

TOLERANCE = 1e-14  # A sweep that changes no member by more than this share of its value is the last.
ROUNDING = 1e-15
BEYOND_CLAMP = 1e-9  # A sum that is 1 but for rounding has not diverged.
LEAST_SWEEPS, MOST_SWEEPS, MOST_WORK = 10_000, 1_000_000, 2_000_000_000
# Values are noted every SPACING sweeps, and each third time they are extrapolated. Most cycles settle before that.
SPACING, PLAIN_SWEEPS = 6, 36
ENDLESS_STEPS = 1e6  # A sum that has taken so many equal steps, and does not slow down, diverges.
STEEPEST = 1e12  # Where a sum is about to diverge its gradient is infinite, and is cut off at this multiple.

# The notes on a member: its two earlier values and its latest, and in the reverse pass the sum of the sizes of its
# flows and the limit on that sum. After all the members' notes comes the latest ratio.
OLDER, OLD, LATEST, SIZE, LIMIT = range(NOTES)

_MAGNITUDE = operation(("if", ("<", "a", 0.0), ("-", 0.0, "a"), "a"))
_DIFFERENCE = operation(("-", "a", "b"))


@inline
def _most_sweeps(cycle: Cycle) -> int:
    starts = cycle.gates[1]
    return max(LEAST_SWEEPS, min(MOST_SWEEPS, MOST_WORK // (1 + starts[cycle.end] - starts[cycle.first])))


@inline
def _gain(notes: Pointer, at: int, lanes: int) -> float:
    """How much a member has lately gained, or 0 if that is rounding. `at` is the place of its first note."""
    latest = notes[at + LATEST * lanes]
    gain = latest - notes[at + OLD * lanes]
    return gain if abs(gain) > 2 * TOLERANCE * abs(latest) else 0.0


@routine
def _steps_ahead(notes: Pointer, members: int, lanes: int, lane: int, in_logs: bool) -> tuple[float, bool]:
    """How many times its latest gain each member may take at once, and whether the series seems to diverge."""
    low = high = most = math.inf
    for member in range(members):
        at = member * NOTES * lanes + lane
        gain, size = _gain(notes, at, lanes), abs(notes[at + LATEST * lanes])
        if gain != 0.0:
            measured = gain / (notes[at + OLD * lanes] - notes[at + OLDER * lanes])
            error = ROUNDING * size / abs(gain)
            low, high = min(low, measured - error), min(high, measured + error)
            most = min(most, (1.0 if in_logs else size) / abs(gain))  # No value more than doubles.
    # Small gains show the ratio poorly, so the earlier one stands for as long as they agree with it.
    earlier = members * NOTES * lanes + lane
    notes[earlier] = ratio = min(max(notes[earlier], low), high)
    if most == math.inf or not ratio > 0:
        return 0.0, False
    steps = ratio / (1 - ratio) if ratio < 1 else math.inf
    return min(steps, most), steps >= most > ENDLESS_STEPS


@routine
def _age(notes: Pointer, members: int, lanes: int) -> None:
    for member in range(members):
        for at in range(member * NOTES * lanes, (member * NOTES + LATEST) * lanes):
            notes[at] = notes[at + lanes]


@routine
def _extrapolate(cycle: Cycle, lanes: int, highest: float, in_logs: bool) -> bool:
    """Move the tags ahead, but not past the `highest`. Returns whether they seem to diverge."""
    kinds, members, diverges = cycle.gates[0], cycle.end - cycle.first, False
    for lane in range(lanes):
        steps, is_endless = _steps_ahead(cycle.notes, members, lanes, lane, in_logs)
        if is_endless:  # If it converges after all, the sweeps come down to the same fixpoint.
            steps, diverges = math.inf, True
        for member in range(members):
            node, gain = cycle.first + member, _gain(cycle.notes, member * NOTES * lanes + lane, lanes)
            ahead = cycle.tags[node * lanes + lane] + steps * gain
            if gain != 0.0 and kinds[node] == OR and ahead > -math.inf:
                cycle.tags[node * lanes + lane] = min(ahead, highest)
            elif abs(ahead) < math.inf:
                cycle.tags[node * lanes + lane] = ahead
    return diverges


@cache
def settling(operations: Operations, lanes: int) -> Kernel:
    """The routine that finds a cycle's tags. Its other arguments serve the routine for a ⊕ that selects."""
    zero, ceiling, total_of = operations.zero, operations.ceiling, summing(operations, lanes)
    highest, in_logs = min(ceiling, 1.0 if operations.probabilistic else math.inf), zero == -math.inf
    is_plain_sum = operations.is_plain_sum

    @inline
    def settle(cycle: Cycle, use_starts: Pointer, uses: Pointer, queue: Pointer) -> int:
        kinds, starts, _, _ = cycle.gates
        tags, members = cycle.tags, cycle.end - cycle.first
        ceilings, beyond = filled(ceiling, lanes), filled(ceiling + BEYOND_CLAMP, lanes)
        for node in range(cycle.first, cycle.end):
            store(tags, node, filled(zero, lanes))
        store(cycle.notes, members * NOTES, filled(0.0, lanes))
        for sweep in range(1, _most_sweeps(cycle)):
            moving = clamped = filled(0.0, lanes)
            for step in range(members):
                node = cycle.first + step if sweep % 2 else cycle.end - 1 - step
                if starts[node] == starts[node + 1]:
                    continue
                new = total_of(cycle.gates, tags, node)
                if kinds[node] == OR:
                    clamped = clamped + (beyond < new)
                    new = apply(WHERE, ceilings < new, ceilings, new)
                change = apply(_MAGNITUDE, apply(_DIFFERENCE, new, load(tags, node, lanes)))
                moving = moving + (filled(TOLERANCE, lanes) * apply(_MAGNITUDE, new) < change)
                store(tags, node, new)
            if not any_of(moving) or is_set(cycle.stop):
                return CLAMPED if any_of(clamped) else SETTLED
            if sweep >= PLAIN_SWEEPS - 2 * SPACING and sweep % SPACING == 0:
                _age(cycle.notes, members, lanes)
                for member in range(members):
                    store(cycle.notes, member * NOTES + LATEST, load(tags, cycle.first + member, lanes))
                if sweep % (3 * SPACING) == 0 and _extrapolate(cycle, lanes, highest, in_logs):
                    if highest == math.inf:
                        break
                    if is_plain_sum:  # What it still gains at the clamp may be too little to show.
                        beyond = filled(ceiling - ROUNDING, lanes)
        return UNSETTLED

    return settle


@routine
def _limit_flows(cycle: Cycle, adjoints: Pointer, lanes: int) -> None:
    """A small tag can have a large adjoint, so the limit is judged both by adjoints and by adjoints times tags."""
    for lane in range(lanes):
        plain = weighted = 0.0
        for at in range(cycle.first * lanes + lane, cycle.end * lanes, lanes):
            if adjoints[at] != 0.0:
                plain += abs(adjoints[at])
                weighted += abs(adjoints[at] * cycle.tags[at])
        for member in range(cycle.end - cycle.first):
            at, tag = member * NOTES * lanes + lane, abs(cycle.tags[(cycle.first + member) * lanes + lane])
            cycle.notes[at + LIMIT * lanes] = STEEPEST * (plain + (weighted / tag if 0 < tag < math.inf else 0.0))
            cycle.notes[at + LATEST * lanes] = cycle.notes[at + SIZE * lanes] = 0.0


@routine
def _flows_ahead(cycle: Cycle, lanes: int) -> None:
    """Write to the note OLDER of each member the flow that it can pass on before that has arrived."""
    members = cycle.end - cycle.first
    for lane in range(lanes):
        steps, _ = _steps_ahead(cycle.notes, members, lanes, lane, False)
        for at in range(lane, members * NOTES * lanes, NOTES * lanes):
            cycle.notes[at + OLDER * lanes] = steps * _gain(cycle.notes, at, lanes)


@cache
def draining(operations: Operations, lanes: int) -> Kernel:
    """The routine that passes a cycle's adjoints round and round, until what is left in it is negligible.

    A member that is held at the clamp does not depend on its children, so what reaches it goes no further.
    """
    ceiling, total_of, spread = operations.ceiling, summing(operations, lanes), spreading(operations, lanes)

    @inline
    def drain(cycle: Cycle, adjoints: Pointer, partial_sums: Pointer) -> None:
        kinds, starts, _, _ = cycle.gates
        notes, members = cycle.notes, cycle.end - cycle.first
        nothing, beyond = filled(0.0, lanes), filled(ceiling + BEYOND_CLAMP, lanes)
        _limit_flows(cycle, adjoints, lanes)
        store(notes, members * NOTES, nothing)
        for member in range(members):
            node = cycle.first + member
            if kinds[node] == OR and starts[node] < starts[node + 1]:
                is_clamped = beyond < total_of(cycle.gates, cycle.tags, node)
                limit = load(notes, member * NOTES + LIMIT, lanes)
                store(notes, member * NOTES + LIMIT, apply(WHERE, is_clamped, nothing, limit))
        runs_ahead = False
        for sweep in range(1, _most_sweeps(cycle)):
            moving = nothing
            for step in range(members):
                member = members - 1 - step if sweep % 2 else step
                node, note = cycle.first + member, member * NOTES
                arrived, size = load(adjoints, node, lanes), load(notes, note + SIZE, lanes)
                flow = load(notes, note + OLDER, lanes) if runs_ahead else arrived
                is_open = size < load(notes, note + LIMIT, lanes)
                store(adjoints, node, apply(WHERE, is_open, apply(_DIFFERENCE, arrived, flow), nothing))
                flow = apply(WHERE, is_open, flow, nothing)
                if any_of(flow):
                    spread(cycle.gates, cycle.tags, adjoints, partial_sums, node, flow)
                    store(notes, note + LATEST, load(notes, note + LATEST, lanes) + flow)
                    store(notes, note + SIZE, size + apply(_MAGNITUDE, flow))
                    moving = moving + (filled(TOLERANCE, lanes) * size < apply(_MAGNITUDE, flow))
            if not (any_of(moving) or runs_ahead) or is_set(cycle.stop):
                break
            runs_ahead = sweep >= PLAIN_SWEEPS and sweep % (3 * SPACING) == 0
            if runs_ahead:
                _flows_ahead(cycle, lanes)
            elif sweep % SPACING == 0:
                _age(notes, members, lanes)

    return drain
