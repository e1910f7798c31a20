"""A formula in CNF or DNF, with its weights and its projection."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE
from pecten.counting.circuit.integers import exact_count
from pecten.counting.circuit.wide import DECIMALS
from pecten.counting.cnf.clauses import NEVER, Clauses
from pecten.counting.cnf.compiler import compile_clauses, is_satisfiable
from pecten.counting.compiled import CompiledFormula, task_name, weighted_value
from pecten.counting.complement import complement
from pecten.counting.result import Count
from pecten.counting.weights import MOST_VARIABLES, Weights, checked_weights, leaf_weights, leaves_of
from pecten.errors import data_error, plural
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array


@entry_point
@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Formula:
    """Made by `Formula.cnf`, `Formula.dnf` or `load`. Variables are numbered from 1, and -3 is the negation of 3.

    `rows` are the clauses, or the terms of a DNF. `shown` is a mask of the variables that a projection keeps.
    """

    rows: Clauses
    is_dnf: bool = False
    weights: Weights | None = None
    shown: Array | None = None

    @staticmethod
    def cnf(
        clauses: Iterable[Iterable[int]],
        variables: int | None = None,
        weights: Mapping[int, Any] | None = None,
        show: Iterable[int] | None = None,
    ) -> "Formula":
        """The conjunction of `clauses`, over the variables up to `variables` or else the largest that is named.

        `weights` maps literals to numbers: with only one of a variable's literals given, the other weighs the rest
        of 1, and with neither, both weigh 1. `show` counts only the distinct assignments to those variables.
        """
        rows, show = [list(row) for row in clauses], None if show is None else list(show)
        flat = [literal for row in rows for literal in row]
        if variables is None:
            variables = (
                int(leaves_of([*flat, *(weights or ()), *(show or ())], MOST_VARIABLES).max(initial=-1)) >> 1
            ) + 1
        if not 0 <= variables <= MOST_VARIABLES:
            raise data_error(
                "too-many-variables", f"a formula has 0 to {MOST_VARIABLES:,} variables, not {variables:,}"
            )
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return Formula(
            Clauses(int(variables), starts, leaves_of(flat, variables)),
            weights=None if weights is None else checked_weights(weights, variables),
            shown=None if show is None else np.bincount(leaves_of(show, variables) >> 1, minlength=variables) > 0,
        )

    @staticmethod
    def dnf(
        terms: Iterable[Iterable[int]],
        variables: int | None = None,
        weights: Mapping[int, Any] | None = None,
        show: Iterable[int] | None = None,
    ) -> "Formula":
        """The disjunction of `terms`, each a conjunction of literals. The rest is as in `cnf`."""
        return replace(Formula.cnf(terms, variables, weights, show), is_dnf=True)

    @property
    def variables(self) -> int:
        """The number of variables, which are numbered from 1."""
        return self.rows.variables

    @property
    def task(self) -> str:
        """The competition's name for the count: `mc`, `wmc`, `pmc` or `pwmc`."""
        return task_name(self.weights, self.shown)

    @property
    def counted(self) -> Array:
        """A mask of the variables that the count is over."""
        return np.ones(self.variables, np.bool_) if self.shown is None else self.shown

    def __repr__(self) -> str:
        rows = plural(len(self.rows.starts) - 1, "term" if self.is_dnf else "clause")
        return f"<Formula: {self.task}, {plural(self.variables, 'variable')}, {rows}>"

    def condition(self, literals: Iterable[int]) -> "Formula":
        """The formula with only the models in which all these literals hold."""
        units, (variables, starts, own) = leaves_of(literals, self.variables), self.rows
        if self.is_dnf:
            own = np.insert(own, np.repeat(starts[1:], len(units)), np.tile(units, len(starts) - 1))
            starts = starts + len(units) * np.arange(len(starts), dtype=np.int32)
        else:
            starts = np.concatenate([starts, len(own) + 1 + np.arange(len(units))], dtype=np.int32)
            own = np.concatenate([own, units])
        return replace(self, rows=Clauses(variables, starts, own))

    def shown_terms(self) -> Clauses:
        """A DNF's terms that can hold, without their hidden literals: that is its projection."""
        everything = np.arange(2 * self.variables, dtype=np.int32)
        consistent = self.rows.renamed(everything, self.variables)
        return consistent.renamed(np.where(self.counted.repeat(2), everything, NEVER), self.variables)

    def compile(self, seconds: float | None = None, megabytes: float | None = None) -> CompiledFormula:
        """A circuit that answers any later question, under any weights, in one or two passes."""
        return self._compile(Budget(seconds, megabytes).started())

    def _compile(self, budget: Budget) -> CompiledFormula:
        leaves = 2 * self.variables
        slots = np.where(self.counted.repeat(2), FIRST_LEAF + np.arange(leaves), TRUE).astype(np.int32)
        if self.is_dnf:
            variables, starts, literals = self.shown_terms()
            opposite = compile_clauses(
                Clauses(variables, starts, literals ^ 1), self.counted, slots, leaves, budget, False
            )
            if opposite.roots[0] == FALSE:
                circuit = compile_clauses(Formula.cnf([], variables).rows, self.counted, slots, leaves, budget)
            else:
                circuit = complement(opposite, budget)
        else:
            circuit = compile_clauses(self.rows, self.counted, slots, leaves, budget)
        return CompiledFormula(circuit, self.weights, self.shown)

    def count(self, seconds: float | None = None, megabytes: float | None = None) -> Count:
        """The exact count. It is quicker than `compile`, as it may drop variables that these weights ignore."""
        budget = Budget(seconds, megabytes).started()
        if self.is_dnf:
            return self._compile(budget).count()
        if self.weights is None:
            circuit = compile_clauses(self.rows, self.counted, np.full(2 * self.variables, TRUE, np.int32), 0, budget)
            models = exact_count(circuit, budget)
            return Count(models, self.task, models > 0)
        weights, counted = leaf_weights(self.weights, self.variables), self.counted.repeat(2)
        pairs = weights.reshape(-1, 2)
        even = (pairs.mantissa[:, 0] == pairs.mantissa[:, 1]) & (pairs.exponent[:, 0] == pairs.exponent[:, 1])
        even &= self.counted & (weights.mantissa >= 0).all()  # Signed sums may cancel, and then need every digit.
        matters = counted & ~even.repeat(2) & ((weights.floats() != 1) | (weights.mantissa < 0).any())
        slots = np.where(matters, FIRST_LEAF + np.arange(len(matters)), TRUE).astype(np.int32)
        weightless = np.flatnonzero(counted & (weights.mantissa == 0))
        possible = self.condition(((weightless >> 1) + 1) * (2 * (weightless & 1) - 1))
        circuit = compile_clauses(possible.rows, self.counted, slots, len(slots), budget)
        if circuit.roots[0] == FALSE:
            return Count(Decimal(0), self.task, len(weightless) > 0 and is_satisfiable(self.rows, budget))
        value = weighted_value(circuit, self.weights, weights, budget)
        return Count(DECIMALS.multiply(value, pairs[even, 0].product().decimal()), self.task, True)

    def approximate(
        self, epsilon: float | None = None, delta: float = 0.05, seed: int | None = None, seconds: float | None = None
    ) -> Count:
        """An estimate within a factor 1 ± `epsilon` of the count, with probability at least 1 - `delta`.

        A DNF is sampled (`epsilon` defaults to 0.05). A CNF is hashed (0.8), which needs the extra `pecten[sat]`.
        """
        from pecten.counting.approximate.formulas import estimate

        return estimate(self, epsilon, delta, seed, Budget(seconds).started())
