"""A context's runs. Facts that are added later, or to a clone, cost only what they change."""

from dataclasses import fields, replace

from pecten.engine import incremental
from pecten.engine.reuse import by_relation
from pecten.engine.run import Engine, Run
from pecten.knowledge.knowledge import Knowledge


def evaluated(engine: Engine, knowledge: Knowledge) -> Run:
    """A new run, with those certain relations of the engine's earlier runs whose facts are the same."""
    with engine.recollection.claimed() as free:
        sources = by_relation(knowledge.blocks)
        tables, earlier = engine.recollection.recall(engine.plan, sources) if free else ({}, None)
        pool, needed = (earlier or knowledge.pool).fork(), replace(knowledge, added=None) if tables else knowledge
        for block in knowledge.blocks if tables else ():
            if block.relation not in tables:
                needed = needed.with_block(block.moved(knowledge.pool, pool) if earlier else block)
        run = engine.evaluated(needed.facts(engine.plan, engine.provenance, pool), pool, settled=tables)
        if free:
            engine.recollection.remember(run.database, sources, tables.keys())
        return run


def updated(run: Run | None, before: Knowledge | None, now: Knowledge) -> bool:
    """Bring `run` from `before` to `now` in place, if they differ only by new facts. Returns whether it did."""
    if run is None or before is None or not incremental.can_add(run):
        return False
    if any(getattr(before, each.name) is not getattr(now, each.name) for each in fields(now) if each.name != "added"):
        return False
    blocks, link = [], now.added
    while link is not before.added:
        if link is None:
            return False
        block, link = link
        blocks.append(block)
    with run.engine.recollection.claimed() as free:
        if not free or incremental.reaches_shared(run, blocks):
            return False
        run.engine.recollection.forget(run.database)
        incremental.add_facts(run, blocks[::-1], now.pool)
    return True
