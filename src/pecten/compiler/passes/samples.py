"""A plan that runs a whole batch at once, with the sample as the first column of whatever an input reaches.

With `glyph` as an input, `ok(i) = slot(i), not glyph(i)` becomes
`ok(s, i) = #samples(s), slot(i), not glyph(s, i)`. `slot` stays as it is and is computed once.
"""

from collections.abc import Collection
from dataclasses import replace

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.values import types as t


def reached_from(plan: Plan, inputs: Collection[str]) -> set[str]:
    """The relations that may differ by sample if `inputs` do."""
    reached = {plan.fact_table(name) for name in inputs if name in plan.kinds}
    if any(t.ENTITY in plan.kinds[name] for name in reached):
        reached.update(plan.kinds.keys() & map(ir.constructor_table, plan.symbols.constructors))
    size = -1
    while size != len(reached):
        size = len(reached)
        for tables in plan.feedback.items():
            if not reached.isdisjoint(tables):
                reached.update(tables)
        for stratum in plan.strata:
            if not reached.isdisjoint(stratum.relations + stratum.reads):
                reached.update(stratum.relations)
                # An aggregate's rows and its domain are its own, and must have the same keys.
                reached.update(stratum.reads if stratum.aggregation else ())
    return reached


def keyed_by_sample(plan: Plan, inputs: Collection[str]) -> Plan:
    """The plan for a batch in which each sample has its own facts for `inputs`."""
    keyed = reached_from(plan, inputs)
    kinds = {name: (t.I32, *kinds) if name in keyed else kinds for name, kinds in plan.kinds.items()}
    strata = [Stratum([ir.SAMPLES], [], None, [], False)]
    for stratum in plan.strata:
        if stratum.relations[0] in keyed:
            clauses = [_keyed_clause(clause, keyed) for clause in stratum.clauses]
            stratum = replace(stratum, clauses=clauses, aggregation=_keyed_aggregation(stratum.aggregation))
        strata.append(stratum)
    return replace(plan, kinds={ir.SAMPLES: (t.I32,), **kinds}, strata=strata, keyed=keyed | {ir.SAMPLES})


def _keyed_aggregation(aggregation: ir.Aggregation | None) -> ir.Aggregation | None:
    if aggregation and not aggregation.keys and not aggregation.domain:
        return replace(aggregation, keys=1, domain=ir.SAMPLES, explicit=True)
    return aggregation and replace(aggregation, keys=aggregation.keys + 1)


def _keyed_clause(clause: ir.Clause, keyed: set[str]) -> ir.Clause:
    body: list[ir.Literal] = []
    for literal in clause.body:
        atom = ir.atom_of(literal)
        if atom and atom.relation in keyed:
            keys = (0, *(column + 1 for column in literal.keys)) if isinstance(literal, ir.Not) else None
            literal = ir.Not(_with_sample(atom), keys) if keys else _with_sample(atom)
        body.append(literal)
    if not any(isinstance(literal, ir.FlatAtom) and literal.relation in keyed for literal in body):
        body.append(ir.FlatAtom(ir.SAMPLES, (ir.SAMPLE,), clause.span, weightless=True))
    return replace(clause, head=_with_sample(clause.head), body=body)


def _with_sample(atom: ir.FlatAtom) -> ir.FlatAtom:
    return replace(atom, terms=(ir.SAMPLE, *atom.terms))
