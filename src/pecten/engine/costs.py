"""What each rule of a run has cost, if the run is profiled."""

from collections import defaultdict
from dataclasses import dataclass

from pecten.errors import Span
from pecten.runtime.jit import working_clock


@dataclass(slots=True)
class Cost:
    """The sums for one rule, over all its clauses and rounds."""

    seconds: float = 0.0
    tuples: int = 0
    derivations: int = 0


class Costs:
    """Time is charged in laps: each goes to whatever has just ended."""

    def __init__(self) -> None:
        self.rules: defaultdict[Span, Cost] = defaultdict(Cost)
        self.loading: defaultdict[str, float] = defaultdict(float)  # The seconds for each relation's facts.
        self.bytes: dict[str, int] = {}  # What each relation took at the most.
        self._started = working_clock()

    def lap(self) -> float:
        """The seconds since the last lap."""
        before, self._started = self._started, working_clock()
        return self._started - before

    def charge(self, rule: Span, tuples: int, derivations: int) -> None:
        """Give a rule the last lap."""
        cost = self.rules[rule]
        cost.seconds += self.lap()
        cost.tuples += tuples
        cost.derivations += derivations
