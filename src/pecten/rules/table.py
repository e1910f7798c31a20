"""Rules as columns of numbers.

A rule's head is a label and its body a chain of labels, both read from the rule's variable. `constant` is the
head's other argument and `end` the chain's last; each is an entity, NONE or SELF. A rule whose constant is NONE
is a path rule h(X,Y), and its head is always a relation's forward label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.rules.grounding import NONE, SELF
from pecten.runtime.jit import Array
from pecten.runtime.ragged import run_starts

# The columns of `Table.rows`. ASKED counts the predictions whose first (+ 0) or second (+ 1) argument has some fact
# of the head's relation, which is the denominator of PCA confidence, and ANSWERED the correct ones among them.
HEAD, BODY, CONSTANT, END, PREDICTED, CORRECT, ASKED = range(7)
ANSWERED, ROW_WIDTH = ASKED + 2, ASKED + 4
MOST_PREDICTIONS = 2_000_000_000
KINDS = ("path", "constant", "dangling", "zero", "reflexive")
PATH, WITH_CONSTANT, DANGLING, ZERO, REFLEXIVE = range(5)


def lengths_of(chains: Array) -> Array:
    return (chains != NONE).sum(1)


def padded(chains: Array, width: int) -> Array:
    return np.pad(chains, ((0, 0), (0, width - chains.shape[1])), constant_values=NONE)


def chain_array(chains: Sequence[Sequence[int]]) -> Array:
    width = max(1, max(map(len, chains), default=1))
    return np.array([[*chain, *[NONE] * (width - len(chain))] for chain in chains], np.int32).reshape(-1, width)


def reversed_chains(chains: Array) -> Array:
    """Each chain as seen from its far end."""
    places = lengths_of(chains)[:, None] - 1 - np.arange(chains.shape[1])
    return np.where(places >= 0, np.take_along_axis(chains, places.clip(0), 1) ^ 1, NONE).astype(np.int32)


def row_hashes(rows: Array) -> Array:
    """64 bits for each row of numbers from SELF up. Padding with NONE changes nothing."""
    factors = np.random.PCG64(0).random_raw(rows.shape[1]) | np.uint64(1)
    hashes = np.zeros(len(rows), np.uint64)
    for column, factor in zip(rows.T, factors):
        hashes += (column.astype(np.int64) + 1).view(np.uint64) * factor
    return hashes


def distinct_rows(rows: Array, counts: Array | None = None) -> tuple[Array, Array]:
    """The distinct rows in the order of their hashes, and each one's number, or sum of `counts`."""
    hashes = row_hashes(rows)
    order = np.argsort(hashes)
    firsts = run_starts(hashes[order])
    totals = np.add.reduceat(np.ones(len(rows), np.int64) if counts is None else counts[order], firsts)
    return rows[order[firsts]], totals


@dataclass(frozen=True)
class Table:
    rows: Array  # int32[rules, ROW_WIDTH]
    chains: Array  # int32[bodies, width], padded with NONE

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> "Table":
        return Table(self.rows[chosen], self.chains)

    @staticmethod
    def joined(tables: Sequence["Table"]) -> "Table":
        """All the rules, over one copy of each chain that they use."""
        width = max((table.chains.shape[1] for table in tables), default=1)
        rows = np.concatenate([np.empty((0, ROW_WIDTH), np.int32), *(table.rows for table in tables)])
        chains, at, offset = [np.empty((0, width), np.int32)], 0, 0
        for table in tables:
            used = np.bincount(table.rows[:, BODY], minlength=len(table.chains)) > 0
            rows[at : at + len(table), BODY] = (np.cumsum(used) - 1 + offset)[table.rows[:, BODY]]
            chains.append(padded(table.chains[used], width))
            at, offset = at + len(table), offset + len(chains[-1])
        every = np.concatenate(chains)
        _, firsts, numbers = np.unique(row_hashes(every), return_index=True, return_inverse=True)
        rows[:, BODY] = numbers[rows[:, BODY]]
        return Table(rows, every[firsts])

    def without_repeats(self) -> "Table":
        """Keep the first of equal rules. Equal chains must have one number, as they do after `joined`."""
        return self[np.sort(np.unique(row_hashes(self.rows[:, :PREDICTED]), return_index=True)[1])]

    def is_in(self, other: "Table") -> Array:
        """Whether each rule is also in `other`, with any counts."""
        return np.isin(self._hashes(), other._hashes())

    def _hashes(self) -> Array:
        bodies = row_hashes(self.chains)[self.rows[:, BODY]]
        return bodies * np.uint64(0x9E3779B97F4A7C15) + row_hashes(self.rows[:, [HEAD, CONSTANT, END]])

    def lengths(self) -> Array:
        return (self.chains != NONE).sum(1, dtype=np.int8)[self.rows[:, BODY]]

    def kinds(self) -> Array:
        """Each rule's place in KINDS."""
        constants = self.rows[:, CONSTANT]
        tests = [constants == NONE, constants == SELF, self.lengths() == 0, self.rows[:, END] == NONE]
        return np.select(tests, np.array([PATH, REFLEXIVE, ZERO, DANGLING], np.int8), np.int8(WITH_CONSTANT))
