"""The one circuit format: sums of binary products over a vector of weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.counting.circuit import passes as sweeps
from pecten.counting.circuit.numbers import LANES
from pecten.counting.circuit.passes import FALSE, FIRST_LEAF, TRUE, WideMatrix
from pecten.counting.circuit.wide import Wide
from pecten.errors import data_error
from pecten.runtime.jit import Array
from pecten.runtime.threads import NEVER_STOP, in_threads, split, thread_count

__all__ = ["FALSE", "FIRST_LEAF", "TRUE", "Circuit"]

# In edges times passes over them.
THREADED_WORK = 200_000
BRIEF_WORK = 50_000_000
NONE_FIXED = np.zeros(0)
# Where no slot and no adjoint exceeds 1, whatever underflows is negligible beside a value above this.
SAFELY_ABOVE_ZERO = 1e-250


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

    def values(self, weights: Array, fixed: Array = NONE_FIXED) -> Array:
        """The roots' values [roots, batch] under `weights` [leaves, batch], in float64.

        The last leaves may instead be `fixed`: one weight each for the whole batch, and no gradient.
        """
        return self._sweep(np.ascontiguousarray(weights, np.float64), None, fixed)[0]

    def gradient(self, weights: Array, seeds: Array, fixed: Array = NONE_FIXED) -> tuple[Array, Array]:
        """The roots' values, and the gradient [leaves, batch] of their sum weighted by `seeds` [roots, batch]."""
        return self._sweep(np.ascontiguousarray(weights, np.float64), np.ascontiguousarray(seeds, np.float64), fixed)

    def wide_values(self, weights: Array | Wide, fixed: Array = NONE_FIXED) -> Wide:
        """`values` without underflow or overflow."""
        return self._wide_sweep(weights, None, False, fixed)[0]

    def wide_gradient(self, weights: Array | Wide, seeds: Array | Wide, fixed: Array = NONE_FIXED) -> tuple[Wide, Wide]:
        """`gradient` without underflow or overflow. Seeds divided by the values give the gradient of logarithms."""
        values, gradient = self._wide_sweep(weights, seeds, False, fixed)
        return values, Wide.of(*gradient)

    def logs(self, weights: Array, seeds: Array | None = None) -> tuple[Array, Array]:
        """The roots' logarithms, which never underflow, and with `seeds` the gradient of their weighted sum."""
        values, gradient = self._wide_sweep(weights, seeds, True, NONE_FIXED)
        return np.where(values.mantissa > 0, values.log(), -np.inf), gradient.mantissas

    def value_and_log_gradient(
        self, weights: Array, bounded: bool, fixed: Array = NONE_FIXED, gradient: bool = True
    ) -> tuple[Wide, Array]:
        """The only root's values [batch], and if asked the gradient [leaves, batch] of their logarithms (0 at 0).

        `bounded` promises that no slot or adjoint exceeds 1. Wide numbers then redo only the samples that need them.
        """
        ones = np.ones((1, weights.shape[1]))
        if not bounded:
            if not gradient:
                return self.wide_values(weights, fixed)[0], ones
            wide, by_leaves = self._wide_sweep(weights, ones, True, fixed)
            return wide[0], by_leaves.mantissas
        values, gradients = self.gradient(weights, ones, fixed) if gradient else (self.values(weights, fixed), ones)
        result, unsafe = Wide.of(values[0]), np.abs(values[0]) < SAFELY_ABOVE_ZERO
        gradients /= np.where(unsafe, 1, values[0])
        if unsafe.any():
            again, gradients[:, unsafe] = self.value_and_log_gradient(weights[:, unsafe], False, fixed, gradient)
            result.mantissa[unsafe], result.exponent[unsafe] = again.mantissa, again.exponent
        return result, gradients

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
        wide = Wide.of(weights).reshape(self.leaves)
        if (wide.mantissa < 0).any():
            raise data_error("negative-weight", "best models and samples need weights that are not negative")
        values = WideMatrix(np.zeros(self.slots), np.zeros(self.slots, np.int64))
        leaves, chosen = slice(FIRST_LEAF, FIRST_LEAF + self.leaves), np.zeros((draws, self.leaves), np.bool_)
        values.mantissas[TRUE], values.mantissas[leaves], values.exponents[leaves] = 1.0, wide.mantissa, wide.exponent
        structure = (self.starts, self.left, self.right, int(self.roots[root]))
        at_once = max(8, BRIEF_WORK // (2 * (self.edges + self.slots)))  # Ctrl-C is noticed between the calls.
        for first in range(0, max(draws, 1), at_once):
            sweeps.choose(*structure, values, best, chosen[first : first + at_once], random)
        return Wide.of(values.mantissas[self.roots[root]], values.exponents[self.roots[root]]), chosen

    def _sweep(
        self, weights: Array, seeds: Array | None, fixed: Array, by_fixed: list[Array] | None = None
    ) -> tuple[Array, Array]:
        """Each thread adds to `by_fixed` the gradient by the fixed leaves, summed over its samples."""
        leaves, batch = weights.shape
        lanes, slots = self._lanes(weights, seeds, fixed), self.slots
        row = () if lanes == 1 else (LANES,)
        results = np.empty((len(self.roots), batch))
        gradient = results if seeds is None else np.empty((leaves, batch))

        def work(tiles: range, stop: Array) -> None:
            adjoints = np.empty((0 if seeds is None else slots, *row))
            sweeps.sweep(
                *(self.starts, self.left, self.right, self.roots),
                *(weights, fixed, results if seeds is None else seeds, results, gradient),
                *(np.empty((slots, *row)), adjoints),
                *(tiles.start * lanes, min(batch, tiles.stop * lanes), stop),
            )
            if by_fixed is not None and seeds is not None:
                by_fixed.append(_lane_sums(adjoints[FIRST_LEAF + leaves : FIRST_LEAF + self.leaves]))

        self._share_out(work, -(-batch // lanes))
        return results, gradient

    def _wide_sweep(
        self,
        weights: Array | Wide,
        seeds: Array | Wide | None,
        of_logarithms: bool,
        fixed: Array,
        by_fixed: list[Array] | None = None,
    ) -> tuple[Wide, WideMatrix]:
        """As `_sweep`. The gradient of logarithms is in plain floats, and so is that by the fixed leaves."""
        leaves, batch = weights.shape
        lanes, slots = self._lanes(weights, seeds, fixed), self.slots
        row = () if lanes == 1 else (LANES,)
        results = _empty_matrix(len(self.roots), batch, is_wide=True)
        gradient = results if seeds is None else _empty_matrix(leaves, batch, is_wide=not of_logarithms)
        given = _as_matrix(weights), fixed, results if seeds is None else _as_matrix(seeds), of_logarithms

        def work(tiles: range, stop: Array) -> None:
            values, adjoints = np.empty((2, slots, *row)), np.empty((2, 0 if seeds is None else slots, *row))
            sweeps.wide_sweep(
                (self.starts, self.left, self.right, self.roots),
                *(*given, results, gradient, tuple(values), tuple(adjoints)),
                *(tiles.start * lanes, min(batch, tiles.stop * lanes), stop),
            )
            if by_fixed is not None and seeds is not None:
                by_fixed.append(_lane_sums(adjoints[0, FIRST_LEAF + leaves : FIRST_LEAF + self.leaves]))

        self._share_out(work, -(-batch // lanes))
        return Wide.of(*results), gradient

    def _lanes(self, weights: Array | Wide, seeds: Array | Wide | None, fixed: Array) -> int:
        """How many samples a pass takes at once. Kernels trust the shapes, so those are checked here."""
        leaves, batch = weights.shape
        if leaves + len(fixed) != self.leaves or (seeds is not None and seeds.shape != (len(self.roots), batch)):
            raise ValueError(f"this circuit takes {self.leaves} weights and {len(self.roots)} seeds for each sample")
        return 1 if batch == 1 else LANES

    def _share_out(self, work: Callable[[range, Array], None], passes: int) -> None:
        cost = passes * len(self.left)
        if cost < THREADED_WORK:
            work(range(passes), NEVER_STOP)
        else:
            in_threads(work, split(passes, thread_count()), "Evaluating the circuit", brief=cost < BRIEF_WORK)


def _lane_sums(slots: Array) -> Array:
    return np.einsum("ij->i", slots) if slots.ndim == 2 else slots


def _as_matrix(numbers: Array | Wide) -> WideMatrix:
    if isinstance(numbers, Wide):
        return WideMatrix(np.ascontiguousarray(numbers.mantissa), np.ascontiguousarray(numbers.exponent, np.int64))
    return WideMatrix(np.ascontiguousarray(numbers, np.float64), np.empty((0, 0), np.int64))


def _empty_matrix(rows: int, batch: int, is_wide: bool) -> WideMatrix:
    return WideMatrix(np.empty((rows, batch)), np.empty((rows if is_wide else 0, batch), np.int64))
