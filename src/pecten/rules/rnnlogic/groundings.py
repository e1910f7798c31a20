"""Walk counts as a sparse matrix, with a row for each candidate of each query and a column for each rule."""

import math
from typing import NamedTuple

import numpy as np

from pecten.rules.graph import Edges, KnowledgeGraph, pointed, step
from pecten.rules.grounding import NONE, chain_buffers, count_walks, hide, load_chain, scratch_in
from pecten.runtime.jit import Array, lean_kernel
from pecten.runtime.pointers import i32_pointer

BIASES = 2  # Columns after the rules: how often the candidate is an answer, and whether it ever is.
_POPULAR = 48  # These answers are candidates even if no rule reaches them.
_STEPS_PER_RULE = 2000
_ENTRIES = 6_000_000


class Groundings(NamedTuple):
    """Query i has the rows from `row_starts[i]` and the entries from `entry_starts[i]`. Known answers have no row."""

    row_starts: Array
    entry_starts: Array
    answer_rows: Array  # The row of a training query's answer, or NONE.
    was_cut: Array  # Whether a rule was skipped for the query, as too costly.
    candidates: Array
    rows: Array
    columns: Array
    values: Array  # log(1 + walks)


@lean_kernel
def _ground(
    edges: Edges, label: int, chains: Array, entities: Array, answers: Array, popular: Array, frequencies: Array,
    limit: int, memory: Array, buffer: Array, row_of: Array, out: Groundings,
) -> int:  # fmt: skip
    """Returns how many queries there was room for. A query's answer, if given, has its edge hidden both ways."""
    g, w, chain, row, entry = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(buffer), 0, 0
    most_rows = min(g.entities, len(chains) * limit + len(popular))
    for query in range(len(entities)):
        if entry + len(chains) * min(limit, g.entities) + BIASES * most_rows > len(out.rows):
            return query
        x, answer, first_row = entities[query] + 0, answers[query] + 0, row
        hide(w, x, label, answer)
        first, stop = step(g, x, label)
        for edge in range(first, stop):
            row_of[g.targets[edge]] = -1 if g.targets[edge] != answer else 0
        for candidate in popular:
            if row_of[candidate] == 0:
                out.candidates[row], row_of[candidate] = candidate, row + 1
                row += 1
        for rule in range(len(chains)):
            length = load_chain(chain, chains, rule, False)
            ends = count_walks(g, w, x, chain, length, limit, w.spare)
            out.was_cut[query] |= ends < 0
            for i in range(ends):
                candidate = w.spare[i]
                if row_of[candidate] == 0:
                    out.candidates[row], row_of[candidate] = candidate, row + 1
                    row += 1
                if row_of[candidate] > 0:
                    walks = w.counts[candidate]
                    out.rows[entry], out.columns[entry] = row_of[candidate] - 1, rule
                    out.values[entry] = math.log(2) if walks == 1 else math.log(1 + walks)
                    entry += 1
        out.answer_rows[query] = row_of[answer] - 1 if answer != NONE else NONE
        for each in range(first_row, row):
            candidate = out.candidates[each]
            row_of[candidate], frequency = 0, frequencies[candidate] - (candidate == answer)
            for bias in range(BIASES if frequency > 0 else 0):
                out.rows[entry], out.columns[entry] = each, len(chains) + bias
                out.values[entry] = 1.0 if bias else math.log(frequency)
                entry += 1
        for edge in range(first, stop):
            row_of[g.targets[edge]] = 0
        out.row_starts[query + 1], out.entry_starts[query + 1] = row, entry
    return len(entities)


def ground(
    graph: KnowledgeGraph, label: int, chains: Array, entities: Array, answers: Array, biased: bool = True
) -> Groundings:
    """The matrix for as many of the queries, from the first, as fit in a fixed size; at least one."""
    frequencies = graph.fan_out(label ^ 1) * np.int32(biased)
    popular = np.argsort(-frequencies, kind="stable")[: min(_POPULAR, np.count_nonzero(frequencies > 1))]
    room = _ENTRIES + (len(chains) + BIASES) * min(_STEPS_PER_RULE, graph.size) * (1 + BIASES) + BIASES * _POPULAR
    row_starts, entry_starts = (np.zeros(len(entities) + 1, np.int64) for _ in range(2))
    candidates, rows, columns = (np.empty(room, np.int32) for _ in range(3))
    answer_rows, values = np.empty(len(entities), np.int64), np.empty(room, np.float32)
    out = Groundings(
        row_starts, entry_starts, answer_rows, np.zeros(len(entities), bool), candidates, rows, columns, values
    )
    buffers = chain_buffers(graph, 1)
    queries = (entities.astype(np.int64), answers.astype(np.int64))
    chains = np.ascontiguousarray(chains, np.int32)
    count = _ground(graph.edges, label, chains, *queries, popular, frequencies, _STEPS_PER_RULE, *buffers, out)
    used, entries = row_starts[count], entry_starts[count]
    sizes = (count + 1, count + 1, count, count, used, entries, entries, entries)
    return Groundings(*(column[:size] for column, size in zip(out, sizes)))


def ground_training(graph: KnowledgeGraph, label: int, chains: Array, most: int, biased: bool = True) -> Groundings:
    """With up to `most` training triples of the label as the queries, in a fixed random order."""
    entities, targets = graph.edges_with(label)
    chosen = np.random.default_rng(label).permutation(len(targets))[:most]
    return ground(graph, label, chains, entities[chosen], targets[chosen], biased)
