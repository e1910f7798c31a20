"""Model counting: circuits, formulas and Bayesian networks."""

import tempfile
from pathlib import Path

import numpy as np

from pecten import counting
from pecten.warming.jobs import Job

_WEIGHTED_CNF = "c t wmc\np cnf 3 2\nc p weight 1 0.25 0\n1 2 0\n-1 3 0\n"
_CIRCUIT = "nnf 3 2 2\nL 1\nL -2\nA 2 0 1\n"
_TERMS = [[1, 2], [-1, 3], [2, -3, 4]]


def _loaded(text: str) -> object:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sample").write_text(text)
        return counting.load(Path(folder, "sample"))


def _ask(circuit: "counting.CompiledFormula") -> None:
    circuit.count()
    circuit.condition([1]).count()
    circuit.marginals()
    circuit.best()
    circuit.sample(2, seed=0)
    for samples in (1, 2):
        weights = np.full((samples, circuit.variables), 0.5)
        circuit.counts(weights)
        circuit.counts(weights, log=True)
        circuit.gradient(weights)


def _circuits() -> None:
    circuit = _loaded(_CIRCUIT)
    assert isinstance(circuit, counting.CompiledFormula)
    _ask(circuit)


def _estimates() -> None:
    counting.Formula.dnf(_TERMS, weights={1: 0.25}).approximate(seed=0)


def _random_clauses(variables: int, clauses: int) -> list[list[int]]:
    random = np.random.default_rng(0)
    return (random.integers(1, variables + 1, (clauses, 3)) * random.choice((-1, 1), (clauses, 3))).tolist()


def _formulas() -> None:
    weighted = _loaded(_WEIGHTED_CNF)
    assert isinstance(weighted, counting.Formula)
    weighted.count()
    _ask(weighted.compile())
    counting.Formula.dnf(_TERMS).count()
    counting.Formula.cnf(_TERMS, show=[1, 2]).count()
    counting.Formula.cnf(_random_clauses(50, 110)).count()  # Its search outgrows the first cache.
    counting.Formula.cnf(_random_clauses(40, 60)).count()  # Tables prove quicker than its search.


def _networks() -> None:
    network = _loaded("BAYES 2 2 2 2 1 0 2 0 1 2 0.25 0.75 4 1 0 0.5 0.5")
    assert isinstance(network, counting.Network)
    evidence = {"1": "0"}
    network.count(evidence)
    network.posteriors(evidence)
    network.most_probable(evidence)
    network.compile().query([evidence, evidence])


CIRCUITS = Job("circuits", _circuits)
ESTIMATES = Job("estimates", _estimates)
FORMULAS = Job("formulas", _formulas, (CIRCUITS, ESTIMATES))
JOBS = [CIRCUITS, ESTIMATES, FORMULAS, Job("networks", _networks, (FORMULAS,))]
