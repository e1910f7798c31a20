"""An evaluator that is made of several, each for some of the roots."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pecten.provenance.arrays import pulled
from pecten.provenance.base import EXACT, FIXED, Draws, Evaluation, Evaluator
from pecten.provenance.exact.evidence import ImpossibleEvidence
from pecten.runtime.jit import Array, lean_kernel


class Piece(NamedTuple):
    """One evaluator for several copies of a part. Copy c has the weights `variables[c]`, and fills `roots[c]`."""

    evaluator: Evaluator
    roots: Array
    variables: Array | None = None  # None for one copy that takes all the weights.

    def evaluate(self, weights: Array, gradient: bool, log: bool, draws: Draws) -> Evaluation:
        copies = len(self.roots)
        if self.variables is not None:
            weights = weights.take(self.variables.ravel(), axis=1).reshape(
                len(weights) * copies, self.variables.shape[1]
            )
        try:
            return self.evaluator(weights, gradient, log, draws)
        except ImpossibleEvidence as impossible:
            row, copy = divmod(impossible.row, copies)
            raise ImpossibleEvidence(row, int(self.roots[copy, impossible.query])) from None


class Pieces:
    """Its method is that of the least exact piece. With `pairs`, each value is a lower and an upper bound."""

    def __init__(self, pieces: Sequence[Piece], roots: int, pairs: bool = False) -> None:
        """A root that no piece fills is 0."""
        self.pieces, self.roots, self._pairs = pieces, roots, pairs

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        shape = (len(weights), self.roots)
        found = [piece.evaluate(weights, gradient, log, draws) for piece in self.pieces]
        values = np.full((*shape, 2) if self._pairs else shape, -np.inf if log else 0.0)
        kept, approximate, method = np.zeros(shape, np.bool_), np.zeros(self.roots, np.bool_), EXACT
        for piece, own in zip(self.pieces, found):
            roots = piece.roots.ravel()
            own_shape = (len(weights), len(roots))
            values[:, roots] = (
                own.values.reshape(*own_shape, own.values.ndim - 1) if self._pairs else own.values.reshape(own_shape)
            )
            kept[:, roots] = own.kept.reshape(own_shape)
            if own.method != EXACT:
                approximate[roots], method = True, own.method or method

        def backward(seeds: Array) -> Array:
            gradients = np.zeros(weights.shape)
            for piece, own in zip(self.pieces, found):
                share = pulled(own, seeds.take(piece.roots.ravel(), axis=1).reshape(own.values.shape))
                if piece.variables is None:
                    gradients += share
                else:
                    _scatter(
                        np.ascontiguousarray(share).reshape(len(weights), piece.variables.size),
                        piece.variables.ravel(),
                        gradients,
                    )
            return gradients

        @cache
        def intervals() -> Array:
            result = values[..., None].repeat(2, axis=2)
            for piece, own in zip(self.pieces, found):
                if own.intervals is not None:
                    result[:, piece.roots.ravel()] = own.intervals().reshape(len(weights), piece.roots.size, 2)
            return result

        evaluation = Evaluation(values, kept, backward if gradient else None, method, approximate=approximate)
        if any(own.intervals for own in found):
            evaluation.intervals = intervals
        return evaluation


@lean_kernel
def _scatter(shares: Array, variables: Array, gradients: Array) -> None:
    for row in range(len(shares)):
        for place in range(len(variables)):
            gradients[row, variables[place]] += shares[row, place]


def joined(pieces: Sequence[Piece], roots: int, pairs: bool = False) -> Evaluator:
    """A piece that is the whole evaluator needs no wrapping."""
    is_whole = len(pieces) == 1 and pieces[0].variables is None and pieces[0].roots.size == roots
    return pieces[0].evaluator if is_whole and not pairs else Pieces(pieces, roots, pairs)
