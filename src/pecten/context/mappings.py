"""Which tuple each entry of an input tensor stands for."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pecten.errors import DataError, data_error
from pecten.runtime.jit import Array

_VALUES = (int, float, str, bool, np.integer, np.floating, np.bool_)
_FORMS = "give a list or range of values or tuples, nested lists of equal length, or {0: values, 1: values, …}"


def _bad(problem: str, hint: str = _FORMS) -> DataError:
    return data_error("bad-mapping", f"bad input mapping: {problem}", hint)


class InputMapping:
    """Maps the entries of a tensor of `shape` to facts. Axes are numbered without the batch axis."""

    def __init__(
        self,
        mapping: Any,
        disjunctive: bool = False,
        disjunctive_dim: int | None = None,
        retain_threshold: float | None = None,
        retain_k: int | None = None,
        sample_dim: int | None = None,
        sample_strategy: str | None = "top",
        supports_disjunctions: bool = False,
    ) -> None:
        self.kind, self.shape, elements = _read(mapping)
        self.is_singleton = not any(isinstance(element, tuple) for element in elements)
        self.tuples = [element if isinstance(element, tuple) else (element,) for element in elements]
        if len(set(map(len, self.tuples))) > 1:
            raise _bad("its tuples differ in length")
        if not all(isinstance(value, _VALUES) for row in self.tuples for value in row):
            raise _bad("its values must be ints, floats, strings or bools")
        for name, axis in (("disjunctive_dim", disjunctive_dim), ("sample_dim", sample_dim)):
            if axis is not None and not -self.dimension <= axis < self.dimension:
                raise _bad(f"`{name}` is {axis}, but its shape is {self.shape}", "axes count from 0, without the batch")
        if sample_strategy not in (None, "top", "categorical"):
            raise _bad(f"unknown sample strategy {sample_strategy!r}", 'use "top" or "categorical"')
        self.disjunctive, self.disjunctive_dim = disjunctive, disjunctive_dim
        self.retain_threshold, self.sample_dim, self.sample_strategy = retain_threshold, sample_dim, sample_strategy
        self.supports_disjunctions = supports_disjunctions
        self.set_sample_topk_facts(retain_k)

    @property
    def dimension(self) -> int:
        return len(self.shape)

    @property
    def prunes(self) -> bool:
        return self.retain_k is not None or self.retain_threshold is not None

    def set_sample_topk_facts(self, amount: int | None) -> None:
        most = len(self.tuples) if self.sample_dim is None else self.shape[self.sample_dim]
        if amount is not None and (amount < 1 or (amount > most and self.sample_strategy != "categorical")):
            raise _bad(f"`retain_k` is {amount}, but there are {most} entries to choose from", f"give 1 to {most}")
        self.retain_k = amount

    def all_tuples(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.tuples)

    def all_indices(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*map(range, self.shape))

    def __getitem__(self, index: int | tuple[int, ...]) -> tuple[Any, ...]:
        return self.tuples[np.arange(len(self.tuples)).reshape(self.shape)[index]]

    def groups(self) -> Array | None:
        """For each entry, the number of its exclusive group."""
        if self.disjunctive_dim is not None:
            entries = np.arange(len(self.tuples)).reshape(self.shape)
            return np.broadcast_to(entries.min(self.disjunctive_dim, keepdims=True), self.shape).ravel()
        return np.zeros(len(self.tuples), np.int64) if self.disjunctive else None

    def retained(self, batch: Array) -> Array:
        """Which entries of `batch[samples, entries]` survive pruning."""
        kept: Array = np.ones(batch.shape, np.bool_)
        if self.retain_k is not None and len(batch):
            shaped = batch.reshape(len(batch), *self.shape) if self.sample_dim is not None else batch
            axis = -1 if self.sample_dim is None else self.sample_dim % self.dimension + 1
            slices = np.moveaxis(shaped, axis, -1)
            if self.sample_strategy == "categorical":
                import torch

                flat = torch.from_numpy(slices.reshape(-1, slices.shape[-1]).astype(np.float64).clip(1e-300))
                chosen = (
                    torch.multinomial(flat, self.retain_k, replacement=True).numpy().reshape(*slices.shape[:-1], -1)
                )
            else:
                chosen = np.argsort(-slices, axis=-1, kind="stable")[..., : self.retain_k]
            marks = np.zeros(slices.shape, np.bool_)
            np.put_along_axis(marks, chosen, True, axis=-1)
            kept = np.moveaxis(marks, -1, axis).reshape(batch.shape)
        return kept if self.retain_threshold is None else kept & (batch >= self.retain_threshold)

    def process_tensor(self, tensor: Any, batched: bool = False, mutual_exclusion_counter: Any = None) -> list[Any]:
        """`[(probability, tuple)]`, or one such list for each sample if the tensor has a batch axis."""
        has_batch = tuple(tensor.shape) != self.shape
        if tuple(tensor.shape[1:] if has_batch else tensor.shape) != self.shape or (batched and not has_batch):
            raise _bad(f"its shape is {self.shape}, but the tensor's is {tuple(tensor.shape)}", "reshape the tensor")
        rows, groups = tensor.reshape(-1, len(self.tuples)), self.groups()
        numbers = [None] * len(self.tuples) if groups is None else np.unique(groups, return_inverse=True)[1].tolist()
        samples = [
            [
                ((row[i], numbers[i]) if self.supports_disjunctions else row[i], self.tuples[i])
                for i in np.flatnonzero(kept)
            ]
            for row, kept in zip(rows, self.retained(rows.detach().double().cpu().numpy()))
        ]
        return samples if has_batch else samples[0]


def _read(mapping: Any) -> tuple[str, tuple[int, ...], list[Any]]:
    if isinstance(mapping, dict):
        if not mapping or set(mapping) != set(range(len(mapping))):
            raise _bad("the keys of a dictionary must be 0, 1, …")
        axes = [list(mapping[axis]) for axis in range(len(mapping))]
        if not all(axes):
            raise _bad("an axis is empty")
        return "dict", tuple(map(len, axes)), list(itertools.product(*axes))
    if isinstance(mapping, np.ndarray):
        mapping = mapping.tolist()
    if not isinstance(mapping, list | range):
        return "tuple" if isinstance(mapping, tuple) else "value", (), [mapping]
    shape = []
    elements: list[Any] = [mapping]
    while any(isinstance(element, list | range) for element in elements):
        lengths = {len(element) if isinstance(element, list | range) else -1 for element in elements}
        if len(lengths) > 1 or 0 in lengths:
            raise _bad("it is empty" if lengths == {0} else "its lists differ in length")
        shape.append(lengths.pop())
        elements = list(itertools.chain.from_iterable(elements))
    return "list", tuple(shape), elements
