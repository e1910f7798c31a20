"""Diagnostics as data, the one renderer that draws them, and the exceptions that carry them."""

import difflib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

EXCERPT_WIDTH = 100


@dataclass(slots=True, eq=False)
class Source:
    """A named text that spans point into."""

    name: str
    text: str


@dataclass(slots=True, eq=False)
class Span:
    """The characters `source.text[start:end]`."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def to(self, other: "Span") -> "Span":
        return Span(self.source, self.start, other.end)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The place, its line (cut to a window if it is long) and the carets under it."""
        text, offset = self.source.text, self.column - 1
        stop = text.find("\n", self.start)
        line = text[self.start - offset : stop if stop >= 0 else len(text)].rstrip("\r")
        skipped = offset - EXCERPT_WIDTH // 2 if offset > EXCERPT_WIDTH - 10 else 0
        shown = "".join(c if c.isprintable() else " " for c in line[skipped : skipped + EXCERPT_WIDTH])
        offset -= skipped
        carets = "^" * max(1, min(self.end - self.start, len(shown) - offset))
        margin = " " * len(str(self.line))
        return [f"{margin}--> {self}", f"{self.line} | {shown}", f"{margin} | {' ' * offset}{carets}"]


NOWHERE = Span(Source("<built-in>", ""), 0, 0)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One problem: a stable code, the place, the user's own names and a next step."""

    code: str
    message: str
    span: Span | None = None
    hint: str | None = None
    notes: tuple[tuple[str, Span | None], ...] = ()

    def __str__(self) -> str:
        lines = [self.message, *(self.span.excerpt() if self.span else ())]
        for note, span in self.notes:
            lines += [f"note: {note}", *(span.excerpt() if span else ())]
        if self.hint:
            lines.append(f"help: {self.hint}")
        return "\n".join(lines)


class PectenError(Exception):
    """Anything that pecten refuses, with one diagnostic for each cause."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class CompileError(PectenError):
    """A fault in program text."""


class DataError(PectenError, ValueError):
    """A fault in facts, tensors, files or settings."""


class LimitError(PectenError):
    """Work that went past a budget."""


class PectenWarning(UserWarning):
    """Something legal that is probably not what was meant."""


def compile_error(code: str, message: str, span: Span | None, hint: str | None = None) -> CompileError:
    return CompileError(Diagnostic(code, message, span, hint))


def data_error(code: str, message: str, hint: str | None = None, span: Span | None = None) -> DataError:
    return DataError(Diagnostic(code, message, span, hint))


def limit_error(code: str, message: str, hint: str | None = None, span: Span | None = None) -> LimitError:
    return LimitError(Diagnostic(code, message, span, hint))


def warn(diagnostic: Diagnostic) -> None:
    warnings.warn(PectenWarning(diagnostic), stacklevel=2)


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a slip for."""
    others = [other for other in known if other != name]
    same_letters = [other for other in others if sorted(other.lower()) == sorted(name.lower()) and len(name) > 2]
    close = same_letters or difflib.get_close_matches(name, others, n=1, cutoff=cutoff)
    return close[0] if close else None


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    close = nearest(name, known)
    return f"did you mean `{close}`?" if close else otherwise


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
