"""What the readers share: a file's bytes, and errors that point at a line of it."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from typing import Any

from pecten.errors import DataError, Source, Span, data_error

MOST_BYTES = 1 << 30
_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x5d\x00\x00": lzma.open,
}


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The contents of a file, or of standard input for `-`, decompressed."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = _limited(file, path)
    except OSError as error:
        raise data_error("cannot-read", f"cannot read {path}: {error.strerror}", "check the path") from error
    for magic, opener in _OPENERS.items():
        if data.startswith(magic):
            try:
                return _limited(opener(io.BytesIO(data)), path)
            except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
                message = f"{path} is truncated or damaged, and cannot be decompressed: {error}"
                raise data_error("damaged-file", message, "fetch or write the file again") from error
    return data


def _limited(stream: io.BufferedIOBase, path: str | os.PathLike[str]) -> bytes:
    blocks, size = [], 0
    while block := stream.read(1 << 24):
        blocks.append(block)
        size += len(block)
        if size > MOST_BYTES:
            raise data_error("file-too-large", f"{path} holds more than the limit of {MOST_BYTES >> 30} GiB of text")
    return b"".join(blocks)


def decoded(name: str, data: bytes) -> Source:
    source = Source(name, io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read())
    if "\0" in source.text:
        raise malformed(source, source.text.index("\0"), "this is not UTF-8 text", "save the file as UTF-8")
    return source


def word_at(source: Source, offset: int) -> Span:
    """The word at an offset, or the last character of the text for an offset past it."""
    offset = max(0, min(offset, len(source.text.rstrip()) - 1))
    words = source.text[offset : offset + 80].split(maxsplit=1)
    start = source.text.index(words[0], offset) if words else offset
    return Span(source, start, start + (len(words[0]) if words else 0))


def malformed(source: Source, offset: int, message: str, hint: str | None = None) -> DataError:
    return data_error("malformed-file", message, hint, word_at(source, offset))


def truncated(source: Source, message: str) -> DataError:
    return malformed(source, len(source.text), message, "the file may have been cut short; fetch or write it again")


def whole_number(source: Source, offset: int, word: str) -> int:
    try:
        return int(word)
    except ValueError:
        at = source.text.find(word, offset)
        raise malformed(source, at, f"expected a whole number, but found `{word[:40]}`") from None
