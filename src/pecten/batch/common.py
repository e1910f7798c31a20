"""A kept graph whose common inputs are held once, and not once for each sample.

The common inputs are those without a batch axis, the stored tensor tags, and the context's own probabilities.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pecten.batch.grounded import Grounded
from pecten.provenance.arrays import pulled
from pecten.provenance.base import FIXED, Draws, Evaluation
from pecten.provenance.exact.common import Binder, CommonWeights, binder_of
from pecten.runtime.jit import Array

FEW_COPIES = 10_000  # Of common weights, in a batch. Making fewer costs less than keeping them apart.


class CommonGrounded(Grounded):
    """The batch has one row of weights: a weight for every input, and then each sample's own in turn."""

    def __init__(self, whole: Grounded, is_batched: Sequence[bool], binder: Binder) -> None:
        vars(self).update(vars(whole))
        self._whole, self._binder = whole, binder
        self._own: dict[int, slice] = {}  # For each feed with a batch axis, its columns among a sample's own.
        self._width = 0
        for number in sorted(np.flatnonzero(is_batched).tolist(), key=lambda each: _first(whole, each)):
            self._own[number] = slice(self._width, self._width + self.feeds[number].size)
            self._width += self.feeds[number].size

    @classmethod
    def of(cls, whole: Grounded, is_batched: Sequence[bool]) -> "CommonGrounded | None":
        """`is_batched` marks the call's vectors that have a batch axis. None if the evaluator needs the copies."""
        if any(feed.mapped and feed.mapped.mapping.prunes for feed in whole.feeds):
            return None
        is_common = np.ones(len(whole.inputs), np.bool_)
        for feed, has_axis in zip(whole.feeds, is_batched):
            is_common[feed.variables] = not has_axis
        binder = binder_of(whole.prepared.evaluator, is_common)
        return None if binder is None else cls(whole, is_batched, binder)

    def _split(self, row: Array) -> tuple[Array, Array]:
        """Views of the common part, as [1, inputs], and of the samples' own, as [samples, width]."""
        return row[:, : len(self.inputs)], row[0, len(self.inputs) :].reshape(-1, self._width)

    def weights(self, vectors: Iterable[Array]) -> Array:
        vectors = list(vectors)
        samples = len(vectors[next(iter(self._own))])
        row = np.empty((1, len(self.inputs) + samples * self._width))
        common, own = self._split(row)
        for number, (feed, vector) in enumerate(zip(self.feeds, vectors)):
            if feed.mapped and number in self._own:
                feed.mapped.fill(vector.reshape(samples, feed.size), own, self._own[number].start)
            if feed.mapped:
                vectors[number] = vector[:1] if number in self._own else vector[None]
        common[:] = self._whole.weights(vectors)
        return row

    def evaluate(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        common, own = self._split(weights)
        by_common = np.zeros(len(self.inputs))
        found = self._binder(CommonWeights(common[0], by_common))(own, gradient, log, draws)

        def backward(seeds: Array) -> Array:
            by_common[:] = 0
            by_own = pulled(found, seeds)
            return np.append(by_common, by_own)[None]

        return replace(found, backward=backward if gradient else None)

    def shares(self, gradients: Array) -> list[Array]:
        common, own = self._split(gradients)
        shares = enumerate(self._whole.shares(common))
        return [own[:, self._own[number]] if number in self._own else share for number, share in shares]

    def shifted(self, weights: Array, offsets: Sequence[Array]) -> Array:
        moved = weights.copy()
        common, own = self._split(moved)
        for number, (feed, offset) in enumerate(zip(self.feeds, offsets)):
            target, columns = (own, self._own[number]) if number in self._own else (common, feed.variables)
            target[:, columns] += offset.reshape(-1, feed.size)
        return moved


def _first(grounded: Grounded, feed: int) -> int:
    variables = grounded.feeds[feed].variables
    assert isinstance(variables, slice)
    return int(variables.start)
