"""A computed relation as users read it."""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from pecten.engine.database import Database
from pecten.provenance.base import Tracking
from pecten.provenance.recording import Inputs
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.python import to_python


class Relation:
    """Tuples in ascending order; each comes as `(tag, tuple)` if the provenance gives tags."""

    def __init__(self, database: Database, name: str) -> None:
        self.name, self.provenance, self.pool = name, database.provenance, database.pool
        self.complete = not database.unfinished  # False if an iteration limit cut the run short.
        relation, table = database.plan.symbols.relations[name], database.tables[name]
        keyed = int(name in database.plan.keyed)
        self.types: tuple[t.Type, ...] = database.plan.kinds[name][keyed:]
        self.field_names = relation.field_names or (None,) * len(self.types)
        order = database.order_of(name)
        self.method: str | None = None  # How the tags were found, where the provenance has more than one way.
        self._values: Any = None
        self._tensor: Any = None  # The values again, if gradients can flow from them.
        self._proofs: list[Any] | None = None
        if self.provenance.tracking is not Tracking.NOTHING:
            order = self._evaluate(database, order)
        rows = table.rows.take(order, axis=0)
        self.words: Array = rows[:, keyed : table.arity].T  # int64[columns, tuples]
        self._samples = rows[:, 0] if keyed else None

    def by_sample(self, samples: int) -> list["Relation"]:
        """The tuples of each sample of a batch."""
        if self._samples is None:
            return [self] * samples
        parts = [copy.copy(self) for _ in range(samples)]
        for part, ends in zip(parts, pairwise(np.searchsorted(self._samples, np.arange(samples + 1)).tolist())):
            own = slice(*ends)
            part.words, part._samples = self.words[:, own], None
            tags = (self._values, self._tensor, self._proofs)
            part._values, part._tensor, part._proofs = (None if each is None else each[own] for each in tags)
        return parts

    def _evaluate(self, database: Database, order: Array) -> Array:
        tensors: list[Any] = []
        if self.provenance.differentiable and database.recording.inputs.objects:
            from pecten.context import autograd

            variables, tensors = autograd.tensor_tags(database.recording.inputs.objects)
        evaluation = database.evaluate(
            database.nodes_of(self.name)[order], bool(tensors) and autograd.wants_gradient(tensors)
        )
        kept = np.flatnonzero(evaluation.kept[0] | (order < database.tables[self.name].given))
        self._values, self.method = evaluation.values[0][kept], evaluation.method
        if tensors:
            model = autograd.result_model(tensors)
            self._tensor = autograd.attach(evaluation, tensors, lambda found: [found[0, variables]], model)[0][kept]
        if evaluation.proofs:
            self._proofs = [with_ids(evaluation.proofs[0][root], database.recording.inputs) for root in kept]
        return order[kept]

    @property
    def plain_tags(self) -> list[Any] | None:
        """One for each tuple, with numbers in place of tensors; or None under `unit`."""
        return None if self._values is None else self.provenance.recover(self._values)

    @property
    def tags(self) -> list[Any] | None:
        if not self.provenance.differentiable:
            return self.plain_tags
        import torch

        tensors = (torch.tensor(self._values.tolist()) if self._tensor is None else self._tensor).unbind()
        return list(tensors if self._proofs is None else zip(tensors, self._proofs))

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        columns = [to_python(self.pool, column, kind) for column, kind in zip(self.words, self.types)]
        return zip(*columns) if columns else iter([()] * len(self))

    def __len__(self) -> int:
        return self.words.shape[1]

    def __iter__(self) -> Iterator[Any]:
        return zip(self.tags or (), self.tuples()) if self.provenance.gives_tags else self.tuples()

    def __repr__(self) -> str:
        return f"<relation {self.name}: {len(self):,} tuples>"


def with_ids(proofs: list[list[tuple[bool, int]]], inputs: Inputs) -> list[list[tuple[bool, int]]]:
    """Proofs over the ids that the user gave with the tags. An input without one gets a negative id."""

    def identify(variable: int) -> int:
        label = inputs.label(variable)
        return -variable - 1 if label.span or label.ordinal is None else label.ordinal

    return [[(holds, identify(variable)) for holds, variable in proof] for proof in proofs]
