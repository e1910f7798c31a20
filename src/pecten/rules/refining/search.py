"""Choosing the conditions for one chain, by sequential covering with FOIL's gain.

A condition is added only if it beats the rule so far beyond chance, by two tests that each allow for the number of
conditions that were tried. A G-test takes the pairs as independent. They are not, since one entity stands in many, so
a score test that takes each entity as one observation must agree.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pecten.rules import conditions as cond
from pecten.rules.grounding import NONE
from pecten.rules.refining.pairs import PESSIMISM, PairSample
from pecten.runtime.jit import Array, lean_kernel

SIGNIFICANCE = 0.005
_REFINEMENTS_PER_CHAIN = 3
LEAST_ODDS_RATIO = 1.3
_NEGATION_PREFERENCE = 0.98
_TRIES = 3  # Of the conditions with the best gain, so many are tested.


class CoveringRule(NamedTuple):
    """A chain's conditions, the rows that meet them, and those of the rows that no earlier refinement covers."""

    conditions: Array
    rows: Array
    own_rows: Array


@lean_kernel
def _tally(is_met: Array, strata: Array, rows: Array, out: Array) -> None:
    """Add up in `out[stratum]` how many of the `rows` meet each condition."""
    for row in rows:
        counts, met = out[strata[row]], is_met[row]
        for column in range(len(met)):
            counts[column] += met[column]


def readability(chains: Array, label: int) -> Array:
    """A factor for each row of labels. Of rules that are about as good, people want the short one without recursion."""
    return 0.97 ** (chains != NONE).sum(-1) * 0.93 ** (chains >> 1 == label >> 1).sum(-1)


def _log_likelihood(right: float, total: float) -> float:
    return sum(count * math.log(count / total) for count in (right, total - right) if count)


@dataclass(frozen=True)
class ConditionSearch:
    """The sample of one relation, with a column of `is_met` for each of `conditions`, and a last that always holds."""

    sample: PairSample
    conditions: Array
    is_met: Array
    strata: Array  # 0 for a true pair, 1 for a false one whose x has a fact of the relation, and 2 for the others.
    preferences: Array  # For each literal, a factor of its gain.
    min_support: int

    @staticmethod
    def of(sample: PairSample, blocks: list[tuple[Array, Array]], label: int, min_support: int) -> "ConditionSearch":
        """From blocks of conditions, each with its columns, for rules whose head is `label`."""
        strata = np.where(sample.pairs.is_true, 0, 1).astype(np.uint8)
        strata[sample.asked :] = 2
        conditions, columns = zip(*blocks)
        is_met = np.hstack([*columns, np.ones((len(strata), 1), bool)]).view(np.uint8)
        every = np.concatenate(conditions)
        preferences = np.outer(readability(every[:, cond.CHAIN :], label), [1, _NEGATION_PREFERENCE]).ravel()
        return ConditionSearch(sample, every, is_met, strata, preferences, min_support)

    def refinements(self, rows: Array) -> tuple[list[CoveringRule], Array]:
        """The refinements of the chain that predicts `rows`, and the rows that none of them covers."""
        found, left = list[CoveringRule](), rows
        while len(found) < _REFINEMENTS_PER_CHAIN:
            literals, covered = list[int](), left
            while len(literals) < cond.MAX_CONDITIONS and (literal := self._best_literal(covered)) is not None:
                literals.append(literal)
                covered = covered[self._holds(literal, covered)]
            if not literals:
                break
            literals = self._without_idle(literals, left, len(covered))
            conditions = self.conditions[[literal >> 1 for literal in literals]]
            conditions[:, cond.NEGATED] = [literal & 1 for literal in literals]
            found.append(CoveringRule(conditions, self._meeting(literals, rows), covered))
            left = np.delete(left, np.searchsorted(left, covered))
        return found, left

    def _holds(self, literal: int, rows: Array) -> Array:
        """Literal 2c is condition c, and 2c + 1 its negation."""
        return self.is_met[rows, literal >> 1] != literal & 1

    def _meeting(self, literals: list[int], rows: Array) -> Array:
        for literal in literals:
            rows = rows[self._holds(literal, rows)]
        return rows

    def _without_idle(self, literals: list[int], rows: Array, covered: int) -> list[int]:
        """Drop each literal that later ones have made idle, as "at least 3" does to "at least 2"."""
        for literal in literals[:-1]:
            others = [each for each in literals if each != literal]
            if len(self._meeting(others, rows)) == covered:
                literals = others
        return literals

    def _best_literal(self, rows: Array) -> int | None:
        met = np.zeros((3, self.is_met.shape[1]), np.int32)
        _tally(self.is_met, self.strata, rows, met)
        counts = np.stack([met, met[:, -1:] - met], 2).reshape(3, -1)  # By literal. The last but one holds everywhere.
        right, weight = counts[0], self.sample.other_weight
        odds = (right + 1e-9) / (counts[1] + weight * counts[2] + PESSIMISM + max(0, weight - 1))
        confidences = odds / (1 + odds)
        is_better = (right >= self.min_support) & (odds >= LEAST_ODDS_RATIO * odds[-2])
        gains = right * np.log(confidences / confidences[-2]) * is_better
        gains[:-2] *= self.preferences
        bar = NormalDist().inv_cdf(SIGNIFICANCE / len(gains)) ** 2
        totals = counts.sum(0)
        for literal in np.argsort(-gains, kind="stable")[: min(_TRIES, np.count_nonzero(gains))].tolist():
            inside, outside, whole = (_log_likelihood(right[each], totals[each]) for each in (literal, literal ^ 1, -2))
            if 2 * (inside + outside - whole) > bar and self._score_by_entity(literal, rows) > bar:
                return literal
        return None

    def _score_by_entity(self, literal: int, rows: Array) -> float:
        """A squared score statistic with a cluster-robust variance, or 0 if the literal goes with false pairs."""
        is_on_y = self.conditions[literal >> 1, cond.ON] == cond.ON_Y
        is_true, holds = self.sample.pairs.is_true[rows], self._holds(literal, rows)
        products = (is_true - is_true.mean()) * (holds - holds.mean())
        sums = np.bincount(self.sample.ends[int(is_on_y)][1][rows], products)
        return float(max(sums.sum(), 0) ** 2 / (sums @ sums + 1e-12))
