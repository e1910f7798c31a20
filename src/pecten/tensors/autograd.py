"""Values that pecten has computed, as tensors whose gradient reaches the inputs."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from pecten.errors import data_error
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array
from pecten.runtime.stopwatch import timed
from pecten.tensors import curvature, private
from pecten.tensors.conversion import as_array, like


class Tape(Protocol):
    """What a forward pass keeps for the reverse pass."""

    def gradients(self, seeds: Tensor) -> Sequence[Tensor | None]:
        """For each input tensor, the gradient of the values weighted by `seeds`."""

    def nearby(self, offsets: list[Array], seeds: Array) -> list[Array]:
        """The values and then those gradients, with a flat offset added to each input."""


class _SavedCall:
    def __init__(self, tape: Tape, tensors: Sequence[Tensor], single_use: bool) -> None:
        self.tape, self.tensors, self.single_use = tape, tensors, single_use
        self.versions = [private.version_of(each) if each.requires_grad else None for each in tensors]


def attach(values: Tensor, tape: Tape | None, tensors: Sequence[Tensor], single_use: bool = False) -> Tensor:
    """With `single_use`, the tape is freed by the first backward pass that does not retain its graph."""
    if tape is None:
        return values.requires_grad_(torch.is_grad_enabled())  # As in scallopy, `backward()` works all the same.
    return _Values.apply((values, _SavedCall(tape, tensors, single_use)), *tensors)


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: tuple[Tensor, _SavedCall], *tensors: Tensor) -> Tensor:
        values, ctx.call = parts
        return values

    @staticmethod
    @entry_point
    @timed("backward")
    def backward(ctx: Any, seeds: Tensor) -> tuple[Tensor | None, ...]:
        call = ctx.call
        if call is None:
            raise RuntimeError("Trying to backward through a logic layer a second time; pass `retain_graph=True`")
        if not torch.is_grad_enabled():
            if call.single_use and not private.keeps_graph():
                ctx.call = None  # As PyTorch frees saved tensors, so that a list of losses holds no step's tags.
            return (None, *call.tape.gradients(seeds))
        pairs = zip(call.tensors, call.versions)
        if any(then is not None and then != private.version_of(each) for each, then in pairs):
            # The first derivative is that at the old values, but the second would go to what made the new ones.
            raise RuntimeError("An input of a logic layer has been modified by an inplace operation; clone it first")
        return (None, *_Gradients.apply(call, seeds, *call.tensors))


class _Gradients(torch.autograd.Function):
    """The reverse pass under `create_graph`. It is the gradient of f(seeds, inputs) = seeds · values(inputs)."""

    @staticmethod
    def forward(ctx: Any, call: _SavedCall, seeds: Tensor, *tensors: Tensor) -> tuple[Tensor | None, ...]:
        ctx.call, ctx.seeds, ctx.point = call, seeds, seeds.detach().clone()
        return tuple(call.tape.gradients(seeds))

    @staticmethod
    def backward(ctx: Any, *way: Tensor | None) -> tuple[Tensor | None, ...]:
        point = (ctx.seeds, *ctx.call.tensors)
        changes = _Hessian.apply(ctx.call, ctx.point, None, *way)
        if torch.is_grad_enabled():
            zero = _NoThirdDerivative.apply(*point)
            changes = [change + zero for change in changes]
        return (None, *changes)


class _Hessian(torch.autograd.Function):
    """The Hessian of that f times a direction. It is linear and symmetric, and so is its own reverse pass."""

    @staticmethod
    @entry_point
    @timed("backward")
    def forward(ctx: Any, call: _SavedCall, seeds: Tensor, along_seeds: Tensor | None, *way: Tensor | None) -> Any:
        ctx.call, ctx.seeds = call, seeds
        weighting = np.ascontiguousarray(as_array(seeds), np.float64)
        point = [as_array(each).astype(np.float64).ravel() for each in call.tensors]
        direction = [0 * at if to is None else as_array(to).astype(np.float64).ravel() for at, to in zip(point, way)]
        found = curvature.along(lambda offsets: call.tape.nearby(offsets, weighting), point, direction)
        changes = [like(change.reshape(model.shape), model) for change, model in zip(found, (seeds, *call.tensors))]
        if along_seeds is not None:
            for change, gradient in zip(changes[1:], call.tape.gradients(along_seeds)):
                if gradient is not None:
                    change += gradient
        return tuple(changes)

    @staticmethod
    def backward(ctx: Any, *way: Tensor) -> tuple[Tensor | None, ...]:
        changes = _Hessian.apply(ctx.call, ctx.seeds, *way)
        return (None, None, *(each if needed else None for each, needed in zip(changes, ctx.needs_input_grad[2:])))


class _NoThirdDerivative(torch.autograd.Function):
    """A zero that depends on the point. PyTorch goes back through it only if asked for a derivative that we lack."""

    @staticmethod
    def forward(ctx: Any, *point: Tensor) -> Tensor:
        return torch.zeros((), device="cpu")

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        hint = "use at most two reverse passes through the layer's inputs"
        raise data_error("third-derivative", "logic has no derivatives beyond the second", hint)
