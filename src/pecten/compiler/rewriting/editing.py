"""What the rewritings share: a plan with other clauses, and a relation whose base cases stand apart."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind
from pecten.compiler.passes.strata import stratify
from pecten.compiler.plan import Plan


def with_clauses(plan: Plan, clauses: Sequence[ir.Clause]) -> Plan:
    """The plan with these clauses in place of its own. A new relation takes its types from an atom."""
    kinds = dict(plan.kinds)
    for clause in clauses:
        for atom in (clause.head, *map(ir.atom_of, clause.body)):
            if atom and atom.relation not in kinds:
                kinds[atom.relation] = tuple(plan.types[term] for term in atom.terms)
    aggregations = [stratum.aggregation for stratum in plan.strata if stratum.aggregation]
    strata = stratify(clauses, aggregations, kinds, None)
    places = {name: place for place, stratum in enumerate(plan.strata) for name in stratum.relations}
    return replace(plan, kinds=kinds, strata=strata, written_places=plan.written_places or places)


def with_base_apart(
    plan: Plan, clauses: Sequence[ir.Clause], whole: ir.FlatAtom, staying: Container[ir.Clause]
) -> tuple[Plan, list[ir.Clause]]:
    """Give the facts and clauses of a relation, but for those that are `staying`, to a new relation that it copies.

    `whole` is an atom of the relation with a variable of its own in each column.
    """
    name = whole.relation
    base = ir.base_table(name)
    moved = [ir.Clause(whole, [replace(whole, relation=base)], whole.span)]
    for clause in clauses:
        if clause.head.relation == name and clause not in staying:
            clause = replace(clause, head=replace(clause.head, relation=base))
        moved.append(clause)
    return replace(plan, fact_tables={**plan.fact_tables, name: base}), moved


def whole_atom(plan: Plan, atom: ir.FlatAtom) -> ir.FlatAtom:
    """An atom of the same user's relation that matches all its tuples."""
    return ir.FlatAtom(atom.relation, plan.symbols.relations[atom.relation].columns or (), atom.span)


def are_same(plan: Plan, one: int, other: int) -> bool:
    """Whether two terms of one type are the same variable, or equal constants."""
    constants = plan.symbols.constants
    if one in constants and other in constants:
        return bool(constants[one].value == constants[other].value)
    return one == other


def variables_of(plan: Plan, literals: Iterable[ir.Literal]) -> set[int]:
    """Those that are not constants."""
    return {each for literal in literals for each in ir.variables(literal) if each not in plan.symbols.constants}


def evaluable(plan: Plan, literals: Sequence[ir.Literal]) -> list[ir.Literal]:
    """Those of the literals whose inputs the others bind, without solving any equation."""
    return bind(literals, plan.symbols.constants, unsolved=range(len(plan.types))).ready


def atoms_of(clause: ir.Clause, relations: Container[str]) -> list[ir.FlatAtom]:
    """The positive atoms of these relations in a clause's body."""
    return [each for each in clause.body if isinstance(each, ir.FlatAtom) and each.relation in relations]
