"""Which sample's observations are impossible, and which of them are to blame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from pecten.batch.each import on_host
from pecten.batch.grounder import Counts, Grounder
from pecten.batch.inputs import Batch
from pecten.batch.observations.indicators import INDICATORS, LIKELIHOOD, ObservedProgram, Slot
from pecten.errors import DataError, Diagnostic, warn
from pecten.provenance.base import Draws, Evaluation
from pecten.provenance.exact.evidence import IMPOSSIBLE, culprits, impossible_observations
from pecten.runtime.jit import Array


@contextmanager
def naming_culprits(program: ObservedProgram, grounder: Grounder, batch: Batch, draws: Draws) -> Iterator[None]:
    """Turn the error that the evidence as a whole is impossible into one that names the user's observations."""
    try:
        yield
    except DataError as error:
        if error.diagnostics[0].code != IMPOSSIBLE or grounder.knowledge is program.measured:
            raise
        measuring = Grounder(program.measured, grounder.provenance, batch, [LIKELIHOOD], Counts(), True, program)
        raise DataError(_blame(program, measuring, batch, draws) or error.diagnostics[0]) from None


def warn_if_impossible(
    program: ObservedProgram, grounder: Grounder, batch: Batch, draws: Draws, evaluations: Sequence[Evaluation]
) -> None:
    """A log-likelihood of -inf is a right answer, but it ruins a loss. So its cause is named, once."""
    if grounder.notices.checks_likelihoods and any((each.values == -np.inf).any() for each in evaluations):
        grounder.notices.checks_likelihoods = False
        if cause := _blame(program, grounder, batch, draws):
            warn(replace(cause, message=f"{cause.message}, so its log-likelihood is -inf"))


def _blame(program: ObservedProgram, grounder: Grounder, batch: Batch, draws: Draws) -> Diagnostic | None:
    """`grounder` gives the likelihood. An observation is left out by its indicators, so nothing is compiled anew."""
    (impossible,) = (_log_likelihoods(grounder, batch, draws) == -np.inf).nonzero()
    if not len(impossible):
        return None
    sample = int(impossible[0])
    alone = batch.part(range(sample, sample + 1))
    given = on_host(alone.dense[INDICATORS])[0]
    slots = [slot for slot in program.slots() if (given[slot.cells] < 1).any()]

    def is_impossible(chosen: list[int]) -> bool:
        indicators = np.ones((1, len(given)))
        for number in chosen:
            indicators[0, slots[number].cells] = given[slots[number].cells]
        trial = alone._replace(dense={**alone.dense, INDICATORS: indicators})
        return bool(_log_likelihoods(grounder, trial, draws)[0] == -np.inf)

    guilty = culprits([], list(range(len(slots))), is_impossible) if slots else []
    return impossible_observations([text for each in guilty for text in _texts(slots[each], given)], sample)


def _log_likelihoods(grounder: Grounder, batch: Batch, draws: Draws) -> Array:
    found = []
    for grounded, tensors in grounder.ground(batch, draws):
        vectors: list[Any] = list(tensors)
        if grounded.stored:
            from pecten.tensors.stored import current_tags

            vectors.append(current_tags(grounded.stored))
        found.append(grounded.evaluate(grounded.weights(map(on_host, vectors)), False, True, draws).values[:, 0])
    return np.concatenate(found)


def _texts(slot: Slot, indicators: Array) -> list[str]:
    """What a slot's indicators rule out, as observations."""
    *members, none = (indicators[slot.cells] > 0).tolist()
    allowed = [atom for atom, may_hold in zip(slot.atoms, members) if may_hold]
    if allowed and not none:
        return [" or ".join(allowed)]
    denied = [f"not {atom}" for atom in slot.atoms if atom not in allowed]
    return denied if none else [" or ".join(slot.atoms), *denied]
