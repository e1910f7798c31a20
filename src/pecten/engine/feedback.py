"""Demand that depends on a negation or an aggregate of the relation that it demands.

The plan collects it in tables of its own. The run gives those rows to the demand tables as facts, and evaluates again
whatever they reach, until none is new.
"""

from pecten.compiler.passes.samples import reached_from
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import Table
from pecten.runtime.jit import processor_clock


class Feedback:
    """That of one run."""

    def __init__(self, database: Database) -> None:
        self._database, plan = database, database.plan
        # The lowest relation comes first. What is asked of the others may be wrong until that one is complete.
        self._demands = [name for stratum in plan.strata for name in stratum.relations if name in plan.feedback]
        self._served = {name: Table(len(plan.kinds[name])) for name in self._demands}
        self._started = processor_clock()

    def is_due(self) -> bool:
        """Whether all the tables that feed back have been evaluated."""
        return all(self._database.plan.feedback[name] in self._database.tables for name in self._demands)

    def next_block(self) -> tuple[FactBlock, set[str]] | None:
        """Demand that is new, and the relations that it makes stale."""
        database, plan = self._database, self._database.plan
        for name, served in self._served.items():
            before = len(served)
            served.add(database.tables[plan.feedback[name]].columns)
            if len(served) == before:
                continue
            if processor_clock() - self._started > database.options.limits.growth_seconds:
                raise database.budget.endless_error("growth_seconds")
            columns, keyed = served.columns[:, before:].copy(), int(name in plan.keyed)
            block = FactBlock(name, plan.kinds[name][keyed:], columns[keyed:], samples=columns[0] if keyed else None)
            return block, reached_from(plan, [name])
        return None
