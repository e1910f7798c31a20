"""Whether a call's tags are evaluated by the kernels, or on a device."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch

from pecten.errors import data_error

BACKENDS = ("auto", "numba", "torch")


def checked_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise data_error("bad-option", f"unknown backend {backend!r}", f"give one of {BACKENDS}, or leave it out")
    return backend


def device_for(backend: str, inputs: Iterable[Any]) -> torch.device | None:
    """None stands for the kernels. An input is a tensor, or lists of facts, whose first tag speaks for all."""
    if backend != "auto" and checked_backend(backend) == "numba":
        return None
    for given in inputs:
        tag = given if isinstance(given, torch.Tensor) else _first_tag(given)
        if tag is not None and not tag.is_cpu:
            return tag.device if has_float64(tag.device) else None
    return torch.device("cpu") if backend == "torch" else None


def _first_tag(lists: Any) -> torch.Tensor | None:
    for facts in lists if isinstance(lists, list | tuple) else ():
        if isinstance(facts, list | tuple) and facts:
            first = facts[0]
            while isinstance(first, list | tuple) and first:
                first = first[0]
            return first if isinstance(first, torch.Tensor) else None
    return None


@cache
def has_float64(device: torch.device) -> bool:
    """Tuples are discarded, and proofs ranked, by their float64 tags. In float32, other ones would be."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True
