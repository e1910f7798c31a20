"""Independent, picklable pieces of work, and the one place that runs them."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.runtime.threads import in_threads, thread_count


class Task(Protocol):
    """Its result depends on its own fields and on `shared` alone, never on the order or place of running."""

    def run(self, shared: Any) -> Any: ...


def run_tasks(
    tasks: Sequence[Task],
    shared: Any,
    results: dict[int, Any],
    report: Callable[[int], None],
    deadline: float = float("inf"),
) -> None:
    """Fill `results` by task number, on all cores. What has finished stays there after Ctrl-C or the deadline."""
    numbers, caller = itertools.count(), threading.current_thread()

    def work(_: int, stop: Array) -> None:
        while (number := next(numbers)) < len(tasks) and not stop[0] and time.monotonic() < deadline:
            results[number] = tasks[number].run(shared)
            if threading.current_thread() is caller:
                report(len(results))

    in_threads(work, range(max(1, min(thread_count(), len(tasks)))), brief=True)


def results_of(tasks: Sequence[Task], shared: Any, label: str | None = None) -> list[Any]:
    """Each task's result, in order, with a progress line if there is a `label`."""
    results: dict[int, Any] = {}
    with Progress(label or "", total=len(tasks)) as progress:
        run_tasks(tasks, shared, results, progress.update if label else lambda _: None)
    return [results[number] for number in range(len(tasks))]
