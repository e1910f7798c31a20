"""The engine's paths for large inputs, on small ones."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numba

from pecten.compiler.rewriting import demand
from pecten.engine import database, workers
from pecten.engine.plan import assembler, planner
from pecten.engine.storage import index, ordering
from pecten.provenance.proofs.linked import search as linked
from pecten.runtime import threads
from pecten.runtime.structures import growth
from pecten.values import bulk, texts

LOWERED = [
    (numba.config, "NUMBA_NUM_THREADS", 3),
    (database, "LARGE_RECURSION", 0),
    (database, "RECURSIVE_SHARE", 0),
    (linked, "LEAST_FOR_ONE", 0),
    (linked, "LEAST_ON_CYCLES", 0),
    (growth, "WORTH_MAPPING", 0),
    (assembler, "CHUNK", 16),
    (workers, "WORTH_SHARING", 0),
    (planner, "LEAST_TO_INTERSECT", (0, 0)),
    (planner, "LEAST_TO_ORDER", 0),
    (ordering, "SORTING_COST", 0),
    (index, "ROOMY_BITS", 7),
    (threads, "ROWS_A_PART", 4),
    (threads, "MOST_ROWS_A_PART", 64),
    (bulk, "MANY", 1),
    (texts, "MANY", 2),
]


@contextmanager
def as_if_large():
    """Threads share every join and index, cycles are intersected, and rows go through the bulk kernels."""
    with ExitStack() as stack:
        for setting in LOWERED:
            stack.enter_context(patch.object(*setting))
        yield


@contextmanager
def as_if_demand_paid():
    """Each relation that can be derived on demand is."""
    with patch.multiple(demand, LEAST_GAIN=0, LEAST_SCALE=0, LEAST_FACTS=0):
        yield
