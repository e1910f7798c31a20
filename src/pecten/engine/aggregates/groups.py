"""The rows of an aggregate, in groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.storage.table import Table, stacked
from pecten.graph.nodes import NOT, STORED, TRUE
from pecten.runtime.jit import Array
from pecten.values import types as t

_ONLY_COUNT = ("count", "exists", "forall")


@dataclass(slots=True, eq=False)
class Rows:
    """`columns` are the args and then the binders. `nodes` is None where every row is certain."""

    group: Array
    columns: Array
    nodes: Array | None
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, chosen: Array) -> "Rows":
        nodes, weights = (None if each is None else each[chosen] for each in (self.nodes, self.weights))
        return Rows(self.group[chosen], self.columns[:, chosen], nodes, weights)

    @property
    def tags(self) -> Array | int:
        return TRUE if self.nodes is None else self.nodes


class Groups:
    """Groups are numbered from 0. With `reads_tags`, discarded rows are left out and the others have weights."""

    def __init__(self, database: Database, aggregation: ir.Aggregation, reads_tags: bool) -> None:
        self.database, self.aggregation = database, aggregation
        table, keys = database.tables[aggregation.rows], aggregation.keys
        self.kinds = database.plan.kinds[aggregation.rows][keys:]
        self.domain = database.tables[aggregation.domain] if aggregation.domain else None
        # Certain rows that are only counted need no values, which can be far larger as int64 than in their table.
        needs_values = table.tagged or aggregation.operator not in _ONLY_COUNT
        values = table.rows[:, keys : table.arity if needs_values else keys].T.astype(np.int64, copy=False)
        nodes = database.nodes_of(aggregation.rows) if table.tagged else None
        self.rows = Rows(np.zeros(len(table), np.int64), values, nodes)
        self.keys, self.count = np.empty((0, 1), np.int64), 1
        if keys or self.domain is not None:
            numbering = Table(keys)
            if self.domain is not None:
                numbering.add(self.domain.columns)
            self.rows.group = numbering.add(table.rows[:, :keys].T)
            self.keys, self.count = numbering.columns, len(numbering)
        self.implicit = keys > 0 and not aggregation.explicit
        self.present = np.ones(self.count, np.bool_)
        if reads_tags:
            self._discard(table)

    def _discard(self, table: Table) -> None:
        self.rows.weights = np.ones(len(table))
        if table.tagged:
            self.database.read_weights = True
            samples = table.columns[0] if self.aggregation.rows in self.database.plan.keyed else None
            evaluation = self.database.evaluate(self.database.nodes_of(self.aggregation.rows), samples)
            self.rows.weights = self.database.provenance.heaviness(evaluation.values[0])
            self.rows = self.rows[evaluation.kept[0]]
            if self.implicit and self.domain is None:
                self.present = self.sizes() > 0
        if self.implicit and self.domain is not None and self.domain.tagged and self.aggregation.needs_member:
            self.database.read_weights = True
            self.present[: len(self.domain)] = self.database.evaluate(self.domain.nodes.astype(np.int64)).kept[0]

    def sizes(self) -> Array:
        if self.count == 1:
            return np.array([len(self.rows)])
        return np.bincount(self.rows.group, minlength=self.count)

    def sort(self, by: Sequence[Array] = ()) -> Rows:
        """Put the rows in order of group, then of the integer keys `by`, then of value."""
        rows, leading = self.rows, [self.rows.group, *by]
        order = self.database.pool.order([*leading, *rows.columns], [t.I64] * len(leading) + [*self.kinds], len(rows))
        self.rows = rows[order]
        return self.rows

    def binder_keys(self, descending: bool = False) -> list[Array]:
        pairs = list(zip(self.rows.columns, self.kinds))[self.aggregation.args :]
        keys = [self.database.pool.sort_keys(column, kind) for column, kind in pairs]
        return [~key for key in keys] if descending else keys

    def starts(self) -> Array:
        """After `sort`, where each group's rows begin, with their end last."""
        return np.concatenate([[0], np.cumsum(self.sizes())])

    def positions(self) -> Array:
        """After `sort`, each row's place within its group."""
        return np.arange(len(self.rows)) - self.starts()[self.rows.group]

    def running_product(self, nodes: Array) -> Array:
        """After `sort`, for each row the ⊗ of `nodes` up to and including it within its group."""
        recording = self.database.recording
        chain = recording.nodes(len(nodes))
        recording.derive(chain, np.where(self.positions() > 0, chain - 1, TRUE), nodes)
        return chain

    def negations(self) -> Array:
        assert self.rows.nodes is not None
        return self.database.recording.gates(NOT, self.rows.nodes)

    def product(self, nodes: Array) -> Array:
        """After `sort`, for each group the ⊗ of `nodes`."""
        products = np.full(self.count, TRUE)
        products[self.sizes() > 0] = self.database.recording.conjunctions(nodes, self.rows.group)
        return products

    def any_row(self) -> Array:
        """For each group, the ⊕ of its rows."""
        nodes = self.database.recording.nodes(self.count)
        self.database.recording.derive(nodes[self.rows.group], self.rows.tags)
        return nodes

    def emit(
        self, group: Array, columns: Sequence[Array] | Array, nodes: Array | int = TRUE, even_if_empty: bool = False
    ) -> None:
        """Add results. `even_if_empty` marks those that hold in the world without any of the group's rows."""
        database, table = self.database, self.database.tables[self.aggregation.result]
        tagged_domain = self.domain is not None and self.domain.tagged
        keys: Array | None = self.domain.nodes if self.domain is not None and tagged_domain else None
        if self.implicit:
            gated = even_if_empty and self.aggregation.needs_member and table.tagged and not self.aggregation.bang
            members = None if not gated else keys if self.domain is not None else self.any_row()
            keys = None if members is None else database.recording.gates(STORED, members)
        kept = self.present[group]
        rows = stacked([*self.keys[:, group], *columns], len(group))[:, kept]
        database.add_derived(
            table, rows, nodes if isinstance(nodes, int) else nodes[kept], TRUE if keys is None else keys[group[kept]]
        )
