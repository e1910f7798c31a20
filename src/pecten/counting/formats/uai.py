"""Bayesian and Markov networks in the format of the UAI competitions, and their evidence files.

In the format, the last variable of a table changes fastest. Two common writers depart from that, and are recognised:
pyAgrum by its comments, and pgmpy by rows that sum to 1 only in its order.
"""

import math
import re
from itertools import islice
from typing import TypeAlias

import numpy as np

from pecten.counting.formats.text import MOST_BYTES, check_declared, malformed, source_of, truncated
from pecten.counting.network import MOST_AXES, MOST_TABLE_ENTRIES, ROW_TOLERANCE, Network, is_bayesian
from pecten.errors import DataError, Source
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath
from pecten.runtime.jit import Array
from pecten.runtime.reading import read_whole

MOST_STATES = 10_000_000
# Competition files of type BAYES often have evidence folded into their tables, which must then stay as they are.
ROUNDING = 1e-4
_PGMPY_LAYOUT = re.compile(r"BAYES\n(?:\d[\d ]*\n)+(?:\n\d+\n\d[-\d. e]*)+(?<! )")

Scopes: TypeAlias = list[list[int]]


class _Words:
    """A cursor over the words of a file, without its comments."""

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, re.sub("#.*", lambda comment: " " * len(comment[0]), source.text)
        self.words, self.at = self.text.split(), 0

    def fault(self, message: str, back: int = 1) -> DataError:
        word = next(islice(re.finditer(r"\S+", self.text), self.at - back, None))
        return malformed(self.source, word.start(), message)

    def take(self, count: int, what: str) -> list[str]:
        if self.at + count > len(self.words):
            raise truncated(self.source, f"the file ends before {what}")
        self.at += count
        return self.words[self.at - count : self.at]

    def integer(self, what: str, low: int, high: int) -> int:
        word = self.take(1, what)[0]
        if not (word.isdecimal() and len(word) < 19 and low <= int(word) <= high):
            allowed = f"{low:,}" if low == high else f"from {low:,} to {high:,}"
            raise self.fault(f"expected {what} ({allowed}), but found `{word[:40]}`")
        return int(word)

    def weights(self, count: int) -> Array:
        values: list[float] = []
        for word in self.take(count, "the end of a table"):
            try:
                value = float(word)
            except ValueError:
                value = -1
            if not 0 <= value < math.inf:
                raise self.fault(
                    f"expected a number that is not negative, but found `{word[:40]}`", count - len(values)
                )
            values.append(value)
        return np.array(values)

    def finish(self) -> None:
        if self.at < len(self.words):
            raise self.fault("the file goes on after all that it promised", 0)


def read_uai(source: Source) -> Network:
    """Variables and states are named by their numbers, from 0."""
    words = _Words(source)
    kind = words.take(1, "its type")[0].upper()
    sizes = [
        words.integer("a number of states", 1, MOST_STATES)
        for _ in range(words.integer("the number of variables", 1, MOST_STATES))
    ]
    if sum(sizes) > MOST_STATES:
        raise words.fault(f"the variables have more than {MOST_STATES:,} states in all")
    check_declared(source, 0, sum(sizes), "states")
    scopes = []
    for _ in range(words.integer("the number of tables", 0, MOST_STATES)):
        length = words.integer("the number of a table's variables", 0, min(MOST_AXES, len(sizes)))
        scopes.append([words.integer("a variable", 0, len(sizes) - 1) for _ in range(length)])
        if len(set(scopes[-1])) < length or math.prod(sizes[v] for v in scopes[-1]) > MOST_TABLE_ENTRIES:
            raise words.fault(f"this table repeats a variable, or has more than {MOST_TABLE_ENTRIES:,} entries")
    tables = []
    for scope in scopes:
        size = math.prod(sizes[variable] for variable in scope)
        tables.append(words.weights(words.integer("the number of a table's entries", size, size)))
    words.finish()
    orders = _orders(source, kind, sizes, scopes, tables)
    factors = [
        (list(map(str, scope)), _shaped(table, sizes, order, scope))
        for scope, table, order in zip(scopes, tables, orders)
    ]
    states = {str(variable): [str(state) for state in range(size)] for variable, size in enumerate(sizes)}
    return Network(states, factors, bayesian=kind == "BAYES" and is_bayesian(states, factors, ROUNDING))


def _shaped(entries: Array, sizes: list[int], order: list[int], scope: list[int]) -> Array:
    """The table over `scope`, from entries whose variables change in `order`, the slowest first."""
    return entries.reshape([sizes[variable] for variable in order]).transpose(list(map(order.index, scope)))


def _orders(source: Source, kind: str, sizes: list[int], scopes: Scopes, tables: list[Array]) -> Scopes:
    """For each table, its variables from the slowest to the fastest."""
    if kind == "MARKOV":
        return _pyagrum_markov_orders(source, scopes) if "# nbr Factors" in source.text else scopes
    # pyAgrum names the child after each scope. The child is fastest, and then the parents from the first.
    named = re.findall(r"(?m)^\d[\d ]*\d   # \S", source.text)
    if len(named) == len(scopes):
        return [scope[-2::-1] + scope[-1:] for scope in scopes]
    if not all(scopes):
        return scopes
    backwards = [scope[::-1] for scope in scopes]
    standard = [_shaped(table, sizes, scope, scope) for table, scope in zip(tables, scopes)]
    pgmpy = [_shaped(table, sizes, scope[::-1], scope) for table, scope in zip(tables, scopes)]
    standard_error, pgmpy_error = _worst_row(standard), _worst_row(pgmpy)
    if pgmpy_error > ROW_TOLERANCE or all(map(np.array_equal, standard, pgmpy)):
        return scopes
    if standard_error > min(ROW_TOLERANCE, max(ROUNDING, 10 * pgmpy_error)):
        return backwards
    if _PGMPY_LAYOUT.fullmatch(source.text):
        message = (
            "this file is laid out as pgmpy's are, and its tables are valid in both pgmpy's order and the format's"
        )
        raise malformed(source, 0, message, "save it as BIF; or, if pgmpy did not write it, end it with a line break")
    return scopes


def _worst_row(tables: list[Array]) -> float:
    """How far from 1 a row's sum can be."""
    with np.errstate(over="ignore"):
        return max((np.abs(table.sum(axis=-1) - 1).max() for table in tables), default=0)


def _pyagrum_markov_orders(source: Source, scopes: Scopes) -> Scopes:
    """Its scopes are in no order. A comment before each table lists the variables, the fastest first."""
    comments = re.findall(r"(?m)^\d+ # \{([\d, ]{1,999})\}", source.text)
    orders = [[int(word[:19]) for word in re.findall(r"\d+", comment)][::-1] for comment in comments]
    if list(map(sorted, orders)) != list(map(sorted, scopes)):
        message = "pyAgrum wrote this file, and the comments that give the order of its tables are missing"
        raise malformed(source, source.text.index("# nbr Factors"), message, "save it again with a recent pyAgrum")
    return orders


@entry_point
def load_evidence(path: FilePath) -> dict[str, str]:
    """A UAI evidence file: a count, then that many pairs of a variable and its state. A leading 1 is allowed."""
    words = _Words(source_of(path, read_whole(path, MOST_BYTES)))
    if len(words.words) % 2 == 0 and words.words[:1] == ["1"] and words.words[1] == str(len(words.words) // 2 - 1):
        words.take(1, "the number of samples")
    evidence: dict[str, str] = {}
    for _ in range(words.integer("the number of observed variables", 0, MOST_STATES)):
        variable, state = (str(words.integer(what, 0, MOST_STATES)) for what in ("a variable", "a state"))
        if evidence.setdefault(variable, state) != state:
            raise words.fault(f"variable {variable} was already observed in another state")
    words.finish()
    return evidence
