"""A layer's two routes, with the tags on a device. Each returns None if the kernels must take the step."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pecten.context.context import report
from pecten.engine.aggregates.operators import reads_tags
from pecten.nn.dense import DenseOutputs
from pecten.nn.device.device import Device, NeedsHost, evaluation
from pecten.nn.device.proofs import ProofLevels
from pecten.nn.device.semirings import SemiringLevels
from pecten.nn.device.weights import Feed, Weights
from pecten.nn.device.worlds import ExactLevels
from pecten.nn.grounding import Grounding
from pecten.nn.passes import Result, placed_model
from pecten.nn.runs import BatchRun
from pecten.nn.steps import Step
from pecten.provenance.arrays import pulled
from pecten.provenance.base import ABSENT, Evaluation, Evaluator
from pecten.provenance.exact.circuits import Compiled
from pecten.provenance.exact.evidence import Posterior
from pecten.provenance.exact.ladder import Approximation
from pecten.provenance.proofs.splitting import ByRoots
from pecten.provenance.proofs.top_k import ProofEvaluator, TopK
from pecten.provenance.semiring.semiring import NumberEvaluator
from pecten.runtime.jit import Array
from pecten.runtime.stopwatch import timed
from pecten.tensors import autograd

_LISTS_ON_HOST = "lists on the host"  # In `Step.on_devices` once a run was in vain, so that later batches run once.


def counterpart(host: Evaluator, device: Device, masks: bool = False) -> Any:
    """An evaluator of tensors that gives what `host` gives. With `masks`, its `kept` takes note of pruning."""
    match host:
        case Posterior():
            return Posterior(host.question, counterpart(host.joint, device, masks), device)
        case Approximation():
            return Approximation(counterpart(host.evaluator, device), host.method)
        case ByRoots():
            return counterpart(host.whole, device)
        case Compiled():
            return ExactLevels(host, masks, device)
        case NumberEvaluator():
            return SemiringLevels(host.provenance, host.graph, device)
        case ProofEvaluator() if not _is_for_host(host.provenance):
            return ProofLevels(host, device)
    raise NeedsHost


def _is_for_host(provenance: Any) -> bool:
    return (
        provenance.takes_objects or provenance.gives_proofs or (isinstance(provenance, TopK) and provenance.seed != 0)
    )


def _needs_kept(step: Step) -> bool:
    return step.knowledge.options.early_discard and any(output.tuples is None for output in step.outputs)


def on_grounding(
    where: torch.device, step: Step, grounding: Grounding, tensors: list[Tensor], log: bool, placement: Tensor | None
) -> Result | None:
    device, samples, mappings = Device(where), len(tensors[0]), grounding.mappings.values()
    if where not in step.on_devices:
        try:
            masks = _needs_kept(step) and any(mapping.prunes for mapping in mappings)
            evaluator = counterpart(grounding.evaluator, device, masks)
            step.on_devices[where] = evaluator, Weights(grounding.inputs, grounding.provenance, device)
        except NeedsHost:
            step.on_devices[where] = None
    if step.on_devices[where] is None or not samples:
        return None
    evaluator, assemble = step.on_devices[where]
    feeds = [
        Feed(tensor.reshape(samples, -1), place, None, mapping)
        for tensor, place, mapping in zip(tensors, grounding.slices, mappings)
    ]
    learnt, tags = autograd.tensor_tags(grounding.inputs.objects)
    feeds += [Feed(each[None], device.placed(np.array(learnt))) for each in tags]
    try:
        weights = assemble(feeds, samples)
        found = evaluator(weights.detach(), weights.requires_grad, log)
    except NeedsHost:
        return None
    kept = device.on_host(found.kept.any(0)) if _needs_kept(step) else np.ones(found.kept.shape[1], np.bool_)
    values = _attached(step, found, weights, lambda moved: grounding.evaluator(moved, True, log))
    layout = grounding.layout(evaluation(None, kept[None], None))
    return Result(values.to(placed_model(tensors, placement)), layout, None, found.method)


def on_batch(
    where: torch.device,
    step: Step,
    inputs: Mapping[str, Any],
    disjunctions: Mapping[str, Any],
    samples: int,
    log: bool,
    placement: Tensor | None,
) -> Result | None:
    if _LISTS_ON_HOST in step.on_devices or not samples or _is_for_host(step.provenance) or _reads_tags(step, inputs):
        return None
    device, run = Device(where), BatchRun(step, inputs, disjunctions, samples, reads_tensors=False)
    run.run()
    run.link()
    database, dense = run.database, run.dense
    try:
        if database.read_weights:
            raise NeedsHost
        host, derived = database.prepare(dense.nodes, dense.samples)
        evaluator = counterpart(host, device)
    except NeedsHost:
        step.on_devices[_LISTS_ON_HOST] = True
        return None
    feeds = [
        Feed(tensor.reshape(1, -1), device.placed(link.variables), device.placed(link.elements))
        for tensor, link in zip(run.tensors, run.links)
    ]
    try:
        weights = Weights(database.recording.inputs, step.provenance, device)(feeds, 1)
        found = evaluator(weights.detach(), weights.requires_grad, log)
    except NeedsHost:
        return None
    report(database)
    dense.lay_out(derived & device.on_host(found.kept[0]) if _needs_kept(step) else derived)
    matrix = _filled(dense, found, -math.inf if log else step.provenance.zero, device)
    values = _attached(step, matrix, weights, lambda moved: dense.with_weights(moved[0], log))
    return Result(values.to(placed_model(run.models, placement)), dense.layout, None, found.method)


def _reads_tags(step: Step, inputs: Mapping[str, Any]) -> bool:
    """Whether tags decide which facts there are, or what an aggregate gives."""
    knowledge = step.knowledge
    return any(
        knowledge.mappings[name].prunes if isinstance(given, Tensor) else name in knowledge.retained
        for name, given in inputs.items()
    ) or any(stratum.aggregation and reads_tags(stratum.aggregation) for stratum in step.plan.strata)


def _filled(dense: DenseOutputs, sparse: Any, zero: float, device: Device) -> Evaluation:
    roots, cells = device.placed(dense.roots), tuple(map(device.placed, dense.cells))
    values = sparse.values.new_full(dense.shape, zero)
    values[cells] = sparse.values[0, roots]

    def backward(seeds: Tensor) -> Tensor:
        return pulled(sparse, torch.zeros_like(sparse.values).index_add_(1, roots, seeds[cells][None]))

    return evaluation(values, None, backward)


class _Tape(NamedTuple):
    found: Evaluation
    weights: Tensor
    on_host: Callable[[Array], Evaluation]
    single_use: bool


def _attached(step: Step, found: Any, weights: Tensor, on_host: Callable[[Array], Evaluation]) -> Tensor:
    # A copy, so that changing the result in place does not change what the reverse pass reads.
    values = found.values.clone(memory_format=torch.contiguous_format)
    if not weights.requires_grad:
        return values.requires_grad_(torch.is_grad_enabled())
    return _Tags.apply((values, _Tape(found, weights, on_host, len(step.outputs) == 1)), weights)


class _Tags(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: tuple[Tensor, _Tape], weights: Tensor) -> Tensor:
        values, ctx.tape = parts
        return values

    @staticmethod
    @timed("backward")
    def backward(ctx: Any, seeds: Tensor) -> tuple[None, Tensor]:
        tape = autograd.taken_tape(ctx)
        return None, _with_second_derivatives(tape, seeds) if torch.is_grad_enabled() else pulled(tape.found, seeds)


def _with_second_derivatives(tape: _Tape, seeds: Tensor) -> Tensor:
    """The gradient under `create_graph`, from the kernels."""
    point = autograd.as_array(tape.weights)

    def shifted(offsets: list[Array]) -> Evaluation:
        return tape.on_host(np.where(point == ABSENT, ABSENT, point + offsets[0].reshape(point.shape)))

    values = autograd.attach(tape.on_host(point), [tape.weights], lambda whole: [whole], tape.weights, shifted)
    return torch.autograd.grad(values, tape.weights, seeds, create_graph=True)[0]
