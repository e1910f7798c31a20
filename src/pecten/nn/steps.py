"""What a layer keeps from call to call, and the two routes of a forward pass. It needs only NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pecten.context.batches import BatchRunner, Started
from pecten.engine.database import Database
from pecten.engine.facts import FactBlock
from pecten.errors import Diagnostic, warn
from pecten.knowledge.knowledge import Knowledge
from pecten.nn.dense import Wanted
from pecten.nn.grounding import Grounding, ground, is_repeatable
from pecten.nn.outputs import Output
from pecten.nn.weights import copy_checked, exclusive_groups
from pecten.provenance.base import Provenance
from pecten.provenance.exact.ladder import Exact
from pecten.provenance.proofs.top_k import TopK
from pecten.runtime.jit import Array
from pecten.runtime.threads import thread_count
from pecten.values import types as t
from pecten.values.pool import Pool

WORTH_A_THREAD = 50_000  # Derivations.


class Link(NamedTuple):
    """Input `variables[i]` of a run has its weight from element `elements[i]` of a flat array of `size`."""

    size: int
    elements: Array
    variables: Array

    def share(self, gradients: Array) -> Array:
        """Both arrays ascend, so if they are as long as their ranges, they need not be read."""
        variables = self.variables
        if 0 < self.size == len(variables) == variables[-1] + 1 - variables[0]:
            return gradients[0, variables[0] : variables[-1] + 1]
        share = np.zeros(self.size)
        share[self.elements] = gradients[0, variables]
        return share


class Step:
    """For one program, provenance, set of input relations and list of outputs.

    If every input is dense and there is a `grounding`, a call is only arithmetic. Otherwise it needs `batches`.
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
        self._batches: dict[int, Batches] = {}
        self.derivations_a_sample = 0.0  # In the latest run.
        self.shapes: Any = None  # What `nn.shapes` keeps.
        self.on_devices: dict[Any, Any] = {}  # What `nn.device` keeps for each device.
        for name in sorted(knowledge.mappings.keys() & self.plan.kinds.keys() - set(names)):
            message = f"`{name}` has an input mapping, but this call gives it no facts"
            warn(Diagnostic("missing-input", message, None, f"pass `{name}=…`"))

    @cached_property
    def grounding(self) -> Grounding | None:
        return ground(self.knowledge, self.plan, self.provenance, self.names, self.outputs)

    def batches(self, share: int = 0) -> "Batches":
        """Each thread's share of a batch has its own, since a run adds to the tables that it begins with."""
        return self._batches.get(share) or self._batches.setdefault(share, Batches(self))

    def note_work(self, databases: Sequence[Database]) -> None:
        runner = self.batches().runner
        total = sum(len(each.recording.derivations) - runner.kept_derivations for each in databases)
        self.derivations_a_sample = total / max(1, sum(each.samples for each in databases))

    def threads_for(self, samples: int) -> int:
        """Judged by the latest batch. Each thread needs more work of its own than it has to keep a copy of."""
        least = max(WORTH_A_THREAD, self.batches().runner.common_rows)
        threads = min(thread_count(), int(self.derivations_a_sample * samples / least))
        return threads if threads > 1 and self._is_separable else 1

    @cached_property
    def has_fixed_columns(self) -> bool:
        """Whether each sample's result is a row of numbers that follows from its own facts alone."""
        provenance = self.provenance
        draws_proofs = isinstance(provenance, TopK) and provenance.seed  # The draws follow the order of the graph.
        if provenance.takes_objects or provenance.gives_proofs or draws_proofs or self.plan.goal:
            return False
        return is_repeatable(self.plan) and all(each.tuples is not None and not each.by_sample for each in self.outputs)

    @cached_property
    def _is_separable(self) -> bool:
        """Draws, and whether exact inference fits its budget, must not depend on the number of threads."""
        draws = any(mapping.draws for name, mapping in self.knowledge.mappings.items() if name in self.names)
        return self.has_fixed_columns and not draws and not isinstance(self.provenance, Exact)


class Batches:
    """The route with a relational run for each batch."""

    def __init__(self, step: Step) -> None:
        knowledge, pool = step.knowledge, step.knowledge.pool.fork()
        self._mappings, self._provenance, self._once = knowledge.mappings, step.provenance, step.once
        self._mapped = {
            name: knowledge.mapped_block(name, knowledge.mappings[name].tuples, "input mapping", pool)
            for name in step.names
            if name in knowledge.mappings
        }
        self._groups = {name: exclusive_groups(knowledge.mappings[name], step.provenance) for name in self._mapped}
        self._unpruned: dict[str, tuple[FactBlock, Array]] = {}
        self.outputs = [Wanted.of(knowledge, output, pool) for output in step.outputs]
        has_text = any(kind.bit & t.TEXT for name in step.names for kind in step.plan.kinds[name])
        for variable, constant in step.plan.symbols.constants.items() if has_text else ():
            if step.plan.types[variable].bit & t.TEXT:
                pool.word(constant.value, step.plan.types[variable])
        keyed = [name for name in step.names if name not in step.once]
        self.runner = BatchRunner(knowledge, step.plan, step.provenance, pool, keyed, step.once)
        self.known_texts = len(pool.texts) if has_text else 0  # Those that the program, its facts or a mapping has.

    def dense_facts(self, name: str, given: Array) -> tuple[FactBlock, Array]:
        """The facts of a dense input that survive pruning, and the place of each in the flattened input."""
        mapping, given = self._mappings[name], given.reshape(len(given), len(self._mapped[name]))
        weights = np.ones(given.shape) if self._provenance.takes_objects else np.empty(given.shape)
        if not self._provenance.takes_objects:
            copy_checked(name, mapping, self._groups[name], self._provenance, given, weights, 0)
        if mapping.prunes:
            block, elements = self._facts(name, mapping.retained(given))
            return replace(block, weights=weights.take(elements)), elements
        known = self._unpruned.get(name)
        if known is None or len(known[1]) != given.size:
            known = self._unpruned[name] = self._facts(name, np.ones(given.shape, np.bool_))
        return replace(known[0], weights=weights.ravel()), known[1]

    def _facts(self, name: str, kept: Array) -> tuple[FactBlock, Array]:
        mapped, groups, elements = self._mapped[name], self._groups[name], np.flatnonzero(kept)
        samples = np.repeat(
            np.arange(len(kept)), np.diff(elements.searchsorted(np.arange(len(kept) + 1) * len(mapped)))
        )
        firsts = samples * len(mapped)
        block = FactBlock(name, mapped.kinds, mapped.columns.take(elements - firsts, axis=1))
        block.varying, block.samples = np.ones(len(block), np.bool_), None if name in self._once else samples
        block.groups = firsts + groups.take(elements - firsts) if len(groups) else None
        return block, elements

    def start(
        self,
        samples: int,
        dense: Sequence[FactBlock],
        read_lists: Callable[[Pool], list[FactBlock]] = lambda _: [],
        reads_tensors: bool = True,
    ) -> Started:
        steady = [each for each in dense if not self._mappings[each.relation].prunes and each.objects is None]
        others = [each for each in dense if each not in steady]
        return self.runner.start(samples, lambda pool: others + read_lists(pool), steady, reads_tensors)
