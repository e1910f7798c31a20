"""A linear recursion run from its other end, for a query on the columns that it changes.

    path(a, c) = edge(a, c)                     #back path(q, q) = #asked path(q)
    path(a, c) = path(a, b), edge(b, c)   ->    #back path(q, b) = #back path(q, c), edge(b, c)
    asked(a) = path(a, 7)                       path(a, q) = #back path(q, b), #base path(a, b)

A tuple is a base tuple and then a chain of steps, and the chain can be built backwards from what is asked.
Each derivation keeps its factors but not its partial results, which is sound where t ⊕ t = t and ⊗ distributes.
"""

from collections import Counter
from dataclasses import replace

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.editing import atoms_of, evaluable, variables_of, whole_atom, with_base_apart


def moving_columns(plan: Plan, stratum: Stratum) -> tuple[int, ...] | None:
    """The columns that a recursion changes, if it can be reversed. It only hands the others on, and there are some."""
    name, *others = stratum.relations
    if others or not stratum.recursive or stratum.creates_values or ir.is_internal(name):
        return None
    steps = [clause for clause in stratum.clauses if atoms_of(clause, [name])]
    if any(len(atoms_of(clause, [name])) > 1 for clause in steps):
        return None
    moving = sorted({column for clause in steps for column in _changed_columns(plan, clause)})
    if not 0 < len(moving) < len(plan.kinds[name]):
        return None
    for clause in steps:
        if any(isinstance(each, ir.Coin | ir.Call) for each in clause.body):
            return None
        [atom] = atoms_of(clause, [name])
        body = [_columns_of(clause.head, moving), *(each for each in clause.body if each is not atom)]
        found = variables_of(plan, [each for each in body if isinstance(each, ir.FlatAtom)])
        if len(evaluable(plan, body)) < len(body) or not variables_of(plan, [_columns_of(atom, moving)]) <= found:
            return None
    return tuple(moving)


def _changed_columns(plan: Plan, clause: ir.Clause) -> list[int]:
    [atom] = atoms_of(clause, [clause.head.relation])
    uses = Counter(variable for each in (clause.head, *clause.body) for variable in ir.variables(each))
    return [
        column
        for column, (term, before) in enumerate(zip(clause.head.terms, atom.terms))
        if term != before or uses[term] > 2 or term in plan.symbols.constants
    ]


def _columns_of(atom: ir.FlatAtom, columns: list[int] | tuple[int, ...]) -> ir.FlatAtom:
    return replace(atom, terms=tuple(atom.terms[column] for column in columns))


def reversed_recursion(
    plan: Plan, clauses: list[ir.Clause], name: str, moving: tuple[int, ...]
) -> tuple[Plan, list[ir.Clause]]:
    """`clauses` with the relation derived only for the values of `moving` that are asked. The plan gains variables."""
    steps = [clause for clause in clauses if clause.head.relation == name and atoms_of(clause, [name])]
    whole, span = whole_atom(plan, steps[0].head), steps[0].span
    if name not in plan.fact_tables:
        plan, clauses = with_base_apart(plan, clauses, whole, steps)
    asked = tuple(range(len(plan.types), len(plan.types) + len(moving)))
    plan = replace(plan, types=[*plan.types, *(plan.kinds[name][column] for column in moving)])

    def back(atom: ir.FlatAtom) -> ir.FlatAtom:
        return ir.FlatAtom(f"#back {name}", asked + _columns_of(atom, moving).terms, span)

    answer = replace(whole, terms=tuple((dict(enumerate(whole.terms)) | dict(zip(moving, asked))).values()))
    added = [ir.Clause(back(answer), [ir.FlatAtom(ir.asked_table(name), asked, span)], span)]
    for clause in steps:
        [atom] = atoms_of(clause, [name])
        body = [back(clause.head), *(each for each in clause.body if each is not atom)]
        added.append(ir.Clause(back(atom), body, clause.span))
    added.append(ir.Clause(answer, [back(whole), replace(whole, relation=ir.base_table(name))], span))
    return plan, [clause for clause in clauses if clause.head.relation != name] + added
