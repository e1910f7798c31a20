"""DIMACS CNF and DNF in every dialect of weights and projection: the competitions', Cachet's and miniC2D's."""

import re
from decimal import Decimal

import numpy as np

from pecten.counting.cnf.clauses import Clauses
from pecten.counting.formats.text import check_declared, malformed, truncated, whole_number, word_at
from pecten.counting.formula import Formula
from pecten.counting.weights import MOST_VARIABLES, Weights, as_weight, completed, leaves_of
from pecten.errors import Diagnostic, Source, plural, warn
from pecten.runtime.jit import Array, kernel

KINDS = ("cnf", "wcnf", "pcnf", "pwcnf", "wpcnf", "dnf")
TASKS = ("mc", "wmc", "pmc", "pwmc")
LONG_LIST = 40
HALF, ONE = Decimal("0.5"), Decimal(1)
_SPACE, _NEWLINE, _COMMENT, _PERCENT, _MINUS, _PLUS, _ZERO, _NINE = b" \nc%-+09"


@kernel
def _scan(text: Array) -> tuple[Array, Array, Array, int]:
    """The numbers of the clause lines, their offsets, the offsets of the other lines, and of the first fault or -1."""
    most = len(text) // 2 + 1
    numbers, offsets, lines = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int32)
    count = other_lines = at = 0
    line_begins = True
    fault = -1
    while at < len(text) and fault < 0:
        byte = text[at]
        if byte <= _SPACE:
            line_begins = line_begins or byte == _NEWLINE
            at += 1
        elif byte == _COMMENT or (line_begins and (byte > _NINE or byte == _PERCENT)):
            if line_begins:
                lines[other_lines] = at
                other_lines += 1
            elif numbers[count - 1]:  # A comment may follow a clause, but not interrupt one.
                fault = at
            while at < len(text) and text[at] != _NEWLINE:
                at += 1
        else:
            line_begins = False
            offsets[count] = at
            if byte == _MINUS or byte == _PLUS:
                at += 1
            first_digit, value = at, 0
            while at < len(text) and _ZERO <= text[at] <= _NINE:
                value = min(10 * value + text[at] - _ZERO, 2**31 - 1)
                at += 1
            if at == first_digit or (at < len(text) and text[at] > _SPACE):
                fault = offsets[count]
            numbers[count] = -value if byte == _MINUS else value
            count += 1
    return numbers[:count], offsets[:count], lines[:other_lines], fault


class _Directives:
    """The lines that are not clauses."""

    def __init__(self, source: Source, offsets: list[int]) -> None:
        self.source = source
        text = source.text + "\n"

        def words_at(offset: int) -> list[str]:
            return text[offset : text.index("\n", offset)].split()

        lines = [(offset, words_at(offset)) for offset in offsets if text[offset] == "p"]
        self._read_header([line for line in lines if line[1][0] == "p"])
        self.weights: Weights = {}
        self.shown: list[int] | None = None
        self.ind_lines: list[tuple[int, list[str]]] = []
        self.task = ""
        self.dialect = ""  # Of the weights.
        for offset in offsets:
            self._read(offset, words_at(offset))

    def _read_header(self, headers: list[tuple[int, list[str]]]) -> None:
        source = self.source
        if not headers:
            hint = "a formula begins with `p cnf VARIABLES CLAUSES`; BIF, UAI, c2d and d4 files are read too"
            raise malformed(source, 0, "there is no header line" if source.text.strip() else "the file is empty", hint)
        self.header, words = headers[0]
        for offset, other in headers:
            if other != words:
                raise malformed(source, offset, "a second header differs from the first", "keep one formula in a file")
        if len(words) < 4 or words[1] not in KINDS or len(words) > (4 if words[1] in ("wcnf", "dnf") else 5):
            hint = "write `p cnf VARIABLES CLAUSES` or `p dnf VARIABLES TERMS`; MaxSAT files are not counted"
            raise malformed(source, self.header, "this is not the header of a formula to count", hint)
        self.kind = words[1]
        self.variables, self.rows = (whole_number(source, self.header, word) for word in words[2:4])
        # The competitions may add the number of shown variables.
        self.promised_shown = whole_number(source, self.header, words[4]) if words[4:] and self.kind == "cnf" else 0
        if min(self.variables, self.rows) < 0:
            raise malformed(source, self.header, "the header has a negative number")
        if self.variables > MOST_VARIABLES:
            message = f"the header promises {self.variables:,} variables, and the limit is {MOST_VARIABLES:,}"
            raise malformed(source, self.header, message, "check the header, or number the variables from 1")

    def _read(self, offset: int, words: list[str]) -> None:
        if words[:3] == ["c", "p", "weight"]:
            self._weigh(offset, "competition", words[3:])
        elif words[0] == "w":
            self._weigh(offset, "w", words[1:])
        elif words[:3] == ["c", "p", "show"]:
            self._show(offset, words[3:])
        elif words[0] == "vp":
            self._show(offset, words[1:])
        elif words[:2] == ["c", "ind"] and words[2:] and words[2].lstrip("-").isdecimal():
            self.ind_lines.append((offset, words[2:]))
        elif words[:4] == ["c", "MUST", "MULTIPLY", "BY"] and words[4:5] not in (["1"], ["2**0"], ["1/1"]):
            message = "a preprocessor has taken a factor out of this formula's count"
            raise malformed(self.source, offset, message, "count the original, or remove this line and multiply")
        elif words[:2] == ["c", "t"] and len(words) == 3 and words[2].endswith("mc"):
            if words[2] not in TASKS:
                raise malformed(self.source, offset, f"unknown task `{words[2]}`", f"use one of {', '.join(TASKS)}")
            self.task = words[2]
        elif words[:2] == ["c", "weights"] and len(words) > 2 and as_weight(words[2]) is not None:
            if len(words) != 2 + 2 * self.variables:
                message = f"expected two weights for each of {self.variables:,} variables, but found {len(words) - 2:,}"
                raise malformed(self.source, offset, message)
            for place, word in enumerate(words[2:]):
                self._weigh(offset, "miniC2D", [str((place // 2 + 1) * (-1) ** place), word])
        elif words[0][0] != "c" and words[0] != "p":
            hint = "begin a comment with `c`" + ("; parity clauses are not supported" if words[0][0] == "x" else "")
            raise malformed(self.source, offset, f"a line cannot begin with `{words[0][:40]}`", hint)

    def _literal(self, offset: int, word: str) -> int:
        literal = whole_number(self.source, offset, word)
        if not 0 < abs(literal) <= self.variables:
            message = f"there is no variable {abs(literal)}: the header declares {self.variables:,}"
            raise malformed(self.source, offset, message)
        return literal

    def _weigh(self, offset: int, dialect: str, words: list[str]) -> None:
        if len(words) < 2 or words[2:] not in ([], ["0"]):
            raise malformed(self.source, offset, "expected a literal, its weight and a closing 0")
        if dialect == "competition" and len(words) == 2 and "\n" not in self.source.text[offset : offset + 4096]:
            raise truncated(self.source, "the file ends inside a weight")
        if self.dialect not in ("", dialect):
            raise malformed(self.source, offset, "weights are given in two different styles", "keep one of them")
        self.dialect, literal, weight = dialect, self._literal(offset, words[0]), as_weight(words[1])
        if weight is None:
            hint = "write it like 0.25, 2.5e-1 or 1/4, with an exponent of at most a million"
            raise malformed(self.source, offset, f"`{words[1][:40]}` is not a weight", hint)
        if self.weights.setdefault(literal, weight) != weight:
            raise malformed(self.source, offset, f"literal {literal} already has the weight {self.weights[literal]}")

    def _show(self, offset: int, words: list[str]) -> None:
        if words[-1:] == ["0"]:
            words = words[:-1]
        elif self.source.text.find("\n", offset) < 0:
            raise truncated(self.source, "a list of variables must end with 0, or with a line break")
        variables = [self._literal(offset, word) for word in words]
        if min(variables, default=1) < 0:
            raise malformed(self.source, offset, "a projection lists variables, not negative literals")
        self.shown = self.shown or []
        self.shown += variables

    def project(self, projection: str) -> None:
        """Settle `shown`, which is None for a count over all variables."""
        is_projected_task = "p" in self.task + self.kind or self.promised_shown > 0
        if projection == "ind" and not self.ind_lines:
            raise malformed(self.source, self.header, "there is no `c ind` line to project on", "leave the option out")
        # In a competition's file of a task without projection, `c ind` is a hint for the solver.
        ind_decides = projection == "auto" and self.shown is None and (is_projected_task or not self.task)
        if projection == "ind" or ind_decides:
            for offset, words in self.ind_lines:
                self._show(offset, words)
        if projection == "none":
            self.shown = None
        elif len(self.shown or ()) < self.promised_shown:
            message = f"the header promises {plural(self.promised_shown, 'shown variable')}, but the file has fewer"
            raise truncated(self.source, message)
        elif self.shown is None and is_projected_task:
            self.shown = []
            message = "the task is a projected one, but no variables are shown, so the count is 1 or 0"
            hint = "list them in a line `c p show ... 0`"
            warn(Diagnostic("nothing-shown", message, word_at(self.source, self.header), hint))

    def is_cachet(self) -> bool:
        """Cachet weighs variables; a `w` line for a negative literal belongs to the 2020 competition."""
        return self.dialect == "w" and "w" not in self.kind and min(self.weights) > 0

    def all_weights(self) -> Weights | None:
        """The weights with the dialect's defaults, or None for an unweighted count."""
        given = self.weights
        if self.is_cachet():
            check_declared(self.source, self.header, self.variables, "variables")
            unweighted = {sign * v: ONE for v, weight in given.items() if weight == -1 for sign in (1, -1)}
            halves = dict.fromkeys(range(-self.variables, self.variables + 1), HALF)
            del halves[0]
            return halves | completed(given) | unweighted
        if self.dialect == "w":
            return {-literal: ONE for literal in given} | given
        return completed(given) if given or "w" in self.task + self.kind else None


def _plain(source: Source) -> Source:
    """With plain spaces for exotic ones, and without the lines `%` and `0` that end SATLIB's files."""
    text = source.text if source.text.isascii() else re.sub(r"[^\S\0-\x7f]", " ", source.text)
    last = text.rfind("%")
    if last >= 0 and not text[text.rfind("\n", 0, last) + 1 : last].strip() and text[last + 1 :].strip() in ("", "0"):
        text = text[:last]
    return Source(source.name, text)


def read_dimacs(source: Source, projection: str) -> Formula:
    """The formula in a file's text. `projection` is as for `load`."""
    source = _plain(source)
    numbers, offsets, lines, fault = _scan(np.frombuffer(source.text.encode("ascii", "replace"), np.uint8))
    if fault >= 0:
        message = f"expected a literal, but found `{word_at(source, fault).text[:40]}`"
        raise malformed(source, fault, message, "a clause is whole numbers and a closing 0; a comment begins with `c`")
    found = _Directives(source, lines.tolist())
    variables = found.variables
    if len(numbers) and offsets[0] < found.header:
        raise malformed(source, int(offsets[0]), "a clause comes before the header")
    if len(beyond := np.flatnonzero(np.abs(numbers) > variables)):
        message = f"this variable is beyond the {variables:,} that the header declares"
        raise malformed(source, int(offsets[beyond[0]]), message, "correct the literal or the header")
    if len(numbers) and numbers[-1]:
        raise truncated(source, "the last clause has no closing 0")
    ends = np.flatnonzero(numbers == 0)
    starts = np.concatenate([[0], ends - np.arange(len(ends))], dtype=np.int32)
    rows = Clauses(variables, starts, leaves_of(numbers[numbers != 0], variables))
    _check_length(source, found, rows, offsets[ends])
    found.project(projection)
    _check_closing_weights(source, found)
    shown = None
    if found.shown is not None:
        shown = np.bincount(leaves_of(found.shown, variables) >> 1, minlength=variables) > 0
    return Formula(rows, found.kind == "dnf", found.all_weights(), shown)


def _check_closing_weights(source: Source, found: _Directives) -> None:
    """Nothing counts the weight lines, so refuse a file whose last ones show the marks of a cut."""
    listed, hint = list(found.weights), "the file may have been cut short; if it is whole, end it with a comment line"
    *_, before, last = ["", "", *source.text[-8192:].rstrip().split("\n")]
    words, is_open = last.split(), not source.text.endswith("\n")
    if is_open and _is_weight(before) and "c p weight".startswith(" ".join(words)):
        raise malformed(source, len(source.text), "the file ends inside a weight", hint)
    if not _is_weight(last):
        return
    if is_open and len(words) == 3 and (len(listed) >= LONG_LIST or (_is_weight(before) and len(before.split()) == 4)):
        raise malformed(source, len(source.text), "the file may end inside a weight", hint)
    if len(listed) < LONG_LIST or found.shown == []:
        return
    counted = np.arange(1, found.variables + 1) if found.shown is None else np.unique(found.shown)
    pairs = np.stack([counted[: len(listed)], -counted[: len(listed)]], 1)
    for begun, length in ((pairs[:, 0], len(counted)), (pairs.ravel(), 2 * len(counted))):
        if len(listed) < length and listed == begun[: len(listed)].tolist():
            message = f"the weights come in order, but end the file at literal {listed[-1]}, before {counted[-1]}"
            raise malformed(source, len(source.text), message, hint)


def _is_weight(line: str) -> bool:
    return line.lstrip().startswith(("c p weight", "w"))


def _check_length(source: Source, found: _Directives, rows: Clauses, ends: Array) -> None:
    """Compare the clauses with the header's promise.

    Cachet's encoders leave the closing unit clauses (the evidence) out of that number, and count one clause too
    many for each table entry that is certain, whose variable they then neither weigh nor use.
    """
    sizes, noun = np.diff(rows.starts), "term" if found.kind == "dnf" else "clause"
    missing = found.rows - len(sizes)
    if missing and found.is_cachet() and len(sizes) and sizes[-1] == 1:
        idle = sum(variable not in found.weights for variable in (np.flatnonzero(~rows.occurring()) + 1).tolist())
        if 0 < missing < idle or (missing < 0 and (sizes[missing:] == 1).all()):
            return
    message = f"the header promises {plural(found.rows, noun)}, but the file has {len(sizes):,}"
    if missing > 0:
        raise truncated(source, message)
    if missing < 0:
        span = word_at(source, int(ends[found.rows]))
        if found.kind == "dnf" or not sizes.all() or not (sizes[missing:] == 1).all():
            raise malformed(source, span.start, message, f"correct the header, or remove the {noun}s that are too many")
        warn(Diagnostic("extra-clauses", f"{message}; the further unit clauses are taken as evidence", span))
