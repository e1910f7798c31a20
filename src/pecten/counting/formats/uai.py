"""Bayesian and Markov networks in the format of the UAI competitions, and their evidence files."""

import math
import os
import re
from itertools import islice

import numpy as np

from pecten.counting.formats.text import MOST_BYTES, check_declared, decoded, malformed, truncated
from pecten.counting.network import MOST_AXES, MOST_TABLE_ENTRIES, Network, is_bayesian
from pecten.errors import DataError, Source
from pecten.runtime.jit import Array
from pecten.runtime.reading import read_whole

MOST_STATES = 10_000_000
# Competition files of type BAYES often have evidence folded into their tables, which must then stay as they are.
ROUNDING = 1e-4


class _Words:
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
    factors = []
    for scope in scopes:
        shape = [sizes[variable] for variable in scope]
        entries = words.integer("the number of a table's entries", math.prod(shape), math.prod(shape))
        factors.append(([str(variable) for variable in scope], words.weights(entries).reshape(shape)))
    words.finish()
    states = {str(variable): [str(state) for state in range(size)] for variable, size in enumerate(sizes)}
    return Network(states, factors, bayesian=kind == "BAYES" and is_bayesian(states, factors, ROUNDING))


def load_evidence(path: str | os.PathLike[str]) -> dict[str, str]:
    """A UAI evidence file: a count, then that many pairs of a variable and its state. A leading 1 is allowed."""
    words = _Words(decoded(str(path), read_whole(path, MOST_BYTES)))
    if len(words.words) % 2 == 0 and words.words[:1] == ["1"] and words.words[1] == str(len(words.words) // 2 - 1):
        words.take(1, "the number of samples")
    evidence: dict[str, str] = {}
    for _ in range(words.integer("the number of observed variables", 0, MOST_STATES)):
        variable, state = (str(words.integer(what, 0, MOST_STATES)) for what in ("a variable", "a state"))
        if evidence.setdefault(variable, state) != state:
            raise words.fault(f"variable {variable} was already observed in another state")
    words.finish()
    return evidence
