"""A plain thread pool over kernels that release the GIL. It survives `fork` and answers Ctrl-C."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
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


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="pecten")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def split(count: int, parts: int) -> list[range]:
    """`range(count)` as at most `parts` consecutive ranges of nearly equal length."""
    parts = max(1, min(parts, count))
    return [range(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def _do(work: Callable[[Part, Array], Result], part: Part, stop: Array) -> Result:
    _worker.stop = stop
    return work(part, stop)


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
    futures = [_pool().submit(_do, work, part, stop) for part in parts[brief:]]
    try:
        if brief:
            results = [work(parts[0], stop)]
            for part, future in zip(parts[1:], futures):  # A part that no thread has started is not waited for.
                results.append(work(part, stop) if future.cancel() else future.result())
            return results
        with Progress(label, total=len(parts) if len(parts) > thread_count() else None) as progress:
            for done, future in enumerate(futures):
                while not wait([future], timeout=0.2).done:
                    progress.update(done)
                future.result()
        return [future.result() for future in futures]
    except BaseException:
        stop[0] = 1
        for future in futures:
            future.cancel()
        if brief:
            wait(futures)  # The caller may go on to change what they write.
        raise


def in_parts(work: Callable[..., object], rows: int, *args: Any) -> int:
    """Call `work(*args, part, parts)` in as many threads as brief work on `rows` rows is worth. Returns `parts`."""
    count = 1 if rows < 2 * ROWS_A_PART else min(thread_count(), rows // ROWS_A_PART)
    parts = count * -(-max(rows, 1) // (count * MOST_ROWS_A_PART))  # Ctrl-C is answered between one turn and the next.
    if parts == 1:
        work(*args, 0, 1)
    for first in range(0, parts if parts > 1 else 0, count):
        in_threads(lambda part, _: work(*args, part, parts), range(first, first + count), brief=True)
    return parts
