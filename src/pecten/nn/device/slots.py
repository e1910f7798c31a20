"""Room for the proofs of each node, from what the graph alone allows. It needs only NumPy."""

import inspect
from typing import NamedTuple

import numpy as np

from pecten.graph.recording import FALSE, NOT, PRODUCT, TRUE
from pecten.nn.device.schedule import CYCLE, GATE, Level, Schedule
from pecten.provenance.proofs.choice import partial_limit
from pecten.runtime.jit import Array
from pecten.runtime.ragged import run_starts, spread

# Keeps the products of counts within a word. A level with so many candidates is too large for a device in any case.
_MOST_PROOFS = 1 << 15


class Unions(NamedTuple):
    """Candidate i of a level is the union of the proofs in two slots, of which the left may be the longer."""

    heads: Array
    left: Array
    right: Array
    widths: tuple[int, int]


class Slots:
    """Node v has the slots `firsts[v]:firsts[v + 1]`, for proofs of at most `lengths[v]` literals.

    FALSE and TRUE have the slots of their own numbers, and FALSE's never holds a proof.
    """

    def __init__(self, schedule: Schedule, kinds: Array, k: int) -> None:
        self.k, self.partial = min(k, _MOST_PROOFS), min(inspect.unwrap(partial_limit)(k), _MOST_PROOFS)
        self.counts, self.lengths = np.ones(len(kinds), np.int64), np.ones(len(kinds), np.int64)
        limits, inputs = np.where(kinds == PRODUCT, self.partial, self.k), max(1, schedule.leaves - TRUE - 1)
        self.lengths[[FALSE, TRUE]] = 0
        self.candidates: list[int] = []
        for level in schedule.levels:
            counts, lengths, left, right = self.counts, self.lengths, level.left, level.right
            if level.kind == NOT:
                steps, width = int(counts[left].max()), max(1, int(lengths[left].max()))
                counts[level.nodes], lengths[level.nodes] = min(self.k, width ** min(steps, 16)), min(steps, inputs)
            elif level.kind in (GATE, CYCLE):
                starts = run_starts(level.heads)
                longest = np.maximum.reduceat(lengths[left] + lengths[right], starts)
                lengths[level.nodes] = inputs if level.kind == CYCLE else np.minimum(longest, inputs)
                if level.kind == CYCLE:
                    counts[level.nodes] = limits[level.nodes]
                for _ in range(1 + (level.kind == CYCLE)):
                    made = np.add.reduceat(counts[left] * counts[right], starts)
                    counts[level.nodes] = np.minimum(made, limits[level.nodes])
            self.candidates.append(int((counts[left] * counts[right]).sum()))
        self.firsts = np.append(0, np.cumsum(self.counts))

    def of(self, nodes: slice) -> slice:
        return slice(int(self.firsts[nodes.start]), int(self.firsts[nodes.stop]))

    def table(self, nodes: Array) -> Array:
        """[nodes, the most proofs of one]: their slots, filled up with FALSE's."""
        ranks = np.arange(self.counts[nodes].max(initial=1))
        return np.where(ranks < self.counts[nodes, None], self.firsts[nodes, None] + ranks, FALSE)

    def width(self, nodes: Array | slice) -> int:
        return int(self.lengths[nodes].max(initial=1))

    def unions(self, level: Level) -> Unions:
        swap = self.lengths[level.left] < self.lengths[level.right]
        left, right = np.where(swap, level.right, level.left), np.where(swap, level.left, level.right)
        derivations, ranks = spread(self.counts[left] * self.counts[right])
        left, right = left[derivations], right[derivations]
        row, column = np.divmod(ranks, self.counts[right])
        widths = self.width(left), self.width(right)
        return Unions(level.heads[derivations], self.firsts[left] + row, self.firsts[right] + column, widths)
