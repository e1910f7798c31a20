"""Estimates of a formula's count: by sampling for a DNF, and by hashing for a CNF."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from pecten.counting.approximate.hashing import hashed_count
from pecten.counting.approximate.karp_luby import check_tolerance, karp_luby
from pecten.counting.budget import Budget
from pecten.counting.circuit.wide import DECIMALS, Wide
from pecten.counting.cnf.clauses import Clauses
from pecten.counting.cnf.compiler import is_satisfiable
from pecten.counting.result import Count
from pecten.counting.weights import Weights, leaves_of
from pecten.errors import data_error

if TYPE_CHECKING:
    from pecten.counting.formula import Formula


def estimate(formula: "Formula", epsilon: float | None, delta: float, seed: int | None, budget: Budget) -> Count:
    if epsilon is None:
        epsilon = 0.05 if formula.is_dnf else 0.8
    check_tolerance(epsilon, delta)
    counted = formula.counted
    weights = {literal: w for literal, w in (formula.weights or {}).items() if counted[abs(literal) - 1]}
    if any(weight < 0 for weight in weights.values()):
        message = "negative weights can cancel, so no estimate has a bounded relative error"
        raise data_error("negative-weight", message, "count exactly")
    method = _sampled if formula.is_dnf else _hashed
    with localcontext(DECIMALS):
        value, satisfiable = method(formula, weights, epsilon, delta, np.random.default_rng(seed), budget)
    return Count(value if formula.weights is not None else round(value), formula.task, satisfiable, (epsilon, delta))


def _sampled(
    formula: "Formula", weights: Weights, epsilon: float, delta: float, random: np.random.Generator, budget: Budget
) -> tuple[Decimal, bool]:
    variables, starts, literals = formula.shown_terms()
    totals = {variable: weights[variable] + weights[-variable] for variable in weights if variable > 0}
    scale = math.prod(totals.values(), start=Decimal(2) ** (int(formula.counted.sum()) - len(totals)))
    if not scale:
        return scale, len(starts) > 1
    chances = Wide.of(np.full(2 * variables, 0.5))
    given = Wide.of_decimals([weight / totals[abs(literal)] for literal, weight in weights.items()])
    places = leaves_of(weights, variables)
    chances.mantissa[places], chances.exponent[places] = given.mantissa, given.exponent
    share = karp_luby(starts, literals, np.arange(0, 2 * variables + 1, 2), chances, epsilon, delta, random, budget)
    return scale * share.decimal(), len(starts) > 1


def _hashed(
    formula: "Formula", weights: Weights, epsilon: float, delta: float, random: np.random.Generator, budget: Budget
) -> tuple[Decimal, bool]:
    """A weighted variable gets new ones that multiply its two cases by whole numbers in the ratio of its weights."""
    uneven = [variable for variable in weights if variable > 0 and weights[variable] != weights[-variable]]
    rounding = epsilon / 20 if uneven else 0
    scale = math.prod((w for v, w in weights.items() if v > 0 and w == weights[-v]), start=Decimal(1))
    variables, extra = formula.variables, []
    for variable in uneven:
        light, heavy = sorted((variable, -variable), key=weights.__getitem__)
        ratio = _rounded(Fraction(weights[light] / weights[heavy]), math.log1p(rounding) / (2 * len(uneven)))
        bits = range(variables + 1, variables + 1 + (ratio.denominator - 1).bit_length())
        extra += _below(ratio.numerator, bits, light) + _below(ratio.denominator, bits, heavy)
        variables, scale = variables + len(bits), scale * weights[heavy] / ratio.denominator
    own, more = formula.rows, formula.cnf(extra, variables).rows
    starts = np.concatenate([own.starts, more.starts[1:] + len(own.literals)])
    clauses = Clauses(variables, starts, np.concatenate([own.literals, more.literals]))
    shown = np.concatenate([formula.counted, np.ones(variables - formula.variables, np.bool_)])
    cell, halvings = hashed_count(clauses, shown, (1 + epsilon) / (1 + rounding) - 1, delta, random, budget)
    return scale * cell * Decimal(2) ** halvings, cell > 0 or (bool(uneven) and is_satisfiable(own, budget))


def _rounded(ratio: Fraction, error: float) -> Fraction:
    limit = 2
    while abs(ratio.limit_denominator(limit) - ratio) > ratio * Fraction(error):
        limit <<= 1 + limit.bit_length() // 8
    return ratio.limit_denominator(limit)


def _below(bound: int, bits: range, condition: int) -> list[list[int]]:
    """Clauses saying that if `condition` holds, the number with these bits (lowest first) is below `bound`."""
    if not bound:
        return [[-condition]]
    ones = [-bit for place, bit in enumerate(bits) if (bound - 1) >> place & 1]
    zeros = [bit for place, bit in enumerate(bits) if not (bound - 1) >> place & 1]
    return [[-condition, -bit, *(one for one in ones if -one > bit)] for bit in zeros]
