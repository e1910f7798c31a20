"""Random formulas, and their counts by listing every assignment."""

import itertools
import math
from fractions import Fraction

import numpy as np


def models(rows, variables, is_dnf=False, show=None):
    """The distinct assignments to the shown variables, each a tuple of literals."""
    table = (np.arange(1 << variables)[:, None] >> np.arange(variables) & 1).astype(bool)
    holds = np.ones(len(table), bool)
    for row in rows:
        some = np.zeros(len(table), bool)
        for literal in row:
            some |= table[:, abs(literal) - 1] == ((literal > 0) != is_dnf)
        holds &= some
    kept = np.array(sorted(range(1, variables + 1) if show is None else set(show)), int)
    return set(map(tuple, np.where(table[holds != is_dnf][:, kept - 1], kept, -kept).tolist()))


def weight_of(model, weights):
    return math.prod((weights.get(literal, 1) for literal in model), start=Fraction(1))


def total(found, weights=None):
    return sum(weight_of(model, weights) for model in found) if weights else len(found)


def signed(random, variables):
    return [variable * random.choice((1, -1)) for variable in variables]


def random_rows(random, variables):
    """Loose clauses, with repeats and tautologies, or gates with a few constraints on them."""
    names = range(1, variables + 1)
    if random.random() < 0.5:
        sizes = random.choice([(2, 3), (3,), (1, 2, 3, 4, 5), (3, 4, 6)])
        count = random.randrange(3 * variables + 1)
        return [signed(random, random.choices(names, k=random.choice(sizes))) for _ in range(count)]
    order, rows = random.sample(names, variables), []
    for place in range(max(3, variables // 3), variables):
        out, inputs = order[place], signed(random, random.sample(order[:place], random.choice((1, 2, 2, 3, 3))))
        if random.random() < 0.5:
            rows += [[-out, x] for x in inputs] + [[out, *(-x for x in inputs)]]
        else:
            for signs in itertools.product((1, -1), repeat=len(inputs)):
                rows.append([out * random.choice((1, -1)), *(sign * x for sign, x in zip(signs, inputs))])
    return rows + [signed(random, random.choices(names, k=random.randint(1, 3))) for _ in range(random.randrange(4))]


def random_weights(random, variables, choices=(0, 1, 2, 3, 5, 7, 10, 25, -4)):
    weights = {}
    for variable in random.sample(range(1, variables + 1), random.randint(0, variables)):
        weights[variable], weights[-variable] = (Fraction(random.choice(choices), 10) for _ in range(2))
    return weights


def random_show(random, variables):
    return random.sample(range(1, variables + 1), random.randint(0, variables)) if random.random() < 0.4 else None
