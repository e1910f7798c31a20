"""Literal facts, gathered into one block for each relation."""

from collections.abc import Sequence

from pecten.compiler.lowering.tags import constant_tag
from pecten.compiler.symbols import RelationSchema, Symbols, TextFacts, foreign_misuse
from pecten.errors import Span, compile_error, suggest
from pecten.syntax import nodes as n
from pecten.values import types as t
from pecten.values.text import parse_value


class FactCollector:
    """Adds the facts that need no evaluation to `symbols.facts`, and gives their relations their types."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._blocks: dict[str, TextFacts] = {}
        self._seen: set[tuple[int, int]] = set()

    def add_set(self, item: n.FactSet) -> None:
        """Take the rows of `rel name = {…}`."""
        name = item.name.text
        if self.symbols.library.predicate(name):
            raise foreign_misuse(name, item.name.span)
        if not item.rows:
            known = self.symbols.relations.get(name, RelationSchema(None, item.span))
            self.symbols.relations[name] = known._replace(defined=True)
        if len(item.spans) > 1 and len(set(map(len, item.rows))) == 1:
            return self._add_literal_rows(item)
        group = self.symbols.fact_count if item.exclusive else -1
        spans = item.spans or (row[0].span.to(row[-1].span) if row else item.span for row in item.rows)
        for row, tag, span in zip(item.rows, item.tags, spans):
            self._add(name, row, tag, group, span)

    def _add_literal_rows(self, item: n.FactSet) -> None:
        name, symbols = item.name.text, self.symbols
        columns = symbols.columns_of(name, len(item.rows[0]), item.spans[0], defining=True)
        for place, column in enumerate(columns):
            types = [row[place].types for row in item.rows]  # type: ignore[union-attr]
            for first in map(types.index, dict.fromkeys(types)):
                literal = self._named(item.rows[first][place])
                span = literal.span if literal.span.start >= item.spans[first].start else item.spans[first]
                self._constrain(name, place + 1, column, n.Literal(literal.value, literal.types, span))
        block, count = self._block(name), len(item.rows)
        block.rows += item.rows  # type: ignore[arg-type]
        block.tags += [tag and float(tag.value) for tag in item.tags]  # type: ignore[union-attr, misc]
        block.groups += [-1] * count
        block.ordinals += range(symbols.fact_count, symbols.fact_count + count)
        block.spans += item.spans
        symbols.fact_count += count

    def _constrain(self, name: str, place: int, column: int, literal: n.Literal) -> None:
        if (column, literal.types) not in self._seen:
            found = self.symbols.solver.fresh(literal.types, literal.span)
            self.symbols.solver.unify(column, found, literal.span, f"column {place} of `{name}`")
            self._seen.add((column, literal.types))

    def _block(self, name: str) -> TextFacts:
        if name not in self._blocks:
            self._blocks[name] = TextFacts(name)
            self.symbols.facts.append(self._blocks[name])
        return self._blocks[name]

    def add_if_literal(self, item: n.RuleItem) -> bool:
        """Take a fact that needs no evaluation, and say whether it was one."""
        head, known = item.heads[0], self.symbols.named_constants
        if item.body or len(item.heads) > 1 or item.weights or head.type_args:
            return False
        if any(attribute.name == "tagged" for attribute in item.attributes):
            return False
        is_computed = item.tag and constant_tag(self.symbols, item.tag) is None
        for cell in [*head.args, item.tag] if is_computed else head.args:
            if not isinstance(cell, n.Literal) and not (isinstance(cell, n.Name) and cell.text in known):
                return False
        self._add(head.name, head.args, item.tag, -1, head.span)
        return True

    def _add(self, name: str, cells: Sequence[n.Expression], tag: n.Expression | None, group: int, span: Span) -> None:
        symbols = self.symbols
        columns = symbols.columns_of(name, len(cells), span, defining=True)
        row = [cell if isinstance(cell, n.Literal) else self._named(cell) for cell in cells]
        for place, (column, literal) in enumerate(zip(columns, row), 1):
            self._constrain(name, place, column, literal)
        weight = self._weight(tag) if tag else None
        block = self._block(name)
        block.rows.append(row)
        block.tags.append(weight)
        block.groups.append(group)
        block.ordinals.append(symbols.fact_count)
        block.spans.append(span)
        symbols.fact_count += 1

    def _weight(self, tag: n.Expression) -> float:
        if (value := constant_tag(self.symbols, tag)) is not None:
            return value
        if isinstance(tag, n.Literal | n.Name):
            return _tag_value(self._named(tag))
        hint = "in a set, a tag is arithmetic on numbers and constants; write a rule for any other"
        raise compile_error("not-constant", "this tag is not a constant", tag.span, hint)

    def _named(self, cell: n.Expression) -> n.Literal:
        literal = self.symbols.literal_of(cell)
        if literal is None:
            name = cell.span.text
            hint = suggest(name, self.symbols.named_constants, f'declare it with `const`, or write "{name}" for text')
            raise compile_error("not-constant", f"`{name}` is not a constant", cell.span, hint)
        return literal


def _tag_value(literal: n.Literal) -> float:
    if literal.types & (t.NUMBER | t.BOOL.bit):
        return float(literal.value)
    try:
        return parse_value(literal.value if literal.types == t.STRING.bit else "", t.F64)
    except ValueError:
        raise compile_error("bad-tag", "a tag is a number or a bool", literal.span, "write one like `0.5::`") from None
