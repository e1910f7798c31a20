"""An explanation as data."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from pecten.errors import Source, Span


@lru_cache(16)
def _line_ends(source: Source) -> list[int]:
    """`Span.line` reads the text up to the span, which is too slow for every fact of a long program."""
    return [found.start() for found in re.finditer("\n", source.text)]


@dataclass(frozen=True, slots=True)
class Place:
    """A line of a program's file."""

    file: str
    line: int

    @staticmethod
    def of(span: Span | None) -> "Place | None":
        """Where a span starts, or None for something that has no text."""
        if span is None:
            return None
        return Place(span.source.name, bisect_left(_line_ends(span.source), span.start) + 1)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(eq=False, slots=True)
class ProofStep:
    """One line of a proof. A step that is used twice is one object.

    `kind` is "rule" for an atom that `rule` derives from its `premises`. The leaves are "fact", "negation",
    "aggregate", "predicate" for a foreign one, "chance" for a rule's coin or draw, and "choice".
    """

    kind: str
    text: str
    place: Place | None = None
    probability: float | None = None  # Of an uncertain fact, aggregate or coin.
    rule: str | None = None
    premises: list["ProofStep"] = field(default_factory=list, repr=False)
    group: int | None = None  # Facts with the same number exclude each other.


class ProofLine(NamedTuple):
    """A step as it is shown: at a depth below the root of its proof."""

    step: ProofStep
    depth: int
    last: bool  # Whether it is the last premise of its parent.
    repeated: bool  # Whether its premises were listed before, and are left out here.


@dataclass(eq=False, slots=True)
class Proof:
    """One way to derive an atom, as a tree of steps."""

    root: ProofStep
    probability: float | None  # That all its leaves hold, before any observation.

    def lines(self) -> Iterator[ProofLine]:
        """The tree in reading order."""
        pending, seen = [(self.root, 0, True)], set()
        while pending:
            step, depth, last = pending.pop()
            yield ProofLine(step, depth, last, step in seen and bool(step.premises))
            if step not in seen:
                seen.add(step)
                pending += [(premise, depth + 1, i == 0) for i, premise in enumerate(reversed(step.premises))]

    @property
    def facts(self) -> list[str]:
        """The facts that it uses, in reading order."""
        return list(dict.fromkeys(line.step.text for line in self.lines() if line.step.kind == "fact"))

    def to_dict(self) -> dict[str, Any]:
        """The steps as a flat list with the root first, in which premises are indices."""
        numbers = {step: number for number, step in enumerate(dict.fromkeys(line.step for line in self.lines()))}
        steps = [
            {
                "kind": step.kind,
                "text": step.text,
                "place": step.place and asdict(step.place),
                "probability": step.probability,
                "rule": step.rule,
                "group": step.group,
                "premises": [numbers[premise] for premise in step.premises],
            }
            for step in numbers
        ]
        return {"probability": self.probability, "steps": steps}


@dataclass(frozen=True, slots=True)
class Influence:
    """How much an uncertain fact, coin or draw matters to the atom."""

    fact: str
    probability: float
    influence: float  # The derivative of the atom's probability by this fact's.
    place: Place | None
    group: int | None = None  # As in a proof's steps.


@dataclass(frozen=True, slots=True)
class Failure:
    """The rule that came nearest to deriving an atom."""

    rule: str
    place: Place | None
    held: list[str]
    failed: str | None  # None if every condition holds in some world, but never all in one.


@dataclass(eq=False, repr=False)
class Findings:
    """Why an atom holds, with its `proofs` and `influences`, or why it does not, as a `failure`."""

    atom: str
    derived: bool
    probability: float | None = None  # Given the observations; None where the context has no probabilities.
    method: str | None = None
    observations: list[str] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    influences: list[Influence] = field(default_factory=list)  # Strongest first.
    failure: Failure | None = None
