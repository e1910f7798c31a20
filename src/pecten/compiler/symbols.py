"""Everything that the front passes know of a program, which they read and add to."""

import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from pecten.compiler import ir
from pecten.compiler.files import TableFile
from pecten.compiler.inference import Solver
from pecten.errors import NOWHERE, CompileError, Diagnostic, Span, compile_error, plural, suggest
from pecten.foreign.library import STANDARD, Library
from pecten.syntax import nodes as n
from pecten.values import types as t
from pecten.values.entities import Term

# What other languages call the types.
_FAMILIAR_TYPES = {
    **dict.fromkeys(("int", "integer", "number"), "i32"),
    **dict.fromkeys(("str", "symbol", "atom"), "String"),
    "unsigned": "u32",
    "float": "f32",
    "double": "f64",
}


class RelationSchema(NamedTuple):
    """What is known of a relation. `span` is its declaration, or else its first use."""

    columns: ir.Terms | None  # Type variables; None while only `{}` has been given.
    span: Span
    declared: bool = False
    defined: bool = False
    field_names: tuple[str | None, ...] | None = None


@dataclass(slots=True, eq=False)
class TextFacts:
    """The literal facts of one relation. `groups` numbers the exclusive sets, with -1 for a lone fact."""

    relation: str
    rows: list[list[n.Literal]] = field(default_factory=list)
    tags: list[float | None] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)
    ordinals: list[int] = field(default_factory=list)  # Each fact's place among all the facts of the program.
    spans: list[Span] = field(default_factory=list)


class Symbols:
    """The tables of a program. A variable is a number, which `solver` gives out and types."""

    def __init__(self, library: Library = STANDARD) -> None:
        self.library = library
        self.solver = Solver()
        self.type_names: dict[str, t.Type] = dict(t.BUILTIN_TYPES)
        self.named_constants: dict[str, n.Literal] = {}
        self.constructors: dict[str, tuple[t.Type, ...]] = {}
        self.relations: dict[str, RelationSchema] = {}
        self.constants: dict[int, n.Literal] = {}
        self.variable_names: dict[int, n.Name] = {}
        self.terms: list[Term] = []
        self.facts: list[TextFacts] = []
        self.fact_count = 0
        self.rules: list[ir.FlatRule] = []
        self.aggregations: list[ir.Aggregation] = []
        self.queries: dict[str, tuple[str, Span]] = {}  # The relation that each one asks about.
        self.observations: list[tuple[n.AtomicFormula, bool]] = []  # Each `observe`d atom, and whether it holds.
        self.hidden: set[str] = set()
        self.demands: dict[str, tuple[int, ...]] = {}
        self.hints: dict[tuple[str, str], object] = {}
        self.input_files: dict[str, TableFile] = {}
        self.output_files: dict[str, tuple[TableFile, ...]] = {}
        self.rule_tags: list[str] = []  # The nullary relation that each `@tagged` rule waits for.
        self.goal: str | None = None
        self.imported: set[str] = set()
        self.warnings: list[Diagnostic] = []
        self.solver.fresh(t.I32.bit)
        self.solver.fresh(t.ENTITY.bit)
        for value in (True, False):
            self.constant(n.Literal(value, t.BOOL.bit, NOWHERE))

    def copy(self) -> Self:
        """A copy that can be added to without changing this one."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list | set | Solver):
                setattr(other, name, value.copy())
        return other

    def constant(self, literal: n.Literal) -> int:
        """A new variable that has the value of a literal."""
        variable = self.solver.fresh(literal.types, literal.span)
        self.constants[variable] = literal
        return variable

    def type_named(self, name: n.Name) -> t.Type:
        """The built-in type that a name stands for. Raises a CompileError if there is none."""
        if name.text not in self.type_names:
            familiar = _FAMILIAR_TYPES.get(name.text.lower())
            hint = suggest(name.text, self.type_names, "declare it with `type`")
            hint = f"did you mean `{familiar}`?" if familiar else hint
            raise compile_error("unknown-type", f"unknown type `{name.text}`", name.span, hint)
        return self.type_names[name.text]

    def columns_of(self, name: str, arity: int, span: Span, defining: bool = False) -> ir.Terms:
        """The type variables of a relation's columns, which this use creates if it is the first."""
        relation = self.relations.get(name)
        if defining and self.library.predicate(name):
            raise foreign_misuse(name, span)
        if relation is None or relation.columns is None:
            columns = tuple([self.solver.fresh() for _ in range(arity)])
            self.relations[name] = RelationSchema(columns, span, defined=defining or relation is not None)
            return columns
        if len(relation.columns) != arity:
            message = f"`{name}` has {plural(len(relation.columns), 'column')}, but {arity} here"
            note = ("it is declared here" if relation.declared else "it first appears here", relation.span)
            hint = "give every use the same number of arguments; `_` fills an unused one in a body"
            raise CompileError(Diagnostic("arity", message, span, hint, (note,)))
        if defining and not relation.defined:
            self.relations[name] = relation._replace(defined=True)
        return relation.columns

    def internal(self, stem: str, columns: ir.Terms, span: Span) -> str:
        """Define a new internal relation, and return its name."""
        name = f"#{stem}{len(self.relations)}"
        self.relations[name] = RelationSchema(columns, span, defined=True)
        return name

    def user_relations(self) -> list[str]:
        """The relations that users can name, in order of their first appearance."""
        return [name for name in self.relations if not ir.is_internal(name)]

    def files_read(self) -> list[str]:
        """The program's source files and its input tables."""
        return [*self.imported, *(file.path for file in self.input_files.values())]

    def warn(self, code: str, message: str, span: Span, hint: str) -> None:
        """Record a warning, unless one of the latest says the same: a body may be lowered once for each head."""
        if not any(each.span is span and each.message == message for each in self.warnings[-20:]):
            self.warnings.append(Diagnostic(code, message, span, hint))

    def literal_of(self, cell: Any) -> n.Literal | None:
        """The value of a literal or of a constant's name."""
        if isinstance(cell, n.Name) and cell.text in self.named_constants:
            known = self.named_constants[cell.text]
            return n.Literal(known.value, known.types, cell.span)
        return cell if isinstance(cell, n.Literal) else None


def foreign_misuse(name: str, span: Span) -> CompileError:
    """The error for a foreign predicate that stands where only a relation can."""
    message = f"`{name}` is a foreign predicate, so it cannot be declared, defined or queried"
    return compile_error("foreign-predicate", message, span, "use it in a rule's body, or choose another name")


def check_range(literal: n.Literal, kind: t.Type) -> None:
    """Raise a CompileError if an integer literal does not fit its type."""
    if kind.bit & t.INTEGER and not kind.low <= literal.value <= kind.high:
        wider = next((each for each in (t.I64, t.I128, t.U128) if each.low <= literal.value <= each.high), t.F64)
        message = f"{literal.value} does not fit `{kind}`, which runs from {kind.low} to {kind.high}"
        raise compile_error("literal-range", message, literal.span, f"declare the column with a type such as `{wider}`")
