"""Many scalar tensors as one, and one as many."""

from array import array
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from pecten.errors import data_error
from pecten.runtime.jit import Array
from pecten.runtime.stopwatch import timed
from pecten.tensors import private
from pecten.tensors.conversion import as_array, like

MANY_SCALARS = 200  # Fewer are not worth a function written in Python.


class _Stacked(torch.autograd.Function):
    """`torch.stack` of scalars. That makes two tensors for each; this makes one, and only for a gradient that is not 0.

    Each scalar is still an input of the graph, so its hooks and all that lies behind it run as they would.
    """

    @staticmethod
    def forward(ctx: Any, values: Array, *scalars: torch.Tensor) -> torch.Tensor:
        return like(values, scalars[0])

    @staticmethod
    @timed("backward")
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            return (None, *seeds.unbind())
        values = as_array(seeds)
        (places,) = values.nonzero()
        zero, *others = like(np.concatenate([[0], values[places]]), seeds).unbind()
        gradients = [zero] * len(values)
        deque(map(gradients.__setitem__, places.tolist(), others), 0)
        return (None, *gradients)


def scalars_of(values: Array | torch.Tensor) -> tuple[torch.Tensor, ...]:
    return (values if isinstance(values, torch.Tensor) else torch.tensor(values.tolist())).unbind()


def joined(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def stacked_scalars(tensors: Sequence[torch.Tensor], sparse: bool = False) -> torch.Tensor:
    """`sparse` says that most gradients are likely to be 0. If they are not, `torch.stack` is the faster."""
    if sparse and len(tensors) >= MANY_SCALARS and tensors[0].is_cpu and tensors[0].is_floating_point():
        with suppress(TypeError):  # One has an axis.
            numbers: list[Any] = list(map(torch.Tensor.tolist, tensors))
            values = np.frombuffer(array("d", numbers))
            refuse_tangents(tensors)
            if len(set(map(attrgetter("dtype"), tensors))) == 1:
                learns = torch.is_grad_enabled()
                return _Stacked.apply(values, *tensors) if learns else like(values, tensors[0])
    try:
        return torch.stack(tuple(tensors)).reshape(len(tensors))
    except RuntimeError:  # Their shapes or devices differ.
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
        return torch.stack([tensor.reshape(()).to(device) for tensor in tensors])


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vector: torch.Tensor, places: Array) -> torch.Tensor:
        ctx.size, ctx.places = len(vector), torch.from_numpy(places).to(vector.device)
        return vector[ctx.places]

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor, None]:
        return seeds.new_zeros(ctx.size).index_add(0, ctx.places, seeds), None


def gathered(vector: torch.Tensor, places: Array) -> torch.Tensor:
    """`vector[places]`, through which each of several results can call `backward()` in turn."""
    return _Gathered.apply(vector, places)


def is_learning() -> bool:
    return torch.is_grad_enabled()


def wants_gradient(tensors: Sequence[torch.Tensor]) -> bool:
    refuse_tangents(tensors)
    return torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])


def refuse_tangents(tensors: Sequence[torch.Tensor]) -> None:
    """A result without a tangent would pass for one whose derivative is 0."""
    if private.may_have_tangents() and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise data_error("forward-mode", "logic has no forward-mode derivative", "use `backward` or `autograd.grad`")
