"""A compiled formula, whole, as a NumPy archive: its format version, circuit, weights and projection."""

from typing import Any, BinaryIO

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.compiled import CompiledFormula
from pecten.counting.weights import MOST_VARIABLES, checked_weights
from pecten.errors import data_error
from pecten.runtime.reading import array_in, check_array, unzipped

VERSION = 1
ARRAYS = ("starts", "left", "right", "roots")


def write_saved(compiled: CompiledFormula, file: BinaryIO) -> None:
    fields: dict[str, Any] = {name: getattr(compiled.circuit, name) for name in ARRAYS}
    fields |= {"weighted": compiled.weights is not None, "projected": compiled.shown is not None}
    fields["weights"] = " ".join(f"{literal} {weight}" for literal, weight in (compiled.weights or {}).items())
    fields["shown"] = np.ones(0, np.bool_) if compiled.shown is None else compiled.shown
    np.savez(file, pecten_circuit_version=VERSION, variables=compiled.variables, **fields)


def read_saved(name: str, data: bytes) -> CompiledFormula:
    try:
        archive = {member.removesuffix(".npy"): array_in(content) for member, content in unzipped(name, data).items()}
        version = _scalar(archive, "pecten_circuit_version", "i")
        if version <= VERSION:
            return _checked(archive)
    except (KeyError, ValueError, TypeError) as error:
        message = f"{name} is damaged, or is an archive that holds no saved circuit ({error})"
        raise data_error("damaged-file", message, "compile and save the formula again") from error
    message = f"{name} is a circuit of format version {version}, and this pecten reads version {VERSION}"
    raise data_error("newer-format", message, "upgrade pecten, or compile and save the formula again")


def _scalar(archive: Any, name: str, kind: str) -> Any:
    check_array(name, archive[name], kind)
    return archive[name].item()


def _checked(archive: Any) -> CompiledFormula:
    """Kernels trust a circuit's indices, so each one is checked here."""
    variables = _scalar(archive, "variables", "i")
    starts, left, right, roots = (archive[name].astype(np.int32, casting="equiv").ravel() for name in ARRAYS)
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
