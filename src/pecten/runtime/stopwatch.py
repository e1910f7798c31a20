"""How long the layers take."""

import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, Self, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_running: list["Stopwatch"] = []
_thread = threading.local()
_LOCK = threading.Lock()


class Stopwatch:
    """Within `with`, adds up the seconds that all layers spend in their `forward` and `backward` passes.

    It can be entered again, and then goes on counting. For CPU time, give `clock=time.process_time`.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.clock, self.forward, self.backward = clock, 0.0, 0.0

    @property
    def seconds(self) -> float:
        """Both passes together."""
        return self.forward + self.backward

    def __enter__(self) -> Self:
        _running.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _running.remove(self)

    def __repr__(self) -> str:
        return f"<Stopwatch: {self.forward:.3g} s forward, {self.backward:.3g} s backward>"


def timed(phase: Literal["forward", "backward"]) -> Callable[[Function], Function]:
    """Charge a function's time to the running stopwatches. What it calls, such as another layer, counts once."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def measured(*args: Any) -> Any:
            if not _running or getattr(_thread, "timing", False):
                return function(*args)
            starts, _thread.timing = {watch: watch.clock() for watch in _running.copy()}, True
            try:
                return function(*args)
            finally:
                _thread.timing = False
                with _LOCK:
                    for watch, start in starts.items():
                        setattr(watch, phase, getattr(watch, phase) + watch.clock() - start)

        return cast(Function, measured)

    return decorate
