"""How a rule's counts become a confidence, and how the confidences behind a candidate become its score."""

from dataclasses import dataclass, field

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.models import Calibrator, Reranker
from pecten.rules.options import choose, require
from pecten.rules.table import (
    ANSWERED,
    ASKED,
    CORRECT,
    DANGLING,
    HEAD,
    OWN_CORRECT,
    OWN_PREDICTED,
    PREDICTED,
    REFINED,
    ZERO,
)
from pecten.runtime.jit import Array

AGGREGATIONS = ("odds", "discounted", "max", "max+", "noisy-or", "top-h")
CONFIDENCES = ("standard", "pca")
_DISCOUNTED_RULES = 64
_CERTAINTY = 1 - 1e-12
_LEAST_OWN_SUPPORT = 0.1  # A rule whose support refined rules have all taken still proposes its other candidates.
_FUNCTIONAL_RATE = 0.05  # A label is functional if fewer of its subjects than this have a second value.


def second_value_factor(graph: KnowledgeGraph, label: int) -> float:
    """From near 0 for a label whose subjects never have two values, up to 1 for one that is not functional."""
    return min(1.0, float(graph.second_value_rates[label]) / _FUNCTIONAL_RATE)


@dataclass(frozen=True)
class Scoring:
    """The options of ranking."""

    aggregation: str = "odds"
    h: int = 5  # For top-h.
    discount: float | None = None  # The k-th best rule counts discount ** (k - 1) times: 0.9 for odds, or else 0.8.
    confidence: str = "standard"
    pessimism: float = 5
    dangling_weight: float = 0.1
    zero_weight: float = 0.01

    def __post_init__(self) -> None:
        choose("aggregation", self.aggregation, AGGREGATIONS)
        choose("confidence", self.confidence, CONFIDENCES)
        require("h", self.h, 1, 1_000_000, whole=True)
        require("pessimism", self.pessimism, 0)
        if self.discount is None:
            object.__setattr__(self, "discount", 0.9 if self.aggregation == "odds" else 0.8)
        for name in ("discount", "dangling_weight", "zero_weight"):
            require(name, getattr(self, name), 0, 1)

    def weights(self, confidences: Array) -> Array:
        """What the aggregation adds up: odds, or else -log(1 - confidence), whose sum is noisy-or."""
        confidences = np.minimum(confidences, _CERTAINTY, dtype=np.float64)
        return confidences / (1 - confidences) if self.aggregation == "odds" else -np.log1p(-confidences)

    def scores(self, weights: Array) -> Array:
        """The inverse of `weights`."""
        return weights / (1 + weights) if self.aggregation == "odds" else -np.expm1(-weights)

    def shares(self) -> Array:
        """What a candidate's best rule counts for, then its second best, and so on. The last share repeats."""
        if self.aggregation in ("odds", "discounted"):
            return np.append(float(self.discount or 0) ** np.arange(_DISCOUNTED_RULES), 0.0)
        if self.aggregation == "noisy-or":
            return np.ones(1)
        return np.append(np.ones(self.h if self.aggregation == "top-h" else 1), 0.0)

    def confidences(self, rows: Array, kinds: Array, functional_side: Array) -> Array:
        """For rows of a `RuleTable`. A side is 0 for the rule's variable, or X, and 1 for the head's other argument.

        Where a relation has refined rules, each rule is judged by the predictions that no better one of them makes.
        """
        if self.confidence == "pca":
            values = self.pca(rows, functional_side)
        else:
            values = rows[:, CORRECT] / np.maximum(rows[:, PREDICTED] + self.pessimism, 1)
            shared = np.flatnonzero(rows[:, OWN_PREDICTED])
            shared = shared[np.isin(rows[shared, HEAD] >> 1, rows[kinds == REFINED, HEAD] >> 1)]
            own = rows[shared, OWN_CORRECT] + _LEAST_OWN_SUPPORT * (rows[shared, OWN_CORRECT] == 0)
            values[shared] = own / (rows[shared, OWN_PREDICTED] + self.pessimism)
        return values * np.where(kinds == DANGLING, self.dangling_weight, np.where(kinds == ZERO, self.zero_weight, 1))

    def pca(self, rows: Array, sides: Array, fallback: Array | float = 0.0, discount: Array | int = 0) -> Array:
        """Confidence among the predictions whose argument on that side has some fact of the head's relation."""
        asked, answered = (np.where(sides, rows[:, at + 1], rows[:, at]) for at in (ASKED, ANSWERED))
        return np.where(answered > discount, (answered - discount) / np.maximum(asked + self.pessimism, 1), fallback)


@dataclass(frozen=True)
class Fitted:
    """What `fit`, `calibrate` and `tune` learn."""

    scoring: Scoring = field(default_factory=Scoring)
    choices: dict[int, Scoring] = field(default_factory=dict)  # By the query's label, in place of `scoring`.
    confidences: Array | None = None  # [rules], in place of those from the counts.
    clusters: Array | None = None  # [rules, 2], for tail and head queries. Only the best of a cluster counts.
    reranker: Reranker | None = None
    calibrator: Calibrator | None = None
    # The same two for graphs of other entities, fitted without the rules that have constants.
    inductive_reranker: Reranker | None = None
    inductive_calibrator: Calibrator | None = None
    calibration: Array | None = None  # [2, points]: scores, and their probabilities. Only version 1 stores have it.

    def is_by_rule(self) -> bool:
        """Whether something was fitted to single rules, and so holds for no others."""
        has_offsets = self.reranker is not None and self.reranker.offsets is not None
        return has_offsets or self.confidences is not None or self.clusters is not None

    def is_calibrated(self) -> bool:
        """Whether the scores are probabilities."""
        return self.calibrator is not None or self.calibration is not None

    def parts(self, with_confidences: bool = True) -> str:
        """What was learned, in words; empty if nothing was."""
        is_there = {
            "their tuned weights": with_confidences and self.confidences is not None,
            "their fitted model": self.reranker is not None or self.clusters is not None or bool(self.choices),
            "their calibration": self.is_calibrated(),
        }
        return " and ".join(name for name in is_there if is_there[name])
