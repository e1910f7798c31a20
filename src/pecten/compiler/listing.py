"""The compiler's forms as text, for people who debug a program or the compiler."""

from collections.abc import Iterable, Sequence

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.compiler.program import Program
from pecten.compiler.symbols import Symbols
from pecten.values import types as t
from pecten.values.entities import Term
from pecten.values.text import printed


class Lister:
    """Writes the flat form of rules with the names that their variables had in the text."""

    def __init__(self, symbols: Symbols, types: Sequence[t.Type]) -> None:
        self.symbols, self.types = symbols, types

    def term(self, variable: int) -> str:
        """A constant's value, or a variable's name or number."""
        if variable in self.symbols.constants:
            literal = self.symbols.constants[variable]
            if isinstance(literal.value, Term):
                return literal.span.text
            return printed(literal.value, self.types[variable])
        if variable in self.symbols.variable_names:
            return self.symbols.variable_names[variable].text
        return "#sample" if variable == ir.SAMPLE else f"_{variable}"

    def terms(self, variables: Iterable[int]) -> str:
        """Several terms, with commas between them."""
        return ", ".join(map(self.term, variables))

    def literal(self, literal: ir.Literal) -> str:
        """One literal of a clause."""
        match literal:
            case ir.FlatAtom():
                return f"{literal.relation}({self.terms(literal.terms)})"
            case ir.Call():
                return f"{literal.predicate.name}({self.terms(literal.terms)})"
            case ir.Not():
                return f"not {self.literal(literal.atom)}"
            case ir.Coin():
                return f"coin({self.term(literal.tag)})"
            case ir.Choice() if literal.weights:
                return f"draw {literal.index + 1} of ({self.terms(literal.weights)}) for ({self.terms(literal.key)})"
            case ir.Choice():
                return f"choice {literal.index + 1} of {literal.count} for ({self.terms(literal.key)})"
        text = f"{literal.operator}({self.terms(literal.args)})"
        if len(literal.args) == 2 and not literal.operator.startswith(("$", "new ")):
            text = f" {literal.operator} ".join(map(self.term, literal.args))
        if literal.out != ir.TRUE:
            text = f"{self.term(literal.out)}: {self.types[literal.out]} = {text}"
        return text if literal.guard == ir.TRUE else f"{text} if {self.term(literal.guard)}"

    def clause(self, clause: ir.Clause) -> str:
        """A clause on one line."""
        return f"{self.literal(clause.head)} :- {', '.join(map(self.literal, clause.body)) or 'true'}"

    def aggregation(self, each: ir.Aggregation) -> str:
        """An aggregation on one line."""
        groups = f" where {each.domain}" if each.domain else ""
        bang = "!" if each.bang else ""
        return f"{each.result} := {each.operator}{bang}({each.rows}{groups}) by {each.keys} key columns"


def program_text(program: Program) -> str:
    """Relations with their inferred types, and the flat clauses."""
    symbols, lister = program.symbols, Lister(program.symbols, program.types)
    lines = [f"type {name}({', '.join(map(str, program.kinds_of(name)))})" for name in symbols.relations]
    lines += [f"facts {block.relation}: {len(block.rows)}" for block in symbols.facts]
    lines += map(lister.clause, program.clauses)
    lines += map(lister.aggregation, symbols.aggregations)
    return "\n".join([*lines, *(f"query {name}" for name in symbols.queries)])


def plan_text(plan: Plan) -> str:
    """The strata in order, after the demand rewriting."""
    lister, lines = Lister(plan.symbols, plan.types), []
    for number, stratum in enumerate(plan.strata):
        note = " (recursive)" if stratum.recursive else ""
        lines.append(f"stratum {number}{note}: {', '.join(stratum.relations)}")
        lines += [f"  {lister.clause(clause)}" for clause in stratum.clauses]
        if stratum.aggregation:
            lines.append(f"  {lister.aggregation(stratum.aggregation)}")
    return "\n".join(lines)
