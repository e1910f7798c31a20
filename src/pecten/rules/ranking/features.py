"""What the graph says of a query's candidates besides the rules that propose them. `models.FEATURES` names each."""

import math
from typing import NamedTuple

import numpy as np

from pecten.rules.graph import Edges, KnowledgeGraph, edges_of, groups_of, pointed, step
from pecten.rules.grounding import NONE, Scratch, hidden_target, hide, scratch_in, scratch_memory, visible_count
from pecten.rules.models import FEATURES
from pecten.rules.ranking.answering import QueryArrays, RawAnswers
from pecten.runtime.jit import Array, inline, lean_kernel, routine

# The columns that `_describe` writes.
(_DEGREE, _AS_ANSWER, _AS_SUBJECT, _TYPE_FIT, _LINKED, _SHARED, _RARE_SHARED, _THREE_EDGES, _COSINE, _MEAN_LIKENESS,
 _BEST_LIKENESS, _LABELS, _COLUMNS) = range(13)  # fmt: skip
# Of more edges than these, an even sample is read.
_QUERY_EDGES, _CANDIDATE_EDGES, _KNOWN_ANSWERS = 128, 64, 32
_HUB = 1000  # A neighbour with more edges says nothing about who is alike.


class _Surroundings(NamedTuple):
    """By entity, for one query. `touched` lists the entities whose rows are not zero."""

    values: Array  # float32[entities, 4]
    touched: Array


_IS_NEIGHBOUR, _COUNT, _RARITY, _PROFILE = range(4)


@inline
def _degree(g: Edges, entity: int, x: int, hidden: int) -> int:
    first, stop = edges_of(g, entity)
    return stop - first - (entity == hidden) - (entity == x and hidden != NONE)


@inline
def _add(s: _Surroundings, size: int, entity: int, column: int, amount: float) -> int:
    s.touched[size] = entity
    size += s.values[entity, 0] + s.values[entity, 1] + s.values[entity, 3] == 0
    s.values[entity, column] += amount
    return size


@routine
def _spread(g: Edges, w: Scratch, s: _Surroundings, x: int, label: int) -> int:
    """Mark the neighbours of `x`, their neighbours, and the neighbours of its known answers. Returns how many."""
    hidden, size, number = hidden_target(w, x, label), 0, 0
    stride = _degree(g, x, x, hidden) // _QUERY_EDGES + 1
    first, stop = groups_of(g, x)
    for group in range(first, stop):
        barred = hidden_target(w, x, g.group_labels[group] + 0)
        for edge in range(g.group_starts[group], g.group_starts[group + 1]):
            a = g.targets[edge] + 0
            if a == barred or s.values[a, _IS_NEIGHBOUR]:
                continue
            size = _add(s, size, a, _IS_NEIGHBOUR, 1.0)
            number += 1
            degree = _degree(g, a, x, hidden)
            if a == x or degree > _HUB or number % stride:
                continue
            low, high = edges_of(g, a)
            rarity = stride / degree
            for onward in range(low, high):
                if g.targets[onward] != x:
                    size = _add(s, size, g.targets[onward] + 0, _COUNT, stride + 0.0)
                    s.values[g.targets[onward], _RARITY] += rarity
    first, stop = step(g, x, label)
    stride = (stop - first) // _KNOWN_ANSWERS + 1
    for edge in range(first, stop, stride):
        known = g.targets[edge] + 0
        if known == hidden or known == x:
            continue
        low, high = edges_of(g, known)
        skip = (high - low) // _HUB + 1
        amount = stride * skip / math.sqrt(high - low) / visible_count(g, w, x, label)
        for onward in range(low, high, skip):
            if g.targets[onward] != x:
                size = _add(s, size, g.targets[onward] + 0, _PROFILE, amount)
    return size


@routine
def _type_fit(g: Edges, w: Scratch, entity: int, label: int, rates: Array) -> float:
    """The mean, over the entity's other labels, of how often their subjects have `label`: a stand-in for its type."""
    first, stop = groups_of(g, entity)
    total, count = 0.0, 0
    for group in range(first, stop):
        own = g.group_labels[group] + 0
        is_gone = g.group_starts[group + 1] - g.group_starts[group] == 1 and hidden_target(w, entity, own) != NONE
        if own != label and not is_gone:
            total += rates[own]
            count += 1
    return total / max(1, count)


@routine
def _describe_candidate(g: Edges, w: Scratch, s: _Surroundings, x: int, label: int, y: int, out: Array) -> None:
    hidden = hidden_target(w, x, label)
    out[_DEGREE] = degree = _degree(g, y, x, hidden)
    out[_AS_ANSWER] = visible_count(g, w, y, label ^ 1)
    out[_AS_SUBJECT] = visible_count(g, w, y, label)
    out[_LINKED], out[_SHARED], out[_RARE_SHARED] = s.values[y, 0], s.values[y, _COUNT], s.values[y, _RARITY]
    first, stop = groups_of(g, y)
    out[_LABELS] = stop - first - (y == hidden and out[_AS_ANSWER] == 0)
    first, stop = edges_of(g, y)
    stride, three_edges, cosine = (stop - first) // _CANDIDATE_EDGES + 1, 0.0, 0.0
    for edge in range(first, stop, stride):
        three_edges += s.values[g.targets[edge], _RARITY]
        cosine += s.values[g.targets[edge], _PROFILE]
    out[_THREE_EDGES] = three_edges * stride / math.sqrt(max(1, degree))
    out[_COSINE] = cosine * stride / math.sqrt(max(1, degree))
    first, stop = step(g, y, label ^ 1)
    total, best, count = 0.0, 0.0, 0
    for edge in range(first, stop, (stop - first) // _CANDIDATE_EDGES + 1):
        other = g.targets[edge] + 0
        count += other != x
        if s.values[other, _COUNT]:
            likeness = s.values[other, _COUNT] / math.sqrt(_degree(g, other, x, hidden))
            total += likeness
            best = max(best, likeness)
    scale = 1 / math.sqrt(max(1, _degree(g, x, x, hidden)))
    out[_MEAN_LIKENESS], out[_BEST_LIKENESS] = total * scale / max(1, count), best * scale


@lean_kernel
def _describe(
    edges: Edges, label: int, rates: Array, asked: QueryArrays, top: Array, memory: Array, s: _Surroundings, out: Array,
    of_queries: Array,
) -> None:  # fmt: skip
    g, w = pointed(edges), scratch_in(memory, edges.entities)
    for query in range(len(top)):
        x = asked.entities[query] + 0
        hide(w, x, label, asked.hidden[query] + 0)
        of_queries[query, 0] = _degree(g, x, x, asked.hidden[query] + 0)
        of_queries[query, 1] = _type_fit(g, w, x, label, rates[0])
        if top[query, 0] == NONE:
            continue
        size = _spread(g, w, s, x, label)
        for place in range(top.shape[1]):
            y = top[query, place] + 0
            if y != NONE:
                _describe_candidate(g, w, s, x, label, y, out[query, place])
                out[query, place, _TYPE_FIT] = _type_fit(g, w, y, label ^ 1, rates[1])
        for i in range(size):
            for column in range(4):
                s.values[s.touched[i], column] = 0


def type_rates(graph: KnowledgeGraph, label: int) -> Array:
    """For each label, how often its subjects have `label` too."""
    return graph.overlaps(label) / (np.diff(graph.edges.subject_starts) + 5)


def features_of(graph: KnowledgeGraph, label: int, asked: QueryArrays, raw: RawAnswers) -> Array:
    """float32[queries, candidates, FEATURES], each scaled to vary by about 1."""
    described, of_queries = np.zeros((*raw.top.shape, _COLUMNS), np.float32), np.zeros((len(raw.top), 2), np.float32)
    surroundings = _Surroundings(np.zeros((graph.size, 4), np.float32), np.empty(graph.size + 1, np.int32))
    rates = np.stack([type_rates(graph, label), type_rates(graph, label ^ 1)])
    _describe(graph.edges, label, rates, asked, raw.top, scratch_memory(graph, 1), surroundings, described, of_queries)
    column = described.transpose(2, 0, 1)
    own_degree, own_fit, known = of_queries[:, :1], of_queries[:, 1:], raw.known[:, None]
    first_score = np.log(raw.top_scores + 1e-6)
    features = {
        "degree": np.log1p(column[_DEGREE]) - 2,
        "times an answer": np.log1p(column[_AS_ANSWER]),
        "never an answer": column[_AS_ANSWER] == 0,
        "once an answer": column[_AS_ANSWER] == 1,
        "fit of its type": np.log(0.01 + column[_TYPE_FIT]) + 2,
        "has the relation": column[_AS_SUBJECT] > 0,
        "is the query's entity": raw.top == asked.entities[:, None],
        "first score": first_score,
        "first rank": -np.log1p(_better_counts(raw.top_scores)),
        "already linked": 2 * column[_LINKED],
        "shared neighbours": np.log1p(column[_SHARED]),
        "rare shared neighbours": np.log1p(30 * column[_RARE_SHARED]),
        "cosine with the query's entity": np.log1p(30 * column[_SHARED] / np.sqrt(1 + own_degree * column[_DEGREE])),
        "paths of three edges": np.log1p(30 * column[_THREE_EDGES] / np.sqrt(1 + own_degree)),
        "cosine with the known answers": np.log1p(30 * column[_COSINE]),
        "mean likeness of those who have it": np.log1p(30 * column[_MEAN_LIKENESS]),
        "best likeness of those who have it": np.log1p(30 * column[_BEST_LIKENESS]),
        "first score against the best": np.maximum(first_score - first_score.max(1, keepdims=True), -6) / 2,
        "times a subject": np.log1p(column[_AS_SUBJECT]),
        "number of relations": np.log1p(column[_LABELS]) - 1.5,
        "query's degree": np.log1p(own_degree) / 2 - 1,
        "known answers": np.log1p(known) / 2,
        "no known answer": known == 0,
        "fit of the query's type": np.log(0.01 + own_fit) / 2 + 1,
    }
    return np.stack(np.broadcast_arrays(*(features[name] for name in FEATURES)), 2, dtype=np.float32)


def _better_counts(scores: Array) -> Array:
    """For each entry, how many of its row are greater."""
    order = np.argsort(-scores, axis=1)
    ordered = np.take_along_axis(scores, order, 1)
    is_first = np.diff(ordered, prepend=np.inf) != 0
    counts = np.empty_like(order)
    np.put_along_axis(counts, order, np.maximum.accumulate(is_first * np.arange(scores.shape[1]), 1), 1)
    return counts
