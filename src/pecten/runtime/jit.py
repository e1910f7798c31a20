"""The decorators that turn functions into kernels."""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core import event
from numba.core.registry import CPUDispatcher

from pecten.runtime.kernel_cache import KernelCache

Array: TypeAlias = np.ndarray[Any, Any]
Kernel: TypeAlias = Callable[..., Any]

# Casts for kernels, where their results are machine integers and not the NumPy scalars that mypy would see.
int64: Any = np.int64
uint64: Any = np.uint64

# With bounds checks, pointers are arrays, and only code that counts references may return an array.
_COUNT_REFERENCES = bool(numba.config.BOUNDSCHECK)


def _cached(function: Kernel, **options: Any) -> Kernel:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if isinstance(dispatcher, CPUDispatcher):  # With NUMBA_DISABLE_JIT it is the function itself.
        del dispatcher._cache  # Fails aloud if Numba ever keeps its cache elsewhere.
        dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


class _Interruptible(CPUDispatcher):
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


def kernel(function: Kernel) -> Kernel:
    """An entry point from Python: compiled on first use, kept on disk, and run without the GIL."""
    dispatcher: Any = _cached(function)
    if isinstance(dispatcher, CPUDispatcher):
        dispatcher.__class__ = _Interruptible
    return dispatcher


def lean_kernel(function: Kernel) -> Kernel:
    """A kernel that allocates nothing, and so pays for no reference counts."""
    return _cached(function, _nrt=_COUNT_REFERENCES)


def routine(function: Kernel) -> Kernel:
    """A piece of a kernel that allocates nothing. Only kernels can call it."""
    return numba.njit(error_model="numpy", _nrt=_COUNT_REFERENCES, no_cpython_wrapper=True, no_cfunc_wrapper=True)(
        function
    )


def inline(function: Kernel) -> Kernel:
    """A routine that is so short or so hot that a call would cost more than its body."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(error_model="numpy", _nrt=_COUNT_REFERENCES, **options)(function)


class _CompilationNotice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            print("Compiling kernels. This happens once; later runs load them from disk.", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        pass


_NOTICE = _CompilationNotice()


def announce_compilation() -> None:
    """From now on, say so on standard error the first time that a kernel is not in the cache."""
    event.register("numba:compile", _NOTICE)
