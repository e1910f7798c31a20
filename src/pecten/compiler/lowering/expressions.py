"""Expressions and patterns to flat steps, with their type constraints."""

from collections import Counter
from typing import Any

from pecten.compiler import ir
from pecten.compiler.aggregators import AGGREGATORS
from pecten.compiler.lowering.declarations import constructor_types, unknown_constructor
from pecten.compiler.lowering.tags import AS_TAG, FloatTag
from pecten.compiler.symbols import Symbols
from pecten.errors import Span, compile_error, plural, suggest
from pecten.foreign.signatures import Parameter, TypeVariable
from pecten.syntax import nodes as n
from pecten.values import types as t

_TAG_TYPES = t.NUMBER | t.STRING.bit | t.BOOL.bit
_MIRRORED = {">": "<", ">=": "<="}
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class ExpressionLowering:
    """The variables of one rule. Each method appends steps to `steps` and returns the variable with the value."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols, self.solver = symbols, symbols.solver
        self.scope: dict[str, int] = {}
        self.uses: Counter[str] = Counter()
        self._guard = ir.TRUE
        self._subtraction = "-"

    def variable(self, name: n.Name) -> int:
        """The variable for one use of a name, which may be that of a constant."""
        literal = self.symbols.literal_of(name)
        if literal:
            return self.symbols.constant(literal)
        self.uses[name.text] += 1
        return self.named(name)

    def named(self, name: n.Name) -> int:
        """The variable of this name, which is made if it is new. This does not count as a use."""
        if name.text not in self.scope:
            self.scope[name.text] = self.solver.fresh()
            self.symbols.variable_names[self.scope[name.text]] = name
        return self.scope[name.text]

    def term(self, node: n.Expression, steps: list[Any], matching: bool = False) -> int:
        """An argument that may be `_` or a pattern. In a `matching` one, unsigned `-` does not stop at zero."""
        if isinstance(node, n.Name):
            return self.variable(node)
        if isinstance(node, n.Wildcard):
            return self.solver.fresh()
        if isinstance(node, n.Application) and not node.prefix:
            entity = self.solver.fresh(t.ENTITY.bit, node.span)
            self.pattern(entity, node, steps, matching)
            return entity
        self._subtraction = "exact -" if matching else "-"
        try:
            return self.value(node, steps)
        finally:
            self._subtraction = "-"

    def pattern(self, entity: int, node: n.Application, steps: list[Any], matching: bool = True) -> None:
        """Add the atoms that match `entity` against a pattern, and bind its fields."""
        if node.name not in self.symbols.constructors and node.name in AGGREGATORS:
            hint = f"compute it in the body, as in `rel r(key, n) = n := {node.name}(x: a(key, x))`"
            raise compile_error("bad-aggregate", f"the aggregate `{node.name}` cannot be an argument", node.span, hint)
        terms = (entity, *[self.term(arg, steps, matching) for arg in node.args])
        if node.name in self.symbols.constructors:
            self._check_fields(node, terms[1:])
            table = ir.constructor_table(node.name)
        else:
            self.symbols.warnings.append(unknown_constructor(self.symbols, node))
            table = self.symbols.internal("nothing", terms, node.span)
        steps.append(ir.FlatAtom(table, terms, node.span))

    def test(self, node: n.Expression, steps: list[Any], holds: bool) -> None:
        """Steps that pass only if the condition is `holds`."""
        if isinstance(node, n.Chain) and node.operators[0] in _OPPOSITE:
            operator = node.operators[0] if holds else _OPPOSITE[node.operators[0]]
            left, right = [self.value(operand, steps) for operand in node.operands]
            step = self._comparison(operator, left, right, ir.TRUE, node.span)
            steps.append(ir.Equal(left, right, node.span) if operator == "==" else step)
        else:
            value = self._typed(node, steps, t.BOOL.bit, "a condition")
            steps.append(ir.Compute("==", (value, ir.TRUE if holds else ir.FALSE), ir.TRUE, node.span))

    def tag(self, node: n.Expression, steps: list[Any]) -> int:
        """The tag as an `f64`."""
        tag = FloatTag(self.symbols, node)
        value = self.value(tag.expression, steps)
        # Where nothing else decides, `1.0 / d` makes `d` a float, as it would outside a tag.
        self.solver.prefer(list(map(self.named, tag.variables)), t.FLOAT if tag.has_floats else t.ANY)
        return value

    def value(self, node: n.Expression, steps: list[Any]) -> int:
        """The variable that holds the value of an expression."""
        match node:
            case n.Name():
                return self.variable(node)
            case n.Literal():
                return self.symbols.constant(node)
            case n.Chain():
                return self._chain(node, steps)
            case n.Prefix(operator="!"):
                operand = self._typed(node.operand, steps, t.BOOL.bit, "the operand of `!`")
                return self._compute("==", (operand, ir.FALSE), t.BOOL.bit, node.span, steps)
            case n.Prefix(operator="+"):
                return self._typed(node.operand, steps, t.NUMBER, "the operand of `+`")
            case n.Prefix():
                operand = self._typed(node.operand, steps, t.SIGNED | t.FLOAT, "the operand of `-`")
                return self._like(operand, "negate", (operand,), node.span, steps)
            case n.Cast() if node.type.text == AS_TAG:
                operand = self._typed(node.operand, steps, _TAG_TYPES, "a tag")
                return self._compute("as tag", (operand,), t.F64.bit, node.span, steps)
            case n.Cast():
                kind = self.symbols.type_named(node.type)
                return self._compute("as", (self.value(node.operand, steps),), kind.bit, node.span, steps)
            case n.Conditional():
                return self._conditional(node, steps)
            case n.Application(prefix="$"):
                return self._call(node, steps)
            case n.Application():
                fields = tuple([self.value(arg, steps) for arg in node.args])
                self._check_fields(node, fields)
                return self._compute(f"new {node.name}", fields, t.ENTITY.bit, node.span, steps)
        message = "`_` can stand only as a whole argument of a body atom, a query or a pattern"
        raise compile_error("misplaced-wildcard", message, node.span, "use a variable that the body binds")

    def _typed(self, node: n.Expression, steps: list[Any], mask: int, subject: str) -> int:
        value = self.value(node, steps)
        self.solver.narrow(value, mask, node.span, subject)
        return value

    def _compute(self, operator: str, args: ir.Terms, mask: int, span: Span, steps: list[Any]) -> int:
        out = self.solver.fresh(mask, span)
        steps.append(ir.Compute(operator, args, out, span, self._guard))
        return out

    def _like(self, model: int, operator: str, args: ir.Terms, span: Span, steps: list[Any]) -> int:
        out = self._compute(operator, args, t.ANY, span, steps)
        self.solver.unify(model, out, span, "the result")
        return out

    def _check_fields(self, node: n.Application, fields: ir.Terms) -> None:
        for place, (kind, field, arg) in enumerate(zip(constructor_types(self.symbols, node), fields, node.args), 1):
            self.solver.narrow(field, kind.bit, arg.span, f"field {place} of `{node.name}`")

    def _comparison(self, operator: str, left: int, right: int, out: int, span: Span) -> ir.Compute:
        self.solver.unify(left, right, span, "the right side of this comparison")
        if operator not in ("==", "!="):
            self.solver.narrow(left, t.ORDERED, span, f"an operand of `{operator}`")
        if operator in _MIRRORED:
            return ir.Compute(_MIRRORED[operator], (right, left), out, span, self._guard)
        return ir.Compute(operator, (left, right), out, span, self._guard)

    def _chain(self, node: n.Chain, steps: list[Any]) -> int:
        left = self.value(node.operands[0], steps)
        for operator, operand in zip(node.operators, node.operands[1:]):
            right = self.value(operand, steps)
            span = node.span if operand is node.operands[-1] else node.span.to(operand.span)
            if operator in _OPPOSITE:
                out = self.solver.fresh(t.BOOL.bit, span)
                steps.append(self._comparison(operator, left, right, out, span))
            elif operator in ("&&", "||", "^"):
                for side in (left, right):
                    self.solver.narrow(side, t.BOOL.bit, span, f"an operand of `{operator}`")
                out = self._compute("!=" if operator == "^" else operator, (left, right), t.BOOL.bit, span, steps)
            else:
                out = self._compute(
                    self._subtraction if operator == "-" else operator, (left, right), t.ANY, span, steps
                )
                self.solver.operate(operator, left, right, out, span)
            left = out
        return left

    def _conditional(self, node: n.Conditional, steps: list[Any]) -> int:
        """Each branch runs only on its own rows, so only the chosen one can fail."""
        condition = self._typed(node.condition, steps, t.BOOL.bit, "a condition")
        outer, values = self._guard, []
        for wanted, branch in ((ir.TRUE, node.then), (ir.FALSE, node.otherwise)):
            self._guard = self._compute("==", (condition, wanted), t.BOOL.bit, node.span, steps)
            values.append(self.value(branch, steps))
            self._guard = outer
        self.solver.unify(values[0], values[1], node.otherwise.span, "the second branch, like the first,")
        return self._like(values[0], "if", (*values, condition), node.span, steps)

    def _call(self, node: n.Application, steps: list[Any]) -> int:
        functions = self.symbols.library.functions
        function = functions.get(node.name)
        if function is None:
            hint = suggest(f"${node.name}", [f"${name}" for name in functions], "register it before adding this text")
            raise compile_error("unknown-function", f"unknown function `${node.name}`", node.span, hint)
        least, parameters = len(function.parameters), [*function.parameters, *function.optional]
        if function.variadic is not None:
            parameters += [function.variadic] * (len(node.args) - len(parameters))
        if not least <= len(node.args) <= len(parameters):
            bound, count = ("least", least) if len(node.args) < least else ("most", len(parameters))
            message = f"`${node.name}` takes at {bound} {plural(count, 'argument')}, not {len(node.args)}"
            raise compile_error("arity", message, node.span, "see the function's entry in the language reference")
        args = tuple([self.value(arg, steps) for arg in node.args])
        shared: dict[TypeVariable, int] = {}
        for place, (parameter, value, arg) in enumerate(zip(parameters, args, node.args), 1):
            self._fit(value, parameter, shared, arg.span, f"argument {place} of `${node.name}`")
        if node.name in ("min", "max") and not function.external:
            out = args[0]
            for other in args[1:]:
                out = self._like(out, f"${node.name}", (out, other), node.span, steps)
            return out
        out = self._compute(f"${node.name}", args, t.ANY, node.span, steps)
        self._fit(out, function.result, shared, node.span, f"the result of `${node.name}`")
        return out

    def _fit(self, value: int, parameter: Parameter, shared: dict[TypeVariable, int], span: Span, subject: str) -> None:
        if isinstance(parameter, TypeVariable):
            self.solver.narrow(value, parameter.mask, span, subject)
            self.solver.unify(shared.setdefault(parameter, value), value, span, subject)
        else:
            self.solver.narrow(value, parameter if isinstance(parameter, int) else parameter.bit, span, subject)
