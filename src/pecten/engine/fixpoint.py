"""Drives the machine through one stratum, and serves it whenever it returns."""

import numpy as np

from pecten.compiler.strata import Stratum, spoken
from pecten.engine import hashing as h
from pecten.engine import machine as m
from pecten.engine.assembler import Routine
from pecten.engine.database import Database
from pecten.engine.host import Host
from pecten.engine.table import Table
from pecten.provenance.recording import DERIVATION_COUNT
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.values import types as t

NEVER = 1 << 62
# Recursion that creates values is first checked for discardable tuples after this many rounds or derivations.
FIRST_CHECK_ROUNDS = 32
FIRST_CHECK_DERIVATIONS = 1 << 21
_NO_GRAPH = np.zeros(6, np.int64)


class Fixpoint:
    def __init__(self, database: Database, host: Host, stratum: Stratum, routine: Routine, endless: bool) -> None:
        self.database, self.host, self.stratum, self.routine = database, host, stratum, routine
        self.code = routine.code.copy()
        for place, variable in routine.constants:
            value, kind = database.plan.symbols.constants[variable].value, database.plan.types[variable]
            self.code[place] = database.entities.build(value) if kind is t.ENTITY else database.pool.word(value, kind)
        self.tables = [database.tables[name] for name in stratum.relations]
        self.stores = {
            store: database.tables[store]
            if isinstance(store, str)
            else Table(store.arity, store.tagged, database.budget.charge)
            for store, columns in routine.resources
            if columns is None
        }
        self.resources = [
            self.stores[store] if columns is None else self.stores[store].index(columns)
            for store, columns in routine.resources
        ]
        tagged = any(table.tagged for table in self.tables)
        records = tagged or any(store.tagged for store in self.stores.values())
        self.graph = database.recording.header if records else _NO_GRAPH
        self.limit = NEVER if database.options.iteration_limit is None else database.options.iteration_limit + 1
        self.state = np.array([0, routine.chunk, 0, self.limit, NEVER, 0, 0], np.int64)
        # Tuples that are discardable so far and have been kept out of the joins, with their nodes.
        self.parked: dict[Table, Array] = {}
        if tagged and endless:
            self._next_check(FIRST_CHECK_ROUNDS, self.graph[DERIVATION_COUNT] + FIRST_CHECK_DERIVATIONS)

    def run(self, progress: Progress) -> None:
        database, code, state = self.database, self.code, self.state
        registers = np.empty(self.routine.registers * self.routine.chunk, np.int64)
        addresses = np.array([resource.address for resource in self.resources], np.int64)
        while True:
            reason = m.execute(code, state, registers, addresses, self.graph)
            if reason <= m.PAUSED:
                if not self._goes_on(reason):
                    break
            else:
                self._serve(reason, registers)
            database.budget.check_time()
            if progress.is_due():
                progress.update(detail=f"{spoken(database.budget.growing)}: {sum(map(len, self.tables)):,} tuples")
        for place, step, clause in self.routine.failures:
            if failures := code.item(place):
                database.failures[step.span] += failures >> 1
                if failures & 1:
                    database.report_overflow(
                        database.plan.types[step.out], clause.head.relation, step.span, clause.span
                    )

    def _serve(self, reason: int, registers: Array) -> None:
        database = self.database
        subject, needed = self.state[m.SUBJECT :].tolist()
        if reason == m.TABLE_FULL or reason == m.INDEX_FULL:
            if subject < len(self.tables):
                database.budget.growing = self.stratum.relations[subject]
            self.resources[subject].reserve(needed)
        elif reason == m.GRAPH_FULL:
            database.budget.check_derivations(self.graph[DERIVATION_COUNT] + needed)
            database.budget.charge(database.recording.bytes)
            database.recording.reserve(needed)
        elif reason == m.CALLING:
            call, frame = self.routine.calls[subject], self.code.item(subject + m.FRAME)
            store = self.stores[call.step.store] if call.step.store else None
            self.host.serve(call, registers, self.code.item(frame + m.ROWS), self.code.item(frame + m.ALIVE), store)

    def _goes_on(self, reason: int) -> bool:
        rounds = self.state.item(m.ROUNDS)
        if reason == m.FINISHED and (not self.parked or self._reached_goal()):
            return False
        if self.state[m.LAST_DERIVATION] != NEVER:
            if not self._park():
                return False
            self._next_check(2 * rounds, 2 * self.graph[DERIVATION_COUNT])
        if rounds > self.limit:
            self.database.unfinished += self.stratum.relations
        self.state[m.PLACE] = self.routine.loop
        return rounds <= self.limit

    def _reached_goal(self) -> bool:
        goal = self.database.plan.goal
        return goal in self.stratum.relations and len(self.database.tables[goal]) > 0

    def _next_check(self, rounds: int, derivations: int) -> None:
        self.state[m.LAST_ROUND], self.state[m.LAST_DERIVATION] = min(rounds, self.limit), derivations

    def _park(self) -> bool:
        """Take the discardable tuples out of the coming round, after waking those that were parked before.

        Any derivation that is not yet recorded needs a tuple of this round, so if none is left the result is exact.
        """
        database, tagged = self.database, [table for table in self.tables if table.tagged]
        for table, rows in self.parked.items():
            database.add_derived(table, rows[:, :-1].T, rows[:, -1])
            table.header[h.VISIBLE] = len(table)
        new = [table.rows[table.header[h.OLD] :] for table in tagged]
        kept = database.evaluate(np.concatenate([rows[:, -1] for rows in new])).kept[0]
        self.parked = {}
        for table, rows, keep in zip(tagged, new, np.split(kept, np.cumsum([len(rows) for rows in new]))):
            if not keep.all():
                database.read_weights = True
                self.parked[table] = rows[~keep]
                table.remove_new(~keep)
        return any(table.header[h.OLD] < len(table) for table in self.tables)
