"""The slow, obvious evaluator: nested loops over every rule until nothing changes, in any semiring."""

import itertools
import operator
from functools import reduce
from typing import NamedTuple

from tests.oracles.programs import Aggregate, Atom, Compare, Either


class Algebra(NamedTuple):
    add: object
    mult: object
    clamp: object = lambda tag: tag


BOOLEAN = MIN_MAX = Algebra(max, min)
MAX_MULT = Algebra(max, operator.mul)
ADD_MULT = Algebra(operator.add, operator.mul, lambda tag: min(tag, 1))

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: int(a / b),
    "%": lambda a, b: a - b * int(a / b),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
}
FOLDS = {"count": len, "sum": sum}


def evaluate(program, algebra=BOOLEAN, fact_tag=lambda number, fact: 1, coin=lambda derivation, probability: 1):
    """{relation: {row: tag}}, without tags of 0. Recursion ends only if `algebra.add` is idempotent."""
    run = _Run(algebra, {name: {} for name in program.arities})
    facts = [(fact.relation, fact.row, fact_tag(number, fact)) for number, fact in enumerate(program.facts)]
    run.relations.update(run.merged(program.inputs, facts))
    for layer in program.layers:
        while True:
            found = []
            for rule in layer:
                for values, tag, trail in run.solve(rule.body, {}):
                    row = _row(rule.head.terms, values)
                    if row is not None and tag:
                        toss = 1 if rule.probability is None else coin((id(rule), trail), rule.probability)
                        found.append((rule.head.relation, row, algebra.mult(tag, toss)))
            new = run.merged({rule.head.relation for rule in layer}, found)
            if all(_close(run.relations[name], rows) for name, rows in new.items()):
                break
            run.relations.update(new)
    return run.relations


def _close(old, new):
    return old.keys() == new.keys() and all(abs(old[row] - new[row]) < 1e-14 for row in old)


def _value(expression, values):
    if isinstance(expression, tuple):
        return OPERATORS[expression[0]](_value(expression[1], values), _value(expression[2], values))
    return values[expression] if isinstance(expression, str) else expression


def _row(terms, values):
    try:
        return tuple(_value(term, values) for term in terms)
    except ZeroDivisionError:
        return None


def _match(terms, row, values):
    values = dict(values)
    for term, cell in zip(terms, row):
        if isinstance(term, str) and term != "_":
            values.setdefault(term, cell)
        if term != "_" and _value(term, values) != cell:
            return None
    return values


class _Run(NamedTuple):
    algebra: Algebra
    relations: dict

    def total(self, tags):
        return self.algebra.clamp(reduce(self.algebra.add, tags, 0))

    def merged(self, names, derivations):
        tags = {name: {} for name in names}
        for name, row, tag in derivations:
            tags[name].setdefault(row, []).append(tag)
        return {name: {row: self.total(each) for row, each in rows.items() if any(each)} for name, rows in tags.items()}

    def solve(self, body, values):
        """Each way to satisfy the body from left to right: (values, tag, the rows and branches that it took)."""
        if not body:
            yield values, 1, ()
            return
        for extended, tag, step in self._literal(body[0], values):
            for final, rest, trail in self.solve(body[1:], extended) if tag else ():
                yield final, self.algebra.mult(tag, rest), (step, *trail)

    def _literal(self, literal, values):
        if isinstance(literal, Atom):
            matches = [
                (_match(literal.terms, row, values), tag, row) for row, tag in self.relations[literal.relation].items()
            ]
            matches = [match for match in matches if match[0] is not None]
            return matches if literal.holds else [(values, 1 - self.total(tag for _, tag, _ in matches), None)]
        if isinstance(literal, Compare):
            sides = _row((literal.left, literal.right), values)
            return [(values, 1, None)] if sides and OPERATORS[literal.operator](*sides) else []
        if isinstance(literal, Either):
            solved = (self.solve(branch, values) for branch in literal.branches)
            return [(found, tag, (number, trail)) for number, ways in enumerate(solved) for found, tag, trail in ways]
        assert isinstance(literal, Aggregate)
        results = self._aggregate(literal).items()
        return [(values | dict(zip((*literal.keys, literal.result), row)), tag, row) for row, tag in results]

    def _projected(self, body, columns):
        found = [("", _row(columns, values), tag) for values, tag, _ in self.solve(body, {})]
        return self.merged([""], found)[""]

    def _aggregate(self, aggregate):
        rows, width = self._projected(aggregate.body, aggregate.keys + aggregate.binders), len(aggregate.keys)
        groups = dict.fromkeys((row[:width] for row in rows), 1) if width else {(): 1}
        if aggregate.domain:
            groups = self._projected([aggregate.domain], aggregate.keys)
        found = []
        for key, key_tag in groups.items():
            members = [(row[-1], tag) for row, tag in rows.items() if row[:width] == key]
            for value, tag in self._outcomes(aggregate.operator, members):
                found.append(("", (*key, value), self.algebra.mult(key_tag, tag)))
        return self.merged([""], found)[""]

    def _outcomes(self, name, members):
        def product(tags):
            return reduce(self.algebra.mult, tags, 1)

        if name == "exists":
            return [(1, self.total(tag for _, tag in members)), (0, product(1 - tag for _, tag in members))]
        if name in ("min", "max"):
            better = operator.lt if name == "min" else operator.gt
            return [(value, product([tag, *(1 - t for v, t in members if better(v, value))])) for value, tag in members]
        worlds = itertools.product(*([(value, tag), (None, 1 - tag)][: 1 + (tag < 1)] for value, tag in members))
        return [(FOLDS[name]([v for v, _ in world if v is not None]), product(t for _, t in world)) for world in worlds]
