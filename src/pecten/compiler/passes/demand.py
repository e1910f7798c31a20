"""The magic-set rewriting: each use of an on-demand relation demands its bound arguments.

`out(v) = want(n), n > 0, fib(n - 1, v)` adds `#demand fib(n - 1) = want(n), n > 0`.
The rules of `fib` itself already start with their demand atom.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind, inputs_of
from pecten.compiler.passes.strata import spoken
from pecten.compiler.symbols import Symbols
from pecten.errors import CompileError, Diagnostic, Span


def demand_patterns(clauses: Sequence[ir.Clause], symbols: Symbols) -> dict[str, tuple[int, ...]]:
    """The bound columns of each relation that is on demand."""
    patterns = {name: columns for name, columns in symbols.demands.items() if columns}
    patterns.update((clause.head.relation, clause.bound_columns) for clause in clauses if clause.bound_columns)
    return patterns


def demand_clauses(
    clauses: Sequence[ir.Clause], patterns: Mapping[str, tuple[int, ...]], symbols: Symbols, warnings: list[Diagnostic]
) -> list[ir.Clause]:
    """The clauses that fill the demand tables."""
    constants, added, whole = symbols.constants, list[ir.Clause](), set[str]()
    pending = list(clauses) if patterns else []
    for clause in pending:
        uses = {literal: atom for literal in clause.body if (atom := ir.atom_of(literal)) and atom.relation in patterns}
        rest = [each for each in clause.body if each not in uses and not isinstance(each, ir.Coin | ir.Choice)]
        # An aggregate's body stands on its own, so its `where` joins in only for a use that needs it.
        domains = [each for each in rest if isinstance(each, ir.FlatAtom) and each.weightless]
        rest = [each for each in rest if each not in domains]
        while uses:
            bound, ready, _ = bind(rest, constants)
            layer = {}
            for literal, atom in uses.items():
                terms = tuple(atom.terms[column] for column in patterns[atom.relation])
                if all(term in bound or term in constants for term in terms):
                    layer[literal] = ir.FlatAtom(ir.demand_table(atom.relation), terms, atom.span)
            if not layer and not domains:
                break
            if not layer:
                rest, domains = rest + domains, []
            added += [ir.Clause(head, _useful(ready, head, constants), clause.span) for head in layer.values()]
            rest += [literal for literal in layer if isinstance(literal, ir.FlatAtom)]
            uses = {literal: atom for literal, atom in uses.items() if literal not in layer}
        for atom in uses.values():
            if clause.head.relation in symbols.queries and not clause.head.relation.isidentifier():
                warnings.append(demands_nothing(atom.relation, atom.span))
            elif atom.relation not in whole:
                whole.add(atom.relation)
                everything = _demanding_everything(atom, clauses, constants)
                added += everything
                pending += everything
    return added


def _demanding_everything(use: ir.FlatAtom, clauses: Sequence[ir.Clause], constants: Container[int]) -> list[ir.Clause]:
    """For a rule that leaves a bound column open. Its answer must not depend on what other rules happen to demand."""
    found, table = [], ir.demand_table(use.relation)
    for clause in clauses:
        guard = clause.body[0] if clause.head.relation == use.relation and clause.body else None
        if isinstance(guard, ir.FlatAtom) and guard.relation == table:
            body: list[ir.Literal] = [each for each in clause.body[1:] if not isinstance(each, ir.Coin | ir.Choice)]
            listed = {term for each in body if isinstance(each, ir.FlatAtom | ir.Call) for term in each.terms}
            mentioned = {variable for each in body for variable in ir.variables(each)}
            if bind(body, constants, mentioned).stuck or not all(v in listed or v in constants for v in guard.terms):
                message = f"{spoken(use.relation)} is on demand, and this use gives a bound column no value"
                note = ("this rule cannot list the values itself", clause.span)
                hint = "bind the column with another atom or a range, as in `n in 0..100`"
                raise CompileError(Diagnostic("demands-nothing", message, use.span, hint, (note,)))
            found.append(ir.Clause(replace(guard), body, clause.span))
    return found


def demands_nothing(relation: str, span: Span) -> Diagnostic:
    """The warning for a query of an on-demand relation that leaves a bound column open."""
    message = f"this use of `{relation}` demands nothing, so it sees only the tuples that are demanded elsewhere"
    return Diagnostic("demands-nothing", message, span, "give its bound columns values")


def _useful(ready: list[ir.Literal], head: ir.FlatAtom, constants: Container[int]) -> list[ir.Literal]:
    """The literals, less the steps whose result nothing here uses: those belong to the original head."""
    used = set(head.terms)
    results: set[int] = set()
    for literal in ready:
        if isinstance(literal, ir.Compute):
            (used if literal.out in results else results).add(literal.out)
        else:
            used.update(ir.variables(literal))
    kept = []
    for literal in reversed(ready):
        if not isinstance(literal, ir.Compute) or literal.out in used or literal.out in constants:
            kept.append(literal)
            used.update(inputs_of(literal))
    return kept[::-1]
