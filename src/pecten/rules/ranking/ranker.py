"""Rules laid over a graph, and the tasks that answer queries with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pecten.errors import data_error
from pecten.rules import table as columns
from pecten.rules.files.triples import Triples
from pecten.rules.graph import Graph
from pecten.rules.grounding import NONE, SELF, UNLIMITED, scratch_memory
from pecten.rules.options import require
from pecten.rules.ranking import learned
from pecten.rules.ranking.kernels import CHANNELS, DEPTH, Firings, Plan, Results, answer_queries, trigger
from pecten.rules.ruleset import RuleSet
from pecten.rules.scoring import Fitted, Scoring
from pecten.rules.table import PATH, REFLEXIVE, ZERO, reversed_chains
from pecten.runtime.jit import Array
from pecten.runtime.ragged import ranges, run_starts, starts_of

_QUERIES_PER_TASK = 256
_TIGHT_STEPS, _LOOSE_STEPS, _MANY_PATH_RULES = 200_000, 4_000_000, 20_000
_CERTAINTY = 1 - 1e-12


@dataclass(frozen=True)
class Uses:
    """A plan, with the rule behind each use and the confidence that it was given."""

    plan: Plan
    rules: Array
    confidences: Array


@dataclass(frozen=True)
class Answers:
    """What a batch of queries gives. `top` is best first, and `scores`, from 0 to 1, are what users see."""

    better: Array
    tied: Array
    was_cut: Array
    top: Array
    scores: Array


@dataclass(frozen=True)
class Queries:
    """A task: queries (entity, label, ?). Query i has the answers `held_out[starts[i]:starts[i + 1]]`."""

    label: int
    entities: Array
    starts: Array
    held_out: Array
    top: int = 0

    @staticmethod
    def batches(graph: Graph, asked: Array, known: Array) -> list["Queries"]:
        """The distinct queries behind the keys `asked`, each with its answers among the sorted keys `known`."""
        entities, labels = np.divmod(np.unique(asked // graph.size), graph.labels)
        order = np.argsort(labels, kind="stable")
        batches = []
        for places in np.split(order, run_starts(labels[order])[1:]) if len(order) else ():
            for part in np.array_split(places, -(-len(places) // _QUERIES_PER_TASK)):
                label = int(labels[part[0]])
                low, high = (np.searchsorted(known, graph.key(entities[part], label, end)) for end in (0, graph.size))
                starts = np.concatenate([[0], np.cumsum(high - low)])
                held_out = known[ranges(low, high)] % graph.size
                batches.append(Queries(label, entities[part], starts, held_out))
        return sorted(batches, key=lambda batch: -len(batch.entities))

    def owners(self) -> Array:
        """The query of each held-out answer."""
        return np.repeat(np.arange(len(self.entities)), np.diff(self.starts))

    def keys(self, graph: Graph) -> Array:
        return graph.key(self.entities[self.owners()], self.label, self.held_out)

    def is_held_out(self, candidates: Array) -> Array:
        """For a matrix with a row for each query."""
        span = int(max(candidates.max(initial=0), self.held_out.max(initial=0))) + 2
        return np.isin(np.arange(len(candidates))[:, None] * span + candidates, self.owners() * span + self.held_out)

    def run(self, ranker: "Ranker") -> Answers:
        return ranker.answer(self)


class Ranker:
    """Naming any field of `Scoring` sets aside what was fitted, except tuned confidences.

    A query may take about `max_steps` steps through the graph, 0 for any number. Rules are applied best first, and
    one that needs more than its share of what is left is skipped for that query.
    """

    def __init__(
        self,
        rules: RuleSet,
        train: Triples,
        others: Sequence[pa.Table] = (),
        drop_linked: bool = False,
        max_steps: int | None = None,
        **scoring: Any,
    ) -> None:
        require("max_steps", max_steps or 0, 0, UNLIMITED, whole=True)
        self.rules, self.scoring = rules, Scoring(**scoring)
        self.fitted = Fitted(confidences=rules.fitted.confidences) if scoring else rules.fitted
        self.graph = graph = Graph(train, others, rules.relations)
        if len(rules) and not graph.edges.subject_starts[2 * len(rules.relations)]:
            hint = "give the triples that the rules were learned from, with the columns head, relation and tail"
            raise data_error("other-graph", "the rules and the training triples have no relation in common", hint)
        self.table, self.places = rules.table_over(graph)
        self.kinds, self.lengths = self.table.kinds(), self.table.lengths()
        if max_steps is None:
            max_steps = _TIGHT_STEPS if np.count_nonzero(self.kinds == PATH) > _MANY_PATH_RULES else _LOOSE_STEPS
        self.drop_linked, self.max_steps = bool(drop_linked), int(max_steps) or UNLIMITED
        self.first_labels = np.stack([self.table.chains[:, 0], reversed_chains(self.table.chains)[:, 0]])
        relations = (self.table.rows[:, columns.HEAD] >> 1).astype(np.min_scalar_type(graph.labels))
        self._by_relation = np.argsort(relations, kind="stable")
        self._relation_starts = starts_of(relations, len(graph.relations))

    def with_fitted(self, fitted: Fitted, scoring: Scoring | None = None) -> "Ranker":
        other = object.__new__(Ranker)
        vars(other).update(vars(self), fitted=fitted, scoring=scoring or self.scoring)
        return other

    def rules_of(self, label: int) -> Array:
        return self._by_relation[self._relation_starts[label >> 1] : self._relation_starts[(label >> 1) + 1]]

    def uses(self, label: int, entities: Array) -> Uses:
        graph, fitted, scoring = self.graph, self.fitted, self.fitted.choices.get(label, self.scoring)
        rules, is_asked = self.rules_of(label), np.zeros(graph.size + 2, bool)
        rows, kinds, is_asked[entities] = self.table.rows[rules], self.kinds[rules], True
        sides = ((rows[:, columns.HEAD] ^ label) & 1) * (kinds != REFLEXIVE)
        needed = (sides == 0) | (kinds == PATH) | (is_asked[rows[:, columns.CONSTANT]] & (kinds != ZERO))
        rules, rows, kinds, sides = rules[needed], rows[needed], kinds[needed], sides[needed]
        if fitted.confidences is None:
            functional = label & ~1 | (len(graph.subjects(label | 1)) > len(graph.subjects(label & ~1)))
            confidences = scoring.confidences(rows, kinds, ((rows[:, columns.HEAD] ^ functional) & 1))
        else:
            confidences = fitted.confidences[self.places[rules]]
        order = np.argsort(-confidences, kind="stable")[: np.count_nonzero(confidences)]
        clusters = np.arange(len(order))
        if fitted.clusters is not None:  # A cluster's rules stay together, at the place of its best.
            numbers = fitted.clusters[self.places[rules], label & 1][order]
            _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
            clusters, order = np.sort(firsts[inverse]), order[np.argsort(firsts[inverse], kind="stable")]
        rules, rows, kinds, sides, confidences = (each[order] for each in (rules, rows, kinds, sides, confidences))
        bodies, constants, ends = (rows[:, column] for column in range(columns.BODY, columns.END + 1))
        lengths = self.lengths[rules]
        by_constant = (sides == 1) & (kinds != PATH)
        keys = trigger(
            graph.size,
            np.where(by_constant | (lengths == 0), graph.labels, self.first_labels[sides, bodies]),
            np.where(by_constant, constants, np.where((lengths == 1) & (ends != SELF), ends, NONE)),
        )
        triggered = np.argsort(keys)
        plan = Plan(
            np.stack(
                [bodies, constants, ends, sides, clusters, learned.channels(kinds, sides, lengths)], 1, dtype=np.int32
            ),
            -np.log1p(-np.minimum(confidences, _CERTAINTY, dtype=np.float64)),
            self.table.chains,
            keys[triggered],
            triggered,
            scoring.shares(),
            label,
            bool(self.rules.object_identity),
            scoring.aggregation == "max+",
            self.drop_linked,
            self.max_steps,
        )
        return Uses(plan, rules, confidences)

    def run(self, queries: Queries, uses: Uses, top: int, with_evidence: bool = False) -> tuple[Results, Firings]:
        """The kernel's own results, and the firings of the last query."""
        graph, plan, count, answers = self.graph, uses.plan, len(queries.entities), len(queries.held_out)
        cells = count * top * CHANNELS * DEPTH * with_evidence
        out = Results(
            np.zeros(count, bool),
            np.zeros(answers),
            np.zeros(answers),
            np.full((count, top), NONE, np.int32),
            np.zeros((count, top)),
            np.zeros((count, top)),
            np.zeros(count + 1, np.int64),
            np.empty((cells, 3), np.int32),
            np.empty(cells, np.uint16),
        )
        memory = scratch_memory(graph, plan.chains.shape[1])
        buffers = (np.empty(top * CHANNELS, np.int32), np.empty(top), np.empty(top, np.int32))
        done, room = 0, 2 * _TIGHT_STEPS
        while True:
            firings = Firings.empty(graph.size, len(plan.uses), room)
            arguments = (firings, queries.entities, queries.starts, queries.held_out, *buffers, out, done)
            done, fired = answer_queries(graph.edges, plan, memory, *arguments)
            if done == count:
                return out, firings._replace(uses=firings.uses[:fired])
            room *= 4

    def shortlists(self, queries: Queries, uses: Uses) -> tuple[Results, learned.Shortlists]:
        """The results, and what the learned ranker needs to know of each query's best candidates."""
        out, _ = self.run(queries, uses, learned.SHORTLIST, with_evidence=True)
        rules = uses.rules[out.evidence[: out.evidence_starts[-1], 0]]
        return out, learned.Shortlists.of(
            self.graph, queries.entities, uses.plan, out, self.table.rows[rules], self.places[rules]
        )

    def answer(self, queries: Queries) -> Answers:
        uses, top = self.uses(queries.label, queries.entities), min(queries.top, self.graph.size)
        if self.fitted.parameters is None:
            answers = _in_order(self.run(queries, uses, top)[0], uses.plan.lexicographic)
        else:
            answers = self._reranked(queries, uses, top)
        if self.fitted.calibration is None:
            return answers
        return replace(answers, scores=np.interp(answers.scores, *self.fitted.calibration))

    def _reranked(self, queries: Queries, uses: Uses, top: int) -> Answers:
        """The learned ranker orders the shortlist. The candidates below it keep their order."""
        out, lists = self.shortlists(queries, uses)
        shares = lists.shares(self.fitted, queries.label)
        owners = queries.owners()
        answer, place = np.nonzero((out.top[owners] == queries.held_out[:, None]) & lists.listed[owners])
        rivals = np.where(queries.is_held_out(out.top), 0, shares)[owners[answer]]
        own = shares[owners[answer], place][:, None]
        out.better[answer], out.tied[answer] = (rivals > own).sum(1), (rivals == own).sum(1) + 1
        below = _in_order(self.run(queries, uses, top)[0] if top > learned.SHORTLIST else out, False)
        floor = np.where(lists.listed, shares, 1).min(1, keepdims=True)
        scores, candidates = below.scores * floor, below.top
        order = np.lexsort((out.top, -shares))
        head = np.s_[:, : learned.SHORTLIST]
        listed = np.take_along_axis(lists.listed, order, 1)
        scores[head] = np.where(listed, np.take_along_axis(shares, order, 1), scores[head])
        candidates[head] = np.where(listed, np.take_along_axis(out.top, order, 1), candidates[head])
        return Answers(out.better, out.tied, out.was_cut, candidates[:, :top], scores[:, :top])


def _in_order(out: Results, lexicographic: bool) -> Answers:
    order = np.lexsort((out.top, -out.top_scores))
    scores = -np.expm1(-np.take_along_axis(out.top_weights if lexicographic else out.top_scores, order, 1))
    return Answers(out.better, out.tied, out.was_cut, np.take_along_axis(out.top, order, 1), scores)
