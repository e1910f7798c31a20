"""Tokens, and the cursor over them that the parsers share."""

import gc
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import NoReturn, TypeVar

from pecten.errors import Source, Span, compile_error
from pecten.syntax.habits import translation
from pecten.syntax.nodes import Name
from pecten.values.types import BUILTIN_TYPES

Node = TypeVar("Node")

MAX_NESTING = 1000
END = ""
KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        "import extern type const rel relation query bound free and or not implies where if then else "
        "exists forall in case is new as true false",
    )
)
RESERVED = KEYWORDS | BUILTIN_TYPES.keys()
LETTERS = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
DIGITS = frozenset("0123456789")
NUMBER = r"(?:[0-9]++(?:\.[0-9]++)?+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"

_TOKEN = r"""((?:\s+|//[^\r\n]*|/\*.*?\*/)*+)
    ( [(),;}] | SPECIAL | \{
    | [std]"[^"]*+"
    | [A-Za-z_][A-Za-z0-9_]*
    | NUMBER
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    | "(?:[^"\\]++|\\.)*+"
    | '(?:[^'\\\n]++|\\.)*+'
    | :[-=:] | <: | -> | => | \.\.=? | /\\ | \\/ | && | \|\| | [=!<>]= | &str\b
    | /\*.* | ["'].* | . | \Z )""".replace("NUMBER", NUMBER)
_BRIEF_CHARACTERS = 1 << 21
_STACK_LOCK = threading.RLock()


@contextmanager
def deep_stack() -> Iterator[None]:
    """Make room to walk a tree that is nested MAX_NESTING deep. Trees hold no cycles, so the collector can rest."""
    with _STACK_LOCK:
        before, collecting = sys.getrecursionlimit(), gc.isenabled()
        try:
            gc.disable()
            sys.setrecursionlimit(before + 12 * MAX_NESTING)
            yield
        finally:
            sys.setrecursionlimit(before)
            if collecting:
                gc.enable()


def is_name(token: str) -> bool:
    """Whether a token is a name that is not reserved."""
    return token[:1] in LETTERS and token.isidentifier() and token not in RESERVED


def is_number(token: str) -> bool:
    """Whether a token is an integer or a float."""
    return token[:1] in DIGITS or (token[:1] == "." and token[1:2] in DIGITS)


def _pieces(pattern: re.Pattern[str], text: str) -> list[str]:
    """Gaps and tokens by turns. `findall` is quicker, but does not pause for Ctrl-C."""
    found = (
        pattern.findall(text) if len(text) < _BRIEF_CHARACTERS else (each.groups() for each in pattern.finditer(text))
    )
    return list(chain.from_iterable(found))


class Cursor:
    """A position in a source's tokens. `token` is the next one, or END."""

    def __init__(self, source: Source, special: str = "(?!)") -> None:
        """Whatever matches the pattern `special` is one token."""
        self.source = source
        pattern = re.compile(_TOKEN.replace("SPECIAL", special), re.VERBOSE | re.DOTALL)
        pieces = _pieces(pattern, source.text)
        self.offsets = list(accumulate(map(len, pieces)))  # Token i spans offsets[2i] to offsets[2i + 1].
        self.tokens = pieces[1::2] + [END] * 4
        self.position = self.depth = 0
        self.token = self.tokens[0]

    def advance(self) -> str:
        """Take the next token."""
        token = self.token
        self.position += 1
        self.token = self.tokens[self.position]
        return token

    def peek(self, ahead: int = 1) -> str:
        """A token after the next one, without taking it."""
        return self.tokens[self.position + ahead]

    def take(self, *choices: str) -> bool:
        """Take the next token if it is one of `choices`, and say whether it was."""
        if self.token in choices:
            self.advance()
            return True
        return False

    def expect(self, token: str, hint: str | None = None) -> None:
        """Take this token, or raise a syntax error."""
        if self.token != token:
            self.unexpected(f"`{token}`", hint)
        self.advance()

    def span(self, first: int) -> Span:
        """From token `first` to the last one taken."""
        return Span(self.source, self.offsets[2 * first], self.offsets[2 * self.position - 1])

    def here(self) -> Span:
        """The place of the next token."""
        if self.token == END:
            end = self.offsets[2 * self.position - 1] if self.position else 0
            return Span(self.source, end, end)
        return Span(self.source, self.offsets[2 * self.position], self.offsets[2 * self.position + 1])

    def unexpected(self, wanted: str, hint: str | None = None) -> NoReturn:
        """Raise the error for finding the next token in place of what was `wanted`."""
        token = self.token
        if token == END:
            message = f"expected {wanted}, but the text ends"
            raise compile_error("incomplete", message, self.here(), hint or "finish the item")
        if token.startswith("/*") or (token[0] in "\"'" and (len(token) == 1 or token[-1] != token[0])):
            closing = "*/" if token[0] == "/" else token[0]
            raise compile_error("incomplete", "this is never closed", self.here(), f"end it with `{closing}`")
        previous = self.tokens[self.position - 1] if self.position else END
        remedy = translation(previous, self.source.text, self.here().start) or hint or f"write {wanted} here"
        raise compile_error("syntax", f"expected {wanted}, found `{token[:40]}`", self.here(), remedy)

    def name(self, wanted: str = "a name") -> Name:
        """Take a name. `wanted` describes it in the error if there is none."""
        if not is_name(self.token):
            self.unexpected(wanted, "that word is reserved; choose another" if self.token in RESERVED else None)
        return Name(self.advance(), self.span(self.position - 1))

    def type_name(self) -> Name:
        """Take the name of a type."""
        if self.token in BUILTIN_TYPES:
            return Name(self.advance(), self.span(self.position - 1))
        return self.name("a type")

    def listed(self, element: Callable[[], Node], closing: str) -> list[Node]:
        """Elements with commas between them, up to and including `closing`."""
        found = []
        while self.token != closing:
            found.append(element())
            if self.token == ",":
                self.advance()
            elif self.token != closing:
                self.unexpected(f"`,` or `{closing}`")
        self.advance()
        return found

    def descend(self) -> None:
        """Count one more level of nesting, which the caller takes back. Raises a CompileError past the limit."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            message = f"this is nested more than {MAX_NESTING:,} levels deep"
            raise compile_error("too-deep", message, self.here(), "name its parts with constants or rules")
