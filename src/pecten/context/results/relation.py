"""A computed relation as users read it."""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from pecten.context.results.printing import SHOWN_ROWS, html_table, table_format
from pecten.context.results.tags import Tags, TagStore
from pecten.errors import Diagnostic, warn
from pecten.io.results import arrow_column, numpy_column
from pecten.provenance.base import ESTIMATE, Tracking
from pecten.provenance.registry import DEFAULT_DIFFERENTIABLE, DEFAULT_PROBABILISTIC, UNIT
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.bulk import python_rows


@entry_point
class Relation:
    """Tuples in ascending order; each comes as `(tag, tuple)` if the provenance gives tags."""

    def __init__(self, store: TagStore, name: str, tagged: bool = True) -> None:
        database = store.database
        self.name, self.provenance, self.pool = name, database.provenance if tagged else UNIT, database.pool
        self.entities = database.entities
        self.complete = not database.unfinished  # False if an iteration limit cut the run short.
        relation, table = database.plan.symbols.relations[name], database.tables[name]
        keyed = int(name in database.plan.keyed)
        self.types: tuple[t.Type, ...] = database.plan.kinds[name][keyed:]
        self.field_names = relation.field_names or (None,) * len(self.types)
        self._keyed, self._kinds = keyed, database.plan.kinds[name]
        self._rows, self._is_sorted = table.rows[:, : table.arity], False  # A table never changes the rows that it has.
        self._tags: Tags | None = None
        if self.provenance.tracking is not Tracking.NOTHING:
            self._tags = store.of(name)
            self._rows, self._is_sorted = table.rows.take(self._tags.rows, axis=0)[:, : table.arity], True

    @property
    def method(self) -> str | None:
        """How the tags were found, where the provenance has more than one way."""
        return None if self._tags is None else self._tags.method

    def reported(self) -> "Relation":
        """Itself, after a warning if the tags are estimates that the user has not asked for by name."""
        if self.method == ESTIMATE and self.provenance.name in (DEFAULT_PROBABILISTIC, DEFAULT_DIFFERENTIABLE):
            message = f"exact inference would cost too much, so some tags of `{self.name}` are estimates"
            hint = "their intervals say how close they are; a larger budget may make them exact"
            warn(Diagnostic("approximate", message, None, hint))
        return self

    @property
    def intervals(self) -> Any:
        """[tuples, 2]: a lower and an upper end for each probability, which are equal where it is exact.

        An estimate's interval holds the true probability at least 99 times in 100. It is None under a provenance
        that makes no such promise, such as `topkproofs`.
        """
        if self._tags is None or not self.provenance.gives_intervals:
            return None
        if self._tags.intervals is not None:
            return self._tags.intervals()
        values = self._tags.values
        return values.copy() if values.ndim > 1 else np.stack([values, values], axis=1)

    @property
    def _values(self) -> Any:
        return None if self._tags is None else self._tags.values

    def _sorted_rows(self) -> Array:
        rows = self._rows  # Another thread may be sorting them too.
        if not self._is_sorted:
            order = self.pool.order(list(rows.T), self._kinds, len(rows))
            self._rows, self._is_sorted = rows.take(order, axis=0), True
        return self._rows

    @property
    def words(self) -> Array:
        """int64[columns, tuples]"""
        return self._sorted_rows()[:, self._keyed :].T.astype(np.int64, copy=False)

    def by_sample(self, samples: int) -> list["Relation"]:
        """The tuples of each sample of a batch."""
        if not self._keyed:
            return [self] * samples
        starts = np.searchsorted(self._sorted_rows()[:, 0], np.arange(samples + 1)).tolist()
        return [self.part(slice(*ends)) for ends in pairwise(starts)]

    def part(self, rows: slice | Array) -> "Relation":
        """Some of the tuples. Those of a relation with tags must be a slice."""
        chosen, part = self.words.T[rows], copy.copy(self)
        part._rows, part._keyed = chosen, 0
        if self._tags is not None:
            assert isinstance(rows, slice)
            part._tags = self._tags.part(rows)
        return part

    @property
    def plain_tags(self) -> list[Any] | None:
        """One for each tuple, with numbers in place of tensors; or None under `unit`."""
        return None if self._values is None else self.provenance.recover(self._values)

    @property
    def tags(self) -> list[Any] | None:
        """One for each tuple: a scalar tensor under a differentiable provenance, and else as `plain_tags`."""
        if self._tags is None or not self.provenance.differentiable:
            return self.plain_tags
        from pecten.tensors.tags import scalars_of

        tensors = scalars_of(self._tags.values if self._tags.tensor is None else self._tags.tensor)
        return list(tensors if self._tags.proofs is None else zip(tensors, self._tags.proofs))

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        """The tuples without their tags."""
        return python_rows(self.pool, self.words, self.types, len(self))

    @property
    def column_names(self) -> list[str]:
        """The declared names, with `column_0` and so on where one is missing or repeated."""
        names = self.field_names
        return [name if name and name not in names[:place] else f"column_{place}" for place, name in enumerate(names)]

    def tag_columns(self, with_intervals: bool = False) -> dict[str, Array]:
        """The tags as the columns of a table: `probability`, `lower` and `upper`, or `tag`; none under `unit`.

        `with_intervals` adds `lower` and `upper` to probabilities that are estimates.
        """
        if self._values is None:
            return {}
        name = "probability" if self.provenance.probabilistic else "tag"
        if self.provenance.probabilistic and self._values.ndim == 1 and self._values.dtype.kind == "f":
            columns = {name: self._values.astype(np.float64)}
            if with_intervals and self.method == ESTIMATE:
                columns |= zip(("lower", "upper"), np.array(self.intervals.T))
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
        """A `pandas.DataFrame`, with the tags first if there are any."""
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        """A `polars.DataFrame`, with the tags first if there are any."""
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
        printer.text("".join(table_format([self], SHOWN_ROWS)).rstrip())

    def _repr_html_(self) -> str:
        return html_table(self)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return zip(self.tags or (), self.tuples()) if self.provenance.gives_tags else self.tuples()

    def __repr__(self) -> str:
        return f"<relation {self.name}: {len(self):,} tuples>"
