"""Observations that are given as a list of atoms for each sample, such as `["wet()", "not rain()"]`."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pecten.batch.observations.indicators import Observable, ObservedProgram
from pecten.errors import data_error
from pecten.knowledge.atoms import observation_in, pattern_of
from pecten.knowledge.knowledge import Knowledge
from pecten.runtime.jit import Array

# Where the rows so far fill this share of the table of their values, the rest will follow, so it is taken at once.
DENSE_SHARE = 0.25

_Family = tuple[str, tuple[int, ...]]  # A relation, and the columns that are not `_`.


class Vocabulary:
    """The atoms that a layer has been given so far, each as a slot. It is a value: growing gives a new one."""

    def __init__(self, program: ObservedProgram, mapped: Sequence[Observable], cells: dict[str, int]) -> None:
        self.program, self._mapped = program, mapped
        self._cells = cells  # For the text of an observation, the indicator that it makes false.

    @classmethod
    def empty(cls, knowledge: Knowledge, mapped: Sequence[Observable]) -> "Vocabulary":
        return cls(ObservedProgram(knowledge, [], is_from_lists=True), mapped, {})

    def indicators(self, samples: Sequence[Collection[str]]) -> Array | None:
        """[samples, cells], or None if some text is new."""
        try:
            cells = np.fromiter(map(self._cells.__getitem__, itertools.chain.from_iterable(samples)), np.int64)
        except (KeyError, TypeError):
            return None
        indicators = np.ones((len(samples), self.program.cells), np.float32)
        indicators[np.arange(len(samples)).repeat(list(map(len, samples))), cells] = 0
        return indicators

    def including(self, samples: Sequence[Collection[str]]) -> "Vocabulary":
        """It has the same program unless a text names a tuple that has no slot yet."""
        knowledge, named = self.program.original, dict[str, tuple[_Family, tuple[int, ...], bool]]()
        for text in itertools.chain.from_iterable(samples):
            if not isinstance(text, str) or (text not in self._cells and text not in named):
                observation = observation_in(text)
                relation, values = pattern_of(knowledge.program, observation, knowledge.entities())
                named[text] = (relation, tuple(values)), tuple(values.values()), observation.holds
        rows = {(each.relation, each.columns): dict.fromkeys(each.rows) for each in self.program.observables}
        new = [(family, row) for family, row, _ in named.values() if row not in rows.get(family, ())]
        for family, row in new:
            rows.setdefault(family, {})[row] = None
        for family in dict.fromkeys(family for family, _ in new):
            rows[family] |= dict.fromkeys(self._expected(family, list(rows[family])))
        program = self.program
        if new:  # Sorted, a sample's slots have one order whatever came before it.
            observables = [Observable(*family, sorted(rows[family])) for family in sorted(rows)]
            program = ObservedProgram(knowledge, observables, is_from_lists=True)
        slots = _slots_of(program)
        moved = {old: slots[key] for key, old in _slots_of(self.program).items()}
        cells = {text: moved[cell - cell % 2] + cell % 2 for text, cell in self._cells.items()}
        cells |= {text: slots[family, row] + holds for text, (family, row, holds) in named.items()}
        return Vocabulary(program, self._mapped, cells)

    def _expected(self, family: _Family, rows: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """The rows that later batches are likely to name, so that they need no new graph."""
        for observable in self._mapped:
            if (observable.relation, observable.columns) == family:
                return list(observable.rows)
        values = [dict.fromkeys(column) for column in zip(*rows)]
        is_dense = len(rows) > len(values) ** 2 and len(rows) >= DENSE_SHARE * math.prod(map(len, values))
        return list(itertools.product(*values)) if is_dense else []


def _slots_of(program: ObservedProgram) -> dict[tuple[_Family, tuple[int, ...]], int]:
    """The first of each slot's two indicators."""
    return {
        ((observable.relation, observable.columns), row): first + 2 * place
        for observable, first in zip(program.observables, program.firsts)
        for place, row in enumerate(observable.rows)
    }


def check_lists(samples: Any) -> None:
    if not isinstance(samples, list | tuple) or not all([isinstance(each, list | tuple | set) for each in samples]):
        hint = 'give a list of atoms for each sample, as in `[["wet()", "not rain()"], []]`, or `{relation: tensor}`'
        raise data_error("bad-observation", "`observations` is neither a list of lists nor a dictionary", hint)
