"""The decorators that turn functions into kernels."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NoReturn, TypeAlias

import numba
import numpy as np

from pecten.errors import data_error
from pecten.runtime.compilation import numba_private
from pecten.runtime.compilation.kernel_cache import KernelCache

Array: TypeAlias = np.ndarray[Any, Any]
Kernel: TypeAlias = Callable[..., Any]

# Casts for kernels, where their results are machine integers and not the NumPy scalars that mypy would see.
int64: Any = np.int64
uint64: Any = np.uint64

ROUTINE_OPTIONS = numba_private.NO_ALLOCATION | numba_private.ONLY_FOR_KERNELS | numba_private.ROUTINE_PIPELINE


def _cached(function: Kernel, **options: Any) -> Kernel:
    if numba.config.DISABLE_JIT:
        return _needs_the_compiler
    dispatcher = numba.njit(nogil=True, error_model="numpy", **numba_private.KERNEL_PIPELINE, **options)(function)
    numba_private.keep_compiled(dispatcher, KernelCache(function))
    return dispatcher


def _needs_the_compiler(*_: Any, **__: Any) -> NoReturn:
    message = "NUMBA_DISABLE_JIT is set, but pecten's kernels work on raw memory and cannot run as plain Python"
    raise data_error("no-compiler", message, "unset NUMBA_DISABLE_JIT")


@cache
def _interruptible(base: Any) -> Any:
    class Interruptible(base):
        """Numba reports Ctrl-C during a kernel that returns arrays as a SystemError. This raises what was meant."""

        __slots__ = ()

        def __call__(self, *args: Any, **keywords: Any) -> Any:
            try:
                return super().__call__(*args, **keywords)
            except SystemError as error:
                cause: BaseException | None = error
                while isinstance(cause, SystemError):
                    cause = cause.__cause__
                if isinstance(cause, KeyboardInterrupt):
                    raise cause from None
                raise

    return Interruptible


def kernel(function: Kernel) -> Kernel:
    """An entry point from Python: compiled on first use, kept on disk, and run without the GIL."""
    dispatcher: Any = _cached(function)
    with suppress(TypeError):  # What cannot be subclassed stays as it is.
        dispatcher.__class__ = _interruptible(dispatcher.__class__)
    return dispatcher


def lean_kernel(function: Kernel) -> Kernel:
    """A kernel that allocates nothing, and so pays for no reference counts."""
    return _cached(function, **numba_private.NO_ALLOCATION)


def routine(function: Kernel) -> Kernel:
    """A piece of a kernel that allocates nothing. Only kernels can call it."""
    return numba.njit(error_model="numpy", **ROUTINE_OPTIONS)(function)


def inline(function: Kernel) -> Kernel:
    """A routine that is so short or so hot that a call would cost more than its body."""
    return numba.njit(error_model="numpy", forceinline=True, **ROUTINE_OPTIONS)(function)


@cache
def announce_compilation() -> None:
    """Say, once in a process, why it is slow."""
    message = "Compiling kernels on their first use; they are kept on disk. `pecten warm` compiles them all ahead."
    print(message, file=sys.stderr, flush=True)


def _announce_to_a_person() -> None:
    if is_watched():
        announce_compilation()


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook. It may be None, or an object that only writes to a log."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class _Compilations:
    """Numba compiles under one lock, so these calls nest and never overlap."""

    def __init__(self) -> None:
        self.ends_at_ctrl_c = False
        self.before_next: list[Callable[[], None]] = [_announce_to_a_person]
        self._depth, self._spent, self._restores = 0, 0.0, False
        self._stopped_at: float | None = None
        self._thread_started = 0.0
        self.thread = threading.local()  # `seconds` is the processor time that this thread has spent compiling.

    def clock(self) -> float:
        return time.monotonic() - self._spent if self._stopped_at is None else self._stopped_at

    def on_start(self) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        self._stopped_at = self.clock()
        self._thread_started = time.thread_time()
        while self.before_next:
            self.before_next.pop()()
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self.ends_at_ctrl_c and is_usual and threading.current_thread() is threading.main_thread():
            self._restores = True
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    def on_end(self) -> None:
        self._depth = max(0, self._depth - 1)
        if self._depth == 0 and self._stopped_at is not None:
            self._spent, self._stopped_at = time.monotonic() - self._stopped_at, None
            self.thread.seconds = getattr(self.thread, "seconds", 0.0) + time.thread_time() - self._thread_started
            if self._restores:
                self._restores = False
                signal.signal(signal.SIGINT, signal.default_int_handler)


_COMPILATIONS = _Compilations()
numba_private.watch_compiler(_COMPILATIONS.on_start, _COMPILATIONS.on_end)


def working_clock() -> float:
    """Seconds for budgets: like `time.monotonic`, but it stands still while a kernel is being compiled."""
    return _COMPILATIONS.clock()


def processor_clock() -> float:
    """The seconds that this thread has worked, apart from compiling. It stands still while a job waits or sleeps."""
    return time.thread_time() - getattr(_COMPILATIONS.thread, "seconds", 0.0)


@contextmanager
def before_compiling(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` once, if and when a kernel that the block needs is not on disk."""
    _COMPILATIONS.before_next.append(action)
    try:
        yield
    finally:
        with suppress(ValueError):  # It has been called.
            _COMPILATIONS.before_next.remove(action)


def end_at_ctrl_c_while_compiling(wanted: bool = True) -> None:
    """LLVM keeps Python from its signal handlers for seconds, so a command lets Ctrl-C end the process meanwhile."""
    _COMPILATIONS.ends_at_ctrl_c = wanted
