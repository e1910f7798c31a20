"""Where the values come from with which an atom is used."""

from collections.abc import Collection, Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.editing import evaluable, variables_of
from pecten.compiler.rewriting.sizes import range_width

LONGEST_RANGE = 1 << 16
LONGEST_BODY = 40  # The search is cubic in the literals.


class Use(NamedTuple):
    """An atom in a clause's body, which may be negated."""

    clause: ir.Clause
    atom: ir.FlatAtom
    columns: Collection[int]  # Those that are no wildcards of a negation.


class Seed(NamedTuple):
    """`body` holds whenever the use's clause does, and gives the atom's `columns` their values."""

    columns: frozenset[int]
    body: list[ir.Literal]


def uses_in(clause: ir.Clause) -> Iterator[Use]:
    """One for each atom of a relation in its body."""
    for literal in clause.body:
        if atom := ir.atom_of(literal):
            yield Use(clause, atom, literal.keys if isinstance(literal, ir.Not) else range(len(atom.terms)))


def seeds_of(plan: Plan, use: Use, barred: Container[str]) -> Iterator[Seed]:
    """The constants alone, and then with each atom's variables. So no seed has more rows than some relation.

    No seed reads a relation that is `barred`.
    """
    usable = _usable(plan, use, barred)
    steps = [each for each in usable if isinstance(each, ir.Compute)]
    for anchor in [None, *(each for each in usable if not isinstance(each, ir.Compute))]:
        decided = evaluable(plan, [anchor, *steps] if anchor else steps)
        body = evaluable(plan, _connected(plan, decided, usable)) if anchor else decided
        if columns := _columns_within(plan, use, variables_of(plan, decided)):
            yield Seed(columns, body)


def passed_on(plan: Plan, use: Use, guard: ir.FlatAtom, barred: Container[str], joins: bool) -> Seed:
    """What a recursive use gets from the demand for its clause's head: directly, or also through `joins`.

    It takes no computed values, with which demand could grow without end.
    """
    body: list[ir.Literal] = [guard]
    if joins:
        body = evaluable(plan, _connected(plan, body, _usable(plan, use, barred)))
    atoms = [each for each in body if isinstance(each, ir.FlatAtom)]
    return Seed(_columns_within(plan, use, variables_of(plan, atoms)), body)


def _columns_within(plan: Plan, use: Use, known: set[int]) -> frozenset[int]:
    terms = use.atom.terms
    return frozenset(
        column for column in use.columns if terms[column] in known or terms[column] in plan.symbols.constants
    )


def _usable(plan: Plan, use: Use, barred: Container[str]) -> list[ir.Literal]:
    """The literals that can be evaluated a second time, and early, without anyone seeing it."""
    found: list[ir.Literal] = []
    if len(use.clause.body) > LONGEST_BODY:
        return found
    for literal in use.clause.body:
        if isinstance(literal, ir.FlatAtom) and literal.relation not in barred:
            found.append(replace(literal))
        elif isinstance(literal, ir.Compute) and literal.guard == ir.TRUE and not plan.is_external(literal):
            found.append(replace(literal, quiet=True))
        elif isinstance(literal, ir.Call) and (range_width(plan, literal) or LONGEST_RANGE) < LONGEST_RANGE:
            found.append(literal)
    return found


def _connected(plan: Plan, first: list[ir.Literal], others: list[ir.Literal]) -> list[ir.Literal]:
    """`first`, with the others that a chain of shared variables ties to it."""
    found, reached = list(first), variables_of(plan, first)
    while more := [each for each in others if each not in found and variables_of(plan, [each]) & reached]:
        found += more
        reached |= variables_of(plan, more)
    return found
