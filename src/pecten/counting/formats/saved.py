"""A compiled formula, whole, as a NumPy archive: its format version, circuit, weights and projection."""

from typing import Any

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.compiled import CompiledFormula
from pecten.counting.weights import MOST_VARIABLES, checked_weights
from pecten.runtime.archives import check_array, check_version, read_archive, write_archive
from pecten.runtime.files import FilePath

VERSION = 1
ARRAYS = ("starts", "left", "right", "roots")


def write_saved(compiled: CompiledFormula, path: FilePath) -> None:
    """Write all that `read_saved` needs to give the same compiled formula back."""
    members: dict[str, Any] = {
        "pecten_circuit_version": VERSION,
        "variables": compiled.variables,
        **{name: getattr(compiled.circuit, name) for name in ARRAYS},
        "weighted": compiled.weights is not None,
        "weights": " ".join(f"{literal} {weight}" for literal, weight in (compiled.weights or {}).items()),
        "projected": compiled.shown is not None,
        "shown": np.ones(0, np.bool_) if compiled.shown is None else compiled.shown,
    }
    write_archive(path, members, deflate=False)


def read_saved(path: FilePath, data: bytes) -> CompiledFormula:
    """The compiled formula in the contents of a file that `write_saved` wrote."""
    with read_archive(path, data, "saved circuit", "compile and save the formula again") as archive:
        check_version(_scalar(archive, "pecten_circuit_version", "i"), VERSION)
        return _checked(archive)


def _scalar(archive: Any, name: str, kind: str) -> Any:
    check_array(name, archive[name], kind)
    return archive[name].item()


def _checked(archive: Any) -> CompiledFormula:
    """Kernels trust a circuit's indices, so each one is checked here."""
    variables = _scalar(archive, "variables", "i")
    for name in ARRAYS:
        check_array(name, archive[name], "i", None)
    starts, left, right, roots = (archive[name].astype(np.int32, casting="equiv") for name in ARRAYS)
    circuit, sizes = Circuit(2 * variables, starts, left, right, roots), np.diff(starts)
    shown = archive["shown"] if _scalar(archive, "projected", "b") else None
    if shown is not None:
        check_array("shown", shown, "b", variables)
    if not (0 <= variables <= MOST_VARIABLES and starts[:1].tolist() == [0] and starts[-1] == len(left) == len(right)):
        raise ValueError("its arrays do not fit together")
    if starts.min() < 0 or sizes.min(initial=0) < 0 or len(roots) != 1 or not 0 <= roots[0] < circuit.slots:
        raise ValueError("it has no root")
    parents = np.repeat(np.arange(FIRST_LEAF + circuit.leaves, circuit.slots), sizes)
    if ((np.minimum(left, right) < 0) | (np.maximum(left, right) >= parents)).any():
        raise ValueError("a child does not come before its parent")
    words = _scalar(archive, "weights", "U").split()
    weights = checked_weights(dict(zip(map(int, words[::2]), words[1::2], strict=True)), variables)
    return CompiledFormula(circuit, weights if _scalar(archive, "weighted", "b") else None, shown)
