"""A computed relation as users read it."""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from pecten.engine.database import Database
from pecten.graph.recording import Inputs
from pecten.io.results import arrow_column, numpy_column
from pecten.provenance.base import Tracking
from pecten.provenance.registry import UNIT
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.bulk import python_rows


class Relation:
    """Tuples in ascending order; each comes as `(tag, tuple)` if the provenance gives tags."""

    def __init__(self, database: Database, name: str, tagged: bool = True) -> None:
        self.name, self.provenance, self.pool = name, database.provenance if tagged else UNIT, database.pool
        self.entities = database.entities
        self.complete = not database.unfinished  # False if an iteration limit cut the run short.
        relation, table = database.plan.symbols.relations[name], database.tables[name]
        keyed = int(name in database.plan.keyed)
        self.types: tuple[t.Type, ...] = database.plan.kinds[name][keyed:]
        self.field_names = relation.field_names or (None,) * len(self.types)
        self.method: str | None = None  # How the tags were found, where the provenance has more than one way.
        self._values: Any = None
        self._tensor: Any = None  # The values again, if gradients can flow from them.
        self._proofs: list[Any] | None = None
        self._keyed, self._kinds = keyed, database.plan.kinds[name]
        self._rows, self._is_sorted = table.rows[:, : table.arity], False  # A table never changes the rows that it has.
        if self.provenance.tracking is not Tracking.NOTHING:
            order = self._evaluate(database, database.order_of(name))
            self._rows, self._is_sorted = table.rows.take(order, axis=0)[:, : table.arity], True

    def _sorted_rows(self) -> Array:
        rows = self._rows  # Another thread may be sorting them too.
        if not self._is_sorted:
            order = self.pool.order(list(rows.T), self._kinds, len(rows))
            self._rows, self._is_sorted = rows.take(order, axis=0), True
        return self._rows

    @property
    def words(self) -> Array:
        """int64[columns, tuples]"""
        return self._sorted_rows()[:, self._keyed :].T

    def by_sample(self, samples: int) -> list["Relation"]:
        """The tuples of each sample of a batch."""
        if not self._keyed:
            return [self] * samples
        starts = np.searchsorted(self._sorted_rows()[:, 0], np.arange(samples + 1)).tolist()
        return [self.part(slice(*ends)) for ends in pairwise(starts)]

    def part(self, rows: slice | Array) -> "Relation":
        chosen, part = self.words.T[rows], copy.copy(self)
        part._rows, part._keyed = chosen, 0
        tags = (self._values, self._tensor, self._proofs)
        part._values, part._tensor, part._proofs = (None if each is None else each[rows] for each in tags)
        return part

    def _evaluate(self, database: Database, order: Array) -> Array:
        tensors: list[Any] = []
        if self.provenance.differentiable and database.recording.inputs.objects:
            from pecten.tensors import autograd

            variables, tensors = autograd.tensor_tags(database.recording.inputs.objects)
        samples = database.tables[self.name].columns[0][order] if self.name in database.plan.keyed else None
        gradient = bool(tensors) and autograd.wants_gradient(tensors)
        evaluation = database.answer(database.nodes_of(self.name)[order], gradient, samples=samples)
        kept = np.flatnonzero(evaluation.kept[0] | (order < database.tables[self.name].given))
        self._values, self.method = evaluation.values[0][kept], evaluation.method
        if tensors:
            model = autograd.result_model(tensors)
            attached = autograd.attach(evaluation, tensors, lambda found: [found[0, variables]], model)
            self._tensor = autograd.gathered(attached[0], kept)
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
        return python_rows(self.pool, self.words, self.types, len(self))

    @property
    def column_names(self) -> list[str]:
        """The declared names, with `column_0` and so on where one is missing or repeated."""
        names = self.field_names
        return [name if name and name not in names[:place] else f"column_{place}" for place, name in enumerate(names)]

    def tag_columns(self) -> dict[str, Array]:
        """The tags as the columns of a table: `probability`, `lower` and `upper`, or `tag`; none under `unit`."""
        if self._values is None:
            return {}
        name = "probability" if self.provenance.probabilistic else "tag"
        if self.provenance.probabilistic and self._values.ndim == 1 and self._values.dtype.kind == "f":
            columns = {name: self._values.astype(np.float64)}
        elif (tags := self.plain_tags or []) and self.provenance.probabilistic and isinstance(tags[0], tuple):
            columns = dict(zip(("lower", "upper"), np.array(tags, np.float64).T))
        elif all(isinstance(tag, float) or (isinstance(tag, int) and abs(tag) < 2**63) for tag in tags):
            columns = {name: np.array(tags)}
        else:
            columns = {name: np.array(list(map(self.provenance.tag_text, tags)), object)}
        return {"_" * (name in self.field_names) + name: column for name, column in columns.items()}

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`, with the tags first if there are any."""
        import pyarrow as pa

        tags = self.tag_columns()
        columns = [arrow_column(self.pool, words, kind) for words, kind in zip(self.words, self.types)]
        if not columns and not tags:  # A table without columns would otherwise forget its one row.
            return pa.table([pa.nulls(len(self))], ["flag"]).select([])
        return pa.table([*map(pa.array, tags.values()), *columns], [*tags, *self.column_names])

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow())

    def to_numpy(self) -> Array:
        """An array of [tuples, columns], tags first. It holds objects unless one number type holds every value."""
        columns = [*self.tag_columns().values()]
        columns += [numpy_column(self.pool, words, kind) for words, kind in zip(self.words, self.types)]
        dtype = np.result_type(*columns) if columns else np.dtype(np.int64)
        if len({column.dtype.kind == "b" for column in columns}) > 1 or (
            dtype.kind == "f"
            and any(c.dtype.kind in "iu" and (np.abs(c.astype(float)) >= 2**53).any() for c in columns)
        ):
            dtype = np.dtype(object)
        table = np.empty((len(self), len(columns)), dtype)
        for place, column in enumerate(columns):
            table[:, place] = column
        return table

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from pecten.context.results.printing import SHOWN_ROWS, table_format

        printer.text("".join(table_format([self], SHOWN_ROWS)).rstrip())

    def _repr_html_(self) -> str:
        from pecten.context.results.printing import html_table

        return html_table(self)

    def __len__(self) -> int:
        return len(self._rows)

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
