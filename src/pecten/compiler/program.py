"""A program that grows by items. Adding gives a new program, so a failed addition changes nothing."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from pecten.compiler import ir
from pecten.compiler.imports import with_imports
from pecten.compiler.lowering import declarations, rules
from pecten.compiler.lowering.attributes import apply_attributes, expand_foreign
from pecten.compiler.lowering.branches import clauses_of
from pecten.compiler.lowering.facts import FactCollector
from pecten.compiler.lowering.unquoted import warn_of_unquoted_names
from pecten.compiler.symbols import Symbols, check_range
from pecten.errors import CompileError, Diagnostic, compile_error, suggest
from pecten.foreign.builtin.operators import can_cast
from pecten.foreign.library import Library
from pecten.syntax import nodes as n
from pecten.syntax.parser import MAX_ERRORS
from pecten.syntax.tokens import deep_stack
from pecten.values import types as t


class _Checked(NamedTuple):
    """How much of a program is known to fit these `types`, so that adding to it checks only the rest."""

    types: Sequence[t.Type] = ()
    constants: int = 0
    facts: int = 0
    clauses: int = 0


class Program:
    """A checked program: its symbols, and its rules as clauses. No method changes it."""

    def __init__(
        self, symbols: Symbols | None = None, clauses: Sequence[ir.Clause] = (), checked: _Checked | None = None
    ) -> None:
        self.symbols = symbols or Symbols()
        self.clauses = clauses
        self._checked = checked or _Checked()

    def using(self, library: Library) -> "Program":
        """The program with another library of foreign names."""
        symbols = self.symbols.copy()
        symbols.library = library
        return Program(symbols, self.clauses)

    def extended(self, items: list[n.Item]) -> "Program":
        """The program with these items too. Raises a CompileError with one diagnostic for each cause."""
        symbols = self.symbols.copy()
        return self._with(symbols, with_imports(items, symbols.imported))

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
        errors: list[Diagnostic] = []
        done = self._checked if types[: len(self._checked.types)] == self._checked.types else _Checked()
        constants = islice(self.symbols.constants.items(), done.constants, None)
        literals = [(literal, types[variable]) for variable, literal in constants]
        for block in self.symbols.facts[done.facts :]:
            for place, column in enumerate(self.symbols.relations[block.relation].columns or ()):
                if (kind := types[column]).bit & t.INTEGER:
                    values = [row[place].value for row in block.rows]
                    ends = [end for end in (min(values), max(values)) if not kind.low <= end <= kind.high]
                    literals += [(block.rows[values.index(end)][place], kind) for end in ends]
        _each(literals, lambda pair: check_range(*pair), errors)
        steps = (
            step for clause in self.clauses[done.clauses :] for step in clause.body if isinstance(step, ir.Compute)
        )
        _each(steps, lambda step: _check_step(step, types), errors)
        if errors:
            raise CompileError(*errors)
        self._checked = _Checked(types, len(self.symbols.constants), len(self.symbols.facts), len(self.clauses))
        return types

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether a fact, a rule, a predicate or an input file carries a tag, or something is observed."""
        if self.symbols.observations:
            return True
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

    def _with(self, symbols: Symbols, given: Iterable[n.Item]) -> "Program":
        errors: list[Diagnostic] = []
        with deep_stack():
            items = [each for item in given for each in (expand_foreign(symbols, item) if item.attributes else [item])]
            declarations.declare_type_names(symbols, items)
            failed = _each(items, lambda item: _declare(symbols, item), errors)
            # A relation without its declaration would show false errors wherever it relies on demand.
            if any(map(_shapes_rules, failed)):
                raise CompileError(*errors)
            collector = FactCollector(symbols)
            _each(
                items,
                lambda item: _lower(symbols, collector, item),
                errors,
                stop=lambda item: isinstance(item, _NAMING),
            )
            # A new demand pattern changes what the earlier rules of its relation bind.
            first = len(self.symbols.rules) if symbols.demands == self.symbols.demands else 0
            clauses = list(self.clauses) if first else []
            numbers = range(first, len(symbols.rules))
            _each(numbers, lambda i: clauses.extend(clauses_of(symbols, symbols.rules[i], i)), errors)
        if errors:
            errors += _late_errors(Program(symbols, clauses), errors)
            raise CompileError(*sorted(errors, key=lambda error: error.span.start if error.span else 0))
        warn_of_unquoted_names(symbols, symbols.rules[len(self.symbols.rules) :])
        return Program(symbols, clauses, self._checked if first or not self.clauses else None)


_NAMING = (n.Constants, n.Enum)


def _is_uncertain(literal: ir.Literal) -> bool:
    inner = literal.atom if isinstance(literal, ir.Not) else literal
    if isinstance(inner, ir.Call):
        return inner.predicate.tagged and not inner.predicate.counts
    return ir.is_random(inner)


def _shapes_rules(item: n.Item) -> bool:
    if isinstance(item, n.RelationTypes):
        return any(column.adornment == "bound" for each in item.relations for column in each.columns)
    return isinstance(item, n.DataType)


def _late_errors(program: Program, earlier: list[Diagnostic]) -> list[Diagnostic]:
    """The errors that defaults show, unless an earlier one may have left a type open."""
    try:
        _ = all(error.code == "unbound" for error in earlier) and program.types
    except CompileError as error:
        return list(error.diagnostics)
    return []


def _each(
    things: Iterable[Any],
    act: Callable[[Any], None],
    errors: list[Diagnostic],
    stop: Callable[[Any], bool] | None = None,
) -> list[Any]:
    """Act on each thing, collect one error for each cause, and return the things that failed.

    `stop` marks things whose failure would echo.
    """
    failed = []
    for thing in things:
        try:
            act(thing)
        except CompileError as error:
            failed.append(thing)
            said = {(each.code, each.message, str(each.span)) for each in errors}
            errors += [each for each in error.diagnostics if (each.code, each.message, str(each.span)) not in said]
            if len(errors) >= MAX_ERRORS or (stop and stop(thing)):
                break
    return failed


def _declare(symbols: Symbols, item: n.Item) -> None:
    if isinstance(item, n.RelationTypes):
        declarations.declare_relations(symbols, item)
    elif isinstance(item, n.DataType):
        declarations.declare_constructors(symbols, item)
    elif isinstance(item, n.FunctionType):
        for name in (*(column.type for column in item.signature.columns), item.result):
            symbols.type_named(name)
        hint = "register a Python function of this name instead"
        symbols.warn("ignored", "a function signature on its own has no effect", item.span, hint)


def _lower(symbols: Symbols, collector: FactCollector, item: n.Item) -> None:
    if item.attributes:
        apply_attributes(symbols, item)
    match item:
        case n.RuleItem():
            if not collector.add_if_literal(item):
                rules.lower_rule(symbols, item)
        case n.FactSet():
            collector.add_set(item)
        case n.AggregateRule():
            rules.lower_aggregate_rule(symbols, item)
        case n.Query():
            rules.lower_query(symbols, item)
        case n.Observe():
            symbols.observations += item.atoms
        case n.Enum():
            declarations.declare_enum(symbols, item)
        case n.Constants():
            declarations.declare_constants(symbols, item)


def _check_step(step: ir.Compute, types: list[t.Type]) -> None:
    result = types[step.out]
    if step.operator == "as" and not can_cast(source := types[step.args[0]], result):
        hint = "write `if … then 1 else 0`" if source is t.BOOL else "see the table of casts in the language reference"
        raise compile_error("bad-cast", f"`{source}` cannot be cast to `{result}`", step.span, hint)
    if step.quiet and types[step.args[0]] in (t.STRING, t.TENSOR):
        message = f"an operand of this `{result}` operation is not bound, and cannot be solved for"
        raise compile_error("unbound", message, step.span, "bind it with a positive atom")
