"""Observations that are given as an array over a mapping. The arithmetic works for NumPy, PyTorch and JAX alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pecten.batch.observations.indicators import Observable
from pecten.errors import DataError, data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.mappings import InputMapping
from pecten.provenance.base import ROUNDING
from pecten.runtime.jit import Array

MISSING = "write NaN or -1 for what is missing"


def checked_mappings(knowledge: Knowledge, given: Any) -> dict[str, InputMapping]:
    """From a layer's argument `observation_mappings`."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise data_error("bad-mapping", "`observation_mappings` is not a dictionary", "write `{relation: mapping}`")
    mappings = {relation: InputMapping(mapping) for relation, mapping in given.items()}
    for relation, mapping in mappings.items():
        knowledge.mapped_block(relation, mapping.tuples, "observation mapping", knowledge.pool.fork())
        if mapping.prunes:
            message = f"the observation mapping of `{relation}` prunes its entries"
            raise data_error("bad-mapping", message, f"leave out `retain_k` and `retain_threshold`, and {MISSING}")
    return mappings


class MappedObservations:
    """Each entry of a mapping is a slot; but if the mapping is disjunctive, each of its groups is."""

    def __init__(self, knowledge: Knowledge, relation: str, mapping: InputMapping) -> None:
        self._relation, self._shape = relation, mapping.shape
        self._order = np.arange(len(mapping.tuples))  # The entries, slot by slot.
        self._index_shape: tuple[int, ...] | None = None
        width = 1
        if mapping.disjunctive_dim is not None:
            grouped = np.moveaxis(self._order.reshape(mapping.shape), mapping.disjunctive_dim, -1)
            self._order, self._index_shape, width = grouped.ravel(), grouped.shape[:-1], grouped.shape[-1]
        elif mapping.disjunctive and mapping.shape:
            self._index_shape, width = (), len(self._order)
        words = knowledge.mapped_block(relation, mapping.tuples, "observation mapping").columns
        rows = list(map(tuple, words.T[self._order].tolist()))
        self.observable = Observable(relation, tuple(range(len(rows[0]))), rows, width)

    def indicators(self, given: Any, xp: Any, on_host: Array | None) -> Any:
        """[samples, cells], from an array of the library `xp`. Its values are checked if they are `on_host` too."""
        shape, width = tuple(given.shape), self.observable.width
        slots = len(self._order) // width
        if shape and shape[1:] == self._index_shape:
            if on_host is not None:
                self._check(on_host, (on_host >= width) | (on_host % 1 > 0), f"give an index below {width}")
            indices = (on_host if on_host is not None else given).reshape(shape[0], slots, 1)
            cells = (indices == np.arange(width + 1)) | ~(indices >= 0)
            return cells.reshape(shape[0], self.observable.cells)
        if not shape or shape[1:] != self._shape:
            raise self._bad_shape(shape)
        if on_host is not None:
            self._check_fractions(on_host)
        values = self._by_slot(given)
        is_known = values >= 0
        none = 1 - values if self._index_shape is None else xp.zeros_like(values[..., :1])
        cells = xp.concatenate([xp.where(is_known, values, 1), xp.where(is_known[..., :1], none, 1)], axis=2)
        return cells.reshape(shape[0], self.observable.cells)

    def _by_slot(self, given: Any) -> Any:
        """[samples, slots, width]"""
        samples, entries, width = len(given), len(self._order), self.observable.width
        flat = given.reshape(samples, entries)
        return (flat if width == 1 else flat[:, self._order]).reshape(samples, entries // width, width)

    def _check_fractions(self, given: Array) -> None:
        self._check(given, given > 1 + ROUNDING, "give 1 for true, 0 for false, or a likelihood between them")
        if self.observable.width > 1:
            is_known = self._by_slot(given) >= 0
            if (is_mixed := is_known.any(2) & ~is_known.all(2)).any():
                message = (
                    f"the observations of `{self._relation}`, sample {is_mixed.any(1).argmax()}, lack part of a group"
                )
                raise data_error("bad-observation", message, "give 1 for each member that may hold, or leave out all")

    def _check(self, given: Array, is_bad: Array, hint: str) -> None:
        is_bad = is_bad | ((given < 0) & (given % 1 > 0))  # A negative fraction is more likely a logit than a gap.
        if is_bad.any():
            place = tuple(np.argwhere(is_bad)[0].tolist())
            entry = f", entry {place[1:]}" * (len(place) > 1)
            message = (
                f"the observations of `{self._relation}`, sample {place[0]}{entry}, have the value {given[place]:g}"
            )
            raise data_error("bad-observation", message, f"{hint}; {MISSING}")

    def _bad_shape(self, shape: tuple[int, ...]) -> DataError:
        def spelled(axes: tuple[int, ...]) -> str:
            return f"({', '.join(['batch', *map(str, axes)])}{',' * (not axes)})"

        message = f"the observations of `{self._relation}` have the shape {shape}, not {spelled(self._shape)}"
        if self._index_shape is None:
            return data_error("bad-shape", message, "reshape them; to give class indices, make the mapping disjunctive")
        return data_error("bad-shape", message, f"reshape them, or give class indices as {spelled(self._index_shape)}")
