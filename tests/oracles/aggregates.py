"""What each aggregate gives for one group."""

import itertools
import math
from contextlib import suppress
from functools import reduce

from tests.oracles import values
from tests.oracles.values import Failure, Undecidable

EXTREMES = ("min", "max", "argmin", "argmax")
FOLDS = ("count", "sum", "prod", "avg", "string_join", "weighted_sum", "weighted_avg")


def outcomes(aggregate, members, algebra, name, most_subsets):
    """(results, tag) pairs. `members` are (args and binders, tag) in ascending order; `name` is the group's."""
    operator, args = aggregate.operator, len(aggregate.args)
    if operator.startswith("weighted") and any(tag != algebra.one for _, tag in members):
        raise Undecidable("a value that depends on rounded weights")
    if aggregate.bang:
        members = [(row, algebra.one) for row, _ in members]
    tags = [tag for _, tag in members]
    if operator in ("exists", "forall"):
        found = operator == "exists"
        return [((found,), algebra.total(tags)), ((not found,), algebra.product(map(algebra.negate, tags)))]
    if operator in EXTREMES:
        better = values.COMPARISONS["<" if operator.endswith("min") else ">"]
        return [
            (
                row[:args] if operator.startswith("arg") else row,
                algebra.product([tag, *(algebra.negate(t) for r, t in members if better(r[args:], row[args:]))]),
            )
            for row, tag in members
        ]
    if operator in FOLDS:
        return _folded(aggregate, members, algebra, most_subsets)
    if operator in ("normalize", "softmax"):
        weights = [algebra.weight(tag) for tag in tags]
        scores = list(map(math.exp, weights)) if operator == "softmax" else weights
        if tags and sum(scores) < 1e-9:
            raise Undecidable("weights that sum to 0")
        shares = algebra.exclusive(name, [score / sum(scores) for score in scores]) if tags else []
        return [(row, share) for (row, _), share in zip(members, shares)]
    if operator == "disjunct":
        sets = [list(each) for _, each in itertools.groupby(members, lambda member: member[0][:args])]
        return [
            (row, algebra.mult(tag, chosen))
            for number, each in enumerate(sets)
            for (row, tag), chosen in zip(each, algebra.alternatives((name, number), len(each)))
        ]
    return _ordered(aggregate, members, algebra)


def _ordered(aggregate, members, algebra):
    operator, args, descending = aggregate.operator, len(aggregate.args), "asc" not in aggregate.options
    if operator in ("uniform", "categorical"):
        if len(members) > aggregate.options[0]:
            raise Undecidable("a random draw")
        return members
    if operator in ("top", "unique", "rank"):
        weights = {tag: algebra.weight(tag) for _, tag in members}
        uncertain = sorted(weights[tag] for _, tag in members if tag != algebra.one)
        if any(b - a < 1e-9 for a, b in itertools.pairwise([*uncertain, 1])):
            raise Undecidable("a tie that rounding decides")
        members = sorted(members, key=lambda member: weights[member[1]], reverse=descending)
        if operator != "rank":
            return members[: aggregate.options[0] if aggregate.options else 1]
    elif operator != "enumerate":
        members = sorted(members, key=lambda member: member[0][args:], reverse=descending)
    return [((place, *(row[:args] if operator == "argsort" else row)), tag) for place, (row, tag) in enumerate(members)]


def _folded(aggregate, members, algebra, most_subsets):
    if "all" in aggregate.options:
        slots = itertools.groupby(members, lambda member: member[0][: len(aggregate.args) or None])
        options = [list(each) for _, each in slots]
    else:
        options = [[(row, tag), (None, algebra.negate(tag))][: 1 + (tag != algebra.one)] for row, tag in members]
    if math.prod(map(len, options)) > most_subsets:
        raise Undecidable("too many subsets")
    found = []
    for subset in itertools.product(*options):
        tag = algebra.product(tag for _, tag in subset)
        with suppress(Failure):
            if tag != algebra.zero:
                found.append(((_fold(aggregate, [row[-1] for row, _ in subset if row is not None]),), tag))
    return found


def _fold(aggregate, items):
    operator, kind = aggregate.operator.removeprefix("weighted_"), aggregate.kind
    if operator == "count":
        return len(items)
    if operator == "string_join":
        return (aggregate.options[0].value if aggregate.options else "").join(items)
    if kind in values.INTEGERS:
        exact = math.prod(items) if operator == "prod" else sum(items)
        return values.fitted(values.quotient(exact, len(items)) if operator == "avg" else exact, kind)
    sign, start = ("*", 1.0) if operator == "prod" else ("+", 0.0)
    total = reduce(lambda a, b: values.arithmetic(sign, a, b, (kind, kind)), items, start)
    return values.arithmetic("/", total, float(len(items)), (kind, kind)) if operator == "avg" else total
