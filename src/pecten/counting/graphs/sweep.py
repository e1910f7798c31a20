"""Compiles a graph by running it forwards in all worlds at once, and merging the runs that have become alike.

A *state* is a place among the events, the gates that hold and will still be read, and the outcomes of the groups that
have been drawn and will still be read. A group is drawn only when a term needs it. So an automaton costs its reachable
states, as in the subset construction, however many nodes are live at a time.
"""

from typing import NamedTuple

import numpy as np

from pecten.counting.circuit import FIRST_LEAF
from pecten.counting.circuit.choices import Leaves
from pecten.counting.circuit.merging import merged
from pecten.counting.graphs.problem import Draft, Problem, rows_of
from pecten.counting.graphs.schedule import ACCEPT, MARK, REJECT, Events
from pecten.graph.nodes import FALSE, TRUE
from pecten.runtime.jit import Array, inline, int64, kernel, routine
from pecten.runtime.pointers import is_set, words
from pecten.runtime.structures.growth import at_least
from pecten.runtime.structures.heaps import LOW_HALF, pop, push
from pecten.runtime.structures.slots import home, mixed

REJECTED, ACCEPTED = -1, -2  # In place of the step at which a run waits for a draw.
ITEMS_A_STEP = 8  # The items and events that count as one step of work.
# A state's record, which its items follow. An item is a node that holds, or `nodes + leader` for a group of which no
# member that still matters does.
SLOT, STEP, EVENT, NEXT_WAITING, NEXT_HASHED, HASH, ITEMS, RECORD_WORDS = range(8)
STAMP, ITEM_COUNT, HEAP_SIZE, MARK_COUNT, WAITING_EVENT, WORK = range(6)


class Swept(NamedTuple):
    draft: Draft | None  # None if the work passed its limit.
    work: int
    progress: float


class _Stretch(NamedTuple):
    """One run from a state to its next draw."""

    counters: Array
    holds: Array  # For each item, the stamp of the latest run that had it.
    drawn: Array  # The same for the groups, by their first nodes.
    items: Array
    heap: Array  # The next event that each gate triggers, with its place among all the triggered ones.
    marks: Array
    leaders: Array


def sweep(problem: Problem, ranks: Array, limit: int, stop: Array) -> Swept:
    """With evidence, the one root is its weight, with the indicators. Otherwise its roots are the queries."""
    events, size = Events.of(problem, ranks), len(problem.terms.groups)
    is_direct = not problem.required.any()
    stamps = np.zeros(2 * size, np.int32), np.zeros(size, np.int32)
    scratch = np.empty(size + 1, np.int32), np.empty(size + 1, np.int64), np.empty(len(problem.queries), np.int32)
    run = _Stretch(np.zeros(6, np.int64), *stamps, *scratch, problem.leaves.leader)
    # The total comes first among the nodes, and then a sum for each query.
    total, first_query = problem.first_node, problem.first_node + 1 if is_direct else problem.first_indicator
    slots = total + 1 + len(problem.queries)
    rows, slots, reached = _explore(events, problem.leaves, run, total, first_query, slots, is_direct, limit, stop)
    work = int(run.counters[WORK]) // ITEMS_A_STEP
    if reached < len(events.steps):
        return Swept(None, work, reached / len(events.steps))
    if is_direct:
        return Swept(Draft(rows.reshape(-1, 3), slots, first_query + np.arange(len(problem.queries))), work, 1.0)
    backwards = _backwards(Draft(rows.reshape(-1, 3), slots, np.array([total])))
    return Swept(Draft.of(merged(backwards.finished(total - FIRST_LEAF))), work, 1.0)


def _backwards(draft: Draft) -> Draft:
    """The same sum over paths, where a state has the weight of its futures. States with equal ones can then merge."""
    swapped, total = np.arange(draft.slots, dtype=np.int32), draft.roots[0]
    swapped[TRUE], swapped[total] = total, TRUE
    targets, sources, weights = draft.rows.T
    return draft._replace(rows=rows_of(swapped[sources], swapped[targets], weights))


@inline
def _trigger(events: Events, run: _Stretch, node: int, after: int) -> None:
    """Queue the first event beyond `after` that a gate triggers."""
    low, high = int64(events.trigger_starts[node]), int64(events.trigger_starts[node + 1])
    end = high
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if events.triggered[middle] <= after else (low, middle)
    if low < end:
        push(words(run.heap), run.counters[HEAP_SIZE], int64(events.triggered[low]) << 32 | low)
        run.counters[HEAP_SIZE] += 1


@inline
def _add_item(events: Events, run: _Stretch, item: int, event: int) -> None:
    size = len(run.drawn)
    run.holds[item], run.items[run.counters[ITEM_COUNT]] = run.counters[STAMP], item
    run.counters[ITEM_COUNT] += 1
    leader = item - size if item >= size else int64(run.leaders[item])
    if leader:
        run.drawn[leader] = run.counters[STAMP]
    else:
        _trigger(events, run, item, event)


@routine
def _advance(events: Events, run: _Stretch, event: int, step: int) -> int:
    """Go on from a step of an event. Returns the step that needs a draw, or how the run ended."""
    counters, heap, stamp = run.counters, words(run.heap), run.counters[STAMP]
    run.holds[TRUE] = stamp
    while event < len(events.effects):
        end, effect = events.firsts[event + 1], int64(events.effects[event])
        is_known = effect > 0 and run.holds[effect] == stamp
        while step < end and not is_known:
            node = events.steps[step] >> 1
            if run.leaders[node] and run.drawn[run.leaders[node]] != stamp:
                counters[WAITING_EVENT] = event
                return step
            if (run.holds[node] == stamp) == (events.steps[step] & 1):
                break
            step += 1
        if step == end and not is_known:
            if effect == REJECT or effect == ACCEPT:
                return REJECTED if effect == REJECT else ACCEPTED
            if effect <= MARK:
                run.marks[counters[MARK_COUNT]] = MARK - effect
                counters[MARK_COUNT] += 1
            else:
                _add_item(events, run, effect, event)
        counters[WORK] += 1
        event = int64(events.next_untriggered[event + 1])
        if counters[HEAP_SIZE] and heap[0] >> 32 < event:
            event, place = heap[0] >> 32, (heap[0] & LOW_HALF) + 1
            pop(heap, counters[HEAP_SIZE])
            counters[HEAP_SIZE] -= 1
            if place < events.trigger_starts[(events.steps[events.firsts[event]] >> 1) + 1]:
                push(heap, counters[HEAP_SIZE], int64(events.triggered[place]) << 32 | place)
                counters[HEAP_SIZE] += 1
        step = int64(events.firsts[event])
    return ACCEPTED


@routine
def _forget(events: Events, run: _Stretch, step: int) -> int:
    """Keep only the items that a step from `step` on reads, and return a hash of them and of the step."""
    size, kept, hashed = len(run.drawn), 0, mixed(1, step)
    for place in range(run.counters[ITEM_COUNT]):
        item = int64(run.items[place])
        if item < size and events.last_steps[item] < step:
            run.holds[item], item = 0, size + run.leaders[item]
            run.holds[item] = run.counters[STAMP]
        if item != size and events.last_steps[item] >= step:
            run.items[kept], kept, hashed = item, kept + 1, hashed + mixed(0, item)
        else:
            run.holds[item] = 0
    run.counters[WORK] += ITEMS_A_STEP + 2 * run.counters[ITEM_COUNT]
    run.counters[ITEM_COUNT] = kept
    return home(mixed(0, hashed), 31)


@inline
def _find(run: _Stretch, states: Array, state: int, step: int, hashed: int) -> int:
    """The state with the run's items on a chain of the hash table, or 0."""
    while state:
        same = states[state + HASH] == hashed and states[state + STEP] == step
        if same and states[state + ITEMS] == run.counters[ITEM_COUNT]:
            for at in range(state + RECORD_WORDS, state + RECORD_WORDS + states[state + ITEMS]):
                same &= run.holds[states[at]] == run.counters[STAMP]
            if same:
                return state
        state = int64(states[state + NEXT_HASHED])
    return 0


@inline
def _write(rows: Array, used: int, head: int, left: int, right: int) -> int:
    rows[used], rows[used + 1], rows[used + 2] = head, left, right
    return used + 3


@kernel
def _explore(
    events: Events,
    leaves: Leaves,
    run: _Stretch,
    total: int,
    first_query: int,
    slots: int,
    is_direct: bool,
    limit: int,
    stop: Array,
) -> tuple[Array, int, int]:
    """Returns the circuit's rows, its number of slots, and the step that it reached."""
    counters, size = run.counters, len(run.drawn)
    waiting, table = np.zeros(len(events.steps) + 1, np.int32), np.zeros(1024, np.int32)
    states, rows = np.zeros(1024, np.int32), np.empty(1024, np.int32)
    top, used, state_count = 1 + RECORD_WORDS, 0, 0
    states[1 + SLOT] = TRUE  # The state at place 1 starts it all, with a draw that has one outcome.
    state, step = 1, -1
    while step < len(events.steps):
        if not state:
            step += 1
            state = int64(waiting[step])
            continue
        if counters[WORK] > ITEMS_A_STEP * limit or top > 1 << 30 or is_set(stop):
            return rows[:0], slots, max(step, 0)
        leader = member = int64(run.leaders[events.steps[step] >> 1]) if step >= 0 else 0
        while member >= 0:  # The members in turn, and then 0 for none of them.
            weight = int64(TRUE) if step < 0 else int64(leaves.holds[member] if member else leaves.none[leader])
            outcome, member = member if member else size + leader, int64(leaves.next_member[member]) if member else -1
            if weight == FALSE:
                continue
            counters[STAMP] += 1
            counters[ITEM_COUNT] = counters[HEAP_SIZE] = counters[MARK_COUNT] = 0
            event, source = int64(states[state + EVENT]), int64(states[state + SLOT])
            for at in range(state + RECORD_WORDS, state + RECORD_WORDS + states[state + ITEMS]):
                _add_item(events, run, int64(states[at]), event)
            if step >= 0:
                _add_item(events, run, outcome, event)
            reached = _advance(events, run, event, max(step, 0))
            if reached == REJECTED:
                continue
            if used + 3 * counters[MARK_COUNT] + 3 > len(rows):
                rows = at_least(rows, used, used + 3 * counters[MARK_COUNT] + 3)
            for mark in range(counters[MARK_COUNT]):
                if is_direct:
                    used = _write(rows, used, first_query + run.marks[mark], source, weight)
                else:
                    used = _write(rows, used, slots, source, weight)
                    source, weight, slots = slots, first_query + run.marks[mark], slots + 1
            if reached == ACCEPTED:
                used = _write(rows, used, total, source, weight)
                continue
            hashed = _forget(events, run, reached)
            target = _find(run, states, int64(table[hashed & len(table) - 1]), reached, hashed)
            if not target:
                target, top = top, top + RECORD_WORDS + counters[ITEM_COUNT]
                if top > len(states):
                    states = at_least(states, target, top)
                states[target + SLOT], states[target + STEP], states[target + HASH] = slots, reached, hashed
                states[target + EVENT], states[target + ITEMS] = counters[WAITING_EVENT], counters[ITEM_COUNT]
                for place in range(counters[ITEM_COUNT]):
                    states[target + RECORD_WORDS + place] = run.items[place]
                states[target + NEXT_WAITING], waiting[reached] = waiting[reached], target
                states[target + NEXT_HASHED], table[hashed & len(table) - 1] = table[hashed & len(table) - 1], target
                slots, state_count = slots + 1, state_count + 1
                if state_count > len(table):
                    table, state_count = _rehashed(states, waiting, step)
            used = _write(rows, used, int64(states[target + SLOT]), source, weight)
        state = int64(states[state + NEXT_WAITING])
    return rows[:used], slots, step


@kernel
def _rehashed(states: Array, waiting: Array, step: int) -> tuple[Array, int]:
    """A table of only the states beyond `step`, since no run can come to an earlier one; and how many those are."""
    count = 0
    for later in range(step + 1, len(waiting)):
        state = waiting[later]
        while state:
            count, state = count + 1, states[state + NEXT_WAITING]
    room = 1024
    while room < 4 * count or 8 * room < len(waiting):
        room *= 2
    table = np.zeros(room, np.int32)
    for later in range(step + 1, len(waiting)):
        state = waiting[later]
        while state:
            place = states[state + HASH] & room - 1
            states[state + NEXT_HASHED], table[place] = table[place], state
            state = states[state + NEXT_WAITING]
    return table, count
