"""How many worlds an accuracy needs, and the interval that some hits among them give."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pecten.provenance.base import Effort
from pecten.provenance.estimate.bits import BLOCK
from pecten.runtime.jit import Array

USUAL_EPSILON, EPSILON_WITH_GRADIENTS, USUAL_DELTA = 0.01, 0.02, 0.01
USUAL_WORK, WORK_WITH_GRADIENTS = 32_768, 320  # For each world.
MARGIN = 0.7  # The interval is an approximation, so it aims at this share of the misses that are allowed.
FEW_HITS = 50


class Accuracy(NamedTuple):
    worlds: int
    deviations: float  # How many standard deviations an interval reaches to each side.
    work: int  # What one sample may spend beyond its worlds on a rare event, in edges visited.

    @classmethod
    def of(cls, effort: Effort, differentiable: bool) -> "Accuracy":
        epsilon = effort.epsilon or (EPSILON_WITH_GRADIENTS if differentiable else USUAL_EPSILON)
        deviations = -NormalDist().inv_cdf(MARGIN * (effort.delta or USUAL_DELTA) / 2)
        worlds = BLOCK * math.ceil((deviations / (2 * epsilon)) ** 2 / BLOCK)
        return cls(worlds, deviations, worlds * (WORK_WITH_GRADIENTS if differentiable else USUAL_WORK))

    def interval(self, hits: Array, worlds: Array) -> Array:
        """A last axis of (lower, upper). It is (0, 1) where there are no worlds."""
        worlds = np.broadcast_to(worlds, hits.shape)
        return np.stack([self._lower(hits, worlds), 1 - self._lower(worlds - hits, worlds)], axis=-1)

    def _lower(self, hits: Array, worlds: Array) -> Array:
        """Wilson's bound with a continuity correction. For a few hits that is too high, and Poisson's stands in."""
        z, k, n = self.deviations, np.maximum(hits, 1), np.maximum(worlds, 1)
        wilson = (k - 0.5 + z * z / 2 - z * np.sqrt((k - 0.5) * (n - k + 0.5) / n + z * z / 4)) / (n + z * z)
        poisson = k * np.maximum(1 - 1 / (9 * k) - z / (3 * np.sqrt(k)), 0) ** 3 / n
        return np.where(hits > 0, np.where(k < FEW_HITS, np.minimum(wilson, poisson), wilson), 0.0)
