"""A product of tables as weighted clauses, for the search.

A variable of two states is one Boolean, and any other has a Boolean for each state. Equal entries of a table merge
into *cubes*, which fix only some of its variables. A cube of zeros is a clause that forbids it, a cube of ones is
nothing, and any other is a gate that carries its weight.
"""

import numpy as np

from pecten.counting.circuit import FALSE, TRUE
from pecten.counting.cnf.tseitin import Tseitin
from pecten.counting.networks.product import TableProduct, TableStack, cubes
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import spread

ALWAYS_TRUE, ALWAYS_FALSE = 0, 1  # The literals of the first Boolean.


class Encoding:
    """`slots` has the weight of each literal of `clauses`.

    `is_loose` marks the variables that a table with zeros or merged entries joins. Only there can the search gain.
    """

    def __init__(self, product: TableProduct) -> None:
        self._formula = Tseitin(1)
        self._formula.require(np.array([ALWAYS_TRUE]))
        self._first_rows = np.cumsum(product.sizes) - product.sizes
        self._literals = self._state_literals(product.sizes)
        self.is_loose = np.zeros(len(product.sizes), np.bool_)
        weighted = [self._add_tables(stack) for stack in product.stacks()]
        self.clauses = self._formula.clauses()
        self.slots = np.full(2 * self.clauses.variables, TRUE, np.int32)
        for gates, slots in weighted:
            self.slots[gates] = slots

    def _state_literals(self, sizes: Array) -> Array:
        """A literal for each state of each variable, of which exactly one holds."""
        formula = self._formula
        owners, states = spread(sizes)
        is_binary = sizes[owners] == 2
        literals = np.empty(len(owners), np.int64)
        literals[is_binary] = formula.fresh(int((sizes == 2).sum())).repeat(2) + states[is_binary]
        members = literals[~is_binary] = formula.fresh(int((~is_binary).sum()))
        formula.add(sizes[sizes != 2], members)
        formula.at_most_one(members, states[~is_binary] == 0, ALWAYS_FALSE)
        return literals

    def _add_tables(self, stack: TableStack) -> tuple[Array, Array]:
        """Returns the new gates and their weights."""
        places, is_fixed = cubes(stack.entries, stack.entries != TRUE)
        slots = stack.entries[*places.T]
        if stack.scopes.shape[1] > 1:
            self.is_loose[stack.scopes[_has_structure(stack.entries)]] = True
        literals = self._literals[self._first_rows[stack.scopes[places[:, 0]]] + places[:, 1:]]
        sizes, is_zero = is_fixed.sum(1), slots == FALSE
        self._formula.add(sizes[is_zero], literals[is_fixed & is_zero[:, None]] ^ 1)
        gates = self._formula.fresh(int((~is_zero).sum()))
        self._formula.define_or(gates ^ 1, sizes[~is_zero], literals[is_fixed & ~is_zero[:, None]] ^ 1)
        return gates, slots[~is_zero]


def _has_structure(tables: Array) -> Array:
    """Whether each table has a zero, or a line of equal entries."""
    marks = [tables == FALSE, *((tables == tables.take([0], axis)).all(axis) for axis in range(1, tables.ndim))]
    return np.any([each.reshape(len(tables), -1).any(1) for each in marks], axis=0)
