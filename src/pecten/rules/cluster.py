"""Tasks on a Dask cluster.

What the tasks share is sent once, as the argument of a task, so the scheduler can make it again: scattered data would
die with its worker. Each worker unpickles its own copy and gets tasks that are pinned to it, a few at a time. Left to
itself, Dask would keep the tasks near the first copy, and drop the other copies between rounds.

The scheduler sees only bytes and functions of the standard library, so it needs no pecten.
"""

import asyncio
import logging
import operator
import pickle
import pkgutil
import threading
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
import distributed
from distributed.utils import silence_logging_cmgr

from pecten.errors import DataError, data_error, plural
from pecten.runtime.progress import Progress
from pecten.version import __version__

CONNECT_SECONDS = 4.0
PATIENCE_SECONDS = 30.0  # For a first worker, for another when the last has gone, and for a silent scheduler.
MOST_LOSSES = 3  # Of the workers that had one task.
_POLL_SECONDS, _CLOSE_SECONDS = 0.2, 1.0
_TASKS_PER_THREAD = 2  # One runs while the next is on its way.


@dataclass(frozen=True)
class _TaskRunner:
    shared: Any

    def __call__(self, task: bytes) -> bytes:
        return pickle.dumps(pickle.loads(task).run(self.shared), 5)


@dataclass(eq=False)
class _DaskWorker:
    address: str
    threads: int
    version: Future[str]
    runner: Any = None  # Dask's future for this worker's copy of what the tasks share.


@contextmanager
def connected(scheduler: Any) -> Iterator["Cluster"]:
    """`scheduler` is an address, or a `distributed.Client`, which stays open."""
    client = scheduler if isinstance(scheduler, distributed.Client) else _client_at(scheduler)
    cluster = Cluster(client)
    try:
        cluster.wait_for_workers()
        yield cluster
    finally:
        cluster.release()
        if client is not scheduler:
            # Closing after the scheduler has gone must neither cost the caller its results nor print a traceback.
            with suppress(OSError), silence_logging_cmgr(logging.CRITICAL):
                client.close(_CLOSE_SECONDS)


def _client_at(address: Any) -> distributed.Client:
    hint = "give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"
    if not isinstance(address, str) or not address.strip():  # Without one, Dask would start a cluster of its own.
        raise data_error("cluster", f"{address!r} is neither an address nor a Dask client", hint)
    client = Future[distributed.Client]()

    def connect() -> None:
        try:
            client.set_result(distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            client.set_exception(error)

    # Dask's own limit does not cover a server that accepts the connection and then says nothing.
    threading.Thread(target=connect, daemon=True).start()
    try:
        return client.result(1.25 * CONNECT_SECONDS)
    except Exception as error:  # What answers at a wrong port can make Dask raise anything.
        reason = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise data_error("cluster", f"there is no Dask scheduler at {address} ({reason})", hint) from error


class Cluster:
    """Every call to the scheduler is made on the client's event loop, so that deadlines and Ctrl-C never wait."""

    def __init__(self, client: distributed.Client) -> None:
        if client.status != "running" or client.asynchronous:
            raise data_error("cluster", "this Dask client is closed or asynchronous", "give the scheduler's address")
        self._client: Any = client
        self._address = self._client.scheduler.address
        self._workers: dict[str, _DaskWorker] = {}
        self._census, self._asked = self._started(client.nthreads), time.monotonic()
        self._last_staffed = self._asked
        self._shared = self._payload = None

    def __len__(self) -> int:
        return len(self._workers)

    def wait_for_workers(self) -> None:
        """Return once some worker has shown that it has this version of pecten."""
        with Progress(f"Waiting for the workers of {self._address}") as progress:
            while not self._ready():
                self._pause([], _POLL_SECONDS)
                progress.update()

    def run(
        self, tasks: Sequence[Any], shared: Any, results: dict[int, Any], report: Callable[[int], None], deadline: float
    ) -> None:
        """As `Workers.run`. The first tasks go one to each worker."""
        self._share(shared)
        waiting, losses = deque(range(len(tasks))), Counter[int]()
        running: dict[Future[bytes], tuple[int, _DaskWorker]] = {}
        try:
            while (waiting or running) and time.monotonic() < deadline:
                ready = self._ready()
                for future, (number, worker) in list(running.items()):
                    if future.done():
                        results[number] = pickle.loads(self._result(future))
                    elif self._workers.get(worker.address) is worker:
                        continue
                    else:
                        future.cancel()
                        waiting.appendleft(number)
                        losses[number] += 1
                        if losses[number] > MOST_LOSSES:
                            raise self._failure(f"lost {plural(losses[number], 'worker')} to one task")
                    del running[future]
                loads = Counter(worker for _, worker in running.values())
                while waiting and ready:
                    worker = min(ready, key=lambda each: loads[each] / each.threads)
                    if loads[worker] >= _TASKS_PER_THREAD * worker.threads:
                        break
                    number = waiting.popleft()
                    running[self._submitted(tasks[number], worker)] = number, worker
                    loads[worker] += 1
                report(len(results))
                if waiting or running:
                    self._pause(list(running), min(_POLL_SECONDS, deadline - time.monotonic()))
        finally:
            for future in running:
                future.cancel()

    def release(self) -> None:
        """Dask forgets a task, and drops its result, when nothing here refers to it."""
        for future in (self._census, *(worker.version for worker in self._workers.values())):
            future.cancel()
        self._workers, self._shared, self._payload = {}, None, None

    def _share(self, shared: Any) -> None:
        if shared is not self._shared:
            for worker in self._workers.values():
                worker.runner = None
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 62}):
                self._shared, self._payload = shared, self._submit(None, bytes, pickle.dumps(_TaskRunner(shared), 5))

    def _submitted(self, task: Any, worker: _DaskWorker) -> Future[bytes]:
        if worker.runner is None:
            worker.runner = self._submit(worker.address, pickle.loads, self._payload)
        return self._started(self._submit(worker.address, operator.call, worker.runner, pickle.dumps(task, 5)).result)

    def _submit(self, worker: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._client.status != "running":
            raise self._failure("is out of reach")
        return self._client.submit(function, *arguments, workers=worker and [worker], pure=False)

    def _started(self, call: Callable[[], Awaitable[Any]]) -> Future[Any]:
        """On the client's loop, its methods give something to await."""

        async def awaited() -> Any:
            return await call()

        return asyncio.run_coroutine_threadsafe(awaited(), self._client.loop.asyncio_loop)

    def _result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except (CancelledError, OSError) as error:
            raise self._failure("is out of reach, or has dropped the work") from error
        except distributed.KilledWorker as error:
            raise self._failure("keeps losing its workers") from error

    def _pause(self, running: list[Future[Any]], seconds: float) -> None:
        asked = [self._census, *(worker.version for worker in self._workers.values())]
        if pending := running + [future for future in asked if not future.done()]:
            wait(pending, max(seconds, 0), FIRST_COMPLETED)
        else:
            time.sleep(max(seconds, 0))

    def _ready(self) -> list[_DaskWorker]:
        """The workers that are there, and have shown that they have this version of pecten."""
        now = time.monotonic()
        if self._census.done():
            threads = self._result(self._census)
            self._workers = {name: self._workers.get(name) or self._joined(name, threads[name]) for name in threads}
            if now - self._asked >= _POLL_SECONDS:
                self._census, self._asked = self._started(self._client.nthreads), now
        elif now - self._asked > PATIENCE_SECONDS:
            raise self._failure(f"has not answered for {PATIENCE_SECONDS:g} s")
        if self._workers:
            self._last_staffed = now
        elif now - self._last_staffed > PATIENCE_SECONDS:
            message = f"the cluster at {self._address} has had no worker for {PATIENCE_SECONDS:g} s"
            raise data_error("cluster", message, f"start one with `dask worker {self._address}`")
        return [worker for worker in self._workers.values() if worker.version.done() and self._checked(worker)]

    def _joined(self, address: str, threads: int) -> _DaskWorker:
        asked = self._submit(address, pkgutil.resolve_name, "pecten.version:__version__")
        return _DaskWorker(address, threads, self._started(asked.result))

    def _checked(self, worker: _DaskWorker) -> bool:
        try:
            if (version := self._result(worker.version)) == __version__:
                return True
            fault = f"has pecten {version}, and this process has {__version__}"
        except (ImportError, AttributeError) as error:
            fault = f"cannot import pecten ({error})"
        hint = f"run `pip install 'pecten[dask]=={__version__}'` on each worker, and start it again"
        raise data_error("cluster", f"the worker {worker.address} {fault}", hint)

    def _failure(self, what: str) -> DataError:
        hint = "see the logs of the scheduler and the workers; each worker needs the memory for the whole graph"
        return data_error("cluster", f"the cluster at {self._address} {what}", hint)
