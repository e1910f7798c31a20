"""What tags are, for the naive evaluator."""

import math
import operator
from functools import cache, reduce

import numpy as np

from tests.oracles.values import Undecidable


class Algebra:
    """Tags that are one number. Exclusion means nothing to them."""

    def __init__(self, add, mult, zero=0, one=1, negates=True, ceiling=None, reads_tags=True):
        self.add, self.mult, self.zero, self.one = add, mult, zero, one
        self.negates, self.ceiling, self.reads_tags = negates, ceiling, reads_tags

    def total(self, tags):
        tag = reduce(self.add, tags, self.zero)
        return tag if self.ceiling is None else min(tag, self.ceiling)

    def product(self, tags):
        return reduce(self.mult, tags, self.one)

    def negate(self, tag):
        return 1 - tag if self.negates else self.one if tag == self.zero else self.zero

    def exclusive(self, name, probabilities):
        """The tags of inputs of which at most one holds. The same `name` gives the same inputs."""
        return probabilities if self.reads_tags else [self.one] * len(probabilities)

    def alternatives(self, name, count):
        """The same for a choice that is not random."""
        return [self.one] * count

    def weight(self, tag):
        return tag


BOOLEAN = Algebra(max, min, reads_tags=False)
MIN_MAX = Algebra(max, min)
MAX_MULT = Algebra(max, operator.mul)
ADD_MULT = Algebra(operator.add, operator.mul, ceiling=1)
NATURAL = Algebra(operator.add, operator.mul, negates=False)
TROPICAL = Algebra(min, operator.add, math.inf, 0, negates=False)

BITS = 14


@cache
def _worlds_where(shift, width, option):
    return _packed((np.arange(2**BITS) >> shift) % 2**width == option)


def _packed(flags):
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


class WorldSets(Algebra):
    """All possible worlds at once: a tag is the set of worlds in which a tuple holds, as the bits of an integer.

    A world's number has a field for each choice. Its value says which member holds; the later values mean none.
    """

    def __init__(self):
        super().__init__(operator.or_, operator.and_, 0, 2**2**BITS - 1)
        self._members, self._fields, self._used = {}, [], 0
        self._chances = np.ones(1)

    def negate(self, tag):
        return self.one ^ tag

    def exclusive(self, name, probabilities):
        return self._choice(name, len(probabilities), [*probabilities, max(1 - sum(probabilities), 0)])

    def alternatives(self, name, count):
        return self._choice(name, count, None)

    def _choice(self, name, count, chances):
        if name not in self._members:
            width = count.bit_length()
            if self._used + width > BITS:
                raise Undecidable("too many worlds")
            self._members[name] = [_worlds_where(self._used, width, option) for option in range(count)]
            self._fields.append((2**width, chances is None))
            self._used += width
            if chances:
                self._chances = np.outer(chances + [0] * (2**width - len(chances)), self._chances).ravel()
        return self._members[name]

    def weight(self, tag):
        """The probability of the worlds in which some outcome of the choices that are not random gives `tag`."""
        if tag == self.one:
            return 1.0
        size = 2**self._used
        raw = np.frombuffer((tag & (1 << size) - 1).to_bytes(size // 8 + 1, "little"), np.uint8)
        holds = np.unpackbits(raw, count=size, bitorder="little").reshape([n for n, _ in self._fields[::-1]])
        free = tuple(axis for axis, (_, is_free) in enumerate(self._fields[::-1]) if is_free)
        return float((holds.max(free) if free else holds).ravel() @ self._chances)
