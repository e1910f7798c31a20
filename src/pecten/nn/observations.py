"""A PyTorch layer's observations as a tensor of indicators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pecten.batch.observations.reader import Observed, in_numpy
from pecten.knowledge.knowledge import Knowledge
from pecten.runtime.jit import Array
from pecten.tensors.conversion import as_array, like, result_model


def converted(given: Any) -> tuple[Any, Any, Array]:
    """NumPy is quicker on small arrays, so only likelihoods that need a gradient stay in PyTorch."""
    if not isinstance(given, Tensor):
        return in_numpy(given)
    values = as_array(given)
    return (given, torch, values) if given.requires_grad else (values, np, values)


def indicator_tensor(observed: Observed, observations: Any, inputs: Mapping[str, Any]) -> Tensor:
    """It has the dtype and device of the user's own tensors, so that it does not change the result's."""
    given = [*inputs.values(), *(observations.values() if isinstance(observations, Mapping) else ())]
    tensors = [each for each in given if isinstance(each, Tensor) and each.is_floating_point()]
    model = result_model(tensors or _first_stored_tags(observed.program.original))
    if not any(isinstance(piece, Tensor) for piece in observed.pieces):
        return like(np.concatenate(observed.pieces, axis=1), model)
    return torch.cat([torch.as_tensor(piece).to(model) for piece in observed.pieces], dim=1)


def _first_stored_tags(knowledge: Knowledge) -> list[Tensor]:
    """One tensor tag of each block of the context's facts that has any."""
    return [
        block.objects[int(block.varying.argmax())]
        for block in knowledge.blocks
        if block.objects is not None and block.varying is not None and block.varying.any()
    ]
