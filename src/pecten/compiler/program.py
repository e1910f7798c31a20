"""A program that grows by items. Adding gives a new program, so a failed addition changes nothing."""

from collections.abc import Sequence
from functools import cached_property

from pecten.compiler import ir
from pecten.compiler.checks import CheckedPart, check_types
from pecten.compiler.collecting import try_each
from pecten.compiler.imports import with_imports
from pecten.compiler.lowering.branches import clauses_of
from pecten.compiler.lowering.items import lower_items
from pecten.compiler.lowering.unquoted import warn_of_unquoted_names
from pecten.compiler.symbols import Symbols
from pecten.errors import CompileError, Diagnostic, suggest
from pecten.foreign.library import Library
from pecten.syntax import nodes as n
from pecten.syntax.parser import MAX_ERRORS
from pecten.syntax.tokens import deep_stack
from pecten.values import types as t


class Program:
    """A checked program: its symbols, and its rules as clauses. No method changes it."""

    def __init__(
        self, symbols: Symbols | None = None, clauses: Sequence[ir.Clause] = (), checked: CheckedPart | None = None
    ) -> None:
        self.symbols = symbols or Symbols()
        self.clauses = clauses
        self._checked = checked or CheckedPart()

    def using(self, library: Library) -> "Program":
        """The program with another library of foreign names."""
        symbols = self.symbols.copy()
        symbols.library = library
        return Program(symbols, self.clauses)

    def extended(self, items: list[n.Item]) -> "Program":
        """The program with these items too. Raises a CompileError with one diagnostic for each cause."""
        symbols = self.symbols.copy()
        errors: list[Diagnostic] = []
        with deep_stack():
            lower_items(symbols, with_imports(items, symbols.imported), errors)
            clauses = self._clauses_for(symbols, errors)
        if errors:
            errors += _late_errors(Program(symbols, clauses), errors)
            raise CompileError(*sorted(errors, key=lambda error: error.span.start if error.span else 0))
        warn_of_unquoted_names(symbols, symbols.rules[len(self.symbols.rules) :])
        keeps_clauses = symbols.demands == self.symbols.demands or not self.clauses
        return Program(symbols, clauses, self._checked if keeps_clauses else None)

    def with_arity(self, relation: str, arity: int) -> "Program":
        """The program in which a relation that only `{}` has defined has this many columns."""
        symbols = self.symbols.copy()
        symbols.columns_of(relation, arity, symbols.relations[relation].span)
        return Program(symbols, self.clauses)

    def pinned(self, relation: str, masks: Sequence[int] = ()) -> "Program":
        """The program in which `relation` keeps its types for good. `masks` say what its first row could be."""
        solver, columns = self.symbols.solver, self.symbols.relations[relation].columns or ()
        if all(solver.mask(column).bit_count() == 1 for column in columns):
            return self
        symbols, subject = self.symbols.copy(), f"a column of `{relation}`"
        for column, mask in zip(columns, masks):
            if symbols.solver.mask(column) & mask:
                symbols.solver.narrow(column, mask, None, subject)
        types = symbols.solver.solve()
        for column in columns:
            symbols.solver.narrow(column, types[column].bit, symbols.relations[relation].span, subject)
        return Program(symbols, self.clauses)

    @cached_property
    def types(self) -> list[t.Type]:
        """The type of each variable. Raises the errors that show only once defaults are chosen."""
        types = self.symbols.solver.solve()
        self._checked = check_types(self.symbols, self.clauses, types, self._checked)
        return types

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether a fact, a rule, a predicate or an input file carries a tag."""
        tossed = any(_is_uncertain(literal) for clause in self.clauses for literal in clause.body)
        written = any(block.tags.count(None) < len(block.tags) for block in self.symbols.facts)
        return tossed or written or any(file.has_probability for file in self.symbols.input_files.values())

    def kinds_of(self, relation: str) -> tuple[t.Type, ...]:
        """The type of each of a relation's columns."""
        columns, solver = self.symbols.relations[relation].columns or (), self.symbols.solver
        masks = [solver.mask(column) for column in columns]
        if all(mask.bit_count() == 1 for mask in masks):
            return tuple(map(t.default_of, masks))
        return tuple(self.types[column] for column in columns)

    def check_queries(self) -> None:
        """Raise a CompileError if a query names a relation that nothing else in the program does."""
        relations, errors = self.symbols.relations, dict[str, Diagnostic]()
        for relation, span in self.symbols.queries.values():
            # An atom query is itself a use of its relation, which must not be the only one.
            known = relations.get(relation)
            if (known is None or (known.span is span and not known.defined)) and len(errors) < MAX_ERRORS:
                names = [name for name in self.symbols.user_relations() if name.isidentifier()]
                hint = suggest(relation, names, "declare it with `type` or define it with `rel`")
                errors.setdefault(
                    relation, Diagnostic("unknown-relation", f"unknown relation `{relation}`", span, hint)
                )
        if errors:
            raise CompileError(*errors.values())

    def _clauses_for(self, symbols: Symbols, errors: list[Diagnostic]) -> list[ir.Clause]:
        """The clauses of all the rules of `symbols`, which has more of them than this program."""
        # A new demand pattern changes what the earlier rules of its relation bind.
        keeps = symbols.demands == self.symbols.demands
        clauses = list(self.clauses) if keeps else []
        numbers = range(len(self.symbols.rules) if keeps else 0, len(symbols.rules))
        try_each(numbers, lambda number: clauses.extend(clauses_of(symbols, symbols.rules[number], number)), errors)
        return clauses


def _is_uncertain(literal: ir.Literal) -> bool:
    inner = literal.atom if isinstance(literal, ir.Not) else literal
    if isinstance(inner, ir.Call):
        return inner.predicate.tagged and not inner.predicate.counts
    return ir.is_random(inner)


def _late_errors(program: Program, earlier: list[Diagnostic]) -> list[Diagnostic]:
    """The errors that defaults show, unless an earlier one may have left a type open."""
    if any(error.code != "unbound" for error in earlier):
        return []
    try:
        _ = program.types
    except CompileError as error:
        return list(error.diagnostics)
    return []
