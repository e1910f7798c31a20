"""Tensors that a context keeps as tags. A tag that is an element of a parameter follows that parameter."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from pecten.errors import data_error
from pecten.tensors.private import base_of, version_of
from pecten.tensors.tags import gathered, stacked_scalars


def current_tags(tags: Sequence[torch.Tensor]) -> torch.Tensor:
    """The tags as one tensor. An element of a parameter that has changed is read from the parameter afresh.

    The view itself would not do: those of `unbind` break when an optimiser steps, and all go stale with `.to`.
    """
    base = _parameter_behind(tags[0])
    if base is not None and _is_stale(tags[0]) and all([base_of(tag) is base for tag in tags]):
        return gathered(base.view(-1), np.array([tag.storage_offset() for tag in tags]) - base.storage_offset())
    return stacked_scalars([restored_tag(*_place(tag)) if _is_stale(tag) else tag for tag in tags])


def _is_stale(tag: torch.Tensor) -> bool:
    base = base_of(tag)
    if base is None:
        return False
    if version_of(base) or base.requires_grad != (tag.grad_fn is not None):  # It has changed, frozen or thawed.
        return True
    return base.untyped_storage().data_ptr() != tag.untyped_storage().data_ptr()


def _parameter_behind(tag: torch.Tensor) -> torch.Tensor | None:
    """A frozen parameter and a buffer count too."""
    base = base_of(tag)
    if base is None or not base.is_leaf or not base.is_contiguous():
        return None
    is_learnt_itself = not base.requires_grad and tag.requires_grad and tag.is_leaf
    return None if is_learnt_itself else base


def _place(tag: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    base = _parameter_behind(tag)
    return (tag, None) if base is None else (base, int(tag.storage_offset() - base.storage_offset()))


def tag_state(tag: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    """(tensor, place in it or None), so that a copied model's tags follow the copy's parameters."""
    tensor, place = _place(tag)
    return tensor if tensor.is_leaf else tensor.detach(), place


def restored_tag(tensor: torch.Tensor, place: int | None) -> torch.Tensor:
    if place is None:
        return tensor
    with torch.enable_grad():
        return tensor.view(-1)[place]


def origins_of(tags: Iterable[torch.Tensor]) -> list[tuple[torch.Tensor, int]]:
    """The parameters from which any of the tags was computed, each with its present version."""
    computed = (tag for tag in tags if not tag.is_leaf and _parameter_behind(tag) is None)
    seen = {(tag if (base := base_of(tag)) is None else base).grad_fn for tag in computed}
    pending, origins = list(seen), []
    while pending:
        node = pending.pop()
        if (parameter := getattr(node, "variable", None)) is not None:
            origins.append((parameter, version_of(parameter)))
        for earlier, _ in node.next_functions if node else ():
            if earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
    return origins


def check_origins(origins: Iterable[tuple[str, torch.Tensor, int]]) -> None:
    """Each origin is a relation, a parameter from which one of its tags was computed, and its version back then."""
    for relation, parameter, version in origins:
        if version_of(parameter) != version:
            owner = "a rule" if relation.startswith("#") else f"`{relation}`"
            message = f"a tag of {owner} was computed from a parameter that has changed since"
            hint = "store the parameter or an element of it, or compute the tag in each step and pass it as an input"
            raise data_error("stale-tag", message, hint)
