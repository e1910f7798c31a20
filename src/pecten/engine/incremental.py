"""Brings a finished run without tags up to date with new facts, at a cost that follows what they change.

New rows of an earlier stratum are joined like the new rows of a round. A stratum that negates or aggregates
something that has changed is evaluated afresh, and so is whatever reads it.
"""

from collections.abc import Sequence

from pecten.compiler import ir
from pecten.compiler.effects import ORDERED, VOLATILE, Effect
from pecten.compiler.passes.samples import reached_from
from pecten.compiler.passes.strata import Stratum
from pecten.engine.facts import FactBlock
from pecten.engine.fixpoint import Fixpoint
from pecten.engine.host import Host
from pecten.engine.plan.assembler import assemble
from pecten.engine.plan.planner import pipeline, semi_naive_pipelines
from pecten.engine.plan.steps import Insert, Pipeline
from pecten.engine.run import Run
from pecten.engine.storage import hashing as h
from pecten.engine.vm import bytecode as b
from pecten.provenance.base import Tracking
from pecten.runtime.progress import Progress
from pecten.values.pool import Pool


def can_add(run: Run) -> bool:
    """Whether adding gives what a fresh run would. Draws, limits and the numbers of entities depend on the order."""
    plan, options = run.plan, run.database.options
    if run.provenance.tracking is not Tracking.NOTHING or options.iteration_limit is not None or plan.goal:
        return False
    return not run.engine.effects.anywhere & (ORDERED | VOLATILE | Effect.FILES | Effect.FEEDBACK)


def reaches_shared(run: Run, blocks: Sequence[FactBlock]) -> bool:
    return any(run.tables[name].shared for name in reached_from(run.plan, {block.relation for block in blocks}))


def add_facts(run: Run, blocks: Sequence[FactBlock], pool: Pool) -> None:
    """`pool` holds the values of `blocks`. If this raises, the run is left as it was."""
    tables, given = dict(run.tables), {name: own.copy() for name, own in run.blocks.items()}
    sizes = {name: len(table) for name, table in tables.items()}
    new = [block.moved(pool, run.database.pool) for block in blocks if block.relation in tables]
    run.host = Host(run.database)
    try:
        for block in new:
            run.blocks[run.plan.fact_table(block.relation)].append(block)
        with Progress("Evaluating") as progress:
            _update(run, new, sizes, progress)
    except BaseException:
        run.tables.update(tables)
        run.blocks.clear()
        run.blocks.update(given)
        for name, table in tables.items():
            table.truncate(sizes[name])
        raise
    finally:
        run.database.budget.end()
        for table in run.tables.values():
            table.publish()


def _update(run: Run, blocks: list[FactBlock], sizes: dict[str, int], progress: Progress) -> None:
    grown, redone = set[str](), set[str]()
    for stratum in run.plan.strata:
        own = [block for block in blocks if run.plan.fact_table(block.relation) in stratum.relations]
        if not redone.isdisjoint(stratum.reads) or not grown.isdisjoint(_needed_whole(stratum)):
            run.evaluate_stratum(stratum, progress)
            redone.update(stratum.relations)
        elif own or not grown.isdisjoint(stratum.reads):
            _extend(run, stratum, own, grown, progress)
            for name in stratum.relations:
                run.tables[name].publish()
                run.tables[name].header[h.OLD] = sizes[name]
            grown.update(name for name in stratum.relations if len(run.tables[name]) > sizes[name])


def _needed_whole(stratum: Stratum) -> list[str]:
    negations = (each.atom for clause in stratum.clauses for each in clause.body if isinstance(each, ir.Not))
    return (
        stratum.reads if stratum.aggregation else [atom.relation for atom in negations if isinstance(atom, ir.FlatAtom)]
    )


def _extend(run: Run, stratum: Stratum, blocks: list[FactBlock], grown: set[str], progress: Progress) -> None:
    run.database.budget.start(stratum)
    statistics, endless = run.statistics(stratum), stratum in run.engine.endless
    for block in blocks:
        run.tables[run.plan.fact_table(block.relation)].add(block.columns)
    once = [
        Pipeline(clause, pipeline(statistics, clause, {atom: b.NEW_ROWS}))
        for clause in stratum.clauses
        for atom in clause.body
        if isinstance(atom, ir.FlatAtom) and atom.relation in grown
    ]
    repeated = semi_naive_pipelines(statistics)[1] if stratum.recursive else []
    for _, steps in once:
        assert isinstance(steps[-1], Insert)
        steps[-1].distinct = False  # The table has rows already.
    if once or repeated:
        routine = assemble(run.plan, stratum, once, repeated, run.engine.in_any_order)
        Fixpoint(run.database, run.host, stratum, routine, endless).run(progress)
