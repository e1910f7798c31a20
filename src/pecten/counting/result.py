"""A count, and its two printed forms."""

import json
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from pecten.counting.circuit.integers import as_decimal
from pecten.counting.circuit.wide import DECIMALS


class Interval(NamedTuple):
    """It holds the true value with probability at least 1 - `delta`."""

    lower: Decimal
    upper: Decimal
    delta: float


class Estimate(NamedTuple):
    """An estimate of a probability, and the ends of its interval."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True, slots=True, repr=False)
class Count:
    """`value` is an `int` for an unweighted count, and otherwise a `Decimal`, which cannot underflow.

    `task` is the competition's name (mc, wmc, pmc or pwmc), or bn for a network. A formula's estimate has a
    `tolerance` (ε, δ): it is within a factor 1 ± ε of the truth with probability at least 1 - δ. A network's estimate
    has an `interval` instead.
    """

    value: int | Decimal
    task: str
    satisfiable: bool
    tolerance: tuple[float, float] | None = None
    interval: Interval | None = None

    @property
    def is_exact(self) -> bool:
        """False for an estimate."""
        return self.tolerance is None and self.interval is None

    def _ends(self) -> list["Count"]:
        return [Count(end, self.task, True) for end in (self.interval or ())[:2]]

    @property
    def log10(self) -> float:
        """Of the absolute value."""
        if not self.value:
            return -math.inf
        return math.log10(self.value) if isinstance(self.value, int) else float(DECIMALS.log10(self.value.copy_abs()))

    def __float__(self) -> float:
        return float(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __str__(self) -> str:
        if isinstance(self.value, int):
            return str(as_decimal(self.value))
        return repr(float(self.value)) if abs(self.log10) < 300 or not self.value else f"{self.value:.14e}"

    def __repr__(self) -> str:
        if self.interval:
            return "Count({}, between {} and {})".format(self, *self._ends())
        return f"Count({self})" if self.tolerance is None else f"Count({self}, tolerance={self.tolerance})"

    def competition_lines(self) -> list[str]:
        """The result as the model counting competition prints it."""
        kind = "exact" if self.is_exact else "approx"
        lines = [
            "s SATISFIABLE" if self.satisfiable else "s UNSATISFIABLE",
            f"c s type {'wmc' if self.task == 'bn' else self.task}",
            f"c s {'neglog10' if self.value < 0 else 'log10'}-estimate {self.log10}",
        ]
        if isinstance(self.value, int):
            lines.append(f"c s {kind} arb int {self}")
        else:
            digits, exponent = f"{self.value:.15e}".split("e") if self.value else (f"{0:.15f}", "0")
            lines.append(f"c s {kind} double prec-sci {digits}e{int(exponent):+03d}")
        if self.tolerance:
            lines.append("c o approximate: epsilon {} delta {}".format(*self.tolerance))
        if self.interval:
            lines.append("c o approximate: interval {} {} delta {}".format(*self._ends(), self.interval.delta))
        return lines

    def json(self, **more: Any) -> str:
        """An object. A weighted `value` is a number even past the range of floats, and `log10` is null at 0."""
        fields: dict[str, Any] = {"log10": self.log10 if self.value else None, "type": self.task}
        fields |= {"satisfiable": self.satisfiable, "exact": self.is_exact}
        if self.tolerance:
            fields["epsilon"], fields["delta"] = self.tolerance
        if self.interval:
            fields["log10_interval"] = [end.log10 if end.value else None for end in self._ends()]
            fields["delta"] = self.interval.delta
        value = f'"{self}"' if isinstance(self.value, int) else self
        return f'{{"value": {value}, {json.dumps(fields | more)[1:]}'
