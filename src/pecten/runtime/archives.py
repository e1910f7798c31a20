"""The container of the stored formats: a zip archive of NumPy arrays and other members. Reading one runs no code."""

import io
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from pecten.errors import data_error
from pecten.runtime.files import FilePath, output_file
from pecten.runtime.reading import SizeLimit

_ARRAY_SUFFIX = ".npy"


class _NewerVersion(Exception):
    """Carries a version that is too new past the handler of damage."""


def is_archive(data: bytes) -> bool:
    """Whether these are the contents of a zip file."""
    return data.startswith(b"PK\x03\x04")


def write_archive(path: FilePath, members: Mapping[str, Any], deflate: bool) -> None:
    """Write each member that is `bytes` as it is, and any other as an array."""
    packed = io.BytesIO()  # A zip file is written with seeks, which a pipe or a compressor does not allow.
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    with zipfile.ZipFile(packed, "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            if isinstance(content, bytes):
                archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)
                continue
            with archive.open(name + _ARRAY_SUFFIX, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(content), allow_pickle=False)
    with output_file(path) as file:
        file.write(packed.getbuffer())


@contextmanager
def read_archive(path: FilePath, data: bytes, what: str, remedy: str) -> Iterator[dict[str, Any]]:
    """The members that `write_archive` wrote, for a block that builds a `what` from them.

    A missing member, or a ValueError or TypeError in the block, is reported as damage.
    """
    try:
        yield {
            name.removesuffix(_ARRAY_SUFFIX): _array_in(content) if name.endswith(_ARRAY_SUFFIX) else content
            for name, content in _unzipped(path, data).items()
        }
    except (LookupError, ValueError, TypeError, RecursionError) as error:
        message = f"{path} is damaged or of another kind, and not a whole {what}: {error}"
        raise data_error("damaged-file", message, remedy) from None
    except _NewerVersion as error:
        raise data_error("newer-format", f"{path} is a {what} of {error}", "upgrade pecten") from None


def check_version(version: int, newest: int) -> None:
    """Within `read_archive`, refuse a file that a later release wrote."""
    if version > newest:
        raise _NewerVersion(f"format version {version}, and this pecten reads up to version {newest}")


def check_array(name: str, array: Any, kinds: str, *shape: int | None) -> None:
    """Raise ValueError unless it holds finite values of one of NumPy's `kinds`. None stands for any length."""
    fits = isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.ndim == len(shape)
    if not fits or any(wanted not in (None, length) for wanted, length in zip(shape, array.shape)):
        raise ValueError(f"`{name}` has the wrong type or shape")
    if array.dtype.kind == "f" and (array.itemsize not in (4, 8) or not np.isfinite(array).all()):
        raise ValueError(f"`{name}` holds a number that is not finite")


def _unzipped(path: FilePath, data: bytes) -> dict[str, bytes]:
    """An archive's members, which match their checksums. Raises ValueError if it is damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            SizeLimit(path).check(sum(member.file_size for member in members))
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise ValueError("it is compressed in an unknown way")
            # Asking for the stated size keeps a member that understates it from filling the memory.
            return {member.filename: archive.open(member).read(member.file_size + 1) for member in members}
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, OverflowError, RuntimeError) as error:
        raise ValueError(str(error) or "it ends early") from error


def _array_in(data: bytes) -> Any:
    """The numbers or text of a `.npy` file. Unlike `np.load`, it allocates no more than the file really holds."""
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
