"""A tag is computed in floats, whatever the types of its operands.

    (k / n)::hit(x)   becomes   (k as f64 / n as f64)::hit(x)
    1/3::side(1)      becomes   0.3333333333333333::side(1)

Conditions, remainders and the arguments of other functions keep their own types, so `$hash(x) % 10 / 10` is exact.
"""

import operator
from dataclasses import replace

from pecten.compiler.symbols import Symbols
from pecten.errors import compile_error
from pecten.syntax import nodes as n
from pecten.values import types as t

AS_TAG = "#tag"  # The type in a cast that takes numbers, bools and text to `f64`.
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_ON_ANY_NUMBER = ("abs", "floor", "ceil", "sign", "min", "max", "pow")
_ON_FLOATS = ("exp", "exp2", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "powf")


def constant_tag(symbols: Symbols, node: n.Expression) -> float | None:
    """The value of arithmetic on numbers and constants, or None for any other expression."""
    if literal := symbols.literal_of(node):
        return float(literal.value) if literal.types & t.NUMBER else None
    if not isinstance(node, n.Chain) or not set(node.operators) <= _ARITHMETIC.keys():
        return None
    value = constant_tag(symbols, node.operands[0])
    for name, operand in zip(node.operators, node.operands[1:]):
        other = constant_tag(symbols, operand)
        if value is None or other is None:
            return None
        if name == "/" and not other:
            raise compile_error("bad-tag", "this tag divides by zero", node.span, "write a fraction like `1/3`")
        value = _ARITHMETIC[name](value, other)
    return value if value == value else None


class FloatTag:
    """The rewritten `expression` of a tag, with what its text suggests about the types of its variables."""

    def __init__(self, symbols: Symbols, node: n.Expression) -> None:
        self._symbols = symbols
        self.variables: list[n.Name] = []  # Those that are operands of its arithmetic.
        self.has_floats = False  # Whether they stand beside a float.
        self.expression = self._operand(node)

    def _operand(self, node: n.Expression) -> n.Expression:
        literal = self._symbols.literal_of(node)
        if literal and literal.types & t.NUMBER:
            self.has_floats |= not literal.types & t.INTEGER
            return n.Literal(float(literal.value), t.F64.bit, node.span)
        if isinstance(node, n.Name) and not literal:
            self.variables.append(node)
        return self._computed(node) or n.Cast(node, n.Name(AS_TAG, node.span), node.span)

    def _computed(self, node: n.Expression) -> n.Expression | None:
        """The same arithmetic in floats, or None if the node is not arithmetic."""
        match node:
            case n.Chain() if node.operators[-1] in _ARITHMETIC and not self._has_other_literal(node.operands):
                exact = max((place + 1 for place, name in enumerate(node.operators) if name == "%"), default=0)
                first = node.operands[0]
                if exact:
                    first = n.Chain(node.operands[: exact + 1], node.operators[:exact], node.span)
                operands = list(map(self._operand, [first, *node.operands[exact + 1 :]]))
                return n.Chain(operands, node.operators[exact:], node.span)
            case n.Prefix(operator="-" | "+"):
                return replace(node, operand=self._operand(node.operand))
            case n.Conditional():
                return replace(node, then=self._operand(node.then), otherwise=self._operand(node.otherwise))
            case n.Cast() if self._symbols.type_named(node.type).bit & t.FLOAT:
                return self._computed(node.operand)
            case n.Application(prefix="$") if self._is_numeric(node.name):
                self.has_floats |= node.name in _ON_FLOATS
                name = "powf" if node.name == "pow" else node.name
                return replace(node, name=name, args=list(map(self._operand, node.args)))
        return None

    def _has_other_literal(self, nodes: list[n.Expression]) -> bool:
        """`+` also joins strings."""
        return any(literal and not literal.types & t.NUMBER for literal in map(self._symbols.literal_of, nodes))

    def _is_numeric(self, name: str) -> bool:
        function = self._symbols.library.functions.get(name)
        return name in _ON_ANY_NUMBER + _ON_FLOATS and function is not None and not function.external
