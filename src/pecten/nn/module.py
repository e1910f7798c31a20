"""A program as a `torch.nn.Module`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch.compiler import is_compiling
from torch.jit import is_tracing

from pecten.batch.grounder import Counts, Grounder
from pecten.batch.inputs import Batch, read_batch
from pecten.batch.layout import Columns
from pecten.batch.observations.arrays import checked_mappings
from pecten.batch.observations.blame import naming_culprits, warn_if_impossible
from pecten.batch.observations.indicators import INDICATORS, KEYWORD, LIKELIHOOD
from pecten.batch.observations.reader import ObservationReader, Observed, split_keyword
from pecten.batch.outputs import Output, chosen_outputs, declared_outputs
from pecten.context.context import ScallopContext
from pecten.context.saving.pickling import check_format, stamped
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping
from pecten.nn.building import built_context, check_provenance
from pecten.nn.calls import Intervals, Request, Result, evaluated
from pecten.nn.device.choice import checked_backend, device_for
from pecten.nn.observations import converted, indicator_tensor
from pecten.provenance.base import Draws, Provenance
from pecten.provenance.objects.algebra import ObjectProvenance
from pecten.runtime.entry_points import entry_point
from pecten.runtime.stopwatch import timed
from pecten.tensors.private import in_func_transform, version_of
from pecten.tensors.stored import check_origins

MOST_GROUNDERS = 64
_REBUILT = (
    "_outputs", "_default", "_observation_mappings", "_knowledge", "_grounders", "_reader", "_origins", "_intervals",
    "counts",
)  # fmt: skip
_DISPATCHES = ("parallel", "serial", "single")


class Module(torch.nn.Module):
    """Call it with a batch for each input relation, by name. The result has the inputs' dtype and device.

    With `observations=` in a call, each sample's results are posteriors given its own; see `log_likelihood`.
    With `log_prob`, results are natural logarithms, and stay right where the probability would underflow.
    Tags are evaluated on the host unless the inputs' device is clearly faster; a `backend` of "numba" or "torch"
    decides that instead. `counts` says how many runs the layer has made, and where it evaluated its calls.
    `dispatch`, `jit`, `sparse_jacobian` and the like are accepted for scallopy's sake and change nothing.
    """

    backend = "auto"

    @entry_point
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
        observation_mappings: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.backend = checked_backend(backend)
        ctx = built_context(
            file, program, relations, rules, facts, provenance, custom_provenance, non_probabilistic, input_mappings,
            k, train_k, test_k, early_discard, iter_limit, retain_topk, monitors, budget,
        )  # fmt: skip
        self._attach(ctx, output_relation, output_mapping, output_mappings, dispatch, log_prob, observation_mappings)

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
        observation_mappings: Mapping[str, Any] | None = None,
    ) -> Self:
        """The layer behind `ctx.forward_function`."""
        layer = cls.__new__(cls)
        torch.nn.Module.__init__(layer)
        layer._attach(ctx, output, output_mapping, output_mappings, dispatch, log_prob, observation_mappings)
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
        observation_mappings: Any,
    ) -> None:
        check_provenance(ctx, log_prob)
        if dispatch not in _DISPATCHES:
            hint = f"give one of {_DISPATCHES}, or leave it out"
            raise data_error("bad-option", f"unknown dispatch {dispatch!r}", hint)
        self.ctx, self.log_prob = ctx, log_prob
        self.method: str | None = None  # How the last call found its result, if the provenance has several ways.
        self._outputs = declared_outputs(ctx.knowledge, output, mapping, mappings)
        self._observation_mappings = checked_mappings(ctx.knowledge, observation_mappings)
        # The columns for a relation that only a call names.
        self._default = outputs[0] if len(outputs := self._outputs) == 1 else Output.unchecked("", mapping)
        # `.to` and `.double` move it, and results follow it unless it is where it began. A buffer would do that too,
        # but DistributedDataParallel would broadcast it.
        self._placement = torch.empty(0, dtype=torch.float32, device="cpu")
        self._begin([])

    def _begin(self, origins: list[tuple[str, torch.Tensor, int]]) -> None:
        self.counts = Counts()
        self._intervals: Intervals | None = None
        self._grounders: dict[tuple[Any, ...], tuple[Grounder, list[tuple[str, torch.Tensor, int]]]] = {}
        self._knowledge: Knowledge | None = None  # What the grounders and the reader were made for.
        self._reader: ObservationReader | None = None
        self._origins = origins  # Those of the tags that came with a copy, which has lost their autograd graphs.

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], *args: Any, **options: Any) -> Self:
        self._placement = fn(self._placement)
        return super()._apply(fn, *args, **options)

    def _all_origins(self) -> list[tuple[str, torch.Tensor, int]]:
        blocks = self.ctx.knowledge.blocks
        return [*self._origins, *((block.relation, *origin) for block in blocks for origin in block.origins)]

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name not in _REBUILT}
        outputs = [(each.relation, each.tuples, each.scalar) for each in (self._default, *self._outputs)]
        origins = [(name, tensor, version_of(tensor) == version) for name, tensor, version in self._all_origins()]
        observable = {relation: mapping.__getstate__() for relation, mapping in self._observation_mappings.items()}
        return stamped({"attributes": state, "outputs": outputs, "origins": origins, "observable": observable})

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        attributes = dict(state["attributes"])
        if state["format"] == 1:  # The placement was a buffer.
            attributes["_buffers"] = dict(attributes["_buffers"])
            attributes["_placement"] = attributes["_buffers"].pop("_placement")
        super().__setstate__(attributes)
        default, *outputs = (Output(*each) for each in state["outputs"])
        self._default, self._outputs = default, tuple(outputs)
        observable = state.get("observable", {})
        self._observation_mappings = {relation: InputMapping.from_state(each) for relation, each in observable.items()}
        origins = state.get("origins", ())
        self._begin([(name, tensor, version_of(tensor) if is_current else -1) for name, tensor, is_current in origins])

    @property
    def intervals(self) -> Any:
        """For the latest call: the result's shape with a last axis of (lower, upper), equal where it is exact.

        An estimate's interval holds the true value at least 99 times in 100. Under `log_prob` both ends are logarithms.
        It is None before the first call, and under a provenance that makes no such promise.
        """
        if self._intervals is None:
            return None
        found, outputs = self._intervals.tensors(), self._intervals.outputs
        return found[0] if len(found) == 1 else {output.relation: each for output, each in zip(outputs, found)}

    def extra_repr(self) -> str:
        """What `print(model)` shows of the layer."""
        return f"provenance={self.ctx.provenance!r}, outputs={[output.relation for output in self._outputs]}"

    @property
    def forward_fn(self) -> Self:
        """The layer itself. In scallopy, a `Module` wraps a forward function of this name."""
        return self

    def forward(
        self,
        disjunctions: Mapping[str, Any] | None = None,
        output_relations: Any = None,
        output_mappings: Any = None,
        **inputs: Any,
    ) -> Any:
        """Evaluate a batch. Each input is a tensor for its mapping, or a list of facts for each sample.

        `disjunctions` gives the exclusive groups within such lists. `output_relations` and `output_mappings` replace
        the layer's own for this call. With `observations=`, as for `log_likelihood`, the results are posteriors.
        """
        if is_compiling():  # Kernels cannot be traced, so the layer runs as it is between two compiled graphs.
            return torch.compiler.disable(Module.forward)(
                self, disjunctions, output_relations, output_mappings, **inputs
            )
        _check_untraced()
        return self._forward(inputs, disjunctions, output_relations, output_mappings)

    def log_likelihood(self, observations: Any, disjunctions: Mapping[str, Any] | None = None, **inputs: Any) -> Any:
        """The logarithm of the probability of each sample's observations, as a differentiable tensor `[batch]`.

        `observations` has a list of atoms for each sample, such as `["wet()", "not rain()"]`. Or it is a dictionary
        with a tensor for some of the `observation_mappings`: 1 is true, 0 is false, and NaN or -1 is missing. A
        disjunctive mapping also takes class indices. The inputs are as in a call, but need no batch axis.
        """
        if is_compiling():
            return torch.compiler.disable(Module.log_likelihood)(self, observations, disjunctions, **inputs)
        _check_untraced()
        return self._log_likelihood(observations, inputs, disjunctions)

    @entry_point
    @timed("forward")
    def _forward(self, inputs: dict[str, Any], disjunctions: Any, output_relations: Any, output_mappings: Any) -> Any:
        knowledge = self._current_knowledge()
        observations = split_keyword(knowledge, inputs) if KEYWORD in inputs else None
        _make_dense(inputs)
        observed = None if observations is None else self._add_indicators(observations, inputs)
        if observed:
            knowledge = observed.program.conditioned
        batch, outputs = read_batch(knowledge, inputs, disjunctions, torch.Tensor), self._outputs
        if output_relations is not None or output_mappings is not None or not outputs:
            outputs = chosen_outputs(
                knowledge, outputs, self._default, batch.samples, output_relations, output_mappings
            )
        grounder = self._grounder(knowledge, batch, outputs, self.log_prob, observed)
        request = self._request(knowledge, outputs, self.log_prob)
        if observed:
            with naming_culprits(observed.program, grounder, batch, request.draws):
                result = self._evaluated(grounder, batch, request)
            self._observation_reader().keep(observed)
        else:
            result = self._evaluated(grounder, batch, request)
        shaped = [_shaped(grounder.provenance, result, *each) for each in zip(outputs, result.columns)]
        return shaped[0] if len(outputs) == 1 else {output.relation: each for output, each in zip(outputs, shaped)}

    @entry_point
    @timed("forward")
    def _log_likelihood(self, observations: Any, inputs: dict[str, Any], disjunctions: Any) -> Any:
        _make_dense(inputs)
        observed = self._add_indicators(observations, inputs)
        knowledge, outputs = observed.program.measured, (LIKELIHOOD,)
        batch = read_batch(knowledge, inputs, disjunctions, torch.Tensor)
        grounder = self._grounder(knowledge, batch, outputs, True, observed)
        request = self._request(knowledge, outputs, log=True)
        result = self._evaluated(grounder, batch, request)
        self._observation_reader().keep(observed)
        warn_if_impossible(observed.program, grounder, batch, request.draws, result.evaluations)
        return result.values

    def _current_knowledge(self) -> Knowledge:
        """Whatever was made for an earlier state of the context is dropped."""
        knowledge = self.ctx.knowledge
        if knowledge is not self._knowledge:
            vars(self).update(_knowledge=knowledge, _grounders={}, _reader=None)
        return knowledge

    def _observation_reader(self) -> ObservationReader:
        knowledge, reader = self._current_knowledge(), self._reader
        if reader is None:
            provenance = self.ctx.provenance_with(None, for_layer=True)
            reader = self._reader = ObservationReader(knowledge, provenance, self._observation_mappings)
        return reader

    def _add_indicators(self, observations: Any, inputs: dict[str, Any]) -> Observed:
        observed = self._observation_reader().read(observations, converted)
        inputs[INDICATORS] = indicator_tensor(observed, observations, inputs)
        return observed

    def _evaluated(self, grounder: Grounder, batch: Batch, request: Request) -> Result:
        on_host = device_for(request.backend, list(batch.dense.values())) is None
        result = evaluated(grounder.ground(batch, request.draws, on_host), request, self.counts)
        method = result.method
        grounder.notices.of_method(method)
        intervals = Intervals.of(grounder.outputs, result) if grounder.provenance.gives_intervals else None
        vars(self).update(method=method, _intervals=intervals)  # Assignment to a module costs microseconds.
        return result

    def _request(self, knowledge: Knowledge, outputs: tuple[Output, ...], log: bool) -> Request:
        draws = Draws(knowledge.options.seed, _fresh_seed if self.training else None)
        is_moved = self._placement.dtype is not torch.float32 or not self._placement.is_cpu
        scalar = len(outputs) == 1 and outputs[0].scalar
        return Request(log, draws, self.backend, self._placement if is_moved else None, len(outputs), scalar)

    def _grounder(
        self, knowledge: Knowledge, batch: Batch, outputs: tuple[Output, ...], log: bool, observed: Observed | None
    ) -> Grounder:
        k = self.ctx.train_k if self.training else self.ctx.test_k
        form = observed.form if observed else None
        key = (batch.names, batch.shared, None if outputs is self._outputs else outputs, k or self.ctx.k, form)
        known = self._grounders.get(key)
        if known is None or not known[0].serves(knowledge):
            if len(self._grounders) >= MOST_GROUNDERS:
                self._grounders.clear()
            provenance = self.ctx.provenance_with(k, for_layer=True)
            grounder = Grounder(
                knowledge, provenance, batch, outputs, self.counts, log, observed.program if observed else None
            )
            known = self._grounders[key] = grounder, self._all_origins()
        if known[1]:
            check_origins(known[1])
        return known[0]


def _check_untraced() -> None:
    if is_tracing():
        raise data_error("traced", "a trace would hold this call's result as a constant", "use `torch.compile`")
    if in_func_transform():
        hint = "use `torch.autograd`; samples are independent, so one backward pass gives each its own gradient"
        raise data_error("traced", "a logic layer does not work under `torch.func`", hint)


def _make_dense(inputs: dict[str, Any]) -> None:
    for name, given in inputs.items():
        if not isinstance(given, torch.Tensor):
            inputs[name] = _as_tensor_if_dense(name, given)


def _fresh_seed() -> int:
    """From PyTorch's own generator, so that draws follow `torch.manual_seed`."""
    return int(torch.randint(1 << 62, (), device="cpu"))


def print_result(layer: Module, inputs: Any, result: Any) -> None:
    print(result)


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


def _shaped(provenance: Provenance, result: Result, output: Output, columns: Columns) -> Any:
    values, place = result.values, slice(columns.start, columns.stop)
    if len(result.columns) > 1:
        values = values[:, place]
    if columns.chosen is not None and not np.array_equal(columns.chosen, np.arange(values.shape[1])):
        values = values[:, columns.chosen]
    if isinstance(provenance, ObjectProvenance):
        values = provenance.algebra.collate(values.tolist())
    if output.scalar and len(getattr(values, "shape", ())) > 1:
        values = values.squeeze(1)
    parts = [values] if columns.tuples is None else [columns.tuples, values]
    if (proofs := result.evaluations[0].proofs) is not None:
        rows = [row[place] for row in proofs]
        parts.append(rows if columns.chosen is None else [[row[i] for i in columns.chosen] for row in rows])
    return parts[0] if len(parts) == 1 else tuple(parts)
