"""Applying rules to one query (entity, label, ?), best first."""

from typing import NamedTuple

import numpy as np

from pecten.rules.conditions import keep_satisfying
from pecten.rules.graph import Edges, groups_of, lower_bound
from pecten.rules.grounding import (
    MAX_LENGTH,
    NONE,
    SELF,
    STEPS,
    Scratch,
    body_holds,
    load_chain,
    reach,
    satisfying,
)
from pecten.runtime.jit import Array, inline, int64, routine
from pecten.runtime.pointers import Pointer, i32_pointer, i32_pointer_at, words

# A *use* is a rule applied from one side: 0 if the query's entity is its variable, or X, and 1 otherwise.
BODY, CONSTANT, END, SIDE, CLUSTER, CHANNEL, FIRST_CONDITION, STOP_CONDITION = range(8)
# A *firing* is a use that proposed `candidates[START:STOP]`. IS_DISCOUNTED says that the hidden answer is among them.
USE, START, STOP, IS_DISCOUNTED = range(4)
_SHARE_SHIFT = 5  # One rule may take a 32nd of the steps that are left,
_LEAST_LIMIT = 256  # or this many.
_RESERVE = 3_000_000


class RulePlan(NamedTuple):
    """The uses for one label, best first, and an index from what an entity has to the uses that it sets off."""

    uses: Array
    weights: Array  # [2, uses]: by `Scoring.weights`, and the same with one correct prediction fewer.
    chains: Array
    conditions: Array  # With the query's entity as X.
    triggers: Array  # Sorted `trigger` keys,
    triggered: Array  # and the use of each.
    shares: Array
    label: int
    identity: bool
    is_clustered: bool
    lexicographic: bool
    adds_odds: bool  # The weights are odds, and each rule after a candidate's best adds only log(1 + odds).
    drop_linked: bool
    max_steps: int
    strong: float  # Rules of this weight or more may use all the steps that are left, and a reserve besides.
    second_values: tuple[float, float]  # See `second_value_factor`: for the label, and for its inverse.
    # For a reranker, these entities and those near the query's are candidates even if no rule proposes them.
    popular: Array
    popular_weight: float  # For each time that one is an answer. With 0 there are no such candidates.


class Firings(NamedTuple):
    """Working memory. After a query, it holds the firings, the heaviest first."""

    rows: Array
    weights: Array
    candidates: Array
    active: Array
    chain: Array
    scores: Array  # Three rows by entity: the score, the best rule's weight, and room for a packed copy.
    numbers: Array  # Six rows by entity.

    @staticmethod
    def empty(entities: int, uses: int, room: int) -> "Firings":
        """With `room` for the candidates of all the firings together."""
        return Firings(
            np.empty((uses, 4), np.int64),
            np.empty(uses),
            np.empty(room + 2 * entities, np.int32),
            np.zeros(uses // 8 + 1, np.int64),
            np.empty(MAX_LENGTH, np.int32),
            np.zeros((3, entities + 2)),
            np.zeros((6, entities + 2), np.int32),
        )


def trigger(entities: int, labels: Array, ends: Array) -> Array:
    """The key for "has an edge with this label to this end"; with the label after the last, for "is this end"."""
    return labels.astype(np.int64) * (entities + 2) + ends + 2


@inline
def _activate(plan: RulePlan, low: int, high: int, key: int, active: Array) -> int:
    triggers = words(plan.triggers)
    low = at = lower_bound(triggers, low, high, key)
    while at < high and triggers[at] == key:
        active[plan.triggered[at] >> 3] |= 1 << (8 * (plan.triggered[at] & 7))
        at += 1
    return low


@routine
def _activate_all(g: Edges, plan: RulePlan, x: int, active: Array) -> None:
    span, count, low = g.entities + 2, len(plan.triggers), int64(0)
    first, stop = groups_of(g, x)
    for group in range(first, stop + 1):
        base = (g.group_labels[group] if group < stop else g.labels) * span + 2
        low = _activate(plan, low, count, base + NONE, active)
        if group == stop:
            _activate(plan, low, count, base + x, active)
            break
        high = lower_bound(words(plan.triggers), low, count, base + g.entities)
        if low == high:
            continue
        for edge in range(g.group_starts[group], g.group_starts[group + 1]):
            low = _activate(plan, low, high, base + g.targets[edge], active)


@routine
def propose(g: Edges, w: Scratch, plan: RulePlan, use: int, x: int, chain: Pointer, limit: int, out: Pointer) -> int:
    """Write the candidates that a use proposes for `x` to `out`. Returns their number, or -1 past `limit` steps."""
    constant, end, is_backward = plan.uses[use, CONSTANT] + 0, plan.uses[use, END] + 0, plan.uses[use, SIDE] == 1
    length = load_chain(chain, plan.chains, plan.uses[use, BODY], is_backward and constant == NONE)
    if constant != NONE and is_backward:
        return satisfying(g, w, chain, length, plan.identity, constant, end, limit, out)
    if constant != NONE:
        out[0] = x if constant == SELF else constant
        return body_holds(g, w, x, chain, length, plan.identity, constant, end, limit)
    deadline = w.state[STEPS] + 2 * limit
    found = reach(g, w, x, chain, length, plan.identity, constant, limit, out)
    for row in range(plan.uses[use, FIRST_CONDITION], plan.uses[use, STOP_CONDITION]):
        if found > 0:
            found = keep_satisfying(g, w, plan.conditions, row + 0, x, chain, out, found, deadline)
    return found


@routine
def fire(g: Edges, w: Scratch, plan: RulePlan, f: Firings, x: int) -> tuple[int, bool]:
    """Returns how many uses proposed something, or -1 for want of room; and whether any was skipped as too costly."""
    _activate_all(g, plan, x, f.active)
    chain, fired, at, was_cut = i32_pointer(f.chain), 0, 0, False
    deadline = w.state[STEPS] + plan.max_steps
    for word in range(len(f.active)):
        bits, use = f.active[word], 8 * word - 1
        f.active[word] = 0
        while bits:
            is_active = bits & 1
            bits >>= 8
            use += 1
            if not is_active:
                continue
            if at + g.entities > len(f.candidates):
                return -1, False
            limit = max(_LEAST_LIMIT, (deadline - w.state[STEPS]) >> _SHARE_SHIFT)
            if plan.weights[0, use] >= plan.strong and w.state[STEPS] < deadline + _RESERVE:
                limit = max(limit, deadline + _RESERVE - w.state[STEPS])
            elif w.state[STEPS] > deadline and (plan.uses[use, CONSTANT] == NONE or plan.uses[use, SIDE] == 1):
                was_cut = True
                continue
            out = i32_pointer_at(int64(f.candidates.ctypes.data) + 4 * at, g.entities)
            found = propose(g, w, plan, use, x, chain, limit, out)
            was_cut |= found < 0
            if found > 0:
                f.rows[fired, USE], f.rows[fired, IS_DISCOUNTED] = use, False
                f.rows[fired, START], f.rows[fired, STOP] = at, at + found
                f.weights[fired] = plan.weights[0, use]
                fired += 1
                at += found
    return fired, was_cut


@routine
def discount(plan: RulePlan, f: Firings, fired: int, answer: int) -> int:
    """Weigh the firings as if `answer` had not counted for their rules. Returns how many still weigh anything."""
    candidates, kept = i32_pointer(f.candidates), 0
    for i in range(fired):
        use, start, stop, is_discounted = f.rows[i, USE], f.rows[i, START], f.rows[i, STOP], 0
        for place in range(start, stop):
            is_discounted |= candidates[place] == answer
        weight, place = plan.weights[is_discounted, use], kept
        if weight == 0:
            continue
        while place > 0 and f.weights[place - 1] < weight and not plan.is_clustered:
            f.weights[place] = f.weights[place - 1]
            for column in range(4):
                f.rows[place, column] = f.rows[place - 1, column]
            place -= 1
        f.rows[place, USE], f.rows[place, IS_DISCOUNTED] = use, is_discounted
        f.rows[place, START], f.rows[place, STOP] = start, stop
        f.weights[place] = weight
        kept += 1
    return kept
