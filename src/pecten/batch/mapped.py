"""Inputs that are given as one tensor, whose entries stand for facts through an input mapping."""

from dataclasses import replace

import numpy as np

from pecten.engine.facts import FactBlock, bad_group, bad_tag
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import ABSENT, TENSOR_SUM_ROUNDING, Provenance, within
from pecten.runtime.jit import Array, inline, lean_kernel
from pecten.runtime.pointers import reals
from pecten.values.pool import Pool

NO_GROUPS = np.empty(0, np.int64)


class MappedInput:
    def __init__(self, knowledge: Knowledge, relation: str, provenance: Provenance, pool: Pool) -> None:
        self.mapping, self._provenance = knowledge.mappings[relation], provenance
        self._block = knowledge.mapped_block(relation, self.mapping.tuples, "input mapping", pool)
        groups = self.mapping.groups() if provenance.exclusive else None
        self._groups = NO_GROUPS if groups is None else np.array(groups)  # The first entry of each entry's group.
        self._unpruned: tuple[FactBlock, Array] | None = None  # The facts of the latest batch size.

    def __len__(self) -> int:
        return len(self._block)

    def stand_in(self) -> FactBlock:
        """The facts of any one sample, with weights that any group may have and that nothing is discarded for."""
        weights, varying = np.full(len(self), 1 / (len(self) + 1)), np.ones(len(self), np.bool_)
        return replace(self._block, weights=weights, varying=varying, groups=self.mapping.groups())

    def fill(self, given: Array, weights: Array, first: int) -> None:
        """Copy `given[samples, entries]` to `weights[:, first:]`, with ABSENT for the entries that are pruned."""
        self._copy_checked(given, weights, first)
        if self.mapping.prunes:
            weights[:, first : first + len(self)][~self.mapping.retained(given)] = ABSENT

    def _copy_checked(self, given: Array, weights: Array, first: int) -> None:
        provenance = self._provenance
        sample, entry, total = copy_checked(given, self._groups, provenance.lowest, provenance.highest, weights, first)
        if sample >= 0:
            place = f"the input `{self._block.relation}`, sample {sample}, fact {self.mapping.tuples[entry]}"
            raise bad_group(place, total) if total else bad_tag(place, given[sample, entry], provenance)

    def facts(self, given: Array, by_sample: bool) -> tuple[FactBlock, Array]:
        """The facts of `given[samples, entries]` that survive pruning, and the place of each in the flat input."""
        if self._provenance.takes_objects:
            weights = np.ones(given.shape)
        else:
            weights = np.empty(given.shape)
            self._copy_checked(given, weights, 0)
        if self.mapping.prunes:
            block, elements = self._chosen(self.mapping.retained(given), by_sample)
            return replace(block, weights=weights.take(elements)), elements
        known = self._unpruned
        if known is None or len(known[1]) != given.size:
            known = self._unpruned = self._chosen(np.ones(given.shape, np.bool_), by_sample)
        return replace(known[0], weights=weights.ravel()), known[1]

    def _chosen(self, kept: Array, by_sample: bool) -> tuple[FactBlock, Array]:
        elements = np.flatnonzero(kept)
        counts = np.diff(elements.searchsorted(np.arange(len(kept) + 1) * len(self)))
        samples = np.repeat(np.arange(len(kept)), counts)
        firsts = samples * len(self)
        entries = elements - firsts
        block = replace(
            self._block,
            columns=self._block.columns.take(entries, axis=1),
            groups=firsts + self._groups.take(entries) if len(self._groups) else None,
            varying=np.ones(len(elements), np.bool_),
            samples=samples if by_sample else None,
        )
        return block, elements


_within = inline(within)


@lean_kernel
def copy_checked(
    given: Array, groups: Array, least: float, most: float, weights: Array, first: int
) -> tuple[int, int, float]:
    """Copy and clip the tags. Returns the first fault as (sample, entry, the sum of its group or 0), or -1s."""
    for sample in range(len(given)):
        row, out, fine = given[sample], reals(weights[sample, first:]), True
        for entry in range(len(groups)):  # Each group is summed in the place of its first member.
            out[groups[entry]] = row[entry] + (out[groups[entry]] if groups[entry] < entry else 0.0)
        excess = -1
        for entry in range(len(groups) - 1, -1, -1):
            excess = entry if groups[entry] == entry and out[entry] > 1 + TENSOR_SUM_ROUNDING else excess
        total = out[excess] if excess >= 0 else 0.0
        for entry in range(len(row)):
            fine &= _within(row[entry], least, most)
            out[entry] = min(max(row[entry], least), most)
        if not fine:
            for entry in range(len(row)):
                if not _within(row[entry], least, most):
                    return sample, entry, 0.0
        if excess >= 0:
            return sample, excess, total
    return -1, -1, 0.0
