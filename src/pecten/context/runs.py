"""A context's runs. Facts that are added later, or to a clone, cost only what they change."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace

from pecten.compiler.effects import POOLED, VOLATILE, Effect
from pecten.engine import incremental
from pecten.engine.facts import FactBlock, by_table
from pecten.engine.run import Engine, Run
from pecten.engine.snapshot import Blocks, Snapshot
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Tracking


class Runner:
    """An engine, with the snapshot that its runs hand on. A context shares it with its clones.

    A table that two runs hold is `shared`, and neither may add to it.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # Under `proofs` a tag holds the numbers of facts, and a run that began with other inputs would shift those.
        self._keeps = not engine.effects.anywhere & POOLED and engine.provenance.tracking is not Tracking.FACTS
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._facts: Blocks = {}  # What Python gave the snapshot's relations.
        self._latest_facts: Blocks = {}  # The same for the latest run, which may not be the snapshot's.

    @contextmanager
    def _claimed(self) -> Iterator[bool]:
        """Whether this thread may use the snapshot. It never waits."""
        free = self._lock.acquire(blocking=False)
        try:
            yield free
        finally:
            if free:
                self._lock.release()

    def run(self, knowledge: Knowledge) -> Run:
        """A new run, which begins with those strata of the snapshot whose facts are the same."""
        with self._claimed() as free:
            facts = by_table(knowledge.blocks, self.engine.plan)
            same = self._unchanged(self._facts, facts) if free else set()
            run = self._resume(knowledge, self._snapshot.only(same) if self._snapshot and same else None)
            run.finish()
            if free and self._keeps:
                self._remember(run, facts, same)
            return run

    def _resume(self, knowledge: Knowledge, snapshot: Snapshot | None) -> Run:
        plan, pool = self.engine.plan, knowledge.pool.fork()
        if snapshot is not None:
            for table in snapshot.tables.values():
                table.shared = True
            if any(kind.interned for name in snapshot.tables for kind in plan.kinds[name]):
                pool, given = snapshot.pool.fork(), knowledge
                knowledge = replace(given, added=None)
                for block in given.blocks:
                    is_read = block.relation in plan.kinds and plan.fact_table(block.relation) not in snapshot.tables
                    knowledge = knowledge.with_block(block.moved(given.pool, pool) if is_read else block)
        return self.engine.start(knowledge.facts(plan, self.engine.provenance, pool), pool, snapshot=snapshot)

    def _remember(self, run: Run, facts: Blocks, reused: set[str]) -> None:
        """Keep this run instead, if it reused nothing, or if it computed again what the one before it had."""
        snapshot = run.snapshot(VOLATILE | Effect.FILES)
        own = {name: facts.get(name, []) for name in snapshot.tables}
        if not reused or not reused >= self._unchanged(self._latest_facts, facts):
            self._snapshot, self._facts = snapshot, own
        self._latest_facts = own

    def _unchanged(self, before: Blocks, now: Blocks) -> set[str]:
        """The relations of `before` that depend on no fact that differs."""
        same = set[str]()
        for stratum in self.engine.plan.strata if before else ():
            has_same_facts = all(before.get(name) == now.get(name, []) for name in stratum.relations)
            if has_same_facts and same.issuperset(stratum.reads):
                same.update(stratum.relations)
        return same

    def update(self, run: Run, before: Knowledge, now: Knowledge) -> bool:
        """Bring `run` from `before` to `now` in place, if they differ only by new facts. Returns whether it did."""
        blocks = _added_blocks(before, now)
        if blocks is None or run.engine is not self.engine or not incremental.can_add(run):
            return False
        with self._claimed() as free:
            if not free or incremental.reaches_shared(run, blocks):
                return False
            if self._snapshot and self._snapshot.pool is run.database.pool:  # Its tables are about to change.
                self._snapshot, self._facts = None, {}
            incremental.add_facts(run, blocks, now.pool)
        return True


def _added_blocks(before: Knowledge, now: Knowledge) -> list[FactBlock] | None:
    """None if the two differ by more than that."""
    if any(getattr(before, each.name) is not getattr(now, each.name) for each in fields(now) if each.name != "added"):
        return None
    blocks, link = [], now.added
    while link is not before.added:
        if link is None:
            return None
        block, link = link
        blocks.append(block)
    return blocks[::-1]
