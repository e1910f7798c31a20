"""Takes a plan's strata in order."""

from collections.abc import Container, Iterable, Iterator

import numpy as np

from pecten.compiler import ir
from pecten.compiler.effects import ORDERED, Effect, Effects
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.engine.aggregates.operators import aggregate, result_is_tagged
from pecten.engine.costs import Costs
from pecten.engine.database import Database, Options
from pecten.engine.facts import FactBlock, by_table, with_entity_blocks
from pecten.engine.feedback import Feedback
from pecten.engine.fixpoint import Fixpoint
from pecten.engine.host import Host
from pecten.engine.plan.assembler import Routine, assemble
from pecten.engine.plan.planner import semi_naive_pipelines
from pecten.engine.plan.statistics import DataStatistics
from pecten.engine.plan.steps import Pipeline
from pecten.engine.snapshot import Snapshot, StratumReport, is_reusable
from pecten.engine.storage.table import Table
from pecten.provenance.base import Draws, Provenance, Tracking
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.runtime.threads import thread_count
from pecten.values import types as t
from pecten.values.pool import Pool

MOST_RESERVED = 1 << 20
WORTH_FREEING = 1 << 22  # Rows. A smaller table keeps its slots and indexes for later runs.
REPLAN_GROWTH = 16  # A routine is planned again once a relation that it reads is this many times larger.


class Engine:
    """Runs one plan under one provenance any number of times, and keeps the routines that it has planned."""

    def __init__(self, plan: Plan, provenance: Provenance, options: Options) -> None:
        self.plan, self.provenance, self.options = plan, provenance, options
        self.routines: dict[tuple[object, ...], tuple[Routine, list[int], dict[tuple[str, int], bool]]] = {}
        self.effects = Effects(plan)
        self.sizes: dict[str, int] = {}  # What each relation grew to last time. Room for that saves growing again.
        self.derivations = 0
        self.profiles = False  # Whether its runs note what each rule costs.
        self.places = plan.input_order()
        self.partial_sums = {name for stratum in plan.strata for name in stratum.reads if ir.is_partial_sum(name)}
        self.last_joins = _last_joins(plan)
        self.endless = {stratum for stratum in plan.strata if stratum.creates_values}
        # The order of rows shows in the rounding of tags, in draws, in the numbers of entities, and to users' code.
        shows_order = provenance.tracking is not Tracking.NOTHING or self.effects.anywhere & ORDERED
        self.in_any_order = thread_count() > 1 and not shows_order

    def run(self, facts: Iterable[FactBlock], pool: Pool) -> Database:
        """`pool` holds the facts' values, and gains the run's."""
        return self.start(facts, pool).finish()

    def start(
        self,
        facts: Iterable[FactBlock],
        pool: Pool,
        samples: int = 1,
        snapshot: Snapshot | None = None,
        draws: Draws | None = None,
    ) -> "Run":
        """A run that has evaluated nothing yet, but has the strata of `snapshot`."""
        run = Run(self, Database(self.plan, self.provenance, self.options, pool, samples, draws), facts)
        if self.profiles:
            run.database.costs = Costs()
        if snapshot is not None:
            snapshot.restore(run.database, run.blocks, self.places)
            run.sources.update(snapshot.sources)
            run.plain_inputs.update(snapshot.plain_inputs)
            run.reports.update(snapshot.reports)
        return run

    def pipelines(self, pool: Pool) -> Iterator[tuple[Stratum, list[Pipeline], list[Pipeline]]]:
        """What each stratum would run once and in each round, if all relations were of one size."""
        run = self.start((), pool)
        for stratum in self.plan.strata:
            run.load(stratum)
            yield stratum, *semi_naive_pipelines(run.statistics(stratum, least_size=1000))


def _last_joins(plan: Plan) -> dict[Stratum, list[str]]:
    """For each stratum, the relations in which no later one looks anything up."""
    last = {name: stratum for stratum in plan.strata for name in stratum.relations}
    for stratum in plan.strata:
        for clause in stratum.clauses:
            if _copied_relation(clause) is None:
                last.update((atom.relation, stratum) for atom in map(ir.atom_of, clause.body) if atom)
    found: dict[Stratum, list[str]] = {stratum: [] for stratum in plan.strata}
    for name, stratum in last.items():
        found[stratum].append(name)
    return found


def _copied_relation(clause: ir.Clause) -> str | None:
    """The relation of a body that is one atom, which is only scanned."""
    if len(clause.body) == 1 and isinstance(clause.body[0], ir.FlatAtom):
        return clause.body[0].relation
    return None


class Run:
    """One evaluation."""

    def __init__(self, engine: Engine, database: Database, facts: Iterable[FactBlock]) -> None:
        self.engine, self.database, self.plan, self.provenance = engine, database, engine.plan, engine.provenance
        self.tables, self.host = database.tables, Host(database)
        self.blocks = database.blocks = by_table(with_entity_blocks(facts, database.entities), self.plan)
        if ir.SAMPLES in self.plan.kinds:
            self.blocks[ir.SAMPLES].append(FactBlock(ir.SAMPLES, (), np.empty((0, 1), np.int64)))
        self.sources: dict[str, frozenset[object]] = {}  # Whose inputs each tagged relation depends on.
        self.plain_inputs: set[str] = set()
        self.reports: dict[Stratum, StratumReport] = {}  # For the strata that have something to report.

    def finish(self) -> Database:
        """Evaluate each stratum that has no tables yet."""
        if self.engine.derivations:
            self.database.recording.reserve(min(self.engine.derivations, MOST_RESERVED))
        with Progress("Evaluating") as progress:
            if self.plan.feedback:
                self._complete_demand(progress)
            for stratum in self.plan.strata:
                if stratum.relations[0] not in self.tables:
                    self.evaluate_stratum(stratum, progress)
        self.engine.derivations = len(self.database.recording.derivations) if self.sources else 0
        return self.database

    def _complete_demand(self, progress: Progress) -> None:
        feedback = Feedback(self.database)
        while True:
            for stratum in self.plan.strata:
                if stratum.relations[0] not in self.tables and not feedback.is_due():
                    self.evaluate_stratum(stratum, progress)
            if (found := feedback.next_block()) is None:
                return
            block, stale = found
            self.blocks[block.relation].append(block)
            for stratum in self.plan.strata:
                if stratum.relations[0] in stale and stratum.relations[0] in self.tables:
                    for name in stratum.relations:
                        del self.tables[name]
                    if stratum in self.reports:
                        self.reports.pop(stratum).withdraw(self.database)

    def advance(self, changing: Container[str], hazards: Effect) -> None:
        """Evaluate only the strata that a snapshot could keep, and on which no `changing` relation bears."""
        with Progress("Evaluating") as progress:
            for stratum in self.plan.strata:
                is_steady = not any(name in changing or name in self.tables for name in stratum.relations)
                if is_steady and is_reusable(stratum, self.engine.effects, hazards, self.database, self.tables):
                    self.evaluate_stratum(stratum, progress)

    def snapshot(self, hazards: Effect) -> Snapshot:
        """The finished strata that have none of the `hazards`, and read only others like them."""
        tables: dict[str, Table] = {}
        for stratum in self.plan.strata:
            report = self.reports.get(stratum)
            is_settled = stratum.relations[0] in self.tables and not (report and report.read_weights)
            if is_settled and is_reusable(stratum, self.engine.effects, hazards, self.database, tables):
                tables.update((name, self.tables[name]) for name in stratum.relations)
        return Snapshot.of(self.database, tables, self.blocks, self.sources, self.plain_inputs, self.reports)

    def statistics(self, stratum: Stratum, least_size: int = 1) -> DataStatistics:
        """What the planner may know when it plans this stratum."""
        return DataStatistics(self.database, stratum, self.sources, self.plain_inputs, least_size)

    def evaluate_stratum(self, stratum: Stratum, progress: Progress) -> None:
        """Make its tables anew, from its facts and the tables that it reads."""
        database, before = self.database, StratumReport.so_far(self.database)
        database.read_weights = False
        if self.provenance.tracking is Tracking.NOTHING:
            self._derive(stratum, progress)
        else:
            recording = database.recording
            recording.begin_stratum(self.engine.places[stratum])
            recorded = len(recording.derivations)
            self._derive(stratum, progress)
            database.derivations[stratum.relations[0]] = len(recording.derivations) - recorded
        if report := StratumReport.so_far(database).since(before):
            self.reports[stratum] = report
        database.read_weights |= before.read_weights

    def _derive(self, stratum: Stratum, progress: Progress) -> None:
        costs = self.database.costs
        self.database.budget.start(stratum)
        try:
            self.load(stratum)
            if costs:
                costs.loading[stratum.relations[0]] += costs.lap()
            if aggregation := stratum.aggregation:
                aggregate(self.database, aggregation)
                if costs:
                    costs.charge(
                        aggregation.span, len(self.tables[aggregation.result]), len(self.tables[aggregation.rows])
                    )
            elif stratum.clauses:
                endless = stratum in self.engine.endless
                Fixpoint(self.database, self.host, stratum, self._routine(stratum), endless).run(progress)
        except MemoryError:
            raise self.database.budget.memory_error() from None
        finally:
            self.database.budget.end()
        for name in stratum.relations:
            self.tables[name].publish()
            self.engine.sizes[name] = len(self.tables[name])
        if costs:
            for name in stratum.relations + stratum.reads:
                costs.bytes[name] = max(costs.bytes.get(name, 0), self.tables[name].bytes)
        for name in self.engine.last_joins[stratum]:
            if len(self.tables[name]) > WORTH_FREEING and self._owns(name):
                self.tables[name].keep_only_rows()

    def _owns(self, relation: str) -> bool:
        """Whether a table is of this run alone. One that runs share is kept for the sake of its indexes."""
        return relation not in self.database.reused and not self.plan.keyed

    def load(self, stratum: Stratum) -> None:
        """Make the stratum's tables and add their facts."""
        database = self.database
        uncertain = {block: database.uncertain(block) for name in stratum.relations for block in self.blocks[name]}
        sources = self._sources(stratum, [block.relation for block, mask in uncertain.items() if mask is not None])
        tagged = bool(sources) or self.provenance.tracking in (Tracking.DERIVATIONS, Tracking.FACTS)
        for name in stratum.relations:
            # Where a ⊕ a is not a, even certain derivations of a partial sum must be counted for later strata.
            counted = name in self.engine.partial_sums and not self.provenance.idempotent
            is_tagged = (tagged or counted) and not ir.is_always_certain(name)
            kinds = self.plan.kinds[name]
            narrow = t.F32 not in kinds and t.F64 not in kinds
            table = self.tables[name] = Table(len(kinds), is_tagged, database.budget.charge, narrow)
            if expected := self._expected_rows(stratum, name):
                table.reserve(expected)
            if is_tagged:
                self.sources[name] = sources
            if self.blocks[name]:
                self._add_facts(name, table, uncertain, bool(stratum.clauses))
        for name in stratum.relations:
            if tagged and name in self.plan.fact_tables:
                self._list_facts(self.tables[name], self.tables[self.plan.fact_tables[name]])

    def _list_facts(self, table: Table, facts: Table) -> None:
        """A fact is listed even if its tag is discarded, so it needs a place among its relation's first rows."""
        table.add(facts.rows[: facts.given, : facts.arity].T)
        table.given = len(table)
        table.nodes[:] = self.database.recording.nodes(len(table))

    def _expected_rows(self, stratum: Stratum, relation: str) -> int:
        """Room for these from the start saves growing, during which a table is in memory twice."""
        if len(stratum.clauses) == 1 and not stratum.recursive and not self.blocks[relation]:
            clause, copied = stratum.clauses[0], _copied_relation(stratum.clauses[0])
            if copied and set(clause.head.terms).issuperset(ir.variables(clause.body[0])):
                return len(self.tables[copied])
        return min(self.engine.sizes.get(relation, 0), MOST_RESERVED) if stratum.clauses else 0

    def _sources(self, stratum: Stratum, with_uncertain_facts: list[str]) -> frozenset[object]:
        if self.provenance.tracking is Tracking.NOTHING:
            return frozenset()
        found: set[object] = set(with_uncertain_facts)
        if stratum.aggregation and result_is_tagged(stratum.aggregation, self.database):
            found.update([stratum.aggregation.result], *(self.sources.get(name, ()) for name in stratum.reads))
        for clause in stratum.clauses:
            if ir.is_always_certain(clause.head.relation):
                continue
            for literal in clause.body:
                inner = literal.atom if isinstance(literal, ir.Not) else literal
                if isinstance(inner, ir.FlatAtom) and not inner.weightless and inner.relation in self.sources:
                    found.update(self.sources[inner.relation] or [inner.relation])
                elif isinstance(inner, ir.Call) and inner.predicate.exclusive:
                    found.add(inner.predicate)
                elif isinstance(inner, ir.Coin) or (isinstance(inner, ir.Call) and inner.predicate.tagged):
                    found.add(clause.head.relation)
                elif isinstance(inner, ir.Choice) and (self.provenance.exclusive or inner.weights):
                    found.add(inner.site)
        return frozenset(found)

    def _add_facts(self, name: str, table: Table, uncertain: dict[FactBlock, Array | None], derived: bool) -> None:
        database, pieces, leaves = self.database, [], []
        for block in self.blocks[name]:
            columns, copies = block.columns, 1
            if block.samples is not None:
                columns = np.concatenate([block.samples[None], columns])
            elif name in self.plan.keyed:
                copies = database.samples
                columns = np.vstack([np.repeat(np.arange(copies), len(block)), np.tile(columns, copies)])
            pieces.append(columns)
            if table.tagged:
                own = database.leaves(block, uncertain[block])
                leaves.append(own if copies == 1 else np.tile(own, copies))
        columns = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        rows = table.load(columns)
        table.given = len(table)
        if table.tagged and not derived and rows is None:
            table.nodes[:] = np.concatenate(leaves)
        elif table.tagged:
            table.nodes[:] = database.recording.nodes(len(table))
            database.recording.derive(table.nodes if rows is None else table.nodes[rows], np.concatenate(leaves))
        if not derived:
            self.plain_inputs.add(name)

    def _routine(self, stratum: Stratum) -> Routine:
        names = stratum.relations + stratum.reads
        key = (stratum, len(self.tables[names[0]]) > 0, *[self.sources.get(name) for name in names])
        sizes = [len(self.tables[name]) for name in stratum.reads]
        statistics = self.statistics(stratum)
        if key in self.engine.routines:
            routine, planned_for, assumed = self.engine.routines[key]
            fits = all(size <= REPLAN_GROWTH * (before + 1) for size, before in zip(sizes, planned_for))
            if fits and all(statistics.separates_groups(*question) == answer for question, answer in assumed.items()):
                return routine
        routine = assemble(self.plan, stratum, *semi_naive_pipelines(statistics), self.engine.in_any_order)
        self.engine.routines[key] = routine, sizes, statistics.assumed
        return routine
