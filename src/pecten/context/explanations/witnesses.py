"""A plan that keeps each way in which a rule fires, and the wording of rules with their variables filled in.

`p(x) = q(x, y), not r(y)` becomes `w(x, y) = q(x, y), not r(y)`, in which the tag of `q` does not count, and
`p(x) = w(x, y), q(x, y)`. So a witness's own tag is that of the rule's negations and coins.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.engine.database import Database
from pecten.errors import Span
from pecten.runtime.jit import Array
from pecten.values.text import printed


class Witness(NamedTuple):
    """A clause, and the relation that holds its variables for each way in which it fires."""

    clause: ir.Clause
    atom: ir.FlatAtom


def premises(clause: ir.Clause) -> list[ir.FlatAtom]:
    """The atoms that a proof goes on with."""
    atoms = (each for each in clause.body if isinstance(each, ir.FlatAtom))
    return [atom for atom in atoms if not atom.weightless and not ir.is_always_certain(atom.relation)]


def weightless(literal: Any) -> Any:
    """The literal, changed so that only the presence of its tuple counts."""
    return replace(literal, weightless=True) if isinstance(literal, ir.FlatAtom) else literal


def holding(plan: Plan, name: str, literals: Iterable[Any], span: Span) -> ir.FlatAtom:
    """Add a relation to the plan whose columns are all the variables of `literals`."""
    found = (variable for literal in literals for variable in ir.variables(literal))
    terms = tuple(dict.fromkeys(variable for variable in found if variable not in plan.symbols.constants))
    plan.kinds[name] = tuple(plan.types[term] for term in terms)
    return ir.FlatAtom(name, terms, span)


def with_witnesses(original: Plan, goal: str) -> tuple[Plan, list[Witness]]:
    """Only the rules that a proof of `goal` can use get a witness."""
    plan, needed, witnesses = replace(original, kinds=dict(original.kinds), strata=[]), {goal}, list[Witness]()
    for stratum in reversed(original.strata):
        if needed.isdisjoint(stratum.relations) or not stratum.clauses:
            plan.strata.append(stratum)
            continue
        finding, clauses = [], []
        for clause in stratum.clauses:
            if ir.is_always_certain(clause.head.relation):
                clauses.append(clause)
                continue
            atom = holding(plan, f"#witness {len(witnesses)}", clause.body, clause.span)
            witnesses.append(Witness(clause, atom))
            needed.update(premise.relation for premise in premises(clause))
            finding.append(ir.Clause(atom, list(map(weightless, clause.body)), clause.span))
            clauses.append(ir.Clause(clause.head, [atom, *premises(clause)], clause.span))
        names = [clause.head.relation for clause in finding]
        if stratum.recursive:
            plan.strata.append(replace(stratum, relations=stratum.relations + names, clauses=clauses + finding))
        else:
            plan.strata.append(replace(stratum, clauses=clauses, reads=stratum.reads + names))
            plan.strata += [Stratum([name], [each], None, stratum.reads, False) for name, each in zip(names, finding)]
    plan.strata.reverse()
    return plan, witnesses


def term_columns(database: Database, source: ir.FlatAtom, terms: ir.Terms) -> Array:
    """The words of `terms` in each row of the relation `source`."""
    table = database.tables[source.relation]
    columns = np.empty((len(terms), len(table)), np.int64)
    for column, term in zip(columns, terms):
        column[:] = table.rows[:, source.terms.index(term)] if term in source.terms else database.constant(term)
    return columns


def rule_text(span: Span) -> str:
    """A rule or a part of one on a single line, without its `rel`."""
    return " ".join(line.strip() for line in span.text.splitlines()).removeprefix("rel ")


class Instance:
    """A rule's variables as one row of `source` has them."""

    def __init__(self, database: Database, source: ir.FlatAtom, row: int) -> None:
        self.database = database
        self.words: Mapping[int, int] = dict(zip(source.terms, database.tables[source.relation].rows[row].tolist()))

    def value(self, term: int) -> Any:
        """The value of a variable of the row, or of a constant."""
        word = self.words[term] if term in self.words else self.database.constant(term)
        return self.database.pool.value(word, self.database.plan.types[term])

    def term(self, term: int) -> str:
        """A term's value as text, or its name if the row does not bind it."""
        plan = self.database.plan
        if term in self.words or term in plan.symbols.constants:
            return printed(self.value(term), plan.types[term])
        return plan.symbols.variable_names[term].text if term in plan.symbols.variable_names else "_"

    def text(self, literal: ir.Literal) -> str:
        """A literal with the values filled in, or as it was written and followed by them."""
        if isinstance(literal, ir.Not):
            return f"not {self.text(literal.atom)}"
        if isinstance(literal, ir.Call) or (isinstance(literal, ir.FlatAtom) and not ir.is_internal(literal.relation)):
            name = literal.predicate.name if isinstance(literal, ir.Call) else literal.relation
            return f"{name}({', '.join(map(self.term, literal.terms))})"
        names = self.database.plan.symbols.variable_names
        known = [term for term in dict.fromkeys(ir.variables(literal)) if term in self.words and term in names]
        values = ", ".join(f"{names[term].text} = {self.term(term)}" for term in known)
        return f"{rule_text(literal.span)} with {values}" if values else rule_text(literal.span)
