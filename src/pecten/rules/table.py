"""Rules as columns of numbers.

A rule's head is a label and its body a chain of labels, both read from the rule's variable. `constant` is the
head's other argument and `end` the chain's last; each is an entity, NONE or SELF. A rule whose constant is NONE
is a path rule h(X,Y), and its head is always a relation's forward label. A path rule whose body also has
conditions is a *refined* rule; see `conditions`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.rules import conditions as cond
from pecten.rules.grounding import NONE, SELF
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import run_starts
from pecten.runtime.structures.slots import mixed_words

# The columns of `RuleTable.rows`. ASKED counts the predictions whose first (+ 0) or second (+ 1) argument has some
# fact of the head's relation, which is the denominator of PCA confidence, and ANSWERED the correct ones among them.
HEAD, BODY, CONSTANT, END, PREDICTED, CORRECT, ASKED = range(7)
ANSWERED = ASKED + 2
# The predictions that no better refined rule makes, and the correct ones among those. Both are 0 if not counted.
OWN_PREDICTED, OWN_CORRECT, ROW_WIDTH = range(ASKED + 4, ASKED + 7)
MOST_PREDICTIONS = 2_000_000_000
KINDS = ("path", "constant", "dangling", "zero", "reflexive", "refined")
PATH, WITH_CONSTANT, DANGLING, ZERO, REFLEXIVE, REFINED = range(6)


def lengths_of(chains: Array) -> Array:
    """The number of labels in each padded chain."""
    return (chains != NONE).sum(1)


def padded(rows: Array, width: int) -> Array:
    """The array with its second axis filled up to `width` with NONE."""
    margins = [(0, 0)] * rows.ndim
    margins[1] = (0, width - rows.shape[1])
    return np.pad(rows, margins, constant_values=NONE)


def chain_array(chains: Sequence[Sequence[int]]) -> Array:
    """Chains of any lengths as the rows of one array."""
    width = max(1, max(map(len, chains), default=1))
    return np.array([[*chain, *[NONE] * (width - len(chain))] for chain in chains], np.int32).reshape(-1, width)


def reversed_chains(chains: Array) -> Array:
    """Each chain as seen from its far end."""
    places = lengths_of(chains)[:, None] - 1 - np.arange(chains.shape[1])
    return np.where(places >= 0, np.take_along_axis(chains, places.clip(0), 1) ^ 1, NONE).astype(np.int32)


def mirrored_conditions(conditions: Array) -> Array:
    """The same conditions, for a rule in which X and Y have changed places."""
    rows = conditions.reshape(-1, cond.WIDTH).copy()
    on = rows[:, cond.ON]
    rows[on == cond.ON_PAIR, cond.CHAIN :] = reversed_chains(rows[on == cond.ON_PAIR, cond.CHAIN :])
    rows[(on == cond.ON_X) | (on == cond.ON_Y), cond.ON] ^= 1
    return rows.reshape(conditions.shape)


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
class RuleTable:
    """A row for each rule, and the bodies that the rows share."""

    rows: Array  # int32[rules, ROW_WIDTH]
    chains: Array  # int32[bodies, width], padded with NONE
    conditions: Array  # int32[bodies, up to MAX_CONDITIONS, conditions.WIDTH], padded with NONE

    @staticmethod
    def of_chains(rows: Array, chains: Array) -> "RuleTable":
        """Rules without conditions."""
        return RuleTable(rows, chains, np.empty((len(chains), 0, cond.WIDTH), np.int32))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> "RuleTable":
        return RuleTable(self.rows[chosen], self.chains, self.conditions)

    @staticmethod
    def joined(tables: Sequence["RuleTable"]) -> "RuleTable":
        """All the rules, over one copy of each body that they use."""
        tables = [RuleTable.of_chains(np.empty((0, ROW_WIDTH), np.int32), np.empty((0, 1), np.int32)), *tables]
        width = max(table.chains.shape[1] for table in tables)
        depth = max(table.conditions.shape[1] for table in tables)
        tables = [table.compacted() for table in tables]
        for table, offset in zip(tables[1:], np.cumsum([len(table.chains) for table in tables])):
            table.rows[:, BODY] += offset
        rows = np.concatenate([table.rows for table in tables])
        chains = np.concatenate([padded(table.chains, width) for table in tables])
        every = RuleTable(rows, chains, np.concatenate([padded(table.conditions, depth) for table in tables]))
        _, firsts, numbers = np.unique(every._body_hashes(), return_index=True, return_inverse=True)
        rows[:, BODY] = numbers[rows[:, BODY]]
        return RuleTable(rows, every.chains[firsts], every.conditions[firsts])

    def compacted(self) -> "RuleTable":
        """The same rules, with only the bodies that they use."""
        rows, used = self.rows.copy(), np.bincount(self.rows[:, BODY], minlength=len(self.chains)) > 0
        rows[:, BODY] = (np.cumsum(used) - 1)[rows[:, BODY]]
        return RuleTable(rows, self.chains[used], self.conditions[used])

    def without_repeats(self) -> "RuleTable":
        """Keep the first of equal rules."""
        return self[np.sort(np.unique(self.hashes(), return_index=True)[1])]

    def is_in(self, other: "RuleTable") -> Array:
        """Whether each rule is also in `other`, with any counts."""
        return np.isin(self.hashes(), other.hashes())

    def hashes(self) -> Array:
        """64 bits for each rule, whatever its counts and its body's number."""
        # Row hashes are linear. Once they are mixed, their sums collide only by chance.
        return mixed_words(self._body_hashes())[self.rows[:, BODY]] + row_hashes(self.rows[:, [HEAD, CONSTANT, END]])

    def _body_hashes(self) -> Array:
        """Equal for bodies that differ only in the order of their conditions, or in which path is the chain."""
        hashes = mixed_words(row_hashes(self.chains))
        for rows in self.conditions.swapaxes(0, 1):
            is_path = (rows[:, : cond.CHAIN] == cond.condition(cond.ON_PAIR, [])[: cond.CHAIN]).all(1)
            hashes += mixed_words(np.where(is_path, row_hashes(rows[:, cond.CHAIN :]), mixed_words(row_hashes(rows))))
        return hashes

    def lengths(self) -> Array:
        """The number of atoms in each rule's chain."""
        return (self.chains != NONE).sum(1, dtype=np.int8)[self.rows[:, BODY]]

    def kinds(self) -> Array:
        """Each rule's place in KINDS."""
        constants = self.rows[:, CONSTANT]
        tests = {
            REFINED: (self.conditions[:, :, cond.ON] != NONE).any(1)[self.rows[:, BODY]],
            PATH: constants == NONE,
            REFLEXIVE: constants == SELF,
            ZERO: self.lengths() == 0,
            DANGLING: self.rows[:, END] == NONE,
        }
        return np.select(list(tests.values()), np.array(list(tests), np.int8), np.int8(WITH_CONSTANT))
