"""Tensors to arrays and back."""

from collections.abc import Sequence

import numpy as np
import torch

from pecten.runtime.jit import Array

_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}


def as_array(tensor: torch.Tensor) -> Array:
    return (tensor if tensor.dtype in _NUMPY_TYPES else tensor.float()).numpy(force=True)


def like(array: Array, model: torch.Tensor) -> torch.Tensor:
    """A copy of `array` with the dtype and on the device of `model`."""
    if model.dtype in _NUMPY_TYPES:
        tensor = torch.from_numpy(array.astype(_NUMPY_TYPES[model.dtype], order="C"))
        return tensor if model.is_cpu else tensor.to(model.device)
    return torch.from_numpy(np.array(array, order="C")).to(model.dtype).to(model.device)


def result_model(tensors: Sequence[torch.Tensor], placement: torch.Tensor | None = None) -> torch.Tensor:
    """A tensor with the dtype and the device that results should have.

    Those are the widest floating-point input's, except in whichever of the two the layer's `placement` was moved.
    """
    model = _widest(tensors)
    if placement is None:
        return model
    dtype = model.dtype if placement.dtype is torch.float32 else placement.dtype
    return torch.empty(0, dtype=dtype, device=model.device if placement.is_cpu else placement.device)


def _widest(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    if tensors and all([tensor.dtype is torch.float32 and tensor.is_cpu for tensor in tensors]):
        return tensors[0]
    floating = [tensor for tensor in tensors if tensor.is_floating_point()]
    if not floating:
        return torch.empty(0, device=tensors[0].device if tensors else None)
    model = max(floating, key=lambda tensor: (not tensor.is_cpu, tensor.element_size()))
    if model.element_size() < 4 and torch.is_autocast_enabled(model.device.type):
        return model.new_empty(0, dtype=torch.float32)  # As autocast does for losses and for softmax on a GPU.
    return model
