"""Checks on tensors of probabilities."""

from collections.abc import Mapping

import numpy as np

from pecten.engine.facts import bad_group, bad_tag
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping
from pecten.provenance.base import TENSOR_SUM_ROUNDING, Provenance, within
from pecten.runtime.jit import Array, inline, lean_kernel
from pecten.runtime.pointers import reals


def shared_inputs(knowledge: Knowledge, shapes: Mapping[str, tuple[int, ...]], inputs: int) -> tuple[str, ...]:
    """Check the shapes of a call's dense inputs, and name those without a batch axis, which all samples share."""
    shared: tuple[str, ...] = ()
    for name, shape in shapes.items():
        mapping = knowledge.mappings.get(name)
        if mapping is None:
            knowledge.arity(name)
            hint = "set one with `input_mappings` or `set_input_mapping`, or pass a list of facts for each sample"
            raise data_error("bad-input", f"the input `{name}` is a tensor, but has no input mapping", hint)
        if shape and (*shape,)[1:] == mapping.shape:
            continue
        shared += (name,)
        if shape != mapping.shape:
            raise _bad_shape(name, mapping, shape, "reshape the tensor, or change the mapping")
        if len(shared) == inputs:
            raise _bad_shape(name, mapping, shape, "add a batch axis, as in `x[None]`; at least one input needs it")
    return shared


def _bad_shape(relation: str, mapping: InputMapping, shape: tuple[int, ...], hint: str) -> Exception:
    wanted = f"({', '.join(['batch', *map(str, mapping.shape)])}{',' * (not mapping.shape)})"
    message = f"the input `{relation}` has the shape {tuple(shape)}, but its mapping needs {wanted}"
    return data_error("bad-shape", message, hint)


def copy_checked(
    relation: str,
    mapping: InputMapping,
    groups: Array,
    provenance: Provenance,
    given: Array,
    weights: Array,
    first: int,
) -> None:
    """Copy `given[samples, entries]` to `weights[:, first:]`. `groups` comes from `exclusive_groups`."""
    sample, entry, total = _copy(given, groups, provenance.lowest, provenance.highest, weights, first)
    if sample >= 0:
        place = f"the input `{relation}`, sample {sample}, fact {mapping.tuples[entry]}"
        raise bad_group(place, total) if total else bad_tag(place, given[sample, entry], provenance)


_within = inline(within)


@lean_kernel
def _copy(given: Array, groups: Array, least: float, most: float, weights: Array, first: int) -> tuple[int, int, float]:
    """Returns the first fault as (sample, entry, the sum of its group or 0), or a negative sample."""
    for sample in range(len(given)):
        row, out, fine = given[sample], reals(weights[sample, first:]), True
        for entry in range(len(groups)):  # Each group is summed in the place of its first member.
            out[groups[entry]] = row[entry] + (out[groups[entry]] if groups[entry] < entry else 0.0)
        excess = -1
        for entry in range(len(groups) - 1, -1, -1):
            excess = entry if groups[entry] == entry and out[entry] > 1 + TENSOR_SUM_ROUNDING else excess
        total = out[excess] if excess >= 0 else 0.0
        for entry in range(len(row)):
            fine &= _within(row[entry], least, most)
            out[entry] = min(max(row[entry], least), most)
        for entry in range(0 if fine else len(row)):
            if not _within(row[entry], least, most):
                return sample, entry, 0.0
        if excess >= 0:
            return sample, excess, total
    return -1, -1, 0.0


def exclusive_groups(mapping: InputMapping, provenance: Provenance) -> Array:
    """The first entry of each entry's group, or nothing if there are no groups."""
    groups = mapping.groups() if provenance.exclusive else None
    return np.empty(0, np.int64) if groups is None else np.array(groups)
