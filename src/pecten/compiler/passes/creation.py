"""Clauses that record the entities which rules create, so that patterns can find them.

`made(new Knot(x, r)) = body` adds `#new Knot(e, x, r) = body, e := new Knot(x, r)`.
An entity that comes from text or from Python is recorded with all its subterms.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind, inputs_of
from pecten.compiler.symbols import Symbols
from pecten.foreign.signatures import Predicate
from pecten.values import types as t


def creation_clauses(clauses: Sequence[ir.Clause], symbols: Symbols, types: list[t.Type]) -> list[ir.Clause]:
    """The clauses to add so that each entity which `clauses` make is recorded."""
    if not symbols.constructors:
        return []
    added, inspecting = [], _inspecting(clauses, symbols)
    for clause in clauses:
        body: list[ir.Literal] = [each for each in clause.body if not isinstance(each, ir.Coin | ir.Choice)]
        for literal in body:
            for head in _records(literal, types):
                needed = _before_inspection(body, literal, head.terms[0], inspecting, symbols)
                if isinstance(literal, ir.Compute) and literal.guard != ir.TRUE:
                    needed = [*needed, ir.Compute("==", (literal.guard, ir.TRUE), ir.TRUE, literal.span)]
                added.append(ir.Clause(head, needed, clause.span))
    span = next((clause.span for clause in added if clause.head.relation == ir.MADE), None)
    if span:
        made = ir.FlatAtom(ir.MADE, (ir.ROOT,), span)
        added += [
            subterm_clause(symbols, name, ir.constructor_table(name), made, ir.ROOT) for name in symbols.constructors
        ]
    return added


def _records(literal: ir.Literal, types: list[t.Type]) -> list[ir.FlatAtom]:
    """An atom for each entity that `literal` makes. The entity is its first term."""
    if isinstance(literal, ir.Call):
        outputs = literal.terms[len(literal.inputs) :]
        return [ir.FlatAtom(ir.MADE, (term,), literal.span) for term in outputs if types[term] is t.ENTITY]
    if isinstance(literal, ir.Compute) and types[literal.out] is t.ENTITY:
        if literal.operator.startswith("new "):
            return [ir.FlatAtom(ir.constructor_table(literal.operator[4:]), (literal.out, *literal.args), literal.span)]
        if literal.operator.startswith("$"):
            return [ir.FlatAtom(ir.MADE, (literal.out,), literal.span)]
    return []


def _inspecting(clauses: Sequence[ir.Clause], symbols: Symbols) -> set[str]:
    """The constructors' tables, and the relations that depend on them."""
    readers = defaultdict(list)
    for clause in clauses:
        for atom in filter(None, map(ir.atom_of, clause.body)):
            readers[atom.relation].append(clause.head.relation)
    for aggregation in symbols.aggregations:
        readers[aggregation.rows].append(aggregation.result)
    pending, found = list(map(ir.constructor_table, symbols.constructors)), set[str]()
    for name in pending:
        if name not in found:
            found.add(name)
            pending += readers[name]
    return found


def _before_inspection(
    body: list[ir.Literal], maker: ir.Literal, entity: int, inspecting: set[str], symbols: Symbols
) -> list[ir.Literal]:
    """The body without the atoms that look into the new entity: they can hold only once it is recorded."""
    derived, rest = {entity}, body
    for literal in body:
        if isinstance(literal, ir.Compute) and not derived.isdisjoint(inputs_of(literal)):
            derived.add(literal.out)
    while looking := [
        each
        for each in rest
        if (atom := ir.atom_of(each))
        and atom.relation in inspecting
        and any(term in derived and term not in symbols.constants for term in atom.terms)
    ]:
        rest = [each for each in rest if each not in looking]
        # A nested pattern looks on into the fields.
        derived = {variable for each in looking for variable in ir.variables(each)} - symbols.variable_names.keys()
    if rest is body:
        return body
    ready = bind(rest, symbols.constants).ready
    return ready if maker in ready else body


def subterm_clause(symbols: Symbols, constructor: str, table: str, source: ir.FlatAtom, root: int) -> ir.Clause:
    """Fills `table` with the entities of a constructor that lie within the term `root` of the tuples of `source`."""
    name, span = ir.constructor_table(constructor), source.span
    columns = symbols.relations[name].columns or ()
    # The engine answers this predicate itself, because it holds the entities.
    subterms = Predicate(name, (t.ENTITY,), (t.ENTITY, *symbols.constructors[constructor]), tuple)
    body: list[ir.Literal] = [replace(source), ir.Call(subterms, (root, *columns), span)]
    return ir.Clause(ir.FlatAtom(table, columns, span), body, span)
