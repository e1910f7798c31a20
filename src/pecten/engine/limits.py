"""What stops a run that would exhaust the machine, or never end."""

from collections.abc import Callable
from dataclasses import dataclass

from pecten.compiler.passes.strata import Stratum, spoken
from pecten.errors import LimitError, limit_error
from pecten.runtime.jit import processor_clock
from pecten.runtime.memory import available_memory

UNCHECKED_BYTES = 16 << 20
RESERVE_BYTES = 64 << 20  # Left for whatever is not charged.
REPRIEVE = 1.5  # A recursion that shows no cycle is examined again when it has taken this many times as much.


@dataclass(frozen=True, slots=True)
class Limits:
    """The `growth` limits apply to each recursion that could be endless. Its seconds are the processor's."""

    growth_bytes: float = 2.5 * 2**30
    growth_seconds: float = 45.0
    derivations: float = 2**30  # The most that the graph can number.


class RunBudget:
    """Charges a run's allocations to the stratum that is being evaluated."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.stratum: Stratum | None = None
        self.growing = ""
        self._could_be_endless: Callable[[], bool] | None = None
        self._spent = self._unchecked = 0
        self._started = self._most_bytes = self._most_seconds = 0.0

    def start(self, stratum: Stratum) -> None:
        """Charge this stratum from now on."""
        self.stratum, self.growing = stratum, stratum.relations[0]
        self.end()

    def limit_growth(self, could_be_endless: Callable[[], bool]) -> None:
        """Apply the limits on growth to the stratum. `could_be_endless` is asked only once it has passed one."""
        self._could_be_endless = could_be_endless
        self._spent, self._started = 0, processor_clock()
        self._most_bytes, self._most_seconds = self.limits.growth_bytes, self.limits.growth_seconds

    def end(self) -> None:
        """A table may outlive its run, and go on charging its indexes here."""
        self._could_be_endless = None

    def excuse(self, seconds: float) -> None:
        """Time in a user's own functions is theirs to judge."""
        self._started += seconds

    def charge(self, size: int, briefly: int = 0) -> None:
        """Refuse `size` more bytes if they do not fit, beside those that are `briefly` needed while memory moves."""
        self._spent += size
        self._unchecked += size
        self.foresee()
        if self._unchecked > UNCHECKED_BYTES:
            self._unchecked = 0
            if size + briefly + RESERVE_BYTES > available_memory():
                raise self.memory_error()

    def foresee(self, size: int = 0, seconds: float = 0.0) -> None:
        """Stop an endless recursion that has passed a limit, or would in a step that needs so much for itself."""
        if self._could_be_endless is None:
            return
        size += self._spent
        seconds += processor_clock() - self._started
        if size <= self._most_bytes and seconds <= self._most_seconds:
            return
        if not self._could_be_endless():
            self._most_bytes = max(self.limits.growth_bytes, REPRIEVE * size)
            self._most_seconds = max(self.limits.growth_seconds, REPRIEVE * (processor_clock() - self._started))
        elif size > self.limits.growth_bytes:
            raise self.endless_error("growth_bytes")
        else:
            raise self.endless_error("growth_seconds")

    def memory_error(self) -> LimitError:
        """The error for a stratum that is too large for the machine."""
        return self.error("does not fit in the memory that is left", "derive less: add conditions, or use `@demand`")

    def check_derivations(self, count: int) -> None:
        if count > self.limits.derivations:
            hint = "split the rule into smaller ones, or prune its inputs with `retain_k`"
            raise self.error(f"has more than {self.limits.derivations:,.0f} derivations", hint)

    def error(self, problem: str, hint: str) -> LimitError:
        assert self.stratum is not None
        own = [clause for clause in self.stratum.clauses if clause.head.relation == self.growing]
        origin = own[-1] if own else self.stratum.aggregation
        return limit_error(
            "too-large",
            f"{'this aggregate' if self.stratum.aggregation else spoken(self.growing)} {problem}",
            hint,
            origin.span if origin else None,
        )

    def endless_error(self, setting: str) -> LimitError:
        """The error for a recursion that has passed `growth_bytes` or `growth_seconds`."""
        amount = f"{self.limits.growth_seconds:g} seconds"
        if setting == "growth_bytes":
            amount = f"{self.limits.growth_bytes / 2**30:g} GiB"
        flag = setting.replace("_", "-")
        hint = f"add a condition that ends the recursion, or raise the limit: `set_limits({setting}=…)` or `--{flag}`"
        return self.error(f"is still growing after {amount}", hint)
