"""Filtered ranks, and the means that are reported from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pecten.rules.options import choose
from pecten.runtime.jit import Array

TIES = ("expected", "best", "worst", "mean")
HITS = (1, 3, 10)


def reciprocal_ranks(better: Array, tied: Array, ties: str = "expected") -> Array:
    """For answers that have `better` candidates above them and share their score with `tied`, themselves included."""
    if ties != "expected":
        return 1 / _rank(better, tied, ties)
    above, last = better.astype(np.int64), (better + tied).astype(np.int64)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, last.max(initial=0) + 1))])
    return (harmonic[last] - harmonic[above]) / tied


def hits_at(k: int, better: Array, tied: Array, ties: str = "expected") -> Array:
    """Whether each such answer ranks among the first `k`, or its chance of that."""
    return np.clip(k - better, 0, tied) / tied if ties == "expected" else _rank(better, tied, ties) <= k


def _rank(better: Array, tied: Array, ties: str) -> Array:
    return better + {"best": 1, "worst": tied, "mean": (tied + 1) / 2}[ties]


@dataclass(frozen=True)
class RankingMetrics:
    """The ranks of the test triples. `evaluation["mrr"]` and `evaluation["hits@10"]` read `as_dict`."""

    better: Array  # [triples, 2]: for the tail query, then the head query.
    tied: Array
    relation_numbers: Array
    relations: Sequence[str]
    ties: str = "expected"
    notes: dict[str, Any] = field(default_factory=dict)
    reliability: Any = None  # A `Reliability`, if the rules are calibrated.
    baseline: "RankingMetrics | None" = None  # Of ranking by frequency alone.

    def __post_init__(self) -> None:
        choose("tie policy", self.ties, TIES)

    def _values(self) -> dict[str, Array]:
        hits = {f"hits@{k}": hits_at(k, self.better, self.tied, self.ties) for k in HITS}
        return {"mrr": reciprocal_ranks(self.better, self.tied, self.ties), **hits}

    @property
    def mrr(self) -> float:
        """The mean reciprocal rank."""
        return float(reciprocal_ranks(self.better, self.tied, self.ties).mean())

    def hits(self, k: int) -> float:
        """The share of answers that rank among the first `k`."""
        return float(hits_at(k, self.better, self.tied, self.ties).mean())

    def _means(self, side: int | slice = slice(None)) -> dict[str, float]:
        means = {name: float(values[:, side].mean()) for name, values in self._values().items()}
        return means | {"triples": len(self.better)}

    def by_side(self) -> dict[str, dict[str, float]]:
        """The figures of the queries that ask for the tail, and of those that ask for the head."""
        return {"tail": self._means(0), "head": self._means(1)}

    def by_relation(self) -> dict[str, dict[str, float]]:
        """The figures of each relation that has test triples."""
        counts = np.bincount(self.relation_numbers)
        sums = {name: np.bincount(self.relation_numbers, values.mean(1)) for name, values in self._values().items()}
        return {
            self.relations[r]: {name: float(total[r] / counts[r]) for name, total in sums.items()}
            | {"triples": int(counts[r])}
            for r in np.flatnonzero(counts).tolist()
        }

    def as_dict(self) -> dict[str, Any]:
        """All the figures, ready for JSON."""
        baseline = {"frequency_baseline": self.baseline._means()} if self.baseline else {}
        calibration = self.reliability.as_dict() if self.reliability else {}
        return {**self._means(), "ties": self.ties, "by_side": self.by_side(), **baseline, **self.notes, **calibration}

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def __repr__(self) -> str:
        return "  ".join(f"{name} {values.mean():.4f}" for name, values in self._values().items())
