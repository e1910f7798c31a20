"""The programs that the jobs for several provenances share."""

import numpy as np

from pecten.batch.grounded import Grounded
from pecten.batch.grounder import Counts, Grounder
from pecten.batch.inputs import read_batch
from pecten.batch.outputs import Output
from pecten.context.context import ScallopContext
from pecten.graph.graph import Graph

REACHABILITY = """
    type edge(i32, i32)
    rel reached(0)
    rel reached(b) = reached(a), edge(a, b)
    rel cut_off(b) = edge(_, b), not reached(b)
    rel far() = reached(8)
"""
# A grid of three by three, with edges in both directions, and with those that lead away from the first corner.
ONE_WAY = [(a, a + 1) for a in range(9) if a % 3 < 2] + [(a, a + 3) for a in range(6)]
TWO_WAY = ONE_WAY + [(b, a) for a, b in ONE_WAY]


def network(provenance: str, edges: list[tuple[int, int]] = TWO_WAY, k: int = 3) -> ScallopContext:
    ctx = ScallopContext(provenance, k=k)
    ctx.add_program(REACHABILITY)
    ctx.add_facts("edge", [(0.5, edge) for edge in edges])
    return ctx


def read_all(ctx: ScallopContext) -> None:
    ctx.run()
    for name in ctx.relations():
        list(ctx.relation(name).tuples())


def derivation_graph() -> Graph:
    ctx = network("minmaxprob")
    ctx.run()
    return ctx.database.graph(ctx.database.nodes_of("reached"))[0]


def grounded(provenance: str, budget: int | None = None) -> Grounded:
    """What a PyTorch or JAX layer keeps, which needs neither."""
    ctx = ScallopContext(provenance)
    ctx.add_program(REACHABILITY)
    ctx.set_budget(budget)
    ctx.set_input_mapping("edge", TWO_WAY)
    batch = read_batch(ctx.knowledge, {"edge": np.zeros((1, len(TWO_WAY)))}, None, np.ndarray)
    grounder = Grounder(ctx.knowledge, ctx.provenance_with(None), batch, [Output("reached", None)], Counts())
    assert grounder.kept_graph is not None
    return grounder.kept_graph


def train(provenance: str, budget: int | None = None) -> None:
    """A layer's two passes: for one sample and for several, and in logarithms, where the products underflow."""
    grounding = grounded(provenance, budget)
    for samples in (1, 2):
        for weight, log in ((0.5, False), (1e-200, grounding.provenance.probabilistic)):
            weights = grounding.weights([np.full((samples, len(TWO_WAY)), weight)])
            evaluation = grounding.evaluate(weights, True, log)
            assert evaluation.backward is not None
            evaluation.backward(np.ones(evaluation.values.shape))
