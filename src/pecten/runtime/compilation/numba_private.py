"""Every use of a name that Numba does not document. If a release drops one, pecten still works, only more slowly.

| Name | Without it |
|---|---|
| A dispatcher's `_cache`, and the means to store a compiled result | Each process compiles its kernels |
| The allocators' addresses | Loading a kernel starts all of Numba's compiler |
| The options `_nrt` and `no_…_wrapper` | Kernels count references, and take longer to compile |
| The class of a function's LLVM library | Routines are optimised twice, which takes a third longer |
| The address of a compiled kernel | It is compiled once more, as a C function |
| Events of the compiler | Compilation is not announced, and counts against time limits |
"""

import importlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, reduce
from types import SimpleNamespace
from typing import Any, Protocol

import numba
from llvmlite import binding as llvm

# What a renamed module or attribute, or a changed signature, raises.
_CHANGED = (ImportError, AttributeError, TypeError)


def _named(module: str, path: str) -> Any:
    return reduce(getattr, path.split("."), importlib.import_module(f"numba.core.{module}"))


def _options(**wanted: bool) -> dict[str, bool]:
    """Those of the options that this Numba knows."""
    try:
        known = _named("cpu", "CPUTargetOptions")
    except _CHANGED:
        return {}
    return {name: value for name, value in wanted.items() if hasattr(known, name)}


# With bounds checks, pointers are arrays, and only code that counts references may return an array.
NO_ALLOCATION = _options(_nrt=bool(numba.config.BOUNDSCHECK))
ONLY_FOR_KERNELS = _options(no_cpython_wrapper=True, no_cfunc_wrapper=True)


def _pipelines() -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that make a kernel, and those that make a routine, compile in less time.

    Numba optimises each function and makes machine code of it, and then does both again within each caller.
    A routine runs only inside kernels, so here it stays as LLVM text until a kernel links it.
    """
    try:
        library, compiler = _named("codegen", "JITCodeLibrary"), _named("compiler", "Compiler")
    except _CHANGED:
        return {}, {}

    class KernelLibrary(library):  # type: ignore[misc, valid-type]
        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout  # The whole module is optimised later.

    class RoutineLibrary(KernelLibrary):
        codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to point at Python's globals.

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            return 0

    def options(library_class: Any) -> dict[str, Any]:
        class Pipeline(compiler):  # type: ignore[misc, valid-type]
            def compile_extra(self, function: Any) -> Any:
                with suppress(*_CHANGED):
                    library = library_class(self.state.targetctx.codegen(), function.__qualname__)
                    library.enable_object_caching()
                    self.state.library = library
                return super().compile_extra(function)

        return {"pipeline_class": Pipeline}

    return options(KernelLibrary), options(RoutineLibrary)


KERNEL_PIPELINE, ROUTINE_PIPELINE = _pipelines()


def options_of(dispatcher: Any) -> str:
    """The options that a kernel is compiled with, as text. Only the cache asks, and it gives up if this fails."""
    return str(sorted(dispatcher.targetoptions.items()))


class KernelStore(Protocol):
    """Where the compiled forms of one kernel are kept. `target` describes the processor and the options."""

    def load(self, signature: Any, target: str) -> bytes | None:
        """What `save` was given, or None."""

    def save(self, signature: Any, target: str, data: bytes | None) -> None:
        """Keep a compiled form. None stands for one that cannot be kept."""


def keep_compiled(dispatcher: Any, store: KernelStore) -> None:
    """Have a dispatcher load its compiled forms from `store`, and save them there."""
    with suppress(*_CHANGED):
        dispatcher._cache = _CacheAdapter(dispatcher, dispatcher._cache, store)


class _CacheAdapter:
    """What a dispatcher asks of its cache. Any other question goes to the empty cache that it had."""

    def __init__(self, dispatcher: Any, original: Any, store: KernelStore) -> None:
        self._options = options_of(dispatcher)
        self._original = original
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store if name == "cache_path" else self._original, name)

    def _target(self, codegen: Any) -> str:
        return f"{self._options}{codegen.magic_tuple()}{int(numba.config.OPT)}"

    def load_overload(self, signature: Any, context: Any, *_: Any, **__: Any) -> Any:
        with suppress(*_CHANGED):
            if data := self._store.load(signature, self._target(context.codegen())):
                # Numba defines its symbols when it starts its compiler, which takes a quarter second and 40 MB.
                # Only a kernel that hashes text or calls itself needs more of them than the allocators'.
                if not _name_allocators() or b"_numba_hashsecret" in data or b".numba.unresolved" in data:
                    context.refresh()
                return _named("compiler", "CompileResult._rebuild")(context, *pickle.loads(data))
        return None

    def save_overload(self, signature: Any, result: Any, *_: Any, **__: Any) -> None:
        with suppress(*_CHANGED):
            holds_addresses = result.library.has_dynamic_globals  # They would be wrong in another process.
            data = None if holds_addresses else _named("serialize", "dumps")(result._reduce())
            self._store.save(signature, self._target(result.codegen), data)


@cache
def _name_allocators() -> bool:
    try:
        for name, address in _named("runtime._nrt_python", "c_helpers").items():
            llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    except _CHANGED:
        return False
    return True


@cache
def entry_address(kernel: Any, arity: int) -> int:
    """The address, for `pointers.call_at`, of a kernel from words to a word. This compiles it, or loads it."""
    parameters = (numba.types.int64,) * arity
    try:
        wrapper = _named("types", "CompileResultWAP")
        kernel.compile(parameters)
        return wrapper(kernel.overloads[parameters]).address
    except _CHANGED:
        _C_FUNCTIONS.append(numba.cfunc(numba.types.int64(*parameters), error_model="numpy")(kernel.py_func))
        return _C_FUNCTIONS[-1].address


_C_FUNCTIONS: list[Any] = []  # An address is valid only while its function lives.


def watch_compiler(on_start: Callable[[], None], on_end: Callable[[], None]) -> None:
    """Have these called around each compilation, in the thread that compiles. Compilations nest."""
    with suppress(*_CHANGED):
        methods = {"on_start": lambda *_: on_start(), "on_end": lambda *_: on_end()}
        _named("event", "register")("numba:compile", type("Listener", (_named("event", "Listener"),), methods)())
