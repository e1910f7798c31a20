"""Checks on tensors of probabilities."""

import numpy as np

from pecten.context.mappings import InputMapping
from pecten.engine.facts import ROUNDING, TENSOR_SUM_ROUNDING, bad_group, bad_tag
from pecten.errors import data_error
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array, kernel


def check_shape(relation: str, mapping: InputMapping, shape: tuple[int, ...]) -> None:
    if shape[1:] != mapping.shape or not shape:
        wanted = f"({', '.join(['batch', *map(str, mapping.shape)])}{',' * (not mapping.shape)})"
        hint = (
            "add a batch axis, as in `x[None]`"
            if shape == mapping.shape
            else "reshape the tensor, or change the mapping"
        )
        message = f"the input `{relation}` has the shape {tuple(shape)}, but its mapping needs {wanted}"
        raise data_error("bad-shape", message, hint)


def copy_checked(
    relation: str,
    mapping: InputMapping,
    groups: Array,
    provenance: Provenance,
    given: Array,
    weights: Array,
    first: int,
) -> None:
    """Copy `given[samples, entries]` to `weights[:, first:]`. `groups` numbers the entries' groups, or is empty."""
    most = 1.0 if provenance.probabilistic else np.inf
    sample, entry, total = _copy(given, groups, provenance.lowest, most, weights, first)
    if sample >= 0:
        place = f"the input `{relation}`, sample {sample}, fact {mapping.tuples[entry]}"
        raise bad_group(place, total) if total else bad_tag(place, given[sample, entry], provenance)


@kernel
def _copy(given: Array, groups: Array, least: float, most: float, weights: Array, first: int) -> tuple[int, int, float]:
    """Returns the first fault as (sample, entry, the sum of its group or 0), or a negative sample."""
    totals = np.zeros(len(groups))
    for sample in range(len(given)):
        for entry in range(given.shape[1]):
            if not least - ROUNDING <= given[sample, entry] <= most + ROUNDING:
                return sample, entry, 0.0
            weights[sample, first + entry] = min(max(given[sample, entry], least), most)
        for entry in range(len(groups)):
            totals[groups[entry]] += given[sample, entry]
        for group in range(len(groups)):
            if totals[group] > 1 + TENSOR_SUM_ROUNDING:
                return sample, group, totals[group]
            totals[group] = 0.0
    return -1, -1, 0.0


def exclusive_groups(mapping: InputMapping, provenance: Provenance) -> Array:
    groups = mapping.groups() if provenance.exclusive else None
    return np.empty(0, np.int64) if groups is None else np.array(groups)
