"""Grounding a program once, for inputs whose facts are the same in every sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pecten.batch.grounded import Feed, Grounded
from pecten.batch.layout import Wanted, layout_for_every_sample
from pecten.batch.mapped import MappedInput
from pecten.batch.outputs import Output
from pecten.compiler import ir
from pecten.compiler.effects import VOLATILE, Effect, Effects
from pecten.compiler.passes.samples import reached_from
from pecten.compiler.plan import Plan
from pecten.engine.database import Database
from pecten.engine.run import Engine
from pecten.errors import LimitError
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Provenance

# With pruned inputs, a larger graph than this is slower to mask than the pruned facts are to ground afresh.
MASKED_DERIVATIONS = 30_000
UNDISCARDED_DERIVATIONS = 1 << 20  # Past this, a recursion is taken to end by discarding alone.


def is_repeatable(plan: Plan) -> bool:
    """Whether the same facts give the same tuples, whatever their weights are."""
    return not Effects(plan).anywhere & (VOLATILE | Effect.READS_TAGS)


def ground_once(
    knowledge: Knowledge, plan: Plan, provenance: Provenance, names: Sequence[str], outputs: Sequence[Output]
) -> Grounded | None:
    """None if the tuples depend on the weights, or on what pruning removes, so that each batch needs its own run."""
    pruned = any(knowledge.mappings[name].prunes for name in names)
    if provenance.takes_objects or any(output.by_sample for output in outputs) or not is_repeatable(plan):
        return None
    if pruned and not _can_be_masked(knowledge, plan, provenance, names, outputs):
        return None
    pool, options = knowledge.pool.fork(), knowledge.options
    inputs = [MappedInput(knowledge, name, provenance, pool) for name in names]
    blocks = [mapped.stand_in() for mapped in inputs]
    facts = [*knowledge.facts(plan, provenance, pool), *blocks]

    def attempt(discards: bool, most: float | None) -> Database | None:
        limits = replace(options.limits, derivations=min(most or np.inf, options.limits.derivations))
        try:
            return Engine(plan, provenance, replace(options, early_discard=discards, limits=limits)).run(facts, pool)
        except LimitError:
            if most:
                return None
            raise

    database = attempt(options.early_discard, MASKED_DERIVATIONS if pruned else None)
    if database and database.read_weights and not (pruned or provenance.exclusive):
        # A long product of the weights that stand in underflows, which need not be what ended the recursion.
        database = attempt(False, UNDISCARDED_DERIVATIONS)
    if database is None or database.read_weights:
        return None
    database.options = options  # Results are discarded as the user asked, even if the run discarded nothing.
    database.report()
    layout = layout_for_every_sample(database, [Wanted.of(knowledge, output, pool) for output in outputs])
    feeds = [Feed(len(block), database.variables[block], mapped=mapped) for block, mapped in zip(blocks, inputs)]
    return Grounded(database, layout, feeds, reusable=True)


def _can_be_masked(
    knowledge: Knowledge, plan: Plan, provenance: Provenance, names: Sequence[str], outputs: Sequence[Output]
) -> bool:
    """Whether the layer can keep its graph and treat the pruned facts as false.

    It cannot if dropping one would remove a tuple that something counts.
    """
    infers = any(output.tuples is None for output in outputs)
    if knowledge.options.iteration_limit is not None or plan.goal or not provenance.probabilistic:
        return False
    if infers and not (provenance.exclusive and knowledge.options.early_discard):
        return False
    reached = reached_from(plan, names)
    for stratum in plan.strata:
        if reached.isdisjoint(stratum.relations):
            continue
        implicit = stratum.aggregation and stratum.aggregation.keys and not stratum.aggregation.explicit
        if implicit or stratum.creates_values or any(map(_shows_existence, stratum.relations)):
            return False
        if stratum.recursive and not provenance.idempotent:
            return False
        if stratum.aggregation and (
            stratum.aggregation.operator == "disjunct" or stratum.aggregation.options.get("all")
        ):
            return False
    return True


def _shows_existence(relation: str) -> bool:
    """Declared demand and entities show that a fact was there, whatever its tag. Automatic demand shows nothing."""
    return ir.is_always_certain(relation) and not relation.startswith(ir.asked_table(""))
