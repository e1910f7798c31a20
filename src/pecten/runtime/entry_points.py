"""The one place where running out of memory becomes a `LimitError`.

Work that can foresee its size checks `available_memory` first, and names what was too large. This catches the rest.
"""

import inspect
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

from pecten.errors import limit_error

Entry = TypeVar("Entry", bound=Callable[..., Any])

_SPECIAL_METHODS = ("__init__", "__call__", "__iter__", "__repr__", "__str__", "__getstate__", "__setstate__")
# PyTorch on the host, and Python when it has no room for a stack, raise RuntimeErrors that say so.
_SIGNS = ("DefaultCPUAllocator", "std::bad_alloc", "can't start new thread")


def entry_point(entry: Entry) -> Entry:
    """Mark a function that users call, or a class whose public methods and properties they do."""
    if not isinstance(entry, type):
        return _guarded(entry)
    for base in reversed(entry.__mro__):
        for name, member in list(vars(base).items()) if base.__module__.startswith("pecten.") else ():
            if not name.startswith("_") or name in _SPECIAL_METHODS:
                setattr(base, name, _guarded_member(member))
    return entry


def _guarded_member(member: Any) -> Any:
    if isinstance(member, property):
        return member.getter(_guarded(member.fget))
    if isinstance(member, cached_property):
        member.func = _guarded(member.func)
    elif isinstance(member, classmethod | staticmethod):
        return type(member)(_guarded(member.__func__))
    return _guarded(member) if inspect.isfunction(member) else member


def _guarded(function: Any) -> Any:
    if getattr(function, "is_entry_point", False):
        return function

    @wraps(function)
    def guarded(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except MemoryError as error:
            detail = str(error)
        except RuntimeError as error:
            if not any(sign in str(error) for sign in _SIGNS):
                raise
            detail = str(error)
        # Raised out here, the error does not keep the failed call's frames, and all their memory, alive.
        message = "this does not fit in the memory that is left" + (f": {detail[:200]}" if detail else "")
        raise limit_error("out-of-memory", message, "use a smaller input or batch, or a machine with more memory")

    vars(guarded)["is_entry_point"] = True
    return guarded
