"""Which tuple each entry of an input tensor stands for."""

import itertools
from collections.abc import Iterable, Iterator, KeysView, ValuesView
from typing import Any, Self

import numpy as np

from pecten.errors import DataError, data_error
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

_VALUES = (int, float, str, bool, np.integer, np.floating, np.bool_)
_FORMS = "give a list or range of values or tuples, nested lists of equal length, or {0: values, 1: values, …}"
_STORED = (
    "kind", "shape", "tuples", "is_singleton", "disjunctive", "disjunctive_dim", "retain_threshold", "retain_k",
    "sample_dim", "sample_strategy", "supports_disjunctions",
)  # fmt: skip


def _bad(problem: str, hint: str = _FORMS) -> DataError:
    return data_error("bad-mapping", f"bad input mapping: {problem}", hint)


@entry_point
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
        if isinstance(mapping, InputMapping):  # It keeps the options that are not given anew.
            old = vars(mapping)
            disjunctive = disjunctive or old["disjunctive"]
            disjunctive_dim = old["disjunctive_dim"] if disjunctive_dim is None else disjunctive_dim
            retain_threshold = old["retain_threshold"] if retain_threshold is None else retain_threshold
            retain_k = old["retain_k"] if retain_k is None else retain_k
            sample_dim = old["sample_dim"] if sample_dim is None else sample_dim
            sample_strategy = old["sample_strategy"] if sample_strategy == "top" else sample_strategy
            supports_disjunctions = supports_disjunctions or old["supports_disjunctions"]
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
        self._retain(retain_k)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        mapping = cls.__new__(cls)
        vars(mapping).update(state)
        return mapping

    def __repr__(self) -> str:
        return f"<input mapping of shape {self.shape}>"

    @property
    def dimension(self) -> int:
        """How many axes one sample of the input has."""
        return len(self.shape)

    @property
    def prunes(self) -> bool:
        """Whether some entries of a sample are dropped, by their rank or by a threshold."""
        return self.retain_k is not None or self.retain_threshold is not None

    @property
    def draws(self) -> bool:
        """Whether the entries to keep are drawn at random."""
        return self.retain_k is not None and self.sample_strategy == "categorical"

    def set_sample_topk_facts(self, amount: int | None) -> None:
        """Keep only so many entries of each sample. As in scallopy, this clears `sample_dim`."""
        self.sample_dim = None
        self._retain(amount)

    def _retain(self, amount: int | None) -> None:
        most = len(self.tuples) if self.sample_dim is None else self.shape[self.sample_dim]
        if amount is not None and (amount < 1 or (amount > most and self.sample_strategy != "categorical")):
            raise _bad(f"`retain_k` is {amount}, but there are {most} entries to choose from", f"give 1 to {most}")
        self.retain_k = amount

    @property
    def expected_facts(self) -> float:
        """About how many entries of a sample survive pruning."""
        if self.retain_k is not None:
            return self.retain_k * (1 if self.sample_dim is None else len(self.tuples) / self.shape[self.sample_dim])
        return len(self.tuples) ** (0.5 if self.prunes else 1)

    def all_tuples(self) -> Iterator[tuple[Any, ...]]:
        """The fact that each entry stands for, in the order of the flattened tensor."""
        return iter(self.tuples)

    def all_indices(self) -> Iterator[tuple[int, ...]]:
        """The index of each entry, in the order of `all_tuples`."""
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
        """`[(probability, tuple)]`; or one such list for each sample, with a batch axis or with `batched`.

        Groups are numbered from 0 in each sample, or else by the counter's `get_and_increment()`.
        """
        has_batch = tuple(tensor.shape) != self.shape
        if has_batch and tuple(tensor.shape[1:]) != self.shape:
            raise _bad(f"its shape is {self.shape}, but the tensor's is {tuple(tensor.shape)}", "reshape the tensor")
        rows, samples = tensor.reshape(-1, len(self.tuples)), []
        for row, kept in zip(rows, self.retained(rows.detach().cpu().double().numpy())):
            tags = row.unbind()
            if self.supports_disjunctions:
                tags = list(zip(tags, self._group_numbers(mutual_exclusion_counter)))
            samples.append([(tags[i], self.tuples[i]) for i in np.flatnonzero(kept)])
        return samples if has_batch or batched else samples[0]

    def _group_numbers(self, counter: Any) -> list[int | None]:
        if (groups := self.groups()) is None:
            return [None] * len(self.tuples)
        distinct, places = np.unique(groups, return_inverse=True)
        numbers = [place if counter is None else counter.get_and_increment() for place in range(len(distinct))]
        return [numbers[place] for place in places]


def _read(mapping: Any) -> tuple[str, tuple[int, ...], list[Any]]:
    if isinstance(mapping, InputMapping):
        return mapping.kind, mapping.shape, [row[0] if mapping.is_singleton else row for row in mapping.tuples]
    if isinstance(mapping, dict):
        if not mapping or set(mapping) != set(range(len(mapping))):
            raise _bad("the keys of a dictionary must be 0, 1, …")
        if any(isinstance(axis, str | set) or not isinstance(axis, Iterable) for axis in mapping.values()):
            raise _bad("each axis of a dictionary must be a list or range of values")
        axes = [list(mapping[axis]) for axis in range(len(mapping))]
        if not all(axes):
            raise _bad("an axis is empty")
        return "dict", tuple(map(len, axes)), list(itertools.product(*axes))
    if hasattr(mapping, "tolist"):
        mapping = mapping.tolist()
    elif isinstance(mapping, Iterator | KeysView | ValuesView):
        mapping = list(mapping)
    if not isinstance(mapping, list | range):
        return "tuple" if isinstance(mapping, tuple) else "value", (), [mapping]
    shape = []
    elements: list[Any] = [mapping]
    while any(isinstance(element, list | range) for element in elements):
        lengths = {len(element) if isinstance(element, list | range) else -1 for element in elements}
        if len(lengths) > 1 or 0 in lengths:
            raise _bad("it is empty" if lengths == {0} else "its lists differ in length")
        shape.append(lengths.pop())
        lists, elements = elements, []
        for each in lists:
            elements += each  # This asks for all the room at once, so a vast range fails before it fills the memory.
    return "list", tuple(shape), elements
