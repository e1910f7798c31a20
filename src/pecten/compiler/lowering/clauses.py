"""One branch of a rule to a clause: equations become renamings, negations find their locals, bindings are checked.

`r(y) = n(x), y == x * 10, not t(x, z, z)` becomes `r(y) = n(x), y := x * 10, not #some(x)`
with `#some(x) = t(x, z, z)`.
"""

from itertools import count
from typing import Any

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind, inputs_of
from pecten.compiler.lowering.unquoted import looks_unquoted, quoting
from pecten.compiler.symbols import Symbols
from pecten.errors import CompileError, compile_error, nearest
from pecten.syntax.habits import without_columns


class ClauseBuilder:
    """Collects the clauses of one rule, helper relations included."""

    def __init__(self, symbols: Symbols, rule: ir.FlatRule, number: int) -> None:
        self.symbols, self.rule = symbols, rule
        self.clauses: list[ir.Clause] = []
        self._number, self._helpers = number, count()

    def helper(self, stem: str, terms: ir.Terms) -> ir.FlatAtom:
        """The atom of a new internal relation."""
        return ir.FlatAtom(f"#{stem}{self._number}.{next(self._helpers)}", terms, self.rule.span)

    def add(self, head: ir.FlatAtom, parts: list[Any], bound_columns: tuple[int, ...] = ()) -> None:
        """Add the clause `head = parts`. Raises a CompileError if nothing binds one of its variables."""
        constants = self.symbols.constants
        equations = [part for part in parts if isinstance(part, ir.Equal)]
        if equations:
            head, parts, equations = self._without_equations(head, parts, equations)
        negations = [part for part in parts if isinstance(part, ir.Absent)]
        bound, body, stuck = bind([part for part in parts if not isinstance(part, ir.Absent)], constants)
        for negation in negations:
            if negation.needs_all_but_last:
                *keys, _ = ir.variables(negation)
                if not all(key in bound or key in constants for key in keys):
                    return
        for part in [*stuck, *equations, head]:
            if not all(variable in bound or variable in constants for variable in ir.variables(part)):
                raise self._unbound([*stuck, *equations, head], bound, negations)
        for negation in negations:
            body += self._negated(negation, bound)
        self.clauses.append(ir.Clause(head, body, self.rule.span, bound_columns))

    def _without_equations(
        self, head: ir.FlatAtom, parts: list[Any], equations: list[ir.Equal]
    ) -> tuple[Any, Any, Any]:
        constants, names = self.symbols.constants, self.symbols.variable_names
        merged: dict[int, int] = {}
        tests = []

        def rename(variable: int) -> int:
            while variable in merged:
                variable = merged[variable]
            return variable

        for equation in equations:
            ends = {rename(equation.left), rename(equation.right)}
            kept, *dropped = sorted(
                ends, key=lambda variable: (variable not in constants, variable not in names, variable)
            )
            if dropped and dropped[0] in constants:
                tests.append(ir.Compute("==", (kept, dropped[0]), ir.TRUE, equation.span))
            elif dropped:
                merged[dropped[0]] = kept
        rest = [ir.renamed(part, rename) for part in parts if not isinstance(part, ir.Equal)]
        return ir.renamed(head, rename), rest + tests, [ir.renamed(equation, rename) for equation in equations]

    def _negated(self, negation: ir.Absent, bound: set[int]) -> list[ir.Literal]:
        known = bound.copy() if len(negation.parts) > 1 else bound

        def outer(variable: int) -> bool:
            return variable in known or variable in self.symbols.constants

        hoisted: list[ir.Literal] = []
        inner: list[Any] = []
        for part in negation.parts:
            if isinstance(part, ir.Compute) and all(map(outer, inputs_of(part))):
                hoisted.append(part)
                known.add(part.out)
            else:
                inner.append(part)
        atom = inner[0]
        if len(inner) == 1 and all(map(outer, inputs_of(atom))):
            local = [term for term in atom.terms if not outer(term)]
            keys = tuple(column for column, term in enumerate(atom.terms) if outer(term))
            # The engine keeps only those answers of a call that agree wherever it repeats a variable.
            if len(local) == len(set(local)) or isinstance(atom, ir.Call):
                return [*hoisted, ir.Not(atom, keys)]
        shared = tuple(
            dict.fromkeys(variable for part in inner for variable in ir.variables(part) if variable in known)
        )
        some, columns = self.helper("some", shared), tuple(range(len(shared)))
        demanding = any(isinstance(part, ir.FlatAtom) and self.symbols.demands.get(part.relation) for part in inner)
        if shared and (demanding or bind(inner, self.symbols.constants).stuck):
            self.add(some, [ir.FlatAtom(ir.demand_table(some.relation), shared, some.span), *inner], columns)
        else:
            self.add(some, inner)
        return [*hoisted, ir.Not(some, columns)]

    def _unbound(self, parts: list[Any], bound: set[int], negations: list[ir.Absent]) -> CompileError:
        names = self.symbols.variable_names
        uses = [(variable, part) for part in parts for variable in (*inputs_of(part), *ir.variables(part))]
        culprits = [(variable, part) for variable, part in uses if variable in names and variable not in bound]
        if not culprits:
            message = "an input of a foreign predicate cannot be `_`"
            return compile_error("unbound", message, parts[0].span, "give it a value, or a variable that is bound")
        # A variable that a step would compute is unbound only because another one is.
        computed = {part.out for part in parts if isinstance(part, ir.Compute)}
        variable, part = min(culprits, key=lambda pair: pair[0] in computed)
        name = names[variable].text
        close = nearest(name, [names[other].text for other in bound if other in names]) if len(name) > 2 else None
        if self.rule.role == "fact":
            hint = f'a fact holds constants only; write "{name}" for text, or add a body that binds `{name}`'
        elif isinstance(part, ir.Compute) and part.span.text == name:
            hint = without_columns(name)
        elif looks_unquoted(name, (names[other].text for other in bound if other in names)):
            hint = quoting(name)
        elif close:
            hint = f"did you mean `{close}`?"
        elif self.rule.role == "aggregate":
            hint = f"an aggregate's body is evaluated on its own; bind `{name}` in it, or add `where {name}: …`"
        elif any(variable in ir.variables(negation) for negation in negations):
            hint = f"`not` binds nothing; add a positive atom that mentions `{name}`"
        elif isinstance(part, ir.Compute) and part.operator in ("<", "<=", "!="):
            hint = (
                f"a comparison only tests; list the values with an atom, `{name} in a..b` or `range<T>(a, b, {name})`"
            )
        elif any(isinstance(each, ir.Or) for each in self.rule.body):
            hint = f"every branch of an `or` must bind `{name}`"
        else:
            hint = f"add a positive atom that mentions `{name}`, or assign it with `{name} == …`"
        span = part.span if name in part.span.text else names[variable].span
        return compile_error("unbound", f"nothing binds the variable `{name}`", span, hint)
