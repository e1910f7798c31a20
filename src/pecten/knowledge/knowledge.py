"""Everything that a context has been told, as one value. Adding to it gives a new one."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pecten.compiler import ir
from pecten.compiler.plan import Plan, default_outputs, make_plan
from pecten.compiler.program import Program
from pecten.compiler.rewriting.choice import Laws, rewritten
from pecten.compiler.rewriting.demand import Workload
from pecten.engine.database import Database, Options, observation_table
from pecten.engine.facts import FactBlock, bad_tag, check_tags, text_blocks
from pecten.engine.run import REPLAN_GROWTH, Engine
from pecten.errors import Diagnostic, data_error, suggest, warn
from pecten.knowledge.atoms import with_atoms
from pecten.knowledge.facts import FactReader
from pecten.knowledge.mappings import InputMapping
from pecten.provenance.base import Factoring, Provenance, Tracking
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import Pool
from pecten.values.python import types_of

BYTES_A_CELL = 6  # In a file.


@dataclass(frozen=True, eq=False)
class Knowledge:
    program: Program = field(default_factory=Program)
    pool: Pool = field(default_factory=Pool)  # It only grows, so copies can share it.
    # The facts from Python, as a chain of (block, earlier chain) that grows in constant time.
    added: tuple[FactBlock, Any] | None = None
    mappings: dict[str, InputMapping] = field(default_factory=dict)
    non_probabilistic: frozenset[str] = frozenset()
    retained: dict[str, int] = field(default_factory=dict)  # How many facts of a list each forward call keeps.
    options: Options = field(default_factory=Options)
    stop_at_goal: bool = False
    has_tags: bool = False  # Whether some fact or rule from Python has a tag.
    learns: bool = False  # Whether some such tag is a tensor that needs a gradient.

    @cached_property
    def blocks(self) -> list[FactBlock]:
        found, link = [], self.added
        while link:
            block, link = link
            found.append(block)
        return found[::-1]

    def entities(self, pool: Pool | None = None) -> Entities:
        return Entities(self.program.symbols.constructors, pool or self.pool)

    def arity(self, relation: str) -> int:
        relations = self.program.symbols.relations
        if relation not in relations:
            hint = suggest(
                str(relation), self.program.symbols.user_relations(), "declare it with `add_relation` or `type`"
            )
            raise data_error("unknown-relation", f"unknown relation `{relation}`", hint)
        return len(relations[relation].columns or ())

    def pinned(self, relation: str, example: Any = ()) -> "Knowledge":
        """Fix a relation's types, since values are about to be stored in them. `example` is one of its rows."""
        program = self.program.pinned(
            relation, list(map(types_of, example if isinstance(example, tuple | list) else [example]))
        )
        return self if program is self.program else replace(self, program=program)

    def reader(self, relation: str, provenance: Provenance, where: Callable[[int], str]) -> FactReader:
        tagged = provenance.takes_tags and relation not in self.non_probabilistic
        return FactReader(relation, self.arity(relation), provenance, tagged, where)

    def with_block(self, block: FactBlock) -> "Knowledge":
        if block.weights is None:
            return replace(self, added=(block, self.added))
        has_tags = self.has_tags or not np.isnan(block.weights).all()
        return replace(self, added=(block, self.added), has_tags=has_tags, learns=self.learns or _learns(block))

    @property
    def has_probabilities(self) -> bool:
        return self.has_tags or bool(self.options.observations) or self.program.has_probabilities

    def with_rows(
        self, relation: str, elements: list[Any], disjunctions: Iterable[Iterable[int]] | None, provenance: Provenance
    ) -> "Knowledge":
        if elements and not self.arity(relation) and self.program.symbols.relations[relation].columns is None:
            # Only `{}` has been given, so the first fact decides how many columns there are.
            first = elements[0] if isinstance(elements[0], tuple | list) else (elements[0],)
            row = first[1] if len(first) == 2 and isinstance(first[1], tuple | list) else first
            widened = replace(self, program=self.program.with_arity(relation, len(row)))
            return widened.with_rows(relation, elements, disjunctions, provenance)
        reader = self.reader(relation, provenance, lambda place: f"`{relation}`, fact {place}")
        tags, rows = reader.split(elements)
        if not rows:
            return self
        knowledge = self.pinned(relation, rows[0])
        kinds = knowledge.program.kinds_of(relation)
        block = FactBlock(relation, kinds, reader.columns(rows, kinds, self.entities()))
        if tags is not None:
            block, _ = reader.with_tags(block, tags)
        groups = None if disjunctions is None else reader.groups([disjunctions], np.array([len(rows)]))
        return knowledge.with_block(with_origins(reader.finish(block, groups)))

    def mapped_block(self, relation: str, tuples: list[Any], what: str, pool: Pool | None = None) -> FactBlock:
        """The tuples of an input or output mapping, checked against the relation's types."""
        reader = FactReader(
            relation,
            self.arity(relation),
            Provenance("unit"),
            False,
            lambda i: f"the {what} of `{relation}`, entry {i}",
        )
        kinds = self.program.kinds_of(relation)
        return FactBlock(relation, kinds, reader.columns(tuples, kinds, self.entities(pool)))

    def plan(self, wanted: Collection[str] | None = None, inputs: Collection[str] = ()) -> Plan:
        supplied = {*inputs, *self.mappings, *(block.relation for block in self.blocks)}
        program, observations = self.program, self.options.observations
        if observations:
            observed = {observation_table(number): each for number, each in enumerate(observations)}
            symbols, program = program.symbols, with_atoms(program, observed)
            wanted = [*((symbols.queries or symbols.user_relations()) if wanted is None else wanted), *observed]
        plan = make_plan(program, wanted, supplied, self.stop_at_goal)
        for warning in plan.warnings:
            warn(warning)
        return plan

    def fast_plan(
        self,
        provenance: Provenance,
        wanted: Collection[str] | None = None,
        inputs: Mapping[str, float] | None = None,
        varying: Collection[str] = (),
    ) -> Plan:
        """`plan`, with the rewritings that leave this provenance's results as they are.

        Only the `wanted` relations, or else the outputs, are sure to be whole. `inputs` says about how many facts some
        relations will be given, and those that are `varying` get new ones in each of many runs.
        """
        plan = self.plan(wanted, inputs or ())
        if self.options.iteration_limit is not None or plan.goal:  # What these cut off depends on the rounds.
            return plan
        literals = (literal for clause in plan.clauses for literal in clause.body)
        if provenance.tracking is Tracking.FACTS and any(isinstance(each, ir.Coin | ir.Choice) for each in literals):
            return plan  # Its tags name a rule's inputs by the order in which they were made.
        distributive = provenance.factoring is Factoring.ALWAYS
        absorptive = provenance.idempotent and (provenance.probabilistic or provenance.tracking is Tracking.NOTHING)
        outputs = {*(default_outputs(plan.symbols) if wanted is None else wanted)}
        outputs.update(map(observation_table, range(len(self.options.observations))))
        workload = None
        # A user's own algebra could show the order in which derivations are found.
        if not provenance.takes_objects and any(name not in outputs for name in plan.kinds if not ir.is_internal(name)):
            workload = Workload(outputs, self.fact_counts() + Counter(inputs), varying)
        laws = Laws(distributive, provenance.idempotent, absorptive)
        return rewritten(plan, laws, workload, self.options.switched_off)

    def fact_counts(self) -> Counter[str]:
        """About how many facts each relation has. A file is judged by its size."""
        counts, symbols = Counter[str](), self.program.symbols
        for facts in symbols.facts:
            counts[facts.relation] += len(facts.rows)
        for block in self.blocks:
            counts[block.relation] += len(block)
        for name, file in symbols.input_files.items():
            if os.path.isfile(file.path):
                counts[name] += os.path.getsize(file.path) // (BYTES_A_CELL * max(1, self.arity(name)))
        return counts

    def has_outgrown(self, plan: Plan) -> bool:
        """Whether some relation has so many more facts than the plan assumed that another plan may be better."""
        assumed = plan.assumed_facts
        if assumed is None:
            return False
        return any(count > REPLAN_GROWTH * (assumed.get(name, 0) + 4) for name, count in self.fact_counts().items())

    def run(self, provenance: Provenance, wanted: Collection[str] | None = None) -> Database:
        if wanted is None:
            wanted = [name for name in self.plan().kinds if not ir.is_internal(name)]
        plan, pool = self.fast_plan(provenance, wanted), self.pool.fork()
        return Engine(plan, provenance, self.options).run(self.facts(plan, provenance, pool), pool)

    def facts(self, plan: Plan, provenance: Provenance, pool: Pool) -> list[FactBlock]:
        """The facts of the text, of files and from Python, with the values that tensor tags have now."""
        if self.options.observations and not provenance.takes_evidence:
            raise provenance.evidence_error()
        entities = self.entities(pool)
        blocks = list(text_blocks(self.program, entities))
        for block in blocks:
            check_tags(block, provenance, lambda _, name=block.relation: f"a fact of `{name}`")  # type: ignore[misc]
            if provenance.tracking is Tracking.NOTHING:
                _warn_of_zero(block, provenance)
        for relation, file in self.program.symbols.input_files.items():
            if relation in plan.kinds or t.ENTITY in self.program.kinds_of(relation):
                from pecten.io.tables import read_table

                blocks.append(read_table(file, relation, self.program.kinds_of(relation), entities, provenance))
        return blocks + [refreshed(block, provenance) for block in self.blocks]


def _learns(block: FactBlock) -> bool:
    return block.varying is not None and any(tag is not None and tag.requires_grad for tag in block.objects or ())


def with_origins(block: FactBlock) -> FactBlock:
    """Note the parameters that its tensor tags were computed from, so that a layer can tell when those go stale."""
    if block.varying is None or block.objects is None:
        return block
    from pecten.tensors.stored import origins_of

    return replace(block, origins=origins_of(tag for tag in block.objects if tag is not None))


def _warn_of_zero(block: FactBlock, provenance: Provenance) -> None:
    if block.weights is not None and block.spans and (block.weights == 0).any():
        message = f"this fact has the tag 0, but `{provenance.name}` ignores tags, so it holds"
        span = block.spans[int((block.weights == 0).argmax())]
        warn(Diagnostic("ignored", message, span, "choose a provenance that reads probabilities, such as `auto`"))


def refreshed(block: FactBlock, provenance: Provenance) -> FactBlock:
    """The block with the current values of its tensor tags, which an optimiser may have changed."""
    if block.varying is None or block.objects is None or block.weights is None:
        return block
    from pecten.tensors.conversion import as_array
    from pecten.tensors.stored import current_tags

    current, weights = as_array(current_tags([tag for tag in block.objects if tag is not None])), block.weights.copy()
    weights[block.varying] = current
    block = replace(block, weights=weights)
    if np.isnan(current).any():
        raise bad_tag(f"a tensor tag of `{block.relation}`", np.nan, provenance)
    check_tags(block, provenance, lambda place: f"`{block.relation}`, fact {place}")
    return block
