"""Whole files in and out, gzipped when their names end in `.gz`."""

import gzip
import os
import zlib
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TypeAlias

from pecten.errors import DataError, data_error
from pecten.runtime.files import atomic_write

FilePath: TypeAlias = str | os.PathLike[str]


def is_gzipped(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def suffix_of(path: FilePath) -> str:
    """The extension in lower case, without a last `.gz`."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def read_bytes(path: FilePath) -> bytes:
    try:
        with (gzip.open if is_gzipped(path) else open)(path, "rb") as file:
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise data_error("cannot-read", f"cannot read {path}: {reason}", "check the path and the file") from error


def decode(content: bytes, path: FilePath) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        hint = "save it as UTF-8; the name of a gzipped file must end in `.gz`"
        raise line_error(path, line, "this is not UTF-8 text", hint) from None


def line_error(path: FilePath, line: int, problem: str, hint: str) -> DataError:
    return data_error("bad-line", f"{path}, line {line}: {problem}", hint)


def write_bytes(path: FilePath, pieces: Iterable[bytes | memoryview]) -> None:
    with (
        atomic_write(path) as file,
        gzip.GzipFile("", "wb", 3, file, mtime=0) if is_gzipped(path) else nullcontext(file) as stream,
    ):
        stream.writelines(pieces)


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    write_bytes(path, (piece.encode() for piece in pieces))
