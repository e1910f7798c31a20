"""What PyTorch and JAX layers add to a provenance's own kernels."""

import numpy as np

from pecten.context.context import ScallopContext
from pecten.nn.device.schedule import Schedule
from pecten.nn.shape_keys import shape_keys
from pecten.warming.engine import GRAPHS
from pecten.warming.jobs import Job
from pecten.warming.samples import TWO_WAY, derivation_graph, grounded


def _inputs() -> None:
    """A tensor is read where it lies: in either precision, and whole, transposed or sliced."""
    grounding, width = grounded("diffaddmultprob"), len(TWO_WAY)
    for precision in (np.float32, np.float64):
        wide = np.full((2, 2 * width), 0.5, precision)
        for batch in (wide[:, :width].copy(), np.asfortranarray(wide[:, :width]), wide[:, :width]):
            grounding.weights([batch])


def _fact_lists() -> None:
    ctx = ScallopContext("topkproofs")
    ctx.add_relation("parent", (str, str))
    ctx.add_facts("parent", [(0.5, ("ann", "bo")), (0.5, ("ann", "cy"))], [[0, 1]])
    knowledge = ctx.knowledge
    shape_keys(knowledge.blocks, np.array([[0], [2]]), ctx.provenance_with(None), knowledge.pool, 0, True)


def _levels() -> None:
    Schedule.of_graph(derivation_graph())


JOBS = [
    Job("tensors", _inputs, (GRAPHS,)),
    Job("fact lists", _fact_lists, (GRAPHS,)),
    Job("levels for a GPU", _levels, (GRAPHS,)),
]
