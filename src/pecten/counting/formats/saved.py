"""A compiled formula, whole, as a NumPy archive: its format version, circuit, weights and projection."""

import io
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, Circuit
from pecten.counting.compiled import CompiledFormula
from pecten.counting.weights import MOST_VARIABLES, checked_weights
from pecten.errors import DataError, data_error

VERSION = 1
MAGIC = b"PK\x03\x04"
ARRAYS = ("starts", "left", "right", "roots")


def write_saved(compiled: CompiledFormula, file: BinaryIO) -> None:
    fields: dict[str, Any] = {name: getattr(compiled.circuit, name) for name in ARRAYS}
    fields |= {"weighted": compiled.weights is not None, "projected": compiled.shown is not None}
    fields["weights"] = " ".join(f"{literal} {weight}" for literal, weight in (compiled.weights or {}).items())
    fields["shown"] = np.ones(0, np.bool_) if compiled.shown is None else compiled.shown
    np.savez(file, pecten_circuit_version=VERSION, variables=compiled.variables, **fields)


def read_saved(name: str, data: bytes) -> CompiledFormula:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            version = int(archive["pecten_circuit_version"])
            if version == VERSION:
                return _checked(archive)
    except (
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ValueError,
        TypeError,
        EOFError,
        RuntimeError,
        DataError,
    ) as error:
        message = f"{name} is damaged, or is an archive that holds no saved circuit ({error})"
        raise data_error("damaged-file", message, "compile and save the formula again") from error
    message = f"{name} is a circuit of format version {version}, and this pecten reads version {VERSION}"
    raise data_error("newer-format", message, "upgrade pecten, or compile and save the formula again")


def _checked(archive: Any) -> CompiledFormula:
    """Kernels trust a circuit's indices, so each one is checked here."""
    variables = int(archive["variables"])
    starts, left, right, roots = (archive[name].astype(np.int32, casting="equiv").ravel() for name in ARRAYS)
    circuit, sizes = Circuit(2 * variables, starts, left, right, roots), np.diff(starts)
    shown = archive["shown"].astype(np.bool_).reshape(variables) if archive["projected"] else None
    if not (0 <= variables <= MOST_VARIABLES and starts[:1].tolist() == [0] and starts[-1] == len(left) == len(right)):
        raise ValueError("its arrays do not fit together")
    if starts.min() < 0 or len(roots) != 1 or not 0 <= roots[0] < circuit.slots:
        raise ValueError("it has no root")
    parents = np.repeat(np.arange(FIRST_LEAF + circuit.leaves, circuit.slots), sizes)
    if ((np.minimum(left, right) < 0) | (np.maximum(left, right) >= parents)).any():
        raise ValueError("a child does not come before its parent")
    words = str(archive["weights"]).split()
    weights = checked_weights(dict(zip(map(int, words[::2]), words[1::2], strict=True)), variables)
    return CompiledFormula(circuit, weights if archive["weighted"] else None, shown)
