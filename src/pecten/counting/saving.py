"""Writing circuits: whole, as a NumPy archive, or in c2d's format if the name ends in `.nnf`."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, TRUE, Circuit
from pecten.counting.weights import Weights, literals_of
from pecten.errors import Diagnostic, data_error, warn
from pecten.runtime.archives import write_archive
from pecten.runtime.files import FilePath, output_file, suffix_of
from pecten.runtime.jit import Array

FORMULA_VERSION, NETWORK_VERSION = 1, 2  # The versions of the format that first held each.
ARRAYS = ("starts", "left", "right", "roots")


def save_formula(path: FilePath, circuit: Circuit, weights: Weights | None, shown: Array | None) -> None:
    """Write the parts of a `CompiledFormula`."""
    if suffix_of(path) == ".nnf":
        if weights:
            message = f"c2d's format has no weights, so {path} holds only the circuit"
            warn(Diagnostic("weights-left-out", message, None, "a name that does not end in `.nnf` keeps them"))
        with output_file(path) as file:
            _write_c2d(circuit, shown, file)
        return
    members = {
        "pecten_circuit_version": FORMULA_VERSION,
        "variables": circuit.leaves // 2,
        "weighted": weights is not None,
        "weights": " ".join(f"{literal} {weight}" for literal, weight in (weights or {}).items()),
        "projected": shown is not None,
        "shown": np.ones(0, np.bool_) if shown is None else shown,
    }
    _write_whole(path, circuit, members)


def save_network(
    path: FilePath,
    circuit: Circuit,
    states: Mapping[str, Sequence[str]],
    parameters: Array,
    likelihoods: Array,
    bounded: bool,
) -> None:
    """Write the parts of a `CompiledNetwork`."""
    if suffix_of(path) == ".nnf":
        message = f"c2d's format has no place for a network's states and tables, so it cannot go to {path}"
        raise data_error("bad-option", message, "use a name that does not end in `.nnf`")
    members = {
        "pecten_circuit_version": NETWORK_VERSION,
        "states.json": json.dumps(states).encode(),
        "parameters": parameters,
        "likelihoods": likelihoods,
        "bounded": bounded,
    }
    _write_whole(path, circuit, members)


def _write_whole(path: FilePath, circuit: Circuit, members: dict[str, Any]) -> None:
    write_archive(path, members | {name: getattr(circuit, name) for name in ARRAYS}, deflate=False)


def _write_c2d(circuit: Circuit, shown: Array | None, file: BinaryIO) -> None:
    """The format has no weights. It has no projection either, so a hidden variable is written as false."""
    circuit = circuit.with_roots(circuit.roots)
    lines = ["O 0 0", "A 0", *(f"L {literal}" for literal in literals_of(np.arange(circuit.leaves)).tolist())]
    line_of, edges = list(range(len(lines))), 0
    left, right = circuit.left.tolist(), circuit.right.tolist()

    def add(kind: str, children: list[int]) -> int:
        nonlocal edges
        edges += len(children)
        lines.append(" ".join(map(str, [kind, len(children), *children])))
        return len(lines) - 1

    for begin, end in pairwise(circuit.starts.tolist()):
        products = [[line_of[slot] for slot in (left[e], right[e]) if slot != TRUE] for e in range(begin, end)]
        terms = [factors[0] if len(factors) == 1 else add("A", factors) for factors in products]
        decides = len(terms) == 2 and left[begin] ^ 1 == left[begin + 1] < FIRST_LEAF + circuit.leaves
        line_of.append(terms[0] if len(terms) == 1 else add(f"O {left[begin] // 2 if decides else 0}", terms))
    hidden = [] if shown is None else (FIRST_LEAF + 2 * np.flatnonzero(~shown) + 1).tolist()
    add("A", [line_of[circuit.roots[0]], *hidden])
    file.write("\n".join([f"nnf {len(lines)} {edges} {circuit.leaves // 2}", *lines, ""]).encode())
