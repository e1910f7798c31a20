"""The one circuit format: sums of binary products over a vector of weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.counting import sweeps
from pecten.counting.numbers import LANES, WIDE_ZERO
from pecten.counting.sweeps import FALSE, FIRST_LEAF, TRUE
from pecten.counting.wide import Wide
from pecten.errors import data_error
from pecten.runtime.jit import Array
from pecten.runtime.threads import NEVER_STOP, in_threads, split, thread_count

__all__ = ["FALSE", "FIRST_LEAF", "TRUE", "Circuit"]

# In edges times passes over them.
THREADED_WORK = 200_000
BRIEF_WORK = 50_000_000


@dataclass(frozen=True, slots=True, eq=False)
class Circuit:
    """A list of slots: FALSE, TRUE, then `leaves` weights, then the nodes, children before parents.

    Node n is slot `FIRST_LEAF + leaves + n`. It is the sum of `left[e] * right[e]` over the edges e in
    `starts[n]:starts[n + 1]`, where `left` and `right` name earlier slots. `roots` names any slots at all.
    Every array is contiguous int32. What a leaf stands for, and smoothing, are the producer's business.
    """

    leaves: int
    starts: Array
    left: Array
    right: Array
    roots: Array

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def edges(self) -> int:
        return len(self.left)

    @property
    def slots(self) -> int:
        return FIRST_LEAF + self.leaves + len(self.starts) - 1

    def with_roots(self, roots: Any) -> "Circuit":
        """A copy with only the nodes that these slots need."""
        starts, left, right = self.starts.copy(), self.left.copy(), self.right.copy()
        roots = np.array(roots, np.int32)
        kept = sweeps.prune(starts, left, right, roots, np.zeros(self.slots, np.int32))
        edges = starts[kept]
        return Circuit(self.leaves, starts[: kept + 1].copy(), left[:edges].copy(), right[:edges].copy(), roots)

    def values(self, weights: Array) -> Array:
        """The roots' values [roots, batch] under `weights` [leaves, batch], in float64."""
        return self._sweep(np.ascontiguousarray(weights, np.float64), None)[0]

    def gradient(self, weights: Array, seeds: Array) -> tuple[Array, Array]:
        """The roots' values, and the gradient [leaves, batch] of their sum weighted by `seeds` [roots, batch]."""
        return self._sweep(np.ascontiguousarray(weights, np.float64), np.ascontiguousarray(seeds, np.float64))

    def wide_values(self, weights: Array | Wide) -> Wide:
        """`values` without underflow or overflow."""
        return Wide.unpack(self._sweep(Wide.of(weights).pack(), None)[0])

    def wide_gradient(self, weights: Array | Wide, seeds: Array | Wide) -> tuple[Wide, Wide]:
        """`gradient` without underflow or overflow. Seeds divided by the values give the gradient of logarithms."""
        values, gradient = self._sweep(Wide.of(weights).pack(), Wide.of(seeds).pack())
        return Wide.unpack(values), Wide.unpack(gradient)

    def best(self, weights: Array | Wide, root: int = 0) -> tuple[Wide, Array]:
        """The heaviest product of a root under `weights` [leaves], none negative: its weight and a mask of leaves."""
        weight, chosen = self._choose(weights, root, True, 1, np.random.default_rng(0))
        return weight, chosen[0]

    def sample(
        self, weights: Array | Wide, draws: int, random: np.random.Generator, root: int = 0
    ) -> tuple[Wide, Array]:
        """A root's value, and masks [draws, leaves] of its products drawn by weight (empty if the value is 0)."""
        return self._choose(weights, root, False, draws, random)

    def _choose(self, weights: Array | Wide, root: int, best: bool, draws: int, random: Any) -> tuple[Wide, Array]:
        packed = Wide.of(weights).pack().reshape(self.leaves)
        if (packed.real < 0).any():
            raise data_error("negative-weight", "best models and samples need weights that are not negative")
        chosen = np.zeros((draws, self.leaves), np.bool_)
        value = sweeps.choose(self.starts, self.left, self.right, int(self.roots[root]), packed, best, chosen, random)
        return Wide.unpack(np.array(value)), chosen

    def _sweep(self, weights: Array, seeds: Array | None) -> tuple[Array, Array]:
        leaves, batch = weights.shape
        kind, slots = weights.dtype, self.slots
        results = np.empty((len(self.roots), batch), kind)
        if leaves != self.leaves or (seeds is not None and seeds.shape != results.shape):
            raise ValueError(f"this circuit takes {self.leaves} weights and {len(self.roots)} seeds for each sample")
        wide = kind.char == "D"
        lanes = 1 if wide or batch == 1 else LANES
        row = () if lanes == 1 else (LANES,)
        gradient = results if seeds is None else np.empty((leaves, batch), kind)

        def work(tiles: range, stop: Array) -> None:
            sweeps.sweep(
                *(self.starts, self.left, self.right, self.roots),
                *(weights, results if seeds is None else seeds, results, gradient),
                *(np.empty((slots, *row), kind), np.empty((0 if seeds is None else slots, *row), kind)),
                *(WIDE_ZERO if wide else 0.0, tiles.start * lanes, min(batch, tiles.stop * lanes), stop),
            )

        tiles = -(-batch // lanes)
        cost = tiles * len(self.left)
        if cost < THREADED_WORK:
            work(range(tiles), NEVER_STOP)
        else:
            in_threads(work, split(tiles, thread_count()), "Evaluating the circuit", brief=cost < BRIEF_WORK)
        return results, gradient
