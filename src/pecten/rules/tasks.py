"""Independent, picklable pieces of work, and the one place that runs them: on this machine's cores, or on a cluster."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from pecten.rules.options import extra_module
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.runtime.threads import in_threads, thread_count


class Task(Protocol):
    """Its result depends on its own fields and on `shared` alone, never on the order or place of running."""

    def run(self, shared: Any) -> Any:
        """Do the work, and return its result."""


class Workers(Protocol):
    """Where tasks run."""

    def __len__(self) -> int:
        """The number of processes."""

    def run(
        self,
        tasks: Sequence[Task],
        shared: Any,
        results: dict[int, Any],
        report: Callable[[int], None],
        deadline: float,
    ) -> None:
        """Fill `results` by task number. What has finished stays there after Ctrl-C, an error or the deadline."""


class _Cores:
    def __len__(self) -> int:
        return 1

    def run(
        self,
        tasks: Sequence[Task],
        shared: Any,
        results: dict[int, Any],
        report: Callable[[int], None],
        deadline: float,
    ) -> None:
        numbers, caller = itertools.count(), threading.current_thread()

        def work(_: int, stop: Array) -> None:
            while (number := next(numbers)) < len(tasks) and not stop[0] and time.monotonic() < deadline:
                results[number] = tasks[number].run(shared)
                if threading.current_thread() is caller:
                    report(len(results))

        in_threads(work, range(max(1, min(thread_count(), len(tasks)))), brief=True)


CORES = _Cores()


def workers_of(cluster: Any) -> AbstractContextManager[Workers]:
    """`cluster` is None for this machine, the address of a Dask scheduler, or a `distributed.Client`."""
    if cluster is None:
        return nullcontext(CORES)
    return extra_module("cluster", "a cluster needs Dask", "dask", ("dask", "distributed")).connected(cluster)


def results_of(tasks: Sequence[Task], shared: Any, label: str, workers: Workers = CORES) -> list[Any]:
    """Each task's result, in order."""
    results: dict[int, Any] = {}
    with Progress(label, total=len(tasks)) as progress:
        workers.run(tasks, shared, results, progress.update, math.inf)
    return [results[number] for number in range(len(tasks))]
