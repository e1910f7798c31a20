"""A digest of everything that goes into a kernel: its code, the routines that it calls and the constants they name.

It is taken from the objects in memory, which are what Numba compiles. So a change in another file alters it, and a
change to a comment or to Python code beside the kernel does not.
"""

import enum
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from pecten.runtime.compilation.numba_private import options_of

# What these register is found by type and not by name, so a module that imports one of them counts as a whole.
_REGISTRARS = ("overload", "overload_method", "overload_attribute", "register_model", "lower_builtin", "lower_cast")
_PLAIN = (type(None), int, float, complex, str, bytes, slice, enum.Enum, np.generic, np.dtype)


def fingerprint(value: object, package: str) -> str:
    """Functions of `package` and of pecten are read; those of any other library count by name."""
    walk, digest = _CodeWalk(package), hashlib.sha256()
    for item in walk.pending(value):
        digest.update(walk.describe(item).encode(errors="backslashreplace") + b"\n")
    return digest.hexdigest()[:20]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _frozen(value: Any) -> Any:
    """Numba takes no list or dictionary for a constant, but an intrinsic may read one as it writes its code."""
    if isinstance(value, dict):
        return tuple([(key, _frozen(each)) for key, each in value.items()])
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return str(value) if isinstance(value, ir.Type) else value


@cache
def _registrations(name: str) -> tuple[Any, ...]:
    """The text, functions and classes of a module that extends Numba. Any other module has none."""
    members = vars(sys.modules[name]) if name in sys.modules else {}
    if not any(members.get(tool) is getattr(extending, tool) for tool in _REGISTRARS):
        return ()
    own = [each for each in members.values() if isinstance(each, FunctionType | type) and each.__module__ == name]
    return (inspect.getsource(sys.modules[name]), *own)


class _CodeWalk:
    def __init__(self, package: str) -> None:
        self._packages = {"pecten", package}
        self._queue: list[Any] = []
        self._numbers: dict[int, int] = {}

    def pending(self, first: object) -> Iterator[Any]:
        self._queue.append(first)
        yield from self._queue  # It grows meanwhile.

    def _is_ours(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self._packages

    def _mention(self, value: Any) -> str:
        """Constants are written out. What has code is numbered and described later, so that cycles end."""
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, tuple):
            return f"{getattr(value, '_fields', '')}({','.join(map(self._mention, value))})"
        if isinstance(value, frozenset):
            return str(sorted(map(self._mention, value)))
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, types.Type):
            parts = (tuple(value.types), getattr(value, "fields", ())) if isinstance(value, types.BaseTuple) else ()
            return f"{value}{self._mention((type(value), *parts))}"
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._queue)
            self._queue.append(value)
        return f"#{self._numbers[id(value)]}"

    def describe(self, value: Any) -> str:
        if isinstance(value, CodeType):
            shape = (value.co_argcount, value.co_varnames, value.co_names, value.co_freevars, value.co_exceptiontable)
            return f"{value.co_code.hex()}{shape}{self._mention(value.co_consts)}"
        if isinstance(value, FunctionType | type):
            name = f"{value.__module__}.{value.__qualname__}"
            if not self._is_ours(value.__module__):
                return name
            parts = self._class_parts(value) if isinstance(value, type) else self._function_parts(value)
            return f"{name}{self._mention((*parts, _registrations(value.__module__)))}"
        if extending.is_jitted(value):
            return f"{options_of(value)}{self._mention(value.py_func)}"
        if hasattr(value, "__wrapped__"):  # An intrinsic.
            return self._mention(value.__wrapped__)
        if isinstance(value, (*_PLAIN, tuple)):
            return self._mention(value)
        return f"{type(value).__name__} {getattr(value, '__name__', '')}"  # A built-in, or what Numba cannot freeze.

    def _class_parts(self, kind: type) -> tuple[Any, ...]:
        members = tuple(kind) if issubclass(kind, enum.Enum) else getattr(kind, "_fields", ())
        return (members, *(each for each in vars(kind).values() if isinstance(each, FunctionType)))

    def _function_parts(self, function: FunctionType) -> tuple[Any, ...]:
        names = dict.fromkeys(name for code in _codes(function.__code__) for name in code.co_names)
        named = [function.__globals__[name] for name in names if name in function.__globals__]
        named += [cell.cell_contents for cell in function.__closure__ or ()]
        modules = []
        for each in named:  # It grows meanwhile, by what may be read as `module.name`.
            if isinstance(each, ModuleType) and self._is_ours(each.__name__) and each not in modules:
                modules.append(each)
                named += [vars(each)[name] for name in names if name in vars(each)]
        if not _registrations(function.__module__):  # Those count as text, and their tables fill as the process runs.
            named = list(map(_frozen, named))
        return (function.__code__, function.__defaults__, *named)
