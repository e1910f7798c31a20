"""Brings a finished run without tags up to date with new facts, at a cost that follows what they change.

New rows of an earlier stratum are joined like the new rows of a round. A stratum that negates or aggregates
something that has changed is evaluated afresh, and so is whatever reads it.
"""

from collections.abc import Sequence

from pecten.compiler import ir
from pecten.compiler.passes.samples import reached_from
from pecten.compiler.passes.strata import Stratum
from pecten.engine.aggregates.operators import draws
from pecten.engine.facts import FactBlock
from pecten.engine.fixpoint import Fixpoint
from pecten.engine.host import Host
from pecten.engine.plan.assembler import assemble
from pecten.engine.plan.planner import pipeline
from pecten.engine.plan.steps import Insert, Scratch, Store
from pecten.engine.run import Run
from pecten.engine.sifting import add_few, stand_ins
from pecten.engine.storage import hashing as h
from pecten.engine.storage.table import Table
from pecten.engine.vm import bytecode as b
from pecten.provenance.base import Tracking
from pecten.runtime.progress import Progress
from pecten.values.pool import Pool


def can_add(run: Run) -> bool:
    """Whether adding gives what a fresh run would. Draws, limits and the numbers of entities depend on the order."""
    plan, options = run.plan, run.database.options
    if run.provenance.tracking is not Tracking.NOTHING or options.iteration_limit is not None or plan.goal:
        return False
    drawn = any(draws(stratum.aggregation) for stratum in plan.strata)
    return not drawn and not plan.symbols.constructors and not plan.holds_tensors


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
            run.blocks[block.relation].append(block)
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
        own = [block for block in blocks if block.relation in stratum.relations]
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
    return stratum.reads if stratum.aggregation else [atom.relation for atom in negations if isinstance(atom, ir.Atom)]


def _extend(run: Run, stratum: Stratum, blocks: list[FactBlock], grown: set[str], progress: Progress) -> None:
    endless = run.enter(stratum)
    for block in blocks:
        add_few(run.tables[block.relation], block.columns)
    once = [
        (clause, pipeline(run, clause, {atom: b.NEW_ROWS}))
        for clause in stratum.clauses
        for atom in clause.body
        if isinstance(atom, ir.Atom) and atom.relation in grown
    ]
    repeated = run.pipelines(stratum)[1] if stratum.recursive else []
    head = run.tables[stratum.relations[0]]
    derived, tables = Scratch(head.arity, False), dict[Store, Table]()
    for _, steps in once:
        tables |= stand_ins(steps, run.tables)
        assert isinstance(steps[-1], Insert)
        # A table that has not needed hashing so far may be spared it again.
        steps[-1].store, steps[-1].distinct = steps[-1].store if repeated or head.slots is not None else derived, False
    if once or repeated:
        routine = assemble(run.plan, stratum, once, repeated, run.engine.in_any_order)
        fixpoint = Fixpoint(run.database, run.host, stratum, routine, endless, tables)
        fixpoint.run(progress)
        if derived in fixpoint.stores:
            add_few(head, fixpoint.stores[derived].columns)
