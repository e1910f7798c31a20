"""Recursive queries beside clingo's grounder and DuckDB, in one run: pip install clingo duckdb

Each engine starts from the same facts in the form that it takes fastest, and ends when it knows the size of the
result. The best of three is reported, and the sizes must agree.
"""

import argparse
import time

import clingo
import duckdb
import pyarrow as pa
from workloads import WORKLOADS

import pecten

CLOSURE = (
    "reach(U, V) :- arc(U, V). reach(U, W) :- reach(U, V), arc(V, W).",
    "select c0, c1 from arc union select r.c0, arc.c1 from r, arc where r.c1 = arc.c0",
)
PROGRAMS = {
    "closure_random": CLOSURE,
    "closure_chain": CLOSURE,
    "same_generation": (
        """peer(A, B) :- child_of(A, P), child_of(B, P), A != B.
        one_below(Q, A) :- peer(P, Q), child_of(A, P).
        peer(A, B) :- one_below(Q, A), child_of(B, Q).""",
        """select a.c0, b.c0 from child_of a, child_of b where a.c1 = b.c1 and a.c0 != b.c0
        union select a.c0, b.c0 from r, child_of a, child_of b where a.c1 = r.c0 and b.c1 = r.c1""",
    ),
    "points_to": (
        """may_point(V, O) :- takes_address(V, O).
        may_point(V, O) :- copies(V, S), may_point(S, O).
        may_point(V, O) :- loads(V, P), may_point(P, C), may_point(C, O).
        may_point(C, O) :- stores(P, S), may_point(P, C), may_point(S, O).""",
        # A rule that reads the result twice needs all of it, which DuckDB calls `recurring`.
        """select c0, c1 from takes_address union (
            select s.c0, r.c1 from copies s, r where s.c1 = r.c0
            union select s.c0, b.c1 from loads s, r a, recurring.r b where s.c1 = a.c0 and a.c1 = b.c0
            union select s.c0, b.c1 from loads s, recurring.r a, r b where s.c1 = a.c0 and a.c1 = b.c0
            union select a.c1, b.c1 from stores s, r a, recurring.r b where s.c0 = a.c0 and s.c1 = b.c0
            union select a.c1, b.c1 from stores s, recurring.r a, r b where s.c0 = a.c0 and s.c1 = b.c0)""",
    ),
}


def best_of_three(work):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        count = work()
        times.append(time.perf_counter() - start)
    return min(times), count


def compare(name, scale):
    workload, (rules, query) = WORKLOADS[name], PROGRAMS[name]
    text, facts, output, _ = workload.build(pecten, 0, round(workload.sizes["large"] * scale), {}).problem
    atoms = "".join(f"{relation}({a},{b})." for relation, rows in facts.items() for a, b in rows)
    tables = {relation: pa.table(list(zip(*rows)), ["c0", "c1"]) for relation, rows in facts.items()}

    def ours():
        ctx = pecten.Context()
        ctx.add_program(f"{text}\nquery {output}")
        for relation, rows in facts.items():
            ctx.add_facts(relation, rows)
        ctx.run()
        return len(ctx.relation(output))

    def grounder():
        control = clingo.Control()
        control.add("base", [], atoms + rules)
        control.ground([("base", [])])
        return control

    def database():
        for relation, table in tables.items():
            connection.from_arrow(table).query("given", f"create or replace table {relation} as from given")
        return connection.sql(f"with recursive r(c0, c1) as ({query}) select count(*) from r").fetchall()[0][0]

    connection = duckdb.connect()
    (seconds, count), (grounding, control), (querying, rows) = map(best_of_three, (ours, grounder, database))
    if not count == rows == sum(1 for _ in control.symbolic_atoms.by_signature(output, 2)):
        raise SystemExit(f"{name}: the engines disagree")
    print(
        f"{name:18}{count:>11,} tuples: pecten {seconds * 1e3:.1f} ms, "
        f"clingo {grounding * 1e3:.0f} ms ({grounding / seconds:.1f}x), "
        f"DuckDB {querying * 1e3:.0f} ms ({querying / seconds:.1f}x)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times the large size")
    scale = parser.parse_args().scale
    print(f"clingo {clingo.__version__}, DuckDB {duckdb.__version__}")
    for name in PROGRAMS:
        compare(name, scale)
