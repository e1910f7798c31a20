"""Which columns of a recursion can take only finitely many values.

In `dist(b, d + w) = dist(a, d), edge(a, b, w)` the first column is finite, since its values come from `edge`. The
second is finite only if the rule also tests `d + w < 100` and no weight is negative. Each property is first assumed of
every column, and then given up wherever a clause fails to keep it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import TypeAlias

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.foreign.builtin.predicates import INCLUSIVE_RANGE, RANGE
from pecten.values import types as t

Position: TypeAlias = tuple[str, int]  # A relation and one of its columns.

MOST_STEPS = 10**9  # A constant bound beyond this ends nothing in practice.
UP, DOWN = 0, 1
_FEW_VALUES = t.BOOL.bit | t.I8.bit | t.U8.bit | t.I16.bit | t.U16.bit
_KEEPS_SIGN = ("+", "*", "/", "%", "$min", "$max", "if")
_CHOOSES = ("if", "$min", "$max")


class _Bound(IntEnum):
    """How far a variable can go in one direction."""

    NONE = 0
    INHERITED = 1  # No further than the recursion has gone already.
    FIXED = 2  # No further than some limit that the recursion cannot move.


def finite_columns(plan: Plan, stratum: Stratum, has_no_negatives: Callable[[Position], bool]) -> set[Position]:
    """The stratum's columns whose values come from a finite set. `has_no_negatives` asks about the rows so far."""
    clauses = [each for each in stratum.clauses if any(atom.relation in stratum.relations for atom in _atoms(each))]
    own = {(name, column) for name in stratum.relations for column in range(len(plan.kinds[name]))}
    read = {position for clause in clauses for position, _ in _body_terms(clause)}
    non_negative = set(filter(has_no_negatives, own | read))
    _keep_true([non_negative], clauses, lambda clause: [_non_negative_terms(plan, clause, non_negative)])
    finite = read - own
    bounded: list[set[Position]] = []

    def bounded_terms(clause: ir.Clause) -> list[set[int]]:
        return _ClauseBounds(plan, clause, _non_negative_terms(plan, clause, non_negative)).of(finite, bounded)

    while True:  # A column that is found to be finite may bound another.
        bounded[:] = own.copy(), own.copy()
        _keep_true(bounded, clauses, bounded_terms)
        if bounded[UP] & bounded[DOWN] <= finite:
            return finite & own
        finite.update(bounded[UP] & bounded[DOWN])


def _keep_true(
    assumed: list[set[Position]], clauses: list[ir.Clause], terms_with: Callable[[ir.Clause], list[set[int]]]
) -> None:
    """Remove columns from each set until every clause's head has the property wherever its body has."""
    before = None
    while before != (before := sum(map(len, assumed))):
        for clause in clauses:
            for positions, terms in zip(assumed, terms_with(clause)):
                positions -= {position for position, term in _terms(clause.head) if term not in terms}


def _atoms(clause: ir.Clause) -> list[ir.FlatAtom]:
    return [literal for literal in clause.body if isinstance(literal, ir.FlatAtom)]


def _terms(atom: ir.FlatAtom) -> list[tuple[Position, int]]:
    return [((atom.relation, column), term) for column, term in enumerate(atom.terms)]


def _body_terms(clause: ir.Clause) -> list[tuple[Position, int]]:
    return [pair for atom in _atoms(clause) for pair in _terms(atom)]


def _variables(clause: ir.Clause) -> set[int]:
    return {term for literal in (clause.head, *clause.body) for term in ir.variables(literal)}


def _magnitude(plan: Plan, constant: int) -> float | None:
    """A constant as a number, if it is one or a duration."""
    value, kind = plan.symbols.constants[constant].value, plan.types[constant]
    if kind is t.DURATION:
        return min(value) if min(value) < 0 else 1
    return value if kind.bit & t.NUMBER else None


def _non_negative_terms(plan: Plan, clause: ir.Clause, assumed: set[Position]) -> set[int]:
    found = {term for position, term in _body_terms(clause) if position in assumed}
    for term in _variables(clause):
        magnitude = _magnitude(plan, term) if term in plan.symbols.constants else None
        if plan.types[term].bit & t.UNSIGNED or (magnitude is not None and magnitude >= 0):
            found.add(term)
    for step in clause.body:
        if isinstance(step, ir.Compute):
            keeps_sign = step.operator in _KEEPS_SIGN or (step.operator == "as" and plan.types[step.out].bit & t.FLOAT)
            if step.operator == "$abs" or (keeps_sign and found.issuperset(step.args[:2])):
                found.add(step.out)
    return found


class _ClauseBounds:
    """Carries bounds from a clause's atoms and constants through its tests and its arithmetic."""

    def __init__(self, plan: Plan, clause: ir.Clause, non_negative: set[int]) -> None:
        self.plan = plan
        self.clause = clause
        self.non_negative = non_negative
        self.bounds: defaultdict[tuple[int, int], _Bound] = defaultdict(lambda: _Bound.NONE)

    def of(self, finite: set[Position], bounded: list[set[Position]]) -> list[set[int]]:
        """The variables that are bounded above, and those bounded below, if these columns are."""
        found = list(self._given(finite, bounded))
        while improved := [(term, way, bound) for term, way, bound in found if bound > self.bounds[term, way]]:
            for term, way, bound in improved:
                self.bounds[term, way] = max(bound, self.bounds[term, way])
            found = [each for literal in self.clause.body for each in self._implied(literal)]
        return [{term for (term, own), bound in self.bounds.items() if own == way and bound} for way in (UP, DOWN)]

    def _given(self, finite: set[Position], bounded: list[set[Position]]) -> Iterator[tuple[int, int, _Bound]]:
        for way in (UP, DOWN):
            for position, term in _body_terms(self.clause):
                if term not in self.plan.symbols.constants and (position in finite or position in bounded[way]):
                    yield term, way, _Bound.FIXED if position in finite else _Bound.INHERITED
            for term in _variables(self.clause):
                is_near = term in self.plan.symbols.constants and abs(_magnitude(self.plan, term) or 0) <= MOST_STEPS
                if is_near or self.plan.types[term].bit & _FEW_VALUES or (way == DOWN and term in self.non_negative):
                    yield term, way, _Bound.FIXED
            # As a head's value, a constant is one value however large it is.
            yield from ((term, way, _Bound.INHERITED) for term in self.clause.head.terms if self._is_constant(term))

    def _is_constant(self, term: int) -> bool:
        return term in self.plan.symbols.constants

    def _is_fixed(self, term: int) -> bool:
        return self.bounds[term, UP] == self.bounds[term, DOWN] == _Bound.FIXED

    def _implied(self, literal: ir.Literal) -> Iterator[tuple[int, int, _Bound]]:
        if isinstance(literal, ir.Call):
            if literal.predicate in (RANGE, INCLUSIVE_RANGE):
                low, high, member = literal.terms
                yield from (*self._ordered(low, member), *self._ordered(member, high))
            elif all(map(self._is_fixed, literal.inputs)):
                yield from ((term, way, _Bound.FIXED) for term in literal.terms for way in (UP, DOWN))
        elif isinstance(literal, ir.Compute):
            yield from self._computed(literal)

    def _ordered(self, low: int, high: int) -> Iterator[tuple[int, int, _Bound]]:
        if not self._is_constant(low) and self.plan.types[low] is not t.STRING:  # Endless texts lie between two.
            yield low, UP, self.bounds[high, UP]
        if not self._is_constant(high) and self.plan.types[high] is not t.STRING:
            yield high, DOWN, self.bounds[low, DOWN]

    def _computed(self, step: ir.Compute) -> Iterator[tuple[int, int, _Bound]]:
        name, args, out = step.operator, step.args, step.out
        if name in ("<", "<=") and out == ir.TRUE:
            yield from self._ordered(*args)
        elif all(map(self._is_fixed, args)) or (name == "%" and self._is_fixed(args[1])):
            yield from ((out, way, _Bound.FIXED) for way in (UP, DOWN))
        elif name in _CHOOSES:
            for way in (UP, DOWN):
                either_will_do = name == ("$min", "$max")[way]
                yield out, way, (max if either_will_do else min)(self.bounds[arg, way] for arg in args[:2])
        elif name == "$substring" or (
            name == "/" and self.plan.types[out].bit & t.INTEGER and args[1] in self.non_negative
        ):
            yield from ((out, way, self.bounds[args[0], way]) for way in (UP, DOWN))
        if self.plan.types[out].bit & (t.NUMBER | t.DATETIME.bit):
            if name == "+":
                yield from self._stepped(step, args[0], out, args[1])
                yield from self._stepped(step, args[1], out, args[0])
            elif name in ("-", "exact -"):
                yield from self._stepped(step, out, args[0], args[1])

    def _stepped(self, step: ir.Compute, start: int, end: int, amount: int) -> Iterator[tuple[int, int, _Bound]]:
        """What `start + amount == end` says of each end. Within a branch, it says nothing of an operand."""
        found: list[tuple[int, int, _Bound]] = []
        if amount in self.non_negative:
            found += self._ordered(start, end)
        elif self._is_constant(amount):
            found += self._ordered(end, start)
        if self._is_fixed(amount):
            for one, other in ((start, end), (end, start)):
                found += [(one, way, _Bound.FIXED) for way in (UP, DOWN) if self.bounds[other, way] == _Bound.FIXED]
        yield from (each for each in found if step.guard == ir.TRUE or each[0] == step.out)
