"""A context's latest run, kept so that facts which are added later cost only what they change."""

from dataclasses import fields

from pecten.context.knowledge import Knowledge
from pecten.engine import incremental
from pecten.engine.run import Run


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
    incremental.add_facts(run, blocks[::-1], now.pool)
    return True
