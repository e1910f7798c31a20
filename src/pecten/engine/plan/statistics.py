"""What the planner may know of the data."""

from collections.abc import Container, Mapping
from itertools import product

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.engine.database import Database
from pecten.engine.storage.table import distinct, stacked
from pecten.provenance.base import Factoring
from pecten.values import types as t

SAMPLED_ROWS = 512


class DataStatistics:
    """For one stratum whose tables have been made and given their facts."""

    def __init__(
        self,
        database: Database,
        stratum: Stratum,
        sources: Mapping[str, frozenset[object]],
        plain_inputs: Container[str],
        least_size: int = 1,
    ) -> None:
        """`sources` says whose inputs each tagged relation depends on, and `plain_inputs` are only facts."""
        self.plan, self.provenance, self.stratum = database.plan, database.provenance, stratum
        self.assumed: dict[tuple[str, int], bool] = {}  # The answers of `separates_groups` that a plan relies on.
        self._database, self._tables = database, database.tables
        self._sources, self._plain_inputs, self._least_size = sources, plain_inputs, least_size
        self._matches: dict[tuple[str, tuple[int, ...]], float] = {}

    def size(self, relation: str) -> float:
        """Its rows, or a guess if it is still to be derived."""
        if relation not in self.stratum.relations:
            return max(len(self._tables[relation]), self._least_size)
        # Recursive relations tend to outgrow what they are made from.
        return 4.0 * max([4, *(len(self._tables[name]) for name in self.stratum.reads), len(self._tables[relation])])

    def matches(self, relation: str, columns: tuple[int, ...]) -> float | None:
        """For a large, complete relation: how many rows share a row's values in `columns`, judged from a sample."""
        table = self._tables[relation]
        if len(table) < 4 * SAMPLED_ROWS or not columns or relation in self.stratum.relations:
            return None
        if (relation, columns) not in self._matches:
            # Evenly spread rows would not do: where equal keys lie together, no two of them would share one.
            rows = np.unique(np.random.default_rng(0).integers(len(table), size=SAMPLED_ROWS))
            repeats = np.bincount(distinct(table.rows[rows].T[list(columns)])[1])
            sharing = (repeats * (repeats - 1)).sum() / (len(rows) * (len(rows) - 1))
            self._matches[relation, columns] = 1 + len(table) * sharing
        return self._matches[relation, columns]

    def allows(self, rewriting: str) -> bool:
        """Whether a rewriting is switched on."""
        return rewriting not in self._database.options.switched_off

    def is_growing(self, relation: str) -> bool:
        """Whether it belongs to this stratum."""
        return relation in self.stratum.relations

    def is_tagged(self, relation: str) -> bool:
        """Whether its rows have nodes."""
        return self._tables[relation].tagged

    def has_one_source(self, relation: str) -> bool:
        """Whether all of a relation's rows will come from a single pass of one clause."""
        alone = len(self.stratum.clauses) == 1 and not self.stratum.recursive
        return alone and not len(self._tables[relation]) and self._tables[relation].slots is None

    def may_factor(self, done: list[ir.FlatAtom], rest: list[ir.FlatAtom], recursive: bool) -> bool:
        """Whether the tags of the atoms that are `done` may be summed before the `rest` are joined."""
        factoring = self.provenance.factoring
        if factoring is Factoring.INDEPENDENT:
            return not recursive and all(self._independent(*pair) for pair in product(done, rest))
        return factoring is Factoring.ALWAYS

    def _independent(self, one: ir.FlatAtom, other: ir.FlatAtom) -> bool:
        """Whether two atoms can share no fact or group: they come from other inputs, or other constants part them."""
        if self._sources.get(one.relation, frozenset()).isdisjoint(self._sources.get(other.relation, ())):
            return True
        if one.relation != other.relation:
            return False
        constants = self.plan.symbols.constants
        for column, (x, y) in enumerate(zip(one.terms, other.terms)):
            exact = x in constants and y in constants and not self.plan.types[x].bit & (t.FLOAT | t.ENTITY.bit)
            if exact and constants[x].value != constants[y].value:
                self.assumed[one.relation, column] = self.separates_groups(one.relation, column)
                if self.assumed[one.relation, column]:
                    return True
        return False

    def separates_groups(self, relation: str, column: int) -> bool:
        """Whether a relation is all facts, and the members of each of its groups agree in `column`."""
        for block in self._database.blocks.get(relation, ()):
            if block.groups is not None:
                grouped = block.groups >= 0
                values = block.columns[column - (relation in self.plan.keyed)][grouped]
                pairs, _ = distinct(stacked([block.groups[grouped], values], len(values)))
                if pairs.shape[1] > len(np.unique(pairs[0])):
                    return False
        return relation in self._plain_inputs
