"""Programs without tags, and the derivation graph that every provenance reads."""

from pecten.context.context import ScallopContext
from pecten.engine.vm.bytecode import KERNEL_COUNT
from pecten.engine.vm.linking import linked_state
from pecten.runtime.threads import ROWS_A_PART
from pecten.warming.jobs import Job
from pecten.warming.samples import REACHABILITY, TWO_WAY, read_all


def _joins() -> None:
    linked_state(frozenset(range(KERNEL_COUNT)))
    ctx = ScallopContext()
    ctx.add_program(REACHABILITY)
    ctx.add_facts("edge", TWO_WAY)
    ctx.add_rule("label(n) = n in 0..5000, edge(_, n % 9)")  # Its table grows.
    ctx.add_rule("within(m, n) = label(m), label(n), m < n, n < m + 3")  # It sorts an index.
    ctx.add_program('rel name = {"a", "b"}')
    read_all(ctx)


def _large_tables() -> None:
    """Enough rows for the kernels that read, index, sort and write them in bulk, and then an update."""
    ctx = ScallopContext()
    ctx.add_program("""
        type person(i32, String), knows(i32, i32)
        rel greeting(a, $format("{} and {}", x, y)) = knows(a, b), person(a, x), person(b, y)
        rel name(x) = person(_, x)
    """)
    people = range(2 * ROWS_A_PART)
    ctx.add_facts("person", [(number, f"person {number}") for number in people])
    ctx.add_facts("knows", [(number, number // 2) for number in people])
    read_all(ctx)
    ctx.relation("name").to_arrow()
    ctx.add_facts("person", [(0, "newcomer")])
    ctx.run()


def _graphs() -> None:
    ctx = ScallopContext("natural")
    ctx.add_program(REACHABILITY)
    ctx.add_facts("edge", [(1, edge) for edge in TWO_WAY])
    read_all(ctx)


JOINS = Job("joins", _joins)
GRAPHS = Job("derivation graphs", _graphs, (JOINS,))
JOBS = [JOINS, GRAPHS, Job("large tables", _large_tables, (JOINS,))]
