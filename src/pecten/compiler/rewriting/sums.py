"""A recursive rule in parts, so that a variable is summed out before the next atom multiplies the work.

    span(i, k, a) = span(i, j, b), span(j, k, c), rule(a, b, c)
    ->  #asked(j, c) = span(j, k, c)
        #part(i, j, a, c) = span(i, j, b), rule(a, b, c), #asked(j, c)
        span(i, k, a) = #part(i, j, a, c), span(j, k, c)

Each part has five variables where the rule had six. That is sound where ⊗ distributes over ⊕. The planner does the same
within a pipeline, but only if no recursive atom is still to come, since it cannot go back to the rows that it merged.

`#asked` has no tags. It keeps the part to the rows that the next atom will match: where spans are few and rules are
many, the others would be far more work than the whole rule was.
"""

from collections.abc import Container
from dataclasses import replace
from itertools import combinations, count
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.lowering.binding import inputs_of
from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.editing import atoms_of, evaluable, variables_of, with_clauses
from pecten.values import types as t

MOST_ATOMS = 12  # The search is cubic in them.


class _BodyPart(NamedTuple):
    literals: list[ir.Literal]
    live: ir.Terms  # Its variables that the rest of the rule needs.
    recursive_atoms: int


def summed_early(plan: Plan) -> Plan:
    """Split the rules with several recursive atoms wherever that lowers the number of variables in a join."""
    clauses, numbers = list[ir.Clause](), count()
    for stratum in plan.strata:
        growing = set(stratum.relations)
        for clause in stratum.clauses:
            while stratum.recursive and (part := _best_part(plan, clause, growing)):
                atom = ir.FlatAtom(f"#part {next(numbers)}", part.live, clause.span)
                growing.add(atom.relation)
                rest = replace(clause, body=[each for each in clause.body if each not in part.literals])
                guards = _guards(atom, atoms_of(rest, growing)) if part.recursive_atoms == 1 else []
                clauses += [*guards, ir.Clause(atom, [*part.literals, *(each.head for each in guards)], clause.span)]
                clause = replace(clause, body=[atom, *rest.body])
            clauses.append(clause)
    return with_clauses(plan, clauses) if next(numbers) else plan


def _guards(part: ir.FlatAtom, later: list[ir.FlatAtom]) -> list[ir.Clause]:
    """For each later atom that joins with a part, the rule for the values on which it can."""
    guards = []
    for number, atom in enumerate(later):
        if shared := tuple(term for term in part.terms if term in atom.terms):
            head = ir.FlatAtom(ir.asked_table(f"{part.relation}.{number}"), shared, part.span)
            guards.append(ir.Clause(head, [atom], part.span))
    return guards


def _best_part(plan: Plan, clause: ir.Clause, growing: Container[str]) -> _BodyPart | None:
    """The narrowest. Of those, one with a complete atom is best, since that atom can only narrow what is stored."""
    atoms = [each for each in clause.body if isinstance(each, ir.FlatAtom)]
    if not 3 <= len(atoms) <= MOST_ATOMS or len(atoms_of(clause, growing)) < 2:
        return None
    if ir.is_always_certain(clause.head.relation) or not all(_is_plain(plan, each) for each in clause.body):
        return None
    parts = [
        _part(plan, clause, pair, computes_ahead, growing)
        for pair in combinations(atoms, 2)
        for computes_ahead in (False, True)
        if any(atom.relation in growing for atom in pair)
    ]
    return min(filter(None, parts), key=lambda part: (len(part.live), part.recursive_atoms), default=None)


def _is_plain(plan: Plan, literal: ir.Literal) -> bool:
    """Whether it does no harm to evaluate a literal for more rows, or once for several derivations."""
    if isinstance(literal, ir.Compute):
        return not plan.is_external(literal) and plan.types[literal.out] not in (t.ENTITY, t.TENSOR)
    return ir.atom_of(literal) is not None


def _part(
    plan: Plan, clause: ir.Clause, pair: tuple[ir.FlatAtom, ...], computes_ahead: bool, growing: Container[str]
) -> _BodyPart | None:
    """Two atoms with all that they let be tested. If it `computes_ahead`, also with the values that they decide."""
    one, other = (variables_of(plan, [atom]) for atom in pair)
    steps = evaluable(plan, [*pair, *(each for each in clause.body if isinstance(each, ir.Compute | ir.Not))])
    links = [each for each in steps if isinstance(each, ir.Compute) and each.out in one | other]
    if not one & other and not links:
        return None
    known = variables_of(plan, steps)
    atoms = [each for each in clause.body if isinstance(each, ir.FlatAtom) and each not in pair]
    covered = [atom for atom in atoms if variables_of(plan, [atom]) <= known]
    if len(covered) == len(atoms):
        return None
    literals = [*steps, *covered] if computes_ahead else _only_tests([*steps, *covered], one | other, plan)
    wanted = variables_of(plan, [clause.head, *(each for each in clause.body if each not in literals)])
    live = sorted(variables_of(plan, literals) & wanted)
    if len(live) >= len(one | other) - len(links):
        return None
    return _BodyPart(literals, tuple(live), sum(atom.relation in growing for atom in pair))


def _only_tests(literals: list[ir.Literal], bound: set[int], plan: Plan) -> list[ir.Literal]:
    """Without the steps that compute a value which nothing here tests."""
    needed, kept = set(bound), []
    for literal in reversed(literals):
        if not isinstance(literal, ir.Compute) or literal.out in needed or literal.out in plan.symbols.constants:
            kept.append(literal)
            needed.update(inputs_of(literal) if isinstance(literal, ir.Compute) else ir.variables(literal))
    return kept[::-1]
