"""A program that is typed piece by piece, with each query answered once."""

import warnings

from pecten.compiler.plan import make_plan
from pecten.context import outputs
from pecten.context.context import ScallopContext
from pecten.context.results.relation import Relation
from pecten.errors import CompileError, Source
from pecten.syntax import nodes as n
from pecten.syntax.parser import at_observation, parse
from pecten.syntax.tokens import Cursor, is_name

_CONTINUING = ("and", "or", ",", "|", "/\\", "\\/", "implies", "=>", "=", ":-")


def _starts_with_name(cursor: Cursor) -> bool:
    return is_name(cursor.token) and not at_observation(cursor)


def as_items(text: str) -> str:
    """A lone name or atom stands for its query."""
    try:
        lone = _starts_with_name(Cursor(Source("", text))) and len(parse(Source("", f"query {text}"))) == 1
    except CompileError:
        return text
    return f"query {text}" if lone else text


def is_unfinished(text: str) -> bool:
    cursor = Cursor(Source("", text))
    try:
        parse(Source("", f"query {text}" if _starts_with_name(cursor) else text))
    except CompileError as error:
        return error.diagnostics[0].code == "incomplete"
    return [token for token in cursor.tokens if token][-1:] == [","]


class Session:
    """An entry that does not compile changes nothing."""

    def __init__(self, ctx: ScallopContext) -> None:
        self.ctx = ctx
        self._earlier: list[ScallopContext] = []
        self._last = ("", 0)  # The latest entry, and how many were kept before it.

    def enter(self, text: str) -> list[Relation]:
        """Add the items of `text`, and return the answers to its queries. It may continue the entry before it."""
        kept = len(self._earlier)
        if Cursor(Source("", text)).token in _CONTINUING and self._last[0]:
            text, kept = f"{self._last[0]}\n{text}", self._last[1]
        base = self._earlier[kept] if kept < len(self._earlier) else self.ctx
        self._last, text, asking = (text, kept), as_items(text), base.clone()
        names = set(asking.add_item(text))
        program = asking.knowledge.program
        names |= program.symbols.queries.keys() - base.knowledge.program.symbols.queries.keys()
        make_plan(program, program.symbols.user_relations())  # A cycle must be refused now, or it would stay for good.
        if (rest := _without_queries(text)).strip():
            self._earlier[kept:], self.ctx = [base], asking if rest == text else _quietly_extended(base, rest)
        if not names:
            return []
        asking.run()
        return outputs.deliver(asking, sorted(names))

    def undo(self) -> bool:
        """Take back the latest entry that added something, and say whether there was one."""
        if not self._earlier:
            return False
        self.ctx, self._last = self._earlier.pop(), ("", 0)
        return True


def _without_queries(text: str) -> str:
    for item in parse(Source("", text)):
        if isinstance(item, n.Query):
            start = item.attributes[0].span.start if item.attributes else item.span.start
            text = text[:start] + " " * (item.span.end - start) + text[item.span.end :]
    return text


def _quietly_extended(ctx: ScallopContext, text: str) -> ScallopContext:
    ctx = ctx.clone()
    with warnings.catch_warnings(action="ignore"):
        ctx.add_item(text)
    return ctx
