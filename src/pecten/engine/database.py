"""The state of one run: its tables, its values and its derivation graph."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.compiler import ir
from pecten.compiler.passes.strata import spoken
from pecten.compiler.plan import Plan
from pecten.compiler.symbols import RelationSchema
from pecten.engine.costs import Costs
from pecten.engine.facts import FactBlock, exclusion_only
from pecten.engine.limits import Limits, RunBudget
from pecten.engine.storage.table import Table
from pecten.errors import Diagnostic, Span, warn
from pecten.graph.graph import Graph
from pecten.graph.inputs import Label, UsedInputs
from pecten.graph.nodes import FALSE, TRUE
from pecten.graph.recording import Recording
from pecten.provenance.base import Draws, Effort, Evaluation, Evaluator, Evidence, Provenance, Tracking
from pecten.runtime.jit import Array
from pecten.values import types as t
from pecten.values.entities import Entities
from pecten.values.pool import Pool
from pecten.values.text import printed

LARGE_RECURSION = 30_000  # Derivations.
RECURSIVE_SHARE = 0.5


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
    switched_off: tuple[str, ...] = ()  # The names of rewritings.


class WeightedDraws(NamedTuple):
    """Some draws among weighted alternatives. Each is made in the worlds in which its derivation holds."""

    variables: Array  # [draws, alternatives]
    conditions: Array  # [literals, draws]: the nodes of that derivation's uncertain literals.


class Prepared(NamedTuple):
    """Some nodes of a run, ready to be evaluated under any weights for its `inputs`."""

    evaluator: Evaluator
    inputs: UsedInputs
    derived: Array  # Which of the nodes have any derivation.
    discards: bool
    pullbacks: Sequence[Callable[[Array], None]]

    def exists(self, kept: Array) -> Array:
        """Whose tuples are part of the result, given an evaluation's `kept`."""
        return (kept | (not self.discards)) & self.derived

    def through_pullbacks(self, gradients: Array) -> Array:
        """Pass the gradient by the inputs that were computed from tags on to the inputs behind them."""
        whole = np.zeros(len(self.inputs.every))
        whole[self.inputs.variables] = gradients[0]
        for pullback in reversed(self.pullbacks):
            pullback(whole)
        return whole[None, self.inputs.variables]


class Database:
    def __init__(
        self, plan: Plan, provenance: Provenance, options: Options, pool: Pool, samples: int, draws: Draws | None = None
    ) -> None:
        self.plan, self.options = plan, options
        self.provenance = provenance.with_effort(options.effort)
        self.pool, self.samples, self.draws = pool, samples, draws or Draws(options.seed)
        self.entities = Entities(plan.symbols.constructors, pool)
        self.tables: dict[str, Table] = {}
        self.blocks: Mapping[str, Sequence[FactBlock]] = {}  # The facts of each table.
        self.reused: Collection[str] = ()  # The relations that an earlier run evaluated.
        self.derivations: dict[str, int] = {}  # How many each stratum recorded, by its first relation.
        self.costs: Costs | None = None  # Only if the run is profiled.
        self.budget = RunBudget(options.limits)
        self.variables: dict[FactBlock, Array] = {}  # For each fact of a block, its input variable or -1.
        self.weighted_draws: list[WeightedDraws] = []
        self.unfinished: list[str] = []  # The relations that the iteration limit cut short.
        self.failures: Counter[Span] = Counter()  # How many derivations each expression has dropped.
        self.warnings: dict[Span, Diagnostic] = {}
        self.read_weights = False  # Whether the tuples depend on the tags, so that other tags need another run.
        # For inputs that were computed from tags: each adds their gradient to that of the inputs behind them.
        self.pullbacks: list[Callable[[Array], None]] = []

    @cached_property
    def recording(self) -> Recording:
        return Recording()

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.draws.seed)

    def graph(self, nodes: Array, also: Iterable[Array | slice] = ()) -> tuple[Graph, UsedInputs]:
        """The graph under `nodes`, over the inputs that they need and those in `also`."""
        if self.provenance.tracking is Tracking.FACTS:  # A fact's number among all the facts is part of such a tag.
            also = [slice(None)]
        return self.recording.graph(nodes, also)

    def evaluate(self, nodes: Array, samples: Array | None = None) -> Evaluation:
        """The tags of `nodes` so far, without the observations. `kept` is whether each one's tuple exists."""
        prepared = self.prepare(nodes, samples, given_evidence=False)
        evaluation = prepared.evaluator(prepared.inputs.weights[None], draws=self.draws)
        return replace(evaluation, kept=prepared.exists(evaluation.kept))

    def kept(self, nodes: Array) -> Array:
        """Only whether each one's tuple exists so far, which may cost less than its tag."""
        prepared = self.prepare(nodes, given_evidence=False, provenance=self.provenance.for_discarding())
        return prepared.exists(prepared.evaluator(prepared.inputs.weights[None], draws=self.draws).kept[0])

    def prepare(
        self,
        nodes: Array,
        samples: Array | None = None,
        also: Iterable[Array | slice] = (),
        given_evidence: bool = True,
        provenance: Provenance | None = None,
        reusable: bool = False,
    ) -> Prepared:
        """An evaluator of `nodes`. `samples` has the sample of each, and `also` the inputs that need a gradient.

        Unless it is `reusable`, it will be given only one row of weights.
        """
        observations = self.options.observations if given_evidence else ()
        pullbacks = self.pullbacks if given_evidence else []
        provenance = provenance or self.provenance
        is_worth_it = not (reusable or observations) and self._is_mostly_a_large_recursion()
        if is_worth_it and (found := provenance.prepare_recording(self.recording, nodes)):
            return Prepared(*found, nodes != FALSE, self.options.early_discard, pullbacks)
        observed = self.observed_nodes() if observations else np.empty((0, 0), np.int64)
        roots = np.append(nodes, observed) if observations else nodes
        graph, inputs = self.graph(roots, [slice(None)] if pullbacks else also)
        evidence = Evidence(list(map(str, observations)), len(observed)) if observations else None
        evaluator = provenance.prepare_for(graph, inputs, samples, evidence)
        return Prepared(evaluator, inputs, graph.roots[: len(nodes)] != FALSE, self.options.early_discard, pullbacks)

    def _is_mostly_a_large_recursion(self) -> bool:
        recorded = len(self.recording.derivations)
        if recorded < LARGE_RECURSION:
            return False
        recursions = [stratum.relations[0] for stratum in self.plan.strata if stratum.recursive]
        return sum(self.derivations.get(name, 0) for name in recursions) >= RECURSIVE_SHARE * recorded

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

    def constant(self, variable: int) -> int:
        """The word of one of the plan's constants."""
        value, kind = self.plan.symbols.constants[variable].value, self.plan.types[variable]
        return self.entities.build(value) if kind is t.ENTITY else self.pool.word(value, kind)

    def nodes_of(self, relation: str) -> Array:
        table = self.tables[relation]
        return table.nodes.astype(np.int64) if table.tagged else np.full(len(table), TRUE)

    def order_of(self, relation: str) -> Array:
        table = self.tables[relation]
        return self.pool.order(table.rows[:, : table.arity].T, self.plan.kinds[relation], len(table))  # type: ignore[arg-type]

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

    def report(self) -> None:
        """Warn of whatever made the run's result less than the program's meaning."""
        for warning in self.warnings.values():
            warn(warning)
        if self.unfinished:
            names = ", ".join(sorted({spoken(name) for name in self.unfinished}))
            message = f"the iteration limit of {self.options.iteration_limit} stopped {names} before the fixpoint"
            warn(Diagnostic("iteration-limit", message, None, "the result may lack tuples; raise or remove the limit"))

    def report_overflow(self, kind: t.Type, head: str, span: Span, rule: Span) -> None:
        wider = t.F64 if kind.interned else t.I128 if kind.high >= t.I64.high else t.I64
        message = f"`{kind}` overflowed, so some derivations of {spoken(head)} were dropped"
        self.warnings.setdefault(rule, Diagnostic("overflow", message, span, f"use a wider type, such as `{wider}`"))


def fact_text(relation: str, row: Sequence[int] | Array, kinds: Sequence[t.Type], pool: Pool) -> str:
    values = (printed(pool.value(word, kind), kind) for word, kind in zip(row, kinds))
    return f"{relation}({', '.join(values)})"


def fact_label(block: FactBlock, fact: int, pool: Pool, relations: Mapping[str, RelationSchema]) -> Label:
    if block.relation.startswith("#tag"):
        return Label(f"the tag of `{relations[block.relation].span.text}`")
    text = fact_text(block.relation, block.columns[:, fact], block.kinds, pool)
    return Label(text, block.spans[fact] if block.spans else None, block.ordinals[fact] if block.ordinals else None)
