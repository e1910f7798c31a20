"""The strata that are the same in every batch, which are evaluated once and then begin each batch's run."""

from collections.abc import Collection, Sequence
from copy import deepcopy

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.engine.aggregates.operators import reads_tags
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.engine.reuse import follows_from
from pecten.engine.run import Engine, Run
from pecten.graph.recording import TRUE, Recording
from pecten.runtime.progress import Progress
from pecten.values.pool import Pool


class Prefix:
    """A run that has got as far as `facts` allow. Its tables gain indexes, so it serves one run at a time."""

    def __init__(self, run: Run, facts: Sequence[FactBlock]) -> None:
        self._run, self._facts = run, facts
        self.rows = sum(map(len, run.tables.values()))
        self.inputs = len(run.database.recording.inputs) if run.sources else 0
        self.derivations = len(run.database.recording.derivations) if run.sources else 0

    @classmethod
    def empty(cls, engine: Engine, pool: Pool) -> "Prefix":
        return cls(Run(engine, Database(engine.plan, engine.provenance, engine.options, pool, 1), ()), ())

    def new_pool(self) -> Pool:
        return self._run.database.pool.fork()

    def extended(self, facts: Sequence[FactBlock], samples: int, changing: Collection[str]) -> "Prefix":
        """With each further stratum that neither a `changing` relation nor the value of a tag has a say in."""
        run = self._resumed(facts, self.new_pool(), samples)
        with Progress("Evaluating") as progress:
            for stratum in run.plan.strata:
                if stratum.relations[0] not in run.tables and _is_steady(run, stratum, changing):
                    run.evaluate_stratum(stratum, progress)
                    if run.database.read_weights:
                        return self.extended(facts, samples, {*changing, *stratum.relations})
        return Prefix(run, facts)

    def finished(self, facts: Sequence[FactBlock], pool: Pool, samples: int) -> Database:
        """The whole run. `facts` must begin with those of this prefix, except that tensors may have other values."""
        run = self._resumed(facts, pool, samples)
        run.finish()
        return run.database

    def _resumed(self, facts: Sequence[FactBlock], pool: Pool, samples: int) -> Run:
        earlier, engine = self._run.database, self._run.engine
        database = Database(engine.plan, engine.provenance, engine.options, pool, samples)
        database.tables.update(earlier.tables)
        database.unfinished += earlier.unfinished
        database.failures.update(earlier.failures)
        database.warnings.update(earlier.warnings)
        if earlier.drew:
            database.random, database.drew = deepcopy(earlier.random), True
        if self._run.sources:
            _copy(earlier.recording, database.recording)
            for name in self._run.sources:
                earlier.tables[name].forget_negations()
            for old, new in zip(self._facts, facts):
                if old in earlier.variables:
                    database.variables[new] = earlier.variables[old]
                    _reweigh(database, new)
        run = Run(engine, database, facts)
        run.sources.update(self._run.sources)
        run.plain_inputs.update(self._run.plain_inputs)
        return run


def _is_steady(run: Run, stratum: Stratum, changing: Collection[str]) -> bool:
    if not follows_from(run.plan, stratum, run.tables, changing):
        return False
    if stratum.aggregation:
        return not (reads_tags(stratum.aggregation) and run.is_tagged(stratum.aggregation.rows))
    # The strata of one disjunctive head share its choices, which only the run that made them knows.
    chooses = any(isinstance(literal, ir.Choice) for clause in stratum.clauses for literal in clause.body)
    return not (chooses and run.provenance.exclusive)


def _copy(source: Recording, target: Recording) -> None:
    target.nodes(len(source.kinds) - TRUE - 1, source.kinds[TRUE + 1 :])
    target.derive(*source.derivations.T)
    target.inputs.add(source.inputs.weights, source.inputs.label, free=source.inputs.free)
    target.inputs.groups[:] = source.inputs.groups
    target.inputs.objects.update(source.inputs.objects)


def _reweigh(database: Database, block: FactBlock) -> None:
    if block.varying is not None and block.weights is not None:
        variables, weights, provenance = (
            database.variables[block],
            database.recording.inputs.weights,
            database.provenance,
        )
        if block.varying.all():
            block.weights.clip(provenance.lowest, provenance.highest, weights[variables[0] : variables[-1] + 1])
        else:
            weights[variables[block.varying]] = block.weights[block.varying].clip(provenance.lowest, provenance.highest)
