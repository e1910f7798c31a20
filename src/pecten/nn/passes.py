"""One forward pass of a PyTorch layer, by either of its two routes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from pecten.context import autograd
from pecten.context.batches import likeliest
from pecten.context.context import report
from pecten.context.relation import with_ids
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock, bad_tag
from pecten.nn.dense import DenseOutputs
from pecten.nn.grounding import Grounding
from pecten.nn.outputs import Columns
from pecten.nn.steps import Link, Step
from pecten.provenance.base import ABSENT, Evaluation, within
from pecten.runtime.jit import Array
from pecten.values.pool import Pool


class Result(NamedTuple):
    values: Any  # A tensor [samples, columns], or an array of objects for a custom provenance.
    layout: list[Columns]
    proofs: list[list[Any]] | None
    method: str | None = None


class _Source(NamedTuple):
    """Fact `facts[i]` of the block has its weight from element `elements[i]` of the flattened tensor."""

    block: FactBlock
    tensor: torch.Tensor
    facts: Array | slice
    elements: Array


def on_grounding(
    step: Step, grounding: Grounding, tensors: list[torch.Tensor], log: bool, placement: torch.Tensor | None
) -> Result:
    slices, samples = grounding.slices, tensors[0].shape[0]
    weights = grounding.weights(
        [autograd.as_array(each).reshape(samples, place.stop - place.start) for each, place in zip(tensors, slices)]
    )
    model, learnt = placed_model(tensors, placement), list[int]()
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
        return grounding.evaluator(moved, True, log)

    evaluation = grounding.evaluator(weights, autograd.wants_gradient(tensors), log)
    proofs = evaluation.proofs and [[with_ids(each, grounding.inputs) for each in row] for row in evaluation.proofs]
    values = autograd.attach(evaluation, tensors, split, model, shifted, len(step.outputs) == 1)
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


class BatchRun(NamedTuple):
    database: Database
    tensors: list[torch.Tensor]
    links: list[Link]  # One for each tensor.
    models: list[torch.Tensor]  # Stored tags decide the dtype only if the call brings no tensors.


def run_batch(
    step: Step, inputs: Mapping[str, Any], disjunctions: Mapping[str, Any], samples: int, reads_tensors: bool = True
) -> BatchRun:
    """The relational run. Without `reads_tensors`, the weights that it has for tensors are not their values."""
    sources: list[_Source] = []
    lists = {name: given for name, given in inputs.items() if not isinstance(given, torch.Tensor)}
    dense = [
        _tensor_block(step, name, inputs[name], samples, sources, reads_tensors) for name in inputs if name not in lists
    ]

    def read_lists(pool: Pool) -> list[FactBlock]:
        return [
            _list_block(step, name, given, disjunctions.get(name), pool, sources, reads_tensors)
            for name, given in lists.items()
        ]

    database = step.batches.run(samples, dense, read_lists, reads_tensors)
    if step.provenance.takes_objects:
        return BatchRun(database, [], [], [])
    learnt, tags = autograd.tensor_tags(database.recording.inputs.objects)
    tensors = [source.tensor for source in sources]
    links = [
        Link(tensor.numel(), elements, database.variables[block][facts] if len(elements) else elements)
        for block, tensor, facts, elements in sources
    ]
    if learnt:
        links.append(Link(len(learnt), np.arange(len(learnt)), np.array(learnt)))
    return BatchRun(database, tensors + tags, links, tensors or tags)


def on_batch(
    step: Step,
    inputs: Mapping[str, Any],
    disjunctions: Mapping[str, Any],
    samples: int,
    log: bool,
    placement: torch.Tensor | None,
) -> Result:
    database, tensors, links, models = run_batch(step, inputs, disjunctions, samples)
    report(database)
    dense = DenseOutputs(database, step.batches.outputs)
    evaluation = dense.evaluate(autograd.wants_gradient(tensors), log)
    if step.provenance.takes_objects:
        return Result(evaluation.values, dense.layout, None)

    def split(gradients: Array) -> list[Array]:
        return [link.share(gradients) for link in links]

    def shifted(offsets: list[Array]) -> Evaluation:
        moved = database.recording.inputs.weights.copy()
        for link, offset in zip(links, offsets):
            moved[link.variables] += offset[link.elements]
        return dense.with_weights(moved, log)

    model, again = placed_model(models, placement), None if database.pullbacks else shifted
    values = autograd.attach(evaluation, tensors, split, model, again, len(step.outputs) == 1)
    return Result(values, dense.layout, evaluation.proofs, evaluation.method)


def _tensor_block(
    step: Step, name: str, tensor: torch.Tensor, samples: int, sources: list[_Source], reads: bool
) -> FactBlock:
    if name in step.shared:
        tensor = tensor.expand(1 if name in step.once else samples, *tensor.shape)
    block, elements = step.batches.dense_facts(name, autograd.as_array(tensor) if reads else np.zeros(tensor.shape))
    if step.provenance.takes_objects:
        block.objects = tensor.flatten()[elements].unbind()
    else:
        sources.append(_Source(block, tensor, slice(None), elements))
    return block


def _list_block(
    step: Step, name: str, lists: Any, disjunctions: Any, pool: Pool, sources: list[_Source], reads: bool
) -> FactBlock:
    block, tensor = step.batches.runner.read_lists(name, lists, disjunctions, pool, reads, for_layer=True)
    elements = None if block.varying is None else np.cumsum(block.varying) - 1
    if name in step.knowledge.retained and block.weights is not None:
        block, chosen = likeliest(block, step.knowledge.retained[name])
        elements = None if elements is None else elements[chosen]
    if block.varying is not None and elements is not None:
        block.objects = None  # Their gradient goes through the stacked tensor.
        sources.append(_Source(block, tensor, np.flatnonzero(block.varying), elements[block.varying]))
    return block
