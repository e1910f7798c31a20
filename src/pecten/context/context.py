"""The context: a program, its facts and a provenance."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pecten.compiler.listing import plan_text, program_text
from pecten.compiler.plan import Plan, default_outputs
from pecten.compiler.program import Program
from pecten.compiler.rules import query_name
from pecten.compiler.strata import spoken
from pecten.context.batches import BatchRunner, batch_size
from pecten.context.inference import Inference
from pecten.context.knowledge import Knowledge
from pecten.context.mappings import InputMapping
from pecten.context.relation import Relation
from pecten.engine.database import Database
from pecten.engine.run import Engine
from pecten.errors import Diagnostic, Source, data_error, warn
from pecten.foreign.markers import type_name
from pecten.provenance.base import Provenance
from pecten.provenance.registry import DEFAULT_K, custom_provenance, provenance_named
from pecten.syntax import nodes as n
from pecten.syntax.parser import parse, parse_rule

if TYPE_CHECKING:
    from pecten.nn.module import Module

_custom = custom_provenance


class ScallopContext(Inference):
    """A call that raises leaves the context as it was."""

    def __init__(
        self,
        provenance: str = "unit",
        custom_provenance: Any = None,
        k: int = DEFAULT_K,
        wmc_with_disjunctions: bool = False,
        train_k: int | None = None,
        test_k: int | None = None,
        fork_from: "ScallopContext | None" = None,
        no_stdlib: bool = False,
        monitors: Sequence[str] | None = (),
    ) -> None:
        self.provenance = provenance if custom_provenance is None else "custom"
        self.custom_provenance, self.k, self.train_k, self.test_k = custom_provenance, k, train_k, test_k
        self._knowledge = Knowledge()
        self._database: Database | None = None
        self._computed_from: Knowledge | None = None
        if fork_from is not None:
            vars(self).update(vars(fork_from))
        self._provenance = self.provenance_with(self.k)

    def provenance_with(self, k: int | None) -> Provenance:
        if self.custom_provenance is not None:
            return _custom(self.custom_provenance)
        return provenance_named(self.provenance, self.k if k is None else k)

    @property
    def knowledge(self) -> Knowledge:
        return self._knowledge

    def _adopt(self, program: Program, whole_text: bool = False) -> None:
        if whole_text:
            _ = program.types
        for warning in program.symbols.warnings[len(self._knowledge.program.symbols.warnings) :]:
            warn(warning)
        self._knowledge = replace(self._knowledge, program=program)

    def import_file(self, file_name: str | os.PathLike[str]) -> None:
        self._adopt(self._knowledge.program.importing(Path(file_name)), whole_text=True)

    def add_program(self, program: str) -> None:
        self.add_item(program)

    def add_item(self, item: str) -> list[str]:
        """Add program text, and return the names of the relations that it queries."""
        items = parse(Source("<program>", item.removeprefix("\ufeff")))
        self._adopt(self._knowledge.program.extended(items), whole_text=True)
        return [query_name(each) for each in items if isinstance(each, n.Query)]

    def add_rule(self, rule: str, tag: Any = None, demand: str | None = None) -> None:
        """Add one rule, without `rel`. A `tag` is one fact that all the rule's derivations share."""
        item, before = parse_rule(Source("<rule>", rule)), self._knowledge
        if tag is not None and not isinstance(item, n.Rule):
            raise data_error("bad-tag", "only a rule with a head atom takes a tag", "write it as `name(x) = …`")
        if demand is not None:
            item.attributes.append(n.Attribute("demand", [demand], {}, item.span))
        if tag is not None:
            item.attributes.append(n.Attribute("tagged", [], {}, item.span))
        program = before.program.extended([item])
        after = replace(before, program=program)
        if tag is not None:
            after = after.with_rows(program.symbols.rule_tags[-1], [(tag, ())], None, self._provenance)
        self._adopt(program)
        self._knowledge = after

    def add_relation(
        self,
        relation_name: str,
        relation_types: Any,
        input_mapping: Any = None,
        retain_topk: int | None = None,
        non_probabilistic: bool = False,
        load_csv: Any = None,
    ) -> None:
        """Declare a relation, with one type or a tuple of them."""
        kinds = relation_types if isinstance(relation_types, tuple | list) else (relation_types,)
        source = Source("<relation>", f"type {relation_name}({', '.join(map(type_name, kinds))})")
        items = parse(source)
        if (
            len(items) != 1
            or not isinstance(items[0], n.RelationTypes)
            or items[0].relations[0].name.text != relation_name
        ):
            raise data_error("bad-name", f"{relation_name!r} is not a relation's name", "use letters, digits and `_`")
        trial = copy.copy(self)
        trial._adopt(self._knowledge.program.extended(items))
        if input_mapping is not None:
            trial.set_input_mapping(relation_name, input_mapping)
        if retain_topk is not None:
            trial._knowledge = replace(
                trial._knowledge, retained={**trial._knowledge.retained, relation_name: retain_topk}
            )
        trial.set_non_probabilistic(relation_name, non_probabilistic)
        self._knowledge = trial._knowledge

    def add_facts(
        self, relation: str, elems: Iterable[Any], disjunctions: Iterable[Iterable[int]] | None = None
    ) -> None:
        """Add tuples, or `(tag, tuple)` pairs. Each of the `disjunctions` lists the indices of exclusive facts."""
        elements = elems if isinstance(elems, list) else list(elems)
        self._knowledge = self._knowledge.with_rows(relation, elements, disjunctions, self._provenance)

    def compile(self) -> Plan:
        return self._knowledge.plan()

    def run(self) -> None:
        knowledge = self._knowledge
        changeable = knowledge.program.symbols.input_files or any(
            block.varying is not None for block in knowledge.blocks
        )
        if self._computed_from is knowledge and not changeable:
            return
        plan, pool = self.compile(), knowledge.pool.fork()
        database = Engine(plan, self._provenance, knowledge.options).run(
            knowledge.facts(plan, self._provenance, pool), pool
        )
        self._database, self._computed_from = database, knowledge
        report(database)

    def relation(self, relation: str) -> Relation:
        self._knowledge.arity(relation)
        if self._database is None or not self.relation_is_computed(relation):
            queried = self._database is not None and self._knowledge.program.symbols.queries
            hint = f"no query needs it; add `query {relation}` and call `run()`" if queried else "call `run()` first"
            raise data_error("not-computed", f"`{relation}` has not been computed", hint)
        return Relation(self._database, relation)

    def run_batch(self, inputs: Mapping[str, Sequence[Any]], output_relation: Any, parallel: bool = False) -> list[Any]:
        """Evaluate each sample of `{relation: [facts for each sample]}` on top of this context, in a single run.

        `output_relation` is a name, or one name or list of names for each sample. The result has the same shape.
        """
        samples = batch_size(inputs)
        chosen = [output_relation] * samples if isinstance(output_relation, str) else list(output_relation)
        names = {name for each in chosen for name in ([each] if isinstance(each, str) else each)}
        knowledge = self._knowledge
        for name in [*inputs, *names]:
            knowledge.arity(name)
        runner = BatchRunner(knowledge, knowledge.plan([*sorted(names), *inputs], inputs), self._provenance, inputs)
        pool = runner.new_pool()
        database = runner.run([runner.read_lists(*given, None, pool)[0] for given in inputs.items()], pool, samples)
        report(database)
        read = {name: Relation(database, name).by_sample(samples) for name in names}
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
        other = copy.copy(self)
        if provenance is not None or k is not None:
            other.provenance, other.k = provenance or self.provenance, self.k if k is None else k
            other.custom_provenance = None if provenance else self.custom_provenance
            other._provenance, other._database, other._computed_from = other.provenance_with(k), None, None
        return other

    def has_relation(self, relation: str) -> bool:
        return relation in self._knowledge.program.symbols.relations

    def relation_is_computed(self, relation: str) -> bool:
        return self._database is not None and relation in self._database.tables

    def relations(self, include_hidden: bool = False) -> list[str]:
        symbols = self._knowledge.program.symbols
        return [name for name in symbols.user_relations() if include_hidden or name not in symbols.hidden]

    def num_relations(self, include_hidden: bool = False) -> int:
        return len(self.relations(include_hidden))

    def output_relations(self) -> list[str]:
        """What the command line prints: the queried relations, or else all that are not hidden."""
        return default_outputs(self._knowledge.program.symbols)

    def relation_field_names(self, relation: str) -> list[str | None] | None:
        self._knowledge.arity(relation)
        names = self._knowledge.program.symbols.relations[relation].field_names
        return None if names is None else list(names)

    def set_non_probabilistic(self, relation: str | Iterable[str], non_probabilistic: bool = True) -> None:
        names, before = {relation} if isinstance(relation, str) else set(relation), self._knowledge.non_probabilistic
        for name in names:
            self._knowledge.arity(name)
        self._knowledge = replace(
            self._knowledge, non_probabilistic=before | names if non_probabilistic else before - names
        )

    def relation_is_non_probabilistic(self, relation: str) -> bool:
        return relation in self._knowledge.non_probabilistic

    def set_input_mapping(self, relation: str, input_mapping: Any, *args: Any, **options: Any) -> None:
        given = isinstance(input_mapping, InputMapping)
        mapping = copy.copy(input_mapping) if given else InputMapping(input_mapping, *args, **options)
        self._knowledge.arity(relation)
        knowledge = self._knowledge.pinned(relation, mapping.tuples[0])
        knowledge.mapped_block(relation, mapping.tuples, "input mapping")
        self._knowledge = replace(knowledge, mappings={**knowledge.mappings, relation: mapping})

    def has_input_mapping(self, relation: str) -> bool:
        return relation in self._knowledge.mappings

    def set_sample_topk_facts(self, relation: str, amount: int) -> None:
        """Keep only the likeliest facts of this input in each sample of a forward call."""
        knowledge = self._knowledge
        knowledge.arity(relation)
        mappings = dict(knowledge.mappings)
        if relation in mappings:
            mappings[relation] = copy.copy(mappings[relation])
            mappings[relation].set_sample_topk_facts(amount)
        self._knowledge = replace(knowledge, mappings=mappings, retained={**knowledge.retained, relation: amount})

    def _set_options(self, **changes: Any) -> None:
        self._knowledge = replace(self._knowledge, options=replace(self._knowledge.options, **changes))

    def set_iter_limit(self, iter_limit: int | None = None) -> None:
        self._set_options(iteration_limit=iter_limit)

    def set_early_discard(self, early_discard: bool = True) -> None:
        self._set_options(early_discard=early_discard)

    def set_seed(self, seed: int) -> None:
        """Seed `uniform` and `categorical`."""
        self._set_options(seed=seed)

    def set_limits(self, **limits: float) -> None:
        """Change `growth_bytes`, `growth_seconds` or `derivations`."""
        self._set_options(limits=replace(self._knowledge.options.limits, **limits))

    def set_stop_at_goal(self, stop_at_goal: bool = True) -> None:
        self._knowledge = replace(self._knowledge, stop_at_goal=stop_at_goal)

    def requires_tag(self) -> bool:
        return self._provenance.takes_tags

    def is_probabilistic(self) -> bool:
        return self._provenance.probabilistic and not self._provenance.differentiable

    def supports_disjunctions(self) -> bool:
        return self._provenance.exclusive

    def get_front_ir(self) -> str:
        return program_text(self._knowledge.program)

    def get_back_ir(self) -> str:
        return plan_text(self.compile())

    def dump_front_ir(self) -> None:
        print(self.get_front_ir())


def report(database: Database) -> None:
    """Warn of whatever made a run's result less than the program's meaning."""
    for warning in database.warnings.values():
        warn(warning)
    if database.unfinished:
        names = ", ".join(sorted({spoken(name) for name in database.unfinished}))
        message = f"the iteration limit of {database.options.iteration_limit} stopped {names} before the fixpoint"
        warn(Diagnostic("iteration-limit", message, None, "the result may lack tuples; raise or remove the limit"))
