"""Each built-in provenance whose tag is one number. Every semiring has kernels of its own."""

from functools import partial

import numpy as np

from pecten.provenance.arrays import pulled
from pecten.provenance.registry import PROVENANCES, provenance_named
from pecten.provenance.semiring.semiring import NumberProvenance
from pecten.warming.engine import GRAPHS
from pecten.warming.jobs import Job
from pecten.warming.samples import network, read_all, train


def _evaluate(names: list[str]) -> None:
    for name in names:
        if provenance_named(name).differentiable:
            train(name)
        else:
            read_all(network(name))
    if provenance_named(names[0]).best_first:  # type: ignore[attr-defined]
        _best_first(names[0])


def _best_first(name: str) -> None:
    """Only a large recursion takes this way by itself."""
    ctx = network(name)
    ctx.run()
    roots = ctx.database.nodes_of("reached")
    prepared = ctx.database.provenance.prepare_recording(ctx.database.recording, roots)
    assert prepared is not None
    evaluator, inputs = prepared
    for weights in (inputs.weights, 1e-300 * inputs.weights):  # The second needs logarithms, where there are any.
        pulled(evaluator(weights[None], gradient=True, log=True), np.ones((1, len(roots))))


def _names_by_semiring() -> list[list[str]]:
    names: dict[object, list[str]] = {}
    for provenance in map(provenance_named, PROVENANCES):
        if isinstance(provenance, NumberProvenance):
            names.setdefault(provenance.semiring, []).append(provenance.name)
    return list(names.values())


BY_NAME = {names[0]: Job(names[0], partial(_evaluate, names), (GRAPHS,)) for names in _names_by_semiring()}
JOBS = list(BY_NAME.values())
