"""Rules and a graph, indexed once for all that users ask of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pecten.errors import DataError, Diagnostic, data_error, plural, warn
from pecten.rules.files.captions import Captions, CaptionSource, read_captions
from pecten.rules.files.triples import Triples, read_triples
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.grounding import NONE, UNLIMITED
from pecten.rules.options import choose, require
from pecten.rules.prediction.auditing import least_expected
from pecten.rules.prediction.completion import search
from pecten.rules.prediction.explanation import Explanation, GroundingSearch, Reason, attribution_of
from pecten.rules.prediction.results import LABEL_COLUMNS, ScoredTriple, ScoredTriples
from pecten.rules.prediction.scores import TripleScores, scores_of
from pecten.rules.ranking.firing import IS_DISCOUNTED, SIDE, START, STOP, USE
from pecten.rules.ranking.queries import QueryBatch
from pecten.rules.ranking.ranker import AnswerQueries, Ranker, Uses
from pecten.rules.ruleset import Atom, Rule
from pecten.rules.tasks import CORES, Workers, results_of, workers_of
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

DEFAULT_FACTS, DEFAULT_ERRORS = 1000, 100
# A search of the whole graph has a limit on steps, with a reserve for rules of this confidence. What it finds is
# scored again with all rules.
_STRONG_IN_SEARCH = 0.1


class Prediction(NamedTuple):
    """A new triple, and its score from 0 to 1."""

    head: str
    relation: str
    tail: str
    score: float


@entry_point
class Predictor:
    """Rules and a graph, indexed once for many queries.

    `labels` is a dictionary or a file of what to show for each name; a label may then be given in place of a name.
    `options` are those of `evaluate`, but every score comes from all the rules, unless `max_steps` is given.
    """

    def __init__(self, rules: RuleSource, train: Triples, labels: CaptionSource = None, **options: Any) -> None:
        rules = as_rules(rules)
        self._searcher = self._ranker = Ranker(rules, train, **options)
        if options.get("max_steps") is None:
            self._ranker = self._searcher.changed(max_steps=UNLIMITED)
            self._searcher = self._searcher.changed(strong=_STRONG_IN_SEARCH)
        self._graph = self._ranker.graph
        self._captions = Captions(rules.captions, self._graph.captions, read_captions(labels))

    def label(self, name: str) -> str:
        """What is shown for an entity or relation: its label, or else its name."""
        return self._captions.shown(name)

    def predict(
        self, head: str | None = None, relation: str | None = None, tail: str | None = None, top: int = 10
    ) -> list[Prediction]:
        """The best new triples that have the given parts. With a head and a tail, the relation varies."""
        require("top", top, 1, whole=True)
        graph = self._graph
        labels = range(0, graph.labels, 2) if relation is None else [self._number(graph.label, relation)]
        entities = [self._number(graph.entity, name) for name in (head, tail) if name is not None]
        if not entities:
            raise data_error("bad-query", "a query needs a head, a tail or both", "use `complete` for the whole graph")
        if len(entities) == 2:
            found = self._scores(np.array([(entities[0], label, entities[1]) for label in labels]), CORES)
            is_new = ~found.is_known & (found.scores > 0)
            triples, scores = found.triples[is_new], found.scores[is_new]
        else:
            triples, scores = self._answers(entities[0], [label + (head is None) for label in labels], top)
        best = np.argsort(-scores, kind="stable")[:top]
        return [Prediction(*names, score) for names, score in zip(self._names(triples[best]), scores[best].tolist())]

    def _answers(self, entity: int, labels: Sequence[int], top: int) -> tuple[Array, Array]:
        tasks = [AnswerQueries(QueryBatch.open(label, np.array([entity]), top)) for label in labels]
        triples, scores, results = [], [], results_of(tasks, self._ranker, "Predicting")
        self._warn_if_cut(np.array([each.was_cut for each in results]))
        for label, answers in zip(labels, results):
            is_proposed = answers.top[0] != NONE
            ends = np.broadcast_arrays(entity, label & ~1, answers.top[0, is_proposed])
            triples.append(np.stack(ends[::-1] if label & 1 else ends, 1))
            scores.append(answers.scores[0, is_proposed])
        return np.concatenate(triples), np.concatenate(scores)

    def explain(
        self, head: str, relation: str, tail: str, top: int = 10, groundings: int = 3, asked: str | None = None
    ) -> Explanation:
        """Why the query for the `asked` end, "tail" or "head", has this answer: its `top` rules, the best first.

        By default it is the query that `score` and `complete` ask.
        """
        require("top", top, 1, whole=True)
        require("groundings", groundings, 0, whole=True)
        ranker, graph = self._ranker, self._graph
        x, label, y = (
            self._number(graph.entity, head),
            self._number(graph.label, relation),
            self._number(graph.entity, tail),
        )
        name_of_head, name_of_relation, name_of_tail = self._names(np.array([[x, label, y]]))[0]
        fact = Atom(name_of_relation, name_of_head, name_of_tail)
        if asked is not None:
            choose("end to ask for", asked, ("tail", "head"))
        label = ranker.scoring_label(label) if asked is None else label + (asked == "head")
        entity, answer = (y, x) if label & 1 else (x, y)
        is_known = answer in graph.neighbours(entity, label)
        query = QueryBatch(label, np.array([entity]), np.arange(2), np.array([answer]), hides=is_known)
        uses = ranker.uses(label, query.entities)
        answers = ranker.answer(query, uses)
        self._warn_if_cut(answers.was_cut)
        score = rank = attribution = None
        if answers.answer_scores[0] > 0:
            score, rank = float(answers.answer_scores[0]), int(answers.better[0]) + 1
        if ranker.models(label)[0] is not None:
            attribution = attribution_of(ranker.reranked(query, uses), answer)
        fired, confidences = self._fired(query, uses)
        finder, reasons = GroundingSearch(graph, ranker.table, ranker.rules.object_identity, fact), []
        for use, confidence in zip(fired[:top], confidences.tolist()):
            rule, ends = uses.rules[use], (answer, entity) if uses.plan.uses[use, SIDE] else (entity, answer)
            facts = list(islice(finder.groundings(rule, *ends), groundings))
            reasons.append(Reason(ranker.rules[ranker.places[rule]], confidence, facts))
        return Explanation(fact, is_known, score, rank, len(fired), reasons, attribution, self._captions)

    def _fired(self, query: QueryBatch, uses: Uses) -> tuple[Array, Array]:
        """The uses that propose the query's one answer, and their confidences, the best first."""
        firings = self._ranker.run(query, uses, 0)[1]
        places = np.flatnonzero(firings.candidates[: firings.rows[:, STOP].max(initial=0)] == query.held_out[0])
        rows = firings.rows[
            np.searchsorted(places, firings.rows[:, START]) < np.searchsorted(places, firings.rows[:, STOP])
        ]
        confidences = uses.confidences[rows[:, IS_DISCOUNTED], rows[:, USE]]
        order = np.argsort(-confidences, kind="stable")
        return rows[order, USE], confidences[order]

    def score(self, triples: Triples, cluster: Any = None) -> ScoredTriples:
        """The score of each triple, in the order given. A known one is scored with its own edge hidden."""
        table = read_triples(triples, unused=("score", "rule", "known", *LABEL_COLUMNS))
        names, numbered = list(zip(*(column.to_pylist() for column in table.columns))), self._graph.numbered(table)
        is_usable = numbered.min(1) >= 0
        if len(names) and not is_usable.all():
            example = " ".join(names[int(is_usable.argmin())])
            count = plural(int((~is_usable).sum()), "triple")
            message = f"the score is 0 for {count} with a name that is not in the graph, such as `{example}`"
            warn(Diagnostic("unknown-names", message, None, "write names as the training triples do"))
        with workers_of(cluster) as workers:
            scored = iter(self._listed(self._scores(numbered[is_usable], workers)))
        every = (
            next(scored) if usable else ScoredTriple._make((*each, 0.0, None, False))
            for each, usable in zip(names, is_usable)
        )
        return ScoredTriples(every, self._captions)

    def complete(
        self, top: int | None = None, min_score: float | None = None, exhaustive: bool = False, cluster: Any = None
    ) -> ScoredTriples:
        """The `top` best new facts of the whole graph that reach `min_score`, best first; 1,000 if neither is given.

        In a large graph only the promising queries are asked, unless `exhaustive`; the result's `note` then says so.
        """
        top = _wanted(top, min_score, "min_score", DEFAULT_FACTS)
        with workers_of(cluster) as workers:
            triples, note = search(
                self._ranker if exhaustive else self._searcher, top, min_score or 0, exhaustive, workers
            )
            found = self._scores(triples, workers)
        best = np.argsort(-found.scores, kind="stable")[: min(top, np.count_nonzero(found.scores >= (min_score or 0)))]
        return ScoredTriples(self._listed(found.take(best)), self._captions, note)

    def audit(self, top: int | None = None, max_score: float | None = None, cluster: Any = None) -> ScoredTriples:
        """The `top` likeliest errors that do not exceed `max_score`; 100 if neither is given.

        They are the known facts with the lowest scores, each with its own edge hidden, the lowest first.
        """
        top = _wanted(top, max_score, "max_score", DEFAULT_ERRORS)
        edges = np.stack(self._graph.directed_edges(), 1).astype(np.int64)
        with workers_of(cluster) as workers:
            found = scores_of(self._searcher, edges[edges[:, 1] & 1 == 0], workers, "Auditing")
            bar = 1 if max_score is None else max_score
            while len(doubtful := self._cut_among(found, least_expected(self._graph, found, top, bar))):
                for column, values in zip(found, scores_of(self._ranker, found.triples[doubtful], workers)):
                    column[doubtful] = values
        self._warn_if_cut(found.was_cut & (self._ranker is self._searcher))
        return ScoredTriples(self._listed(found.take(least_expected(self._graph, found, top, bar))), self._captions)

    def _cut_among(self, found: TripleScores, places: Array) -> Array:
        """Those for which the search skipped rules that the final score must not."""
        return places[found.was_cut[places] & (self._ranker is not self._searcher)]

    def _scores(self, triples: Array, workers: Workers) -> TripleScores:
        found = scores_of(self._ranker, triples, workers)
        self._warn_if_cut(found.was_cut)
        return found

    def _warn_if_cut(self, was_cut: Array) -> None:
        if was_cut.any():
            message = f"some rules were skipped, because a query may take only {self._ranker.max_steps:,} steps"
            warn(Diagnostic("skipped-rules", message, None, "leave out `max_steps` to apply them all"))

    def _number(self, number_of: Callable[[object], int], given: object) -> int:
        """The number of an entity or relation that is given by its name, or else by its label."""
        try:
            return number_of(given)
        except DataError:
            numbers = {}
            for name in self._captions.names_for(str(given)):
                with suppress(DataError):
                    numbers[name] = number_of(name)
            if not numbers:
                raise
        if len(numbers) > 1:
            hint = f"give one of {', '.join(f'`{name}`' for name in islice(numbers, 5))}"
            raise data_error("ambiguous-name", f"`{given}` is the label of {len(numbers)} names", hint)
        return next(iter(numbers.values()))

    def _names(self, triples: Array) -> list[tuple[str, str, str]]:
        heads, tails = (self._graph.entities.take(pa.array(triples[:, end])).to_pylist() for end in (0, 2))
        return list(zip(heads, (self._graph.relations[label >> 1] for label in triples[:, 1].tolist()), tails))

    def _listed(self, found: TripleScores) -> list[ScoredTriple]:
        numbers = np.unique(found.rules[found.rules != NONE])
        rules: dict[int, Rule] = dict(zip(numbers.tolist(), self._ranker.rules[self._ranker.places[numbers]]))
        columns = (found.scores.tolist(), map(rules.get, found.rules.tolist()), found.is_known.tolist())
        return [ScoredTriple._make((*names, *rest)) for names, *rest in zip(self._names(found.triples), *columns)]


def _wanted(top: int | None, threshold: float | None, name: str, default: int) -> int:
    """How many triples to return: any number if only a threshold is given."""
    if threshold is not None:
        require(name, threshold, 0, 1)
    if top is None:
        return default if threshold is None else UNLIMITED
    require("top", top, 1, UNLIMITED, whole=True)
    return int(top)
