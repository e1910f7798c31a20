"""Answering queries of one label: fire the rules best first, combine them, and place the answers."""

from typing import NamedTuple

import numpy as np

from pecten.rules.graph import Edges, edges_of, groups_of, lower_bound, pointed, step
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
    scratch_in,
)
from pecten.rules.primitives import keep_best
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, i32_pointer_at, reals, words

# A *use* is a rule applied from one side: 0 if the query's entity is its variable, or X, and 1 otherwise.
BODY, CONSTANT, END, SIDE, CLUSTER, CHANNEL = range(6)
CHANNELS, DEPTH = 8, 6  # Evidence keeps a candidate's best DEPTH rules in each channel.
_SHARE_SHIFT = 5  # One rule may take a 32nd of the steps that are left,
_LEAST_LIMIT = 256  # or this many.


class Plan(NamedTuple):
    """The uses for one label, best first, and an index from what an entity has to the uses that it sets off."""

    uses: Array
    weights: Array
    chains: Array
    triggers: Array  # Sorted `trigger` keys,
    triggered: Array  # and the use of each.
    shares: Array
    label: int
    identity: bool
    lexicographic: bool
    drop_linked: bool
    max_steps: int


class Firings(NamedTuple):
    """Working memory. After a query, use `uses[i]` has proposed `candidates[starts[i]:starts[i + 1]]`."""

    uses: Array
    starts: Array
    candidates: Array
    active: Array
    chain: Array
    scores: Array  # Three rows by entity: the score, the best rule's weight, and room for a packed copy.
    numbers: Array  # Five rows by entity.

    @staticmethod
    def empty(entities: int, uses: int, room: int) -> "Firings":
        return Firings(
            np.empty(uses, np.int32),
            np.empty(uses + 1, np.int64),
            np.empty(room + 2 * entities, np.int32),
            np.zeros(uses // 8 + 1, np.int64),
            np.empty(MAX_LENGTH, np.int32),
            np.zeros((3, entities + 2)),
            np.zeros((5, entities + 2), np.int32),
        )


class Results(NamedTuple):
    """By query, except `better` and `tied`, which have an entry for each held-out answer."""

    was_cut: Array
    better: Array
    tied: Array
    top: Array  # [queries, k] candidates that are not training triples, in no order, padded with NONE.
    top_scores: Array
    top_weights: Array  # The weight of each one's best rule.
    evidence_starts: Array  # Into `evidence`, which is left empty if it has no room.
    evidence: Array  # Rows of (use, number of candidates that it proposed, end of its `cells`).
    cells: Array  # (place in `top` * CHANNELS + channel) * DEPTH + how many better rules that channel has.


def trigger(entities: int, labels: Array, ends: Array) -> Array:
    """The key for "has an edge with this label to this end"; with the label after the last, for "is this end"."""
    return labels.astype(np.int64) * (entities + 2) + ends + 2


@inline
def _activate(plan: Plan, low: int, high: int, key: int, active: Array) -> int:
    triggers = words(plan.triggers)
    low = at = lower_bound(triggers, low, high, key)
    while at < high and triggers[at] == key:
        active[plan.triggered[at] >> 3] |= 1 << (8 * (plan.triggered[at] & 7))
        at += 1
    return low


@routine
def _activate_all(g: Edges, plan: Plan, x: int, active: Array) -> None:
    span, count, low = g.entities + 2, len(plan.triggers), 0
    first, stop = groups_of(g, x)
    for group in range(first, stop + 1):
        base = (g.group_labels[group] if group < stop else g.labels) * span + 2
        low = _activate(plan, low, count, base + NONE, active)
        if group == stop:
            _activate(plan, low, count, base + x, active)
            break
        high = lower_bound(words(plan.triggers), low, count, base + g.entities)
        for edge in range(g.group_starts[group], g.group_starts[group + 1] if low < high else 0):
            low = _activate(plan, low, high, base + g.targets[edge], active)


@routine
def _fire(g: Edges, w: Scratch, plan: Plan, f: Firings, x: int) -> tuple[int, bool]:
    """Returns how many uses proposed something, or -1 for want of room; and whether any was skipped as too costly."""
    _activate_all(g, plan, x, f.active)
    chain, fired, at, was_cut, identity = i32_pointer(f.chain), 0, 0, False, plan.identity
    deadline = w.state[STEPS] + plan.max_steps
    for word in range(len(f.active)):
        bits, use = f.active[word], 8 * word - 1
        f.active[word] = 0
        while bits:
            is_active, bits, use = bits & 1, bits >> 8, use + 1
            if not is_active:
                continue
            if at + g.entities > len(f.candidates):
                return -1, False
            out = i32_pointer_at(int64(f.candidates.ctypes.data) + 4 * at, g.entities)
            limit = max(_LEAST_LIMIT, (deadline - w.state[STEPS]) >> _SHARE_SHIFT)
            constant, end, backward = plan.uses[use, CONSTANT] + 0, plan.uses[use, END] + 0, plan.uses[use, SIDE] == 1
            if w.state[STEPS] > deadline and (constant == NONE or backward):
                was_cut = True
                continue
            length = load_chain(chain, plan.chains, plan.uses[use, BODY], backward and constant == NONE)
            if constant == NONE:
                found = reach(g, w, x, chain, length, identity, constant, limit, out)
            elif backward:
                found = satisfying(g, w, chain, length, identity, constant, end, limit, out)
            else:
                found = body_holds(g, w, x, chain, length, identity, constant, end, limit)
                out[0] = x if constant == SELF else constant
            was_cut |= found < 0
            if found > 0:
                f.uses[fired], f.starts[fired] = use, at
                fired, at = fired + 1, at + found
    f.starts[fired] = at
    return fired, was_cut


@inline
def _row(numbers: Array, row: int) -> Pointer:
    return i32_pointer_at(int64(numbers.ctypes.data) + 4 * row * numbers.shape[1], numbers.shape[1])


@routine
def _combine(plan: Plan, f: Firings, fired: int) -> int:
    """Sum each candidate's shares of the weights, one for each cluster. Lists the candidates, and counts them."""
    scores, candidates, shares, size = reals(f.scores), i32_pointer(f.candidates), reals(plan.shares), 0
    touched, counts, clusters, last = _row(f.numbers, 0), _row(f.numbers, 1), _row(f.numbers, 2), len(plan.shares) - 1
    for i in range(fired):
        weight, cluster = plan.weights[f.uses[i]], plan.uses[f.uses[i], CLUSTER] + 1
        for place in range(f.starts[i], f.starts[i + 1]):
            candidate = candidates[place]
            if clusters[candidate] != cluster:
                count = counts[candidate]
                if count == 0:
                    touched[size], f.scores[1, candidate] = candidate, weight
                    size += 1
                scores[candidate] += weight * shares[min(count, last)]
                counts[candidate], clusters[candidate] = count + 1, cluster
    for i in range(size):
        counts[touched[i]] = clusters[touched[i]] = 0
    return size


@routine
def _order_lexicographically(plan: Plan, f: Firings, fired: int, size: int) -> None:
    """Max+ by partition refinement: a candidate's score becomes one more than the number of worse candidates.

    Each run of equal weights lifts, out of every tied class, those that it proposes once, then those twice, and so on.
    """
    scores, touched, counts = reals(f.scores), _row(f.numbers, 0), _row(f.numbers, 1)
    lifted, sizes, leaving = _row(f.numbers, 2), _row(f.numbers, 3), _row(f.numbers, 4)
    for i in range(size):
        scores[touched[i]] = 1.0
    sizes[1], i = size, 0
    while i < fired:
        first, rising = i, 0
        while i < fired and plan.weights[f.uses[i]] == plan.weights[f.uses[first]]:
            i += 1
        for place in range(f.starts[first], f.starts[i]):
            lifted[rising] = candidate = f.candidates[place]
            rising += counts[candidate] == 0
            counts[candidate] += 1
        while rising:
            for j in range(rising):
                leaving[int64(scores[lifted[j]])] += 1
            for j in range(rising):
                tied = int64(scores[lifted[j]])
                f.scores[2, j], scores[lifted[j]] = tied, tied + sizes[tied] - leaving[tied]
            for j in range(rising):
                tied = int64(f.scores[2, j])
                if leaving[tied]:
                    sizes[tied] -= leaving[tied]
                    sizes[int64(scores[lifted[j]])], leaving[tied] = leaving[tied], 0
            before, rising = rising, 0
            for j in range(before):
                lifted[rising] = candidate = lifted[j]
                counts[candidate] -= 1
                rising += counts[candidate] > 0
    for i in range(size + 1):
        lifted[i] = sizes[i] = 0


@routine
def _collect_evidence(plan: Plan, f: Firings, fired: int, out: Results, query: int, depths: Array) -> None:
    places, row = _row(f.numbers, 1), out.evidence_starts[query]
    cell = out.evidence[row - 1, 2] + 0 if row else 0
    for i in range(len(depths)):
        depths[i] = 0
    for i in range(out.top.shape[1]):
        if out.top[query, i] != NONE:
            places[out.top[query, i]] = i + 1
    for i in range(fired):
        before, channel = cell, plan.uses[f.uses[i], CHANNEL]
        for place in range(f.starts[i], f.starts[i + 1]):
            slot = (places[f.candidates[place]] - 1) * CHANNELS + channel
            if slot >= 0 and depths[slot] < DEPTH:
                out.cells[cell] = slot * DEPTH + depths[slot]
                depths[slot] += 1
                cell += 1
        if cell > before:
            out.evidence[row, 0], out.evidence[row, 1], out.evidence[row, 2] = (
                f.uses[i],
                f.starts[i + 1] - f.starts[i],
                cell,
            )
            row += 1
    for i in range(out.top.shape[1]):
        places[max(0, out.top[query, i])] = 0
    out.evidence_starts[query + 1] = row


@lean_kernel
def answer_queries(
    edges: Edges, plan: Plan, memory: Array, f: Firings, entities: Array, starts: Array, held_out: Array,
    depths: Array, heap_scores: Array, heap: Array, out: Results, first_query: int,
) -> tuple[int, int]:  # fmt: skip
    """Returns the first query not answered, which needs more room in `f.candidates`, and the last one's firings.

    Query i has the distinct answers `held_out[starts[i]:starts[i + 1]]`. Each is ranked among all entities but the
    others and the training triples; `tied` includes the answer itself. A score of -1 marks what is filtered out.
    """
    g, w, fired = pointed(edges), scratch_in(memory, edges.entities), 0
    scores, touched, n = reals(f.scores), _row(f.numbers, 0), edges.entities
    for query in range(first_query, len(entities)):
        x = entities[query] + 0
        fired, out.was_cut[query] = _fire(g, w, plan, f, x)
        if fired < 0:
            return query, 0
        size = _combine(plan, f, fired)
        if plan.lexicographic:
            _order_lexicographically(plan, f, fired, size)
        first, stop = edges_of(g, x)
        for edge in range(first, stop if plan.drop_linked else first):
            scores[g.targets[edge]] = 0.0
        for i in range(starts[query], starts[query + 1]):
            out.better[i] = scores[held_out[i]]
        first, stop = step(g, x, plan.label)
        for edge in range(first, stop):
            scores[g.targets[edge]] = -1.0
        kept, unfiltered, positive = 0, n - (stop - first), 0
        for i in range(size if len(heap) else 0):
            if scores[touched[i]] > (heap_scores[0] if kept == len(heap) else 0.0):
                kept = keep_best(
                    reals(heap_scores), i32_pointer(heap), kept, len(heap), scores[touched[i]], touched[i] + 0
                )
        for i in range(kept):
            out.top[query, i], out.top_scores[query, i] = heap[i], heap_scores[i]
            out.top_weights[query, i] = f.scores[1, heap[i]]
        if len(out.cells):
            _collect_evidence(plan, f, fired, out, query, depths)
        for i in range(starts[query], starts[query + 1]):
            unfiltered -= scores[held_out[i]] >= 0
            scores[held_out[i]] = 0.0
        for edge in range(first, stop):
            scores[g.targets[edge]] = 0.0
        for i in range(size):
            f.scores[2, positive] = score = scores[touched[i]]
            positive += score > 0
            scores[touched[i]] = 0.0
        for i in range(starts[query], starts[query + 1]):
            score, better, tied = out.better[i], 0, 1
            for j in range(positive):
                better += f.scores[2, j] > score
                tied += f.scores[2, j] == score
            out.better[i], out.tied[i] = better, tied if score > 0 else unfiltered - positive + 1
    return len(entities), fired
