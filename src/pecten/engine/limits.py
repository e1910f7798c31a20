"""What stops a run that would exhaust the machine, or never end."""

from dataclasses import dataclass

from pecten.compiler.passes.strata import Stratum, spoken
from pecten.errors import LimitError, limit_error
from pecten.runtime.jit import working_clock
from pecten.runtime.memory import available_memory

UNCHECKED_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class Limits:
    """The `growth` limits apply to each recursion that creates values and does not count to a bound."""

    growth_bytes: float = 2.5 * 2**30
    growth_seconds: float = 45.0
    derivations: float = 2**30  # The most that the graph can number.


class Budget:
    """Charges a run's allocations to the stratum that is being evaluated."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.stratum: Stratum | None = None
        self.growing = ""
        self._endless = False
        self._spent = self._unchecked = 0
        self._started = 0.0

    def start(self, stratum: Stratum, endless: bool) -> None:
        self.stratum, self.growing, self._endless = stratum, stratum.relations[0], endless
        self._spent, self._started = 0, working_clock()

    def end(self) -> None:
        """A table may outlive its run, and go on charging its indexes here."""
        self._endless = False

    def excuse(self, seconds: float) -> None:
        """Time in a user's own functions is theirs to judge."""
        self._started += seconds

    def charge(self, size: int) -> None:
        self._spent += size
        self._unchecked += size
        self._check_growth(0)
        if self._unchecked > UNCHECKED_BYTES:
            self._unchecked = 0
            if 2 * size + 4 * UNCHECKED_BYTES > available_memory():
                raise self.memory_error()

    def foresee(self, size: int = 0, seconds: float = 0.0) -> None:
        """Stop a recursion that would pass a limit in a step that needs so much for itself."""
        self._check_growth(size)
        if self._endless and working_clock() + seconds - self._started > self.limits.growth_seconds:
            raise self._endless_error(f"{self.limits.growth_seconds:g} seconds", "growth_seconds")

    def _check_growth(self, size: int) -> None:
        if self._endless and self._spent + size > self.limits.growth_bytes:
            raise self._endless_error(f"{self.limits.growth_bytes / 2**30:g} GiB", "growth_bytes")

    def memory_error(self) -> LimitError:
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

    def _endless_error(self, amount: str, setting: str) -> LimitError:
        flag = setting.replace("_", "-")
        hint = f"add a condition that ends the recursion, or raise the limit: `set_limits({setting}=…)` or `--{flag}`"
        return self.error(f"is still growing after {amount}", hint)
