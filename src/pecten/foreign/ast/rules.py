"""The heads, formulas and expressions of a rule as nodes."""

from typing import Any

from pecten.errors import Span
from pecten.foreign.ast.nodes import AstConstantNode, AstEnumNode, AstIdentifier, AstStructNode, AstTypeNode
from pecten.syntax import nodes as n

_APPLICATIONS = {"$": ("Call", "function_identifier"), "new ": ("New", "functor"), "": ("Destruct", "functor")}


def form(span: Span, key: str, **parts: Any) -> AstEnumNode:
    """A node of the form `key`, with these parts."""
    return AstEnumNode(span, key, AstStructNode(span, **parts))


def identifier(name: n.Name) -> AstIdentifier:
    """A name as a node."""
    return AstIdentifier(name.span, name=name.text)


def atom(node: n.AtomicFormula) -> AstStructNode:
    """An atom, with its `predicate`, `type_args` and `args`."""
    return AstStructNode(
        node.span,
        predicate=AstIdentifier(node.span, name=node.name),
        type_args=list(map(AstTypeNode, node.type_args)),
        args=list(map(expression, node.args)),
    )


def head(rule: n.RuleItem) -> AstEnumNode:
    """One atom, or a conjunction or disjunction with its `atoms` and their `weights`."""
    if len(rule.heads) == 1 and not rule.weights:
        return AstEnumNode(rule.heads[0].span, "Atom", atom(rule.heads[0]))
    return form(
        rule.heads[0].span.to(rule.heads[-1].span),
        "Disjunction" if rule.exclusive else "Conjunction",
        atoms=list(map(atom, rule.heads)),
        weights=[weight and expression(weight) for weight in rule.weights],
    )


def formula(node: n.Formula) -> AstEnumNode:
    """A body, or a part of one."""
    span = node.span
    match node:
        case n.AtomicFormula():
            return AstEnumNode(span, "Atom", atom(node))
        case n.Negation(operand=n.AtomicFormula() as negated):
            return form(span, "NegAtom", atom=atom(negated))
        case n.Negation():
            return form(span, "Negation", formula=formula(node.operand))
        case n.Connective(operator="implies"):
            return form(span, "Implies", left=formula(node.parts[0]), right=formula(node.parts[1]))
        case n.Connective():
            key = "Conjunction" if node.operator == "and" else "Disjunction"
            return form(span, key, args=list(map(formula, node.parts)))
        case n.Constraint():
            return form(span, "Constraint", expr=expression(node.condition))
        case n.Case():
            return form(span, "Case", variable=_variable(node.subject), entity=expression(node.pattern))
        case n.InRange():
            lower, upper = expression(node.low), expression(node.high)
            return form(span, "Range", var=_variable(node.variable), lower=lower, upper=upper, inclusive=node.inclusive)
    return AstEnumNode(span, "ForallExistsReduce" if node.results is None else "Reduce", aggregate(node))


def aggregate(node: n.Aggregate) -> AstStructNode:
    """An aggregate or a quantifier. Its `group_by` is None, or the keys and the formula of its `where`."""
    return AstStructNode(
        node.span,
        left=list(map(expression, node.results or ())),
        operator=identifier(node.operator),
        args=list(map(_variable, node.args)),
        bindings=list(map(_variable, node.binders)),
        body=formula(node.body),
        group_by=(list(map(_variable, node.keys)), formula(node.domain)) if node.domain else None,
    )


def expression(node: n.Expression) -> AstEnumNode:
    """An expression or a pattern. The name of a constant has the form of a variable."""
    span = node.span
    match node:
        case n.Literal():
            return AstEnumNode(span, "Constant", AstConstantNode(node))
        case n.Name():
            return AstEnumNode(span, "Variable", _variable(node))
        case n.Wildcard():
            return form(span, "Wildcard")
        case n.Prefix():
            return form(span, "Unary", op=node.operator, op1=expression(node.operand))
        case n.Cast():
            return form(span, "Unary", op="as", op1=expression(node.operand), ty=AstTypeNode(node.type))
        case n.Chain():
            left = expression(node.operands[0])
            for operator, operand in zip(node.operators, node.operands[1:]):
                so_far = span if operand is node.operands[-1] else span.to(operand.span)
                left = form(so_far, "Binary", op=operator, op1=left, op2=expression(operand))
            return left
        case n.Conditional():
            condition, then, otherwise = map(expression, (node.condition, node.then, node.otherwise))
            return form(span, "IfThenElse", cond=condition, then_br=then, else_br=otherwise)
    key, name_part = _APPLICATIONS[node.prefix]
    return form(span, key, args=list(map(expression, node.args)), **{name_part: AstIdentifier(span, name=node.name)})


def _variable(name: n.Name) -> AstStructNode:
    return AstStructNode(name.span, name=identifier(name))
