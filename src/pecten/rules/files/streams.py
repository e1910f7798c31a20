"""Text in, and whole files out, gzipped when their names end in `.gz`."""

import gzip
import os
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


def decode(content: bytes, path: FilePath) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise line_error(path, line, "this is not UTF-8 text", "save it as UTF-8") from None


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
