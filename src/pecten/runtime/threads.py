"""A plain thread pool over kernels that release the GIL. It survives `fork` and answers Ctrl-C."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import numba
import numpy as np

from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress

Part = TypeVar("Part")
Result = TypeVar("Result")

ROWS_A_PART = 1 << 15  # Fewer are done before another thread has woken.
MOST_ROWS_A_PART = 1 << 22
NEVER_STOP = np.zeros(1, np.int64)
_worker = threading.local()  # In a thread of the pool, `stop` is the flag of the work that it is doing.


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return numba.config.NUMBA_NUM_THREADS


class _PoolTask:
    """It is done by whoever takes `turn` first. Ctrl-C can strike between any two lines, so these are bare locks."""

    def __init__(self, work: Callable[[Any, Array], Any], part: Any, stop: Array) -> None:
        self.work, self.part, self.stop = work, part, stop
        self.turn, self.unfinished = threading.Lock(), threading.Lock()
        self.unfinished.acquire()
        self.is_running = False
        self.result: Any = None
        self.error: BaseException | None = None

    def serve(self) -> None:
        if self.turn.acquire(blocking=False):
            self.is_running, _worker.stop = True, self.stop  # Before `stop` is read, so that no one misses both.
            try:
                self.result = None if self.stop[0] else self.work(self.part, self.stop)
            except BaseException as error:
                self.error = error
            self.is_running = False
            self.unfinished.release()

    def outcome(self) -> Any:
        if self.error:
            raise self.error
        return self.result


def _serve(tasks: "SimpleQueue[_PoolTask]") -> None:
    while True:
        tasks.get().serve()


@cache
def _pool() -> "SimpleQueue[_PoolTask]":
    """An executor would refuse work once the main thread has ended, though other threads may still have some."""
    tasks: SimpleQueue[_PoolTask] = SimpleQueue()
    for _ in range(thread_count()):
        threading.Thread(target=_serve, args=(tasks,), name="pecten", daemon=True).start()
    return tasks


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def split(count: int, parts: int) -> list[range]:
    """`range(count)` as at most `parts` consecutive ranges of nearly equal length."""
    parts = max(1, min(parts, count))
    return [range(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def in_threads(
    work: Callable[[Part, Array], Result], parts: Sequence[Part], label: str = "Working", brief: bool = False
) -> list[Result]:
    """Return `[work(part, stop) for part in parts]`, computed on the pool. Within `work`, it runs in turn.

    `stop` is a flag for `pointers.is_set`. It is set after Ctrl-C or an error, and long kernels poll it.
    With `brief`, the caller promises that the work ends in well under a second and takes the first part itself.
    """
    if hasattr(_worker, "stop"):
        return [work(part, _worker.stop) for part in parts]
    if brief and len(parts) == 1:
        return [work(parts[0], NEVER_STOP)]
    stop = np.zeros(1, np.int64)
    tasks = [_PoolTask(work, part, stop) for part in parts]
    try:
        for task in tasks[brief:]:
            _pool().put(task)
        if brief:
            return [_done_by_anyone(task) for task in tasks]
        with Progress(label, total=len(parts) if len(parts) > thread_count() else None) as progress:
            for done, task in enumerate(tasks):
                while not task.unfinished.acquire(timeout=0.2):
                    progress.update(done)
                task.outcome()
        return [task.result for task in tasks]
    except BaseException:
        stop[0] = 1
        while brief and any(task.is_running for task in tasks):  # The caller may go on to free what they write.
            with suppress(KeyboardInterrupt):
                time.sleep(0.001)
        raise


def _done_by_anyone(task: _PoolTask) -> Any:
    """A part that no thread has started is not waited for."""
    if task.turn.acquire(blocking=False):
        return task.work(task.part, task.stop)
    task.unfinished.acquire()
    return task.outcome()


def in_parts(work: Callable[..., object], rows: int, *args: Any) -> int:
    """Call `work(*args, part, parts)` in as many threads as brief work on `rows` rows is worth. Returns `parts`."""
    count = 1 if rows < 2 * ROWS_A_PART else min(thread_count(), rows // ROWS_A_PART)
    parts = count * -(-max(rows, 1) // (count * MOST_ROWS_A_PART))  # Ctrl-C is answered between one turn and the next.
    if parts == 1:
        work(*args, 0, 1)
    for first in range(0, parts if parts > 1 else 0, count):
        in_threads(lambda part, _: work(*args, part, parts), range(first, first + count), brief=True)
    return parts
