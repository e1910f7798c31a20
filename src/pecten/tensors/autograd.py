"""The bridge from NumPy evaluations to PyTorch's autograd. This module is imported only once tensors are in use."""

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch.autograd import forward_ad

from pecten.errors import data_error
from pecten.provenance.base import Evaluation, Provenance
from pecten.runtime.jit import Array
from pecten.runtime.stopwatch import timed
from pecten.tensors import curvature

Split: TypeAlias = Callable[[Array], list[Array]]  # Shares the weights' gradient out among the tensors.
Shifted: TypeAlias = Callable[[list[Array]], Evaluation]  # Evaluates again, with flat offsets added to the tensors.

MANY_SCALARS = 200  # Fewer are not worth a function written in Python.

_keeps_graph = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)
_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}


def as_array(tensor: torch.Tensor) -> Array:
    return (tensor if tensor.dtype in _NUMPY_TYPES else tensor.float()).numpy(force=True)


def values_of(tensor: torch.Tensor, provenance: Provenance, reads: bool) -> Array:
    """Unless it `reads`, numbers stand in: such as any group may have, and such as nothing is discarded for."""
    return as_array(tensor) if reads else np.full(tensor.shape, 0.0 if provenance.exclusive else 0.5)


def like(array: Array, model: torch.Tensor) -> torch.Tensor:
    """`array` with the dtype and on the device of `model`."""
    if model.is_cpu and model.dtype in _NUMPY_TYPES:
        return torch.from_numpy(array.astype(_NUMPY_TYPES[model.dtype], order="C"))
    return torch.from_numpy(np.array(array, order="C")).to(model.dtype).to(model.device)


def _applied(function: type[torch.autograd.Function], *args: Any) -> Any:
    """`function.apply` without its Python loop over the arguments, which serves `torch.func` alone."""
    return super(torch.autograd.Function, function).apply(*args)  # type: ignore[misc]


class _Stacked(torch.autograd.Function):
    """`torch.stack` of scalars. That makes two tensors for each; this makes one, and only for a gradient that is not 0.

    Each scalar is still an input of the graph, so its hooks and all that lies behind it run as they would.
    """

    @staticmethod
    def forward(ctx: Any, values: Array, *scalars: torch.Tensor) -> torch.Tensor:
        return like(values, scalars[0])

    @staticmethod
    @timed("backward")
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            return (None, *seeds.unbind())
        values = as_array(seeds)
        (places,) = values.nonzero()
        zero, *others = like(np.concatenate([[0], values[places]]), seeds).unbind()
        gradients = [zero] * len(values)
        deque(map(gradients.__setitem__, places.tolist(), others), 0)
        return (None, *gradients)


def joined(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def stacked_scalars(tensors: Sequence[torch.Tensor], sparse: bool = False) -> torch.Tensor:
    """`sparse` says that most gradients are likely to be 0. If they are not, `torch.stack` is the faster."""
    if sparse and len(tensors) >= MANY_SCALARS and tensors[0].is_cpu and tensors[0].is_floating_point():
        with suppress(TypeError):  # One has an axis.
            numbers: list[Any] = list(map(torch.Tensor.tolist, tensors))
            values = np.frombuffer(array("d", numbers))
            refuse_tangents(tensors)
            if len(set(map(attrgetter("dtype"), tensors))) == 1:
                learns = torch.is_grad_enabled()
                return _applied(_Stacked, values, *tensors) if learns else like(values, tensors[0])
    try:
        return torch.stack(tuple(tensors)).reshape(len(tensors))
    except RuntimeError:  # Their shapes or devices differ.
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
        return torch.stack([tensor.reshape(()).to(device) for tensor in tensors])


def result_model(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """A tensor with the dtype and device that results should have: those of the widest floating-point input."""
    if tensors and all([tensor.dtype is torch.float32 and tensor.is_cpu for tensor in tensors]):
        return tensors[0]
    floating = [tensor for tensor in tensors if tensor.is_floating_point()]
    if not floating:
        return torch.empty(0, device=tensors[0].device if tensors else None)
    model = max(floating, key=lambda tensor: (not tensor.is_cpu, tensor.element_size()))
    if model.element_size() < 4 and torch.is_autocast_enabled(model.device.type):
        return model.new_empty(0, dtype=torch.float32)  # As autocast does for losses and for softmax on a GPU.
    return model


class Tape(NamedTuple):
    """What the reverse pass needs."""

    pull: Callable[[Array], Array]  # From the gradient by the values to the gradient by the weights.
    split: Split
    tensors: Sequence[torch.Tensor]
    states: Sequence[tuple[torch.Size, int] | None]  # The shape and version of each that needs a gradient.
    shifted: Shifted | None
    single_use: bool


class _Evaluated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: tuple[torch.Tensor, Tape], *tensors: torch.Tensor) -> torch.Tensor:
        values, ctx.tape = parts
        return values

    @staticmethod
    @timed("backward")
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tape = taken_tape(ctx)
        if not torch.is_grad_enabled():
            return (None, *_gradients(tape, seeds))
        if any(state and state[1] != tensor._version for state, tensor in zip(tape.states, tape.tensors)):
            # The first derivative is that at the old values, but the second would go to what made the new ones.
            raise RuntimeError("An input of a logic layer has been modified by an inplace operation; clone it first")
        return (None, *_Gradient.apply(tape, seeds, *tape.tensors))


def taken_tape(ctx: Any) -> Any:
    tape = ctx.tape
    if tape is None:
        raise RuntimeError("Trying to backward through a logic layer a second time; pass `retain_graph=True`")
    if tape.single_use and not _keeps_graph() and not torch.is_grad_enabled():
        ctx.tape = None  # As PyTorch frees saved tensors, so that a list of losses does not hold every step's tags.
    return tape


def _gradients(tape: Tape, seeds: torch.Tensor) -> list[Any]:
    shares = tape.split(tape.pull(np.ascontiguousarray(as_array(seeds), np.float64)))
    return [
        state and like(share.reshape(state[0]), each) for share, each, state in zip(shares, tape.tensors, tape.states)
    ]


class _Gradient(torch.autograd.Function):
    """The reverse pass under `create_graph`."""

    @staticmethod
    def forward(ctx: Any, tape: Tape, seeds: torch.Tensor, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.tape, ctx.seeds = tape, seeds.detach().clone()
        return tuple(_gradients(tape, seeds))

    @staticmethod
    @timed("backward")
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *way: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tape, seeds = ctx.tape, np.ascontiguousarray(as_array(ctx.seeds), np.float64)
        if tape.shifted is None:
            hint = "use a layer, without `normalize` or `softmax` in its program"
            raise data_error("second-derivative", "this result has no second derivative", hint)

        def values_and_gradients(offsets: list[Array]) -> list[Array]:
            evaluation = tape.shifted(offsets)
            values = np.where(np.isfinite(evaluation.values), evaluation.values, 0)
            return [values, *tape.split(evaluation.backward(seeds))]

        point = [as_array(each).astype(np.float64).ravel() for each in tape.tensors]
        direction = [0 * at if to is None else as_array(to).astype(np.float64).ravel() for at, to in zip(point, way)]
        changes = curvature.along(values_and_gradients, point, direction)
        models = (ctx.seeds, *tape.tensors)
        return (None, *(like(change.reshape(model.shape), model) for change, model in zip(changes, models)))


def attach(
    evaluation: Evaluation,
    tensors: Sequence[torch.Tensor],
    split: Split,
    model: torch.Tensor,
    shifted: Shifted | None = None,
    single_use: bool = False,
) -> torch.Tensor:
    """The values as a tensor whose gradient reaches `tensors`."""
    values, backward = like(evaluation.values, model), evaluation.backward
    if backward is None or not tensors:
        # As in scallopy, `backward()` works even if nothing is learnt.
        return values.requires_grad_(torch.is_grad_enabled())
    states = [(tensor.shape, tensor._version) if tensor.requires_grad else None for tensor in tensors]
    return _applied(_Evaluated, (values, Tape(backward, split, tensors, states, shifted, single_use)), *tensors)


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vector: torch.Tensor, places: Array) -> torch.Tensor:
        ctx.size, ctx.places = len(vector), torch.from_numpy(places).to(vector.device)
        return vector[ctx.places]

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> tuple[torch.Tensor, None]:
        return seeds.new_zeros(ctx.size).index_add(0, ctx.places, seeds), None


def gathered(vector: torch.Tensor, places: Array) -> torch.Tensor:
    """`vector[places]`, through which each of several results can call `backward()` in turn."""
    return _Gathered.apply(vector, places)


def wants_gradient(tensors: Sequence[torch.Tensor]) -> bool:
    refuse_tangents(tensors)
    return torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])


def refuse_tangents(tensors: Sequence[torch.Tensor]) -> None:
    """A result without a tangent would pass for one whose derivative is 0."""
    if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise data_error("forward-mode", "logic has no forward-mode derivative", "use `backward` or `autograd.grad`")


def tensor_tags(objects: dict[int, Any]) -> tuple[list[int], list[torch.Tensor]]:
    """The inputs whose tags are tensors, and those tensors as one, in a list that is empty if there are none."""
    variables = [variable for variable, tag in objects.items() if isinstance(tag, torch.Tensor)]
    return variables, [current_tags([objects[variable] for variable in variables])] if variables else []


def current_tags(tags: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stored tags as one tensor. An element of a parameter that has changed is read from the parameter afresh.

    The view itself would not do: those of `unbind` break when an optimiser steps, and all go stale with `.to`.
    """
    base = _parameter_behind(tags[0])
    if base is not None and _is_stale(tags[0]) and all([tag._base is base for tag in tags]):
        return gathered(base.view(-1), np.array([tag.storage_offset() for tag in tags]))
    return stacked_scalars([restored_tag(*_place(tag)) if _is_stale(tag) else tag for tag in tags])


def _is_stale(tag: torch.Tensor) -> bool:
    base = tag._base
    if base is None:
        return False
    return base._version > 0 or base.untyped_storage().data_ptr() != tag.untyped_storage().data_ptr()


def _parameter_behind(tag: torch.Tensor) -> torch.Tensor | None:
    base = tag._base
    if base is None or not (base.is_leaf and base.requires_grad):
        return None
    return base if base.is_contiguous() and base.storage_offset() == 0 else None


def _place(tag: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    base = _parameter_behind(tag)
    return (tag, None) if base is None else (base, int(tag.storage_offset()))


def tag_state(tag: torch.Tensor) -> tuple[torch.Tensor, int | None]:
    """(tensor, place in it or None), so that a copied model's tags follow the copy's parameters."""
    tensor, place = _place(tag)
    return tensor if tensor.is_leaf else tensor.detach(), place


def restored_tag(tensor: torch.Tensor, place: int | None) -> torch.Tensor:
    if place is None:
        return tensor
    with torch.enable_grad():
        return tensor.view(-1)[place]
