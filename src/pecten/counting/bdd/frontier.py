"""Explores a linear cycle, in which each term has at most one node of the cycle, from the top level down.

Such a cycle is a graph whose edges hold under conditions, and a node holds if the source reaches it. A node is
live from the first level of its edges' conditions to their last. After each group of variables, all that matters
is a state: which live nodes are reached, which would lead to the target, which lead to which, and what is left
of the conditions that are under way. Equal states are merged, so no diagram larger than the result is built.
"""

import numpy as np

from pecten.counting.bdd.store import (
    BOTTOM,
    FULL,
    HIGH,
    LEVEL,
    LIMIT,
    LOW,
    OTHERWISE,
    ROOM,
    WORK,
    field,
    opened,
    spend,
)
from pecten.graph.nodes import FALSE, TRUE
from pecten.runtime.jit import Array, inline, int64, kernel
from pecten.runtime.pointers import Pointer, words
from pecten.runtime.structures.growth import at_least
from pecten.runtime.structures.slots import home, mixed

DONE, TOO_COSTLY, UNSUITED = range(3)
MOST_LIVE = 62
WORDS_PER_NODE = 4  # What the states may take, for each node that the store has room for.
SOURCE = -1
# An edge. BEGIN and END are the first levels after the groups of its condition's first and last variables.
TAIL, HEAD, CONDITION, BEGIN, END, EDGE_WORDS = range(6)
# A state. TARGET is one more than the target until that is live. Rows of bits follow, and then conditions.
REACHED, LEADING, TARGET, ROWS = range(4)
AS_IF_NONE = _NO_TARGET = -1


@inline
def _add_edge(state: Pointer, width: int, tail: int, head: int) -> bool:
    """Keep the state closed under an edge between two slots. True if the target is now reached."""
    reached, leading = state[REACHED], state[LEADING]
    if reached >> head & 1 or (tail != SOURCE and leading >> tail & 1):
        return False
    onward = state[ROWS + head] | 1 << head
    if tail == SOURCE or reached >> tail & 1:
        state[REACHED] = reached | onward
        return onward & leading != 0
    if leading & onward:
        leading |= 1 << tail
        for slot in range(width):
            leading |= (state[ROWS + slot] >> tail & 1) << slot
        state[LEADING] = leading
    else:
        for slot in range(width):
            state[ROWS + slot] |= onward & -(state[ROWS + slot] >> tail & 1)
        state[ROWS + tail] |= onward
    return False


@inline
def _forget(state: Pointer, width: int, entered: int, left: int) -> None:
    """Keep only what can still matter. Edges are still to enter the slots `entered`, and to leave those `left`."""
    neutral = ~(state[REACHED] | state[LEADING])
    for slot in range(width):
        state[ROWS + slot] &= neutral & left & ~(1 << slot) & -((neutral & entered) >> slot & 1)
    state[REACHED] &= left
    state[LEADING] &= entered


@inline
def _hash(state: Pointer, at: int, size: int) -> int:
    hashed = int64(0)
    for i in range(at, at + size):
        hashed = mixed(hashed, state[i])
    return home(hashed, 31)


@kernel
def explore(
    memory: tuple[Array, ...],
    group_starts: Array,
    edges: Array,
    profile: tuple[Array, Array, Array],
    wanted: Array,
    share: bool,
) -> tuple[int, Array, Array, Array, int]:
    """Returns (status, layers, children, spawns, states). States are numbered through all the layers.

    A layer is (first level, end level, states). Each of its states has a child for each level and one for none:
    FALSE, TRUE, AS_IF_NONE, or 2 more than a place in the next layer. The first layer has a state for each `wanted`
    node. If they `share` their beginnings it has just one, without a target, and as a target becomes live each such
    state spawns a copy for it: (target, state, copy).
    """
    store, (in_ends, out_ends, widths) = opened(memory), profile
    width, ahead = 0, np.zeros(MOST_LIVE + 1, np.int64)  # How many of the coming layers have each width.
    for live in widths:
        width = max(width, live)
        ahead[live] += 1
    fixed = ROWS + width
    slots, holders = np.zeros(len(wanted) + 1, np.int64), np.zeros(width, np.int64)  # Each is stored plus one.
    active, scratch = np.zeros(len(edges), np.int64), np.zeros(fixed + len(edges), np.int64)
    cursors, tails, heads = np.zeros(len(edges), np.int64), np.zeros(len(edges), np.int64), active.copy()
    going_on = active.copy()
    count, stride = 0, fixed
    states, new_states = np.zeros(len(wanted) * fixed, np.int64), np.zeros(0, np.int64)
    for node in range(len(wanted)):
        if wanted[node] and not (share and count):
            states[count * fixed + TARGET] = _NO_TARGET if share else node + 1
            count += 1
    layers, children, table = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32)
    layer_words = child_count = spawn_words = explored = begun = pending = live = 0
    spawns, next_end = np.zeros(0, np.int64), BOTTOM
    while count and (begun < len(edges) or pending):
        level_end = min(next_end, edges[begun, BEGIN]) if begun < len(edges) else next_end
        level_start, busy = int64(group_starts[level_end - 1]), pending
        while begun < len(edges) and edges[begun, BEGIN] == level_end:
            for node in (edges[begun, TAIL], edges[begun, HEAD]):
                if node != SOURCE and not slots[node]:
                    slot = 0
                    while holders[slot]:
                        slot += 1
                    slots[node], holders[slot] = slot + 1, node + 1
                    for i in range(count if share and wanted[node] else 0):
                        if states[i * stride + TARGET] == _NO_TARGET:
                            states = at_least(states, count * stride, (count + 1) * stride)
                            spawns = at_least(spawns, spawn_words, spawn_words + 3)
                            for word in range(stride):
                                states[count * stride + word] = states[i * stride + word]
                            states[count * stride + TARGET], spawns[spawn_words] = node + 1, node
                            spawns[spawn_words + 1], spawns[spawn_words + 2] = explored + i, explored + count
                            count, spawn_words = count + 1, spawn_words + 3
            active[busy], live = begun, widths[begun]
            ahead[live] -= 1
            busy, begun = busy + 1, begun + 1
        entered = leaving = still = 0
        for slot in range(width):
            if holders[slot]:
                entered |= int64(in_ends[holders[slot] - 1] > level_end) << slot
                leaving |= int64(out_ends[holders[slot] - 1] > level_end) << slot
                holders[slot] *= (entered | leaving) >> slot & 1
        next_end = BOTTOM
        for i in range(busy):
            tails[i], heads[i] = slots[edges[active[i], TAIL]] - 1, slots[edges[active[i], HEAD]] - 1
            going_on[i] = edges[active[i], END] > level_end
            still += going_on[i]
            next_end = min(next_end, edges[active[i], END]) if going_on[i] else next_end
        outcomes, new_stride = level_end - level_start + 1, fixed + still
        cost, as_wide = count * outcomes * (1 + (fixed + busy) // 20), 0
        for i in range(live, width + 1):
            as_wide += ahead[i]
        # Layers that are at least as wide will hardly have fewer states, so a hopeless case is given up early.
        if store.header[WORK] + count * as_wide > store.header[LIMIT] or not spend(store, cost):
            return TOO_COSTLY, layers, children, spawns, 0
        if count * outcomes * (new_stride + 2) + child_count > WORDS_PER_NODE * store.header[ROOM]:
            store.header[FULL] = 1
            return TOO_COSTLY, layers, children, spawns, 0
        mask = 15
        while mask < 2 * count * outcomes:
            mask = 2 * mask + 1
        table, new_states = at_least(table, 0, mask + 1), at_least(new_states, 0, count * outcomes * new_stride)
        children = at_least(children, child_count, child_count + count * outcomes)
        layers = at_least(layers, layer_words, layer_words + 3)
        layers[layer_words], layers[layer_words + 1], layers[layer_words + 2] = level_start, level_end, count
        layer_words, explored = layer_words + 3, explored + count
        for i in range(mask + 1):
            table[i] = 0
        old, new, state, new_count = words(states), words(new_states), words(scratch), 0
        sources_left, highest = out_ends[SOURCE] > level_end, BOTTOM
        for at in range(0, count * stride, stride):
            if store.stop[0]:
                return TOO_COSTLY, layers, children, spawns, 0
            for i in range(busy):
                cursors[i] = old[at + fixed + i] if i < pending else edges[active[i], CONDITION]
            for level in range(level_start, level_end + 1):  # The last outcome is that no member holds.
                mentioned = level == level_end
                for i in range(busy):
                    mentioned |= field(store, cursors[i], LEVEL) == level
                child_count += 1
                if not mentioned:
                    children[child_count - 1] = AS_IF_NONE
                    continue
                for i in range(fixed):
                    state[i] = old[at + i]
                if state[TARGET] > 0 and slots[state[TARGET] - 1]:
                    state[LEADING], state[TARGET] = 1 << (slots[state[TARGET] - 1] - 1), 0
                accepted = False
                for i in range(busy):
                    rest = cursors[i]
                    if field(store, rest, LEVEL) < level_end:
                        if field(store, rest, LEVEL) == level:
                            rest, cursors[i] = field(store, rest, HIGH), field(store, rest, LOW)
                        else:
                            rest = field(store, rest, OTHERWISE)
                    if rest == TRUE:
                        accepted |= _add_edge(state, width, tails[i], heads[i])
                    state[fixed + i] = FALSE if rest == TRUE else rest
                kept = fixed
                for i in range(busy if still else 0):
                    if going_on[i]:
                        leads = tails[i] != SOURCE and state[LEADING] >> tails[i] & 1 != 0
                        state[kept] = FALSE if leads or state[REACHED] >> heads[i] & 1 else state[fixed + i]
                        highest = min(highest, field(store, state[kept], LEVEL))
                        kept += 1
                _forget(state, width, entered, leaving)
                if accepted or not (state[LEADING] or state[TARGET]) or not (state[REACHED] or sources_left):
                    children[child_count - 1] = TRUE if accepted else FALSE
                    continue
                place = _hash(state, 0, new_stride) & mask
                while table[place]:
                    differs, other = 0, (table[place] - 2) * new_stride
                    for i in range(new_stride):
                        differs |= new[other + i] ^ state[i]
                    if not differs:
                        break
                    place = (place + 1) & mask
                if not table[place]:
                    for i in range(new_stride):
                        new[new_count * new_stride + i] = state[i]
                    table[place] = new_count + 2
                    new_count += 1
                children[child_count - 1] = table[place]
        pending = 0
        for i in range(busy):
            active[pending] = active[i]
            pending += going_on[i]
        next_end = next_end if highest == BOTTOM else min(next_end, store.group_ends[highest])
        states, new_states, count, stride = new_states, states, new_count, new_stride

    return DONE, layers[:layer_words], children[:child_count], spawns[:spawn_words], explored + count
