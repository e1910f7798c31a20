"""A stratified program must not be refused for a cycle that only its demand or its patterns make.

A pattern reads the table of all the entities of its constructor, and so depends on every `new` of it. But if an atom
gives the entity, the subterms of that atom's tuples are enough: in `not wall(At(x, y))`, those of `wall`.

In `out(c) = away(a), reach(a, c)` with `away(a) = node(a), not reach(a, 1)`, the demand for `reach` depends on a
negation of `reach`. Such demand goes to a table of its own, which the run feeds back until it brings nothing new.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from pecten.compiler import ir
from pecten.compiler.passes.creation import subterm_clause
from pecten.compiler.passes.strata import tangled_relations
from pecten.compiler.symbols import Symbols


def untangled(
    clauses: list[ir.Clause], symbols: Symbols, patterns: dict[str, tuple[int, ...]]
) -> tuple[list[ir.Clause], dict[str, str]]:
    """The clauses, and for some demand tables the table that feeds it back. `patterns` has the bound columns."""
    tangled = tangled_relations(clauses, symbols.aggregations)
    if tangled and symbols.constructors:
        clauses = _with_local_patterns(clauses, tangled, symbols)
        tangled = tangled_relations(clauses, symbols.aggregations)
    demands = {ir.demand_table(name): name for name in patterns}
    doubtful = [clause for clause in clauses if clause.head.relation in tangled and clause.head.relation in demands]
    kept = [clause for clause in clauses if clause not in doubtful]
    if not doubtful or tangled_relations(kept, symbols.aggregations):
        return kept, {}  # If it is still tangled, the error shows a cycle that the program itself has.
    feedback, late = {}, []
    for clause in sorted(doubtful, key=lambda clause: len(clause.body)):
        if tangled_relations([*kept, clause], symbols.aggregations):
            feedback[clause.head.relation] = ir.feedback_table(demands[clause.head.relation])
            late.append(replace(clause, head=replace(clause.head, relation=feedback[clause.head.relation])))
        else:
            kept.append(clause)
    waiting = {demands[table]: patterns[demands[table]] for table in feedback}
    return [_negating_only_what_is_served(clause, waiting) for clause in kept + late], feedback


def _negating_only_what_is_served(clause: ir.Clause, patterns: dict[str, tuple[int, ...]]) -> ir.Clause:
    """Until its demand has been fed back a tuple is missing, which must not pass for its being false."""
    guards = []
    for literal in clause.body:
        if isinstance(literal, ir.Not) and (atom := ir.atom_of(literal)) and atom.relation in patterns:
            terms = tuple(atom.terms[column] for column in patterns[atom.relation])
            if set(patterns[atom.relation]) <= set(literal.keys):
                guards.append(ir.FlatAtom(ir.demand_table(atom.relation), terms, atom.span))
    return replace(clause, body=[*clause.body, *guards]) if guards else clause


def _with_local_patterns(clauses: Sequence[ir.Clause], tangled: set[str], symbols: Symbols) -> list[ir.Clause]:
    constructors = {ir.constructor_table(name): name for name in symbols.constructors}
    found, numbers = [], count()
    for clause in clauses:
        atoms = [each for each in clause.body if isinstance(each, ir.FlatAtom)]
        # For each variable that lies within a term of an atom: that atom, and the term.
        origins = {term: (atom, term) for atom in atoms if atom.relation not in constructors for term in atom.terms}
        patterns = [atom for atom in map(ir.atom_of, clause.body) if atom and atom.relation in constructors]
        local: dict[ir.FlatAtom, ir.FlatAtom] = {}
        while clause.head.relation in tangled and (ready := [each for each in patterns if each.terms[0] in origins]):
            for pattern in ready:
                origin, table = origins[pattern.terms[0]], f"{pattern.relation} {next(numbers)}"
                found.append(subterm_clause(symbols, constructors[pattern.relation], table, *origin))
                local[pattern] = replace(pattern, relation=table)
                origins = dict.fromkeys(pattern.terms if pattern in atoms else (), origin) | origins
                patterns.remove(pattern)
        found.append(replace(clause, body=[_replaced(each, local) for each in clause.body]) if local else clause)
    return found


def _replaced(literal: ir.Literal, atoms: dict[ir.FlatAtom, ir.FlatAtom]) -> ir.Literal:
    atom = ir.atom_of(literal)
    if atom is None or atom not in atoms:
        return literal
    return ir.Not(atoms[atom], literal.keys) if isinstance(literal, ir.Not) else atoms[atom]
