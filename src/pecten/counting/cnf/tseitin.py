"""Building clauses by the array, with a fresh variable for each gate."""

import numpy as np

from pecten.counting.cnf.clauses import Clauses
from pecten.runtime.jit import Array


class Tseitin:
    """Clauses under construction. Every method takes arrays of literals, and adds many clauses at once."""

    def __init__(self, variables: int) -> None:
        self.variables = variables
        self._sizes: list[Array] = [np.zeros(0, np.int32)]
        self._literals: list[Array] = [np.zeros(0, np.int32)]

    def fresh(self, count: int) -> Array:
        """The true literals of `count` new variables."""
        self.variables += count
        return 2 * np.arange(self.variables - count, self.variables)

    def add(self, sizes: Array, literals: Array) -> None:
        """Clauses of these sizes, whose literals lie end to end."""
        self._sizes.append(sizes)
        self._literals.append(literals)

    def require(self, *columns: Array) -> None:
        """A clause for each row of the columns."""
        self.add(np.full(len(columns[0]), len(columns)), np.stack(columns, axis=1).ravel())

    def define_or(self, out: Array, counts: Array, terms: Array) -> None:
        """Make each literal of `out` equal to the disjunction of the next `counts` of the `terms`."""
        self.require(out.repeat(counts), terms ^ 1)
        self.add(counts + 1, np.insert(terms, np.cumsum(counts), out ^ 1))

    def at_most_one(self, members: Array, is_first: Array, false: int) -> Array:
        """Let at most one member of each run hold. Returns, for each member, whether it or an earlier one does."""
        so_far = self.fresh(len(members))
        before = np.where(is_first, false, np.roll(so_far, 1))
        self.require(before ^ 1, members ^ 1)
        self.define_or(so_far, np.full(len(members), 2), np.stack([before, members], axis=1).ravel())
        return so_far

    def clauses(self) -> Clauses:
        """All that has been added."""
        starts = np.cumsum(np.concatenate([[0], *self._sizes]), dtype=np.int32)
        return Clauses(self.variables, starts, np.concatenate(self._literals, dtype=np.int32))
