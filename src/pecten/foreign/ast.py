"""The view of an item that foreign attributes get. Its names are scallopy's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pecten.errors import Span
from pecten.foreign.markers import Named, builtin_type
from pecten.syntax import nodes as n
from pecten.values import types as t
from pecten.values.text import parse_value, text_of


@dataclass(frozen=True)
class NodeLocation:
    """`start` and `end` are offsets in characters; `line` and `column` count from 1."""

    file: str
    start: int
    end: int
    line: int
    column: int


class AstNode:
    """Prints as its source text."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def location(self) -> NodeLocation:
        span = self._span
        return NodeLocation(span.source.name, span.start, span.end, span.line, span.column)

    def __repr__(self) -> str:
        return self._span.text


class AstStructNode(AstNode):
    """A node with named parts."""


class AstVariantNode(AstNode):
    """A node that has one of several forms, which its `is_…` methods tell apart."""


class AstEnumNode(AstVariantNode):
    """A node whose forms have parts of their own."""


class AstConstantNode(AstNode):
    """A literal. Attributes get their arguments as Python values, so they meet none."""


class AstTypeNode(AstVariantNode, Named):
    """Has `is_i32()`, `is_string()`, `is_datetime()` and so on, for each built-in type."""

    def __init__(self, node: n.Name) -> None:
        super().__init__(node.span)
        self._name = "String" if node.text == "&str" else node.text

    def name(self) -> str:
        return self._name

    def __getattr__(self, method: str) -> Callable[[], bool]:
        asked = {"str": "string", "date_time": "datetime"}.get(method[3:], method[3:])
        if not method.startswith("is_") or asked not in map(str.lower, t.BUILTIN_TYPES):
            raise AttributeError(f"a type has no `{method}`")
        return lambda: self._name in t.BUILTIN_TYPES and self._name.lower() == asked

    def is_named(self) -> bool:
        return self._name not in t.BUILTIN_TYPES

    def to_python_type(self) -> type:
        kind = builtin_type(self)
        if kind is t.TENSOR:
            import torch

            return torch.Tensor
        return int if kind.bit & t.INTEGER else float if kind.bit & t.FLOAT else bool if kind is t.BOOL else str

    def parse_value(self, text: str) -> Any:
        """The Python value that `text` spells. Raises ValueError."""
        kind = builtin_type(self)
        if kind is t.ENTITY:
            return text
        if kind.bit & (t.NUMBER | t.BOOL.bit):
            text = str(text).strip().lower()
        value = parse_value(text, kind)
        return text_of(value, kind) if kind is t.DATETIME or kind is t.DURATION else value


class Identifier(AstStructNode):
    def __init__(self, name: str, span: Span) -> None:
        super().__init__(span)
        self.name = name

    def __repr__(self) -> str:
        return self.name


class Adornment(AstVariantNode):
    def __init__(self, word: str, span: Span) -> None:
        super().__init__(span)
        self._word = word

    def is_bound(self) -> bool:
        return self._word == "bound"

    def is_free(self) -> bool:
        return self._word == "free"

    def __repr__(self) -> str:
        return self._word


class ArgumentBinding(AstStructNode):
    def __init__(self, column: n.Column) -> None:
        super().__init__(span := column.type.span)
        self.name = None if column.name is None else Identifier(column.name, span)
        self.ty = AstTypeNode(column.type)
        self.adornment = None if column.adornment is None else Adornment(column.adornment, span)


class RelationDeclaration(AstStructNode):
    def __init__(self, signature: n.Signature) -> None:
        super().__init__(signature.name.span)
        self.name = Identifier(signature.name.text, signature.name.span)
        self.arg_bindings = list(map(ArgumentBinding, signature.columns))


class Item(AstEnumNode):
    def __init__(self, node: n.Item) -> None:
        super().__init__(node.span)
        self.node = node

    def is_function_decl(self) -> bool:
        return isinstance(self.node, n.FunctionType)

    def is_relation_decl(self) -> bool:
        return isinstance(self.node, n.RelationTypes)

    def function_decl_name(self) -> str:
        return self._function().signature.name.text

    def function_decl_arg_types(self) -> list[AstTypeNode]:
        return [AstTypeNode(column.type) for column in self._function().signature.columns]

    def function_decl_ret_type(self) -> AstTypeNode:
        return AstTypeNode(self._function().result)

    def relation_decls(self) -> list[RelationDeclaration]:
        if not isinstance(self.node, n.RelationTypes):
            raise ValueError("it must stand before a declaration such as `type name(x: i32)`")
        return list(map(RelationDeclaration, self.node.relations))

    def relation_decl(self, index: int) -> RelationDeclaration:
        return self.relation_decls()[index]

    def _function(self) -> n.FunctionType:
        if not isinstance(self.node, n.FunctionType):
            raise ValueError("it must stand before a declaration such as `type $name(x: i32) -> i32`")
        return self.node
