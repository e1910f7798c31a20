"""Writing files: an output never replaces an input, and a kill or a full disk leaves the earlier file whole."""

import bz2
import gzip
import lzma
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from pecten.errors import DataError, data_error

FilePath: TypeAlias = str | os.PathLike[str]

_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 3, file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb", preset=1),  # noqa: SIM115
}


def suffix_of(path: FilePath) -> str:
    """The extension in lower case, without that of a compression: `.csv` for `Edges.CSV.gz`."""
    name, suffix = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(name)[1] if suffix in _COMPRESSORS else suffix


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[object]) -> None:
    """Refuse, before any work, an output that cannot be written, or that is an input or another output.

    A file is recognised under any name or link. Of the `inputs`, those that are not paths are passed over, and `-` is
    standard input.
    """
    read = {_identity(each): each for each in inputs if isinstance(each, str | os.PathLike)}
    if "-" in read.values():
        read[_identity(0)] = "standard input"
    written: dict[object, FilePath] = {}
    for path in (each for each in outputs if each is not None):
        _check_writable(path)
        if _is_stream(path):
            continue
        identity = _identity(path)
        if identity in read:
            raise _clash(path, "is also an input", read[identity])
        if identity in written:
            raise _clash(path, "is named for two outputs", written[identity])
        for folder in Path(os.path.realpath(path)).parents:
            if _identity(folder) in read:
                raise _clash(path, f"would become part of the input {read[_identity(folder)]}", path)
        written[identity] = path


def _identity(file: FilePath | int) -> object:
    """Equal for all the names of one file, whether or not it exists yet."""
    try:
        status = os.stat(file)
        if status.st_ino:  # Some network drives do not number their files.
            return status.st_dev, status.st_ino
    except OSError:
        pass
    except ValueError:
        return file
    if isinstance(file, int):
        return file
    name = os.path.realpath(file)
    return name.casefold() if sys.platform in ("win32", "darwin") else name


def _clash(path: FilePath, problem: str, other_name: FilePath) -> DataError:
    alias = "" if os.path.abspath(other_name) == os.path.abspath(path) else f" ({other_name})"
    return data_error("cannot-write", f"{path} {problem}{alias}", "choose another name for the output")


def _check_writable(path: FilePath) -> None:
    if "\0" in os.fspath(path) or os.path.isdir(os.path.abspath(path)) or os.fspath(path).endswith(os.sep):
        raise data_error("cannot-write", f"cannot write {path}: it is not the name of a file", "name a file")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise data_error("cannot-write", f"cannot write {path}: it is read-only", "choose another name, or remove it")
    folder = os.path.dirname(os.path.realpath(path))
    if not _is_stream(path) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise data_error("cannot-write", f"cannot write {path}", "name a file in a folder that exists and is writable")


def _is_stream(path: FilePath) -> bool:
    """Whether a path is a pipe, a device or a descriptor that the shell opened. Those are added to, not replaced."""
    if os.fspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    _check_writable(path)
    try:
        with open(path, "ab") if _is_stream(path) else _draft_of(Path(os.path.realpath(path))) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        raise data_error("cannot-write", message, "check that the folder exists, is writable and has room") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():  # First, so that what is private is never open to others.
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def output_file(path: FilePath) -> Iterator[BinaryIO]:
    """As `atomic_write`, but compressed if the name ends in `.gz`, `.bz2` or `.xz`."""
    compressor = _COMPRESSORS.get(os.path.splitext(path)[1].lower())
    with atomic_write(path) as file:
        if compressor is None:
            yield file
        else:
            with compressor(file) as stream:
                yield stream


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    """Write the pieces to an `output_file`, as UTF-8."""
    try:
        with output_file(path) as file:
            file.writelines(piece.encode() for piece in pieces)
    except UnicodeEncodeError as error:
        message = f"cannot write {path}: a text holds {error.object[error.start]!r}, which is half of a surrogate pair"
        raise data_error("cannot-write", message, "remove it from the facts") from None
