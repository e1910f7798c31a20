"""Reading a compiled formula or network from its archive: its format version, its circuit, and what the leaves mean."""

import json
from typing import Any

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.compiled import CompiledFormula
from pecten.counting.networks.compiled import CompiledNetwork
from pecten.counting.networks.states import StateSpace
from pecten.counting.saving import ARRAYS, NETWORK_VERSION
from pecten.counting.weights import MOST_VARIABLES, checked_weights
from pecten.runtime.archives import check_array, check_version, read_archive
from pecten.runtime.files import FilePath


def read_saved(path: FilePath, data: bytes) -> CompiledFormula | CompiledNetwork:
    """What `counting/saving.py` wrote, from the contents of its file."""
    with read_archive(path, data, "saved circuit", "compile and save it again") as archive:
        check_version(_scalar(archive, "pecten_circuit_version", "i"), NETWORK_VERSION)
        return _network(archive) if "states.json" in archive else _formula(archive)


def _scalar(archive: Any, name: str, kind: str) -> Any:
    check_array(name, archive[name], kind)
    return archive[name].item()


def _circuit(archive: Any, leaves: int) -> Circuit:
    """Kernels trust a circuit's indices, so each one is checked here."""
    for name in ARRAYS:
        check_array(name, archive[name], "i", None)
    starts, left, right, roots = (archive[name].astype(np.int32, casting="equiv") for name in ARRAYS)
    circuit, sizes = Circuit(leaves, starts, left, right, roots), np.diff(starts)
    if not (starts[:1].tolist() == [0] and starts[-1] == len(left) == len(right)):
        raise ValueError("its arrays do not fit together")
    if starts.min() < 0 or sizes.min(initial=0) < 0 or len(roots) != 1 or not 0 <= roots[0] < circuit.slots:
        raise ValueError("it has no root")
    parents = np.repeat(np.arange(FIRST_LEAF + circuit.leaves, circuit.slots), sizes)
    if ((np.minimum(left, right) < 0) | (np.maximum(left, right) >= parents)).any():
        raise ValueError("a child does not come before its parent")
    return circuit


def _formula(archive: Any) -> CompiledFormula:
    variables = _scalar(archive, "variables", "i")
    if not 0 <= variables <= MOST_VARIABLES:
        raise ValueError("its number of variables is out of range")
    circuit = _circuit(archive, 2 * variables)
    shown = archive["shown"] if _scalar(archive, "projected", "b") else None
    if shown is not None:
        check_array("shown", shown, "b", variables)
    words = _scalar(archive, "weights", "U").split()
    weights = checked_weights(dict(zip(map(int, words[::2]), words[1::2], strict=True)), variables)
    return CompiledFormula(circuit, weights if _scalar(archive, "weighted", "b") else None, shown)


def _network(archive: Any) -> CompiledNetwork:
    states = {str(name): list(map(str, own)) for name, own in dict(json.loads(archive["states.json"])).items()}
    space, parameters, likelihoods = StateSpace(states), archive["parameters"], archive["likelihoods"]
    check_array("parameters", parameters, "f", None)
    check_array("likelihoods", likelihoods, "f", space.rows)
    if min(parameters.min(), likelihoods.min()) < 0:
        raise ValueError("it has a negative weight")
    circuit = _circuit(archive, space.rows + len(parameters))
    weights = parameters.astype(np.float64), likelihoods.astype(np.float64)
    return CompiledNetwork(space, circuit, *weights, bounded=_scalar(archive, "bounded", "b"))
