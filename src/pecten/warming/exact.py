"""Exact inference, with evidence, worlds, explanations and what takes over past the budget."""

import numpy as np

from pecten.context.context import ScallopContext
from pecten.counting.graphs.elimination import Elimination
from pecten.counting.graphs.problem import Problem
from pecten.counting.graphs.search import search
from pecten.counting.graphs.sweep import sweep
from pecten.graph.independence import group_ranks
from pecten.runtime.threads import NEVER_STOP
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


def _chain(provenance: str, steps: int) -> ScallopContext:
    """A hidden Markov model whose every step is observed."""
    ctx = ScallopContext(provenance)
    ctx.add_program(f"""
        rel at(0, 0)
        rel {{ 0.5::at(t + 1, a); 0.5::at(t + 1, (a + 1) % 4) }} = at(t, a), t < {steps}
        rel 0.5::sign(t) = at(t, a), a < 3
    """)
    for step in range(steps):
        ctx.observe(f"sign({step})")
    return ctx


def _compilers() -> None:
    """Structure with factoring, then the sweep, elimination and the search."""
    ctx = ScallopContext("exact")
    ctx.add_program("""
        rel 0.5::owner(a) = a in 0..3
        rel 0.5::item(a, b) = a in 0..3, b in 0..3
        rel 0.5::part(b, c) = b in 0..3, c in 0..3
        rel owns() = item(a, _), owner(a)
    """)
    read_all(ctx)
    ctx = _chain("exact", 3)
    ctx.run()
    graph = ctx.database.graph(np.append(ctx.database.nodes_of("at")[-2:], ctx.database.observed_nodes()[0][-1]))[0]
    problem = Problem.of(graph, None, through_tuples=True)
    sweep(problem, group_ranks(problem.terms, len(graph.groups))[0], 1 << 20, NEVER_STOP)
    elimination = Elimination(graph, None, 1.0)
    search(elimination.problem, 1 << 20)
    read_all(_chain("exact", 100))


def _estimates() -> None:
    ctx = network("estimate")
    ctx.set_budget(0)
    read_all(ctx)
    assert len(ctx.relation("far").intervals)
    train("diffestimate", budget=0)
    ctx = _chain("estimate", 100)
    ctx.set_budget(0)
    ctx.add_rule("twice() = at(t, 1), at(t + 2, 1)")
    ctx.run()
    ctx.relation("twice")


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
COMPILERS = Job("the compilers of graphs", _compilers, (DIAGRAMS, *counting.JOBS))
QUESTIONS = Job("evidence and bounds", _questions, (COMPILERS, *_SHARED))
JOBS = [DIAGRAMS, COMPILERS, QUESTIONS, Job("sampling worlds", _estimates, (QUESTIONS,))]
