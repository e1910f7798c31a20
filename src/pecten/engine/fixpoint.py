"""Drives the machine through one stratum, and serves it whenever it returns."""

from functools import partial

import numpy as np

from pecten.compiler.passes.strata import Stratum, spoken
from pecten.engine.database import Database
from pecten.engine.endlessness import RoundHistory
from pecten.engine.host import Host
from pecten.engine.plan.assembler import RankCall, Resource, Routine
from pecten.engine.plan.steps import Store
from pecten.engine.storage import hashing as h
from pecten.engine.storage.index import Index
from pecten.engine.storage.ordering import OrderedIndex, Ordering
from pecten.engine.storage.table import Table
from pecten.engine.vm import bytecode as b
from pecten.engine.vm.linking import linked_state
from pecten.engine.workers import Worker, WorkerPool
from pecten.graph.recording import DERIVATION_COUNT, NODE_COUNT
from pecten.runtime.jit import Array, processor_clock
from pecten.runtime.pointers import address_of
from pecten.runtime.progress import Progress
from pecten.values import types as t

NEVER = 1 << 62
# Recursion that creates values is first checked for discardable tuples after this many rounds or derivations.
FIRST_CHECK_ROUNDS = 32
FIRST_CHECK_DERIVATIONS = 1 << 21
NUMBER_BYTES, PROOF_BYTES = 60, 1200  # What such a check takes for each node, by the kind of its tag.
_NO_GRAPH = np.zeros(6, np.int64)


class Fixpoint:
    def __init__(self, database: Database, host: Host, stratum: Stratum, routine: Routine, endless: bool) -> None:
        self.database, self.host, self.stratum, self.routine = database, host, stratum, routine
        self.code = routine.code.copy()
        for place, variable in routine.constants:
            self.code[place] = database.constant(variable)
        self.tables = [database.tables[name] for name in stratum.relations]
        self.stores = {store: self._table(store) for store, index, _ in routine.resources if index is None}
        for store in routine.hashed:
            self.stores[store].hashed()
        self.resources = list(map(self._resource, routine.resources))
        tagged = any(table.tagged for table in self.tables)
        records = tagged or any(store.tagged for store in self.stores.values())
        self.graph = database.recording.header if records else _NO_GRAPH
        self.limit = NEVER if database.options.iteration_limit is None else database.options.iteration_limit + 1
        self.state = linked_state(routine.operations).copy()
        self.state[b.CHUNK], self.state[b.LAST_ROUND], self.state[b.LAST_DERIVATION] = routine.chunk, self.limit, NEVER
        if database.costs:
            self.state[b.PROFILING] = 1
            self._charged_sizes = {name: len(table) for name, table in zip(stratum.relations, self.tables)}
        if b.TEXT in routine.operations:
            self.state[b.TEXTS] = address_of(database.pool.texts.header)
        # Tuples that are discardable so far and have been kept out of the joins, with their nodes.
        self.parked: dict[Table, Array] = {}
        self._parking_seconds = 0.0
        self._history = RoundHistory(database, stratum) if endless else None
        if self._history:
            database.budget.limit_growth(self._history.shows_a_cycle)
        if tagged and endless:
            # Text can double in every round.
            holds_text = any(t.STRING in database.plan.kinds[name] for name in stratum.relations)
            rounds = min(FIRST_CHECK_ROUNDS, 8) if holds_text else FIRST_CHECK_ROUNDS
            self._next_check(rounds, self.graph[DERIVATION_COUNT] + FIRST_CHECK_DERIVATIONS)

    def _table(self, store: Store) -> Table:
        if isinstance(store, str):
            return self.database.tables[store]
        return Table(store.arity, store.tagged, self.database.budget.charge, store.narrow)

    def _resource(self, resource: Resource) -> Table | Index | OrderedIndex:
        table = self.stores[resource.store]
        if resource.by is None:
            return table
        if isinstance(resource.by, Ordering):
            return table.ordered(resource.by)
        return table.index(resource.by, resource.counted)

    def _sort(self, store: Store, ordering: Ordering) -> OrderedIndex:
        table = self.stores[store]
        index = table.ordered(ordering)
        index.catch_up(table.rows[: table.header[h.VISIBLE]], self.database.pool)
        return index

    def run(self, progress: Progress) -> None:
        database, code = self.database, self.code
        leader = Worker(code, self.state, np.empty(self.routine.registers * self.routine.chunk, np.int64))
        addresses = np.array([resource.address for resource in self.resources], np.int64)
        workers = WorkerPool(self.routine, leader, addresses, self.graph)
        while (reason := workers.run_alone()) > b.PAUSED or self._goes_on(reason):
            if reason == b.SHARING:
                for store, index, _ in self.routine.resources:
                    if isinstance(index, Ordering) and self.stores[store].ordered(index).is_in_demand:
                        self._sort(store, index)  # No thread may do that while others walk it.
                workers.finish_pipeline(partial(self._serve, progress))
            else:
                self._serve(progress, reason, leader)
        for place, step, clause in self.routine.failures:
            if failures := code.item(place + b.TALLY):
                database.failures[step.span] += failures
            if code.item(place + b.OVERFLOWS):
                database.report_overflow(database.plan.types[step.out], clause.head.relation, step.span, clause.span)

    def _serve(self, progress: Progress, reason: int, worker: Worker) -> None:
        database = self.database
        subject, needed = worker.state.item(b.SUBJECT), worker.state.item(b.NEEDED)
        if self._history:
            self._history.note(self.state.item(b.ROUNDS), self.tables)
        if reason in (b.TABLE_FULL, b.TABLE_NARROW, b.INDEX_BEHIND):
            self._make_room(reason, subject, needed)
        elif reason == b.PIPELINE_ENDED:
            self._charge_pipeline(subject)
        elif reason == b.TEXTS_FULL:
            database.pool.texts.reserve(needed, database.budget.charge)
        elif reason == b.GRAPH_FULL:
            database.budget.check_derivations(self.graph[DERIVATION_COUNT] + needed)
            database.budget.charge(database.recording.bytes)
            database.recording.reserve(needed)
        elif reason == b.CALLING:
            self._call(subject, worker.registers)
        database.budget.foresee()
        if progress.is_due():
            progress.update(detail=f"{spoken(database.budget.growing)}: {sum(map(len, self.tables)):,} tuples")

    def _make_room(self, reason: int, subject: int, needed: int) -> None:
        resource = self.resources[subject]
        if subject < len(self.tables):
            self.database.budget.growing = self.stratum.relations[subject]
        if isinstance(resource, OrderedIndex):
            self._sort(list(self.routine.resources)[subject].store, resource.ordering)
        elif isinstance(resource, Index):
            resource.catch_up(needed)
        elif reason == b.TABLE_NARROW:
            resource.widen()
        else:
            resource.reserve(needed)

    def _call(self, at: int, registers: Array) -> None:
        call, frame = self.routine.calls[at], self.code.item(at + b.FRAME)
        rows, alive = self.code.item(frame + b.ROWS), self.code.item(frame + b.ALIVE)
        if isinstance(call, RankCall):
            (active,), index = (
                registers[alive : alive + rows].nonzero(),
                self._sort(call.step.store, call.step.ordering),
            )
            registers[call.out + active] = index.ranks(registers[call.given + active], self.database.pool)
        else:
            self.host.serve(call, registers, rows, alive, self.stores[call.step.store] if call.step.store else None)

    def _charge_pipeline(self, start: int) -> None:
        assert self.database.costs is not None
        clause, inserts = self.routine.pipelines[start]
        name, tallies = clause.head.relation, [place + b.TALLY for place in inserts]
        before, self._charged_sizes[name] = self._charged_sizes[name], len(self.database.tables[name])
        self.database.costs.charge(clause.span, self._charged_sizes[name] - before, int(self.code[tallies].sum()))
        self.code[tallies] = 0

    def _goes_on(self, reason: int) -> bool:
        rounds = self.state.item(b.ROUNDS)
        if reason == b.FINISHED and (not self.parked or self._reached_goal()):
            return False
        if self.state[b.LAST_DERIVATION] != NEVER:
            node_bytes = PROOF_BYTES if self.database.provenance.exclusive else NUMBER_BYTES
            self.database.budget.foresee(node_bytes * self.graph[NODE_COUNT], self._parking_seconds)
            started = processor_clock()
            if not self._park():
                return False
            self._parking_seconds = processor_clock() - started
            self._next_check(2 * rounds, 2 * self.graph[DERIVATION_COUNT])
            if self._history:
                self._history.note(rounds, self.tables)
        if rounds > self.limit:
            self.database.unfinished += self.stratum.relations
        self.state[b.PLACE] = self.routine.loop
        return rounds <= self.limit

    def _reached_goal(self) -> bool:
        goal = self.database.plan.goal
        return goal in self.stratum.relations and len(self.database.tables[goal]) > 0

    def _next_check(self, rounds: int, derivations: int) -> None:
        self.state[b.LAST_ROUND], self.state[b.LAST_DERIVATION] = min(rounds, self.limit), derivations

    def _park(self) -> bool:
        """Take the discardable tuples out of the coming round, after waking those that were parked before.

        Any derivation that is not yet recorded needs a tuple of this round, so if none is left the result is exact.
        """
        database, tagged = self.database, [table for table in self.tables if table.tagged]
        for table, rows in self.parked.items():
            database.add_derived(table, rows[:, :-1].T, rows[:, -1])
            table.header[h.VISIBLE] = len(table)
        new = [table.rows[table.header[h.OLD] :] for table in tagged]
        kept = database.kept(np.concatenate([rows[:, -1] for rows in new], dtype=np.int64))
        self.parked = {}
        for table, rows, keep in zip(tagged, new, np.split(kept, np.cumsum([len(rows) for rows in new]))):
            if not keep.all():
                database.read_weights = True
                self.parked[table] = rows[~keep]
                table.remove_new(~keep)
        return any(table.header[h.OLD] < len(table) for table in self.tables)
