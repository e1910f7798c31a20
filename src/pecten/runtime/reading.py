"""Whole files in memory, as bytes or as text. One that cannot fit is refused before it is read."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pecten.errors import DataError, data_error, limit_error
from pecten.runtime.files import FilePath
from pecten.runtime.memory import available_memory

BLOCK_BYTES = 1 << 24
COPIES = 4  # No reader needs less memory than so many times its text.
_MAGIC_BYTES = 10
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ|\x5d\x00\x00": lzma.open,
}


class SizeLimit:
    """The size that a file may have: `most` bytes, and no more than the free memory allows."""

    def __init__(self, path: FilePath, most: float = math.inf) -> None:
        self._path = path
        self._most = most
        self._free = 0

    def check(self, size: int) -> None:
        """Refuse this many bytes if they are too many. The system is asked only about a large file."""
        if size > self._most:
            message = f"{self._path} holds more than the limit of {self._most / 2**30:g} GiB"
            raise data_error("file-too-large", message, "check that it is the file that you meant")
        if size >= BLOCK_BYTES:
            self._free = self._free or available_memory()
            if COPIES * size > self._free:
                message = f"{self._path} is too large to read in the {self._free >> 20:,} MB of memory that are free"
                raise limit_error("file-too-large", message, "use a part of it, or a machine with more memory")

    def read(self, stream: Any) -> bytes:
        """All of a stream, unless it grows past the limit."""
        whole = io.BytesIO()
        while block := stream.read(BLOCK_BYTES):
            self.check(whole.tell() + len(block))
            whole.write(block)
        return whole.getvalue()


def read_whole(path: FilePath, most: float = math.inf) -> bytes:
    """The contents of a file, or of standard input for `-`, without any compression by gzip, bzip2 or xz."""
    limit = SizeLimit(path, most)
    with _opened(path) as file:
        limit.check(os.fstat(file.fileno()).st_size)
        data = limit.read(file)
    with _decompressed(path, io.BytesIO(data)) as stream:
        return data if isinstance(stream, io.BytesIO) else limit.read(stream)


def read_start(path: FilePath, size: int) -> bytes:
    """The first `size` bytes of what `read_whole` gives. The path must not be a pipe."""
    with _opened(path) as file, _decompressed(path, file) as stream:
        return stream.read(size)


@contextmanager
def _opened(path: FilePath) -> Iterator[Any]:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise data_error("cannot-read", f"{path!r:.80} is not the name of a file", "give a path")
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            yield file
    except OSError as error:
        raise data_error("cannot-read", f"cannot read {path}: {error.strerror or error}", "check the path") from error


@contextmanager
def _decompressed(path: FilePath, file: Any) -> Iterator[Any]:
    start = file.read(_MAGIC_BYTES)
    file.seek(0)
    decompressor = next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, start)), None)
    if decompressor is None:
        yield file
        return
    try:
        yield decompressor(file)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        message = f"{path} is truncated or damaged, and cannot be decompressed: {error}"
        raise data_error("damaged-file", message, "fetch or write the file again") from error


def decoded(path: FilePath, data: bytes) -> str:
    """A UTF-8 file's text, without a byte order mark and with `\\n` for each line end."""
    check_utf8(path, data)
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()


def check_utf8(path: FilePath, data: bytes, column_of: Callable[[bytes], int] | None = None) -> None:
    """Refuse bytes that are not UTF-8. `column_of` gives the column of the fault from its line so far."""
    if data.isascii():
        return
    done = 0
    try:
        while done < len(data):  # A block at a time, since the text of a large table is never needed whole.
            end = done + BLOCK_BYTES
            done += codecs.utf_8_decode(memoryview(data)[done:end], "strict", end >= len(data))[1]
    except UnicodeDecodeError as error:
        lines = data[: done + error.start + 1].splitlines()
        column = f", column {column_of(lines[-1])}" if column_of else ""
        message = f"{path}, line {len(lines)}{column}: this is not UTF-8 text"
        raise data_error("not-utf8", message, "save the file as UTF-8") from None


def line_error(path: FilePath, line: int, problem: str, hint: str) -> DataError:
    """The error for a fault in one line of a file."""
    return data_error("bad-line", f"{path}, line {line}: {problem}", hint)
