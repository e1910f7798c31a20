"""Turning scores into probabilities, and measuring how well that works."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.errors import data_error
from pecten.rules.grounding import NONE
from pecten.rules.ranking.ranker import Answers, Queries
from pecten.runtime.files import FilePath, atomic_write, suffix_of
from pecten.runtime.jit import Array

CANDIDATES = 10
ASSUMPTION = (
    f"Among the {CANDIDATES} best new candidates of each held-out query, any that is not a held-out triple is taken "
    "to be false. True facts that the graph lacks count as false, so the probabilities err on the low side."
)
_BINS, _POINTS = 10, 100


def outcomes(batches: Sequence[Queries], answers: Sequence[Answers]) -> tuple[Array, Array, Array]:
    """For each of the best candidates: its score, whether it is held out, and its query's entity."""
    parts = []
    for batch, each in zip(batches, answers):
        top = each.top[:, :CANDIDATES]
        columns = (
            each.scores[:, :CANDIDATES],
            batch.is_held_out(top),
            np.broadcast_to(batch.entities[:, None], top.shape),
        )
        parts.append([column[top != NONE] for column in columns])
    scores, truths, entities = map(np.concatenate, zip(*parts))
    return scores, truths, entities


def isotonic(scores: Array, truths: Array) -> Array:
    """Points of a rising curve from score to frequency of truth, by pooling adjacent violators."""
    if not len(scores):
        raise data_error("no-predictions", "the rules predict nothing to calibrate", "give more rules or triples")
    cuts = np.unique(np.quantile(scores, 1 - np.linspace(0, 1, _POINTS + 1)[1:] ** 2))
    bins = np.searchsorted(cuts, scores, "right")
    pools: list[Array] = []
    for pool in np.stack([np.bincount(bins, scores), np.bincount(bins, truths), np.bincount(bins)], 1):
        while pool[2] and pools and pools[-1][1] * pool[2] >= pool[1] * pools[-1][2]:
            pool = pool + pools.pop()
        if pool[2]:
            pools.append(pool)
    sums = np.array(pools).T
    return sums[:2] / sums[2]


@dataclass(frozen=True)
class Reliability:
    """Probabilities against what happened, in bins of equal width. Empty bins are left out."""

    predicted: Array
    observed: Array
    counts: Array

    @staticmethod
    def of(probabilities: Array, truths: Array) -> "Reliability":
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
        used = (counts := np.bincount(bins)) > 0
        predicted, observed = (np.bincount(bins, each)[used] / counts[used] for each in (probabilities, truths))
        return Reliability(predicted, observed, counts[used])

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.abs(self.predicted - self.observed) @ self.counts / max(1, self.counts.sum()))

    def as_dict(self) -> dict[str, Any]:
        bins = zip(self.predicted.tolist(), self.observed.tolist(), self.counts.tolist())
        rows = [{"predicted": p, "observed": o, "candidates": n} for p, o, n in bins]
        return {"calibration_error": self.error, "assumption": ASSUMPTION, "reliability": rows}

    def plot(self, path: FilePath | None = None) -> Any:
        """The reliability diagram as a Matplotlib figure, saved if there is a `path`."""
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise data_error("missing-extra", "plots need Matplotlib", "pip install 'pecten[plot]'") from None
        figure = Figure((5, 6), layout="constrained")
        curve, bars = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        curve.plot([0, 1], [0, 1], "--", color="grey")
        curve.plot(self.predicted, self.observed, "o-")
        curve.set(ylabel="Share that is held out", title=f"Calibration error {self.error:.4f}")
        bars.bar(self.predicted, self.counts, 0.04, log=True)
        bars.set(xlabel="Predicted probability", ylabel="Candidates")
        if path is not None:
            kind = suffix_of(path)[1:] or "png"
            if kind not in figure.canvas.get_supported_filetypes():
                raise data_error("bad-option", f"cannot draw a .{kind} file", "end the name in .png, .svg or .pdf")
            with atomic_write(path) as file:
                figure.savefig(file, format=kind)
        return figure
