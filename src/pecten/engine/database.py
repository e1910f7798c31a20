"""The state of one run: its tables, its values and its derivation graph."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.strata import spoken
from pecten.compiler.plan import Plan
from pecten.compiler.symbols import Relation
from pecten.engine.facts import FactBlock, exclusion_only
from pecten.engine.limits import Budget, Limits
from pecten.engine.storage.table import Table
from pecten.errors import Diagnostic, Span
from pecten.graph.graph import Graph, arrange
from pecten.graph.recording import FALSE, NOT, TRUE, Label, Recording
from pecten.graph.simplification import without_impossible
from pecten.provenance.base import Effort, Evaluation, Evaluator, Evidence, Provenance, Tracking
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import Pool
from pecten.values.text import printed


@dataclass(frozen=True, slots=True)
class Observation:
    atom: str
    holds: bool

    def __str__(self) -> str:
        return self.atom if self.holds else f"not {self.atom}"


def observation_table(number: int) -> str:
    """The relation without columns that holds where an observation does."""
    return f"#observed {number}"


@dataclass(frozen=True, slots=True)
class Options:
    iteration_limit: int | None = None
    early_discard: bool = True
    seed: int = 1234
    limits: Limits = field(default_factory=Limits)
    effort: Effort = field(default_factory=Effort)
    observations: tuple[Observation, ...] = ()


class Database:
    def __init__(self, plan: Plan, provenance: Provenance, options: Options, pool: Pool, samples: int) -> None:
        self.plan, self.options = plan, options
        self.provenance = provenance.with_effort(replace(options.effort, seed=options.seed))
        self.pool, self.samples = pool, samples
        self.entities = Entities(plan.symbols.constructors, pool)
        self.tables: dict[str, Table] = {}
        self.budget = Budget(options.limits)
        self.variables: dict[FactBlock, Array] = {}  # For each fact of a block, its input variable or -1.
        self.unfinished: list[str] = []  # The relations that the iteration limit cut short.
        self.failures: Counter[Span] = Counter()  # How many derivations each expression has dropped.
        self.warnings: dict[Span, Diagnostic] = {}
        self.read_weights = False  # Whether the tuples depend on the tags, so that other tags need another run.
        self.drew = False
        # For inputs that were computed from tags: each adds their gradient to that of the inputs behind them.
        self.pullbacks: list[Callable[[Array], None]] = []

    @cached_property
    def recording(self) -> Recording:
        return Recording()

    @cached_property
    def random(self) -> np.random.Generator:
        self.drew = True
        return np.random.default_rng(self.options.seed)

    def graph(self, nodes: Array) -> Graph:
        graph, provenance = arrange(self.recording.kinds, self.recording.derivations, nodes), self.provenance
        cuts = provenance.probabilistic and provenance.tracking is Tracking.UNCERTAIN and not provenance.idempotent
        return without_impossible(graph) if cuts and graph.is_cyclic and NOT in self.recording.kinds else graph

    def evaluate(self, nodes: Array, gradient: bool = False, log: bool = False) -> Evaluation:
        """The tags of `nodes` under the inputs' own weights. `kept` is whether each one's tuple exists."""
        graph = self.graph(nodes)
        return self._apply(self.provenance.prepare(graph, self.recording.inputs), graph.roots != FALSE, gradient, log)

    def answer(
        self, nodes: Array, gradient: bool = False, log: bool = False, samples: Array | None = None
    ) -> Evaluation:
        """`evaluate` given the observations, once the run is over. `samples` has the sample of each node."""
        return self._apply(*self.prepare(nodes, samples), gradient, log)

    def prepare(self, nodes: Array, samples: Array | None = None) -> tuple[Evaluator, Array]:
        """An evaluator of `nodes` given the observations, and which of them have any derivation."""
        inputs, observations = self.recording.inputs, self.options.observations
        if not observations:
            graph = self.graph(nodes)
            return self.provenance.prepare(graph, inputs), graph.roots != FALSE
        observed = self.observed_nodes()
        graph, keyed = self.graph(np.concatenate([nodes, observed.ravel()])), len(observed) > 1
        evidence = Evidence(list(map(str, observations)), len(observed), samples if keyed else None)
        return self.provenance.prepare_given(graph, inputs, evidence), graph.roots[: len(nodes)] != FALSE

    def observed_nodes(self) -> Array:
        """[samples, observations], with a single row unless some observation depends on the sample."""
        names = list(map(observation_table, range(len(self.options.observations))))
        nodes = np.full((1 if self.plan.keyed.isdisjoint(names) else max(self.samples, 1), len(names)), FALSE)
        for column, name in zip(nodes.T, names):
            if name in self.plan.keyed:
                column[self.tables[name].columns[0]] = self.nodes_of(name)
            elif len(self.tables[name]):
                column[:] = self.nodes_of(name)
        return nodes if self.samples else np.full_like(nodes, TRUE)

    def _apply(self, evaluator: Evaluator, derived: Array, gradient: bool, log: bool) -> Evaluation:
        evaluation, pullbacks = evaluator(self.recording.inputs.weights[None], gradient, log), self.pullbacks.copy()
        evaluation.kept = (evaluation.kept | (not self.options.early_discard)) & derived
        direct = evaluation.backward
        if direct and pullbacks:

            def backward(seeds: Array) -> Array:
                gradients = direct(seeds)
                for pullback in reversed(pullbacks):
                    pullback(gradients[0])
                return gradients

            evaluation.backward = backward
        return evaluation

    def constant(self, variable: int) -> int:
        """The word of one of the plan's constants."""
        value, kind = self.plan.symbols.constants[variable].value, self.plan.types[variable]
        return self.entities.build(value) if kind is t.ENTITY else self.pool.word(value, kind)

    def nodes_of(self, relation: str) -> Array:
        table = self.tables[relation]
        return table.nodes if table.tagged else np.full(len(table), TRUE)

    def order_of(self, relation: str) -> Array:
        table = self.tables[relation]
        return self.pool.order(table.columns, self.plan.kinds[relation], len(table))  # type: ignore[arg-type]

    def new_inputs(self, weights: Array, text: str, span: Span, **traits: object) -> Array:
        """The nodes of inputs that a rule makes."""
        variables = self.recording.inputs.add(weights, lambda i: Label(f"{text} at {span} #{i + 1}", span), **traits)  # type: ignore[arg-type]
        return self.recording.nodes(len(variables), variables)

    def uncertain(self, block: FactBlock) -> Array | None:
        """Which facts of a block are inputs, or None if none is."""
        provenance = self.provenance
        if provenance.tracking is Tracking.NOTHING or ir.is_always_certain(block.relation):
            return None
        if provenance.tracking is Tracking.FACTS:
            return np.ones(len(block), np.bool_)
        grouped = block.groups is not None and provenance.exclusive
        if block.weights is None and not grouped:
            return None
        found = block.groups >= 0 if block.groups is not None and grouped else np.zeros(len(block), np.bool_)
        if block.weights is not None:
            found |= (block.weights == block.weights) & (block.weights != provenance.one)
        if block.varying is not None:
            found |= block.varying
        return found if found.any() else None

    def leaves(self, block: FactBlock, uncertain: Array | None) -> Array:
        """A node for each fact: a new input, or TRUE."""
        nodes = np.full(len(block), TRUE)
        if uncertain is None:
            return nodes
        chosen, provenance = np.flatnonzero(uncertain), self.provenance
        weights = np.ones(len(chosen)) if block.weights is None else block.weights[chosen]
        weights[weights != weights] = 1.0
        grouped = block.groups is not None and provenance.exclusive
        pool, relations = self.pool, self.plan.symbols.relations
        variables = self.recording.inputs.add(
            weights.clip(provenance.lowest, provenance.highest),
            lambda i: fact_label(block, int(chosen[i]), pool, relations),
            block.groups[chosen] if block.groups is not None and grouped else None,
            exclusion_only(block)[chosen] if grouped else False,
            None if block.objects is None else [block.objects[i] for i in chosen.tolist()],
        )
        self.variables[block] = np.full(len(block), -1)
        self.variables[block][chosen] = variables
        nodes[chosen] = self.recording.nodes(len(chosen), variables)
        return nodes

    def add_derived(self, table: Table, columns: Array, left: Array | int = TRUE, right: Array | int = TRUE) -> None:
        """Add rows, each with one derivation."""
        before = len(table)
        rows = table.add(columns)
        if table.tagged:
            table.nodes[before:] = self.recording.nodes(len(table) - before)
            self.recording.derive(table.nodes[rows], left, right)

    def report_overflow(self, kind: t.Type, head: str, span: Span, rule: Span) -> None:
        wider = t.F64 if kind.interned else t.I128 if kind.high >= t.I64.high else t.I64
        message = f"`{kind}` overflowed, so some derivations of {spoken(head)} were dropped"
        self.warnings.setdefault(rule, Diagnostic("overflow", message, span, f"use a wider type, such as `{wider}`"))


def fact_text(relation: str, row: Sequence[int] | Array, kinds: Sequence[t.Type], pool: Pool) -> str:
    values = (printed(pool.value(word, kind), kind) for word, kind in zip(row, kinds))
    return f"{relation}({', '.join(values)})"


def fact_label(block: FactBlock, fact: int, pool: Pool, relations: Mapping[str, Relation]) -> Label:
    if block.relation.startswith("#tag"):
        return Label(f"the tag of `{relations[block.relation].span.text}`")
    text = fact_text(block.relation, block.columns[:, fact], block.kinds, pool)
    return Label(text, block.spans[fact] if block.spans else None, block.ordinals[fact] if block.ordinals else None)
