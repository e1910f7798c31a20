"""A grounded program on a device: its inputs are checked and pruned there, and its graph is evaluated there."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pecten.batch.grounded import Grounded
from pecten.knowledge.mappings import InputMapping
from pecten.nn.device.device import Device, NeedsHost
from pecten.nn.device.semirings import SemiringLevels
from pecten.nn.device.worlds import ExactLevels, PieceLevels
from pecten.provenance.arrays import pulled
from pecten.provenance.base import ABSENT, TENSOR_SUM_ROUNDING, Draws, Evaluator, within
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import Conditioned, Posterior
from pecten.provenance.exact.pieces import Pieces
from pecten.provenance.semiring.semiring import NumberEvaluator
from pecten.runtime.jit import Array
from pecten.tensors.conversion import as_array
from pecten.tensors.passes import HostPass


def work_of(evaluator: Evaluator) -> int:
    """The derivations that a pass goes through for one sample, or 0 if only the kernels can evaluate them."""
    match evaluator:
        case Conditioned():
            return work_of(evaluator.every)
        case Posterior():
            return work_of(evaluator.joint)
        case Pieces():
            return sum(work_of(piece.evaluator) * len(piece.roots) for piece in evaluator.pieces)
        case CircuitEvaluator():
            return evaluator.choices.circuit.edges
        case NumberEvaluator():
            return evaluator.graph.size
    return 0


class _Counterparts:
    """Makes evaluators of tensors that give what the kernels' do, and adds up the levels that they go through."""

    def __init__(self, device: Device, masks: bool) -> None:
        self._device, self._masks, self.levels = device, masks, 0.0

    def of(self, host: Evaluator) -> Any:
        match host:
            case Conditioned():
                return Conditioned(host.question, self.of(host.every), self._device)
            case Posterior():
                return Posterior(self.of(host.joint), self._device)
            case Pieces():
                return PieceLevels(host, [self.of(piece.evaluator) for piece in host.pieces], self._device)
            case CircuitEvaluator():
                levels: Any = ExactLevels(host, self._masks, self._device)
            case NumberEvaluator():
                levels = SemiringLevels(host.provenance, host.graph, self._device)
            case _:
                raise NeedsHost
        self.levels += levels.depth
        return levels


class DeviceGrounded:
    """Making it raises `NeedsHost` if the evaluator has no counterpart in tensor operations."""

    def __init__(self, grounded: Grounded, where: torch.device) -> None:
        self.device = device = Device(where)
        self._provenance, self.feeds = grounded.provenance, grounded.feeds
        # Only an output without a mapping needs to know which tuples exist.
        self.needs_kept = grounded.prepared.discards and any(each.tuples is not None for each in grounded.outputs)
        prunes = any(feed.mapped and feed.mapped.mapping.prunes for feed in grounded.feeds)
        counterparts = _Counterparts(device, self.needs_kept and prunes)
        self.evaluator, self.levels = counterparts.of(grounded.prepared.evaluator), counterparts.levels
        self.places = [each if isinstance(each, slice) else device.placed(each) for _, each, _, _ in self.feeds]
        self._constants = device.placed(grounded.inputs.weights)
        self._groups, self._counted = device.placed(grounded.inputs.groups), device.placed(~grounded.inputs.free)

    def weights(self, tensors: Sequence[Tensor]) -> Tensor:
        """[samples, inputs] in float64."""
        weights, provenance = self._constants.repeat(len(tensors[0]), 1), self._provenance
        vectors = [each.detach().to(weights.device).reshape(-1, feed.size) for each, feed in zip(tensors, self.feeds)]
        for place, vector in zip(self.places, vectors):
            weights[:, place] = vector.double()
        if self._has_fault(weights):
            raise NeedsHost  # It names the fault.
        weights.clamp_(provenance.lowest, provenance.highest)
        for feed, place, vector in zip(self.feeds, self.places, vectors):
            if feed.mapped and feed.mapped.mapping.prunes:
                weights[:, place].masked_fill_(~_retained(feed.mapped.mapping, vector), ABSENT)
        return weights

    def _has_fault(self, weights: Tensor) -> Tensor:
        fine = within(weights, self._provenance.lowest, self._provenance.highest)
        if self._provenance.exclusive:
            totals = torch.zeros_like(weights).index_add_(1, self._groups, weights * self._counted)
            fine &= totals <= 1 + TENSOR_SUM_ROUNDING
        return ~fine.all()


class DevicePass:
    """The counterpart of `HostPass`. Making it raises `NeedsHost` if the kernels must take the call."""

    def __init__(
        self,
        grounded: Grounded,
        placed: DeviceGrounded,
        tensors: Sequence[Tensor],
        gradient: bool,
        log: bool,
        draws: Draws,
    ) -> None:
        self._grounded, self._placed, self._tensors, self._log, self._draws = grounded, placed, tensors, log, draws
        self._weights = placed.weights(tensors)
        self.evaluation: Any = placed.evaluator(self._weights, gradient, log)

    @property
    def kept(self) -> Array:
        """One row, for whether any sample keeps each column."""
        if not self._placed.needs_kept:
            return np.ones((1, self.evaluation.kept.shape[1]), np.bool_)
        return self._placed.device.on_host(self.evaluation.kept.any(0))[None]

    def values(self, model: Tensor, scalar: bool = False) -> Tensor:
        """A copy, so that changing the result in place does not change what the reverse pass reads."""
        values = self.evaluation.values[:, 0] if scalar else self.evaluation.values
        return values.to(model.device, model.dtype, copy=True, memory_format=torch.contiguous_format)

    def gradients(self, seeds: Tensor) -> list[Tensor | None]:
        values = self.evaluation.values
        weighting = seeds.to(values).reshape(values.shape)
        if self._log:
            weighting = weighting.masked_fill(values == -math.inf, 0)
        whole: Any = pulled(self.evaluation, weighting)
        gradients: list[Tensor | None] = []
        for feed, place, tensor in zip(self._placed.feeds, self._placed.places, self._tensors):
            share = whole[:, place] if feed.mapped else whole[:, place].sum(0)
            if self._log and tensor.requires_grad:
                largest = torch.finfo(tensor.dtype).max / 4
                share = share.clamp(-largest, largest)
            gradients.append(share.reshape(tensor.shape).to(tensor) if tensor.requires_grad else None)
        return gradients

    def nearby(self, offsets: list[Array], seeds: Array) -> list[Array]:
        return self._on_host.nearby(offsets, seeds)

    @cached_property
    def _on_host(self) -> HostPass:
        weights = as_array(self._weights)
        return HostPass(self._grounded, self._tensors, weights, self._log, self._draws).evaluate(False)


def _retained(mapping: InputMapping, batch: Tensor) -> Tensor:
    """`InputMapping.retained`, for a tensor."""
    batch = batch if batch.dtype is torch.float64 else batch.float()
    kept = batch >= (-math.inf if mapping.retain_threshold is None else mapping.retain_threshold)
    if mapping.retain_k is None:
        return kept
    shaped = batch if mapping.sample_dim is None else batch.reshape(len(batch), *mapping.shape)
    axis = -1 if mapping.sample_dim is None else mapping.sample_dim % mapping.dimension + 1
    slices = shaped.movedim(axis, -1)
    if mapping.draws:
        chances = slices.flatten(0, -2).double().clamp(min=1e-300)
        chosen = torch.multinomial(chances, mapping.retain_k, replacement=True).unflatten(0, slices.shape[:-1])
    else:
        chosen = slices.argsort(dim=-1, descending=True, stable=True)[..., : mapping.retain_k]
    marks = torch.zeros_like(slices, dtype=torch.bool).scatter_(-1, chosen, True)
    return kept & marks.movedim(-1, axis).reshape(batch.shape)
