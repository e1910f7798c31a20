"""Which tuples become which columns of a layer's result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pecten.engine.database import Database
from pecten.engine.storage.table import Table, distinct
from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.runtime.jit import Array
from pecten.values.bulk import python_rows


@dataclass(frozen=True, slots=True)
class Output:
    """`tuples` is None if the columns are to be inferred. With `scalar`, the one column has no axis."""

    relation: str
    tuples: tuple[tuple[Any, ...], ...] | None
    scalar: bool = False
    by_sample: tuple[str, ...] | None = None  # If each sample reads a relation of its own.

    @classmethod
    def of(cls, knowledge: Knowledge, relation: str, mapping: Any) -> "Output":
        knowledge.arity(relation)
        output = cls.unchecked(relation, mapping)
        if output.tuples is not None:
            knowledge.mapped_block(relation, list(output.tuples), "output mapping", knowledge.pool.fork())
        return output

    @classmethod
    def unchecked(cls, relation: str, mapping: Any) -> "Output":
        if mapping is None:
            return cls(relation, None)
        mapping = (mapping,) if isinstance(mapping, int | float) else mapping
        if isinstance(mapping, Mapping | set | str) or not isinstance(mapping, Iterable):
            hint = "give a list or range of values or tuples, one tuple, or None to infer it"
            raise data_error("bad-mapping", f"bad output mapping for `{relation}`: {repr(mapping)[:60]}", hint)
        entries = (
            [mapping] if isinstance(mapping, tuple) else mapping.tolist() if hasattr(mapping, "tolist") else mapping
        )
        tuples = tuple(tuple(each) if isinstance(each, tuple | list) else (each,) for each in entries)
        return cls(relation, tuples, isinstance(mapping, tuple))

    @property
    def relations(self) -> tuple[str, ...]:
        return self.by_sample or (self.relation,)


def declared_outputs(
    knowledge: Knowledge, relation: str | None, mapping: Any, mappings: Mapping[str, Any] | None
) -> tuple[Output, ...]:
    if mappings is not None and not isinstance(mappings, Mapping):
        hint = "write `{relation: mapping}`, or use `output_mapping` for one relation"
        raise data_error("bad-mapping", "`output_mappings` is not a dictionary", hint)
    wanted = {} if relation is None else {relation: mapping}
    return tuple(Output.of(knowledge, name, each) for name, each in {**wanted, **(mappings or {})}.items())


def positions(rows: Array, wanted: Array) -> Array:
    """For each row of `wanted[arity, n]`, its place among the distinct `rows[arity, m]`, or -1."""
    table = Table(len(rows))
    table.add(rows)
    found = table.add(wanted)
    return np.where(found < rows.shape[1], found, -1)


def inferred(database: Database, relation: str, columns: Array) -> tuple[list[tuple[Any, ...]], Array]:
    """The distinct tuples among `columns` in ascending order, and the place of each row among them."""
    kinds = database.plan.kinds[relation][relation in database.plan.keyed :]
    unique, places = distinct(columns)
    order = database.pool.order(list(unique), kinds, unique.shape[1])
    return list(python_rows(database.pool, unique[:, order], kinds, len(order))), np.argsort(order)[places]


@dataclass(slots=True)
class Columns:
    """Where an output lies in the matrix of all outputs, and its tuples if they were inferred."""

    start: int
    stop: int
    tuples: list[tuple[Any, ...]] | None = None
    chosen: Array | None = None  # If only some of those columns are in the result.
