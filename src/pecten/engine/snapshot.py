"""Finished strata, with their part of the graph, from which later runs go on."""

from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pecten.compiler.effects import Effect, Effects
from pecten.compiler.passes.strata import Stratum
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import Table
from pecten.errors import Diagnostic, Span
from pecten.graph.recording import Recording
from pecten.provenance.base import Tracking
from pecten.runtime.jit import Array
from pecten.values.pool import Pool

Blocks = Mapping[str, Sequence[FactBlock]]  # By relation.


class StratumReport(NamedTuple):
    """What a run has to say beside its tuples. A run that reuses a stratum says it again."""

    failures: Counter[Span]
    warnings: dict[Span, Diagnostic]
    unfinished: list[str]
    read_weights: bool

    @classmethod
    def so_far(cls, database: Database) -> "StratumReport":
        if not (database.failures or database.warnings or database.unfinished or database.read_weights):
            return _NOTHING
        return cls(database.failures.copy(), dict(database.warnings), [*database.unfinished], database.read_weights)

    def since(self, earlier: "StratumReport") -> "StratumReport | None":
        """None if nothing is new. `read_weights` stays as it is."""
        if self is _NOTHING:
            return None
        warnings = {span: each for span, each in self.warnings.items() if span not in earlier.warnings}
        unfinished = self.unfinished[len(earlier.unfinished) :]
        report = StratumReport(self.failures - earlier.failures, warnings, unfinished, self.read_weights)
        return report if any(report) else None

    def withdraw(self, database: Database) -> None:
        """Take back what a stratum said, before it is evaluated again."""
        database.failures -= self.failures
        database.warnings = {span: each for span, each in database.warnings.items() if span not in self.warnings}
        database.unfinished = [name for name in database.unfinished if name not in self.unfinished]


_NOTHING = StratumReport(Counter(), {}, [], False)


def is_reusable(stratum: Stratum, effects: Effects, hazards: Effect, database: Database, kept: Container[str]) -> bool:
    """Whether a stratum reads only `kept` relations, and has none of the `hazards` that matter under its provenance."""
    if not all(name in kept for name in stratum.reads):
        return False
    found = effects.of(stratum)
    if not found:
        return True
    if database.provenance.tracking is not Tracking.NOTHING:
        hazards |= Effect.CHOICES
    if stratum.aggregation and database.tables[stratum.aggregation.rows].tagged:
        hazards |= Effect.READS_TAGS
    return not found & (hazards | Effect.FEEDBACK)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Its tables gain indexes as they are read, so it serves one run at a time.

    Such a run must have the same facts for these relations, in the same blocks, except that tensor tags may have
    other values. Its pool must be a fork of `pool`.
    """

    tables: dict[str, Table]
    pool: Pool
    recording: Recording | None  # None if no table has tags.
    variables: dict[str, list[Array | None]]  # For each block of a relation, the input variables of its facts.
    sources: dict[str, frozenset[object]]
    plain_inputs: frozenset[str]
    reports: dict[Stratum, StratumReport]

    @classmethod
    def of(
        cls,
        database: Database,
        tables: dict[str, Table],
        blocks: Blocks,
        sources: dict[str, frozenset[object]],
        plain_inputs: Collection[str],
        reports: dict[Stratum, StratumReport],
    ) -> "Snapshot":
        variables = {name: [database.variables.get(block) for block in blocks.get(name, ())] for name in sources}
        recording = database.recording if sources else None
        return cls(tables, database.pool, recording, variables, sources, frozenset(plain_inputs), reports).only(tables)

    def only(self, names: Collection[str]) -> "Snapshot":
        """With just these relations, which must include all that they read."""
        sources = {name: each for name, each in self.sources.items() if name in names}
        return replace(
            self,
            tables={name: self.tables[name] for name in names},
            recording=self.recording if sources else None,
            variables={name: self.variables[name] for name in sources},
            sources=sources,
            plain_inputs=self.plain_inputs.intersection(names),
            reports={stratum: each for stratum, each in self.reports.items() if stratum.relations[0] in names},
        )

    @property
    def rows(self) -> int:
        return sum(map(len, self.tables.values()))

    def restore(self, database: Database, blocks: Blocks, places: Mapping[Stratum, int]) -> None:
        """Begin a new run's `database` with these strata. `blocks` are that run's facts."""
        database.tables.update(self.tables)
        database.reused = self.tables.keys()
        for report in self.reports.values():
            database.failures.update(report.failures)
            database.warnings.update(report.warnings)
            database.unfinished += report.unfinished
        if self.recording is None:
            return
        strata = {place for each, place in places.items() if each.relations[0] in self.tables}
        database.recording = Recording(self.recording, strata)
        for name, by_block in self.variables.items():
            self.tables[name].forget_negations()
            for block, variables in zip(blocks.get(name, ()), by_block):
                if variables is not None:
                    database.variables[block] = variables
                    _reweigh(database, block, variables)


def _reweigh(database: Database, block: FactBlock, variables: Array) -> None:
    if block.varying is None or block.weights is None or not block.varying.any():
        return
    chosen = slice(None) if block.varying.all() else block.varying
    weights = block.weights[chosen].clip(database.provenance.lowest, database.provenance.highest)
    database.recording.inputs.reweigh(variables[chosen], weights)
