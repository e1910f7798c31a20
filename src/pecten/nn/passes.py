"""A PyTorch layer's forward pass over a program that is grounded once."""

from typing import Any, NamedTuple

import torch

from pecten.context.results.relation import with_ids
from pecten.engine.facts import bad_tag
from pecten.nn.grounding import Grounding
from pecten.nn.outputs import Columns
from pecten.nn.steps import Step
from pecten.provenance.base import ABSENT, Evaluation, within
from pecten.runtime.jit import Array
from pecten.tensors import autograd


class Result(NamedTuple):
    values: Any  # A tensor [samples, columns], or an array of objects for a custom provenance.
    layout: list[Columns]
    proofs: list[list[Any]] | None
    method: str | None = None


def on_grounding(
    step: Step, grounding: Grounding, tensors: list[torch.Tensor], log: bool, placement: torch.Tensor | None
) -> Result:
    slices, weights = grounding.slices, grounding.weights(list(map(autograd.as_array, tensors)))
    model = placed_model(tensors, placement)
    learnt: list[int] = []
    if grounding.inputs.objects:
        learnt, tags = autograd.tensor_tags(grounding.inputs.objects)
        weights[:, learnt] = _checked_tags(grounding, autograd.as_array(tags[0]), learnt)
        tensors = tensors + tags

    def split(gradients: Array) -> list[Array]:
        shares = [gradients[:, place] for place in slices]
        return [*shares, gradients[:, learnt].sum(0)] if learnt else shares

    def shifted(offsets: list[Array]) -> Evaluation:
        moved = weights.copy()
        for place, offset in zip(slices, offsets):
            moved[:, place] += offset.reshape(moved[:, place].shape)
        moved[:, learnt] += offsets[-1] if learnt else 0
        if grounding.provenance.probabilistic:
            moved[weights == ABSENT] = ABSENT
        return shaped(grounding.evaluator(moved, True, log))

    def shaped(found: Evaluation) -> Evaluation:
        """A lone scalar output loses its axis here, which saves PyTorch an operation each way."""
        if len(step.outputs) > 1 or not step.outputs[0].scalar:
            return found
        backward = found.backward
        return Evaluation(found.values[:, 0], found.kept, backward and (lambda seeds: backward(seeds[:, None])))

    evaluation = grounding.evaluator(weights, autograd.wants_gradient(tensors), log)
    proofs = evaluation.proofs and [[with_ids(each, grounding.inputs) for each in row] for row in evaluation.proofs]
    values = autograd.attach(shaped(evaluation), tensors, split, model, shifted, len(step.outputs) == 1)
    return Result(values, grounding.layout(evaluation), proofs, evaluation.method)


def placed_model(tensors: list[torch.Tensor], placement: torch.Tensor | None) -> torch.Tensor:
    """Results are like the inputs, except in whichever of dtype and device the layer was moved."""
    model = autograd.result_model(tensors)
    if placement is None:
        return model
    dtype = model.dtype if placement.dtype is torch.float32 else placement.dtype
    return torch.empty(0, dtype=dtype, device=model.device if placement.is_cpu else placement.device)


def _checked_tags(grounding: Grounding, values: Array, variables: list[int]) -> Array:
    provenance = grounding.provenance
    fine = within(values, provenance.lowest, provenance.highest)
    if not fine.all():
        raise bad_tag(grounding.inputs.label(variables[fine.argmin()]).text, values[fine.argmin()], provenance)
    return values.clip(provenance.lowest, provenance.highest)
