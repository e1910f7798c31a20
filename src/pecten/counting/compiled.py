"""A formula as a smooth circuit, and the questions that it answers."""

import decimal
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, Circuit
from pecten.counting.circuit.integers import exact_count
from pecten.counting.circuit.wide import DECIMALS, Wide
from pecten.counting.result import Count
from pecten.counting.saving import save_formula
from pecten.counting.weights import Weights, checked_weights, leaf_matrix, leaf_weights, leaves_of, literals_of
from pecten.errors import DataError, data_error, plural
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

T = TypeVar("T")

# A signed sum this far below the sum of its terms' sizes has lost too many of a float's digits.
CANCELLED = 1e-4
MANY_DIGITS = decimal.Context(prec=1000, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def task_name(weights: Weights | None, shown: Array | None) -> str:
    return f"{'' if shown is None else 'p'}{'' if weights is None else 'w'}mc"


def fold(
    circuit: Circuit, leaves: list[T], plus: Callable[[T, T], T], times: Callable[[T, T], T], zero: T, one: T
) -> T:
    values, left, right = [zero, one, *leaves], circuit.left.tolist(), circuit.right.tolist()
    for begin, end in pairwise(circuit.starts.tolist()):
        terms = [times(values[left[edge]], values[right[edge]]) for edge in range(begin, end)]
        values.append(reduce(plus, terms) if terms else zero)
    return values[circuit.roots[0]]


def weighted_value(circuit: Circuit, weights: Weights, leaves: Wide, budget: Budget) -> Decimal:
    """The root's value. Where negative weights cancel, it is worked out again from their decimal digits."""
    column = leaves.reshape(-1, 1)
    value = circuit.wide_values(column)
    if (leaves.mantissa < 0).any():
        size = circuit.wide_values(Wide(np.abs(column.mantissa), column.exponent))
        if abs((value / size).floats().item()) < CANCELLED:

            def plus(first: Decimal, second: Decimal) -> Decimal:
                budget.check_time("adding weights that cancel", "avoid negative weights")
                return MANY_DIGITS.add(first, second)

            exact = [weights.get(literal, Decimal(1)) for literal in literals_of(np.arange(circuit.leaves)).tolist()]
            return DECIMALS.plus(fold(circuit, exact, plus, MANY_DIGITS.multiply, Decimal(0), Decimal(1)))
    return value.decimal()


def _no_models() -> DataError:
    return data_error("zero-count", "the count is 0, so no model has a probability", "check the evidence and weights")


@entry_point
@dataclass(frozen=True, slots=True, eq=False, repr=False)
class CompiledFormula:
    """Made by `Formula.compile` or `load`. Each product of the circuit has one literal of every shown variable.

    Where a method takes `positive` and `negative`, they are arrays [..., variables] of the weights of the true and
    the false literals, with any batch axes in front. `negative` defaults to `1 - positive`.
    """

    circuit: Circuit
    weights: Weights | None = None
    shown: Array | None = None

    @property
    def variables(self) -> int:
        """The number of variables, which are numbered from 1."""
        return self.circuit.leaves // 2

    def __repr__(self) -> str:
        return f"<CompiledFormula: {plural(self.variables, 'variable')}, {plural(self.circuit.edges, 'edge')}>"

    def with_weights(self, weights: Mapping[int, Any] | None) -> "CompiledFormula":
        """The same circuit under other weights, given as to `Formula.cnf`, or under none."""
        return replace(self, weights=None if weights is None else checked_weights(weights, self.variables))

    def condition(self, literals: Iterable[int]) -> "CompiledFormula":
        """The circuit with only the models in which all these literals hold."""
        leaves, circuit = leaves_of(literals, self.variables), self.circuit
        if self.shown is not None and len(hidden := leaves[~self.shown[leaves >> 1]]):
            message = f"variable {(hidden[0] >> 1) + 1} was projected away, so the circuit cannot be conditioned on it"
            raise data_error("hidden-variable", message, "condition the formula before compiling it")
        slots = np.arange(circuit.slots, dtype=np.int32)
        slots[FIRST_LEAF + (leaves ^ 1)] = FALSE
        circuit = replace(circuit, left=slots[circuit.left], right=slots[circuit.right], roots=slots[circuit.roots])
        return replace(self, circuit=circuit)

    def count(self) -> Count:
        """The exact count, under the circuit's weights if it has any."""
        task = task_name(self.weights, self.shown)
        if self.weights is None:
            models = exact_count(self.circuit, Budget())
            return Count(models, task, models > 0)
        value = weighted_value(self.circuit, self.weights, leaf_weights(self.weights, self.variables), Budget())
        return Count(value, task, bool(value or self.circuit.wide_values(np.ones((self.circuit.leaves, 1))).mantissa))

    def evaluate_leaves(self, leaves: Array, gradient: bool) -> tuple[Wide, Array]:
        """The counts under the weights `leaves` [2 * variables, batch], and if asked the gradient of their logs."""
        bounded = bool((np.abs(leaves[::2]) + np.abs(leaves[1::2])).max(initial=0) <= 1 + 1e-6)
        return self.circuit.value_and_log_gradient(leaves, bounded, gradient=gradient)

    def counts(self, positive: Any, negative: Any = None, log: bool = False) -> Array:
        """The weighted count for each set of weights, or the natural logarithm of its size, which cannot underflow."""
        values = self.evaluate_leaves(leaf_matrix(positive, negative, self.variables), False)[0]
        return (values.log() if log else values.floats()).reshape(np.shape(positive)[:-1])

    def gradient(self, positive: Any, negative: Any = None) -> tuple[Array, Array]:
        """The derivatives of each count by the weights of the true literals, and by those of the false ones."""
        leaves = leaf_matrix(positive, negative, self.variables)
        gradients = self.circuit.wide_gradient(leaves, np.ones((1, leaves.shape[1])))[1].floats()
        return gradients[::2].T.reshape(np.shape(positive)), gradients[1::2].T.reshape(np.shape(positive))

    def marginals(self, positive: Any = None, negative: Any = None) -> Array:
        """[..., variables]: the share of the count in which each variable is true; NaN for one that is hidden."""
        if positive is None:
            leaves = leaf_weights(self.weights, self.variables).reshape(-1, 1)
        else:
            leaves = Wide.of(leaf_matrix(positive, negative, self.variables))
        values, gradients = self.circuit.wide_gradient(leaves, np.ones((1, leaves.shape[1])))
        if not values.mantissa.all():
            raise _no_models()
        shares = (gradients[::2] * leaves[::2] / values).floats().T
        if self.shown is not None:
            shares[:, ~self.shown] = np.nan
        return shares[0] if positive is None else shares.reshape(np.shape(positive))

    def best(self) -> tuple[list[int], Decimal]:
        """The heaviest model, as literals, and its weight."""
        weight, chosen = self.circuit.best(self._shown_weights())
        if not weight.mantissa:
            raise _no_models()
        return literals_of(np.flatnonzero(chosen)).tolist(), weight.decimal()

    def sample(self, draws: int, seed: int | None = None) -> Array:
        """[draws, shown variables]: models as literals, drawn independently in proportion to their weights."""
        total, chosen = self.circuit.sample(self._shown_weights(), draws, np.random.default_rng(seed))
        if not total.mantissa:
            raise _no_models()
        numbers = np.arange(1, self.variables + 1, dtype=np.int32)
        models = np.where(chosen[:, ::2], numbers, -numbers)
        return models if self.shown is None else models[:, self.shown]

    def _shown_weights(self) -> Wide:
        leaves = leaf_weights(self.weights, self.variables)
        return leaves if self.shown is None else leaves * self.shown.repeat(2)

    def evaluate(
        self, label: Callable[[int], T], plus: Callable[[T, T], T], times: Callable[[T, T], T], zero: T, one: T
    ) -> T:
        """The sum over models of the product of `label(literal)`, in any commutative semiring of Python values."""
        labels = [label(literal) for literal in literals_of(np.arange(self.circuit.leaves)).tolist()]
        return fold(self.circuit, labels, plus, times, zero, one)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the circuit for `load`: in c2d's format if the name ends in `.nnf`, else whole, with its weights."""
        save_formula(path, self.circuit, self.weights, self.shown)
