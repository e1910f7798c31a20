"""Long runs of literal facts, which are read a row at a time instead of a token at a time."""

import re
from collections.abc import Iterator

from pecten.errors import Source, Span
from pecten.syntax import nodes as n
from pecten.syntax.expressions import literal_of_token
from pecten.syntax.tokens import NUMBER

_GAP = r"\s*+(?://[^\r\n]*+\s*+)*+"
_NUMBER = f"-?{NUMBER}"
_CELL = rf"""(?:{_NUMBER}|"(?:[^"\\]++|\\.)*+"|[std]"[^"]*+"|'[^'\\\n]'|true\b|false\b)"""
_CELLS = rf"\(\s*+{_CELL}(?:\s*+,\s*+{_CELL})*+\s*+\)"
_NAME = r"[A-Za-z][A-Za-z0-9_]*+"
_FACT = rf"rel\s++(?:<{_NUMBER}>\s*+::\s*+)?<{_NAME}><{_CELLS}>{_GAP}"
_ROW = rf"{_GAP}(?:<{_NUMBER}>\s*+::\s*+)?<><{_CELLS}|{_CELL}>{_GAP}"


def _groups(pattern: str, opening: str) -> str:
    """The patterns above mark a row's tag, name and cells with angle brackets."""
    return pattern.replace("<", opening).replace(">", ")")


# A fact counts only if another item follows it, since it might otherwise be the head of a rule.
RUN = _groups(rf"(?:{_FACT}(?=rel\s)){{8,}}+|\{{(?:{_ROW},){{8,}}+(?:{_ROW})?+{_GAP}\}}", "(?:")


class NotPlain(Exception):
    """A run stands where the ordinary parser must judge it."""


def is_run(token: str) -> bool:
    """Whether a token is a whole run of facts, or a whole set, that `RUN` matched."""
    return (token[:1] == "{" and len(token) > 1) or (token[:3] == "rel" and token[3:4].isspace())


class _LiteralNodes(dict[str, n.Literal]):
    """One node for each distinct cell, which points at its first occurrence."""

    def __init__(self, source: Source) -> None:
        self.source, self.position = source, 0

    def __missing__(self, token: str) -> n.Literal:
        start = self.source.text.find(token, self.position)
        literal = self[token] = literal_of_token(token, Span(self.source, start, start + len(token)))
        return literal


def fact_sets(run: Span, name: n.Name | None = None) -> Iterator[n.FactSet]:
    """The set called `name`, or else one set for each stretch of facts of one relation."""
    source, current = run.source, None
    rows = re.compile(_groups(_ROW + "[,}]" if name else _FACT, "("), re.DOTALL)
    cells, literals, relation = re.compile(_CELL, re.DOTALL).findall, _LiteralNodes(source), None
    position, end, match = run.start + bool(name), run.end, rows.match
    while row := match(source.text, position, end):
        tag, written, values = row.groups()
        if written != relation:
            if current:
                yield current
            own, relation = name or n.Name(written, Span(source, *row.span(2))), written
            current = n.FactSet([], run, own, [], [], False, [])
            add_row, add_tag, add_span = current.rows.append, current.tags.append, current.spans.append
        literals.position, stop = row.start(2), row.end(3)
        add_span(Span(source, literals.position, stop))
        add_row(list(map(literals.__getitem__, cells(values))))
        literals.position, position = row.start(1), row.end()
        add_tag(literals[tag] if tag else None)
    if current:
        yield current
