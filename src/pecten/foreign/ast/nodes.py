"""The kinds of node that foreign attributes meet."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from pecten.errors import Span
from pecten.foreign.markers import NamedType, builtin_type
from pecten.syntax import nodes as n
from pecten.values import types as t
from pecten.values.text import parse_value, text_of

_MOST_DIGITS = len(str(t.U128.high))


@dataclass(frozen=True)
class NodeLocation:
    """`start` and `end` are offsets in characters; `line` and `column` count from 1."""

    file: str
    start: int
    end: int
    line: int
    column: int


class AstNode:
    """A piece of a program. It prints as its source text."""

    def __init__(self, span: Span) -> None:
        self._span = span

    @property
    def loc(self) -> NodeLocation:
        """Where it stands in the text."""
        span = self._span
        return NodeLocation(span.source.name, span.start, span.end, span.line, span.column)

    def location(self) -> NodeLocation:
        """The same as `loc`."""
        return self.loc

    def __repr__(self) -> str:
        return self._span.text


class AstStructNode(AstNode):
    """A node with named parts, which are its attributes."""

    def __init__(self, span: Span, **parts: Any) -> None:
        super().__init__(span)
        vars(self).update(parts)


class AstIdentifier(AstStructNode):
    """A `name`. Its place may be that of the larger node which it names."""

    name: str

    def __repr__(self) -> str:
        return self.name


class AstVariantNode(AstNode):
    """A node that has one of several forms. `key` names it: for "NegAtom", `is_neg_atom()` holds."""

    def __init__(self, span: Span, key: str) -> None:
        super().__init__(span)
        self.key = key

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("is_"):
            raise AttributeError(f"this node has no `{name}`")
        return lambda: self._form(name.removeprefix("is_")) is not None

    def _form(self, wanted: str) -> AstNode | None:
        own = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.key).lower()
        return self if own == wanted else None


class AstAdornment(AstVariantNode):
    """The word `bound` or `free` before a column."""

    def __repr__(self) -> str:
        return self.key.lower()


class AstEnumNode(AstVariantNode):
    """A node whose form has a `value`, which `as_…()` gives. The value's parts can be read from the node too.

    Where the value has forms of its own, the tests see those as well: an item that is a rule has `is_rule()`.
    """

    def __init__(self, span: Span, key: str, value: AstNode) -> None:
        super().__init__(span, key)
        self.value = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("as_"):
            return lambda: self._as(name.removeprefix("as_"))
        if name.startswith(("is_", "_")) or name == "value":
            return super().__getattr__(name)
        return getattr(self.value, name)

    def _form(self, wanted: str) -> AstNode | None:
        if super()._form(wanted):
            return self.value
        return self.value._form(wanted) if isinstance(self.value, AstVariantNode) else None

    def _as(self, wanted: str) -> AstNode:
        form = self._form(wanted)
        if form is None:
            raise ValueError(f"`as_{wanted}()` does not apply to `{repr(self)[:60]}`")
        return form


class AstConstantNode(AstNode):
    """A literal, with its Python `value`. Dates and durations are text."""

    def __init__(self, literal: n.Literal) -> None:
        super().__init__(literal.span)
        dated = literal.types & (t.DATETIME.bit | t.DURATION.bit)
        self.value = text_of(literal.value, t.default_of(dated)) if dated else literal.value


class AstTypeNode(AstVariantNode, NamedType):
    """A type. It has `is_i32()`, `is_string()`, `is_datetime()` and so on, for each built-in one."""

    def __init__(self, node: n.Name) -> None:
        self._name = "String" if node.text == "&str" else node.text
        super().__init__(node.span, "Named" if self.is_named() else self._name[0].upper() + self._name[1:])

    def name(self) -> str:
        """Its name in the language."""
        return self._name

    def __getattr__(self, method: str) -> Callable[[], bool]:
        asked = {"str": "string", "date_time": "datetime"}.get(method[3:], method[3:])
        if not method.startswith("is_") or asked not in map(str.lower, t.BUILTIN_TYPES):
            raise AttributeError(f"a type has no `{method}`")
        return lambda: self._name in t.BUILTIN_TYPES and self._name.lower() == asked

    def is_named(self) -> bool:
        """Whether the program declares it, as an alias, an enum or an algebraic type."""
        return self._name not in t.BUILTIN_TYPES

    def to_python_type(self) -> type:
        """The class of its values in Python."""
        kind = builtin_type(self)
        if kind is t.TENSOR:
            import torch

            return torch.Tensor
        if kind.bit & t.INTEGER:
            return int
        if kind.bit & t.FLOAT:
            return float
        return bool if kind is t.BOOL else str

    def parse_value(self, text: str) -> Any:
        """The Python value that `text` spells. An integer may be written like "3.0". Raises ValueError."""
        kind = builtin_type(self)
        if kind is t.ENTITY:
            return text
        if kind.bit & (t.NUMBER | t.BOOL.bit):
            text = str(text).strip().lower()
        if kind.bit & t.INTEGER:
            text = _without_zero_fraction(text)
        value = parse_value(text, kind)
        return text_of(value, kind) if kind is t.DATETIME or kind is t.DURATION else value


def _without_zero_fraction(text: str) -> str:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    is_whole = number.is_finite() and number.adjusted() < _MOST_DIGITS and number == number.to_integral_value()
    return str(int(number)) if is_whole else text
