"""A program as a JAX function, on the same kernels as the PyTorch layer. It does not import PyTorch."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from pecten.batch.grounded import ALL
from pecten.batch.grounder import Counts, Grounder
from pecten.batch.inputs import Batch, read_batch
from pecten.batch.observations.arrays import checked_mappings
from pecten.batch.observations.blame import naming_culprits, warn_if_impossible
from pecten.batch.observations.indicators import INDICATORS, LIKELIHOOD, ObservedProgram
from pecten.batch.observations.reader import ObservationReader, in_numpy, split_keyword
from pecten.batch.outputs import Output, declared_outputs
from pecten.context.context import ScallopContext
from pecten.errors import DataError, data_error
from pecten.nn.building import built_context, check_provenance
from pecten.provenance.arrays import pulled
from pecten.provenance.base import Draws, intervals_of, least_exact
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array
from pecten.runtime.stopwatch import timed

Pullback = Callable[[Array], list[Array]]


@entry_point
class JaxModule:
    """Takes `pecten.Module`'s arguments. Call it with an array `[batch, *mapping.shape]` for each input, by name.

    It works under `jit`, `grad` and `vmap`. Shapes are static there, so each input and output needs a mapping.
    """

    _observation_mappings: Mapping[str, Any] = {}  # A pickle may lack it.
    _reader: ObservationReader | None = None

    def __init__(
        self,
        *,
        output_relation: str | None = None,
        output_mapping: Any = None,
        output_mappings: Mapping[str, Any] | None = None,
        log_prob: bool = False,
        observation_mappings: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        ctx = built_context(**options)
        self._attach(ctx, output_relation, output_mapping, output_mappings, log_prob, observation_mappings)

    @classmethod
    def over(
        cls,
        ctx: ScallopContext,
        output: str | None = None,
        output_mapping: Any = None,
        output_mappings: Mapping[str, Any] | None = None,
        log_prob: bool = False,
        observation_mappings: Mapping[str, Any] | None = None,
    ) -> Self:
        """As `ctx.forward_function`. A function that `jit` has traced keeps the program as it was then."""
        layer = cls.__new__(cls)
        layer._attach(ctx, output, output_mapping, output_mappings, log_prob, observation_mappings)
        return layer

    def _attach(
        self, ctx: ScallopContext, output: str | None, mapping: Any, mappings: Any, log_prob: bool, observable: Any
    ) -> None:
        check_provenance(ctx, log_prob)
        provenance = ctx.provenance_with(None, for_layer=True)
        outputs = declared_outputs(ctx.knowledge, output, mapping, mappings)
        if provenance.takes_objects or provenance.gives_proofs:
            message = f"JAX cannot hold the tags of `{ctx.provenance}`, which are Python objects"
            raise data_error("provenance", message, "use a `Semiring`, or another differentiable provenance")
        if not (outputs or observable) or any(each.tuples is None for each in outputs):
            raise _no_output_mapping()
        self.ctx, self.log_prob = ctx, log_prob
        self._mappings = {each.relation: (each.tuples or (), each.scalar) for each in outputs}
        self._observation_mappings = checked_mappings(ctx.knowledge, observable)
        self._functions: dict[tuple[Any, ...], _JaxFunction] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_functions": {}, "_reader": None}

    @property
    def method(self) -> str | None:
        """How the last call found its result, if the provenance has several ways."""
        return next((each.method for each in reversed(self._functions.values())), None)

    @property
    def intervals(self) -> Any:
        """As `Module.intervals`, for the latest evaluation. Axes from `vmap` are part of its batch."""
        return next((each.intervals() for each in reversed(self._functions.values())), None)

    def __call__(self, **inputs: Any) -> Any:
        """Evaluate a batch. The result is an array, or a dictionary of them if there are several outputs.

        With `observations=`, as for `log_likelihood`, the results are posteriors.
        """
        if not self._mappings:
            raise _no_output_mapping()
        return self._evaluate(split_keyword(self.ctx.knowledge, inputs), inputs, is_likelihood=False)

    def log_likelihood(self, observations: Any, **inputs: Any) -> Any:
        """As `Module.log_likelihood`. Under `jit`, lists of atoms are constants, and arrays may be traced."""
        return self._evaluate(observations, inputs, is_likelihood=True)

    def _evaluate(self, observations: Any, inputs: dict[str, Any], is_likelihood: bool) -> Any:
        knowledge, provenance = self.ctx.knowledge, self.ctx.provenance_with(self.ctx.train_k, for_layer=True)
        arrays = {name: self._checked(name, given) for name, given in inputs.items()}
        observed = program = form = None
        if observations is not None or is_likelihood:
            if self._reader is None or self._reader.knowledge is not knowledge:
                self._reader = ObservationReader(knowledge, provenance, self._observation_mappings)
            observed = self._reader.read(observations, _converted)
            program, pieces, form, _ = observed
            dtype = jnp.result_type(float, *arrays.values())
            arrays[INDICATORS] = jnp.concatenate([jnp.asarray(piece, dtype) for piece in pieces], axis=1)
            knowledge = program.measured if is_likelihood else program.conditioned
        batch = read_batch(knowledge, arrays, None, object)
        arrays |= {name: jnp.broadcast_to(arrays[name], (batch.samples, *arrays[name].shape)) for name in batch.shared}
        key = (batch.names, form, is_likelihood)
        function = self._functions.pop(key, None)
        if function is None or not function.grounder.serves(knowledge):
            outputs, log = ((LIKELIHOOD,), True) if is_likelihood else (self._outputs(), self.log_prob)
            grounder = Grounder(knowledge, provenance, batch._replace(shared=()), outputs, Counts(), log, program)
            function = _JaxFunction(grounder, batch.names, log, program)
        self._functions[key] = function
        result = function.by_output(function(*arrays.values()))
        if observed and self._reader:
            self._reader.keep(observed)
        return result

    def _outputs(self) -> tuple[Output, ...]:
        wanted = {name: rows[0] if scalar else list(rows) for name, (rows, scalar) in self._mappings.items()}
        return declared_outputs(self.ctx.knowledge, None, None, wanted)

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


def _no_output_mapping() -> DataError:
    hint = "give `output_relation` and `output_mapping`, or `output_mappings`"
    return data_error("bad-output", "a JAX layer needs a mapping for each output, to know its shape", hint)


def _converted(given: Any) -> tuple[Any, Any, Array | None]:
    return (given, jnp, None) if isinstance(given, jax.core.Tracer) else in_numpy(given)


class _JaxFunction:
    """All the outputs side by side, with a custom derivative. On the host, axes from `vmap` join the batch."""

    def __init__(self, grounder: Grounder, names: tuple[str, ...], log: bool, observed: ObservedProgram | None) -> None:
        self.grounder, self.names, self.log, self.observed = grounder, names, log, observed
        self.bounds = [0, *accumulate(len(output.tuples or ()) for output in grounder.outputs)]
        self.method: str | None = None
        self._intervals: tuple[list[Any], Array] | None = None  # Those of each part, and the columns of the result.
        self._mappings = [grounder.knowledge.mappings[name] for name in names]
        # The last pass made for a gradient. Only equal inputs use it, so any order of calls is safe.
        self._latest: tuple[list[Array], Pullback] | None = None
        self._call = jax.custom_vjp(lambda *arrays: self._values(False, arrays))
        self._call.defvjp(lambda *arrays: (self._values(True, arrays), arrays), self._gradients)

    def __call__(self, *arrays: Any) -> Any:
        return self._call(*arrays)

    def by_output(self, whole: Any) -> Any:
        """An array for one output, and a dictionary of them for several."""
        shaped = {
            output.relation: whole[:, start] if output.scalar else whole[:, start:stop]
            for output, (start, stop) in zip(self.grounder.outputs, pairwise(self.bounds))
        }
        return shaped if len(shaped) > 1 else shaped.popitem()[1]

    def intervals(self) -> Any:
        jax.effects_barrier()
        if self._intervals is None or not self.grounder.provenance.gives_intervals:
            return None
        parts, columns = self._intervals
        return self.by_output(jnp.asarray(np.concatenate(list(map(intervals_of, parts)))[:, columns]))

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
        draws = Draws(self.grounder.knowledge.options.seed, partial(_seed_from, batches))
        batch = Batch(len(batches[0]), self.names, dict(zip(self.names, batches)), (), {}, {})
        with naming_culprits(self.observed, self.grounder, batch, draws) if self.observed else nullcontext():
            parts = self.grounder.ground(batch, draws)
            found = [each.evaluate(each.weights(vectors), gradient, self.log, draws) for each, vectors in parts]
        if self.observed and self.grounder.knowledge is self.observed.measured:
            warn_if_impossible(self.observed, self.grounder, batch, draws, found)
        self.method = least_exact(found)
        self.grounder.notices.of_method(self.method)
        # A mapping that names a tuple twice takes its column twice.
        spans = parts[0].grounded.outputs
        columns = np.concatenate([np.arange(start, stop)[ALL if own is None else own] for start, stop, _, own in spans])
        self._intervals = [each.intervals or each.values for each in found], columns
        ends = list(accumulate(len(evaluation.values) for evaluation in found))

        def pullback(seeds: Array) -> list[Array]:
            if len(columns) > spans[-1].stop:
                given, seeds = seeds, np.zeros((len(seeds), spans[-1].stop))
                np.add.at(seeds.T, columns, given.T)
            pieces = zip(parts, found, np.split(seeds, ends[:-1]))
            shares = [part.grounded.shares(pulled(evaluation, own)) for part, evaluation, own in pieces]
            return [np.concatenate([each[place].ravel() for each in shares]) for place in range(len(batches))]

        return np.concatenate([evaluation.values for evaluation in found])[:, columns], pullback


def _seed_from(batches: list[Array]) -> int:
    """A JAX function has no state. With a seed from its inputs, it repeats for equal ones and draws anew for others."""
    return zlib.crc32(b"".join(each.tobytes() for each in batches))


def _on_host(function: Callable[..., list[Array]], shapes: list[Any], arrays: Sequence[Any]) -> list[Any]:
    """Concrete arrays need no callback, so a bad input raises its own error and not one of XLA's."""

    def call(*given: Any) -> list[Array]:
        return function(*map(np.asarray, given))

    if any(isinstance(each, jax.core.Tracer) for each in arrays):
        return list(jax.pure_callback(call, shapes, *arrays, vmap_method="broadcast_all"))
    return list(map(jnp.asarray, call(*arrays)))
