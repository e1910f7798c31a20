"""What a layer keeps from call to call, and the choice between grounding once and grounding each batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pecten.batch.common import FEW_COPIES, CommonGrounded
from pecten.batch.each import BatchFacts, EachBatch, on_host
from pecten.batch.grounded import Grounded
from pecten.batch.inputs import Batch
from pecten.batch.lists import facts_a_sample
from pecten.batch.notices import Notices
from pecten.batch.observations.indicators import INDICATORS, SLOTS, ObservedProgram, without_slots
from pecten.batch.once import ground_once, is_repeatable
from pecten.batch.outputs import Output, demanding
from pecten.engine.database import Database
from pecten.errors import DataError, Diagnostic, LimitError, warn
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.base import Draws, Provenance
from pecten.runtime.jit import Array
from pecten.runtime.stamps import FileStamp
from pecten.runtime.threads import in_threads, split, thread_count

WORTH_A_THREAD = 50_000  # Derivations.


@dataclass(slots=True)
class Counts:
    """What a layer has done so far."""

    groundings: int = 0  # Graphs that it built to serve every batch.
    runs: int = 0  # Relational runs for one batch, or for one thread's share of it.
    on_host: int = 0  # Calls whose tags the kernels evaluated.
    on_device: int = 0  # Calls whose tags tensor operations evaluated.


class Part(NamedTuple):
    """Some consecutive samples of a batch, and the tensors for their feeds."""

    grounded: Grounded
    tensors: list[Any]


class Grounder:
    """For one program, provenance, set of input relations and list of outputs."""

    def __init__(
        self,
        knowledge: Knowledge,
        provenance: Provenance,
        first: Batch,
        outputs: Sequence[Output],
        counts: Counts,
        log: bool = False,
        observed: ObservedProgram | None = None,
    ) -> None:
        """`observed` is where `knowledge` comes from, if the call has observations."""
        self.knowledge, self.provenance, self.outputs = knowledge, provenance, outputs
        self._for_kept_graph, self._for_each_batch = (provenance.for_layer(keeps, log) for keeps in (True, False))
        # Lists have a slot for each atom that any call has named. One graph for them all is only a short cut, which
        # must not decide a sample's method. So it serves only if it is exact within the budget of a sample's own.
        self._listed = observed if observed and observed.is_from_lists else None
        if self._listed:
            self._for_kept_graph = self._for_each_batch.without_estimates()
        names = first.names
        self._names, self._shared, self._counts = names, first.shared, counts
        for name in names:
            knowledge.arity(name)
        wanted = [*(name for output in outputs for name in output.relations), *names]
        self._demanding = demanding(knowledge, outputs)
        self._plan = plan = self._demanding.fast_plan(provenance, wanted, *_sizes_of(first, knowledge))
        files = knowledge.program.symbols.input_files
        self._stamps = [FileStamp(file.path) for name, file in files.items() if name in plan.kinds]
        self._each: dict[int, EachBatch] = {}
        self._derivations_a_sample = 0.0  # In the latest run.
        self.notices = Notices(provenance)
        for name in sorted(knowledge.mappings.keys() & plan.kinds.keys() - set(names)):
            message = f"`{name}` has an input mapping, but this call gives it no facts"
            warn(Diagnostic("missing-input", message, None, f"pass `{name}=…`"))

    def serves(self, knowledge: Knowledge) -> bool:
        """Whether nothing that it keeps has gone stale."""
        return knowledge is self.knowledge and all([stamp.is_current() for stamp in self._stamps])

    def ground(self, batch: Batch, draws: Draws, for_kernels: bool = False) -> list[Part]:
        """A large batch that needs a run of its own is shared among threads, and has a part for each.

        With `for_kernels`, the parts need suit only the kernels, and not tensor operations.
        """
        self.notices.of_inputs(batch.dense, self.knowledge.mappings)
        if not batch.lists and (grounded := self.kept_graph):
            tensors = list(batch.dense.values())
            if for_kernels and self._common_inputs * (batch.samples - 1) > FEW_COPIES and self._without_copies:
                return [Part(self._without_copies, tensors)]
            if batch.shared:
                pairs = batch.dense.items()
                tensors = [
                    each.expand(batch.samples, *each.shape) if name in batch.shared else each for name, each in pairs
                ]
            return [Part(grounded, tensors)]
        if self._listed:
            batch = batch._replace(lists={**batch.lists, SLOTS: self._listed.named(on_host(batch.dense[INDICATORS]))})
        read = self._read_in_shares(batch) or [self._each_batch(0).read(batch)]

        def run(share: int, _: Array) -> Database:
            return self._each[share].run(read[share], draws)

        databases = in_threads(run, range(len(read)), "Evaluating", brief=len(read) == 1)
        for database in databases:
            database.report()
        self._counts.runs += len(databases)
        self._derivations_a_sample = sum(len(each.recording.derivations) for each in databases) / max(1, batch.samples)

        def prepare(share: int, _: Array) -> Part:
            return Part(self._each[share].grounded(read[share], databases[share]), read[share].tensors)

        parts = in_threads(prepare, range(len(read)), "Preparing the graph", brief=len(read) == 1)
        self.notices.of_outputs([part.grounded.mismatches for part in parts])
        return parts

    @cached_property
    def kept_graph(self) -> Grounded | None:
        """The graph that serves every batch of tensors, if one can."""
        try:
            grounded = ground_once(self._demanding, self._plan, self._for_kept_graph, self._names, self.outputs)
        except LimitError as error:
            if self._listed and error.diagnostics[0].code == "budget":
                return None
            raise
        self._counts.groundings += grounded is not None
        return grounded

    @cached_property
    def _common_inputs(self) -> int:
        """How many of the kept graph's inputs have one weight for the whole batch."""
        assert self.kept_graph is not None
        own = sum(len(self.knowledge.mappings[name].tuples) for name in self._names if name not in self._shared)
        return len(self.kept_graph.inputs) - own

    @cached_property
    def _without_copies(self) -> Grounded | None:
        assert self.kept_graph is not None
        return CommonGrounded.of(self.kept_graph, [name not in self._shared for name in self._names])

    def _each_batch(self, share: int) -> EachBatch:
        """Each thread has its own, since a run adds indexes to the tables that it begins with."""
        if share not in self._each:
            knowledge, names = self._demanding, self._names
            if self._listed:
                knowledge, names = demanding(without_slots(self.knowledge), self.outputs), (*names, SLOTS)
            each = EachBatch(knowledge, self._plan, self._for_each_batch, names, self._shared, self.outputs)
            self._each.setdefault(share, each)
        return self._each[share]

    def _read_in_shares(self, batch: Batch) -> list[BatchFacts] | None:
        """None if the batch is to be read as a whole, which is also how a fault gets the right sample's number."""
        # Judged by the latest batch, each thread needs more work of its own than it has to keep a copy of.
        least = max(WORTH_A_THREAD, self._each_batch(0).runner.common_rows)
        threads = min(thread_count(), batch.samples, int(self._derivations_a_sample * batch.samples / least))
        if threads < 2 or not self._is_separable or not batch.can_be_split:
            return None
        try:
            shares = enumerate(split(batch.samples, threads))
            return [self._each_batch(share).read(batch.part(samples)) for share, samples in shares]
        except DataError:
            return None

    @cached_property
    def _is_separable(self) -> bool:
        """Whether each sample's result is a row of numbers that does not depend on the number of threads."""
        provenance, mappings = self.provenance, self.knowledge.mappings
        if provenance.takes_objects or provenance.gives_proofs or provenance.draws or self._plan.goal:
            return False
        if any(mappings[name].draws for name in self._names if name in mappings) or not is_repeatable(self._plan):
            return False
        return all(output.tuples is not None and not output.by_sample for output in self.outputs)


def _sizes_of(batch: Batch, knowledge: Knowledge) -> tuple[dict[str, float], Sequence[str]]:
    """About how many facts a sample has of each input, and the inputs whose facts each batch must join anew."""
    sizes = {name: facts_a_sample(lists) for name, lists in batch.lists.items()}
    sizes.update((name, knowledge.mappings[name].expected_facts) for name in batch.dense)
    varies = bool(batch.lists) or any(knowledge.mappings[name].prunes for name in batch.dense)
    return sizes, [name for name in batch.names if varies and name not in batch.shared]
