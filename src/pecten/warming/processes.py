"""Runs jobs in processes of their own, because Numba compiles one kernel at a time in each."""

import io
import multiprocessing
import signal
import traceback
from collections.abc import Iterable
from contextlib import ExitStack, redirect_stderr, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from pecten.errors import data_error, limit_error
from pecten.runtime.compilation import kernel_cache
from pecten.runtime.memory import available_memory
from pecten.runtime.progress import Progress
from pecten.runtime.threads import thread_count
from pecten.warming.jobs import Job, with_prerequisites

BYTES_A_PROCESS = 1 << 30
MOST_PROCESSES = 8  # More would only wait for the longest chain of jobs.

Kernels = dict[str, Path]  # The name of each kernel's file, and its folder.


def run_jobs(jobs: Iterable[Job]) -> Kernels:
    """Run `jobs` and those that they wait for. Returns the kernels that they compiled or found on disk."""
    waiting, finished, kernels = with_prerequisites(jobs), set[Job](), Kernels()
    most = process_count()
    idle: list[Any] = []
    busy: dict[Any, Job] = {}
    with ExitStack() as processes, Progress("Compiling", total=len(waiting)) as progress:
        while waiting or busy:
            for job in [job for job in waiting if finished.issuperset(job.after)][: most - len(busy)]:
                worker = idle.pop() if idle else _start(processes)
                worker.send(job.run)
                waiting.remove(job)
                busy[worker] = job
            for worker in wait(list(busy), timeout=0.2):
                kernels |= _outcome(worker, busy[worker])
                finished.add(busy.pop(worker))
                idle.append(worker)
            progress.update(len(finished), " and ".join(job.name for job in busy.values()))
    return kernels


def process_count() -> int:
    """How many processes can compile side by side here."""
    return max(1, min(thread_count(), MOST_PROCESSES, available_memory() // BYTES_A_PROCESS))


def _start(processes: ExitStack) -> Any:
    """The connection to a new process. It is killed at the end, since LLVM would keep it from answering for seconds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    with theirs:
        process.start()
    processes.enter_context(ours)
    processes.callback(process.join)
    processes.callback(process.kill)
    return ours


def _serve(connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The jobs' own progress and warnings would be noise. The connection closes when the command has ended.
    with redirect_stderr(io.StringIO()), suppress(EOFError, ConnectionError):
        while True:
            run = connection.recv()
            try:
                run()
            except Exception:
                connection.send(traceback.format_exc())
            else:
                connection.send(kernel_cache.LOCATIONS)


def _outcome(worker: Any, job: Job) -> Kernels:
    try:
        outcome = worker.recv()
    except (EOFError, ConnectionError):
        hint = "if memory ran out, use fewer processes: set NUMBA_NUM_THREADS=1"
        raise limit_error("warm", f"the process that was compiling {job.name} died", hint) from None
    if isinstance(outcome, str):
        raise RuntimeError(f"the sample job for {job.name} failed:\n{outcome}")
    if None in outcome.values():
        hint = "set NUMBA_CACHE_DIR to a folder that can be written, and that has room"
        raise data_error("warm", f"the kernels for {job.name} could not be saved", hint)
    return outcome
