"""A PyTorch layer's forward pass for a batch that needs a relational run. A large batch is shared among threads."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pecten.context.batches import likeliest
from pecten.context.context import report
from pecten.engine.facts import FactBlock
from pecten.errors import DataError
from pecten.nn.dense import DenseOutputs
from pecten.nn.passes import Result, placed_model
from pecten.nn.shapes import ShapedBatch, Shapes
from pecten.nn.steps import Link, Step
from pecten.provenance.base import Evaluation
from pecten.runtime.jit import Array
from pecten.runtime.threads import in_threads, split
from pecten.tensors import autograd
from pecten.values.pool import Pool


class _Source(NamedTuple):
    """Fact `facts[i]` of the block has its weight from element `elements[i]` of the flattened tensor."""

    block: FactBlock
    tensor: torch.Tensor
    facts: Array | slice
    elements: Array


class BatchRun:
    """Making it reads the facts; then come `run` and `link`. Only `run` may be left to another thread.

    Without `reads_tensors`, the weights that the run has for tensors are not their values.
    """

    def __init__(
        self,
        step: Step,
        inputs: Mapping[str, Any],
        disjunctions: Mapping[str, Any],
        samples: int,
        reads_tensors: bool = True,
        share: int = 0,
    ) -> None:
        self._step, self._batches, self._reads = step, step.batches(share), reads_tensors
        self._sources: list[_Source] = []
        self.tensors: list[torch.Tensor] = []
        self.links: list[Link] = []
        lists = {name: given for name, given in inputs.items() if not isinstance(given, torch.Tensor)}
        dense = [self._tensor_block(name, given, samples) for name, given in inputs.items() if name not in lists]

        def read_lists(pool: Pool) -> list[FactBlock]:
            return [self._list_block(name, given, disjunctions.get(name), pool) for name, given in lists.items()]

        self.started = self._batches.start(samples, dense, read_lists, reads_tensors)

    def _tensor_block(self, name: str, tensor: torch.Tensor, samples: int) -> FactBlock:
        if name in self._step.shared:
            tensor = tensor.expand(1 if name in self._step.once else samples, *tensor.shape)
        given = autograd.values_of(tensor, self._step.provenance, self._reads)
        block, elements = self._batches.dense_facts(name, given)
        if self._step.provenance.takes_objects:
            block.objects = tensor.flatten()[elements].unbind()
        else:
            self._sources.append(_Source(block, tensor, slice(None), elements))
        return block

    def _list_block(self, name: str, lists: Any, disjunctions: Any, pool: Pool) -> FactBlock:
        block, tensor = self._batches.runner.read_lists(name, lists, disjunctions, pool, self._reads, for_layer=True)
        varying, chosen, retained = block.varying, None, self._step.knowledge.retained
        if name in retained and block.weights is not None:
            block, chosen = likeliest(block, retained[name])
        if varying is not None and block.varying is not None:
            block.objects = None  # Their gradient goes through the one tensor.
            (facts,) = block.varying.nonzero()
            elements = np.arange(len(facts)) if chosen is None else (varying.cumsum() - 1)[chosen[facts]]
            self._sources.append(_Source(block, tensor, facts, elements))
        return block

    def run(self, *_: object) -> None:
        self.database = self.started.finish()
        self.dense = DenseOutputs(self.database, self._batches.outputs)

    def link(self) -> None:
        """Find the `tensors`, with one of the `links` for each. Stored tags are `models` only for lack of others."""
        database = self.database
        self._link_sources(database.variables.__getitem__)
        if database.recording.inputs.objects and not self._step.provenance.takes_objects:
            learnt, tags = autograd.tensor_tags(database.recording.inputs.objects)
            self.links += [Link(len(learnt), np.arange(len(learnt)), np.array(learnt))] * len(tags)
            self.tensors, self.models = self.tensors + tags, self.tensors or tags

    def _link_sources(self, variables_of: Callable[[FactBlock], Array]) -> None:
        self.models = self.tensors = [source.tensor for source in self._sources]
        self.links = [
            Link(tensor.numel(), elements, variables_of(block)[facts] if len(elements) else elements)
            for block, tensor, facts, elements in self._sources
        ]

    def attached(self, evaluation: Evaluation, log: bool, model: torch.Tensor) -> torch.Tensor:
        again = None if self.database.pullbacks else partial(self.dense.with_weights, log=log)
        return self._attached(evaluation, self.database.recording.inputs.weights, again, model)

    def by_shapes(self, batch: ShapedBatch, log: bool, placement: torch.Tensor | None) -> Result:
        """In place of all that follows the reading."""
        self._link_sources(lambda block: np.arange(batch.firsts[block], batch.firsts[block] + len(block)))
        evaluation = batch.evaluate(batch.weights, autograd.wants_gradient(self.tensors), log)
        again, model = partial(batch.evaluate, gradient=True, log=log), placed_model(self.tensors, placement)
        return Result(self._attached(evaluation, batch.weights, again, model), batch.layout, None, evaluation.method)

    def _attached(
        self, evaluation: Evaluation, weights: Array, again: Callable[[Array], Evaluation] | None, model: torch.Tensor
    ) -> torch.Tensor:
        links, single_use = self.links, len(self._step.outputs) == 1

        def shares(gradients: Array) -> list[Array]:
            return [link.share(gradients) for link in links]

        def shifted(offsets: list[Array]) -> Evaluation:
            assert again is not None
            moved = weights.copy()
            for link, offset in zip(links, offsets):
                moved[link.variables] += offset[link.elements]
            return again(moved)

        return autograd.attach(evaluation, self.tensors, shares, model, shifted if again else None, single_use)


def on_batch(
    step: Step,
    inputs: Mapping[str, Any],
    disjunctions: Mapping[str, Any],
    samples: int,
    log: bool,
    placement: torch.Tensor | None,
) -> Result:
    step.shapes = step.shapes or Shapes(step)
    whole = BatchRun(step, inputs, disjunctions, samples) if step.shapes.is_due() else None
    if whole and (shaped := step.shapes.batch(whole.started, samples)):
        return whole.by_shapes(shaped, log, placement)
    runs = _shares(step, inputs, disjunctions, samples) or [whole or BatchRun(step, inputs, disjunctions, samples)]
    in_threads(BatchRun.run, runs, "Evaluating", brief=len(runs) == 1)
    for run in runs:
        report(run.database)
        run.link()
    step.note_work([run.database for run in runs])
    gradient = autograd.wants_gradient([tensor for run in runs for tensor in run.tensors])
    found = in_threads(lambda run, _: run.dense.evaluate(gradient, log), runs, "Evaluating tags", len(runs) == 1)
    if step.provenance.takes_objects:
        return Result(found[0].values, runs[0].dense.layout, None)
    model = placed_model([tensor for run in runs for tensor in run.models], placement)
    values = [run.attached(evaluation, log, model) for run, evaluation in zip(runs, found)]
    return Result(
        torch.cat(values) if values[1:] else values[0], runs[0].dense.layout, found[0].proofs, found[0].method
    )


def _shares(step: Step, inputs: Mapping[str, Any], disjunctions: Mapping[str, Any], samples: int) -> list[BatchRun]:
    """Nothing if the batch is to be read as a whole, which is also how a fault gets the right sample's number."""
    parts = [slice(part.start, part.stop) for part in split(samples, step.threads_for(samples))]
    batches = [*(given for name, given in inputs.items() if name not in step.shared), *disjunctions.values()]
    if len(parts) == 1 or not all(isinstance(each, list | torch.Tensor) and len(each) == samples for each in batches):
        return []
    try:
        return [
            BatchRun(
                step,
                {name: given if name in step.shared else given[part] for name, given in inputs.items()},
                {name: groups[part] for name, groups in disjunctions.items()},
                part.stop - part.start,
                share=share,
            )
            for share, part in enumerate(parts)
        ]
    except DataError:
        return []
