"""Atoms as text, in the form that names the result of a query."""

from pecten.syntax import nodes as n
from pecten.values import types as t
from pecten.values.text import printed


def atom_text(atom: n.AtomicFormula) -> str:
    """An atom with `, ` between its arguments."""
    return f"{atom.name}({', '.join(map(expression_text, atom.args))})"


def expression_text(node: n.Expression) -> str:
    """An expression with each operation in parentheses."""
    match node:
        case n.Literal():
            return printed(node.value, t.F64 if node.types == t.FLOAT else t.default_of(node.types))
        case n.Name():
            return node.text
        case n.Wildcard():
            return "_"
        case n.Prefix():
            return f"({node.operator}{expression_text(node.operand)})"
        case n.Chain():
            steps = (f" {op} {expression_text(right)})" for op, right in zip(node.operators, node.operands[1:]))
            return "(" * len(node.operators) + expression_text(node.operands[0]) + "".join(steps)
        case n.Cast():
            return f"({expression_text(node.operand)} as {node.type.text})"
        case n.Conditional():
            condition, then, otherwise = map(expression_text, (node.condition, node.then, node.otherwise))
            return f"(if {condition} then {then} else {otherwise})"
        case n.Application():
            return f"{node.prefix}{node.name}({', '.join(map(expression_text, node.args))})"
