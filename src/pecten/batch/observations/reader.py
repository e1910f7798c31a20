"""From a call's `observations`, in either form, to the program that takes them and its indicators."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pecten.batch.observations.arrays import MISSING, MappedObservations
from pecten.batch.observations.indicators import KEYWORD, ObservedProgram
from pecten.batch.observations.lists import Vocabulary, check_lists
from pecten.errors import data_error, suggest
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array

MOST_PROGRAMS = 64

# From what the user gave to an array, its library, and its values in NumPy if they are known.
Converter = Callable[[Any], tuple[Any, Any, Array | None]]


class Observed(NamedTuple):
    """A call's observations. The indicators are the `pieces` side by side."""

    program: ObservedProgram
    pieces: list[Any]
    form: tuple[str, ...] | None  # The relations that came as arrays, or None for lists.
    vocabulary: Vocabulary | None = None


class ObservationReader:
    """For one state of a layer's context."""

    def __init__(self, knowledge: Knowledge, provenance: Provenance, mappings: Mapping[str, InputMapping]) -> None:
        if not provenance.takes_evidence:
            raise provenance.evidence_error()
        self.knowledge = knowledge
        self._own = replace(knowledge, pool=knowledge.pool.fork())  # Observed values stay out of the context.
        self._mapped = {relation: MappedObservations(self._own, relation, each) for relation, each in mappings.items()}
        self._programs: dict[tuple[str, ...], ObservedProgram] = {}
        self._vocabulary: Vocabulary | None = None

    def read(self, given: Any, convert: Converter) -> Observed:
        return self._read_arrays(given, convert) if isinstance(given, Mapping) else self._read_lists(given)

    def keep(self, observed: Observed) -> None:
        """Once a call has succeeded. The atoms of one that failed are forgotten, or later calls would fail too."""
        self._vocabulary = observed.vocabulary or self._vocabulary

    def _read_lists(self, samples: Any) -> Observed:
        check_lists(samples)
        vocabulary = self._vocabulary or Vocabulary.empty(
            self._own, [each.observable for each in self._mapped.values()]
        )
        if (indicators := vocabulary.indicators(samples)) is None:
            vocabulary = vocabulary.including(samples)
            indicators = vocabulary.indicators(samples)
        return Observed(vocabulary.program, [indicators], None, vocabulary)

    def _read_arrays(self, given: Mapping[str, Any], convert: Converter) -> Observed:
        if not given:
            raise data_error("bad-observation", "`observations` names no relation", "name one, or leave it out")
        for relation in given.keys() - self._mapped.keys():
            self.knowledge.arity(relation)
            hint = suggest(relation, self._mapped, "give the layer `observation_mappings`, or pass lists of atoms")
            raise data_error("bad-observation", f"`{relation}` has no observation mapping", hint)
        form = tuple(relation for relation in self._mapped if relation in given)
        pieces = [self._mapped[relation].indicators(*convert(given[relation])) for relation in form]
        if len({len(piece) for piece in pieces}) > 1:
            listed = ", ".join(f"`{relation}` has {len(piece)}" for relation, piece in zip(form, pieces))
            message = f"the observations differ in their number of samples: {listed}"
            raise data_error("bad-observation", message, "give each the same")
        program = self._programs.get(form)
        if program is None:
            if len(self._programs) >= MOST_PROGRAMS:
                self._programs.clear()
            program = ObservedProgram(self._own, [self._mapped[relation].observable for relation in form])
            self._programs[form] = program
        return Observed(program, pieces, form)


def in_numpy(given: Any) -> tuple[Array, Any, Array]:
    """The `Converter` for arrays and nested lists, in which None is missing."""
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        message = f"some observations are not an array of numbers: {error}"
        raise data_error("bad-observation", message, f"give a tensor, an array or nested lists; {MISSING}") from None
    return values, np, values


def split_keyword(knowledge: Knowledge, inputs: dict[str, Any]) -> Any:
    """Take the observations out of a call's arguments, unless the program has a relation of that name."""
    return None if KEYWORD in knowledge.program.symbols.relations else inputs.pop(KEYWORD, None)
