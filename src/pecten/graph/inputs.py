"""The input variables of a run: its uncertain facts, its rules' coins and its choices."""

from bisect import bisect_right
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from pecten.errors import Span
from pecten.runtime.jit import Array, lean_kernel


class Label(NamedTuple):
    """Where an input came from."""

    text: str
    span: Span | None = None
    ordinal: int | None = None  # Its place among the facts of the program text.


class _Block(NamedTuple):
    """Variables that were added together. Nothing changes them, so that runs can share them."""

    first: int
    stratum: int
    weights: Array
    groups: Array  # The first variable of each one's exclusive group.
    free: Array
    label: Callable[[int], Label]
    objects: Sequence[Any] | None


class Inputs:
    """Variables are numbered as they are added."""

    def __init__(self) -> None:
        self.stratum = 0  # The place in the plan of the stratum that is adding variables.
        self._blocks: list[_Block] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def of_strata(self, strata: Container[int]) -> "Inputs":
        """A copy with only the variables that these strata added. The numbers of the others stay unused."""
        other = Inputs()
        other._blocks = [block for block in self._blocks if block.stratum in strata]
        other._count = self._count
        return other

    def add(
        self,
        weights: Array,
        label: Callable[[int], Label],
        groups: Array | None = None,
        free: Array | bool = False,
        objects: Sequence[Any] | None = None,
    ) -> Array:
        """Number new variables. Equal `groups` are exclusive, and a negative one is no group.

        A `free` variable belongs to a group that only forbids holding two members together. `objects` has the tags
        that are tensors or custom objects, as they were given, and None for the others.
        """
        first = self._count
        leaders = variables = np.arange(first, first + len(weights))
        if groups is not None and (groups[1:] >= groups[:-1]).all():
            leaders = np.where(groups < 0, variables, first + groups.searchsorted(groups))
        elif groups is not None:
            _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
            leaders = np.where(groups < 0, variables, first + firsts[places])
        if len(weights):
            marks = np.full(len(weights), free) if isinstance(free, bool) else free
            self._blocks.append(_Block(first, self.stratum, np.array(weights, float), leaders, marks, label, objects))
            self._count += len(weights)
        return variables

    def reweigh(self, variables: Array, weights: Array) -> None:
        """Give new weights to some ascending variables that were added together."""
        number = self._block_number(variables[0])
        block = self._blocks[number]
        if len(variables) < len(block.weights):
            changed, weights = weights, block.weights.copy()
            weights[variables - block.first] = changed
        self._blocks[number] = block._replace(weights=weights)

    def label(self, variable: int) -> Label:
        block = self._blocks[self._block_number(variable)]
        return block.label(variable - block.first)

    def _block_number(self, variable: int) -> int:
        return bisect_right(self._blocks, variable, key=attrgetter("first")) - 1

    def select(self, needed: Array) -> "UsedInputs":
        """Number those variables anew that the mask `needed` marks.

        They come in the order of their strata, so a run that began with an earlier one's strata numbers them as a
        fresh run does.
        """
        pieces: list[tuple[Array, Array, Array, Array]] = []
        objects: dict[int, Any] = {}
        count = 0
        for block in sorted(self._blocks, key=attrgetter("stratum")):
            (own,) = needed[block.first : block.first + len(block.weights)].nonzero()
            chosen = slice(None) if len(own) == len(block.weights) else own
            pieces.append((own + block.first, block.weights[chosen], block.groups[chosen], block.free[chosen]))
            if block.objects is not None:
                tags = enumerate(map(block.objects.__getitem__, own.tolist()), count)
                objects.update((place, tag) for place, tag in tags if tag is not None)
            count += len(own)
        variables, weights, groups, free = map(np.concatenate, zip(*pieces or [_NO_PIECE]))
        places = np.empty(self._count, np.int32)
        _renumber_groups(groups, places)
        places[variables] = np.arange(count)
        return UsedInputs(self, variables, weights, groups, free, objects, places)

    def select_all(self) -> "UsedInputs":
        return self.select(np.ones(self._count, np.bool_))

    def with_objects(self) -> list[slice]:
        """The runs of variables among which some tags are tensors or custom objects."""
        return [slice(each.first, each.first + len(each.weights)) for each in self._blocks if each.objects is not None]


_NO_PIECE = (np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.bool_))


@lean_kernel
def _renumber_groups(groups: Array, leaders: Array) -> None:
    """Name each group by the place of its first member here. `leaders` is scratch space, indexed by the old names."""
    for place in range(len(groups) - 1, -1, -1):
        leaders[groups[place]] = place
    for place in range(len(groups)):
        groups[place] = leaders[groups[place]]


@dataclass(slots=True, eq=False)
class UsedInputs:
    """The variables of one graph, which are numbered from 0."""

    every: Inputs
    variables: Array  # The number of each in the run.
    weights: Array
    groups: Array
    free: Array
    objects: dict[int, Any]
    _places: Array

    def __len__(self) -> int:
        return len(self.variables)

    def label(self, variable: int) -> Label:
        return self.every.label(int(self.variables[variable]))

    def places_of(self, variables: Array | slice) -> Array:
        """The graph's numbers for some of the run's `variables`, all of which it has."""
        return self._places[variables]
