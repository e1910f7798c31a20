"""Every private name of PyTorch that pecten uses. Each has a fallback, so that a renamed one only costs time."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad


def _found(owner: Any, *names: str) -> Any:
    for name in names:
        owner = getattr(owner, name, None)
    return owner


class _UntransformableFunction(torch.autograd.Function):
    """It has no `setup_context`, so `torch.func` refuses it."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def _probe_for_transform() -> bool:
    try:
        _UntransformableFunction.apply()
    except RuntimeError:
        return True
    return False


# Whether the backward pass that is under way was asked to retain its graph.
keeps_graph: Callable[[], bool] = _found(torch, "_C", "_autograd", "_get_current_graph_task_keep_graph") or (
    lambda: True
)
in_func_transform: Callable[[], bool] = _found(torch, "_C", "_are_functorch_transforms_active") or _probe_for_transform


def may_have_tangents() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def version_of(tensor: torch.Tensor) -> int:
    """A number that changes when the tensor is changed in place, and that is 0 only if it never was."""
    version = None if tensor.is_inference() else getattr(tensor, "_version", None)
    if version is None:
        return hash(tensor.double().numpy(force=True).tobytes()) | 1
    return version


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """The tensor that this one is a view of. Without the name, a view is read as it is."""
    return getattr(tensor, "_base", None)
