"""Clauses in flat arrays. Variable v has the literals 2v (true) and 2v + 1 (false)."""

from typing import NamedTuple

import numpy as np

from pecten.runtime.jit import Array, kernel

# What a literal may be mapped to besides another literal. `^ 1` negates these too.
ALWAYS, NEVER = -2, -1

# A variable's role. The count is over the SHOWN ones. They determine the DEFINED ones, which the search may
# therefore split on as well. The HIDDEN ones only have to have some value.
HIDDEN, DEFINED, SHOWN = 0, 1, 2


class Clauses(NamedTuple):
    """Clause c is `literals[starts[c]:starts[c + 1]]`. Both arrays are int32."""

    variables: int
    starts: Array
    literals: Array

    def renamed(self, image: Array, variables: int) -> "Clauses":
        """With `image[literal]` for each literal, and without repeated literals or clauses that always hold."""
        return Clauses(variables, *_rename(variables, self.starts, self.literals, image.astype(np.int32, copy=False)))

    def occurring(self) -> Array:
        """A mask of the variables that some clause mentions."""
        return np.bincount(self.literals >> 1, minlength=self.variables) > 0


def image_of_order(order: Array, variables: int) -> Array:
    """The map of literals that gives variable `order[i]` the number i."""
    image = np.full(2 * variables, NEVER, np.int32)
    image[2 * order] = np.arange(0, 2 * len(order), 2)
    image[2 * order + 1] = image[2 * order] + 1
    return image


@kernel
def _rename(variables: int, starts: Array, literals: Array, image: Array) -> tuple[Array, Array]:
    new_starts, new_literals = np.zeros(len(starts), np.int32), np.empty(len(literals), np.int32)
    seen_in = np.full(2 * variables, -1, np.int32)
    kept = 0
    for clause in range(len(starts) - 1):
        top, holds = new_starts[kept], False
        for at in range(starts[clause], starts[clause + 1]):
            literal = image[literals[at]]
            if literal == ALWAYS or (literal >= 0 and seen_in[literal ^ 1] == clause):
                holds = True
                break
            if literal >= 0 and seen_in[literal] != clause:
                seen_in[literal], new_literals[top] = clause, literal
                top += 1
        if not holds:
            kept += 1
            new_starts[kept] = top
    return new_starts[: kept + 1], new_literals[: new_starts[kept]]


@kernel
def occurrences(variables: int, starts: Array, literals: Array) -> tuple[Array, Array]:
    """The transpose: literal l is in the clauses `found[begins[l]:begins[l + 1]]`, in rising order."""
    begins, found = np.zeros(2 * variables + 2, np.int32), np.empty(len(literals), np.int32)
    for literal in literals:
        begins[literal + 2] += 1
    for literal in range(2 * variables):
        begins[literal + 2] += begins[literal + 1]
    for clause in range(len(starts) - 1):
        for at in range(starts[clause], starts[clause + 1]):
            found[begins[literals[at] + 1]] = clause
            begins[literals[at] + 1] += 1
    return begins[:-1], found
