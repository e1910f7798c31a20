"""The reasons for one triple's score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from pecten.errors import plural
from pecten.rules import conditions as cond
from pecten.rules.files.captions import Captions
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE, SELF
from pecten.rules.models import CHANNELS, FEATURES, FEATURES_OF_RULES
from pecten.rules.ranking.ranker import Reranked
from pecten.rules.ruleset import Atom, Rule
from pecten.rules.table import BODY, CONSTANT, END, RuleTable
from pecten.runtime.jit import Array

_MOST_SEARCHED = 200_000
_FACTS_SHOWN = 12
_FEATURES_SHOWN, _LEAST_EFFECT = 3, 0.05


class Reason(NamedTuple):
    """A rule that fired, the confidence that ranking gave it, and some of the sets of facts that ground it."""

    rule: Rule
    weight: float
    groundings: list[tuple[Atom, ...]]


class Attribution(NamedTuple):
    """What a fitted model's logit for a candidate owes to rules and to features, against the query's mean candidate.

    The first two are Shapley values, and add up to the whole lead. `by_feature` is the effect of each feature alone.
    """

    rules: float
    features: float
    by_feature: dict[str, float]

    @property
    def feature_share(self) -> float:
        """From 0, if rules alone decide, to 1."""
        return abs(self.features) / (abs(self.rules) + abs(self.features) or 1)

    def __str__(self) -> str:
        largest = sorted(self.by_feature.items(), key=lambda each: -abs(each[1]))[:_FEATURES_SHOWN]
        effects = ", ".join(f"{name} {effect:+.2f}" for name, effect in largest if abs(effect) >= _LEAST_EFFECT)
        return (
            f"against the mean candidate, rules give {self.rules:+.2f} and features of the graph {self.features:+.2f}, "
            f"a share of {self.feature_share:.0%}" + (f" ({effects})" if effects else "")
        )


@dataclass(frozen=True)
class Explanation:
    """Why a triple has its score. One that `is_known` is scored and ranked with its own edge hidden."""

    fact: Atom
    is_known: bool
    score: float | None
    rank: int | None
    fired: int
    reasons: list[Reason]
    attribution: Attribution | None = None  # Under a fitted model, for a candidate of its shortlist.
    captions: Captions = field(default_factory=Captions, repr=False, compare=False)

    def __str__(self) -> str:
        shown = self.captions.shown
        standing = f"score {self.score:.4f}, rank {self.rank}" if self.rank else "not predicted"
        if self.is_known:
            standing = f"a training triple; without it, {standing}"
        lines = [f"{self.fact.renamed(shown)}: {standing}; {plural(self.fired, 'rule')} fired"]
        if self.attribution is not None:
            lines.append(f"  {self.attribution}")
        for rule, weight, groundings in self.reasons:
            counts = f"support {rule.support} of {rule.predicted}, confidence {rule.confidence:.3f}"
            lines.append(f"  {weight:.3f}  {str(rule.renamed(shown)).rstrip()}  ({counts})")
            for facts in filter(None, groundings):
                more = f" and {len(facts) - _FACTS_SHOWN} more" if len(facts) > _FACTS_SHOWN else ""
                listed = ", ".join(str(fact.renamed(shown)) for fact in facts[:_FACTS_SHOWN])
                lines.append(f"           because {listed}{more}")
        return "\n".join(lines)

    def as_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON. `labels` has those of the names that occur, if there are any."""
        record = {name: getattr(self, name) for name in ("fact", "is_known", "score", "rank", "fired")}
        record["reasons"] = [
            each.rule.as_dict() | {"weight": each.weight, "groundings": each.groundings} for each in self.reasons
        ]
        if self.attribution is not None:
            record["attribution"] = self.attribution._asdict() | {"feature_share": self.attribution.feature_share}
        if self.captions:
            facts = [self.fact, *(fact for each in self.reasons for facts in each.groundings for fact in facts)]
            record["labels"] = {name: self.captions.shown(name) for fact in facts for name in fact}
        return record


def attribution_of(found: Reranked, answer: int) -> Attribution | None:
    """For the first query of `found`; None if the `answer` is not on its shortlist."""
    listed, inputs = found.lists.listed[0], found.forward.inputs[0]
    places = np.flatnonzero((found.raw.top[0] == answer) & listed)
    if not len(places):
        return None
    own, mean = inputs[places[0]], inputs[listed].mean(0)
    is_feature = np.array([False] * (CHANNELS + 1) + [name not in FEATURES_OF_RULES for name in FEATURES])
    # Each row says which inputs are the candidate's own: none, its rules, its features, all, and all but one feature.
    masks = np.vstack([is_feature & False, ~is_feature, is_feature, is_feature | True, ~np.eye(len(own), dtype=bool)])
    neither, rules, features, both, *without = found.forward.logits_of(np.where(masks, own, mean)[None])[0][0].tolist()
    effects = {name: both - each for name, each in zip(FEATURES, without[CHANNELS + 1 :])}
    by_feature = {name: effect for name, effect in effects.items() if name not in FEATURES_OF_RULES}
    by_rules = (rules - neither + both - features) / 2
    return Attribution(by_rules, both - neither - by_rules, by_feature)


@dataclass(frozen=True)
class GroundingSearch:
    """Finds the facts behind a rule's prediction of one triple. That triple is never among them."""

    graph: KnowledgeGraph
    table: RuleTable
    identity: bool
    triple: Atom

    def groundings(self, rule: int, start: int, other: int) -> Iterator[tuple[Atom, ...]]:
        """With `start` for the rule's variable, or X, and `other` for the head's other argument."""
        row = self.table.rows[rule]
        end = other if row[CONSTANT] == NONE else start if row[END] == SELF else int(row[END])
        paths = self._paths(_labels(self.table.chains[row[BODY]]), start, other, end)
        conditions = [each for each in self.table.conditions[row[BODY]] if each[cond.ON] != NONE]
        if not conditions:
            return paths
        # One set of facts holds as many paths as each count asks for.
        facts = list(next(paths))
        for each in conditions:
            facts += [] if each[cond.NEGATED] else self._witnesses(each, start, other)
        return iter([tuple(dict.fromkeys(facts))])

    def _witnesses(self, condition: Array, x: int, y: int) -> list[Atom]:
        on, chain = condition[cond.ON], _labels(condition[cond.CHAIN :])
        start, other = (y, x) if on == cond.ON_Y else (x, y)
        paths = self._paths(chain, start, other, other if on == cond.ON_PAIR else int(condition[cond.END]))
        return [fact for path in islice(paths, int(condition[cond.LEAST])) for fact in path]

    def _paths(self, chain: Sequence[int], start: int, other: int, end: int) -> Iterator[tuple[Atom, ...]]:
        graph, useful, stack = self.graph, self._useful(chain, end), [[start]]
        while stack:
            path = stack.pop()
            if len(path) > len(chain):
                pairs = zip(chain, pairwise(graph.entities.take(path).to_pylist()))
                facts = tuple(
                    Atom(graph.relations[each >> 1], *(ends[::-1] if each & 1 else ends)) for each, ends in pairs
                )
                if self.triple not in facts:
                    yield facts
                continue
            allowed, is_end = useful[len(path) - 1], len(path) == len(chain) and end != NONE
            for entity in reversed(graph.neighbours(path[-1], chain[len(path) - 1])):
                is_clash = self.identity and not is_end and (entity in path or entity in (other, end))
                if not is_clash and (allowed is None or entity in allowed):
                    stack.append([*path, entity])

    def _useful(self, chain: Sequence[int], end: int) -> list[set[int] | None]:
        """For each depth, the entities that can still reach the end, or None for any. They keep the search short."""
        useful: list[set[int] | None] = [None if end == NONE else {end}]
        for label in reversed(chain[1:]):
            later = useful[0]
            if later is None or len(later) >= _MOST_SEARCHED:
                useful.insert(0, None)
            else:
                useful.insert(0, {each for entity in later for each in self.graph.neighbours(entity, label ^ 1)})
        return useful


def _labels(chain: Array) -> list[int]:
    return list(chain[chain != NONE].tolist())
