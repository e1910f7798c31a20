"""One call of a PyTorch layer, from its grounded parts to a tensor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pecten.batch.grounded import Grounded
from pecten.batch.grounder import Counts, Part
from pecten.batch.layout import Columns
from pecten.batch.outputs import Output
from pecten.nn.device.choice import on_device
from pecten.nn.device.device import NeedsHost
from pecten.nn.device.grounded import DevicePass
from pecten.provenance.base import Draws, Evaluation, intervals_of, least_exact
from pecten.runtime.threads import in_threads
from pecten.tensors.autograd import attach
from pecten.tensors.conversion import result_model
from pecten.tensors.passes import HostPass
from pecten.tensors.stored import current_tags
from pecten.tensors.tags import wants_gradient


class Request(NamedTuple):
    log: bool
    draws: Draws
    backend: str
    placement: Tensor | None  # Its dtype and device are the result's, where they are not the usual ones.
    outputs: int
    scalar: bool  # Whether the result is one column without an axis.


class Result(NamedTuple):
    values: Any  # A tensor [samples, columns], or an array of objects for a custom provenance.
    columns: list[Columns]
    evaluations: list[Evaluation]  # One for each part.

    @property
    def method(self) -> str | None:
        return least_exact(self.evaluations)


class Intervals(NamedTuple):
    """What a layer keeps of its latest call, to give the intervals if they are asked for. It holds no tape."""

    parts: list[Any]  # What `intervals_of` takes.
    outputs: Sequence[Output]
    columns: list[Columns]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, outputs: Sequence[Output], result: Result) -> "Intervals":
        parts = [each.intervals or each.values for each in result.evaluations]
        return cls(parts, outputs, result.columns, result.values.dtype, result.values.device)

    def tensors(self) -> list[Tensor]:
        """One for each output."""
        pairs = [torch.as_tensor(intervals_of(part)) for part in self.parts]
        whole, found = torch.cat(pairs).to(self.device, self.dtype), []
        for output, (start, stop, _, chosen) in zip(self.outputs, self.columns):
            own = whole[:, start:stop] if chosen is None else whole[:, start + chosen]
            found.append(own[:, 0] if output.scalar else own)
        return found


def evaluated(parts: Sequence[Part], request: Request, counts: Counts) -> Result:
    first = parts[0].grounded
    if first.provenance.takes_objects:
        evaluation = first.evaluate(first.weights(()))
        counts.on_host += 1
        return Result(evaluation.values, first.columns(evaluation.kept), [evaluation])
    inputs = [[*tensors, current_tags(grounded.stored)] if grounded.stored else tensors for grounded, tensors in parts]
    gradient = any([wants_gradient(tensors) for tensors in inputs])
    # Stored tags decide the result's dtype and device only for lack of other tensors.
    model = result_model([tensor for part in parts for tensor in part.tensors] or inputs[0], request.placement)
    passes: Sequence[HostPass | DevicePass]
    if device_pass := _on_device(first, inputs[0], gradient, request):
        counts.on_device += 1
        passes, kept = [device_pass], device_pass.kept
    else:
        counts.on_host += 1
        unrun = [HostPass.of(part.grounded, own, request.log, request.draws) for part, own in zip(parts, inputs)]
        passes = in_threads(lambda each, _: each.evaluate(gradient), unrun, "Evaluating tags", len(parts) == 1)
        kept = passes[0].evaluation.kept
    values = []
    for share, tensors in enumerate(inputs):
        tape = passes[share] if gradient and tensors else None
        values.append(attach(passes[share].values(model, request.scalar), tape, tensors, request.outputs == 1))
    joined = values[0] if len(values) == 1 else torch.cat(values)
    return Result(joined, first.columns(kept), [each.evaluation for each in passes])


def _on_device(grounded: Grounded, tensors: Sequence[Tensor], gradient: bool, request: Request) -> DevicePass | None:
    placed = on_device(request.backend, grounded, tensors)
    if placed is None:
        return None
    try:
        return DevicePass(grounded, placed, tensors, gradient, request.log, request.draws)
    except NeedsHost:
        return None
