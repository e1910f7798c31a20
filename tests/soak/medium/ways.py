"""The ways through exact inference. Each leaves out some of what the others rely on."""

import contextlib
from typing import NamedTuple
from unittest import mock

import numpy as np

from pecten.counting.graphs import parts
from pecten.counting.graphs.choice import Outcome
from tests.exact import rungs

BUDGET = 1_000_000
AS_IF_LARGE = {
    "pecten.batch.grounder.FEW_COPIES": 0,
    "pecten.engine.plan.planner.WORTH_A_SEARCH": 0,
    "pecten.provenance.exact.compilation.LARGE_GRAPH": 0,
}


class Way(NamedTuple):
    rung: str | None = None
    proves: bool = True  # Whether it may factor, find modules and, without a rung, use the structure.
    answer_by_answer: bool = False
    as_if_large: bool = False

    @classmethod
    def random(cls, random, rung):
        proves = rung is None or random.random() < 0.5
        return cls(rung, proves, random.random() < 0.15, random.random() < 0.5)

    @contextlib.contextmanager
    def taken(self):
        """Yields a list of whether the rung finished each part."""
        with contextlib.ExitStack() as stack:
            for name, value in AS_IF_LARGE.items() if self.as_if_large else ():
                stack.enter_context(mock.patch(name, value))
            if not self.proves:
                stack.enter_context(_without_proofs())
            if self.answer_by_answer:
                stack.enter_context(_answer_by_answer())
            yield stack.enter_context(rungs.only(self.rung, BUDGET, falls_back=False)) if self.rung else []


# Decision diagrams alone, which need no proof. With a budget of 0, that leaves the plain sampler.
PLAINEST = Way("diagrams", proves=False)


@contextlib.contextmanager
def _without_proofs():
    def no_modules(graph, eligible):
        return np.empty(0, np.int64)

    with (
        mock.patch("pecten.provenance.exact.compilation._factored", lambda structure: structure.graph),
        mock.patch("pecten.counting.graphs.parts.find_modules", no_modules),
        mock.patch("pecten.provenance.estimate.samples.find_modules", no_modules),
    ):
        yield


def _answer_by_answer():
    """A few answers fail together, as they do where only each alone is within the budget."""
    usual = parts.compile_part

    def compile_part(graph, complete, allowed):
        if 2 < len(graph.roots) < 30 and not graph.is_cyclic:
            return Outcome(None, np.zeros(len(graph.roots) - 1, bool), 0)
        return usual(graph, complete, allowed)

    return mock.patch.object(parts, "compile_part", compile_part)
