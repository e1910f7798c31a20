"""What PyTorch and JAX layers add to a provenance's own kernels."""

import numpy as np

from pecten.nn.device.schedule import Schedule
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


def _levels() -> None:
    Schedule.of_graph(derivation_graph())


JOBS = [
    Job("tensors", _inputs, (GRAPHS,)),
    Job("levels for a GPU", _levels, (GRAPHS,)),
]
