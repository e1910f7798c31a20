"""Whole files and archives in memory. One that cannot fit is refused before it is read."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import sys
import warnings
import zipfile
import zlib
from typing import Any

import numpy as np

from pecten.errors import data_error, limit_error
from pecten.runtime.memory import available_memory

BLOCK_BYTES = 1 << 24
COPIES = 4  # No reader needs less memory than so many times its text.
ZIP_MAGIC = b"PK\x03\x04"
_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ|\x5d\x00\x00": lzma.open,
}


class _Room:
    """The size that a file may have. The system is asked only about a large one."""

    def __init__(self, name: object, most: float) -> None:
        self._name, self._most, self._free = name, most, 0

    def check(self, size: int) -> None:
        if size > self._most:
            message = f"{self._name} holds more than the limit of {self._most / 2**30:g} GiB"
            raise data_error("file-too-large", message, "check that it is the file that you meant")
        if size >= BLOCK_BYTES:
            self._free = self._free or available_memory()
            if COPIES * size > self._free:
                message = f"{self._name} is too large to read in the {self._free >> 20:,} MB of memory that are free"
                raise limit_error("file-too-large", message, "use a part of it, or a machine with more memory")

    def read(self, stream: Any) -> bytes:
        whole = io.BytesIO()
        while block := stream.read(BLOCK_BYTES):
            self.check(whole.tell() + len(block))
            whole.write(block)
        return whole.getvalue()


def read_whole(path: str | os.PathLike[str], most: float = math.inf) -> bytes:
    """The contents of a file, or of standard input for `-`, without any compression by gzip, bzip2 or xz."""
    room = _Room(path, most)
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            room.check(os.fstat(file.fileno()).st_size)
            data = room.read(file)
    except OSError as error:
        raise data_error("cannot-read", f"cannot read {path}: {error.strerror}", "check the path") from error
    for magic, opener in _OPENERS.items():
        if re.match(magic, data):
            try:
                return room.read(opener(io.BytesIO(data)))
            except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
                message = f"{path} is truncated or damaged, and cannot be decompressed: {error}"
                raise data_error("damaged-file", message, "fetch or write the file again") from error
    return data


def unzipped(name: object, data: bytes) -> dict[str, bytes]:
    """An archive's members, which match their checksums. Raises ValueError if it is damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            _Room(name, math.inf).check(sum(member.file_size for member in members))
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise ValueError("it is compressed in an unknown way")
            # Asking for the stated size keeps a member that understates it from filling the memory.
            return {member.filename: archive.open(member).read(member.file_size + 1) for member in members}
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, OverflowError, RuntimeError) as error:
        raise ValueError(str(error) or "it ends early") from error


def array_in(data: bytes) -> Any:
    """The numbers or text of a `.npy` file. It unpickles nothing, and raises ValueError if the file is damaged."""
    stream = io.BytesIO(data)
    try:
        with warnings.catch_warnings(action="error"):
            np.lib.format.read_magic(stream)
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # The header is a Python literal, and its parsers raise many kinds.
        raise ValueError("an array has no valid header") from error
    if dtype.kind not in "biufU" or math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError("an array does not match its header")
    values = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if by_column else "C")
    return values.astype(dtype.newbyteorder("="), "C")


def check_array(name: str, array: Any, kinds: str, *shape: int | None) -> None:
    """Raise ValueError unless it holds finite values of one of NumPy's `kinds`. None stands for any length."""
    fits = isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.ndim == len(shape)
    if not fits or any(wanted not in (None, length) for wanted, length in zip(shape, array.shape)):
        raise ValueError(f"`{name}` has the wrong type or shape")
    if array.dtype.kind == "f" and (array.itemsize not in (4, 8) or not np.isfinite(array).all()):
        raise ValueError(f"`{name}` holds a number that is not finite")
