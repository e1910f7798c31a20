"""The one relational run that serves a whole batch, with the sample as the first column of what an input reaches."""

import threading
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pecten.compiler.effects import VOLATILE
from pecten.compiler.passes.samples import keyed_by_sample, reached_from
from pecten.compiler.plan import Plan
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.run import Engine
from pecten.engine.snapshot import Snapshot
from pecten.knowledge.knowledge import Knowledge, refreshed
from pecten.provenance.base import Draws, Provenance
from pecten.values.pool import Pool

KEPT_SNAPSHOTS = 4  # That of all batches, and those of the latest batch sizes.


class Start(NamedTuple):
    """Where a batch's run begins. The batch's other facts must be read into `pool`."""

    snapshot: Snapshot
    facts: list[FactBlock]
    pool: Pool
    samples: int


class BatchRunner:
    """What is the same from batch to batch is evaluated once: the context's facts, and all that follows from them.

    The facts of `inputs` differ by sample, and those of `common` only by batch. `pool` extends the context's.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        plan: Plan,
        provenance: Provenance,
        pool: Pool,
        inputs: Collection[str],
        common: Collection[str] = (),
    ) -> None:
        self._provenance, self._plan, self._pool, self._inputs = provenance, plan, pool, {*inputs, *common}
        self._stored = knowledge.facts(plan, provenance, pool)
        self._engine = Engine(keyed_by_sample(plan, inputs), provenance, knowledge.options)
        self._snapshots: dict[tuple[Any, ...], Snapshot] = {}
        self.common_rows = 0  # In the snapshot of all batches.
        self._lock = threading.RLock()  # A snapshot serves one run at a time.

    def start(self, samples: int, steady: Sequence[FactBlock] = ()) -> Start:
        """The facts in `steady` differ only in weight between batches of one size."""
        facts = [refreshed(block, self._provenance) for block in self._stored]
        facts += [block for block in steady if block.samples is None]
        keyed, names = [block for block in steady if block.samples is not None], [block.relation for block in steady]
        with self._lock:
            snapshot = self._extended(None, facts, None, names)
            self.common_rows = snapshot.rows
            if keyed:
                snapshot = self._extended(snapshot, facts + keyed, samples, names)
            return Start(snapshot, facts + keyed, snapshot.pool.fork(), samples)

    def finish(self, start: Start, others: Sequence[FactBlock], draws: Draws | None = None) -> Database:
        """Any thread may call this."""
        with self._lock:
            facts = [*start.facts, *others]
            return self._engine.start(facts, start.pool, start.samples, start.snapshot, draws).finish()

    def _extended(
        self, earlier: Snapshot | None, facts: list[FactBlock], samples: int | None, steady: list[str]
    ) -> Snapshot:
        """With all that follows from `facts` in a batch of `samples`, or in one of any size."""
        key = (samples, *steady)
        snapshot = self._snapshots.pop(key, None)
        if snapshot is None:
            changing = reached_from(self._plan, self._inputs.difference(steady))
            if samples is None:
                changing |= self._engine.plan.keyed
            run = self._engine.start(facts, (earlier.pool if earlier else self._pool).fork(), samples or 0, earlier)
            run.advance(changing, VOLATILE)
            snapshot = run.snapshot(VOLATILE)
            if len(self._snapshots) == KEPT_SNAPSHOTS:
                del self._snapshots[next(iter(self._snapshots))]
        self._snapshots[key] = snapshot
        return snapshot
