"""The exact probabilities of a compiled graph."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pecten.counting.circuit.choices import ROUNDING
from pecten.nn.device.circuits import CircuitLevels
from pecten.nn.device.device import Chunked, Device, NeedsHost, evaluation
from pecten.nn.device.numbers import FLOATS, WIDES
from pecten.provenance.base import EXACT, FIXED, UNDERFLOW, Draws, Evaluation
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import ImpossibleEvidence
from pecten.provenance.exact.pieces import Pieces
from pecten.runtime.jit import Array


class ExactLevels(Chunked):
    """Without `masks`, `kept` leaves out only the roots that no weights can derive."""

    def __init__(self, compiled: CircuitEvaluator, masks: bool, device: Device) -> None:
        self._circuit, self._masks = CircuitLevels(compiled.choices.circuit, device), masks
        self._rests, self._possible = _Rests(compiled.choices.rests, device), device.placed(compiled.possible[:, None])
        self.depth = self._circuit.depth

    def sample_bytes(self, inputs: int) -> int:
        return self._circuit.sample_bytes

    def evaluate(self, weights: Tensor, gradient: bool, log: bool) -> Evaluation:
        chances, variables = weights.T.clamp(min=0), weights.shape[1]
        rests, minus_one = self._rests(chances), -chances.new_ones(1, len(weights))
        numbers, sweep = FLOATS, self._circuit.sweep(FLOATS, chances, rests, minus_one)
        if log and ((sweep.values < UNDERFLOW) & self._possible).any():
            numbers, sweep = (
                WIDES,
                self._circuit.sweep(WIDES, WIDES.of(chances), WIDES.of(rests.clamp(min=0)), WIDES.of(minus_one)),
            )
        values = (
            numbers.log(sweep.values).nan_to_num(-math.inf, 0, -math.inf).clamp(max=0)
            if log
            else sweep.values.clamp(0, 1)
        )

        def backward(seeds: Tensor) -> Tensor:
            gradients = numbers.floats(
                sweep.gradient(numbers.over(numbers.of(seeds.T), sweep.values) if log else seeds.T)
            )
            self._rests.pull_back(gradients[variables:-1], gradients[:variables])
            return gradients[:variables].T.masked_fill(weights < 0, 0)

        kept = self._possible.expand_as(values)
        if self._masks:  # This counts the products that have no pruned fact.
            present = WIDES.of((weights.T >= 0).double()), WIDES.of(torch.ones_like(rests)), WIDES.of(0 * minus_one)
            kept = self._circuit.sweep(WIDES, *present).values[..., 0] > 0
        return evaluation(values.T, kept.T, backward if gradient else None, EXACT)


class PieceLevels:
    """The counterpart of `Pieces`, given that of each piece's evaluator."""

    def __init__(self, host: Pieces, evaluators: list[Any], device: Device) -> None:
        self._roots, self._evaluators = host.roots, evaluators
        self._places = [
            (len(roots), device.placed(roots.ravel()), None if own is None else device.placed(own.ravel().astype(int)))
            for _, roots, own in host.pieces
        ]

    def __call__(self, weights: Tensor, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        values = weights.new_full((len(weights), self._roots), -math.inf if log else 0.0)
        kept, found = torch.zeros_like(values, dtype=torch.bool), []
        for evaluator, (copies, roots, variables) in zip(self._evaluators, self._places):
            own = weights if variables is None else weights[:, variables].reshape(len(weights) * copies, -1)
            try:
                found.append(evaluator(own, gradient, log))
            except ImpossibleEvidence:
                raise NeedsHost from None  # It names the observations.
            values[:, roots], kept[:, roots] = (
                each.reshape(len(weights), -1) for each in (found[-1].values, found[-1].kept)
            )

        def backward(seeds: Tensor) -> Tensor:
            gradients = torch.zeros_like(weights)
            for own, (_, roots, variables) in zip(found, self._places):
                share = own.backward(seeds[:, roots].reshape(own.values.shape)).reshape(len(weights), -1)
                gradients = gradients + share if variables is None else gradients.index_add_(1, variables, share)
            return gradients

        return evaluation(values, kept, backward if gradient else None, EXACT)


class _Rests:
    """A rest is 1 less the chances along a chain of rests. Each step doubles how far the sums reach."""

    def __init__(self, rests: Array, device: Device) -> None:
        variables, earlier = rests.T.astype(np.int64)
        self._variables, self._steps = device.placed(variables), []
        self._rounding = device.placed(np.where(earlier >= 0, ROUNDING, 0.0)[:, None])
        while len(chained := np.flatnonzero(earlier >= 0)):
            self._steps.append((device.placed(chained), device.placed(earlier[chained])))
            earlier = np.where(earlier >= 0, earlier[earlier], -1)

    def __call__(self, chances: Tensor) -> Tensor:
        sums = chances.index_select(0, self._variables)
        for chained, earlier in self._steps:
            sums.index_add_(0, chained, sums.index_select(0, earlier))
        rests = 1 - sums
        return rests.masked_fill_(rests.abs() < self._rounding, 0)

    def pull_back(self, gradients: Tensor, by_chances: Tensor) -> None:
        for chained, earlier in reversed(self._steps):
            gradients.index_add_(0, earlier, gradients.index_select(0, chained))
        by_chances.index_add_(0, self._variables, -gradients)
