"""State that many routines share: a C struct of numbers and pointers, whose arrays Python owns."""

from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic, models, register_model

from pecten.runtime.jit import Array
from pecten.runtime.pointers import address_of

Struct: TypeAlias = Any


class _Record(types.Record):
    """A record whose fields may be pointers, which NumPy has no type for."""

    @property
    def dtype(self) -> Any:
        return np.dtype((np.void, self.size))


register_model(_Record)(models.RecordModel)


class StructLayout:
    """The fields of a struct, as names separated by spaces. `at(address)` gives a kernel the struct there."""

    def __init__(self, integers: str, reals: str = "", **pointers: str) -> None:
        kinds = dict.fromkeys(integers.split(), types.int64) | dict.fromkeys(reals.split(), types.float64)
        self.dtypes = {name: np.dtype(dtype) for dtype, names in pointers.items() for name in names.split()}
        kinds |= {name: types.CPointer(getattr(types, dtype.name)) for name, dtype in self.dtypes.items()}
        self.places = {name: place for place, name in enumerate(kinds)}
        fields = [(name, {"type": kind, "offset": 8 * self.places[name]}) for name, kind in kinds.items()]
        record = _Record(fields, 8 * len(fields), aligned=True)

        def at(_: Any, address: Any) -> Any:
            def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
                return builder.inttoptr(args[0], context.get_value_type(record))

            return record(types.int64), build

        self.at = intrinsic(at)


class Workspace:
    """One struct. Its integers and arrays are read and written by name; every field starts as zero."""

    def __init__(self, layout: StructLayout) -> None:
        self._layout = layout
        self._fields = np.zeros(len(layout.places), np.int64)
        self._arrays: dict[str, Array] = {}
        self.address = address_of(self._fields)

    def __getitem__(self, name: str) -> Any:
        return self._arrays[name] if name in self._arrays else int(self._fields[self._layout.places[name]])

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            if name in self._layout.dtypes:
                self._arrays[name] = np.ascontiguousarray(value, self._layout.dtypes[name])
                value = address_of(self._arrays[name].reshape(-1).view(np.uint8))
            self._fields[self._layout.places[name]] = value

    def allocate(self, length: int, names: str, make: Any = np.zeros) -> None:
        self.set(**{name: make(length, self._layout.dtypes[name]) for name in names.split()})

    def grow(self, name: str, length: int, used: int) -> None:
        larger = np.empty(length, self._layout.dtypes[name])
        larger[:used] = self._arrays[name][:used]
        self.set(**{name: larger})

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())
