"""Which tuples become which columns of a layer's result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pecten.errors import Source, data_error
from pecten.knowledge.knowledge import Knowledge
from pecten.syntax.parser import parse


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
        if isinstance(mapping, int) and not isinstance(mapping, bool):
            hint = f"write `range({mapping})` for so many classes, or `({mapping},)` for that one tuple"
            raise data_error("bad-mapping", f"the output mapping of `{relation}` is the number {mapping}", hint)
        mapping = (mapping,) if isinstance(mapping, bool | float) else mapping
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


def chosen_outputs(
    knowledge: Knowledge, outputs: tuple[Output, ...], default: Output, samples: int, relations: Any, mappings: Any
) -> tuple[Output, ...]:
    """For a call that replaces the layer's `outputs`. A relation that is not among them has `default`'s columns."""
    stored = {output.relation: output for output in outputs}
    if relations is not None:
        rows = [relations] if isinstance(relations, str) else list(relations)
        rows = [[row] if isinstance(row, str) else list(row) for row in rows]
        if not (isinstance(relations, str) or len(rows) == samples) or len(set(map(len, rows))) > 1:
            hint = "give one name, or for each sample a name or a list of names of one length"
            raise data_error("bad-output", f"`output_relations` does not fit a batch of {samples}", hint)
        outputs = tuple(_reading(knowledge, names, stored.get(names[0], default)) for names in zip(*rows))
    elif isinstance(mappings, Mapping):
        outputs += tuple(Output(name, None) for name in mappings if name not in stored)
    if not outputs:
        raise data_error(
            "bad-output",
            "the layer has no output relation",
            "give `output_relation`, or `output_relations` in the call",
        )
    if mappings is not None:
        given = mappings if isinstance(mappings, Mapping) else {output.relation: mappings for output in outputs}
        outputs = tuple(
            replace(Output.of(knowledge, each.relation, given[each.relation]), by_sample=each.by_sample)
            if each.relation in given
            else each
            for each in outputs
        )
    return outputs


def demanding(knowledge: Knowledge, outputs: Sequence[Output]) -> Knowledge:
    """The knowledge in which each output mapping demands its tuples, if its relation is on demand."""
    mapped = [(name, output.tuples) for output in outputs if output.tuples for name in output.relations]
    for number, (name, tuples) in enumerate(mapped):
        if not knowledge.program.symbols.demands.get(name):
            continue
        knowledge, table = knowledge.pinned(name), f"output__tuples_{number}"
        columns = ", ".join(f"column__{column}" for column in range(knowledge.arity(name)))
        rule = f"rel output__found_{number}() = {table}({columns}), {name}({columns})"
        knowledge = replace(knowledge, program=knowledge.program.extended(parse(Source("<output mapping>", rule))))
        knowledge = knowledge.with_block(knowledge.mapped_block(table, list(tuples), "output mapping"))
    return knowledge


def _reading(knowledge: Knowledge, names: tuple[str, ...], model: Output) -> Output:
    for name in names:
        knowledge.arity(name)
        if knowledge.program.kinds_of(name) != knowledge.program.kinds_of(names[0]):
            message = f"`{name}` and `{names[0]}` have different types, so they cannot share the columns of one result"
            raise data_error("bad-output", message, "cast them to the same types, for example to String")
    return replace(model, relation=names[0], by_sample=names if len(set(names)) > 1 else None)
