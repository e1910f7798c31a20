"""What a trial must give, and the comparison with what it gave."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from tests.oracles import naive, values
from tests.oracles.model import literal_text
from tests.oracles.values import Undecidable

TOLERANCE = 1e-9
SAMPLING_TOLERANCE = 0.1  # Six deviations or more, even where evidence leaves few worlds.


class Fault(AssertionError):
    """`args` are the kind of fault and its details."""


class Hang(BaseException):
    """Raised by a timer. The command line would catch an `Exception`."""


def as_python(row, kinds):
    """A row as the Python API takes it. It also gives it so, except for terms."""
    texts = {"DateTime": values.text, "Duration": values.text, "Tree": literal_text}
    return tuple(texts[kind](cell, kind) if kind in texts else cell for cell, kind in zip(row, kinds))


def as_input(row, kinds):
    pairs = zip(as_python(row, kinds), row, kinds)
    return tuple(literal_text(cell, kind)[2:-1] if kind == "Duration" else shown for shown, cell, kind in pairs)


def by_oracle(program, facts, algebra, most, observed=()):
    """({output: [(tag, row)]} in ascending order, the weight of the evidence).

    Each of the `observed` is (relation, row, whether it holds).
    """
    relations = naive.evaluate(replace(program, facts=facts), algebra, most=most)
    seen = [(relations[name].get(row, algebra.zero), holds) for name, row, holds in observed]
    evidence = algebra.product(tag if holds else algebra.negate(tag) for tag, holds in seen)
    total = algebra.weight(evidence) if observed else 1
    if total < 1e-6:
        raise Undecidable("impossible evidence")
    return {
        name: [
            (algebra.weight(algebra.mult(relations[name][row], evidence)) / total, as_python(row, kinds))
            for row in (relations[name] if "Tree" in kinds else sorted(relations[name]))
        ]
        for name, kinds in program.outputs.items()
    }, total


def _tags_by_row(tuples, kinds):
    """Terms are opaque numbers, so rows that differ only in them share an entry."""
    found = {}
    for tag, row in tuples:
        if len(row) != len(kinds):
            raise Fault("wrong width", f"{row} for {kinds}")
        if "-0.0" in map(repr, row):  # Python takes it for 0.0.
            raise Fault("negative zero", str(row))
        found.setdefault(tuple(None if kind == "Tree" else cell for cell, kind in zip(row, kinds)), []).append(tag)
    return found


def _agree(found, expected, at_most, tolerance):
    if isinstance(found[0], tuple | list):  # Bounds. Each of them is in order even if the pairs are not.
        lower, upper = (sorted(side, reverse=True) for side in zip(*found))
        return all(a - TOLERANCE <= tag <= b + TOLERANCE for a, tag, b in zip(lower, expected, upper))
    pairs = zip(sorted(found, reverse=True), expected)
    return all(math.isclose(a, b, abs_tol=tolerance) or (at_most and a < b) for a, b in pairs)


class Check(NamedTuple):
    """Call it with a result. An absent tuple counts as one whose tag is `zero`. With `at_most`, tags may be too low."""

    expected: dict
    outputs: dict
    zero: float
    at_most: bool
    tolerance: float
    evidence: float  # Its probability.

    def __call__(self, found):
        _compare(found, self.expected, self.outputs, self.zero, self.at_most, self.tolerance)


def _compare(found, expected, outputs, zero, at_most, tolerance):
    for name, kinds in outputs.items():
        given, wanted = _tags_by_row(found[name], kinds), _tags_by_row(expected[name], kinds)
        for row in given | wanted:
            ours, theirs = given.get(row, []), wanted.get(row, [])
            blank = (zero, zero) if ours and isinstance(ours[0], tuple | list) else zero
            ours, theirs = ours + [blank] * (len(theirs) - len(ours)), theirs + [zero] * (len(ours) - len(theirs))
            if not _agree(ours, sorted(theirs, reverse=True), at_most, tolerance):
                kind = "missing tuple" if row not in given else "extra tuple" if row not in wanted else "wrong tag"
                raise Fault(kind, f"{name}{row} has {ours} and should have {theirs}")
        shared = ([row for row in rows if row in others] for rows, others in itertools.permutations((given, wanted)))
        if "Tree" not in kinds and next(shared) != next(shared):
            raise Fault("wrong order", f"{name} is {list(given)}")
