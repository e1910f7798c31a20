"""What a layer keeps from call to call, and the two routes of a forward pass. It needs only NumPy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pecten.context.batches import BatchRunner
from pecten.context.knowledge import Knowledge
from pecten.engine.facts import FactBlock
from pecten.errors import Diagnostic, warn
from pecten.nn.grounding import Grounding, ground
from pecten.nn.outputs import Output
from pecten.nn.weights import copy_checked, exclusive_groups
from pecten.provenance.base import Provenance
from pecten.runtime.jit import Array
from pecten.values.pool import Pool


class Link(NamedTuple):
    """Input `variables[i]` of a run has its weight from element `elements[i]` of a flat array of `size`."""

    size: int
    elements: Array
    variables: Array

    def share(self, gradients: Array) -> Array:
        return np.bincount(self.elements, gradients[0, self.variables], self.size)


class Step:
    """For one program, provenance, set of input relations and list of outputs.

    If every input is dense and there is a `grounding`, a call is only arithmetic. Otherwise `runner` runs the batch.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        provenance: Provenance,
        names: Sequence[str],
        outputs: Sequence[Output],
        shared: Sequence[str] = (),
    ) -> None:
        self.knowledge, self.provenance, self.names, self.outputs = knowledge, provenance.for_training(), names, outputs
        for name in names:
            knowledge.arity(name)
        self.plan = knowledge.plan([*(name for output in outputs for name in output.relations), *names], names)
        # An input without a batch axis is read once for all samples, unless each must make its own draws from it.
        self.shared, self.once = shared, [name for name in shared if not knowledge.mappings[name].draws]
        self.on_devices: dict[Any, Any] = {}  # What `nn.levels` keeps for each device.
        self._mapped: dict[str, FactBlock] = {}
        for name in sorted(knowledge.mappings.keys() & self.plan.kinds.keys() - set(names)):
            message = f"`{name}` has an input mapping, but this call gives it no facts"
            warn(Diagnostic("missing-input", message, None, f"pass `{name}=…`"))

    @cached_property
    def grounding(self) -> Grounding | None:
        return ground(self.knowledge, self.plan, self.provenance, self.names, self.outputs)

    @cached_property
    def runner(self) -> BatchRunner:
        keyed = [name for name in self.names if name not in self.once]
        return BatchRunner(self.knowledge, self.plan, self.provenance, keyed, self.once)

    def dense_facts(self, name: str, given: Array, pool: Pool) -> tuple[FactBlock, Array]:
        """The facts of a dense input that survive pruning, and the place of each in the flattened input."""
        mapping = self.knowledge.mappings[name]
        mapped = self._mapped.get(name) or self.knowledge.mapped_block(name, mapping.tuples, "input mapping", pool)
        if not any(kind.interned for kind in mapped.kinds):
            self._mapped[name] = mapped
        given, groups = given.reshape(len(given), len(mapped)), exclusive_groups(mapping, self.provenance)
        weights = np.array(given, np.float64)
        if not self.provenance.takes_objects:
            copy_checked(name, mapping, groups, self.provenance, given, weights, 0)
        elements = np.flatnonzero(mapping.retained(given))
        samples, entries = np.divmod(elements, len(mapped))
        block = FactBlock(name, mapped.kinds, mapped.columns[:, entries], weights.ravel()[elements])
        block.varying, block.samples = np.ones(len(block), np.bool_), None if name in self.once else samples
        block.groups = samples * len(mapped) + groups[entries] if len(groups) else None
        return block, elements
