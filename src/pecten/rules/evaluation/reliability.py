"""How well scores agree with what turns out to be true."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.errors import data_error
from pecten.runtime.files import FilePath, atomic_write, suffix_of
from pecten.runtime.jit import Array

CANDIDATES = 10
ASSUMPTION = (
    f"Among the {CANDIDATES} best new candidates for any entity and relation, any that is not a held-out triple is "
    "taken to be false. True facts that the graph lacks count as false, so the probabilities err on the low side."
)
_BINS = 10


@dataclass(frozen=True)
class Reliability:
    """Probabilities against what happened, in bins of equal width. Empty bins are left out."""

    predicted: Array
    observed: Array
    counts: Array

    @staticmethod
    def of(probabilities: Array, truths: Array, weights: Array) -> "Reliability":
        """From each candidate's probability, its truth, and the number of candidates that it stands for."""
        bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
        counts = np.bincount(bins, weights)
        used = counts > 0
        predicted, observed = (
            np.bincount(bins, weights * each)[used] / counts[used] for each in (probabilities, truths)
        )
        return Reliability(predicted, observed, counts[used].round().astype(int))

    def _error_from(self, least: float) -> float:
        counts = self.counts * (self.predicted >= least)
        return float(np.abs(self.predicted - self.observed) @ counts / max(1, counts.sum()))

    @property
    def error(self) -> float:
        """The expected calibration error. Most candidates have next to no chance, which makes it small."""
        return self._error_from(0)

    @property
    def likely_error(self) -> float:
        """The expected calibration error of the candidates whose probability is at least 0.1."""
        return self._error_from(1 / _BINS)

    def as_dict(self) -> dict[str, Any]:
        """Both errors, the assumption behind them, and the bins."""
        bins = zip(self.predicted.tolist(), self.observed.tolist(), self.counts.tolist())
        rows = [{"predicted": p, "observed": o, "candidates": n} for p, o, n in bins]
        errors = {"calibration_error": self.error, "calibration_error_of_likely": self.likely_error}
        return {**errors, "assumption": ASSUMPTION, "reliability": rows}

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
