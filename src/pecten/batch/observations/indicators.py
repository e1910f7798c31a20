"""The program with an input of *indicators*, which say what a sample's observations allow.

A *slot* is something that can be observed. It has some tuples, and an indicator for each and for none of them. It
fits a world if a tuple with a true indicator holds there, or if none holds and the last indicator is true:

    slot             observed         indicators
    wet()            true             1 0
    wet()            missing          1 1
    die(1), die(2)   die(2)           0 1 0
    die(1), die(2)   likelihoods      0.9 0.3 0

The evidence is that every slot fits. An indicator is an ordinary uncertain fact, so a fraction is a likelihood.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pecten.batch.outputs import Output
from pecten.engine.database import Observation
from pecten.engine.facts import FactBlock
from pecten.errors import Source
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping
from pecten.runtime.jit import Array
from pecten.syntax.parser import parse
from pecten.values.text import printed

KEYWORD = "observations"
INDICATORS, SLOTS = "observed__may", "observed__slot"
LIKELIHOOD = Output("observed__all", ((),), scalar=True)

# A slot is named by the number of its last indicator.
_RULES = """
type observed__may(usize), observed__slot(usize), observed__holds(usize, usize)
rel observed__fits(slot__) = observed__holds(slot__, cell__), observed__may(cell__)
rel observed__fits(slot__) = observed__slot(slot__), observed__may(slot__), not observed__holds(slot__, _)
rel observed__misfit() = observed__slot(slot__), not observed__fits(slot__)
rel observed__all() = not observed__misfit()
"""
_TUPLES = "observed__tuples_{}"


class Observable(NamedTuple):
    """Slots of one relation, each with `width` consecutive ones of the `rows`. A row has only the `columns`."""

    relation: str
    columns: tuple[int, ...]  # The others may have any value.
    rows: Sequence[tuple[int, ...]]  # As words.
    width: int = 1

    @property
    def cells(self) -> int:
        """The number of its indicators."""
        return len(self.rows) + len(self.rows) // self.width


class Slot(NamedTuple):
    cells: slice
    atoms: list[str]


class ObservedProgram:
    """Under `measured`, the output LIKELIHOOD is the evidence's probability. `conditioned` has the evidence too."""

    def __init__(self, knowledge: Knowledge, observables: Sequence[Observable], is_from_lists: bool = False) -> None:
        self.original, self.observables, self.is_from_lists = knowledge, observables, is_from_lists
        self.firsts = list(accumulate((each.cells for each in observables), initial=0))
        for each in observables:
            knowledge = knowledge.pinned(each.relation)
        text = _RULES + "".join(_rule(knowledge, number, each) for number, each in enumerate(observables))
        knowledge = replace(knowledge, program=knowledge.program.extended(parse(Source("<observations>", text))))
        slots = list[tuple[int, ...]]()
        for number, (observable, first) in enumerate(zip(observables, self.firsts)):
            step = observable.width + 1
            places = (divmod(place, observable.width) for place in range(len(observable.rows)))
            rows = [
                (first + slot * step + observable.width, first + slot * step + member, *row)
                for (slot, member), row in zip(places, observable.rows)
            ]
            knowledge = _with_facts(knowledge, _TUPLES.format(number), rows)
            slots += [row[:1] for row in rows[:: observable.width]]
        knowledge = _with_facts(knowledge, SLOTS, slots)
        self.cells = max(1, self.firsts[-1])  # A mapping cannot be empty.
        self.measured = replace(knowledge, mappings={**knowledge.mappings, INDICATORS: InputMapping(range(self.cells))})
        observations = (*knowledge.options.observations, Observation(f"{LIKELIHOOD.relation}()", True))
        self.conditioned = replace(self.measured, options=replace(knowledge.options, observations=observations))

    def named(self, indicators: Array) -> list[list[int]]:
        """For each sample of lists, the slots that it observes. Each has two indicators, of which one is then 0."""
        is_named = indicators[:, : self.firsts[-1]].reshape(len(indicators), self.firsts[-1] // 2, 2).min(2) < 1
        return [(2 * np.flatnonzero(own) + 1).tolist() for own in is_named]

    def slots(self) -> list[Slot]:
        """For messages."""
        found = []
        for observable, first in zip(self.observables, self.firsts):
            atoms, width = [self._atom(observable, row) for row in observable.rows], observable.width
            for slot in range(len(atoms) // width):
                start = first + slot * (width + 1)
                found.append(Slot(slice(start, start + width + 1), atoms[slot * width : (slot + 1) * width]))
        return found

    def _atom(self, observable: Observable, row: tuple[int, ...]) -> str:
        kinds = self.measured.program.kinds_of(observable.relation)
        texts = ["_"] * len(kinds)
        for column, word in zip(observable.columns, row):
            texts[column] = printed(self.measured.pool.value(word, kinds[column]), kinds[column])
        return f"{observable.relation}({', '.join(texts)})"


def without_slots(knowledge: Knowledge) -> Knowledge:
    """For a run in which each sample has only the slots that it names. Their facts are the last that were added."""
    if knowledge.added is None or knowledge.added[0].relation != SLOTS:
        return knowledge
    return replace(knowledge, added=knowledge.added[1])


def _rule(knowledge: Knowledge, number: int, observable: Observable) -> str:
    arity = knowledge.arity(observable.relation)
    arguments = [f"column__{column}" if column in observable.columns else "_" for column in range(arity)]
    listed = ", ".join(["slot__", "cell__", *(each for each in arguments if each != "_")])
    body = f"{_TUPLES.format(number)}({listed}), {observable.relation}({', '.join(arguments)})"
    return f"rel observed__holds(slot__, cell__) = {body}\n"


def _with_facts(knowledge: Knowledge, relation: str, rows: list[tuple[int, ...]]) -> Knowledge:
    if not rows:
        return knowledge
    return knowledge.with_block(FactBlock(relation, knowledge.program.kinds_of(relation), np.array(rows).T.copy()))
