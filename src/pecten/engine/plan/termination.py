"""Recursions that create values but plainly end, so that only the machine's memory need limit them."""

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.foreign.predicates import INCLUSIVE_RANGE, RANGE
from pecten.values import types as t

MOST_STEPS = 10**9  # A constant bound beyond this ends nothing in practice.


def counts_to_a_bound(plan: Plan, stratum: Stratum) -> bool:
    """Whether every recursive rule reads one tuple and moves one same column, one same way, towards a fixed bound."""
    steps = []
    for clause in stratum.clauses:
        atoms = [each for each in clause.body if isinstance(each, ir.Atom) and each.relation in stratum.relations]
        if len(atoms) > 1:
            return False
        steps += [_bounded_moves(plan, stratum, clause, atom) for atom in atoms]
    return bool(steps and set.intersection(*steps))


def _bounded_moves(plan: Plan, stratum: Stratum, clause: ir.Clause, atom: ir.Atom) -> set[tuple[int, bool]]:
    """The (column, whether upwards) pairs in which the head differs from the atom by a step that is tested."""
    constants = plan.symbols.constants
    others = (each for each in clause.body if isinstance(each, ir.Atom) and each.relation not in stratum.relations)
    fixed = {term for other in others for term in other.terms if term not in constants}
    computed = [each for each in clause.body if isinstance(each, ir.Compute) and each.guard == ir.TRUE]
    ordered = [each.args for each in computed if each.operator in ("<", "<=") and each.out == ir.TRUE]
    for call in clause.body:
        if isinstance(call, ir.Call) and call.predicate in (RANGE, INCLUSIVE_RANGE):
            ordered += [(call.terms[0], call.terms[2]), (call.terms[2], call.terms[1])]

    def is_bound(term: int) -> bool:
        return term in fixed or (term in constants and abs(constants[term].value) <= MOST_STEPS)

    moves = set()
    for column, (before, after) in enumerate(zip(atom.terms, clause.head.terms)):
        for step in computed if plan.types[after].bit & t.INTEGER else ():
            # An unsigned difference stops at 0, where it moves no further.
            if step.operator in ("+", "exact -") or (step.operator == "-" and plan.types[after].bit & t.SIGNED):
                moved, amount = step.args[:: -1 if step.operator == "+" and step.args[0] in constants else 1]
                if {moved, step.out} == {before, after} and amount in constants and constants[amount].value:
                    up = (constants[amount].value > 0) ^ (step.operator != "+") ^ (moved == after)
                    pairs = (pair if up else pair[::-1] for pair in ordered)
                    if any(term in (before, after) and is_bound(bound) for term, bound in pairs):
                        moves.add((column, up))
    return moves
