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
    if tensors and all([tensor.dtype is torch.float32 and tensor.is_cpu for tensor in tensors]):
        return tensors[0]
    floating = [tensor for tensor in tensors if tensor.is_floating_point()]
    if not floating:
        return torch.empty(0, device=tensors[0].device if tensors else None)
    model = max(floating, key=lambda tensor: (not tensor.is_cpu, tensor.element_size()))
    if model.element_size() < 4 and torch.is_autocast_enabled(model.device.type):
        return model.new_empty(0, dtype=torch.float32)  # As autocast does for losses and for softmax on a GPU.
    return model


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
    return variables, [current_tags([objects[variable] for variable in variables])] if variables else []


def current_tags(tags: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stored tags as one tensor. An element of a parameter that has changed is read from the parameter afresh.

    The view itself would not do: those of `unbind` break when an optimiser steps, and all go stale with `.to`.
    """
    base = _parameter_behind(tags[0])
    if base is not None and _is_stale(tags[0]) and all([tag._base is base for tag in tags]):
        return base.view(-1)[torch.tensor([tag.storage_offset() for tag in tags])]
    return stacked_scalars([restored_tag(*_place(tag)) if _is_stale(tag) else tag for tag in tags])


def _is_stale(tag: torch.Tensor) -> bool:
    base = tag._base
    if base is None:
        return False
    return base._version > 0 or base.untyped_storage().data_ptr() != tag.untyped_storage().data_ptr()


def _parameter_behind(tag: torch.Tensor) -> torch.Tensor | None:
    base = tag._base
    if base is None or not (base.is_leaf and base.requires_grad):
        return None
    return base if base.is_contiguous() and base.storage_offset() == 0 else None


def _place(tag: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    base = _parameter_behind(tag)
    return (tag, None) if base is None else (base, int(tag.storage_offset()))


def tag_state(tag: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    """(tensor, place in it or None), so that a copied model's tags follow the copy's parameters."""
    tensor, place = _place(tag)
    return tensor if tensor.is_leaf else tensor.detach(), place


def restored_tag(tensor: torch.Tensor, place: int | None) -> torch.Tensor:
    if place is None:
        return tensor
    with torch.enable_grad():
        return tensor.view(-1)[place]
