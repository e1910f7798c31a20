"""The bounds that a clause's comparisons put on the columns of an atom, for a join through an ordered index.

With `s` known, `event(t), s < t, t - s <= 10` gives `t` the floor `s` and the ceiling `s + 10`.
A bound may be too wide, since the comparisons are still made.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.foreign.builtin.predicates import INCLUSIVE_RANGE, RANGE
from pecten.values import types as t

Sum = list[tuple[int, int]]  # Pairs of a variable and its factor.

_DEEPEST = 3  # How far expressions are looked into.
_MOST_PAIRS = 50
_SIGNS = {"+": (1, 1), "-": (1, -1), "exact -": (1, -1), "negate": (-1,)}
_RANKED = (t.STRING, t.DATETIME, t.I128, t.U128)  # The interned types that Python orders as the language does.


class Window(NamedTuple):
    """The column `above` is at least `floor`, and the column `below` at most `ceiling`. An empty sum is no bound."""

    above: int
    floor: Sum
    below: int
    ceiling: Sum
    sides: int  # How many of the bounds depend on the row.


class Comparisons:
    """Those of one clause."""

    def __init__(self, plan: Plan, clause: ir.Clause) -> None:
        self._types, self._constants = plan.types, plan.symbols.constants
        self._ordered: list[ir.Terms] = []  # Pairs whose first is at most their second.
        self._definitions: dict[int, ir.Compute] = {}
        for literal in clause.body:
            if isinstance(literal, ir.Call) and literal.predicate in (RANGE, INCLUSIVE_RANGE):
                low, high, member = literal.terms
                self._ordered += [(low, member), (member, high)]
            elif isinstance(literal, ir.Compute) and literal.guard == ir.TRUE:
                if literal.operator in ("<", "<=") and literal.out == ir.TRUE:
                    self._ordered.append(literal.args)
                elif literal.operator in _SIGNS or literal.operator == "$abs":
                    self._definitions[literal.out] = literal
        for (
            smaller,
            middle,
        ) in self._ordered:  # It grows by what follows: `a < m, m < b` bounds `b` before `m` is known.
            if len(self._ordered) < _MOST_PAIRS and middle not in self._constants:
                implied = [(smaller, larger) for other, larger in self._ordered if other == middle]
                self._ordered += [pair for pair in implied if pair not in self._ordered]

    def __bool__(self) -> bool:
        return bool(self._ordered)

    def bounds(self, variable: int, is_known: Callable[[int], bool]) -> tuple[list[int], list[int]]:
        """The known variables that `variable` is at least, and those that it is at most."""
        floors = [smaller for smaller, larger in self._ordered if larger == variable and is_known(smaller)]
        return floors, [larger for smaller, larger in self._ordered if smaller == variable and is_known(larger)]

    def window(self, atom: ir.FlatAtom, is_known: Callable[[int], bool]) -> Window | None:
        """The tightest window on `atom`, if any of its bounds depends on the row."""
        floors, ceilings = [(-1, Sum())], [(-1, Sum())]
        for smaller, larger in self._ordered:
            # Each form is at most `smaller - larger`, and so at most 0.
            for form in self._forms([(smaller, 1), (larger, -1)], lambda v: is_known(v) or v in atom.terms, 0):
                unknown = [variable for variable, factor in form.items() if factor and not is_known(variable)]
                if len(unknown) == 1 and abs(sign := form.pop(unknown[0])) == 1 and self._is_ordered(unknown[0]):
                    bound = [(variable, -sign * factor) for variable, factor in form.items() if factor]
                    (ceilings if sign > 0 else floors).append((atom.terms.index(unknown[0]), bound))
        windows = [self._window(atom, *floor, *ceiling) for floor, ceiling in product(floors, ceilings)]
        return max(filter(None, windows), key=lambda each: (each.sides, each.above == each.below), default=None)

    def _window(self, atom: ir.FlatAtom, above: int, floor: Sum, below: int, ceiling: Sum) -> Window | None:
        sides = sum(any(variable not in self._constants for variable, _ in bound) for bound in (floor, ceiling))
        above, below = above if floor else below, below if ceiling else above
        kinds = {self._types[atom.terms[column]] for column in (above, below)}
        if not sides or (len(kinds) > 1 and any(kind.interned for kind in kinds)):
            return None
        return Window(above, floor, below, ceiling, sides)

    def _is_ordered(self, variable: int) -> bool:
        return not self._types[variable].interned or self._types[variable] in _RANKED

    def _forms(
        self, terms: Sequence[tuple[int, int]], is_leaf: Callable[[int], bool], depth: int
    ) -> Iterator[Counter[int]]:
        """Sums of leaves, each of which is at most the sum of `terms`."""
        for parts in product(*(list(self._lower(variable, sign, is_leaf, depth)) for variable, sign in terms)):
            form = Counter[int]()
            for part in parts:
                form.update(part)
            yield form

    def _lower(self, variable: int, sign: int, is_leaf: Callable[[int], bool], depth: int) -> Iterator[Counter[int]]:
        step, kind = self._definitions.get(variable), self._types[variable]
        if is_leaf(variable):
            yield Counter({variable: sign})
        elif step is None or depth == _DEEPEST or kind.interned:
            return
        elif step.operator == "$abs":
            if sign > 0:
                yield from self._lower(step.args[0], 1, is_leaf, depth + 1)
                yield from self._lower(step.args[0], -1, is_leaf, depth + 1)
        elif sign > 0 or step.operator != "-" or not kind.bit & t.UNSIGNED:  # That one stops at 0.
            terms = [(arg, sign * inner_sign) for arg, inner_sign in zip(step.args, _SIGNS[step.operator])]
            yield from self._forms(terms, is_leaf, depth + 1)
