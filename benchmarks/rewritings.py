"""`python benchmarks/rewritings.py`: plainly written programs, each with one rewriting on and off."""

import time

import numpy as np

import pecten

random = np.random.default_rng(0)
EDGES = random.integers(2000, size=(6000, 2))
STARTS = random.integers(10**7, size=30_000)
PATH = "type edge(i32, i32)  rel path(a, c) = edge(a, c) or (path(a, b), edge(b, c))\n"


def weighted(*sizes):
    return [(float(random.uniform(0, 0.005)), row) for row in np.ndindex(*sizes)]


# The rewriting, what the program does, its provenance, its rules and its facts.
CASES = [
    (
        "closure",
        "Symmetry and transitivity over a tree of 600 nodes",
        "unit",
        """type link(i32, i32)
        rel same(a, b) = link(a, b) or same(b, a)
        rel same(a, c) = same(a, b), same(b, c)
        rel result = count(a, b: same(a, b))""",
        {"link": [(node, node // 3) for node in range(600)]},
    ),
    ("demand", "Paths from one of 2,000 nodes", "unit", PATH + "rel result(c) = path(7, c)", {"edge": EDGES}),
    ("demand", "Paths to one of them", "unit", PATH + "rel result(a) = path(a, 7)", {"edge": EDGES}),
    (
        "ranges",
        "Overlaps among 30,000 intervals",
        "unit",
        "type span(i32, i32)  rel result(a, c) = span(a, b), span(c, d), a < d, c < b",
        {"span": np.c_[STARTS, STARTS + 500]},
    ),
    (
        "sums",
        "The inside algorithm, with 20 symbols and 20 words",
        "addmultprob",
        """type word(i32, i32), rule(i32, i32, i32)
        rel span(i, i + 1, a) = word(i, a)
        rel span(i, k, a) = span(i, j, b), span(j, k, c), rule(a, b, c)
        rel result() = span(0, 20, 0)""",
        {"word": weighted(20, 20), "rule": weighted(20, 20, 20)},
    ),
]


def seconds(provenance, program, facts, switches):
    started = time.perf_counter()
    ctx = pecten.Context(provenance)
    ctx.set_rewritings(**switches)
    ctx.add_program(program + "\nquery result")
    for name, rows in facts.items():
        ctx.add_facts(name, rows)
    ctx.run()
    len(ctx.relation("result"))
    return time.perf_counter() - started


def main():
    print("| Rewriting | Program | On, ms | Off, ms |\n|---|---|--:|--:|")
    for rewriting, title, *case in CASES:
        on, off = (min(seconds(*case, {rewriting: is_on}) for _ in range(3)) for is_on in (True, False))
        print(f"| `{rewriting}` | {title} | {1000 * on:,.1f} | {1000 * off:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
