"""The bridge from NumPy evaluations to PyTorch's autograd. This module is imported only once tensors are in use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pecten.errors import data_error
from pecten.provenance.base import Evaluation
from pecten.runtime.jit import Array

_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}


def as_array(tensor: torch.Tensor) -> Array:
    return (tensor if tensor.dtype in _NUMPY_TYPES else tensor.float()).numpy(force=True)


def like(array: Array, model: torch.Tensor) -> torch.Tensor:
    """`array` with the dtype and on the device of `model`."""
    if model.is_cpu and model.dtype in _NUMPY_TYPES:
        return torch.from_numpy(array.astype(_NUMPY_TYPES[model.dtype], order="C"))
    return torch.from_numpy(array).to(model.dtype).to(model.device)


def stacked_scalars(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    try:
        return torch.stack(tuple(tensors)).reshape(len(tensors))
    except RuntimeError:  # Their shapes or devices differ.
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
        return torch.stack([tensor.reshape(()).to(device) for tensor in tensors])


def result_model(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """A tensor with the dtype and device that results should have: those of the widest floating-point input."""
    floating = [tensor for tensor in tensors if tensor.is_floating_point()]
    if not floating:
        return torch.empty(0, device=tensors[0].device if tensors else None)
    return max(floating, key=lambda tensor: (not tensor.is_cpu, tensor.element_size()))


class _Evaluated(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, parts: tuple[torch.Tensor, Callable[[Array], list[Array]]], *tensors: torch.Tensor
    ) -> torch.Tensor:
        values, ctx.pull = parts
        ctx.models = [tensor.detach() for tensor in tensors]
        return values

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = ctx.pull(np.ascontiguousarray(as_array(seeds), np.float64))
        results = [like(gradient.reshape(model.shape), model) for gradient, model in zip(gradients, ctx.models)]
        if torch.is_grad_enabled():
            results = [_FirstOrder.apply(result, seeds.detach().requires_grad_() + seeds) for result in results]
        return (None, *results)


class _FirstOrder(torch.autograd.Function):
    """Under `create_graph`, a gradient that refuses to be differentiated rather than pass for a constant."""

    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor, anchor: torch.Tensor) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise data_error("second-derivative", "a logic layer has no second derivative", "use a first-order method")


def attach(
    evaluation: Evaluation, tensors: Sequence[torch.Tensor], split: Callable[[Array], list[Array]], model: torch.Tensor
) -> torch.Tensor:
    """The values as a tensor whose gradient reaches `tensors`. `split` shares the weights' gradient out among them."""
    values, backward = like(evaluation.values, model), evaluation.backward
    if backward is None or not tensors:
        # As in scallopy, `backward()` works even if nothing is learnt.
        return values.requires_grad_(torch.is_grad_enabled())
    return _Evaluated.apply((values, lambda seeds: split(backward(seeds))), *tensors)


def wants_gradient(tensors: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def tensor_tags(objects: dict[int, Any]) -> tuple[list[int], list[torch.Tensor]]:
    """The inputs whose tags are tensors, and those tensors as one, in a list that is empty if there are none."""
    variables = [variable for variable, tag in objects.items() if isinstance(tag, torch.Tensor)]
    return variables, [stacked_scalars([objects[variable] for variable in variables])] if variables else []
