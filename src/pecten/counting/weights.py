"""Users' literals and weights, checked, and laid out as a circuit's leaves: x1, ¬x1, x2, ¬x2, and so on."""

import decimal
import numbers
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from pecten.counting.circuit.wide import DECIMALS, Wide
from pecten.errors import data_error
from pecten.runtime.jit import Array

MOST_VARIABLES = 20_000_000
MOST_EXPONENT = 1_000_000

# Both literals of each variable that has a weight, by their signed numbers.
Weights: TypeAlias = dict[int, Decimal]


def leaves_of(literals: Iterable[int], variables: int) -> Array:
    given = np.asarray(literals if isinstance(literals, np.ndarray) else list(literals))
    if given.size and (given.dtype.kind not in "iu" or given.ndim != 1):
        raise data_error(
            "bad-literal", "literals must be whole numbers", "write 3 for a variable and -3 for its negation"
        )
    if len(wrong := given[(given == 0) | (given > variables) | (given < -variables)]):
        message = f"{wrong[0]} is not a literal of a formula with {variables:,} variables"
        raise data_error("bad-literal", message, "variables are numbered from 1, and a minus sign negates one")
    given = given.astype(np.int64)
    return (2 * np.abs(given) - 2 + (given < 0)).astype(np.int32)


def literals_of(leaves: Array) -> Array:
    return ((leaves >> 1) + 1) * (1 - 2 * (leaves & 1))


def as_weight(value: Any) -> Decimal | None:
    """A number, or its text as a decimal or as `a/b`. None if it is neither, or has an absurd exponent."""
    try:
        above, slash, below = str(value).partition("/")
        weight = DECIMALS.divide(Decimal(above), Decimal(below)) if slash else Decimal(above)
    except decimal.DecimalException:
        return None
    return weight if weight.is_finite() and abs(weight.adjusted()) <= MOST_EXPONENT else None


def completed(weights: Weights) -> Weights:
    """Where one literal of a variable has the weight w, the other gets 1 - w."""
    return {-literal: DECIMALS.subtract(1, w) for literal, w in weights.items() if -literal not in weights} | weights


def checked_weights(given: Mapping[int, Any], variables: int) -> Weights:
    if not isinstance(given, Mapping):
        raise data_error("bad-weight", "weights must map literals to numbers", "for example {1: 0.3, -1: 0.7}")
    leaves_of(given, variables)
    weights = {}
    for literal, value in given.items():
        weight = as_weight(value if isinstance(value, str | Decimal | numbers.Rational) else float(value))
        if weight is None:
            raise data_error("bad-weight", f"the weight of literal {literal} is {value!r}, not a finite number")
        weights[int(literal)] = weight
    return completed(weights)


def leaf_weights(weights: Weights | None, variables: int) -> Wide:
    """A weight for every leaf; 1 where none is given."""
    leaves = Wide.of(np.ones(2 * variables))
    if weights:
        places, given = leaves_of(weights, variables), Wide.of_decimals(list(weights.values()))
        leaves.mantissa[places], leaves.exponent[places] = given.mantissa, given.exponent
    return leaves


def leaf_matrix(positive: Any, negative: Any, variables: int) -> Array:
    """[leaves, batch] from the weights [..., variables] of the two kinds of literal. None stands for the rest."""
    positive = np.asarray(positive, np.float64)
    negative = 1 - positive if negative is None else np.asarray(negative, np.float64)
    if positive.shape[-1:] != (variables,) or negative.shape != positive.shape:
        shapes = " and ".join(map(str, dict.fromkeys([positive.shape, negative.shape])))
        raise data_error("bad-shape", f"expected weights of one shape (..., {variables}), but got {shapes}")
    batch = int(np.prod(positive.shape[:-1]))
    matrix = np.empty((2 * variables, batch))
    matrix[::2], matrix[1::2] = positive.reshape(batch, variables).T, negative.reshape(batch, variables).T
    if not np.isfinite(matrix).all():
        raise data_error("bad-weight", "a weight is NaN or infinite")
    return matrix
