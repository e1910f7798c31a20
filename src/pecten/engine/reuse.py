"""Certain relations that one run has computed, for later runs in which their facts are the same."""

import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Set
from contextlib import contextmanager

from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import Table
from pecten.values import types as t
from pecten.values.pool import Pool

Sources = dict[str, list[FactBlock]]  # For each relation, the blocks of facts that Python gave it.


def by_relation(blocks: Iterable[FactBlock]) -> Sources:
    sources = defaultdict(list)
    for block in blocks:
        sources[block.relation].append(block)
    return sources


def follows_from(plan: Plan, stratum: Stratum, settled: Container[str], changing: Container[str]) -> bool:
    """Whether a stratum follows from `settled` relations and from facts that do not change, and from nothing else."""
    if any(name in changing or t.TENSOR in plan.kinds[name] for name in stratum.relations):
        return False
    return all(name in settled for name in stratum.reads) and not plan.calls_users_code(stratum)


def settled_tables(database: Database, changing: Iterable[str] = ()) -> dict[str, Table]:
    """The relations that another run would derive again, if only the facts of `changing` ones differed."""
    plan, settled, unsettled = database.plan, dict[str, Table](), {*changing, *database.unfinished}
    for stratum in plan.strata:
        tables = {name: database.tables[name] for name in stratum.relations}
        if follows_from(plan, stratum, settled, unsettled) and not any(table.tagged for table in tables.values()):
            settled.update(tables)
    return settled


class Recollection:
    """What the runs of one engine hand on. A table that two runs hold is `shared`, and neither may add to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tables: dict[str, Table] = {}
        self._pool: Pool | None = None
        self._sources: Sources = {}
        self._latest: Sources = {}  # Those of the latest run, which may not be the one that is remembered.

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Whether this thread may use shared tables, which gain indexes as they are read. It never waits."""
        free = self._lock.acquire(blocking=False)
        try:
            yield free
        finally:
            if free:
                self._lock.release()

    def recall(self, plan: Plan, sources: Sources) -> tuple[dict[str, Table], Pool | None]:
        """The tables that hold for `sources` too, and if they have interned values, the pool of those."""
        tables = {name: self._tables[name] for name in _alike(plan, self._sources, sources)}
        for table in tables.values():
            table.shared = True
        return tables, self._pool if any(kind.interned for name in tables for kind in plan.kinds[name]) else None

    def remember(self, database: Database, sources: Sources, recalled: Set[str] = frozenset()) -> None:
        """Keep this run instead, if it recalled nothing, or if it computed again what the one before it had."""
        plan = database.plan
        # A later run would miss the reports, and would number its entities and draw its samples differently.
        unique = database.warnings or database.failures or database.drew or plan.symbols.constructors
        tables = {} if unique or plan.holds_tensors else settled_tables(database, plan.symbols.input_files)
        own = {name: sources.get(name, []) for name in tables}
        if not recalled or not recalled >= _alike(plan, self._latest, sources):
            self._tables, self._pool, self._sources = tables, database.pool if tables else None, own
        self._latest = own

    def forget(self, database: Database) -> None:
        """Let go of a run that is about to change."""
        if database.pool is self._pool:
            self._tables, self._pool, self._sources = {}, None, {}


def _alike(plan: Plan, before: Sources, now: Sources) -> set[str]:
    """The relations of `before` that depend on no fact that differs."""
    alike = set[str]()
    for stratum in plan.strata if before else ():
        if alike.issuperset(stratum.reads) and all(before.get(name) == now.get(name, []) for name in stratum.relations):
            alike.update(stratum.relations)
    return alike
