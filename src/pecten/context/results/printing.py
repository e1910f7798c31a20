"""Relations as text. Each format comes in chunks, so that a large relation is never one string."""

import html
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pecten.errors import plural
from pecten.io.writing import csv_cell, csv_columns, csv_rows
from pecten.provenance.base import ESTIMATE
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.pool import Pool
from pecten.values.rows import TextColumn, joined_rows, text_column
from pecten.values.text import float_text, printed, text_of

if TYPE_CHECKING:
    from pecten.context.results.relation import Relation

SHOWN_ROWS = 50


def _columns(relation: "Relation", render: Callable[[Any, t.Type], str]) -> list[TextColumn]:
    return [text_column(relation.pool, words, kind, render) for words, kind in zip(relation.words, relation.types)]


def _tag_column(tags: Array, number: Callable[[Any, t.Type], str], other: Callable[[Any], str]) -> TextColumn:
    if tags.dtype.kind == "f":
        return text_column(Pool(), tags.view(np.int64), t.F64, number)
    return TextColumn(list(map(other, tags.tolist())), np.arange(len(tags)))


def _plain(tag: Any) -> str:
    return str(tag).lower() if isinstance(tag, bool) else str(tag)


def _scallop_tags(relation: "Relation") -> TextColumn | None:
    text = relation.provenance.tag_text
    if relation.provenance.probabilistic and len(columns := list(relation.tag_columns().values())) == 1:
        return _tag_column(columns[0], lambda tag, _: text(tag), str)
    tags = relation.plain_tags
    return None if tags is None else TextColumn(list(map(text, tags)), np.arange(len(tags)))


def _scallop_line(relation: "Relation", tags: TextColumn | None) -> Iterator[str]:
    columns = _columns(relation, printed)
    around = ["(", *[", "] * (len(columns) - 1), ")"] if columns else ["()"]
    if tags is not None:
        columns.insert(0, tags)
        around = ["", f"::{around[0]}", *around[1:]]
    yield f"{relation.name}: {{"
    yield from joined_rows(columns, around, len(relation), ", ")
    yield "}"


def scallop_format(relations: Iterable["Relation"]) -> Iterator[str]:
    """The lines that Scallop's interpreter prints: `name: {0.5::(1, "a"), …}`. Estimates have a comment below."""
    for relation in relations:
        yield from _scallop_line(relation, _scallop_tags(relation))
        if relation.method == ESTIMATE:
            intervals = [f"[{lower:.4g}, {upper:.4g}]" for lower, upper in relation.intervals.tolist()]
            yield "\n// intervals of "
            yield from _scallop_line(relation, TextColumn(intervals, np.arange(len(intervals))))
        yield "\n"


def relation_line(relation: "Relation") -> str:
    return "".join(_scallop_line(relation, _scallop_tags(relation)))


def _json_value(value: Any, kind: t.Type) -> str:
    if kind is t.BOOL or (kind.bit & t.FLOAT and math.isfinite(value)):
        return text_of(value, kind)
    return json.dumps(text_of(value, kind), ensure_ascii=False)


def json_format(relations: Iterable["Relation"]) -> Iterator[str]:
    """One object, with the `columns` and `rows` of each relation. Tags are the first columns."""
    yield "{"
    for number, relation in enumerate(relations):
        tags = relation.tag_columns(with_intervals=True)
        columns = [_tag_column(each, _json_value, json.dumps) for each in tags.values()]
        columns += _columns(relation, _json_value)
        about: dict[str, Any] = {"columns": [*tags, *relation.column_names], "complete": relation.complete}
        if relation.method:
            about["method"] = relation.method
        yield f'{"," * bool(number)}\n  {json.dumps(relation.name)}: {json.dumps(about)[:-1]}, "rows": ['
        around = ["\n    [", *[", "] * (len(columns) - 1), "]"] if columns else ["\n    []"]
        yield from joined_rows(columns, around, len(relation), ",")
        yield "]}"
    yield "\n}\n"


def csv_format(relations: Sequence["Relation"], world: str | None = None, header: bool = True) -> Iterator[str]:
    """One relation has a header. The rows of several start with their relation's name instead.

    With a `world`, its name comes first in every row.
    """
    for relation in relations:
        tags = relation.tag_columns(with_intervals=True)
        names = [*tags, *relation.column_names]
        columns = [_tag_column(each, float_text, lambda tag: csv_cell(_plain(tag), ",")) for each in tags.values()]
        columns += csv_columns(relation.words, relation.types, relation.entities, ",")
        if len(relations) > 1:
            columns.insert(0, _constant_column(relation.name, len(relation)))
        if world is not None:
            columns.insert(0, _constant_column(world, len(relation)))
            names.insert(0, "world")
        yield from csv_rows(columns, len(relation), ",", names if header and len(relations) == 1 else ())


def _constant_column(text: str, rows: int) -> TextColumn:
    return TextColumn([csv_cell(text, ",")], np.zeros(rows, np.int64))


def _readable(value: Any, kind: t.Type) -> str:
    text = text_of(value, kind)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _rounded(tag: float, _: t.Type) -> str:
    return f"{tag:.4f}" if tag == 0 or abs(tag) >= 1e-4 else f"{tag:.3e}"


def _for_people(relation: "Relation") -> tuple[list[str], list[TextColumn], list[bool]]:
    """Names, cells, and which columns hold numbers."""
    tags = relation.tag_columns(with_intervals=True)
    columns = [_tag_column(each, _rounded, lambda tag: _readable(_plain(tag), t.STRING)) for each in tags.values()]
    numeric = [each.dtype.kind in "if" for each in tags.values()] + [bool(k.bit & t.NUMBER) for k in relation.types]
    if not numeric:
        return ["holds"], [TextColumn(["true"], np.zeros(len(relation), np.int64))], [False]
    return [*tags, *relation.column_names], columns + _columns(relation, _readable), numeric


def _caption(relation: "Relation") -> str:
    notes = [plural(len(relation), "tuple"), relation.method, None if relation.complete else "incomplete"]
    return f"{relation.name} ({', '.join(filter(None, notes))})"


def table_format(relations: Iterable["Relation"], most_rows: int | None = None) -> Iterator[str]:
    from rich.cells import cell_len

    def padded(texts: list[str], right: bool) -> list[str]:
        lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
        width = max(lengths)
        return [" " * (width - n) + text if right else text + " " * (width - n) for text, n in zip(texts, lengths)]

    for number, relation in enumerate(relations):
        shown = relation.part(slice(most_rows))
        names, columns, numeric = _for_people(shown)
        cells = [padded([*column.texts, name], right) for name, column, right in zip(names, columns, numeric)]
        rules = ["─" * (cell_len(texts[-1]) + 2) for texts in cells]
        yield "\n" * bool(number) + f"{_caption(relation)}\n┌{'┬'.join(rules)}┐\n"
        yield f"│ {' │ '.join(texts[-1] for texts in cells)} │\n├{'┼'.join(rules)}┤\n"
        columns = [TextColumn(texts, column.places) for texts, column in zip(cells, columns)]
        yield from joined_rows(columns, ["│ ", *[" │ "] * (len(columns) - 1), " │\n"], len(shown))
        yield f"└{'┴'.join(rules)}┘\n"
        if len(shown) < len(relation):
            yield f"and {len(relation) - len(shown):,} more\n"


def html_table(relation: "Relation") -> str:
    """The first rows, for a notebook."""
    names, columns, _ = _for_people(relation.part(slice(SHOWN_ROWS)))

    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = [row("td", cells) for cells in zip(*(column.cells() for column in columns))]
    if len(relation) > SHOWN_ROWS:
        body.append(f'<tr><td colspan="{len(names)}">and {len(relation) - SHOWN_ROWS:,} more</td></tr>')
    # The classes keep Jupyter from typesetting text between dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(_caption(relation))}</caption>'
        f"<thead>{row('th', names)}</thead><tbody>{''.join(body)}</tbody></table>"
    )


FORMATS: dict[str, Callable[[Sequence["Relation"]], Iterator[str]]] = {
    "scallop": scallop_format,
    "table": table_format,
    "json": json_format,
    "csv": csv_format,
}
