"""Each built-in provenance whose tag is one number. Every semiring has kernels of its own."""

from functools import partial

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


def _names_by_semiring() -> list[list[str]]:
    names: dict[object, list[str]] = {}
    for provenance in map(provenance_named, PROVENANCES):
        if isinstance(provenance, NumberProvenance):
            names.setdefault(provenance.semiring, []).append(provenance.name)
    return list(names.values())


BY_NAME = {names[0]: Job(names[0], partial(_evaluate, names), (GRAPHS,)) for names in _names_by_semiring()}
JOBS = list(BY_NAME.values())
