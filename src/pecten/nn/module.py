"""A program as a `torch.nn.Module`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch.compiler import is_compiling
from torch.jit import is_tracing

from pecten.context.batches import batch_size
from pecten.context.context import ScallopContext
from pecten.context.saving.pickling import check_format, stamped
from pecten.errors import Diagnostic, data_error, suggest, warn
from pecten.knowledge.knowledge import Knowledge
from pecten.nn.building import built_context, check_provenance
from pecten.nn.device import routes
from pecten.nn.device.backends import checked_backend, device_for
from pecten.nn.outputs import Columns, Output, declared_outputs
from pecten.nn.passes import Result, on_grounding
from pecten.nn.runs import on_batch
from pecten.nn.steps import Step
from pecten.nn.weights import shared_inputs
from pecten.provenance.objects.algebra import ObjectProvenance
from pecten.runtime.stopwatch import timed

MAX_CACHED_STEPS = 64
_REBUILT = ("_outputs", "_default", "_steps")
_in_func_transform = torch._C._are_functorch_transforms_active
_DISPATCHES = ("parallel", "serial", "single")


class Module(torch.nn.Module):
    """Call it with a batch for each input relation, by name. The result has the inputs' dtype and device.

    With `log_prob`, results are natural logarithms, and stay right where the probability would underflow.
    Tags are evaluated on the inputs' device. A `backend` of "numba" or "torch" chooses the evaluator whatever that is.
    `dispatch`, `jit`, `sparse_jacobian` and the like are accepted for scallopy's sake and change nothing.
    """

    backend = "auto"

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        program: str | None = None,
        relations: Iterable[tuple[str, Any]] | None = None,
        rules: Iterable[str] | None = None,
        facts: Mapping[str, Any] | None = None,
        provenance: str | None = None,
        custom_provenance: Any = None,
        non_probabilistic: Iterable[str] | None = None,
        input_mappings: Mapping[str, Any] | None = None,
        output_relation: str | None = None,
        output_mapping: Any = None,
        output_mappings: Mapping[str, Any] | None = None,
        k: int | None = None,
        train_k: int | None = None,
        test_k: int | None = None,
        wmc_with_disjunctions: bool | None = None,
        early_discard: bool | None = None,
        iter_limit: int | None = None,
        retain_topk: Mapping[str, int] | None = None,
        jit: bool = False,
        jit_name: str = "",
        jit_recompile: bool = False,
        dispatch: str = "parallel",
        sparse_jacobian: bool = False,
        monitors: Sequence[str] = (),
        log_prob: bool = False,
        budget: float | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.backend = checked_backend(backend)
        ctx = built_context(
            file, program, relations, rules, facts, provenance, custom_provenance, non_probabilistic, input_mappings,
            k, train_k, test_k, early_discard, iter_limit, retain_topk, monitors, budget,
        )  # fmt: skip
        self._attach(ctx, output_relation, output_mapping, output_mappings, dispatch, log_prob)

    @classmethod
    def over(
        cls,
        ctx: ScallopContext,
        output: str | None = None,
        output_mapping: Any = None,
        output_mappings: Mapping[str, Any] | None = None,
        dispatch: str = "parallel",
        debug_provenance: bool = False,
        jit: bool = False,
        jit_name: str = "",
        recompile: bool = False,
        sparse_jacobian: bool = False,
        retain_graph: bool = False,
        log_prob: bool = False,
    ) -> Self:
        """The layer behind `ctx.forward_function`."""
        layer = cls.__new__(cls)
        torch.nn.Module.__init__(layer)
        layer._attach(ctx, output, output_mapping, output_mappings, dispatch, log_prob)
        if debug_provenance and dispatch == "single":
            layer.register_forward_hook(print_result)
        return layer

    def _attach(
        self,
        ctx: ScallopContext,
        output: str | None,
        mapping: Any,
        mappings: Mapping[str, Any] | None,
        dispatch: str,
        log_prob: bool,
    ) -> None:
        check_provenance(ctx, log_prob)
        if dispatch not in _DISPATCHES:
            hint = f"give one of {_DISPATCHES}, or leave it out"
            raise data_error("bad-option", f"unknown dispatch {dispatch!r}", hint)
        self.ctx, self.log_prob = ctx, log_prob
        self.method: str | None = None  # How the last call found its result, if the provenance has several ways.
        self._outputs = declared_outputs(ctx.knowledge, output, mapping, mappings)
        # The columns for a relation that only a call names.
        self._default = outputs[0] if len(outputs := self._outputs) == 1 else Output.unchecked("", mapping)
        self._steps: dict[tuple[Any, ...], Step] = {}
        # `.to` and `.double` move it, and results follow it unless it is where it began.
        self.register_buffer("_placement", torch.empty(0, dtype=torch.float32, device="cpu"), persistent=False)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name not in _REBUILT}
        outputs = [(each.relation, each.tuples, each.scalar) for each in (self._default, *self._outputs)]
        return stamped({"attributes": state, "outputs": outputs})

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        super().__setstate__(state["attributes"])
        default, *outputs = (Output(*each) for each in state["outputs"])
        self._default, self._outputs, self._steps = default, tuple(outputs), {}

    def extra_repr(self) -> str:
        return f"provenance={self.ctx.provenance!r}, outputs={[output.relation for output in self._outputs]}"

    def forward(
        self,
        disjunctions: Mapping[str, Any] | None = None,
        output_relations: Any = None,
        output_mappings: Any = None,
        **inputs: Any,
    ) -> Any:
        if is_compiling():  # Kernels cannot be traced, so the layer runs as it is between two compiled graphs.
            return torch.compiler.disable(Module.forward)(
                self, disjunctions, output_relations, output_mappings, **inputs
            )
        if is_tracing():
            raise data_error("traced", "a trace would hold this call's result as a constant", "use `torch.compile`")
        if _in_func_transform():
            hint = "use `torch.autograd`; samples are independent, so one backward pass gives each its own gradient"
            raise data_error("traced", "a logic layer does not work under `torch.func`", hint)
        return self._evaluate(inputs, disjunctions, output_relations, output_mappings)

    @timed("forward")
    def _evaluate(self, inputs: dict[str, Any], disjunctions: Any, output_relations: Any, output_mappings: Any) -> Any:
        knowledge, shapes = self.ctx.knowledge, {}
        for name, given in inputs.items():
            if not isinstance(given, torch.Tensor):
                given = inputs[name] = _as_tensor_if_dense(name, given)
            if isinstance(given, torch.Tensor):
                shapes[name] = given.shape
        if disjunctions is not None:
            _check_disjunctions(disjunctions, inputs)
        shared = shared_inputs(knowledge, shapes, len(inputs))
        samples = batch_size({name: each for name, each in inputs.items() if name not in shared} if shared else inputs)
        outputs = self._outputs
        if output_relations is not None or output_mappings is not None or not outputs:
            outputs = self._chosen_outputs(knowledge, samples, output_relations, output_mappings)
        step = self._step(knowledge, tuple(inputs), shared, outputs)
        placement = self._buffers["_placement"]
        model = None if placement is None or (placement.dtype is torch.float32 and placement.is_cpu) else placement
        device = device_for(self.backend, inputs.values())
        if len(shapes) == len(inputs) and step.grounding:
            tensors = [each.expand(samples, *each.shape) if name in shared else each for name, each in inputs.items()]
            result = device and routes.on_grounding(device, step, step.grounding, tensors, self.log_prob, model)
            result = result or on_grounding(step, step.grounding, tensors, self.log_prob, model)
        else:
            call = (step, inputs, disjunctions or {}, samples, self.log_prob, model)
            result = (device and routes.on_batch(device, *call)) or on_batch(*call)
        vars(self)["method"] = result.method  # Plain assignment to a module costs microseconds.
        if len(outputs) == 1:
            return _shaped(step, result, outputs[0], result.layout[0])
        shaped = [_shaped(step, result, output, columns) for output, columns in zip(outputs, result.layout)]
        return {output.relation: each for output, each in zip(outputs, shaped)}

    def _step(
        self, knowledge: Knowledge, names: tuple[str, ...], shared: tuple[str, ...], outputs: tuple[Output, ...]
    ) -> Step:
        k = self.ctx.train_k if self.training else self.ctx.test_k
        key = (names, shared, None if outputs is self._outputs else outputs, k or self.ctx.k)
        step = self._steps.get(key)
        if step is None or step.knowledge is not knowledge:
            if len(self._steps) >= MAX_CACHED_STEPS or any(
                each.knowledge is not knowledge for each in list(self._steps.values())
            ):
                self._steps.clear()
            step = self._steps[key] = Step(knowledge, self.ctx.provenance_with(k), names, outputs, shared)
        return step

    def _chosen_outputs(self, knowledge: Knowledge, samples: int, relations: Any, mappings: Any) -> tuple[Output, ...]:
        outputs, stored = self._outputs, {output.relation: output for output in self._outputs}
        if relations is not None:
            rows = [relations] if isinstance(relations, str) else list(relations)
            rows = [[row] if isinstance(row, str) else list(row) for row in rows]
            if not (isinstance(relations, str) or len(rows) == samples) or len(set(map(len, rows))) > 1:
                hint = "give one name, or for each sample a name or a list of names of one length"
                raise data_error("bad-output", f"`output_relations` does not fit a batch of {samples}", hint)
            outputs = tuple(_reading(knowledge, names, stored.get(names[0], self._default)) for names in zip(*rows))
        elif isinstance(mappings, Mapping):
            outputs += tuple(Output(name, None) for name in mappings if name not in stored)
        if not outputs:
            raise data_error(
                "bad-output",
                "the layer has no output relation",
                "give `output_relation`, or `output_relations` in the call",
            )
        if mappings is not None:
            given = mappings if isinstance(mappings, Mapping) else {output.relation: mappings for output in outputs}
            outputs = tuple(
                replace(Output.of(knowledge, each.relation, given[each.relation]), by_sample=each.by_sample)
                if each.relation in given
                else each
                for each in outputs
            )
        return outputs


def print_result(layer: Module, inputs: Any, result: Any) -> None:
    print(result)


def _reading(knowledge: Knowledge, names: tuple[str, ...], model: Output) -> Output:
    for name in names:
        knowledge.arity(name)
        if knowledge.program.kinds_of(name) != knowledge.program.kinds_of(names[0]):
            message = f"`{name}` and `{names[0]}` have different types, so they cannot share the columns of one result"
            raise data_error("bad-output", message, "cast them to the same types, for example to String")
    return replace(model, relation=names[0], by_sample=names if len(set(names)) > 1 else None)


def _as_tensor_if_dense(name: str, given: Any) -> Any:
    if isinstance(given, np.ndarray) and given.dtype != object:
        return torch.tensor(given)
    if isinstance(given, list | tuple) and given and isinstance(given[0], torch.Tensor):
        if any(getattr(each, "shape", None) != given[0].shape for each in given):
            raise data_error(
                "bad-shape", f"the samples of the input `{name}` differ in shape", "give each the mapping's"
            )
        return torch.stack(given)
    return given


def _check_disjunctions(disjunctions: Any, inputs: Mapping[str, Any]) -> None:
    if not isinstance(disjunctions, Mapping):
        hint = "pass inputs by name, as in `layer(digit=x)`; `disjunctions` maps some of those names to their groups"
        raise data_error("bad-input", "`disjunctions`, the first argument, is not a dictionary", hint)
    for name in disjunctions:
        if name not in inputs:
            message = f"`disjunctions` names `{name}`, which is not an input of this call"
            warn(Diagnostic("ignored", message, None, suggest(str(name), inputs, "leave it out")))
        elif hasattr(inputs[name], "shape"):
            message = f"`disjunctions` does not apply to `{name}`, which is a tensor"
            warn(Diagnostic("ignored", message, None, "give its mapping `disjunctive=True` or `disjunctive_dim`"))


def _shaped(step: Step, result: Result, output: Output, columns: Columns) -> Any:
    values, place = result.values, slice(columns.start, columns.stop)
    if len(result.layout) > 1:
        values = values[:, place]
    if columns.chosen is not None:
        values = values[:, columns.chosen]
    if isinstance(step.provenance, ObjectProvenance):
        values = step.provenance.algebra.collate(values.tolist())
    if output.scalar and len(getattr(values, "shape", ())) > 1:
        values = values.squeeze(1)
    parts = [values] if columns.tuples is None else [columns.tuples, values]
    if result.proofs is not None:
        rows = [row[place] for row in result.proofs]
        parts.append(rows if columns.chosen is None else [[row[i] for i in columns.chosen] for row in rows])
    return parts[0] if len(parts) == 1 else tuple(parts)
