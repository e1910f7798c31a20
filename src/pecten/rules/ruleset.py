"""A set of rules with the names that its numbers stand for, and one rule as people read it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pecten.errors import plural
from pecten.rules.graph import Graph, numbers_of, relation_number
from pecten.rules.grounding import NONE, SELF
from pecten.rules.options import choose, require
from pecten.rules.scoring import Scoring
from pecten.rules.store import StoredRules, write_store
from pecten.rules.table import ASKED, BODY, CONSTANT, CORRECT, END, HEAD, KINDS, PREDICTED, Table
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath
from pecten.runtime.jit import Array

INNER_VARIABLES = "ABCDEFGHIJ"
_UNKNOWN = -3
_CHUNK = 1 << 15


class Variable(str):
    """A term that is a variable. Any other string is an entity's name."""

    __slots__ = ()


_X, _Y = Variable("X"), Variable("Y")
_INNER = tuple(map(Variable, INNER_VARIABLES))


class Atom(NamedTuple):
    relation: str
    first: str
    second: str

    def __str__(self) -> str:
        return f"{self.relation}({self.first},{self.second})"


class Rule(NamedTuple):
    """`support` of the rule's `predicted` head facts are training triples. For a large body both count a sample."""

    head: Atom
    body: tuple[Atom, ...]
    kind: str
    support: int
    predicted: int

    @property
    def confidence(self) -> float:
        return self.support / max(self.predicted, 1)

    def __str__(self) -> str:
        return f"{self.head} <= {', '.join(map(str, self.body))}"

    def as_dict(self) -> dict[str, Any]:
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
        by_rule = {name: getattr(self.fitted, name) for name in ("confidences", "clusters", "offsets")}
        kept = {name: column[chosen] for name, column in by_rule.items() if column is not None}
        fitted = replace(self.fitted, **kept)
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
        return Rule(self._atom(head, variable, constant), body, KINDS[kind], correct, predicted)

    def _atom(self, label: int, start: str, stop: str) -> Atom:
        return Atom(self.relations[label >> 1], *((stop, start) if label & 1 else (start, stop)))

    def confidences(self, pessimism: float = 5) -> Array:
        """Each rule's tuned weight if it has one; else its pessimistic confidence times its kind's weight."""
        if self.fitted.confidences is not None:
            return self.fitted.confidences
        return Scoring(pessimism=pessimism).confidences(self.table.rows, self.table.kinds(), np.zeros(1))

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
            kept &= rows[:, HEAD] >> 1 == relation_number(self.relations, relation)
        if kind is not None:
            choose("kind", kind, KINDS)
            kept &= self.table.kinds() == KINDS.index(kind)
        places = np.flatnonzero(kept)
        best: RuleSet = self[places[np.argsort(-self.confidences()[places], kind="stable")][:top]]
        return best

    def was_mined_from(self, graph: Graph) -> bool:
        """Whether the counts are known to be those of this very graph."""
        return self.checkpoint is not None and self.checkpoint.key.startswith(f"[{graph.fingerprint()},")

    def table_over(self, graph: Graph) -> tuple[Table, Array]:
        """The rules whose constants are in `graph`, in its numbering, and their places here.

        The graph's relations must start with this set's.
        """
        if self.entities.equals(graph.entities):
            return self.table, np.arange(len(self))
        numbers = np.append(numbers_of(self.entities, graph.entities, _UNKNOWN), [SELF, NONE])
        rows = self.table.rows.copy()
        for column in (CONSTANT, END):
            rows[:, column] = numbers[rows[:, column]]
        kept = np.flatnonzero((rows[:, CONSTANT] != _UNKNOWN) & (rows[:, END] != _UNKNOWN))
        return Table(rows if len(kept) == len(rows) else rows[kept], self.table.chains), kept

    def save(self, path: FilePath) -> None:
        """Write the rule store, which keeps everything. `export` writes the formats of other tools."""
        write_store(self, path)
