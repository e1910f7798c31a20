"""The pairs that a relation's chains predict, as a table on which conditions can be compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.rules.conditions import count_paths
from pecten.rules.graph import Edges, KnowledgeGraph, group_of, holds, pointed
from pecten.rules.grounding import NONE, STEPS, chain_buffers, load_chain, reach, scratch_in
from pecten.rules.table import MOST_PREDICTIONS
from pecten.rules.walks import between
from pecten.runtime.jit import Array, int64, lean_kernel
from pecten.runtime.pointers import i32_pointer

ENDS_PER_START = 64  # Of more, a sample is taken, so that hubs weigh little, as they do in a chain's own counts.
_ROOM_PER_PARENT = 2 * ENDS_PER_START
_STEPS_PER_CHAIN = 200_000
_STEPS_PER_ROW = 100  # What the search for conditions will cost.
PESSIMISM = 5
UNKNOWN = 255  # In `PairTable.paths`: it was too costly to count.


class PairTable(NamedTuple):
    """A row for each pair (x, y) that some parent chain predicts."""

    xs: Array
    ys: Array
    parents: Array  # Bit i is set if parent i predicts the pair.
    is_true: Array
    y_is_asked: Array  # Whether y has some fact of the relation.
    paths: Array  # uint8[rows, chains]: how many paths along each chain join the pair.


@lean_kernel
def _list_pairs(
    edges: Edges, label: int, parents: Array, chains: Array, starts: Array, budget: int, memory: Array, buffer: Array,
    row_of: Array, ends: Array, out: PairTable,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `out` from as many of the `starts` as the `budget` of steps allows. Returns (starts, rows, steps)."""
    g, w, chain, rows = pointed(edges), scratch_in(memory, edges.entities), i32_pointer(buffer), 0
    is_simple = np.bool_(True)  # A literal would have `reach` compiled once more.
    for done in range(len(starts)):
        if w.state[STEPS] > budget or rows + len(parents) * _ROOM_PER_PARENT > len(out.xs):
            return done, rows, w.state[STEPS]
        x, first_row = starts[done] + 0, rows
        for parent in range(len(parents)):
            length = load_chain(chain, parents, parent, False)
            found = reach(g, w, x, chain, length, is_simple, int64(NONE), int64(_STEPS_PER_CHAIN), w.spare)
            taken = 0
            for i in range(found):
                y = w.spare[i] + 0
                # All parents choose by the same draw, so that they share rows.
                if taken == _ROOM_PER_PARENT or between(x * g.entities + y, 0, found) >= ENDS_PER_START:
                    continue
                taken += 1
                if row_of[y] == 0:
                    row_of[y], ends[rows - first_row] = rows + 1, y
                    out.xs[rows], out.ys[rows], out.parents[rows] = x, y, 0
                    out.is_true[rows] = holds(g, x, label, y)
                    out.y_is_asked[rows] = group_of(g, y, label ^ 1) >= 0
                    rows += 1
                out.parents[row_of[y] - 1] |= 1 << parent
        size = rows - first_row
        for i in range(size):
            row_of[ends[i]] = 0
        for column in range(len(chains) if size else 0):
            length, deadline = load_chain(chain, chains, column, False), w.state[STEPS] + _STEPS_PER_CHAIN
            is_counted = count_paths(g, w, x, chain, length, i32_pointer(ends), size, deadline, w.spare)
            for i in range(size):
                out.paths[first_row + i, column] = min(w.spare[i], UNKNOWN - 1) if is_counted else UNKNOWN
        w.state[STEPS] += _STEPS_PER_ROW * size
    return len(starts), rows, w.state[STEPS]


@dataclass(frozen=True)
class PairSample:
    """Pairs from two strata of starts: entities that have a fact of the relation, then those that have none.

    Only the first stratum has true pairs, and it may be a tiny share of the entities, so it gets half of the budget.
    """

    pairs: PairTable
    asked: int  # The rows of the first stratum.
    other_weight: float  # How many rows of the first stratum one of the second is worth.

    @staticmethod
    def of(graph: KnowledgeGraph, label: int, parents: Array, chains: Array, budget: int, seed: int) -> "PairSample":
        """List the pairs of `parents` in about `budget` steps, and count the paths of `chains` between them."""
        random = np.random.default_rng([seed, label])
        can_start = np.zeros(graph.size, bool)
        for first in np.unique(parents[:, 0]).tolist():
            can_start[graph.subjects(first)] = True
        subjects = graph.subjects(label)
        strata = [subjects[can_start[subjects]]]
        can_start[subjects] = False
        strata.append(np.flatnonzero(can_start).astype(np.int32))
        tables, shares, steps = [], [], 0
        for number, starts in enumerate(strata):
            allowed = max(budget - steps, budget // 2) if number else budget // 2
            table, done, spent = _pairs_from(graph, label, parents, chains, random.permutation(starts), allowed)
            tables.append(table)
            shares.append(done / len(starts) if len(starts) else 1.0)
            steps += spent
        pairs = PairTable(*map(np.concatenate, zip(*tables)))
        return PairSample(pairs, len(tables[0].xs), shares[0] / shares[1])

    @cached_property
    def ends(self) -> list[tuple[Array, Array]]:
        """For x and for y: the distinct entities, and each row's place among them."""
        return [np.unique(column, return_inverse=True) for column in (self.pairs.xs, self.pairs.ys)]

    def count(self, rows: Array) -> int:
        """The number of `rows`, as if both strata had been sampled at the rate of the first."""
        others = np.count_nonzero(rows >= self.asked)
        return min(MOST_PREDICTIONS, round(len(rows) - others + self.other_weight * others))

    def odds(self, rows: Array) -> float:
        """The odds that one of `rows` is true, with the usual pessimism."""
        right = np.count_nonzero(self.pairs.is_true[rows])
        return right / (self.count(rows) - right + PESSIMISM)


def _pairs_from(
    graph: KnowledgeGraph, label: int, parents: Array, chains: Array, starts: Array, budget: int
) -> tuple[PairTable, int, int]:
    most_for_one = len(parents) * _ROOM_PER_PARENT
    room = budget // _STEPS_PER_ROW + 2 * most_for_one
    out = PairTable(
        xs=np.empty(room, np.int32),
        ys=np.empty(room, np.int32),
        parents=np.empty(room, np.int64),
        is_true=np.empty(room, bool),
        y_is_asked=np.empty(room, bool),
        paths=np.empty((room, len(chains)), np.uint8),
    )
    buffers = (*chain_buffers(graph, parents.shape[1]), np.empty(most_for_one, np.int32))
    done, rows, steps = _list_pairs(graph.edges, label, parents, chains, starts, budget, *buffers, out)
    return PairTable(*(column[:rows] for column in out)), done, steps
