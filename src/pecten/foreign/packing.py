"""Users' functions and provenances inside a pickle, also where they are closures or belong to a script."""

import contextlib
import io
import operator
import pickle
import sys
import types
from typing import Any

import cloudpickle

from pecten.errors import data_error

_PYTHON = "{}.{}".format(*sys.version_info)


class _Packer(cloudpickle.Pickler):
    """Networks, tensors and contexts are left to the enclosing pickle, so that they stay shared with it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: list[Any] = []
        self.has_bytecode = False

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        self.has_bytecode |= kind is types.CodeType
        if not any(hasattr(kind, mark) for mark in ("state_dict", "requires_grad", "add_facts")):
            return None
        self.shared.append(value)
        return len(self.shared) - 1


class _Unpacker(pickle.Unpickler):
    shared: list[Any]

    def persistent_load(self, place: int) -> Any:
        return self.shared[place]


def pack(value: Any) -> dict[str, Any]:
    """A function or an object as plain data for a pickle, with the version of Python if that holds bytecode."""
    packer = _Packer(buffer := io.BytesIO())
    try:
        packer.dump(value)
    except (TypeError, pickle.PicklingError) as error:
        hint = "define it at the top level of a module that can be imported, so that its name alone is stored"
        raise data_error("cannot-pickle", f"cannot pickle {value!r}: {error}", hint) from error
    return {"pickle": buffer.getvalue(), "shared": packer.shared, "python": _PYTHON if packer.has_bytecode else None}


def unpack(packed: dict[str, Any]) -> Any:
    """What `pack` was given. Raises a DataError if its bytecode is for another version of Python."""
    if packed["python"] not in (None, _PYTHON):
        message = f"this pickle holds the code of a callback for Python {packed['python']}, and this is {_PYTHON}"
        hint = "open it with that version; callbacks from importable modules are stored by name, and open with any"
        raise data_error("bad-pickle", message, hint)
    unpacker = _Unpacker(io.BytesIO(packed["pickle"]))
    unpacker.shared = packed["shared"]
    return unpacker.load()


def rebound(func: Any, copies: dict[int, Any]) -> Any:
    """A method or closure of a model that `deepcopy` is copying, for the copy. Any other function is shared."""
    if isinstance(func, types.MethodType) and id(func.__self__) in copies:
        return types.MethodType(func.__func__, copies[id(func.__self__)])
    if not isinstance(func, types.FunctionType) or func.__closure__ is None:
        return func
    cells = tuple(_copied_cell(cell, copies) for cell in func.__closure__)
    if all(map(operator.is_, cells, func.__closure__)):
        return func
    other = types.FunctionType(func.__code__, func.__globals__, func.__name__, func.__defaults__, cells)
    other.__kwdefaults__, other.__annotations__ = func.__kwdefaults__, func.__annotations__
    return other


def _copied_cell(cell: types.CellType, copies: dict[int, Any]) -> types.CellType:
    with contextlib.suppress(KeyError, ValueError):  # It was not copied, or is not yet set.
        return types.CellType(copies[id(cell.cell_contents)])
    return cell
