"""Answering queries of one label: combine the rules that fire, list the best candidates, and place the answers."""

import math
from typing import NamedTuple

from pecten.rules.graph import Edges, edges_of, groups_of, pointed, step
from pecten.rules.grounding import NONE, Scratch, hidden_target, hide, scratch_in, visible_count
from pecten.rules.models import CHANNELS, DEPTH
from pecten.rules.ranking.firing import (
    CHANNEL,
    CLUSTER,
    IS_DISCOUNTED,
    START,
    STOP,
    USE,
    Firings,
    RulePlan,
    discount,
    fire,
)
from pecten.runtime.jit import Array, inline, int64, lean_kernel, routine
from pecten.runtime.pointers import Pointer, i32_pointer, i32_pointer_at, reals
from pecten.runtime.structures.heaps import BestItems, keep_best

_NEARBY_WEIGHT = 0.001
_FEW_EDGES = 50
_BEST_USE = 5  # The row of `Firings.numbers` that holds each candidate's.


class QueryArrays(NamedTuple):
    """Query i is (`entities[i]`, label, ?), and has the distinct answers `held_out[starts[i]:starts[i + 1]]`."""

    entities: Array
    starts: Array
    held_out: Array
    hidden: Array  # For each query, a known answer that is hidden from the graph and from the counts; or NONE.


class RawAnswers(NamedTuple):
    """By query, except the first four, which have an entry for each held-out answer."""

    better: Array
    tied: Array
    answer_weights: Array
    answer_uses: Array  # The best use that proposes it, or NONE.
    was_cut: Array
    known: Array  # The number of answers in the graph.
    totals: Array  # The sum of all the candidates' scores.
    top: Array  # [queries, k] candidates that are not training triples, in no order, padded with NONE.
    top_scores: Array
    top_weights: Array  # The scores; but under max+, whose scores are places, the weight of the best rule.
    evidence_starts: Array  # Into `evidence`, which is left empty if it has no room.
    evidence: Array  # Rows of (use, number of candidates that it proposed, end of its `cells`, IS_DISCOUNTED).
    cells: Array  # (place in `top` * CHANNELS + channel) * DEPTH + how many better rules that channel has.


@inline
def _row(numbers: Array, row: int) -> Pointer:
    return i32_pointer_at(int64(numbers.ctypes.data) + 4 * row * numbers.shape[1], numbers.shape[1])


@routine
def _combine(plan: RulePlan, f: Firings, fired: int) -> int:
    """Sum each candidate's shares of the weights, one for each cluster. Lists the candidates, and counts them."""
    scores, candidates, shares, size = reals(f.scores), i32_pointer(f.candidates), reals(plan.shares), 0
    touched, counts, clusters, last = _row(f.numbers, 0), _row(f.numbers, 1), _row(f.numbers, 2), len(plan.shares) - 1
    for i in range(fired):
        weight, cluster = f.weights[i], plan.uses[f.rows[i, USE], CLUSTER] + 1
        later = math.log1p(weight) if plan.adds_odds else weight
        for place in range(f.rows[i, START], f.rows[i, STOP]):
            candidate = candidates[place]
            if clusters[candidate] != cluster:
                count = counts[candidate]
                if count == 0:
                    touched[size], f.scores[1, candidate] = candidate, weight
                    f.numbers[_BEST_USE, candidate] = f.rows[i, USE]
                    size += 1
                scores[candidate] += later * shares[min(count, last)] if count else weight
                counts[candidate], clusters[candidate] = count + 1, cluster
    for i in range(size):
        counts[touched[i]] = clusters[touched[i]] = 0
    return size


@routine
def _order_lexicographically(f: Firings, fired: int, size: int) -> None:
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
        while i < fired and f.weights[i] == f.weights[first]:
            for place in range(f.rows[i, START], f.rows[i, STOP]):
                lifted[rising] = candidate = f.candidates[place]
                rising += counts[candidate] == 0
                counts[candidate] += 1
            i += 1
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


@inline
def _add_candidate(f: Firings, size: int, candidate: int, weight: float) -> int:
    touched, scores = _row(f.numbers, 0), reals(f.scores)
    touched[size] = candidate
    if scores[candidate] == 0:
        f.numbers[_BEST_USE, candidate] = NONE
        size += 1
    scores[candidate] += weight
    return size


@routine
def _add_fallbacks(g: Edges, w: Scratch, plan: RulePlan, f: Firings, x: int, size: int) -> int:
    """Give a little weight to frequent answers, and to entities within two edges. Returns the number of candidates."""
    for answer in plan.popular:
        weight = plan.popular_weight * visible_count(g, w, answer + 0, plan.label ^ 1)
        if weight > 0:
            size = _add_candidate(f, size, answer + 0, weight)
    first, stop = groups_of(g, x)
    for group in range(first, stop):
        start, hidden = g.group_starts[group], hidden_target(w, x, g.group_labels[group] + 0)
        for edge in range(start, min(g.group_starts[group + 1], start + _FEW_EDGES)):
            neighbour = g.targets[edge] + 0
            if neighbour == hidden:
                continue
            size = _add_candidate(f, size, neighbour, _NEARBY_WEIGHT)
            low, high = edges_of(g, neighbour)
            if high - low <= _FEW_EDGES:
                for onward in range(low, high):
                    size = _add_candidate(f, size, g.targets[onward] + 0, _NEARBY_WEIGHT / (high - low))
    return size


@routine
def _doubt_second_values(g: Edges, w: Scratch, plan: RulePlan, f: Firings, size: int) -> None:
    """Scale down the probability of each candidate that already has the one value of the inverse label."""
    scores, touched, factor = reals(f.scores), _row(f.numbers, 0), plan.second_values[1]
    for i in range(size):
        if visible_count(g, w, touched[i] + 0, plan.label ^ 1):
            odds = scores[touched[i]]
            scores[touched[i]] = factor * odds / (1 + (1 - factor) * odds)


@routine
def _collect_evidence(plan: RulePlan, f: Firings, fired: int, out: RawAnswers, query: int, depths: Array) -> None:
    places, candidates, row = _row(f.numbers, 1), i32_pointer(f.candidates), out.evidence_starts[query]
    cell = out.evidence[row - 1, 2] + 0 if row else 0
    for i in range(len(depths)):
        depths[i] = 0
    for i in range(out.top.shape[1]):
        if out.top[query, i] != NONE:
            places[out.top[query, i]] = i + 1
    for i in range(fired):
        before, channel = cell, plan.uses[f.rows[i, USE], CHANNEL]
        for place in range(f.rows[i, START], f.rows[i, STOP]):
            slot = (places[candidates[place]] - 1) * CHANNELS + channel
            if slot >= 0 and depths[slot] < DEPTH:
                out.cells[cell] = slot * DEPTH + depths[slot]
                depths[slot] += 1
                cell += 1
        if cell > before:
            out.evidence[row, 0], out.evidence[row, 1] = f.rows[i, USE], f.rows[i, STOP] - f.rows[i, START]
            out.evidence[row, 2], out.evidence[row, 3] = cell, f.rows[i, IS_DISCOUNTED]
            row += 1
    for i in range(out.top.shape[1]):
        places[max(0, out.top[query, i])] = 0
    out.evidence_starts[query + 1] = row


@routine
def _list_best(plan: RulePlan, f: Firings, size: int, best: BestItems, out: RawAnswers, query: int) -> None:
    scores, touched, kept = reals(f.scores), _row(f.numbers, 0), int64(0)
    capacity = len(best.items)
    for i in range(size):
        score = scores[touched[i]]
        out.totals[query] += max(score, 0.0)
        if capacity and score > (-best.negated_scores[best.heap[0]] if kept == capacity else 0.0):
            kept = keep_best(best, kept, capacity, score, touched[i] + 0)
    for i in range(kept):
        candidate = best.items[i]
        out.top[query, i], out.top_scores[query, i] = candidate, scores[candidate]
        out.top_weights[query, i] = f.scores[1, candidate] if plan.lexicographic else scores[candidate]


@routine
def _place_answers(f: Firings, size: int, unfiltered: int, first: int, stop: int, out: RawAnswers) -> None:
    """Turn the scores in `out.better[first:stop]` into counts of rivals, and clear the candidates' scores."""
    scores, touched, positive = reals(f.scores), _row(f.numbers, 0), 0
    for i in range(size):
        f.scores[2, positive] = score = scores[touched[i]]
        positive += score > 0
        scores[touched[i]] = 0.0
    for i in range(first, stop):
        score, better, tied = out.better[i], 0, 1
        for j in range(positive):
            better += f.scores[2, j] > score
            tied += f.scores[2, j] == score
        out.better[i], out.tied[i] = better, tied if score > 0 else unfiltered - positive + 1


@lean_kernel
def answer_queries(
    edges: Edges, plan: RulePlan, memory: Array, f: Firings, asked: QueryArrays, depths: Array, best: BestItems,
    out: RawAnswers, first_query: int,
) -> tuple[int, int]:  # fmt: skip
    """Returns the first query not answered, which needs more room in `f.candidates`, and the last one's firings.

    Each held-out answer is ranked among all entities but the others and the training triples; `tied` includes the
    answer itself. A score of -1 marks what is filtered out.
    """
    g, w, scores, fired = pointed(edges), scratch_in(memory, edges.entities), reals(f.scores), 0
    for query in range(first_query, len(asked.entities)):
        x, hidden = asked.entities[query] + 0, asked.hidden[query] + 0
        hide(w, x, plan.label, hidden)
        fired, out.was_cut[query] = fire(g, w, plan, f, x)
        if fired < 0:
            return query, 0
        if hidden != NONE:
            fired = discount(plan, f, fired, hidden)
        size = _combine(plan, f, fired)
        if plan.lexicographic:
            _order_lexicographically(f, fired, size)
        if plan.popular_weight > 0:
            size = _add_fallbacks(g, w, plan, f, x, size)
        if plan.second_values[1] < 1:
            _doubt_second_values(g, w, plan, f, size)
        if plan.drop_linked:
            first, stop = edges_of(g, x)
            for edge in range(first, stop):
                scores[g.targets[edge]] = 0.0
        answers = range(asked.starts[query], asked.starts[query + 1])
        for i in answers:
            out.better[i] = out.answer_weights[i] = scores[asked.held_out[i]]
            if out.better[i] > 0:
                out.answer_uses[i] = f.numbers[_BEST_USE, asked.held_out[i]]
            if plan.lexicographic and out.better[i] > 0:
                out.answer_weights[i] = f.scores[1, asked.held_out[i]]
        first, stop = step(g, x, plan.label)
        for edge in range(first, stop):
            if g.targets[edge] != hidden:
                scores[g.targets[edge]] = -1.0
        out.known[query] = visible_count(g, w, x, plan.label)
        _list_best(plan, f, size, best, out, query)
        if len(out.cells):
            _collect_evidence(plan, f, fired, out, query, depths)
        unfiltered = g.entities - out.known[query]
        for i in answers:
            unfiltered -= scores[asked.held_out[i]] >= 0
            scores[asked.held_out[i]] = 0.0
        for edge in range(first, stop):
            scores[g.targets[edge]] = 0.0
        _place_answers(f, size, unfiltered, asked.starts[query], asked.starts[query + 1], out)
    return len(asked.entities), fired
