"""A graph's weights from the tensors of a call, checked and pruned where those are."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pecten.graph.recording import Inputs
from pecten.knowledge.mappings import InputMapping
from pecten.nn.device.device import Device, NeedsHost
from pecten.provenance.base import ABSENT, TENSOR_SUM_ROUNDING, Provenance, within


class Feed(NamedTuple):
    """The weights of `variables` are `values[samples or 1, n]`, or the columns `elements` of those."""

    values: Tensor
    variables: Tensor | slice
    elements: Tensor | None = None
    mapping: InputMapping | None = None


class Weights:
    def __init__(self, inputs: Inputs, provenance: Provenance, device: Device) -> None:
        self._device, self._constants = device.device, device.placed(inputs.weights)
        self._least, self._most = provenance.lowest, provenance.highest
        self._groups = (device.placed(inputs.groups), device.placed(~inputs.free)) if provenance.exclusive else None

    def __call__(self, feeds: Sequence[Feed], samples: int) -> Tensor:
        """[samples, inputs] in float64. The gradient passes through as if nothing were clipped."""
        weights = self._constants.repeat(samples, 1)
        for feed in feeds:
            values = feed.values.detach().to(self._device, torch.float64)
            weights[:, feed.variables] = values if feed.elements is None else values[:, feed.elements]
        if self._has_fault(weights):
            raise NeedsHost  # It names the fault.
        weights.clamp_(self._least, self._most)
        for feed in feeds:
            if feed.mapping is not None and feed.mapping.prunes:
                pruned = ~_retained(feed.mapping, feed.values.detach().to(self._device))
                weights[:, feed.variables].masked_fill_(pruned, ABSENT)
        places = [(feed.variables, feed.elements, feed.values.shape, feed.values.device) for feed in feeds]

        def split(gradients: Tensor) -> list[Tensor]:
            return [_share(gradients[:, variables], *rest) for variables, *rest in places]  # type: ignore[arg-type]

        return _Linear.apply((weights, split), *(feed.values for feed in feeds))

    def _has_fault(self, weights: Tensor) -> Tensor:
        fine = within(weights, self._least, self._most)
        if self._groups is not None:
            groups, counted = self._groups
            fine &= torch.zeros_like(weights).index_add_(1, groups, weights * counted) <= 1 + TENSOR_SUM_ROUNDING
        return ~fine.all()


def _share(gradients: Tensor, elements: Tensor | None, shape: torch.Size, device: torch.device) -> Tensor:
    if elements is not None:
        gradients = gradients.new_zeros(len(gradients), shape[1]).index_add(1, elements, gradients)
    return gradients.sum_to_size(shape).to(device)


class _Linear(torch.autograd.Function):
    """Unlike PyTorch's indexing, it lets each of several results call `backward()` in turn."""

    @staticmethod
    def forward(ctx: Any, parts: tuple[Tensor, Callable[[Tensor], list[Tensor]]], *tensors: Tensor) -> Tensor:
        result, ctx.split = parts
        return result

    @staticmethod
    def backward(ctx: Any, seeds: Tensor) -> tuple[Tensor | None, ...]:
        return (None, *ctx.split(seeds))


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
