"""Which tuples become which columns of a layer's result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pecten.errors import data_error
from pecten.knowledge.knowledge import Knowledge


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
    mappings = mappings or {}
    if relation is not None:  # As in scallopy, it is then the only output.
        return (Output.of(knowledge, relation, mappings.get(relation, mapping)),)
    return tuple(Output.of(knowledge, name, each) for name, each in mappings.items())
