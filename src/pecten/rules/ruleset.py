"""A set of rules with the names that its numbers stand for, and one rule as people read it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pecten.errors import plural
from pecten.rules import conditions as cond
from pecten.rules.files.captions import Captions
from pecten.rules.graph import KnowledgeGraph, numbers_of, relation_number
from pecten.rules.grounding import NONE, SELF
from pecten.rules.options import choose, require
from pecten.rules.scoring import Scoring
from pecten.rules.store import StoredRules, write_store
from pecten.rules.table import ASKED, BODY, CONSTANT, CORRECT, END, HEAD, KINDS, PREDICTED, REFINED, RuleTable
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath
from pecten.runtime.jit import Array

INNER_VARIABLES = "ABCDEFGHIJKLMNOPQRSTUVW"
_UNKNOWN = -3
_CHUNK = 1 << 15


class Variable(str):
    """A term that is a variable. Any other string is an entity's name."""

    __slots__ = ()


_X, _Y = Variable("X"), Variable("Y")
_INNER = tuple(map(Variable, INNER_VARIABLES))


class Atom(NamedTuple):
    """`relation(first, second)`. Each argument is an entity's name or a `Variable`."""

    relation: str
    first: str
    second: str

    def renamed(self, rename: Callable[[str], str]) -> "Atom":
        """With `rename` applied to the relation and the entities."""
        return Atom(*(term if isinstance(term, Variable) else rename(term) for term in self))

    def __str__(self) -> str:
        return f"{self.relation}({self.first},{self.second})"


class Condition(NamedTuple):
    """A part of a refined rule: that `atoms` hold in at least `least` ways or, if it is negated, that they do not."""

    atoms: tuple[Atom, ...]
    least: int = 1
    is_negated: bool = False

    def __str__(self) -> str:
        atoms = ", ".join(map(str, self.atoms))
        if self.least > 1:
            return f"{'fewer than' if self.is_negated else 'at least'} {self.least} of ({atoms})"
        if self.is_negated:
            return f"not ({atoms})" if len(self.atoms) > 1 else f"not {atoms}"
        return atoms


class Rule(NamedTuple):
    """`support` of the rule's `predicted` head facts are training triples. For a large body both count a sample.

    `body` is a chain of atoms. A rule of the kind "refined" also needs each of its `conditions` to hold.
    """

    head: Atom
    body: tuple[Atom, ...]
    kind: str
    support: int
    predicted: int
    conditions: tuple[Condition, ...] = ()

    @property
    def confidence(self) -> float:
        """The share of the rule's predictions that are training triples."""
        return self.support / max(self.predicted, 1)

    def renamed(self, rename: Callable[[str], str]) -> "Rule":
        """With `rename` applied to every relation and entity."""

        def atoms(given: tuple[Atom, ...]) -> tuple[Atom, ...]:
            return tuple(atom.renamed(rename) for atom in given)

        conditions = tuple(each._replace(atoms=atoms(each.atoms)) for each in self.conditions)
        return self._replace(head=self.head.renamed(rename), body=atoms(self.body), conditions=conditions)

    def __str__(self) -> str:
        is_counted = any(each.atoms == self.body and not each.is_negated for each in self.conditions)
        parts = self.conditions if is_counted else (*self.body, *self.conditions)
        return f"{self.head} <= {', '.join(map(str, parts))}"

    def as_dict(self) -> dict[str, Any]:
        """The rule's text, kind and counts."""
        counts = {"support": self.support, "predicted": self.predicted, "confidence": self.confidence}
        return {"rule": str(self), "kind": self.kind, **counts}


@entry_point
@dataclass(frozen=True, eq=False, repr=False)
class RuleSet(StoredRules):
    """Iterate over it for `Rule`s; index it with a number for one, or with a slice or mask for a smaller set."""

    stopped: str | None = None  # Why mining ended: seconds, work, exhausted, max_rules, interrupted or cluster.

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<RuleSet of {self.summary()}>"

    def summary(self) -> str:
        """How many rules there are of each kind."""
        counts = zip(np.bincount(self.table.kinds(), minlength=len(KINDS)), KINDS)
        kinds = ", ".join(f"{count:,} {kind}" for count, kind in counts if count)
        return plural(len(self), "rule") + (f" ({kinds})" if kinds else "")

    def __iter__(self) -> Iterator[Rule]:
        for at in range(0, len(self), _CHUNK):
            table = self.table[at : at + _CHUNK]
            names = [self._names(table.rows[:, column]) for column in (CONSTANT, END)]
            chains = table.chains[table.rows[:, BODY]].tolist()
            yield from map(self._rule, table.rows[:, :ASKED].tolist(), chains, table.kinds().tolist(), *names)

    def __getitem__(self, chosen: Any) -> Any:
        if isinstance(chosen, int | np.integer):
            return next(iter(self[[chosen]]))
        fitted = self.fitted
        if fitted.confidences is not None:
            fitted = replace(fitted, confidences=fitted.confidences[chosen])
        if fitted.clusters is not None:
            fitted = replace(fitted, clusters=fitted.clusters[chosen])
        if fitted.reranker is not None and fitted.reranker.offsets is not None:
            fitted = replace(fitted, reranker=replace(fitted.reranker, offsets=fitted.reranker.offsets[chosen]))
        return replace(self, table=self.table[chosen], checkpoint=None, fitted=fitted)

    def _names(self, numbers: Array) -> list[str | None]:
        return list(self.entities.take(pa.array(numbers, mask=numbers < 0)).to_pylist())

    def _rule(self, row: list[int], chain: list[int], kind: int, constant: Any, end: Any) -> Rule:
        head, _, constant_number, end_number, predicted, correct = row
        labels = [label for label in chain if label != NONE]
        variable = _Y if head & 1 else _X
        if constant_number == NONE:
            constant = end = _Y
        elif constant_number == SELF:
            constant = variable
        terms = [variable, *_INNER[: len(labels)]]
        if end is not None or end_number == SELF:
            terms[-1] = variable if end is None else end
        body = tuple(map(self._atom, labels, terms, terms[1:]))
        conditions = self._conditions(row[BODY], labels, body) if kind == REFINED else ()
        return Rule(self._atom(head, variable, constant), body, KINDS[kind], correct, predicted, conditions)

    def _conditions(self, number: int, chain: list[int], body: tuple[Atom, ...]) -> tuple[Condition, ...]:
        """Each condition has variables of its own, unless it counts the rule's chain itself."""
        unused, conditions = iter(_INNER[len(chain) - 1 :]), []
        for on, is_negated, least, end, *padded in self.table.conditions[number].tolist():
            labels = [label for label in padded if label != NONE]
            if on == cond.ON_PAIR and labels == chain:
                atoms = body
            elif on == cond.ON_PAIR:
                terms = [_X, *islice(unused, len(labels) - 1), _Y]
                atoms = tuple(map(self._atom, labels, terms, terms[1:]))
            elif on != NONE:
                other = next(unused) if end == NONE else self.entities[end].as_py()
                atoms = (self._atom(labels[0], _X if on == cond.ON_X else _Y, other),)
            else:
                break
            conditions.append(Condition(atoms, least, bool(is_negated)))
        return tuple(conditions)

    def _atom(self, label: int, start: str, stop: str) -> Atom:
        return Atom(self.relations[label >> 1], *((stop, start) if label & 1 else (start, stop)))

    def confidences(self, pessimism: float = 5) -> Array:
        """Each rule's tuned weight if it has one; else its pessimistic confidence times its kind's weight."""
        if self.fitted.confidences is not None:
            return self.fitted.confidences
        kinds = self.table.kinds()
        return Scoring(pessimism=pessimism).confidences(self.table.rows, kinds, np.zeros(1))

    def best(
        self,
        top: int | None = None,
        relation: str | None = None,
        kind: str | None = None,
        min_support: int = 0,
        min_confidence: float = 0,
    ) -> "RuleSet":
        """The rules that pass the tests, in order of `confidences`."""
        require("top", top or 0, 0, whole=True)
        rows = self.table.rows
        kept = (rows[:, CORRECT] >= min_support) & (rows[:, CORRECT] >= min_confidence * rows[:, PREDICTED])
        if relation is not None:
            meant = [
                name for name in (relation, *Captions(self.captions).names_for(str(relation))) if name in self.relations
            ]
            kept &= rows[:, HEAD] >> 1 == relation_number(self.relations, meant[0] if meant else relation)
        if kind is not None:
            choose("kind", kind, KINDS)
            kept &= self.table.kinds() == KINDS.index(kind)
        places = np.flatnonzero(kept)
        best: RuleSet = self[places[np.argsort(-self.confidences()[places], kind="stable")][:top]]
        return best

    def was_mined_from(self, graph: KnowledgeGraph) -> bool:
        """Whether the counts are known to be those of this very graph."""
        return self.checkpoint is not None and self.checkpoint.key.startswith(f"[{graph.fingerprint()},")

    def table_over(self, graph: KnowledgeGraph) -> tuple[RuleTable, Array]:
        """The rules whose constants are in `graph`, in its numbering, and their places here.

        The graph's relations must start with this set's.
        """
        if self.entities.equals(graph.entities):
            return self.table, np.arange(len(self))
        numbers = np.append(numbers_of(self.entities, graph.entities, _UNKNOWN), [SELF, NONE])
        rows = self.table.rows.copy()
        for column in (CONSTANT, END):
            rows[:, column] = numbers[rows[:, column]]
        conditions = self.table.conditions.copy()
        conditions[:, :, cond.END] = numbers[conditions[:, :, cond.END]]  # No edge leads to _UNKNOWN.
        kept = np.flatnonzero((rows[:, CONSTANT] != _UNKNOWN) & (rows[:, END] != _UNKNOWN))
        return RuleTable(rows if len(kept) == len(rows) else rows[kept], self.table.chains, conditions), kept

    def save(self, path: FilePath) -> None:
        """Write the rule store, which keeps everything. `export` writes the formats of other tools."""
        write_store(self, path)
