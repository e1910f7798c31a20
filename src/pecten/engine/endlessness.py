"""Whether a recursion that has passed a limit on growth could go on for ever.

Call a tuple's finite columns its key. An endless recursion derives tuples from earlier ones with the same key; over
acyclic data that never happens. Each tuple descends from a tuple of every earlier round. So if all the keys of one
round have come again since, each of them descends from one of them, and they contain a cycle. In an endless recursion
some round is like that, once the keys that lie on no cycle and behind none have had their last turn.
"""

from collections.abc import Sequence

import numpy as np

from pecten.compiler.passes.strata import Stratum
from pecten.engine.database import Database
from pecten.engine.plan.termination import Position, finite_columns
from pecten.engine.storage import hashing as h
from pecten.engine.storage.index import ROWS_AT_ONCE
from pecten.engine.storage.table import Table
from pecten.values import types as t
from pecten.values.pool import numbers_of

_NOTED_ROUNDS_APART = 1.05


class RoundHistory:
    """The rows that were new in some of a stratum's rounds."""

    def __init__(self, database: Database, stratum: Stratum) -> None:
        self._database = database
        self._stratum = stratum
        self._last_noted = -1
        self._rounds: list[list[range]] = []  # For each noted round, the rows of each relation.

    def note(self, round: int, tables: Sequence[Table]) -> None:
        """Call this whenever the machine has returned. Later rounds are noted more and more sparsely."""
        if round > self._last_noted * _NOTED_ROUNDS_APART:
            self._last_noted = round
            rows = [range(table.header[h.OLD], table.header[h.VISIBLE]) for table in tables]
            if any(rows):
                self._rounds.append(rows)

    def shows_a_cycle(self) -> bool:
        """Whether all the keys of some noted round have come again. It reads each row about once."""
        names, tables = self._stratum.relations, self._database.tables
        finite = finite_columns(self._database.plan, self._stratum, self._has_no_negatives)
        keys = [[column for column in range(tables[name].arity) if (name, column) in finite] for name in names]
        if all(len(key) == tables[name].arity for name, key in zip(names, keys)):
            return False
        later_keys = [Table(len(key)) for key in keys]
        ends = [len(tables[name]) for name in names]
        for rows in reversed(self._rounds):
            has_new_key = False
            for place, (name, key, seen) in enumerate(zip(names, keys, later_keys)):
                _add_keys(seen, tables[name], key, range(rows[place].stop, ends[place]))
                known = len(seen)
                _add_keys(seen, tables[name], key, rows[place])
                has_new_key |= len(seen) > known
                ends[place] = rows[place].start
            if not has_new_key:
                return True
        return False

    def _has_no_negatives(self, position: Position) -> bool:
        name, column = position
        kind = self._database.plan.kinds[name][column]
        words = self._database.tables[name].rows[:, column].astype(np.int64)
        if kind is t.DURATION:
            return all(min(value) >= 0 for value in self._database.pool.decode(np.unique(words), kind))
        return bool(kind.bit & t.NUMBER and not kind.interned and numbers_of(words, kind).min(initial=0) >= 0)


def _add_keys(seen: Table, table: Table, key: list[int], rows: range) -> None:
    if not key:  # All rows have the same.
        rows = rows[:1]
    for first in rows[::ROWS_AT_ONCE]:
        seen.add(table.rows[first : min(first + ROWS_AT_ONCE, rows.stop), key].T)
