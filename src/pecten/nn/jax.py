"""A program as a JAX function, on the same kernels as the PyTorch layer. It does not import PyTorch."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from pecten.context.batches import batch_size
from pecten.context.context import ScallopContext, report
from pecten.errors import data_error
from pecten.nn.building import built_context, check_provenance
from pecten.nn.dense import DenseOutputs
from pecten.nn.outputs import declared_outputs
from pecten.nn.steps import Link, Step
from pecten.nn.weights import shared_inputs
from pecten.provenance.base import Evaluation
from pecten.runtime.jit import Array
from pecten.runtime.stopwatch import timed

Pullback = Callable[[Array], list[Array]]


class JaxModule:
    """Takes `pecten.Module`'s arguments. Call it with an array `[batch, *mapping.shape]` for each input, by name.

    It works under `jit`, `grad` and `vmap`. Shapes are static there, so each input and output needs a mapping.
    """

    def __init__(
        self,
        *,
        output_relation: str | None = None,
        output_mapping: Any = None,
        output_mappings: Mapping[str, Any] | None = None,
        log_prob: bool = False,
        **options: Any,
    ) -> None:
        self._attach(built_context(**options), output_relation, output_mapping, output_mappings, log_prob)

    @classmethod
    def over(
        cls,
        ctx: ScallopContext,
        output: str | None = None,
        output_mapping: Any = None,
        output_mappings: Mapping[str, Any] | None = None,
        log_prob: bool = False,
    ) -> Self:
        """As `ctx.forward_function`. A function that `jit` has traced keeps the program as it was then."""
        layer = cls.__new__(cls)
        layer._attach(ctx, output, output_mapping, output_mappings, log_prob)
        return layer

    def _attach(self, ctx: ScallopContext, output: str | None, mapping: Any, mappings: Any, log_prob: bool) -> None:
        check_provenance(ctx, log_prob)
        provenance, outputs = ctx.provenance_with(None), declared_outputs(ctx.knowledge, output, mapping, mappings)
        if provenance.takes_objects or provenance.gives_proofs:
            message = f"JAX cannot hold the tags of `{ctx.provenance}`, which are Python objects"
            raise data_error("provenance", message, "use a `Semiring`, or another differentiable provenance")
        if not outputs or any(each.tuples is None for each in outputs):
            hint = "give `output_relation` and `output_mapping`, or `output_mappings`"
            raise data_error("bad-output", "a JAX layer needs a mapping for each output, to know its shape", hint)
        self.ctx, self.log_prob = ctx, log_prob
        self._mappings = {each.relation: (each.tuples or (), each.scalar) for each in outputs}
        self._functions: dict[tuple[str, ...], _Function] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_functions": {}}

    @property
    def method(self) -> str | None:
        """How the last call found its result, if the provenance has several ways."""
        return next((each.method for each in reversed(self._functions.values())), None)

    def __call__(self, **inputs: Any) -> Any:
        arrays = {name: self._checked(name, given) for name, given in inputs.items()}
        shared = shared_inputs(self.ctx.knowledge, {name: each.shape for name, each in arrays.items()}, len(arrays))
        samples = batch_size({name: each for name, each in arrays.items() if name not in shared})
        arrays |= {name: jnp.broadcast_to(arrays[name], (samples, *arrays[name].shape)) for name in shared}
        function = self._functions.pop(tuple(arrays), None)
        if function is None or function.step.knowledge is not self.ctx.knowledge:
            knowledge = self.ctx.knowledge
            wanted = {name: rows[0] if scalar else list(rows) for name, (rows, scalar) in self._mappings.items()}
            outputs = declared_outputs(knowledge, None, None, wanted)
            step = Step(knowledge, self.ctx.provenance_with(self.ctx.train_k), tuple(arrays), outputs)
            function = _Function(step, self.log_prob)
        self._functions[tuple(arrays)] = function
        values = function(*arrays.values())
        shaped = {
            output.relation: values[:, start] if output.scalar else values[:, start:stop]
            for output, (start, stop) in zip(function.step.outputs, pairwise(function.bounds))
        }
        return shaped if len(shaped) > 1 else shaped.popitem()[1]

    def _checked(self, name: str, given: Any) -> Any:
        knowledge = self.ctx.knowledge
        knowledge.arity(name)
        mapping = knowledge.mappings.get(name)
        if mapping is None or not hasattr(given, "shape"):
            hint = "give it an input mapping, and pass an array with 0 for the facts that a sample lacks"
            raise data_error("bad-input", f"a JAX layer takes `{name}` only as an array", hint)
        if mapping.draws:
            hint = "draw with `jax.random` and pass 0 for the other facts, or use the strategy `top`"
            raise data_error("bad-mapping", f"a JAX function cannot sample `{name}`, since it has no key", hint)
        array = jnp.asarray(given)
        return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


class _Function:
    """All the outputs side by side, with a custom derivative. On the host, axes from `vmap` join the batch."""

    def __init__(self, step: Step, log: bool) -> None:
        self.step, self.log = step, log
        self.bounds = [0, *accumulate(len(output.tuples or ()) for output in step.outputs)]
        self.method: str | None = None
        self._mappings = [step.knowledge.mappings[name] for name in step.names]
        # The last pass made for a gradient. Only equal inputs use it, so any order of calls is safe.
        self._latest: tuple[list[Array], Pullback] | None = None
        self._call = jax.custom_vjp(lambda *arrays: self._values(False, arrays))
        self._call.defvjp(lambda *arrays: (self._values(True, arrays), arrays), self._gradients)

    def __call__(self, *arrays: Any) -> Any:
        return self._call(*arrays)

    def _values(self, gradient: bool, arrays: Sequence[Any]) -> Any:
        dtype = jnp.result_type(*arrays)

        @timed("forward")
        def values(*given: Array) -> list[Array]:
            batches = self._batches(given)
            found, pullback = self._evaluate(batches, gradient)
            self._latest = (batches, pullback) if gradient else None
            leading = given[0].shape[: given[0].ndim - self._mappings[0].dimension]
            return [found.astype(dtype).reshape(*leading, self.bounds[-1])]

        return _on_host(values, [jax.ShapeDtypeStruct((len(arrays[0]), self.bounds[-1]), dtype)], arrays)[0]

    def _gradients(self, arrays: Sequence[Any], seeds: Any) -> tuple[Any, ...]:
        @timed("backward")
        def gradients(seeds: Array, *given: Array) -> list[Array]:
            batches, latest = self._batches(given), self._latest
            known = latest is not None and all(map(np.array_equal, latest[0], batches))
            pullback = latest[1] if latest and known else self._evaluate(batches, True)[1]
            shares = pullback(np.array(seeds, np.float64, order="C").reshape(len(batches[0]), self.bounds[-1]))
            return [share.reshape(each.shape).astype(each.dtype) for share, each in zip(shares, given)]

        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays]
        return tuple(_on_host(gradients, shapes, [seeds, *arrays]))

    def _batches(self, given: Sequence[Array]) -> list[Array]:
        return [
            np.array(each, np.float64, order="C").reshape(-1, math.prod(mapping.shape))
            for each, mapping in zip(given, self._mappings)
        ]

    def _evaluate(self, batches: list[Array], gradient: bool) -> tuple[Array, Pullback]:
        if grounding := self.step.grounding:
            evaluation = grounding.evaluator(grounding.weights(batches), gradient, self.log)
            columns, split = np.arange(self.bounds[-1]), lambda found: [found[:, part] for part in grounding.slices]
        else:
            evaluation, columns, split = self._run(batches, gradient)
        self.method, backward = evaluation.method, evaluation.backward

        def pullback(seeds: Array) -> list[Array]:
            assert backward is not None
            if np.array_equal(columns, np.arange(len(columns))):
                return split(backward(seeds))
            merged = np.zeros(seeds.shape)
            np.add.at(merged.T, columns, seeds.T)
            return split(backward(merged))

        return evaluation.values[:, columns], pullback

    def _run(self, batches: list[Array], gradient: bool) -> tuple[Evaluation, Array, Pullback]:
        """For a program whose tuples depend on its weights. Also gives the matrix's column for each of the result."""
        route = self.step.batches()
        facts = [route.dense_facts(name, batch) for name, batch in zip(self.step.names, batches)]
        database = route.start(len(batches[0]), [block for block, _ in facts]).finish()
        report(database)
        dense = DenseOutputs(database, route.outputs)
        evaluation = dense.evaluate(gradient, self.log)
        links = [
            Link(batch.size, elements, database.variables.get(block, elements))
            for batch, (block, elements) in zip(batches, facts)
        ]
        columns = [
            np.arange(each.start, each.stop)[slice(None) if each.chosen is None else each.chosen]
            for each in dense.layout
        ]
        return evaluation, np.concatenate(columns), lambda found: [link.share(found) for link in links]


def _on_host(function: Callable[..., list[Array]], shapes: list[Any], arrays: Sequence[Any]) -> list[Any]:
    """Concrete arrays need no callback, so a bad input raises its own error and not one of XLA's."""

    def call(*given: Any) -> list[Array]:
        return function(*map(np.asarray, given))

    if any(isinstance(each, jax.core.Tracer) for each in arrays):
        return list(jax.pure_callback(call, shapes, *arrays, vmap_method="broadcast_all"))
    return list(map(jnp.asarray, call(*arrays)))
