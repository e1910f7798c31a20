"""A program as a `torch.nn.Module`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from pecten.context.batches import batch_size
from pecten.context.context import ScallopContext
from pecten.context.knowledge import Knowledge
from pecten.errors import Diagnostic, data_error, warn
from pecten.nn.outputs import Columns, Output
from pecten.nn.steps import Result, Step
from pecten.nn.weights import check_shape
from pecten.provenance.objects import ObjectProvenance
from pecten.provenance.registry import DEFAULT_DIFFERENTIABLE, DEFAULT_K, DEFAULT_WITH_K

MAX_CACHED_STEPS = 64
_DISPATCHES = ("parallel", "serial", "single")


class Module(torch.nn.Module):
    """Call it with a batch for each input relation, by name. The result has the inputs' dtype and device.

    With `log_prob`, results are natural logarithms, and stay right where the probability would underflow.
    `dispatch`, `jit`, `sparse_jacobian` and the like are accepted for scallopy's sake and change nothing.
    """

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
    ) -> None:
        super().__init__()
        if provenance is None:
            provenance = DEFAULT_DIFFERENTIABLE if k is None and train_k is None and test_k is None else DEFAULT_WITH_K
        ctx = ScallopContext(
            provenance, custom_provenance, DEFAULT_K if k is None else k, train_k=train_k, test_k=test_k
        )
        if file is not None:
            ctx.import_file(file)
        if program is not None:
            ctx.add_program(program)
        for name, types in relations or ():
            ctx.add_relation(name, types)
        for rule in rules or ():
            ctx.add_rule(rule)
        ctx.set_non_probabilistic(non_probabilistic or ())
        for name, elements in (facts or {}).items():
            ctx.add_facts(name, elements)
        for name, mapping in (input_mappings or {}).items():
            ctx.set_input_mapping(name, mapping)
        for name, amount in (retain_topk or {}).items():
            ctx.set_sample_topk_facts(name, amount)
        ctx.set_early_discard(early_discard is not False)
        ctx.set_iter_limit(iter_limit)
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
        provenance = ctx.provenance_with(None)
        if not provenance.differentiable and not provenance.takes_objects:
            message = f"a layer needs a differentiable or custom provenance, and `{ctx.provenance}` is neither"
            raise data_error(
                "provenance", message, f"use one whose name starts with `diff`, such as `{DEFAULT_WITH_K}`"
            )
        if log_prob and not provenance.probabilistic:
            raise data_error("provenance", "`log_prob` needs a provenance whose tags are probabilities", "leave it out")
        if dispatch not in _DISPATCHES:
            raise data_error(
                "bad-option", f"unknown dispatch {dispatch!r}", f"give one of {_DISPATCHES}, or leave it out"
            )
        self.ctx, self.log_prob = ctx, log_prob
        wanted = mappings if mappings is not None else {} if output is None else {output: mapping}
        self._outputs = tuple(Output.of(ctx.knowledge, name, each) for name, each in wanted.items())
        self._steps: dict[tuple[Any, ...], Step] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_steps": {}}

    def extra_repr(self) -> str:
        return f"provenance={self.ctx.provenance!r}, outputs={[output.relation for output in self._outputs]}"

    def forward(
        self,
        disjunctions: Mapping[str, Any] | None = None,
        output_relations: Any = None,
        output_mappings: Any = None,
        **inputs: Any,
    ) -> Any:
        knowledge, tensors = self.ctx.knowledge, []
        if disjunctions is not None and not (
            isinstance(disjunctions, Mapping) and disjunctions.keys() <= inputs.keys()
        ):
            hint = (
                "pass inputs by name, as in `layer(digit=x)`; `disjunctions` maps some of those names to their groups"
            )
            raise data_error("bad-input", "`disjunctions`, the first argument, does not match the inputs", hint)
        for name, given in inputs.items():
            if not isinstance(given, torch.Tensor):
                given = inputs[name] = _as_tensor_if_dense(name, given)
            if isinstance(given, torch.Tensor):
                _check_tensor(knowledge, name, given, disjunctions)
                tensors.append(given)
        samples, outputs = batch_size(inputs), self._outputs
        if output_relations is not None or output_mappings is not None or not outputs:
            outputs = self._chosen_outputs(knowledge, samples, output_relations, output_mappings)
        step = self._step(knowledge, tuple(inputs), outputs)
        if len(tensors) == len(inputs) and step.grounding:
            result = step.on_grounding(step.grounding, tensors, self.log_prob)
        else:
            result = step.on_batch(inputs, disjunctions or {}, samples, self.log_prob)
        shaped = [_shaped(step, result, output, columns) for output, columns in zip(outputs, result.layout)]
        return shaped[0] if len(shaped) == 1 else {output.relation: each for output, each in zip(outputs, shaped)}

    def _step(self, knowledge: Knowledge, names: tuple[str, ...], outputs: tuple[Output, ...]) -> Step:
        k = self.ctx.train_k if self.training else self.ctx.test_k
        key = (names, None if outputs is self._outputs else outputs, k or self.ctx.k)
        step = self._steps.get(key)
        if step is None or step.knowledge is not knowledge:
            for name in names:
                knowledge.arity(name)
            if len(self._steps) >= MAX_CACHED_STEPS or any(
                each.knowledge is not knowledge for each in list(self._steps.values())
            ):
                self._steps.clear()
            step = self._steps[key] = Step(knowledge, self.ctx.provenance_with(k), names, outputs)
            for name in sorted(knowledge.mappings.keys() & step.plan.kinds.keys() - set(names)):
                message = f"`{name}` has an input mapping, but this call gives it no facts"
                warn(Diagnostic("missing-input", message, None, f"pass `{name}=…`"))
        return step

    def _chosen_outputs(self, knowledge: Knowledge, samples: int, relations: Any, mappings: Any) -> tuple[Output, ...]:
        outputs, stored = self._outputs, {output.relation: output for output in self._outputs}
        if relations is not None:
            rows = [relations] if isinstance(relations, str) else list(relations)
            rows = [[row] if isinstance(row, str) else list(row) for row in rows]
            if not (isinstance(relations, str) or len(rows) == samples) or len(set(map(len, rows))) > 1:
                hint = "give one name, or for each sample a name or a list of names of one length"
                raise data_error("bad-output", f"`output_relations` does not fit a batch of {samples}", hint)
            fallback = outputs[0] if len(outputs) == 1 else Output("", None)
            outputs = tuple(_reading(knowledge, names, stored.get(names[0], fallback)) for names in zip(*rows))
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


def _check_tensor(
    knowledge: Knowledge, name: str, tensor: torch.Tensor, disjunctions: Mapping[str, Any] | None
) -> None:
    if name not in knowledge.mappings:
        knowledge.arity(name)
        hint = "set one with `input_mappings` or `set_input_mapping`, or pass a list of facts for each sample"
        raise data_error("bad-input", f"the input `{name}` is a tensor, but has no input mapping", hint)
    check_shape(name, knowledge.mappings[name], tensor.shape)
    if disjunctions and name in disjunctions:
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
    if output.scalar and hasattr(values, "shape"):
        values = values.reshape(len(values), *values.shape[2:])
    parts = [values] if columns.tuples is None else [columns.tuples, values]
    if result.proofs is not None:
        rows = [row[place] for row in result.proofs]
        parts.append(rows if columns.chosen is None else [[row[i] for i in columns.chosen] for row in rows])
    return parts[0] if len(parts) == 1 else tuple(parts)
