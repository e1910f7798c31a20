"""Grounding a program anew for each batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pecten.batch.grounded import ALL, Feed, Grounded
from pecten.batch.inputs import Batch
from pecten.batch.layout import Wanted, layout_by_sample
from pecten.batch.lists import ListReader, likeliest
from pecten.batch.mapped import MappedInput
from pecten.batch.outputs import Output
from pecten.batch.runner import BatchRunner, Start
from pecten.compiler.plan import Plan
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Draws, Provenance
from pecten.runtime.jit import Array


class _WeightSource(NamedTuple):
    """The `facts` of a block have their weights from the `elements` of a flattened tensor of `size`."""

    block: FactBlock
    tensor: Any
    size: int
    facts: Array | slice
    elements: Array | slice


class BatchFacts(NamedTuple):
    """A batch that has been read. Reading needs the caller's thread, and all that follows does not."""

    start: Start
    others: list[FactBlock]
    sources: list[_WeightSource]

    @property
    def tensors(self) -> list[Any]:
        return [source.tensor for source in self.sources]


class EachBatch:
    def __init__(
        self,
        knowledge: Knowledge,
        plan: Plan,
        provenance: Provenance,
        names: Sequence[str],
        shared: Sequence[str],
        outputs: Sequence[Output],
    ) -> None:
        pool = knowledge.pool.fork()
        self._retained, self._provenance = knowledge.retained, provenance
        self._mapped = {
            name: MappedInput(knowledge, name, provenance, pool) for name in names if name in knowledge.mappings
        }
        # An input without a batch axis is read once for all samples, unless each must make its own draws from it.
        self._common = [name for name in shared if not knowledge.mappings[name].draws]
        self._outputs = [Wanted.of(knowledge, output, pool) for output in outputs]
        self._lists = ListReader(knowledge, provenance, for_layer=True)
        keyed = [name for name in names if name not in self._common]
        self.runner = BatchRunner(knowledge, plan, provenance, pool, keyed, self._common)

    def read(self, batch: Batch) -> BatchFacts:
        steady, others, sources = list[FactBlock](), list[FactBlock](), list[_WeightSource]()
        for name, tensor in batch.dense.items():
            if name in batch.shared:
                tensor = tensor.expand(1 if name in self._common else batch.samples, *tensor.shape)
            block = self._read_dense(name, tensor, sources)
            is_steady = not self._mapped[name].mapping.prunes and block.objects is None
            (steady if is_steady else others).append(block)
        start = self.runner.start(batch.samples, steady)
        for name, lists in batch.lists.items():
            block, tensor = self._lists.read(name, lists, batch.disjunctions.get(name), start.pool)
            others.append(self._fed_list(block, tensor, sources))
        return BatchFacts(start, others, sources)

    def _read_dense(self, name: str, tensor: Any, sources: list[_WeightSource]) -> FactBlock:
        mapped = self._mapped[name]
        given = on_host(tensor).reshape(tensor.shape[0], len(mapped))
        block, elements = mapped.facts(given, by_sample=name not in self._common)
        if self._provenance.takes_objects:
            return replace(block, objects=tensor.flatten()[elements].unbind())
        sources.append(_WeightSource(block, tensor, given.size, ALL, elements if mapped.mapping.prunes else ALL))
        return block

    def _fed_list(self, block: FactBlock, tensor: Any, sources: list[_WeightSource]) -> FactBlock:
        varying, chosen = block.varying, None
        if block.relation in self._retained and block.weights is not None:
            block, chosen = likeliest(block, self._retained[block.relation])
        if varying is None or block.varying is None:
            return block
        if block.objects is not None:
            block = replace(block, objects=None)  # Their gradient goes through the one tensor.
        assert block.varying is not None
        (facts,) = block.varying.nonzero()
        elements = ALL if chosen is None else (varying.cumsum() - 1)[chosen[facts]]
        sources.append(_WeightSource(block, tensor, tensor.shape[0], facts, elements))
        return block

    def run(self, facts: BatchFacts, draws: Draws) -> Database:
        return self.runner.finish(facts.start, facts.others, draws)

    def grounded(self, facts: BatchFacts, database: Database) -> Grounded:
        feeds = [
            Feed(size, database.variables.get(block, _NO_VARIABLES)[own], elements)
            for block, _, size, own, elements in facts.sources
        ]
        return Grounded(database, layout_by_sample(database, self._outputs), feeds)


_NO_VARIABLES = np.empty(0, np.int64)


def on_host(tensor: Any) -> Array:
    """A tensor's values in NumPy. PyTorch is imported only if it is one of its tensors."""
    if isinstance(tensor, np.ndarray):
        return tensor
    from pecten.tensors.conversion import as_array

    return as_array(tensor)
