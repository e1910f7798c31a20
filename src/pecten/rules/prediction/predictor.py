"""Ranked answers to single queries, and the reasons for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from pecten.errors import Diagnostic, data_error, plural, warn
from pecten.rules.files.triples import Triples
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.grounding import NONE, SELF
from pecten.rules.options import choose, require
from pecten.rules.ranking.kernels import SIDE
from pecten.rules.ranking.ranker import Answers, Queries, Ranker
from pecten.rules.ruleset import Atom, Rule
from pecten.rules.table import BODY, CONSTANT, END, reversed_chains
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

_MOST_SEARCHED = 200_000


class Prediction(NamedTuple):
    head: str
    relation: str
    tail: str
    score: float


class Reason(NamedTuple):
    """A rule that fired, the confidence that ranking gave it, and some of the sets of facts that ground it."""

    rule: Rule
    weight: float
    groundings: list[tuple[Atom, ...]]


@dataclass(frozen=True)
class Explanation:
    fact: Atom
    is_known: bool  # It is a training triple, so it has no rank among the new ones.
    score: float | None
    rank: int | None
    fired: int
    reasons: list[Reason]

    def __str__(self) -> str:
        standing = f"score {self.score:.4f}, rank {self.rank}" if self.rank else "not predicted"
        lines = [
            f"{self.fact}: {'a training triple' if self.is_known else standing}; {plural(self.fired, 'rule')} fired"
        ]
        for rule, weight, groundings in self.reasons:
            counts = f"support {rule.support} of {rule.predicted}, confidence {rule.confidence:.3f}"
            lines.append(f"  {weight:.3f}  {str(rule).rstrip()}  ({counts})")
            lines += [f"           because {', '.join(map(str, facts))}" for facts in groundings if facts]
        return "\n".join(lines)

    def as_dict(self) -> dict[str, Any]:
        reasons = [
            each.rule.as_dict() | {"weight": each.weight, "groundings": each.groundings} for each in self.reasons
        ]
        return vars(self) | {"reasons": reasons}


@entry_point
class Predictor:
    """Rules and a graph, indexed once for many queries.

    `options` are those of `evaluate`, but every rule is applied, whatever that costs, unless `max_steps` is given.
    """

    def __init__(self, rules: RuleSource, train: Triples, **options: Any) -> None:
        options["max_steps"] = options.get("max_steps") or 0
        self._ranker = Ranker(as_rules(rules), train, **options)
        self._graph = self._ranker.graph

    def _query(self, entity: int, label: int, top: int) -> Queries:
        return Queries(label, np.array([entity]), np.zeros(2, np.int64), np.zeros(0, np.int64), top)

    def _warn_if_cut(self, answers: Answers) -> None:
        if answers.was_cut.any():
            message = f"some rules were skipped, because the query may take only {self._ranker.max_steps:,} steps"
            warn(Diagnostic("skipped-rules", message, None, "leave out `max_steps` to apply them all"))

    def predict(
        self, head: str | None = None, relation: str | None = None, tail: str | None = None, top: int = 10
    ) -> list[Prediction]:
        """The best new triples that complete (head, relation, ?) or (?, relation, tail); over all relations if none."""
        require("top", top, 1, whole=True)
        if (head is None) == (tail is None):
            raise data_error(
                "bad-query", "a query needs a head or a tail, and not both", "use `explain` for a whole triple"
            )
        graph, found, is_inverse = self._graph, [], head is None
        entity = graph.entity(tail if is_inverse else head)
        for name in graph.relations if relation is None else [relation]:
            answers = self._ranker.answer(self._query(entity, graph.label(name) + is_inverse, top))
            self._warn_if_cut(answers)
            proposed = answers.top[0] != NONE
            for other, score in zip(
                graph.entities.take(answers.top[0, proposed]).to_pylist(), answers.scores[0].tolist()
            ):
                ends = (other, str(tail)) if is_inverse else (str(head), other)
                found.append(Prediction(ends[0], str(name), ends[1], score))
        return sorted(found, key=lambda each: -each.score)[:top]

    def explain(
        self, head: str, relation: str, tail: str, top: int = 10, groundings: int = 3, asked: str = "tail"
    ) -> Explanation:
        """Why the query for the `asked` end, "tail" or "head", has this answer: its `top` rules, the best first."""
        require("top", top, 1, whole=True)
        require("groundings", groundings, 0, whole=True)
        choose("end to ask for", asked, ("tail", "head"))
        ranker, graph, is_inverse = self._ranker, self._graph, asked == "head"
        entity, answer = (graph.entity(name) for name in ((tail, head) if is_inverse else (head, tail)))
        query = self._query(entity, graph.label(relation) + is_inverse, graph.size)
        answers, uses = ranker.answer(query), ranker.uses(query.label, query.entities)
        self._warn_if_cut(answers)
        score = rank = None
        if answer in answers.top[0]:
            place = int(np.argmax(answers.top[0] == answer))
            score, rank = float(answers.scores[0, place]), place + 1
        firings = ranker.run(query, uses, 0)[1]
        starts = firings.starts[: len(firings.uses) + 1]
        fired = firings.uses[
            np.searchsorted(starts, np.flatnonzero(firings.candidates[: starts[-1]] == answer), "right") - 1
        ]
        reasons = []
        for use in fired[np.argsort(-uses.confidences[fired], kind="stable")][:top]:
            rule, ends = uses.rules[use], (answer, entity) if uses.plan.uses[use, SIDE] else (entity, answer)
            facts = list(islice(self._groundings(ranker.table.rows[rule], *ends), groundings))
            reasons.append(Reason(ranker.rules[ranker.places[rule]], float(uses.confidences[use]), facts))
        is_known = answer in graph.neighbours(entity, query.label)
        return Explanation(Atom(str(relation), str(head), str(tail)), is_known, score, rank, len(fired), reasons)

    def _groundings(self, row: Array, start: int, other: int) -> Iterator[tuple[Atom, ...]]:
        graph, identity = self._graph, self._ranker.rules.object_identity
        chains = self._ranker.table.chains[[row[BODY]]]
        chain = [label for label in chains[0].tolist() if label != NONE]
        end = other if row[CONSTANT] == NONE else start if row[END] == SELF else int(row[END])
        # The entities that can still reach the end, for each depth, keep the search from wandering.
        useful: list[set[int] | None] = [None] * len(chain)
        if end != NONE:
            useful = [{end}]
            for label in reversed_chains(chains)[0, : len(chain) - 1].tolist():
                last = useful[0] if useful[0] is not None and len(useful[0]) < _MOST_SEARCHED else None
                useful.insert(0, last and {e for each in last for e in graph.neighbours(each, label)})
        stack = [[start]]
        while stack:
            path = stack.pop()
            if len(path) > len(chain):
                names = graph.entities.take(path).to_pylist()
                pairs = zip(chain, pairwise(names))
                yield tuple(
                    Atom(graph.relations[label >> 1], *(ends[::-1] if label & 1 else ends)) for label, ends in pairs
                )
                continue
            allowed, is_end = useful[len(path) - 1], len(path) == len(chain) and end != NONE
            for entity in reversed(graph.neighbours(path[-1], chain[len(path) - 1])):
                is_clash = identity and not is_end and (entity in path or entity in (other, end))
                if not is_clash and (allowed is None or entity in allowed):
                    stack.append([*path, entity])


@entry_point
def predict(
    rules: RuleSource,
    train: Triples,
    head: str | None = None,
    relation: str | None = None,
    tail: str | None = None,
    top: int = 10,
    **options: Any,
) -> list[Prediction]:
    """`Predictor.predict`, for one query."""
    return Predictor(rules, train, **options).predict(head, relation, tail, top)


@entry_point
def explain(
    rules: RuleSource,
    train: Triples,
    head: str,
    relation: str,
    tail: str,
    top: int = 10,
    groundings: int = 3,
    asked: str = "tail",
    **options: Any,
) -> Explanation:
    """`Predictor.explain`, for one triple."""
    return Predictor(rules, train, **options).explain(head, relation, tail, top, groundings, asked)
