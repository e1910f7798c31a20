"""Relations as text."""

from pecten.context.relation import Relation
from pecten.values.text import printed


def relation_line(relation: Relation) -> str:
    """The line that Scallop's interpreter prints: `name: {0.5::(1, "a"), …}`."""
    columns = [
        [printed(value, kind) for value in relation.pool.decode(words, kind)]
        for words, kind in zip(relation.words, relation.types)
    ]
    rows = [f"({', '.join(row)})" for row in zip(*columns)] if columns else ["()"] * len(relation)
    if relation.plain_tags is not None:
        rows = [f"{relation.provenance.tag_text(tag)}::{row}" for tag, row in zip(relation.plain_tags, rows)]
    return f"{relation.name}: {{{', '.join(rows)}}}"
