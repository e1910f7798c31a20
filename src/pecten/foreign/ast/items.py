"""The items of a program as nodes."""

from functools import cached_property
from typing import Any

from pecten.foreign.ast import rules
from pecten.foreign.ast.nodes import (
    AstAdornment,
    AstConstantNode,
    AstEnumNode,
    AstIdentifier,
    AstNode,
    AstStructNode,
    AstTypeNode,
    AstVariantNode,
)
from pecten.foreign.ast.rules import expression, form, identifier
from pecten.syntax import nodes as n

_KEYS = {
    n.Import: "ImportDecl",
    n.Constants: "ConstDecl",
    n.Query: "QueryDecl",
    n.Observe: "ObserveDecl",
    **dict.fromkeys((n.RelationTypes, n.FunctionType, n.Alias, n.Enum, n.DataType), "TypeDecl"),
    **dict.fromkeys((n.RuleItem, n.FactSet, n.AggregateRule), "RelationDecl"),
}


class AstItem(AstEnumNode):
    """The item that an attribute stands before."""

    def __init__(self, node: n.Item) -> None:
        AstVariantNode.__init__(self, node.span, _KEYS[type(node)])
        self.node = node

    @cached_property
    def value(self) -> AstNode:  # type: ignore[override]
        """Its parts. They are made when they are first read, since a set may have very many."""
        if self.key == "TypeDecl":
            return _type_declaration(self.node)
        if self.key == "RelationDecl":
            return _definition(self.node)
        return AstStructNode(self.node.span, **_other_parts(self.node))

    def is_function_decl(self) -> bool:
        """Whether it is `type $name(…) -> T`."""
        return isinstance(self.node, n.FunctionType)

    def is_relation_decl(self) -> bool:
        """Whether it is `type name(…)`. As in scallopy, it does not hold for the rules of a relation."""
        return isinstance(self.node, n.RelationTypes)

    def function_decl_name(self) -> str:
        """The declared function's name, without its `$`."""
        return self._function().signature.name.text

    def function_decl_arg_types(self) -> list[AstTypeNode]:
        """The types of the declared function's arguments."""
        return [AstTypeNode(column.type) for column in self._function().signature.columns]

    def function_decl_ret_type(self) -> AstTypeNode:
        """The type of the declared function's result."""
        return AstTypeNode(self._function().result)

    def relation_decls(self) -> list[Any]:
        """The declared relations, each with a `name` and `arg_bindings`."""
        if not isinstance(self.node, n.RelationTypes):
            raise ValueError("it must stand before a declaration such as `type name(x: i32)`")
        return list(map(_signature, self.node.relations))

    def relation_decl(self, index: int) -> Any:
        """One of the declared relations."""
        return self.relation_decls()[index]

    def _function(self) -> n.FunctionType:
        if not isinstance(self.node, n.FunctionType):
            raise ValueError("it must stand before a declaration such as `type $name(x: i32) -> i32`")
        return self.node


def _signature(signature: n.Signature) -> AstStructNode:
    bindings = list(map(_binding, signature.columns))
    return AstStructNode(signature.name.span, name=identifier(signature.name), arg_bindings=bindings)


def _binding(column: n.Column) -> AstStructNode:
    span = column.type.span
    return AstStructNode(
        span,
        name=column.name and AstIdentifier(span, name=column.name),
        ty=AstTypeNode(column.type),
        adornment=column.adornment and AstAdornment(span, column.adornment.title()),
    )


def _type_declaration(node: n.Item) -> AstEnumNode:
    span = node.span
    match node:
        case n.RelationTypes():
            return form(span, "Relation", rel_types=list(map(_signature, node.relations)))
        case n.FunctionType():
            name, args = identifier(node.signature.name), list(map(_binding, node.signature.columns))
            return form(span, "Function", func_name=name, args=args, ret_ty=AstTypeNode(node.result))
        case n.Alias():
            return form(span, "Alias", name=identifier(node.name), alias_of=AstTypeNode(node.target))
        case n.Enum():
            members = [
                AstStructNode(name.span, name=identifier(name), assigned_num=number and AstConstantNode(number))
                for name, number in node.members
            ]
            return form(span, "Enumerate", name=identifier(node.name), members=members)
    assert isinstance(node, n.DataType)
    return form(span, "Algebraic", name=identifier(node.name), variants=list(map(_signature, node.variants)))


def _definition(node: n.Item) -> AstEnumNode:
    span = node.span
    if isinstance(node, n.FactSet):
        rows = [list(map(expression, row)) for row in node.rows]
        tags = [tag and expression(tag) for tag in node.tags]
        return form(span, "Set", name=identifier(node.name), rows=rows, tags=tags, is_disjunction=node.exclusive)
    if isinstance(node, n.AggregateRule):
        return form(span, "ReduceRule", name=identifier(node.name), reduce=rules.aggregate(node.aggregate))
    assert isinstance(node, n.RuleItem)
    tag, head = node.tag and expression(node.tag), rules.head(node)
    if node.body is None and head.key == "Atom":
        return form(span, "Fact", tag=tag, atom=head.value)
    body = node.body and rules.formula(node.body)
    return form(span, "Rule", tag=tag, head=head, body=body, rule=AstStructNode(span, head=head, body=body))


def _other_parts(node: n.Item) -> dict[str, Any]:
    match node:
        case n.Import():
            return {"path": node.path}
        case n.Query(target=n.Name() as name):
            return {"query": AstEnumNode(name.span, "Predicate", identifier(name))}
        case n.Query(target=n.AtomicFormula() as atom):
            return {"query": rules.formula(atom)}
        case n.Observe():
            return {"atoms": [(rules.atom(atom), holds) for atom, holds in node.atoms]}
    assert isinstance(node, n.Constants)
    assignments = [
        AstStructNode(name.span, name=identifier(name), ty=kind and AstTypeNode(kind), value=expression(value))
        for name, kind, value in node.definitions
    ]
    return {"assignments": assignments}
