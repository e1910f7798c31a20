"""Clauses that record the entities which rules create, so that patterns can find them.

`made(new Knot(x, r)) = body` adds `#new Knot(e, x, r) = body, e := new Knot(x, r)`.
An entity that comes from text or from Python is recorded with all its subterms.
"""

from collections.abc import Sequence

from pecten.compiler import ir
from pecten.compiler.symbols import Symbols
from pecten.errors import Span
from pecten.foreign.signatures import Predicate
from pecten.values import types as t


def creation_clauses(clauses: Sequence[ir.Clause], symbols: Symbols, types: list[t.Type]) -> list[ir.Clause]:
    added = []
    for clause in clauses if symbols.constructors else ():
        body: list[ir.Literal] = [each for each in clause.body if not isinstance(each, ir.Coin | ir.Choice)]
        for literal in body:
            if isinstance(literal, ir.Compute) and types[literal.out] is t.ENTITY:
                chosen = ir.Compute("==", (literal.guard, ir.TRUE), ir.TRUE, literal.span)
                guarded = body if literal.guard == ir.TRUE else [*body, chosen]
                if literal.operator.startswith("new "):
                    head = ir.Atom(
                        ir.constructor_table(literal.operator[4:]), (literal.out, *literal.args), literal.span
                    )
                    added.append(ir.Clause(head, guarded, clause.span))
                elif literal.operator.startswith("$"):
                    added.append(ir.Clause(ir.Atom(ir.MADE, (literal.out,), literal.span), guarded, clause.span))
            elif isinstance(literal, ir.Call):
                outputs = [term for term in literal.terms[len(literal.inputs) :] if types[term] is t.ENTITY]
                added += [ir.Clause(ir.Atom(ir.MADE, (term,), literal.span), body, clause.span) for term in outputs]
    span = next((clause.span for clause in added if clause.head.relation == ir.MADE), None)
    if span:
        added += [_subterm_clause(symbols, constructor, span) for constructor in symbols.constructors]
    return added


def _subterm_clause(symbols: Symbols, constructor: str, span: Span) -> ir.Clause:
    table = ir.constructor_table(constructor)
    columns = symbols.relations[table].columns or ()
    # The engine answers this predicate itself, because it holds the entities.
    subterms = Predicate(table, (t.ENTITY,), (t.ENTITY, *symbols.constructors[constructor]), tuple)
    body: list[ir.Literal] = [ir.Atom(ir.MADE, (ir.ROOT,), span), ir.Call(subterms, (ir.ROOT, *columns), span)]
    return ir.Clause(ir.Atom(table, columns, span), body, span)
