"""A rule that composes a relation with itself, as the linear rule that derives the same.

    same(a, b) = link(a, b)                     #base same(a, b) = link(a, b)
    same(a, b) = same(b, a)             ->      #base same(a, b) = #base same(b, a)
    same(a, c) = same(a, b), same(b, c)         same(a, b) = #base same(a, b)
                                                same(a, c) = same(a, b), #base same(b, c)

Composition is associative, so each tuple is a chain of base tuples, and it is enough to build a chain from one end.
Reversing a chain reverses each link, so symmetry moves to the base. The base may itself depend on the relation.
This drops derivations that only bracket a chain differently, which is sound where t ⊕ t = t and ⊗ distributes.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.editing import are_same, atoms_of, whole_atom, with_base_apart, with_clauses

Columns = tuple[int, ...]


class _Composition(NamedTuple):
    """The head takes its `sources` columns from `first` and its `targets` from `second`. All agree in the others.

    The rest of the body, `joint`, says when the end of `first` meets the start of `second`.
    """

    clause: ir.Clause
    first: ir.FlatAtom
    second: ir.FlatAtom
    joint: list[ir.Literal]
    sources: Columns
    targets: Columns
    needs_simple_chains: bool  # It tests that its ends differ, so it lacks some chains that visit a value twice.

    @property
    def is_plain(self) -> bool:
        """Whether the two atoms simply share their middle variables, so that a chain holds backwards too."""
        ends = [self.first.terms[column] for column in self.targets]
        starts = [self.second.terms[column] for column in self.sources]
        return ends == starts

    def linear(self) -> ir.Clause:
        link = replace(self.second, relation=ir.base_table(self.second.relation))
        return replace(self.clause, body=[self.first, link, *self.joint])


def linearized(plan: Plan, absorptive: bool) -> Plan:
    """If the provenance is `absorptive`, t ⊕ (t ⊗ u) = t, so a chain that visits a value twice adds nothing."""
    clauses, changed = plan.clauses, False
    for stratum in plan.strata:
        if not stratum.recursive:
            continue
        for name in stratum.relations:
            own = [clause for clause in stratum.clauses if clause.head.relation == name]
            rewritten = {} if ir.is_internal(name) else _rewritten(plan, own, absorptive)
            if rewritten:
                clauses = [rewritten.get(clause, clause) for clause in clauses]
                plan, clauses = with_base_apart(plan, clauses, whole_atom(plan, own[0].head), set(rewritten.values()))
                changed = True
    return with_clauses(plan, clauses) if changed else plan


def _rewritten(plan: Plan, clauses: list[ir.Clause], absorptive: bool) -> dict[ir.Clause, ir.Clause]:
    """What takes the place of some clauses of one relation. It is empty if none is a composition."""
    mirrors = {clause: order for clause in clauses if (order := _reordering(plan, clause))}
    constants = plan.symbols.constants.keys()
    everywhere = [order for clause, order in mirrors.items() if constants.isdisjoint(clause.head.terms)]
    found = [each for clause in clauses if (each := _composition(plan, clause, everywhere))]
    found = [each for each in found if (each.sources, each.targets) == (found[0].sources, found[0].targets)]
    if len(found) > 1 or not absorptive:
        found = [each for each in found if not each.needs_simple_chains]
    rewritten = {each.clause: each.linear() for each in found}
    if found and all(each.is_plain for each in found):
        for clause, order in mirrors.items():
            if order == _reversal(found[0]):
                head, atom = (replace(each, relation=ir.base_table(each.relation)) for each in _sides(clause))
                rewritten[clause] = replace(clause, head=head, body=[atom])
    return rewritten


def _sides(clause: ir.Clause) -> tuple[ir.FlatAtom, ir.FlatAtom]:
    return clause.head, atoms_of(clause, [clause.head.relation])[0]


def _reordering(plan: Plan, clause: ir.Clause) -> Columns | None:
    """If a clause only moves the columns of its own relation: the column that each of the head's comes from."""
    if len(clause.body) != 1 or not atoms_of(clause, [clause.head.relation]):
        return None
    head, atom = _sides(clause)
    order = []
    for column, term in enumerate(head.terms):
        if are_same(plan, term, atom.terms[column]):
            order.append(column)
        elif term in atom.terms and term not in plan.symbols.constants:
            order.append(atom.terms.index(term))
    is_permutation = len(set(order)) == len(head.terms) == len(set(atom.terms))
    return tuple(order) if is_permutation else None


def _reversal(composition: _Composition) -> Columns:
    """The order of columns that swaps a chain's two ends."""
    order = list(range(len(composition.first.terms)))
    for source, target in zip(composition.sources, composition.targets):
        order[source], order[target] = target, source
    return tuple(order)


def _composition(plan: Plan, clause: ir.Clause, symmetries: list[Columns]) -> _Composition | None:
    """Under a symmetry, an atom may be written backwards, as in `same(b, c) = same(a, b), same(a, c)`."""
    atoms = atoms_of(clause, [clause.head.relation])
    if len(atoms) != 2 or any(isinstance(each, ir.Coin | ir.Choice | ir.Call) for each in clause.body):
        return None
    joint = [each for each in clause.body if each not in atoms]
    spellings = [
        [atom, *(replace(atom, terms=tuple(atom.terms[column] for column in order)) for order in symmetries)]
        for atom in atoms
    ]
    for one, other in product(*spellings):
        for first, second in ((one, other), (other, one)):
            if found := _composed_of(plan, clause, first, second, joint):
                return found
    return None


def _composed_of(
    plan: Plan, clause: ir.Clause, first: ir.FlatAtom, second: ir.FlatAtom, joint: list[ir.Literal]
) -> _Composition | None:
    head, sources, targets = clause.head.terms, list[int](), list[int]()
    for column, term in enumerate(head):
        in_first, in_second = are_same(plan, term, first.terms[column]), are_same(plan, term, second.terms[column])
        if not in_first and not in_second:
            return None
        if in_first != in_second:
            (sources if in_first else targets).append(column)
    if not sources or not targets or sources[0] > targets[0]:
        return None
    found = _Composition(clause, first, second, joint, tuple(sources), tuple(targets), False)
    ends = [head[column] for column in sources + targets]
    if len(ends) == 2 and found.is_plain:
        points = {*ends, first.terms[targets[0]]}
        joint = [each for each in joint if not _only_tells_apart(each, points)]
    # An end must only be handed on. If anything else saw it, the bracketing would matter.
    uses = Counter(variable for each in (clause.head, first, second, *joint) for variable in ir.variables(each))
    if any(uses[end] != 2 or end in plan.symbols.constants for end in ends):
        return None
    return found._replace(needs_simple_chains=len(joint) < len(found.joint))


def _only_tells_apart(literal: ir.Literal, points: set[int]) -> bool:
    if not isinstance(literal, ir.Compute) or literal.operator != "!=":
        return False
    return literal.out == literal.guard == ir.TRUE and len(points.intersection(literal.args)) == 2
