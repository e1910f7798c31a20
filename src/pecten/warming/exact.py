"""Exact inference, with evidence, worlds, explanations and what takes over past the budget."""

from pecten.context.context import ScallopContext
from pecten.warming import counting, proofs, semirings
from pecten.warming.engine import GRAPHS
from pecten.warming.jobs import Job
from pecten.warming.samples import ONE_WAY, TWO_WAY, network, read_all, train

PAIRS = 101


def _diagrams() -> None:
    read_all(network("exact"))
    read_all(network("exact", ONE_WAY))
    train("diffexact")
    ctx = network("exact")
    ctx.add_rule("{ red(x); blue(x) } = reached(x)")
    read_all(ctx)


def _hard_orders() -> None:
    """No order suits products of the same facts that pair them in several ways, so every one is tried."""
    ctx = ScallopContext("bounds")
    ctx.add_program(f"""
        type left(i32), right(i32)
        rel matched() = left(a), right((a * step + step) % {PAIRS}), step in 1..8
    """)
    for name in ("left", "right"):
        ctx.add_facts(name, [(0.1, (number,)) for number in range(PAIRS)])
    ctx.set_budget(1 << 20)
    read_all(ctx)


def _questions() -> None:
    for name in ("karpluby", "exact"):
        ctx = network(name)
        ctx.observe("reached(4)")
        ctx.run()
        ctx.relation("far")
    ctx.evidence_probability()
    for world in (ctx.most_probable_world(), *ctx.sample_worlds(2)):
        world.relation("far")
    for atom in ("far()", "reached(9)"):
        str(network("exact").explain(atom))
    for edges in (ONE_WAY, TWO_WAY):
        ctx = network("bounds", edges)
        ctx.set_budget(100)
        read_all(ctx)
    _hard_orders()


DIAGRAMS = Job("decision diagrams", _diagrams, (GRAPHS, counting.CIRCUITS))
_SHARED = (proofs.TOP_K, counting.ESTIMATES, semirings.BY_NAME["minmaxprob"])
JOBS = [DIAGRAMS, Job("evidence and bounds", _questions, (DIAGRAMS, *_SHARED))]
