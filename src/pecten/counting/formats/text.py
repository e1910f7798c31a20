"""What the readers share: a file's text, and errors that point at a line of it."""

import io

from pecten.errors import DataError, Source, Span, data_error
from pecten.runtime.files import FilePath
from pecten.runtime.reading import check_utf8

MOST_BYTES = 1 << 30
MOST_UNMENTIONED = 1_000_000


def source_of(path: FilePath, data: bytes) -> Source:
    """A file's text. Old files have comments in other encodings, so `check_text` sees only what a reader uses."""
    source = Source(str(path), io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read())
    if "\0" in source.text:
        raise malformed(source, source.text.index("\0"), "this is not UTF-8 text", "save the file as UTF-8")
    return source


def check_text(source: Source, without_comments: str) -> None:
    """Refuse a file that is not UTF-8 outside its comments."""
    check_utf8(source.name, without_comments.encode("utf-8", "surrogateescape"))


def word_at(source: Source, offset: int) -> Span:
    """The word at an offset, or the last character of the text for an offset past it."""
    offset = max(0, min(offset, len(source.text.rstrip()) - 1))
    words = source.text[offset : offset + 80].split(maxsplit=1)
    start = source.text.index(words[0], offset) if words else offset
    return Span(source, start, start + (len(words[0]) if words else 0))


def malformed(source: Source, offset: int, message: str, hint: str | None = None) -> DataError:
    """The error for a fault at an offset."""
    return data_error("malformed-file", message, hint, word_at(source, offset))


def truncated(source: Source, message: str) -> DataError:
    """The error for a file that ends too soon."""
    return malformed(source, len(source.text), message, "the file may have been cut short; fetch or write it again")


def check_declared(source: Source, offset: int, count: int, what: str) -> None:
    """Refuse a short file that would fill the memory with things that it declares and never mentions."""
    if count > MOST_UNMENTIONED + len(source.text):
        message = f"this declares {count:,} {what}, and more than {MOST_UNMENTIONED:,} of them are never mentioned"
        raise malformed(source, offset, message, "check the number")


def whole_number(source: Source, offset: int, word: str) -> int:
    """The number that a word at or after `offset` spells."""
    try:
        return int(word.replace("_", "?"))  # Python would read 1_0 as 10.
    except ValueError:
        at = source.text.find(word, offset)
        raise malformed(source, at, f"expected a whole number, but found `{word[:40]}`") from None
