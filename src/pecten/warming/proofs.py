"""The provenances that keep the k best proofs."""

import numpy as np

from pecten.graph.arrange import restricted
from pecten.provenance.proofs.linked.search import LinkedSearch
from pecten.provenance.proofs.set_search import Asked
from pecten.runtime.threads import NEVER_STOP
from pecten.warming.engine import GRAPHS
from pecten.warming.jobs import Job
from pecten.warming.samples import ONE_WAY, derivation_graph, network, read_all, train


def _top_k() -> None:
    for name in ("topkproofs", "topbottomkclauses", "samplekproofs"):
        read_all(network(name))
        train(f"diff{name}")
    read_all(network("topkproofs", k=20))  # Too many proofs for inclusion and exclusion.
    graph = derivation_graph()
    restricted(graph, graph.roots[:1])  # Threads share out a large graph, but this machine may have one core.


def _linked() -> None:
    """Only a large graph takes this way by itself."""
    ctx = network("topkproofs", ONE_WAY)
    ctx.run()
    graph, inputs = ctx.database.graph(ctx.database.nodes_of("reached"))
    shape = (1, len(graph.roots))
    asked = Asked(inputs.weights[None], range(1), 0, exports_all=False, gradient=True)
    LinkedSearch(graph, 1)(asked, np.empty(shape), np.empty(shape, np.bool_), NEVER_STOP)


TOP_K = Job("top-k proofs", _top_k, (GRAPHS,))
JOBS = [TOP_K, Job("linked proofs", _linked, (GRAPHS,))]
