"""A program's outputs as the command line, the prompt and notebooks deliver them."""

from collections.abc import Iterable, Iterator

from pecten.compiler import ir
from pecten.context.context import ScallopContext
from pecten.context.results.relation import Relation
from pecten.engine.database import Database
from pecten.errors import Diagnostic, data_error, plural, warn
from pecten.io.writing import write_table
from pecten.provenance.base import Tracking
from pecten.provenance.registry import DEFAULT_PROBABILISTIC


def with_default_provenance(ctx: ScallopContext) -> ScallopContext:
    """For a user who named no provenance: probabilities count if the program has any."""
    return ctx.clone(DEFAULT_PROBABILISTIC) if ctx.knowledge.program.has_probabilities else ctx


def ask_for(ctx: ScallopContext, names: Iterable[str]) -> None:
    """Have these relations evaluated even if no query needs them."""
    queries = ctx.knowledge.program.symbols.queries
    if queries:
        ctx.add_item("\n".join(f"query {name}" for name in names if name not in queries))


def deliver(ctx: ScallopContext, names: Iterable[str]) -> list[Relation]:
    """After a run, write the relations that have a `@file`, and return the others."""
    files, relations = ctx.knowledge.program.symbols.output_files, [ctx.relation(name) for name in names]
    for relation in relations:
        _report_method(relation)
        if file := files.get(relation.name):
            tags = relation.tag_columns() if file.has_probability else {}
            if file.has_probability and [each.dtype.kind for each in tags.values()] != ["f"]:
                message = f"`{relation.name}` has no single probability to write under `{relation.provenance.name}`"
                raise data_error("cannot-write", message, "choose a provenance such as `exact`", file.span)
            columns = [*tags, *relation.column_names]
            write_table(
                file, columns, relation.words, relation.types, relation.entities, next(iter(tags.values()), None)
            )
    return [relation for relation in relations if relation.name not in files]


def _report_method(relation: Relation) -> None:
    if relation.method not in (None, "exact") and len(relation):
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
    inputs = database.recording.inputs
    return "\n".join(f"{i}: {weight:g}::{inputs.label(i).text}" for i, weight in enumerate(inputs.weights.tolist()))
