"""Workloads of other shapes than Scallop's recorded ones. They have no baseline, so only their own times compare."""

import time

import numpy as np
from workloads import (
    Case,
    distinct,
    generator,
    one_shot,
    probability_checksum,
    random_arcs,
    register,
    rows,
    skewed_graph,
    source,
    sparse_graph,
    tree,
    tuple_checksum,
    uncertain,
)


def statements(rng, n):
    """Functions of 40 variables."""

    def pairs(per_variable):
        dst = rng.randint(n, size=int(n * per_variable))
        return distinct(rows(dst, dst // 40 * 40 + rng.randint(40, size=len(dst))))

    return {"assigns": pairs(0.7), "derefs": pairs(0.3)}


def purchases(rng, n):
    users = n // 5
    items = (users ** rng.rand(n)).astype(int)  # Zipf's law.
    return {
        "bought": distinct(rows(rng.randint(users, size=n), items)),
        "lives": rows(range(users), rng.randint(users // 20, size=users)),
    }


def wheel(rng, n):
    """A hub with `n` arcs in and `n` out, so there are n² paths of length two but only n triangles."""
    low, high = np.arange(n), n + 1 + np.arange(n)
    arcs = rows(low, [n] * n) + rows([n] * n, high) + rows(low, rng.permutation(high))
    return {"arc": [arcs[i] for i in rng.permutation(len(arcs))]}


def dense_graph(rng, n):
    return {"arc": random_arcs(rng, n // 10, n)}


def orders(rng, n):
    shops, days = n // 1000, 100
    shop, day = np.divmod(np.arange(shops * days), days)
    hours = [rng.randint(*ends, size=len(shop)) for ends in ((1, 9), (6, 10), (16, 22))]
    keys = (np.arange(n), rng.randint(shops, size=n), rng.randint(days, size=n))
    return {
        "order": rows(*keys, *rng.randint(20, size=(5, n)), *(rng.rand(2, n) * 100).round(2)),
        "opening": rows(shop, day, *hours, rng.rand(len(shop)).round(2)),
    }


def two_relations(rng, n):
    return {name: rows(*rng.randint(n // 4, size=(2, n))) for name in ("left", "right", "banned")}


def two_words(rng, n):
    first, second = (rows(range(1, n + 1), rng.randint(4, size=n)) for _ in range(2))
    return {"first": first, "second": second, "lengths": [(n, n)]}


def few_sources(rng, n):
    return {"arc": random_arcs(rng, n, n * 11 // 10), "asked": rows(rng.permutation(n)[:20])}


def roads(rng, n):
    ends = rng.randint(n, size=(2, 3 * n))
    return {"road": rows(*ends, rng.randint(1, 10, size=3 * n)), "depot": rows(rng.permutation(n)[: n // 50])}


def staff(rng, n):
    def names(prefix, numbers):
        return [f"{prefix}-{number}" for number in numbers.tolist()]

    roles = np.repeat(np.arange(200), 3)
    return {
        "needs": rows(names("role", roles), names("skill", rng.randint(12, size=len(roles)))),
        "knows": rows(names("person", np.repeat(np.arange(n), 8)), names("skill", rng.randint(12, size=8 * n))),
        "holds": rows(names("person", np.arange(n)), names("role", rng.randint(200, size=n))),
    }


def power_grid(rng, n):
    return {"arc": uncertain(rng, random_arcs(rng, n, 2 * n)), "plant": [(None, (v,)) for v in range(n // 100)]}


def changing_facts(**settings):
    """One context holds a taxonomy of `n` kinds. Each call clones it, adds ten facts, and runs."""

    def build(api, seed, n, options):
        base, kinds = api.ScallopContext(**settings), tree(generator(seed), n)["child_of"]
        base.add_program(source("shapes/lookup") + "query named")
        base.add_facts("is_a", [(None, row) for row in kinds] if settings else kinds)

        def prepare(step):
            rng = generator(seed, step)
            seen = rows(range(10), rng.randint(n, size=10))
            return uncertain(rng, seen) if settings else seen

        def call(seen):
            start, ctx = time.perf_counter(), base.clone()
            ctx.add_facts("seen", seen)
            ctx.run()
            return list(ctx.relation("named")), {"all": time.perf_counter() - start}

        return Case(prepare, call, probability_checksum if settings else tuple_checksum)

    return build


def many_rules(api, seed, n, options):
    """A program of `n` strata, each with a hundred tuples."""
    rules = [f"rel r{i + 1}(x, z) = r{i}(x, y) and next(y, z) and not r{i // 2}(x + 100, z)" for i in range(n)]
    text = "\n".join(["type next(i32, i32)", "rel r0(x, y) = next(x, y)", *rules, f"query r{n}"])
    facts = rows(range(100), generator(seed).permutation(100))

    def call(_):
        ctx = api.ScallopContext()
        ctx.add_program(text)
        ctx.add_facts("next", facts)
        ctx.run()
        return list(ctx.relation(f"r{n}")), {}

    return Case(lambda _: None, call, tuple_checksum)


for name, small, large, program, output, make_facts in [
    ("mutual_parity", 150, 1000, "shapes/parity", "only_odd", sparse_graph),
    ("mutual_aliases", 400, 20_000, "shapes/aliases", "same_cell", statements),
    ("closure_doubling", 100, 500, "shapes/doubling", "reach", sparse_graph),
    ("skewed_join", 5000, 100_000, "shapes/tastes", "alike", purchases),
    ("cyclic_hub", 1000, 10_000, "triangles", "triangle", wheel),
    ("cyclic_squares", 2000, 200_000, "shapes/squares", "square", dense_graph),
    ("cyclic_cliques", 5000, 100_000, "shapes/cliques", "clique", skewed_graph),
    ("long_join", 5000, 500_000, "shapes/between", "total", two_relations),
    ("wide_rows", 5000, 300_000, "shapes/orders", "large", orders),
    ("rounds_numbers", 5000, 500_000, "shapes/walker", "ends", lambda rng, n: {"last": [(n,)]}),
    (
        "rounds_strings",
        200,
        5000,
        "shapes/spelling",
        "window",
        lambda rng, n: {"letter": rows(range(n), rng.choice(list("abcdefghijklmnopqrstuvwxyz"), n))},
    ),
    ("demand_table", 30, 500, "shapes/distance", "distance", two_words),
    ("demand_sources", 5000, 300_000, "shapes/sources", "answer", few_sources),
    ("shortest_paths", 1000, 30_000, "shapes/hops", "farthest", roads),
    ("text_forall", 2000, 100_000, "shapes/audit", "unfit", staff),
    ("queens", 8, 18, "shapes/queens", "six", lambda rng, n: {"file": rows(range(n))}),
]:
    register(name, "shapes", small, large, "exact", one_shot(program, output, make_facts))
register("changing_facts", "shapes", 1000, 100_000, "exact", changing_facts())
register("changing_top3", "shapes", 1000, 100_000, "close", changing_facts(provenance="topkproofs", k=3))
register("many_rules", "shapes", 20, 1000, "exact", many_rules)
for name, small, large, settings in [
    ("outages_minmax", 2000, 200_000, {"provenance": "minmaxprob"}),
    ("outages_top3", 200, 5000, {"provenance": "topkproofs", "k": 3}),
]:
    register(name, "shapes", small, large, "close", one_shot("shapes/outages", "dark", power_grid, **settings))
