"""Sends small programs to the compilers that only large ones would reach."""

import contextlib
from unittest import mock

import numpy as np

from pecten.counting.graphs.choice import _CompilerChoice
from pecten.provenance.exact.compilation import _Compilation

BUDGET = 10**7
RUNGS = {
    "sweep": lambda choice, budget: choice._by_sweep(budget, is_short=True),
    "elimination": lambda choice, budget: choice._elimination.entries < budget and choice._by_elimination(),
    "search": lambda choice, budget: choice._by_search(max(budget, BUDGET)),
    "diagrams": lambda choice, budget: choice._by_diagrams(budget),
}


@contextlib.contextmanager
def only(rung, budget=BUDGET, falls_back=True):
    """Every part without a cycle goes to one compiler first. Yields a list of whether it finished each."""
    finished, usual = [], _CompilerChoice._try_all

    def try_all(choice):
        RUNGS[rung](choice, budget)
        finished.append(choice._best.finished.all())
        if falls_back and not finished[-1]:
            usual(choice)

    by_structure = _Compilation._by_structure

    def constants_by_structure(compilation, _):
        with mock.patch("pecten.provenance.exact.compilation.Structure.solves", lambda _, nodes: np.less(nodes, 2)):
            by_structure(compilation, None)

    with (
        mock.patch.object(_CompilerChoice, "_try_all", try_all),
        mock.patch.object(_Compilation, "_by_structure", constants_by_structure),
        mock.patch.object(_Compilation, "_by_small_diagrams"),
    ):
        yield finished
