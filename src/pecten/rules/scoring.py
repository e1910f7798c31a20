"""How a rule's counts become a confidence, and how the confidences behind a candidate become its score."""

from dataclasses import dataclass, field

import numpy as np

from pecten.rules.options import choose, require
from pecten.rules.table import ANSWERED, ASKED, CORRECT, DANGLING, PREDICTED, ZERO
from pecten.runtime.jit import Array

AGGREGATIONS = ("discounted", "max", "max+", "noisy-or", "top-h")
CONFIDENCES = ("standard", "pca")
_DISCOUNTED_RULES = 64


@dataclass(frozen=True)
class Scoring:
    """The options of ranking."""

    aggregation: str = "discounted"
    h: int = 5  # For top-h.
    discount: float = 0.8  # For discounted: a candidate's k-th best rule counts discount ** (k - 1) times.
    confidence: str = "standard"
    pessimism: float = 5
    dangling_weight: float = 0.1
    zero_weight: float = 0.01

    def __post_init__(self) -> None:
        choose("aggregation", self.aggregation, AGGREGATIONS)
        choose("confidence", self.confidence, CONFIDENCES)
        require("h", self.h, 1, 1_000_000, whole=True)
        require("pessimism", self.pessimism, 0)
        for name in ("discount", "dangling_weight", "zero_weight"):
            require(name, getattr(self, name), 0, 1)

    def shares(self) -> Array:
        """What a candidate's best rule counts for, then its second best, and so on. The last share repeats."""
        if self.aggregation == "discounted":
            return np.append(float(self.discount) ** np.arange(_DISCOUNTED_RULES), 0.0)
        if self.aggregation == "noisy-or":
            return np.ones(1)
        return np.append(np.ones(self.h if self.aggregation == "top-h" else 1), 0.0)

    def confidences(self, rows: Array, kinds: Array, functional_side: Array) -> Array:
        """For rows of a `Table`. A side is 0 for the rule's variable, or X, and 1 for the head's other argument."""
        values = rows[:, CORRECT] / np.maximum(rows[:, PREDICTED] + self.pessimism, 1)
        if self.confidence == "pca":
            values = self.pca(rows, functional_side)
        return values * np.where(kinds == DANGLING, self.dangling_weight, np.where(kinds == ZERO, self.zero_weight, 1))

    def pca(self, rows: Array, sides: Array, fallback: Array | float = 0.0) -> Array:
        """Confidence among the predictions whose argument on that side has some fact of the head's relation."""
        asked, answered = (np.where(sides, rows[:, at + 1], rows[:, at]) for at in (ASKED, ANSWERED))
        return np.where(answered > 0, answered / np.maximum(asked + self.pessimism, 1), fallback)


@dataclass(frozen=True)
class Fitted:
    """What `fit`, `calibrate` and `tune` learn."""

    choices: dict[int, Scoring] = field(default_factory=dict)  # By the query's label.
    confidences: Array | None = None  # [rules], in place of those from the counts.
    clusters: Array | None = None  # [rules, 2], for tail and head queries. Only the best of a cluster counts.
    parameters: Array | None = None  # [labels + 1, ...] of the learned ranker; the last row is for other relations.
    offsets: Array | None = None  # [rules, 2], by side: added to the logarithm of a learned weight.
    calibration: Array | None = None  # [2, points]: scores, and their probabilities.

    def parts(self, with_confidences: bool = True) -> str:
        """What was learned, in words; empty if nothing was."""
        is_there = {
            "their tuned weights": with_confidences and self.confidences is not None,
            "their fitted model": self.parameters is not None or self.clusters is not None or bool(self.choices),
            "their calibration": self.calibration is not None,
        }
        return " and ".join(name for name in is_there if is_there[name])
