"""Program texts of known probability. A seed renames the constants and shuffles the facts."""

import random

GRID = {4: 0.421923519565984, 6: 0.371328583730599, 8: 0.350735615581170, 10: 0.341706334845963}
SMOKERS = {12: 0.422890499496009, 20: 0.424316318881789, 30: 0.424404882380048}


def _names(count, seed):
    names = list(range(count))
    if seed is not None:
        random.Random(seed).shuffle(names)
    return names


def facts(relation, rows, probability, seed=None):
    rows = list(rows)
    if seed is not None:
        random.Random(seed).shuffle(rows)
    listed = ", ".join(f"{probability}::({', '.join(map(str, row))})" for row in rows)
    return f"rel {relation} = {{{listed}}}\n"


def grid_edges(n):
    return [(v, w) for v in range(n * n) for w in (v + 1, v + n) if w < n * n and (w == v + n or w % n)]


def grid(n, seed=None, probability=0.6):
    name = _names(n * n, seed)
    return facts("edge", [(name[a], name[b]) for a, b in grid_edges(n)], probability, seed) + (
        f"rel reach({name[0]})\n"
        "rel reach(b) = reach(a) and (edge(a, b) or edge(b, a))\n"
        f"rel goal() = reach({name[-1]})\n"
    )


def friendships(n):
    pairs = {(i, j) for i in range(1, n) for j in (i - 1, i // 2)}
    return sorted(pairs | {(j, i) for i, j in pairs})


def smokers(n, seed=None):
    name = _names(n, seed)
    return (
        facts("stress", [(each,) for each in name], 0.3, seed)
        + facts("infl", [(name[a], name[b]) for a, b in friendships(n)], 0.2, seed)
        + f"rel smokes(x) = stress(x) or (infl(y, x) and smokes(y))\nrel goal() = smokes({name[-1]})\n"
    )


def pairs(k, split, a=0.8, b=0.7):
    """The OR of k disjoint pairs, declared pair by pair or with every `a` first."""
    rows = [(side, i) for side in (0, 1) for i in range(k)] if split else [(s, i) for i in range(k) for s in (0, 1)]
    listed = ", ".join(f"{b if side else a}::({side}, {i})" for side, i in rows)
    return f"rel part = {{{listed}}}\nrel goal() = part(0, i) and part(1, i)\n"


def closure(edges, source, target, probability=0.5, seed=None):
    """Reachability by non-linear recursion."""
    return facts("edge", edges, probability, seed) + (
        f"rel path(a, c) = edge(a, c) or (path(a, b) and path(b, c))\nrel goal() = path({source}, {target})\n"
    )


def random_terms(n):
    rng = random.Random(1)
    return [rng.sample(range(n), 3) for _ in range(2 * n)]


def random_dnf(n, probability=0.2):
    return (
        facts("x", [(i,) for i in range(n)], probability)
        + f"rel term = {{{', '.join(str(tuple(term)) for term in random_terms(n))}}}\n"
        + "rel goal() = term(a, b, c) and x(a) and x(b) and x(c)\n"
    )


CARRIES = """
type left(place: i32, digit: i32), right(place: i32, digit: i32)
rel carry(0, 0)
rel column(i, x + y + c) = carry(i, c) and left(i, x) and right(i, y)
rel carry(i + 1, s / 10) = column(i, s)
rel total(i, s % 10) = column(i, s)
"""
