"""The provenances that keep the k best proofs."""

from pecten.graph.arrange import restricted
from pecten.warming.engine import GRAPHS
from pecten.warming.jobs import Job
from pecten.warming.samples import derivation_graph, network, read_all, train


def _top_k() -> None:
    for name in ("topkproofs", "topbottomkclauses", "samplekproofs"):
        read_all(network(name))
        train(f"diff{name}")
    read_all(network("topkproofs", k=20))  # Too many proofs for inclusion and exclusion.
    graph = derivation_graph()
    restricted(graph, graph.roots[:1])  # Threads share out a large graph, but this machine may have one core.


TOP_K = Job("top-k proofs", _top_k, (GRAPHS,))
JOBS = [TOP_K]
