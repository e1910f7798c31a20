"""A program's outputs as the command line, the prompt and notebooks deliver them."""

import os
from collections.abc import Iterable, Iterator, Sequence

from pecten.compiler import ir
from pecten.compiler.files import TableFile
from pecten.compiler.passes.emptiness import fillable_relations
from pecten.context.context import ScallopContext
from pecten.context.results.relation import Relation
from pecten.engine.database import Database
from pecten.errors import Diagnostic, data_error, plural, warn
from pecten.io.writing import write_table
from pecten.provenance.base import ESTIMATE, EXACT, Tracking
from pecten.runtime.files import check_outputs
from pecten.runtime.jit import Array


def ask_for(ctx: ScallopContext, names: Iterable[str]) -> None:
    """Have these relations evaluated even if no query needs them."""
    queries = ctx.knowledge.program.symbols.queries
    if queries:
        ctx.add_item("\n".join(f"query {name}" for name in names if name not in queries))


def check_files(ctx: ScallopContext, names: Iterable[str]) -> None:
    """Refuse to write these relations to their files if that would lose data."""
    knowledge = ctx.knowledge
    symbols = knowledge.program.symbols
    outputs = [(name, file) for name in names for file in symbols.output_files.get(name, ())]
    if not outputs:
        return
    check_outputs([file.path for _, file in outputs], symbols.files_read())
    fillable = fillable_relations(knowledge.program, {block.relation for block in knowledge.blocks})
    for name, file in outputs:
        if name not in fillable and os.path.isfile(file.path) and os.path.getsize(file.path):
            message = f"no rule or fact can fill `{name}`, so writing it would empty {file.path}"
            hint = "to read the file, put `@file` before the relation's `type`; before a `query`, it writes"
            raise data_error("cannot-write", message, hint, file.span)


def deliver(ctx: ScallopContext, names: Sequence[str]) -> list[Relation]:
    """After a run, write the relations that have a `@file`, and return the others."""
    check_files(ctx, names)
    files = ctx.knowledge.program.symbols.output_files
    if ctx.database.provenance.tracking is not Tracking.NOTHING:
        ctx.results.evaluate_together([name for name in names if ctx.relation_is_computed(name)])
    relations = [ctx.relation(name) for name in names]
    for relation in relations:
        _report_method(relation)
    # Tags are taken first, so that no file is written if one of them must be refused.
    outputs = [(each, file, _tags_for(file, each)) for each in relations for file in files.get(each.name, ())]
    for relation, file, tags in outputs:
        columns = [*tags, *relation.column_names]
        write_table(file, columns, relation.words, relation.types, relation.entities, next(iter(tags.values()), None))
    return [relation for relation in relations if relation.name not in files]


def _tags_for(file: TableFile, relation: Relation) -> dict[str, Array]:
    if file.has_probability is None and relation.provenance.probabilistic and _is_uncertain(relation):
        message = f"{file.path} gets the tuples of `{relation.name}` without their probabilities"
        warn(Diagnostic("tags-left-out", message, file.span, "add `has_probability=true`, or `false` if that is meant"))
    if not file.has_probability:
        return {}
    tags = relation.tag_columns()
    if [each.dtype.kind for each in tags.values()] != ["f"]:
        message = f"`{relation.name}` has no single probability to write under `{relation.provenance.name}`"
        raise data_error("cannot-write", message, "choose a provenance such as `exact`", file.span)
    return tags


def _is_uncertain(relation: Relation) -> bool:
    return any((tags != 1).any() for tags in relation.tag_columns().values())


def _report_method(relation: Relation) -> None:
    if relation.method not in (None, EXACT, ESTIMATE) and len(relation):
        message = f"the tags of `{relation.name}` are approximate ({relation.method})"
        warn(Diagnostic("approximate", message, None, "the provenance `exact` gives exact values or an error"))


def failures(database: Database) -> Iterator[Diagnostic]:
    """One note for each expression that failed, in the order of the text."""
    for span, count in sorted(database.failures.items(), key=lambda pair: (pair[0].source.name, pair[0].start)):
        yield Diagnostic("failure", f"this failed, and dropped its derivation, {plural(count, 'time')}", span)


def sizes_text(database: Database) -> str:
    return "\n".join(
        f"{name}: {plural(len(table), 'tuple')}{' (internal)' * ir.is_internal(name)}"
        for name, table in database.tables.items()
    )


def inputs_text(database: Database) -> str:
    """The numbered inputs that tags are computed from."""
    if database.provenance.tracking is Tracking.NOTHING:
        return f"`{database.provenance.name}` has no tags"
    inputs = database.recording.inputs.select_all()
    return "\n".join(f"{i}: {weight:g}::{inputs.label(i).text}" for i, weight in enumerate(inputs.weights.tolist()))
