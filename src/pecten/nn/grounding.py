"""A program that is grounded once, for inputs whose facts are the same in every sample. It needs only NumPy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.samples import reached_from
from pecten.compiler.plan import Plan
from pecten.context.context import report
from pecten.engine.aggregates.operators import reads_tags
from pecten.engine.database import Database
from pecten.engine.run import Engine
from pecten.errors import LimitError
from pecten.graph.recording import FALSE
from pecten.knowledge.knowledge import Knowledge
from pecten.nn.outputs import Columns, Output, inferred, positions
from pecten.nn.weights import copy_checked, exclusive_groups
from pecten.provenance.base import ABSENT, Evaluation, Provenance
from pecten.runtime.jit import Array

# With pruned inputs, a larger grounding than this is slower to mask than the pruned facts are to ground afresh.
MASKED_DERIVATIONS = 30_000
UNDISCARDED_DERIVATIONS = 1 << 20  # Past this, a recursion is taken to end by discarding alone.


class Grounding:
    def __init__(
        self, knowledge: Knowledge, database: Database, blocks: dict[str, Array], outputs: Sequence[Output]
    ) -> None:
        self.provenance, self.inputs = database.provenance, database.recording.inputs
        self.mappings = {name: knowledge.mappings[name] for name in blocks}
        self.slices = [slice(variables[0], variables[-1] + 1) for variables in blocks.values()]
        self._groups = [exclusive_groups(mapping, self.provenance) for mapping in self.mappings.values()]
        self._constant = len(self.inputs) > sum(map(len, blocks.values()))
        self._layout: list[Columns] = []
        roots = []
        for output in outputs:
            columns, nodes, tuples = database.tables[output.relation].columns, database.nodes_of(output.relation), None
            if output.tuples is None:
                tuples, places = inferred(database, output.relation, columns)
                roots.append(nodes[np.argsort(places)])
            else:
                wanted = knowledge.mapped_block(output.relation, list(output.tuples), "output mapping", database.pool)
                roots.append(np.append(nodes, FALSE)[positions(columns, wanted.columns)])
            start = self._layout[-1].stop if self._layout else 0
            self._layout.append(Columns(start, start + len(roots[-1]), tuples))
        self._discards = knowledge.options.early_discard
        self.evaluator, self._possible = database.prepare(np.concatenate(roots))

    def weights(self, batches: Sequence[Array]) -> Array:
        """All the inputs' weights, given a batch for each mapped relation."""
        weights = np.empty((len(batches[0]), len(self.inputs)))
        if self._constant:
            weights[:] = self.inputs.weights
        for (name, mapping), groups, place, batch in zip(self.mappings.items(), self._groups, self.slices, batches):
            batch = batch if batch.ndim == 2 else batch.reshape(len(batch), len(mapping.tuples))
            copy_checked(name, mapping, groups, self.provenance, batch, weights, place.start)
            if mapping.prunes:
                weights[:, place][~mapping.retained(batch)] = ABSENT
        return weights

    def layout(self, evaluation: Evaluation) -> list[Columns]:
        """An inferred output keeps the columns that some sample derives and does not discard."""
        layout = self._layout.copy()
        for place, columns in enumerate(layout):
            if columns.tuples is not None:
                kept = evaluation.kept[:, columns.start : columns.stop] | (not self._discards)
                chosen = np.flatnonzero(kept.any(0) & self._possible[columns.start : columns.stop])
                layout[place] = replace(columns, tuples=[columns.tuples[i] for i in chosen.tolist()], chosen=chosen)
        return layout


def ground(
    knowledge: Knowledge, plan: Plan, provenance: Provenance, names: Sequence[str], outputs: Sequence[Output]
) -> Grounding | None:
    """None if the tuples depend on the weights, or on what pruning removes, so that each batch needs its own run."""
    pruned = any(knowledge.mappings[name].prunes for name in names)
    if provenance.takes_objects or any(output.by_sample for output in outputs) or not is_repeatable(plan):
        return None
    if pruned and not _maskable(knowledge, plan, provenance, names, outputs):
        return None
    pool, blocks = knowledge.pool.fork(), {}
    for name in names:
        mapping = knowledge.mappings[name]
        block = blocks[name] = knowledge.mapped_block(name, mapping.tuples, "input mapping", pool)
        block.weights, block.varying = np.full(len(block), 1 / (len(block) + 1)), np.ones(len(block), np.bool_)
        block.groups = mapping.groups()
    facts, options = [*knowledge.facts(plan, provenance, pool), *blocks.values()], knowledge.options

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
    report(database)
    return Grounding(knowledge, database, {name: database.variables[block] for name, block in blocks.items()}, outputs)


def is_repeatable(plan: Plan) -> bool:
    if plan.holds_tensors:
        return False
    return not any(
        plan.calls_users_code(each) or (each.aggregation and reads_tags(each.aggregation)) for each in plan.strata
    )


def _maskable(
    knowledge: Knowledge, plan: Plan, provenance: Provenance, names: Sequence[str], outputs: Sequence[Output]
) -> bool:
    """Whether treating a pruned fact as false gives the same result as leaving it out."""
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
        if implicit or stratum.creates_values or any(map(ir.is_always_certain, stratum.relations)):
            return False
        if stratum.recursive and not provenance.idempotent:
            return False
        if stratum.aggregation and (
            stratum.aggregation.operator == "disjunct" or stratum.aggregation.options.get("all")
        ):
            return False
    return True
