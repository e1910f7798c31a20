"""Numbers for the exclusive groups that an explanation shows."""

from collections.abc import Hashable

import numpy as np

from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.graph.inputs import UsedInputs
from pecten.runtime.jit import Array


class GroupNumbers:
    """Counts groups from 1 as they are asked for. A group of facts has the same number in all of the runs."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def of_fact(self, block: FactBlock, fact: int) -> int | None:
        """The number of a fact's group, or None if it is in none."""
        if block.groups is None or block.groups[fact] < 0:
            return None
        return self._number((block, int(block.groups[fact])))

    def of_inputs(self, database: Database, inputs: UsedInputs, variables: Array) -> list[int | None]:
        """The same for some of a graph's inputs, which may also be those that rules make."""
        in_run = inputs.variables[variables]
        facts: dict[int, tuple[FactBlock, int]] = {}
        for block, own in database.variables.items():
            if block.groups is not None:
                facts.update((int(own[fact]), (block, fact)) for fact in np.flatnonzero(np.isin(own, in_run)).tolist())
        sizes = np.bincount(inputs.groups)
        numbers = []
        for variable, leader in zip(in_run.tolist(), inputs.groups[variables].tolist()):
            if variable in facts:
                numbers.append(self.of_fact(*facts[variable]))
            else:
                numbers.append(self._number(leader) if sizes[leader] > 1 else None)
        return numbers

    def _number(self, group: Hashable) -> int:
        return self._numbers.setdefault(group, len(self._numbers) + 1)
