"""One forward pass of a layer, by either of its two routes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from pecten.context import autograd
from pecten.context.batches import BatchRunner, likeliest
from pecten.context.context import report
from pecten.context.knowledge import Knowledge
from pecten.context.relation import with_ids
from pecten.engine.database import Database
from pecten.engine.facts import ROUNDING, FactBlock, bad_tag
from pecten.engine.table import distinct
from pecten.nn.grounding import Grounding, ground
from pecten.nn.outputs import Columns, Output, inferred, positions
from pecten.nn.weights import copy_checked, exclusive_groups
from pecten.provenance.base import Evaluation, Provenance
from pecten.provenance.objects import ObjectProvenance
from pecten.provenance.recording import Inputs
from pecten.runtime.jit import Array
from pecten.values.pool import Pool


class Result(NamedTuple):
    values: Any  # A tensor [samples, columns], or an array of objects for a custom provenance.
    layout: list[Columns]
    proofs: list[list[Any]] | None
    method: str | None = None


class _Source(NamedTuple):
    """Fact `facts[i]` of the block has its weight from element `elements[i]` of the flattened tensor."""

    block: FactBlock
    tensor: torch.Tensor
    facts: Array
    elements: Array


class Step:
    """A forward pass for one program, provenance, set of input relations and list of outputs."""

    def __init__(
        self, knowledge: Knowledge, provenance: Provenance, names: Sequence[str], outputs: Sequence[Output]
    ) -> None:
        self.knowledge, self.provenance, self.names, self.outputs = knowledge, provenance.for_training(), names, outputs
        self.plan = knowledge.plan([*(name for output in outputs for name in output.relations), *names], names)
        self._mapped: dict[str, FactBlock] = {}

    @cached_property
    def grounding(self) -> Grounding | None:
        return ground(self.knowledge, self.plan, self.provenance, self.names, self.outputs)

    @cached_property
    def runner(self) -> BatchRunner:
        return BatchRunner(self.knowledge, self.plan, self.provenance, self.names)

    def on_grounding(self, grounding: Grounding, tensors: list[torch.Tensor], log: bool) -> Result:
        sizes = [place.stop - place.start for place in grounding.slices]
        weights = grounding.weights(
            [autograd.as_array(each).reshape(len(each), size) for each, size in zip(tensors, sizes)]
        )
        model, learnt = autograd.result_model(tensors), list[int]()
        if grounding.inputs.objects:
            learnt, tags = autograd.tensor_tags(grounding.inputs.objects)
            weights[:, learnt] = self._checked_tags(autograd.as_array(tags[0]), learnt, grounding.inputs)
            tensors = tensors + tags

        def split(gradients: Array) -> list[Array]:
            return [gradients[:, place] for place in grounding.slices] + (
                [gradients[:, learnt].sum(0)] if learnt else []
            )

        evaluation = grounding.evaluator(weights, autograd.wants_gradient(tensors), log)
        proofs = evaluation.proofs and [[with_ids(each, grounding.inputs) for each in row] for row in evaluation.proofs]
        values = autograd.attach(evaluation, tensors, split, model)
        return Result(values, grounding.layout(evaluation), proofs, evaluation.method)

    def _checked_tags(self, values: Array, variables: list[int], inputs: Inputs) -> Array:
        most = 1.0 if self.provenance.probabilistic else np.inf
        fine = (values >= -ROUNDING) & (values <= most + ROUNDING)
        if not fine.all():
            raise bad_tag(
                f"the tag of {inputs.label(variables[fine.argmin()]).text}", values[fine.argmin()], self.provenance
            )
        return values.clip(0, most)

    def on_batch(self, inputs: Mapping[str, Any], disjunctions: Mapping[str, Any], samples: int, log: bool) -> Result:
        blocks, sources = [], list[_Source]()
        with self.runner.lock:
            pool = self.runner.new_pool()
            for name, given in inputs.items():
                if isinstance(given, torch.Tensor):
                    blocks.append(self._tensor_block(name, given, pool, sources))
                else:
                    blocks.append(self._list_block(name, given, disjunctions.get(name), pool, sources))
            database = self.runner.run(blocks, pool, samples)
        report(database)
        learnt, tags = (
            ([], []) if self.provenance.takes_objects else autograd.tensor_tags(database.recording.inputs.objects)
        )
        tensors = [source.tensor for source in sources] + tags
        evaluation, layout = self._evaluate(database, autograd.wants_gradient(tensors), log)
        if self.provenance.takes_objects:
            return Result(evaluation.values, layout, None)
        places = [
            (source.tensor.numel(), source.elements, database.variables[source.block][source.facts])
            for source in sources
        ]

        def split(gradients: Array) -> list[Array]:
            shares = [np.bincount(elements, gradients[0, variables], size) for size, elements, variables in places]
            return shares + ([gradients[0, learnt]] if learnt else [])

        values = autograd.attach(evaluation, tensors, split, autograd.result_model(tensors))
        return Result(values, layout, evaluation.proofs, evaluation.method)

    def _tensor_block(self, name: str, tensor: torch.Tensor, pool: Pool, sources: list[_Source]) -> FactBlock:
        mapping = self.knowledge.mappings[name]
        mapped = self._mapped.get(name) or self.knowledge.mapped_block(name, mapping.tuples, "input mapping", pool)
        if not any(kind.interned for kind in mapped.kinds):
            self._mapped[name] = mapped
        given, groups = (
            autograd.as_array(tensor).reshape(len(tensor), len(mapped)),
            exclusive_groups(mapping, self.provenance),
        )
        weights = np.array(given, np.float64)
        if not self.provenance.takes_objects:
            copy_checked(name, mapping, groups, self.provenance, given, weights, 0)
        elements = np.flatnonzero(mapping.retained(given))
        samples, entries = np.divmod(elements, len(mapped))
        block = FactBlock(name, mapped.kinds, mapped.columns[:, entries], weights.ravel()[elements], samples=samples)
        block.varying, block.groups = (
            np.ones(len(block), np.bool_),
            samples * len(mapped) + groups[entries] if len(groups) else None,
        )
        if self.provenance.takes_objects:
            block.objects = tensor.flatten()[elements].unbind()
        elif len(block):
            sources.append(_Source(block, tensor, np.arange(len(block)), elements))
        return block

    def _list_block(self, name: str, lists: Any, disjunctions: Any, pool: Pool, sources: list[_Source]) -> FactBlock:
        block, tensor = self.runner.read_lists(name, lists, disjunctions, pool)
        elements = None if block.varying is None else np.cumsum(block.varying) - 1
        if name in self.knowledge.retained and block.weights is not None:
            block, chosen = likeliest(block, self.knowledge.retained[name])
            elements = None if elements is None else elements[chosen]
        if block.varying is not None and elements is not None:
            block.objects = None  # Their gradient goes through the stacked tensor.
            if block.varying.any():
                sources.append(_Source(block, tensor, np.flatnonzero(block.varying), elements[block.varying]))
        return block

    def _evaluate(self, database: Database, gradient: bool, log: bool) -> tuple[Evaluation, list[Columns]]:
        """The tags of all outputs as a dense [samples, columns]."""
        found = [self._rows(database, output) for output in self.outputs]
        all_samples, all_nodes = (np.concatenate([rows[part] for rows in found]) for part in (0, 2))
        sparse = database.answer(all_nodes, gradient, log, all_samples)
        layout, roots, rows, columns = list[Columns](), [], [], []
        first = width = 0
        for output, (samples, tuples, nodes, wanted) in zip(self.outputs, found):
            chosen, listed = np.arange(len(nodes)), None
            if wanted is None:
                chosen = np.flatnonzero(sparse.kept[0, first : first + len(nodes)])
                listed, tuples = inferred(database, output.relation, tuples[:, chosen])
            layout.append(Columns(width, width + len(output.tuples or listed or ()), listed))
            if wanted is not None and len(wanted) > wanted.max(initial=-1) + 1:
                layout[-1].chosen = wanted  # The mapping names a tuple twice.
            roots.append(first + chosen)
            rows.append(samples[chosen])
            columns.append(width + tuples)
            first, width = first + len(nodes), layout[-1].stop
        root, cell = np.concatenate(roots), (np.concatenate(rows), np.concatenate(columns))
        return self._dense(database, sparse, root, cell, width, log), layout

    def _dense(
        self, database: Database, sparse: Evaluation, root: Array, cell: tuple[Array, Array], width: int, log: bool
    ) -> Evaluation:
        shape, provenance, direct = (database.samples, width), self.provenance, sparse.backward
        kept = np.zeros(shape, np.bool_)
        kept[cell] = sparse.kept[0, root]
        if isinstance(provenance, ObjectProvenance):
            objects = np.full(shape, None, object)
            objects[cell] = np.fromiter(provenance.recover(sparse.values[0, root]), object, len(root))
            objects[~kept] = None
            return Evaluation(objects, kept)
        values = np.full(shape, -np.inf if log else provenance.zero)
        values[cell] = sparse.values[0, root]
        proofs: Any = None
        if sparse.proofs:
            proofs = [[[] for _ in range(width)] for _ in range(database.samples)]
            for each, sample, column in zip(root, *cell):
                proofs[sample][column] = with_ids(sparse.proofs[0][each], database.recording.inputs)
        roots = sparse.values.shape[1]
        return Evaluation(
            values,
            kept,
            direct and (lambda seeds: direct(np.bincount(root, seeds[cell], roots).astype(float)[None])),
            sparse.method,
            proofs,
        )

    def _rows(self, database: Database, output: Output) -> tuple[Array, Array, Array, Array | None]:
        """(sample, tuple, node) of each row that an output reads, and the column of each entry of its mapping.

        If it has a mapping, a tuple is given as its column, and other rows are left out.
        """
        pieces = []
        for name in dict.fromkeys(output.relations):
            block = np.vstack([database.tables[name].columns, database.nodes_of(name)])
            if name not in database.plan.keyed:
                samples = np.repeat(np.arange(database.samples), block.shape[1])
                block = np.vstack([samples, np.tile(block, database.samples)])
            pieces.append(block[:, (np.array(output.by_sample) == name)[block[0]]] if output.by_sample else block)
        rows = np.hstack(pieces)
        if output.tuples is None:
            return rows[0], rows[1:-1], rows[-1], None
        mapped = self.knowledge.mapped_block(output.relation, list(output.tuples), "output mapping", database.pool)
        unique, wanted = distinct(mapped.columns)
        columns = positions(unique, rows[1:-1])
        return rows[0][columns >= 0], columns[columns >= 0], rows[-1][columns >= 0], wanted
