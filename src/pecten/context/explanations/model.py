"""An explanation as data."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from pecten.errors import Source, Span

JSON_VERSION = 1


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
        return Place(span.source.name, bisect_left(_line_ends(span.source), span.start) + 1) if span else None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(eq=False, slots=True)
class Step:
    """One line of a proof. A step that is used twice is one object.

    `kind` is "rule" for an atom that `rule` derives from its `premises`. The leaves are "fact", "negation",
    "aggregate", "predicate" for a foreign one, "chance" for a probabilistic rule's coin, and "choice".
    """

    kind: str
    text: str
    place: Place | None = None
    probability: float | None = None  # Of an uncertain fact, aggregate or coin.
    rule: str | None = None
    premises: list["Step"] = field(default_factory=list, repr=False)


class Line(NamedTuple):
    """A step as it is shown: at a depth below the root of its proof."""

    step: Step
    depth: int
    last: bool  # Whether it is the last premise of its parent.
    repeated: bool  # Whether its premises were listed before, and are left out here.


@dataclass(eq=False, slots=True)
class Proof:
    """One way to derive an atom, as a tree of steps."""

    root: Step
    probability: float | None  # That all its leaves hold, before any observation.

    def lines(self) -> Iterator[Line]:
        """The tree in reading order."""
        pending, seen = [(self.root, 0, True)], set()
        while pending:
            step, depth, last = pending.pop()
            yield Line(step, depth, last, step in seen and bool(step.premises))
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


@dataclass(frozen=True, slots=True)
class Failure:
    """The rule that came nearest to deriving an atom."""

    rule: str
    place: Place | None
    held: list[str]
    failed: str | None  # None if every condition holds in some world, but never all in one.


@dataclass(eq=False, repr=False)
class Explanation:
    """Why an atom holds, with its `proofs` and `influences`, or why it does not, as a `failure`."""

    atom: str
    derived: bool
    probability: float | None = None  # Given the observations; None where the context has no probabilities.
    method: str | None = None
    observations: list[str] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    influences: list[Influence] = field(default_factory=list)  # Strongest first.
    failure: Failure | None = None

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data, with the `version` of that form."""
        return {
            "version": JSON_VERSION,
            **vars(self),
            "proofs": [proof.to_dict() for proof in self.proofs],
            "influences": list(map(asdict, self.influences)),
            "failure": self.failure and asdict(self.failure),
        }

    def to_json(self) -> str:
        """`to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def to_text(self) -> str:
        """The text that `pecten explain` prints."""
        from pecten.context.explanations.text import as_text

        return as_text(self)

    def to_svg(self) -> str:
        """A picture of the proofs as trees and of the influences as bars."""
        from pecten.context.explanations.picture import as_svg

        return as_svg(self)

    __str__ = __repr__ = to_text
    _repr_svg_ = to_svg
