"""The context: a program, its facts and a provenance."""

import copy
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from pecten.batch.inputs import batch_size
from pecten.batch.lists import ListReader
from pecten.batch.runner import BatchRunner
from pecten.compiler.effects import VOLATILE, Effect
from pecten.compiler.plan import Plan, default_outputs
from pecten.compiler.program import Program
from pecten.context.additions import Additions
from pecten.context.debugging import Debugging
from pecten.context.inference import Inference
from pecten.context.results.profile import Profile
from pecten.context.results.relation import Relation
from pecten.context.results.tags import TagStore
from pecten.context.runs import Runner
from pecten.context.saving.history import entries
from pecten.context.saving.pickling import check_format, knowledge_state, restored_knowledge, stamped
from pecten.context.settings import Settings
from pecten.engine.database import Database
from pecten.engine.run import Engine, Run
from pecten.errors import data_error, plural
from pecten.foreign.packing import pack, unpack
from pecten.knowledge.facts import converted
from pecten.knowledge.knowledge import Knowledge
from pecten.knowledge.tables import files_hold_tags
from pecten.provenance.base import Provenance, Tracking
from pecten.provenance.objects.algebra import ObjectProvenance
from pecten.provenance.registry import (
    DEFAULT_DIFFERENTIABLE,
    DEFAULT_K,
    custom_provenance,
    default_name,
    provenance_named,
)
from pecten.runtime.entry_points import entry_point

if TYPE_CHECKING:
    from pecten.nn.module import Module

_custom = custom_provenance
_REBUILT = ("custom_provenance", "_resolved", "_tags_in_files", "_traces", "_knowledge", "_history")
_RESULTS = ("_results", "_computed_from", "_run", "_planned", "_lent_pool")


@entry_point
class ScallopContext(Additions, Inference, Settings, Debugging):
    """A program with its facts: add them, call `run()`, and read the results with `relation(name)`.

    With no `provenance` named, it is `unit` until something has a probability, and `auto` from then on.
    `k` is the number of proofs that the top-k provenances keep. A call that raises leaves the context as it was.
    """

    _computed_from: Knowledge | None
    _run: Run | None  # The latest run, if later facts may update it in place.
    _planned: list[tuple[tuple[Any, ...], Runner | None]]
    _results: TagStore | None
    _tags_in_files: tuple[Program, bool] | None = None
    _resolved: tuple[str, Provenance] | None = None  # The provenance that was last in force, with its name.

    def __init__(
        self,
        provenance: str | None = None,
        custom_provenance: Any = None,
        k: int = DEFAULT_K,
        wmc_with_disjunctions: bool = False,
        train_k: int | None = None,
        test_k: int | None = None,
        fork_from: "ScallopContext | None" = None,
        no_stdlib: bool = False,
        monitors: Sequence[str] | None = (),
    ) -> None:
        if not isinstance(provenance, str | None) and custom_provenance is None:
            custom_provenance = provenance
        if provenance == "custom" and custom_provenance is None:
            raise data_error("provenance", "`custom` needs a definition", "pass it as `custom_provenance`")
        k = DEFAULT_K if k is None else k
        self._named = provenance if custom_provenance is None else "custom"
        self.custom_provenance, self.k, self.train_k, self.test_k = custom_provenance, k, train_k, test_k
        self._knowledge, self._history = Knowledge(), None
        self._results, self._computed_from, self._run, self._planned = None, None, None, [((), None)]
        self._traces = frozenset(monitors or ())
        if fork_from is not None:
            vars(self).update(vars(copy.copy(fork_from)))
        elif no_stdlib:
            self._record(("stdlib", False))
        for count in (self.train_k, self.test_k):
            if count is not None:
                self.provenance_with(count)
        _ = self._provenance  # An unknown name is refused now.

    def __copy__(self) -> Self:
        other, self._run = type(self).__new__(type(self)), None  # They share its results from now on.
        vars(other).update(vars(self), _lent_pool=self._knowledge.pool)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Results are left out: `run()` computes them again."""
        custom = self.custom_provenance
        attributes = {name: value for name, value in vars(self).items() if name not in _REBUILT + _RESULTS}
        attributes["provenance"] = attributes.pop("_named")
        return stamped(
            {
                "attributes": attributes,
                "custom_provenance": None if custom is None else pack(custom),
                "traces": sorted(self._traces),
                "history": entries(self._history),
                **knowledge_state(self._knowledge, self._provenance),
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update(state["attributes"])
        self._named = vars(self).pop("provenance")
        self.custom_provenance = state["custom_provenance"] and unpack(state["custom_provenance"])
        self._knowledge, self._history = restored_knowledge(state["history"], state), None
        self._traces = frozenset(state["traces"])
        self._results, self._computed_from, self._run, self._planned = None, None, None, [((), None)]
        for entry in state["history"]:
            self._history = (entry, self._history)

    @property
    def provenance(self) -> str:
        """The name of the provenance. If none was named, it follows from the tags that the context has so far."""
        if self._named is not None:
            return self._named
        return default_name(self._knowledge.has_probabilities or self._files_hold_tags(), self._knowledge.learns)

    def _files_hold_tags(self) -> bool:
        """The files are looked at once for each program and run."""
        program = self._knowledge.program
        if self._tags_in_files is None or self._tags_in_files[0] is not program:
            self._tags_in_files = program, files_hold_tags(self._knowledge)
        return self._tags_in_files[1]

    @property
    def _names_provenance(self) -> bool:  # type: ignore[override]
        return self._named is not None

    @property
    def _provenance(self) -> Provenance:
        name, resolved = self.provenance, self._resolved
        if resolved is None or resolved[0] != name:
            resolved = self._resolved = name, self.provenance_with(None)
        return resolved[1]

    def provenance_with(self, k: int | None, for_layer: bool = False) -> Provenance:
        """The provenance itself, keeping `k` proofs if that is given."""
        if for_layer and self._named is None:
            return provenance_named(DEFAULT_DIFFERENTIABLE, self.k if k is None else k)
        if self.custom_provenance is not None:
            custom, early_discard = _custom(self.custom_provenance), self._knowledge.options.early_discard
            return replace(custom, discards=early_discard) if isinstance(custom, ObjectProvenance) else custom
        return provenance_named(self.provenance, self.k if k is None else k)

    @property
    def knowledge(self) -> Knowledge:
        """Everything that the context has been told, as one value that never changes."""
        return self._knowledge

    @property
    def database(self) -> Database:
        """The state of the latest run."""
        return self.results.database

    @property
    def results(self) -> TagStore:
        """The tags of the latest run. If the context has been told more since, this runs it again first."""
        if self._results is None:
            raise data_error("not-computed", "nothing has been computed", "call `run()` first")
        if self._computed_from is not self._knowledge:
            self.run()
        return self._results

    def compile(self) -> Plan:
        """Check and plan the whole program, without running it."""
        plan = self._knowledge.fast_plan(self._provenance)
        self._trace_program(plan)
        return plan

    def run(self) -> None:
        """Evaluate the program. The result is what a fresh run would give, often at the cost of what has changed."""
        self._tags_in_files = None
        knowledge, before, run, runner = self._knowledge, self._computed_from, self._run, self._runner()
        if self._results is not None and self._may_change(runner):
            before = None
        if before is knowledge:
            return
        if run is None or before is None or not runner.update(run, before, knowledge):
            run = runner.run(knowledge)
        database = run.database
        if run is self._run:  # It has changed in place, so if a warning raises, nothing may build on it.
            self._run = self._computed_from = None
        database.report()
        if knowledge.program.symbols.constructors:
            # The numbers of the run's entities must stay theirs, so that they can come back as facts.
            pool = database.pool.without_tensors(len(knowledge.pool.values))
            knowledge, run = replace(knowledge, pool=pool), None
        self._knowledge, self._run, self._results, self._computed_from = knowledge, run, TagStore(database), knowledge
        self._trace_results(self._results)

    def profile(self) -> Profile:
        """Run from scratch, and list each rule's time, tuples and derivations and each relation's memory."""
        self._planned, self._computed_from, self._run = [((), None)], None, None
        engine = self._runner().engine
        engine.profiles = True
        try:
            self.run()
        finally:
            engine.profiles = False
        database, costs = self.database, self.database.costs
        assert costs is not None
        database.costs = None
        for name in filter(self.relation_is_computed, self.output_relations()):
            self.relation(name)
        return Profile.of(database, costs, costs.lap())

    def _runner(self) -> Runner:
        """Clones share the latest one, so that a base context that is cloned for each input is planned once."""
        knowledge = self._knowledge
        key = (knowledge.program, knowledge.options, knowledge.stop_at_goal, self._provenance, self._traces)
        planned_for, runner = self._planned[0]
        if runner is None or not all(map(operator.is_, key, planned_for)) or knowledge.has_outgrown(runner.engine.plan):
            runner = Runner(Engine(self.compile(), self._provenance, knowledge.options))
            self._planned[0] = key, runner
        return runner

    def _may_change(self, runner: Runner) -> bool:
        """Whether another run on the same facts could differ. An optimiser may have updated a tensor tag."""
        if runner.engine.effects.anywhere & (VOLATILE | Effect.FILES):
            return True
        return self._provenance.takes_tags and any(block.objects is not None for block in self._knowledge.blocks)

    def relation(self, relation: str) -> Relation:
        """The tuples of a relation in ascending order, each with its tag if the provenance gives tags."""
        self._knowledge.arity(relation)
        if self._results is None or relation not in self.database.tables:
            queried = self._results is not None and self._knowledge.program.symbols.queries
            hint = f"no query needs it; add `query {relation}` and call `run()`" if queried else "call `run()` first"
            raise data_error("not-computed", f"`{relation}` has not been computed", hint)
        return Relation(self._store_with_all_of(relation), relation).reported()

    def _store_with_all_of(self, relation: str) -> TagStore:
        """The run derived some relations only as far as its outputs needed. Each is completed when it is first read."""
        store = self.results
        database = store.database
        if relation not in database.plan.partial:
            return store
        if relation not in store.completions:
            engine = Engine(self._knowledge.fast_plan(self._provenance, [relation]), self._provenance, database.options)
            whole = engine.run(chain.from_iterable(database.blocks.values()), database.pool.fork())
            whole.report()
            store.completions[relation] = TagStore(whole)
        return store.completions[relation]

    def run_batch(self, inputs: Mapping[str, Sequence[Any]], output_relation: Any, parallel: bool = False) -> list[Any]:
        """Evaluate each sample of `{relation: [facts for each sample]}` on top of this context, in a single run.

        `output_relation` is a name, or one name or list of names for each sample. The result has the same shape.
        """
        samples = batch_size(inputs)
        chosen = [output_relation] * samples if isinstance(output_relation, str) else list(output_relation)
        if len(chosen) != samples:
            message = f"`output_relation` has {len(chosen)} entries for {plural(samples, 'sample')}"
            raise data_error("bad-output", message, "give one name, or a name or a list of names for each sample")
        names = {name for each in chosen for name in ([each] if isinstance(each, str) else each)}
        knowledge = self._knowledge
        for name in [*inputs, *names]:
            knowledge.arity(name)
        pool, reader = knowledge.pool.fork(), ListReader(knowledge, self._provenance_for_facts(), for_layer=False)
        blocks = [reader.read(name, lists, None, pool)[0] for name, lists in inputs.items()]
        provenance = self._provenance
        if self._named is None:
            whole = reduce(Knowledge.with_block, blocks, knowledge)
            provenance = provenance_named(
                default_name(whole.has_probabilities or self._files_hold_tags(), whole.learns)
            )
        plan = knowledge.fast_plan(provenance, [*sorted(names), *inputs], dict(zip(inputs, map(len, blocks))))
        runner = BatchRunner(knowledge, plan, provenance, pool, inputs)
        store = TagStore(runner.finish(runner.start(samples), blocks))
        store.database.report()
        if provenance.tracking is not Tracking.NOTHING:
            store.evaluate_together(sorted(names & store.database.plan.keyed))
        read = {name: Relation(store, name).by_sample(samples) for name in names}
        return [
            read[each][i] if isinstance(each, str) else [read[name][i] for name in each]
            for i, each in enumerate(chosen)
        ]

    def forward_function(
        self,
        output: str | None = None,
        output_mapping: Any = None,
        output_mappings: Any = None,
        *args: Any,
        **options: Any,
    ) -> "Module":
        """A PyTorch layer over this context. It sees facts and rules that are added later."""
        from pecten.nn.module import Module

        return Module.over(self, output, output_mapping, output_mappings, *args, **options)

    def clone(
        self,
        provenance: str | None = None,
        k: int | None = None,
        wmc_with_disjunctions: bool | None = None,
        monitors: Any = None,
    ) -> Self:
        """An independent copy, made in constant time. Under another provenance, the facts keep their tags."""
        other = copy.copy(self)
        if monitors is not None:
            other._traces = frozenset(monitors)
        if provenance is not None or k is not None:
            other._named, other.k = provenance or self._named, self.k if k is None else k
            other.custom_provenance = self.custom_provenance if other.provenance == "custom" else None
            other._resolved, other._results, other._computed_from = None, None, None
            _ = other._provenance  # An unknown name is refused now.
        if provenance is not None:
            other._knowledge = replace(self._knowledge, added=None)
            for block in self._knowledge.blocks:
                other._knowledge = other._knowledge.with_block(converted(block, other._provenance))
        return other

    def has_relation(self, relation: str) -> bool:
        """Whether the program mentions this relation."""
        return relation in self._knowledge.program.symbols.relations

    def relation_is_computed(self, relation: str) -> bool:
        """Whether the latest run evaluated this relation."""
        return self._results is not None and relation in self._results.database.tables

    def relations(self, include_hidden: bool = False) -> list[str]:
        """The names of the relations, with the `@hidden` ones only on request."""
        symbols = self._knowledge.program.symbols
        return [name for name in symbols.user_relations() if include_hidden or name not in symbols.hidden]

    def num_relations(self, include_hidden: bool = False) -> int:
        """How many names `relations` gives."""
        return len(self.relations(include_hidden))

    def output_relations(self) -> list[str]:
        """What the command line prints: the queried relations, or else all that are not hidden."""
        return default_outputs(self._knowledge.program.symbols)

    def relation_field_names(self, relation: str) -> list[str | None] | None:
        """The declared name of each column, or None for one that has no name."""
        self._knowledge.arity(relation)
        names = self._knowledge.program.symbols.relations[relation].field_names
        return None if names is None else list(names)

    def set_early_discard(self, early_discard: bool = True) -> None:
        """Whether a derived tuple whose tag is zero is dropped at once."""
        self._set_options(early_discard=bool(early_discard))
        self._resolved = None

    def requires_tag(self) -> bool:
        """Whether facts may come as `(tag, row)` under this provenance."""
        return self._provenance.takes_tags

    def is_probabilistic(self) -> bool:
        """Whether tags are probabilities as plain numbers, which is not so under a differentiable provenance."""
        return self._provenance.probabilistic and not self._provenance.differentiable

    def supports_disjunctions(self) -> bool:
        """Whether the provenance honours exclusive groups."""
        return self._provenance.exclusive
