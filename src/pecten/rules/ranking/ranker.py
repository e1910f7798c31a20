"""Rules laid over a graph, ready to answer queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pecten.errors import data_error
from pecten.rules import conditions as cond
from pecten.rules import table as columns
from pecten.rules.files.triples import Triples
from pecten.rules.graph import KnowledgeGraph, numbers_of
from pecten.rules.grounding import NONE, SELF, UNLIMITED, scratch_memory
from pecten.rules.models import CHANNELS, DEPTH, Calibrator, Reranker
from pecten.rules.options import require
from pecten.rules.ranking.answering import RawAnswers, answer_queries
from pecten.rules.ranking.firing import Firings, RulePlan, trigger
from pecten.rules.ranking.probabilities import calibrated_logits, query_inputs, share_terms, sigmoid
from pecten.rules.ranking.queries import QueryBatch
from pecten.rules.ranking.reranking import SHORTLIST, RerankerPass, Shortlists, channels, softmax
from pecten.rules.ruleset import RuleSet
from pecten.rules.scoring import Fitted, Scoring, second_value_factor
from pecten.rules.table import REFINED, REFLEXIVE, ZERO, mirrored_conditions, reversed_chains
from pecten.runtime.jit import Array
from pecten.runtime.structures.heaps import BestItems
from pecten.runtime.structures.ragged import starts_of

_TIGHT_STEPS, _LOOSE_STEPS, _MANY_PATH_RULES = 200_000, 4_000_000, 20_000
_STRONG = 0.5  # Under the default limit, rules of this confidence have a reserve of steps.
_POPULAR, _POPULAR_WEIGHT = 50, 0.01
_CLEARLY = 1.5
_FAMILIAR_SHARE = 0.8  # Of a relation's entities, if the model that leans on constants is to be used.


@dataclass(frozen=True)
class Uses:
    """A plan, with the rule behind each use and the confidence that it was given."""

    plan: RulePlan
    scoring: Scoring
    rules: Array
    confidences: Array  # [2, uses], as `RulePlan.weights`.


@dataclass(frozen=True)
class RankedAnswers:
    """What a batch of queries gives. `top` is best first. Scores, from 0 to 1, are what users see."""

    better: Array
    tied: Array
    answer_scores: Array
    answer_rules: Array  # The row in `Ranker.table` of each held-out answer's best rule, or NONE.
    was_cut: Array
    top: Array
    scores: Array


@dataclass(frozen=True)
class Reranked:
    """A batch's shortlists, with each candidate's share of its query."""

    raw: RawAnswers
    lists: Shortlists
    forward: RerankerPass
    shares: Array


class Ranker:
    """Naming any field of `Scoring` sets aside what was fitted, except tuned confidences.

    A query may take about `max_steps` steps through the graph, 0 for any number. Rules are applied best first, and
    one that needs more than its share of what is left is skipped for that query.
    """

    def __init__(
        self,
        rules: RuleSet,
        train: Triples | KnowledgeGraph,
        others: Sequence[pa.Table] = (),
        drop_linked: bool = False,
        max_steps: int | None = None,
        **scoring: Any,
    ) -> None:
        require("max_steps", max_steps or 0, 0, UNLIMITED, whole=True)
        self.rules, self.fitted = rules, rules.fitted
        if scoring:
            self.fitted = Fitted(Scoring(**scoring), confidences=rules.fitted.confidences)
        self.graph = graph = (
            train if isinstance(train, KnowledgeGraph) else KnowledgeGraph(train, others, rules.relations)
        )
        if len(rules) and not graph.edges.subject_starts[2 * len(rules.relations)]:
            hint = "give the triples that the rules were learned from, with the columns head, relation and tail"
            raise data_error("other-graph", "the rules and the training triples have no relation in common", hint)
        self.table, self.places = rules.table_over(graph)
        self.kinds, self.lengths = self.table.kinds(), self.table.lengths()
        self.drop_linked = bool(drop_linked)
        self.strong = _STRONG if max_steps is None else None  # A confidence.
        if max_steps is None:
            paths = np.count_nonzero(self.table.rows[:, columns.CONSTANT] == NONE)
            max_steps = _TIGHT_STEPS if paths > _MANY_PATH_RULES else _LOOSE_STEPS
        self.is_inductive: bool | None = None  # None leaves it to `models`.
        self.max_steps = int(max_steps) or UNLIMITED
        self._first_labels = np.stack([self.table.chains[:, 0], reversed_chains(self.table.chains)[:, 0]])
        self._least_support = 1 if (self.table.rows[:, columns.CORRECT] == 1).any() else 2
        relations = (self.table.rows[:, columns.HEAD] >> 1).astype(np.min_scalar_type(graph.labels))
        self._by_relation = np.argsort(relations, kind="stable")
        self._relation_starts = starts_of(relations, len(graph.relations))

    def changed(self, **attributes: Any) -> "Ranker":
        """A copy that shares the indexes, with other `attributes`, such as `fitted` or `max_steps`."""
        other = object.__new__(Ranker)
        vars(other).update(vars(self), **attributes)
        return other

    def without_constants(self) -> "Ranker | None":
        """The rules as they would be on a graph of other entities; None if that is no different."""
        table = self.rules.table
        names_entities = (table.conditions[:, :, cond.END] != NONE).any(1)[table.rows[:, columns.BODY]]
        names_entities |= table.rows[:, columns.CONSTANT] != NONE
        if not names_entities.any():
            return None
        return Ranker(replace(self.rules, fitted=self.fitted)[~names_entities], self.graph).changed(is_inductive=True)

    def rules_of(self, label: int) -> Array:
        """The rows of `table` whose head is the label's relation."""
        return self._by_relation[self._relation_starts[label >> 1] : self._relation_starts[(label >> 1) + 1]]

    def scoring_label(self, label: int) -> int:
        """Which of a relation's two queries gives a triple its score, given the label that asks for the tail.

        It asks for the tail, unless scores depend on a candidate's rivals and an entity has clearly fewer heads.
        """
        fan_outs = self.graph.mean_fan_outs
        if self.fitted.calibrator is not None:
            return label + bool(_CLEARLY * fan_outs[label + 1] < fan_outs[label])
        if self.fitted.choices.get(label + 1, self.fitted.scoring).aggregation == "odds":
            return label + (second_value_factor(self.graph, label + 1) < second_value_factor(self.graph, label) == 1)
        return label

    def uses(self, label: int, entities: Array | None = None) -> Uses:
        """The plan for queries of `label` about these `entities`, or about any."""
        fitted, scoring = self.fitted, self.fitted.choices.get(label, self.fitted.scoring)
        rules, sides = self._applicable(label, entities)
        confidences = self._confidences(label, rules, scoring)
        order = np.argsort(-confidences[0], kind="stable")[: np.count_nonzero(confidences[0])]
        clusters = np.arange(len(order))
        if fitted.clusters is not None:  # A cluster's rules stay together, at the place of its best.
            numbers = fitted.clusters[self.places[rules], label & 1][order]
            _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
            clusters, order = np.sort(firsts[inverse]), order[np.argsort(firsts[inverse], kind="stable")]
        rules, sides, confidences = rules[order], sides[order], confidences[:, order]
        bodies, constants, ends = self.table.rows[rules, columns.BODY : columns.END + 1].T
        kinds, lengths = self.kinds[rules], self.lengths[rules]
        by_constant = (sides == 1) & (constants != NONE)
        keys = trigger(
            self.graph.size,
            np.where(by_constant | (lengths == 0), self.graph.labels, self._first_labels[sides, bodies]),
            np.where(by_constant, constants, np.where((lengths == 1) & (ends != SELF), ends, NONE)),
        )
        triggered = np.argsort(keys)
        conditions, starts = self._conditions(label, bodies, kinds)
        uses = [bodies, constants, ends, sides, clusters, channels(kinds, sides, lengths), starts[:-1], starts[1:]]
        plan = RulePlan(
            uses=np.stack(uses, 1, dtype=np.int32),
            weights=np.ascontiguousarray(scoring.weights(confidences)),
            chains=self.table.chains,
            conditions=conditions,
            triggers=keys[triggered],
            triggered=triggered,
            shares=scoring.shares(),
            label=label,
            identity=bool(self.rules.object_identity),
            is_clustered=fitted.clusters is not None,
            lexicographic=scoring.aggregation == "max+",
            adds_odds=scoring.aggregation == "odds",
            drop_linked=self.drop_linked,
            max_steps=self.max_steps,
            strong=float(scoring.weights(np.array(self.strong))) if self.strong else math.inf,
            second_values=(1.0, 1.0),
            popular=np.zeros(0, np.int32),
            popular_weight=0.0,
        )
        if scoring.aggregation == "odds":
            factors = (second_value_factor(self.graph, label), second_value_factor(self.graph, label ^ 1))
            plan = plan._replace(second_values=factors)
        if scoring.aggregation == "odds" and fitted.reranker is not None:
            weight = _POPULAR_WEIGHT / (self.graph.label_sizes[label] + 1)
            plan = plan._replace(popular=self.graph.frequent_targets(label, _POPULAR), popular_weight=float(weight))
        return Uses(plan, scoring, rules, confidences)

    def _applicable(self, label: int, entities: Array | None) -> tuple[Array, Array]:
        """The rules that could answer such queries, and the side from which each is applied."""
        rules, is_asked = self.rules_of(label), np.zeros(self.graph.size + 2, bool)
        is_asked[slice(None) if entities is None else entities] = True
        heads, constants = self.table.rows[rules, columns.HEAD], self.table.rows[rules, columns.CONSTANT]
        kinds = self.kinds[rules]
        sides = ((heads ^ label) & 1) * (kinds != REFLEXIVE)
        needed = (sides == 0) | (constants == NONE) | (is_asked[constants] & (kinds != ZERO))
        return rules[needed], sides[needed]

    def _confidences(self, label: int, rules: Array, scoring: Scoring) -> Array:
        """Two rows: each rule's confidence, and what it would be with one correct prediction fewer."""
        rows, kinds = self.table.rows[rules], self.kinds[rules]
        support = rows[:, columns.CORRECT]
        if self.fitted.confidences is None:
            forward = label & ~1
            functional = forward | (len(self.graph.subjects(forward | 1)) > len(self.graph.subjects(forward)))
            confidences = scoring.confidences(rows, kinds, (rows[:, columns.HEAD] ^ functional) & 1)
        else:
            confidences = self.fitted.confidences[self.places[rules]]
        kept_share = (support - 1) / np.maximum(support, 1) * (support > self._least_support)
        return np.stack([confidences, confidences * kept_share])

    def _conditions(self, label: int, bodies: Array, kinds: Array) -> tuple[Array, Array]:
        """The conditions of all the uses, with the query's entity as X, and where those of each use start."""
        conditions, counts = self.table.conditions[bodies[kinds == REFINED]], np.zeros(len(bodies), np.int64)
        is_used = conditions[:, :, cond.ON] != NONE
        counts[kinds == REFINED] = is_used.sum(1)
        conditions = mirrored_conditions(conditions[is_used]) if label & 1 else conditions[is_used]
        return conditions, np.append(0, np.cumsum(counts))

    def run(self, queries: QueryBatch, uses: Uses, top: int, with_evidence: bool = False) -> tuple[RawAnswers, Firings]:
        """The kernel's own results, and the firings of the last query."""
        graph, plan, count, answers = self.graph, uses.plan, len(queries.entities), len(queries.held_out)
        cells = count * top * CHANNELS * DEPTH * with_evidence
        raw = RawAnswers(
            better=np.zeros(answers),
            tied=np.zeros(answers),
            answer_weights=np.zeros(answers),
            answer_uses=np.full(answers, NONE),
            was_cut=np.zeros(count, bool),
            known=np.zeros(count, np.int64),
            totals=np.zeros(count),
            top=np.full((count, top), NONE, np.int32),
            top_scores=np.zeros((count, top)),
            top_weights=np.zeros((count, top)),
            evidence_starts=np.zeros(count + 1, np.int64),
            evidence=np.empty((cells, 4), np.int32),
            cells=np.empty(cells, np.uint16),
        )
        memory, asked = scratch_memory(graph, plan.chains.shape[1]), queries.arrays()
        buffers = (np.empty(top * CHANNELS, np.int32), BestItems.empty(top))
        done, room = 0, 8 * _TIGHT_STEPS
        while True:
            firings = Firings.empty(graph.size, len(plan.uses), room)
            done, fired = answer_queries(graph.edges, plan, memory, firings, asked, *buffers, raw, done)
            if done == count:
                return raw, firings._replace(rows=firings.rows[:fired])
            room *= 4

    def shortlists(self, queries: QueryBatch, uses: Uses) -> tuple[RawAnswers, Shortlists]:
        """The results, and what the reranker needs to know of each query's best candidates."""
        raw, _ = self.run(queries, uses, SHORTLIST, with_evidence=True)
        rules = uses.rules[raw.evidence[: raw.evidence_starts[-1], 0]]
        rows, places = self.table.rows[rules], self.places[rules]
        return raw, Shortlists.of(self.graph, queries.arrays(), uses.plan, raw, rows, places)

    @cached_property
    def _is_familiar(self) -> Array:
        """For each entity, whether the rules were learned on a graph that has it."""
        if self.rules.entities.equals(self.graph.entities):
            return np.ones(self.graph.size, bool)
        return numbers_of(self.graph.entities, self.rules.entities) >= 0

    def models(self, label: int) -> tuple[Reranker | None, Calibrator | None]:
        """Those fitted without the rules that name entities, if many of the label's answers are new entities."""
        fitted, is_inductive = self.fitted, self.is_inductive
        if is_inductive is None and fitted.inductive_calibrator is not None:
            answers = self.graph.subjects(label ^ 1)
            is_inductive = bool(np.count_nonzero(self._is_familiar[answers]) < _FAMILIAR_SHARE * len(answers))
        if is_inductive:
            return fitted.inductive_reranker or fitted.reranker, fitted.inductive_calibrator
        return fitted.reranker, fitted.calibrator

    def reranked(self, queries: QueryBatch, uses: Uses) -> Reranked:
        """Without a reranker, the shares are in proportion to the first scores."""
        (raw, lists), reranker = self.shortlists(queries, uses), self.models(queries.label)[0]
        forward = RerankerPass(reranker or Reranker.initial(), lists, np.arange(len(raw.top)))
        logits = np.log(raw.top_weights + 1e-300) if reranker is None else forward.logits
        return Reranked(raw, lists, forward, softmax(logits, lists.listed))

    def answer(self, queries: QueryBatch, uses: Uses | None = None) -> RankedAnswers:
        """Rank and score the held-out answers, and list each query's `top` candidates."""
        uses, top = uses or self.uses(queries.label, queries.entities), min(queries.top, self.graph.size)
        if self.models(queries.label) == (None, None):
            answers = _first_answers(queries, uses, self.run(queries, uses, top)[0])
        else:
            answers = self._learned_answers(queries, uses, top)
        if self.fitted.calibration is None:
            return answers
        scores, own = (np.interp(each, *self.fitted.calibration) for each in (answers.scores, answers.answer_scores))
        return replace(answers, scores=scores, answer_scores=own * (answers.answer_scores > 0))

    def _learned_answers(self, queries: QueryBatch, uses: Uses, top: int) -> RankedAnswers:
        """The models order and score the shortlist. The candidates below it keep their order, and score lower."""
        found, (reranker, calibrator) = self.reranked(queries, uses), self.models(queries.label)
        raw, listed, scores = found.raw, found.lists.listed, found.shares
        below = _first_answers(queries, uses, self.run(queries, uses, top)[0] if top > SHORTLIST else raw)
        if calibrator is not None:
            inputs = query_inputs(self.graph, queries.label, found.forward.inputs, found.shares)
            logits = calibrated_logits(calibrator, found.lists.labels, inputs, share_terms(found.shares))[0]
            # Held-out triples seldom show a well-supported second value, so the calibrator cannot learn to doubt one.
            doubt = np.where(raw.known > 0, second_value_factor(self.graph, queries.label), 1)
            scores = sigmoid(logits) * listed * doubt[:, None]
        floors = np.where(listed, scores, 1).min(1)
        if calibrator is not None:  # More than a list's worth tie for the first place, so none is likely.
            floors[~listed.any(1)] = 1 / SHORTLIST
        owners, keys = queries.owners(), raw.top_scores if reranker is None else found.shares
        answer, place = np.nonzero((raw.top[owners] == queries.held_out[:, None]) & listed[owners])
        rivals = np.where(queries.is_held_out(raw.top) | ~listed, 0, keys)[owners[answer]]
        own = keys[owners[answer], place][:, None]
        below.better[answer], below.tied[answer] = (rivals > own).sum(1), (rivals == own).sum(1) + 1
        answer_scores = below.answer_scores * floors[owners]
        answer_scores[answer] = scores[owners[answer], place]
        order, head = np.lexsort((raw.top, -keys * listed)), np.s_[:, :SHORTLIST]
        all_scores, candidates = below.scores * floors[:, None], below.top
        listed = np.take_along_axis(listed, order, 1)
        all_scores[head] = np.where(listed, np.take_along_axis(scores, order, 1), all_scores[head])
        candidates[head] = np.where(listed, np.take_along_axis(raw.top, order, 1), candidates[head])
        return replace(below, answer_scores=answer_scores, top=candidates[:, :top], scores=all_scores[:, :top])


@dataclass(frozen=True)
class AnswerQueries:
    """A task: the `RankedAnswers` to a batch."""

    queries: QueryBatch

    def run(self, ranker: Ranker) -> RankedAnswers:
        """As `Ranker.answer`."""
        return ranker.answer(self.queries)


def _first_answers(queries: QueryBatch, uses: Uses, raw: RawAnswers) -> RankedAnswers:
    """By the aggregation alone."""
    order = np.lexsort((raw.top, -raw.top_scores))
    scores = _scores(uses, raw, np.take_along_axis(raw.top_weights, order, 1), np.arange(len(order))[:, None])
    answer_scores = _scores(uses, raw, raw.answer_weights, queries.owners())
    answer_rules, top = np.append(uses.rules, NONE)[raw.answer_uses], np.take_along_axis(raw.top, order, 1)
    return RankedAnswers(raw.better, raw.tied, answer_scores, answer_rules, raw.was_cut, top, scores)


def _scores(uses: Uses, raw: RawAnswers, weights: Array, queries: Array) -> Array:
    """For a functional label, mostly the probability given that at most one value holds, the known ones included."""
    independent, factor = uses.scoring.scores(weights), uses.plan.second_values[0]
    if factor == 1:
        return independent
    exclusive = weights / (1 + raw.totals[queries]) * (raw.known[queries] == 0)
    return exclusive + factor * (independent - exclusive)
