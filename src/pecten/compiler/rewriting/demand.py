"""Automatic demand: a relation that is no output is derived only for the values that its uses ask about.

    path(a, c) = edge(a, c)                     #asked path(7)
    path(a, c) = path(a, b), edge(b, c)   ->    path(a, c) = #asked path(a), edge(a, c)
    asked(c) = path(7, c)                       path(a, c) = path(a, b), edge(b, c)

This is the magic-set rewriting, with one set of columns for each relation. What is asked never depends on the relation
itself, so the strata stay as they are. An asked tuple keeps all its derivations, so no tag changes.
Strata are taken from the outputs down, and each is restricted only if few values seem to be asked.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.effects import VOLATILE, Effect, Effects
from pecten.compiler.passes.samples import reached_from
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.editing import atoms_of, variables_of, with_clauses
from pecten.compiler.rewriting.reversal import moving_columns, reversed_recursion
from pecten.compiler.rewriting.seeds import Seed, Use, passed_on, seeds_of, uses_in
from pecten.compiler.rewriting.sizes import Sizes

LEAST_GAIN = 4  # What the relation is made from must have this many rows for each value that is asked.
LEAST_FACTS = 40
LEAST_SCALE = 2000  # With fewer such rows, only a recursion is worth restricting.
# What one asked value costs, by how a recursion takes it: unchanged, from the other end, or through joins.
UNCHANGED, REVERSED, JOINED = 1, 2, 8
# A layer derives a relation once if no batch changes it, and in every step if batches ask about it.
STEPS = 1024

Pattern = dict[str, frozenset[int]]  # The asked columns of each relation of a stratum.


class Workload(NamedTuple):
    """What a plan is for."""

    outputs: Collection[str]  # The relations that must be whole.
    facts: Mapping[str, float]  # About how many each relation has.
    varying: Collection[str] = ()  # The inputs whose facts are new in each of many runs.


class _Restriction(NamedTuple):
    cost: float
    rows: float
    method: int
    pattern: Pattern
    asking: list[ir.Clause]


def on_demand(plan: Plan, workload: Workload, may_reverse: bool) -> Plan:
    """The plan with the restrictions that seem to pay. It names the relations that are no longer whole."""
    if _is_tiny(plan, workload):
        return replace(plan, assumed_facts=workload.facts)
    effects = Effects(plan)
    if effects.anywhere & (VOLATILE | Effect.ENTITIES):  # A second run must be able to complete a relation.
        return plan
    open_strata = [each for each in plan.strata if _can_be_restricted(each, effects, workload.outputs)]
    if not open_strata:
        return plan
    rewriter = _Rewriter(plan, workload, may_reverse)
    above_recursion = reached_from(plan, [each.relations[0] for each in open_strata if each.recursive])
    for stratum in reversed(open_strata):
        scale = max(rewriter.sizes.scales[name] for name in stratum.relations)
        if scale >= LEAST_SCALE or stratum.relations[0] in above_recursion:
            rewriter.restrict(stratum, scale)
    return replace(rewriter.result(), assumed_facts=workload.facts)


def _is_tiny(plan: Plan, workload: Workload) -> bool:
    """Whether it would take longer to look for demand than to evaluate everything."""
    makes_values = any(isinstance(each, ir.Call | ir.Compute) for clause in plan.clauses for each in clause.body)
    return not makes_values and sum(workload.facts.values()) < LEAST_FACTS


def _can_be_restricted(stratum: Stratum, effects: Effects, outputs: Collection[str]) -> bool:
    if effects.of(stratum) or any(name in outputs for name in stratum.relations):
        return False
    if stratum.aggregation:
        return stratum.aggregation.keys > 0 and stratum.aggregation.operator != "disjunct"
    # Declared demand shows in the result.
    declared = any(map(ir.is_always_certain, stratum.relations + stratum.reads))
    return bool(stratum.clauses) and not declared


class _Rewriter:
    def __init__(self, plan: Plan, workload: Workload, may_reverse: bool) -> None:
        self.plan, self.sizes, self._may_reverse = plan, Sizes(plan, workload.facts), may_reverse
        self._varying = reached_from(plan, workload.varying)
        # An aggregate takes part as a clause that reads its rows and its domain, and shares only their keys.
        self._stand_ins = {each: _stand_ins(plan, each.aggregation) for each in plan.strata if each.aggregation}
        self._clauses = [*plan.clauses, *(clause for clauses in self._stand_ins.values() for clause in clauses)]
        self._asking: list[ir.Clause] = []
        self._implied: set[ir.FlatAtom] = set()  # Guards that can never fail.
        self._partial: set[str] = set()
        self._index_clauses()

    def _index_clauses(self) -> None:
        """So that a stratum's turn does not take a pass over the whole program."""
        self._defining = defaultdict[str, list[int]](list)  # For each relation, places in `_clauses`.
        self._reading = defaultdict[str, list[int]](list)
        self._readers = defaultdict[str, set[str]](set)  # The relations that read it, through `_asking` too.
        for place, clause in enumerate(self._clauses):
            self._defining[clause.head.relation].append(place)
            for use in uses_in(clause):
                self._reading[use.atom.relation].append(place)
        self._add_readers(self._clauses + self._asking)

    def _add_readers(self, clauses: list[ir.Clause]) -> None:
        for clause in clauses:
            for use in uses_in(clause):
                self._readers[use.atom.relation].add(clause.head.relation)

    def result(self) -> Plan:
        if not self._partial:
            return self.plan
        results = {stratum.relations[0] for stratum in self._stand_ins}
        clauses = [
            replace(clause, body=[each for each in clause.body if each not in self._implied])
            for clause in self._clauses
            if clause.head.relation not in results
        ]
        return replace(with_clauses(self.plan, clauses + self._asking), partial=frozenset(self._partial))

    def restrict(self, stratum: Stratum, scale: float) -> None:
        names = set(stratum.relations)
        own = [self._clauses[place] for place in _places(self._defining, names)]
        reading = [self._clauses[place] for place in _places(self._reading, names)]
        uses = [use for clause in reading for use in uses_in(clause) if use.atom.relation in names]
        barred = self._depending_on(names)
        outer = [(use, list(self._seeds(use, names, barred))) for use in uses if use.clause not in own]
        inner = [use for use in uses if use.clause in own]
        if not outer or not all(seeds for _, seeds in outer):
            return
        widest = {name: self._askable(stratum, name, own) for name in names}
        entry, seeds = outer[0]
        found = []
        for columns in dict.fromkeys(seed.columns for seed, _ in seeds):
            start = widest | {entry.atom.relation: widest[entry.atom.relation] & columns}
            found.append(self._restriction(UNCHANGED, start, outer, inner, barred))
            if inner:
                found.append(self._restriction(JOINED, start, outer, inner, barred))
        if self._may_reverse and (moving := moving_columns(self.plan, stratum)):
            found.append(self._reversal(stratum, moving, outer))
        best = min(filter(None, found), key=lambda each: each.cost, default=None)
        if best and best.cost * LEAST_GAIN <= scale:
            self._apply(stratum, best)

    def _depending_on(self, names: set[str]) -> set[str]:
        found, pending = set(names), list(names)
        for name in pending:
            pending += self._readers[name] - found
            found.update(self._readers[name])
        return found

    def _seeds(self, use: Use, names: set[str], barred: set[str]) -> Iterator[tuple[Seed, float]]:
        """Each with its cost."""
        is_steady = self._varying.isdisjoint(names)
        for excluded in (barred, barred | self._varying) if is_steady and self._varying else (barred,):
            for seed in seeds_of(self.plan, use, excluded):
                yield seed, self.sizes.of_join(seed.body) * (STEPS if is_steady and self._varies(seed.body) else 1)

    def _varies(self, body: list[ir.Literal]) -> bool:
        return any(isinstance(each, ir.FlatAtom) and each.relation in self._varying for each in body)

    def _askable(self, stratum: Stratum, name: str, clauses: list[ir.Clause]) -> frozenset[int]:
        """The columns that no clause computes, so that knowing them narrows its join."""
        columns = set(range(stratum.aggregation.keys if stratum.aggregation else len(self.plan.kinds[name])))
        for clause in clauses:
            if clause.head.relation == name:
                joined = variables_of(
                    self.plan, [each for each in clause.body if isinstance(each, ir.FlatAtom | ir.Call)]
                )
                computed = variables_of(self.plan, [clause.head]) - joined
                columns.difference_update(column for column, term in enumerate(clause.head.terms) if term in computed)
        return frozenset(columns)

    def _restriction(
        self,
        method: int,
        pattern: Pattern,
        outer: list[tuple[Use, list[tuple[Seed, float]]]],
        inner: list[Use],
        barred: set[str],
    ) -> _Restriction | None:
        """Narrow `pattern` until every use can say what it asks. None if that leaves a relation no column."""
        pattern = dict(pattern)
        while all(pattern.values()):
            before, chosen, rows = dict(pattern), [], 0.0
            for use, seeds in outer:
                wanted = pattern[use.atom.relation]
                seed, cost = min(seeds, key=lambda pair: (-len(pair[0].columns & wanted), pair[1]))
                pattern[use.atom.relation] &= seed.columns
                chosen.append((use, seed))
                rows += cost
            for use in inner:
                seed = passed_on(self.plan, use, _asked(use.clause.head, pattern), barred, method == JOINED)
                pattern[use.atom.relation] &= seed.columns
                chosen.append((use, seed))
            if pattern == before:
                asking = [ir.Clause(_asked(use.atom, pattern), seed.body, use.clause.span) for use, seed in chosen]
                return _Restriction(
                    rows * method, rows, method, pattern, [each for each in asking if not _is_idle(each)]
                )
        return None

    def _reversal(
        self, stratum: Stratum, moving: tuple[int, ...], outer: list[tuple[Use, list[tuple[Seed, float]]]]
    ) -> _Restriction | None:
        """Going back from what is asked pays only if going on from the base tuples would start in more places."""
        [name] = stratum.relations
        found = self._restriction(REVERSED, {name: frozenset(moving)}, outer, [], set())
        bases = [clause.body for clause in stratum.clauses if not atoms_of(clause, [name])]
        starts = self.sizes.facts.get(name, 0) + sum(map(self.sizes.of_join, bases))
        is_whole = found is not None and len(found.pattern[name]) == len(moving)
        return found if found and is_whole and found.rows * LEAST_GAIN <= starts else None

    def _apply(self, stratum: Stratum, restriction: _Restriction) -> None:
        pattern, tables = restriction.pattern, list(map(ir.asked_table, stratum.relations))
        self._partial.update(stratum.relations)
        self._asking += restriction.asking
        self._add_readers(restriction.asking)
        self.sizes.rows.update(dict.fromkeys(tables, restriction.rows))
        if any(self._varies(clause.body) for clause in restriction.asking):
            self._varying.update(tables, stratum.relations)
        if restriction.method == REVERSED:
            [name] = stratum.relations
            self.plan, self._clauses = reversed_recursion(self.plan, self._clauses, name, tuple(sorted(pattern[name])))
            self._index_clauses()
            return
        for place in _places(self._defining, pattern):
            clause = self._clauses[place]
            guard = _asked(clause.head, pattern)
            self._clauses[place] = replace(clause, body=[guard, *clause.body])
            self._readers[guard.relation].add(clause.head.relation)
            # A fact that nobody asked for would bring on more tuples like it.
            has_facts = any(self.sizes.facts.get(name) for name in pattern)
            own_kind = atoms_of(clause, [clause.head.relation])
            if not has_facts and any(_asked(atom, pattern).terms == guard.terms for atom in own_kind):
                self._implied.add(guard)


def _places(index: Mapping[str, list[int]], names: Collection[str]) -> list[int]:
    return sorted({place for name in names for place in index[name]})


def _asked(atom: ir.FlatAtom, pattern: Pattern) -> ir.FlatAtom:
    terms = tuple(atom.terms[column] for column in sorted(pattern[atom.relation]))
    return ir.FlatAtom(ir.asked_table(atom.relation), terms, atom.span)


def _is_idle(clause: ir.Clause) -> bool:
    """Whether a clause derives only what its body has."""
    return any(atom.terms == clause.head.terms for atom in atoms_of(clause, [clause.head.relation]))


def _stand_ins(plan: Plan, aggregation: ir.Aggregation) -> list[ir.Clause]:
    def atom(name: str) -> ir.FlatAtom:
        return ir.FlatAtom(name, plan.symbols.relations[name].columns or (), aggregation.span)

    read = filter(None, (aggregation.rows, aggregation.domain))
    return [ir.Clause(atom(aggregation.result), [atom(name)], aggregation.span) for name in read]
