"""Limits on the time and memory that one count may take, and stopping it by Ctrl-C."""

from dataclasses import dataclass, replace

from pecten.errors import LimitError, data_error, limit_error
from pecten.runtime.jit import working_clock
from pecten.runtime.memory import available_memory

MEGABYTE = 1 << 20
# Asking the system costs more than a small count does, so work below this size goes ahead without asking.
SURELY_AVAILABLE = 64 * MEGABYTE
STEPS_PER_CHECK = 100_000


@dataclass(slots=True)
class Budget:
    """Seconds and megabytes. By default time is unlimited, and memory is three quarters of what is free."""

    seconds: float | None = None
    megabytes: float | None = None
    since: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (("time", self.seconds), ("memory", self.megabytes)):
            if limit is not None and not limit > 0:
                raise data_error("bad-budget", f"the {name} budget must be above 0, not {limit}")

    def started(self) -> "Budget":
        """This budget with its clock running."""
        return replace(self, since=working_clock()) if self.since is None else self

    def seconds_left(self) -> float:
        if self.seconds is None or self.since is None:
            return float("inf")
        return self.since + self.seconds - working_clock()

    def check_time(self, doing: str, remedy: str) -> None:
        if self.seconds_left() < 0:
            message = f"the time budget of {self.seconds:g} s ran out while {doing}"
            raise limit_error("time-budget", message, f"raise the budget, or {remedy}")

    def allows(self, size: float) -> bool:
        """Whether `size` bytes fit."""
        if self.megabytes is None:
            if size <= SURELY_AVAILABLE:
                return True
            self.megabytes = 0.75 * available_memory() / MEGABYTE
        return size <= self.megabytes * MEGABYTE

    def out_of_memory(self, doing: str, remedy: str) -> LimitError:
        message = f"the memory budget of {self.megabytes:,.0f} MB ran out while {doing}"
        return limit_error("memory-budget", message, f"raise the budget, or {remedy}")


@dataclass(slots=True)
class StepBudget(Budget):
    """The counter looks at its clock after fixed amounts of work. Counting those looks gives the same in every run."""

    steps: float = 0

    def check_time(self, doing: str, remedy: str) -> None:
        self.steps -= STEPS_PER_CHECK
        if self.steps < 0:
            raise limit_error("budget", f"the budget ran out while {doing}")
