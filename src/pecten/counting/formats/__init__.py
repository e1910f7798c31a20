"""Reading the field's files. A file's contents tell its format, whatever its name."""

import os
import re
from typing import TypeAlias

from pecten.counting.compiled import CompiledFormula
from pecten.counting.formats import bif, dimacs, nnf, saved, uai
from pecten.counting.formats.text import MOST_BYTES, source_of
from pecten.counting.formats.unsupported import refuse_other_formats
from pecten.counting.formula import Formula
from pecten.counting.network import Network
from pecten.counting.networks.compiled import CompiledNetwork
from pecten.errors import Diagnostic, data_error, warn
from pecten.runtime.archives import is_archive
from pecten.runtime.entry_points import entry_point
from pecten.runtime.files import FilePath, output_file, suffix_of
from pecten.runtime.reading import read_whole

PROJECTIONS = ("auto", "show", "ind", "none")
_FIRST_WORD = re.compile(r"^[^\S\n]*([^c#\s]\S*)", re.MULTILINE)

Loaded: TypeAlias = Formula | Network | CompiledFormula | CompiledNetwork


@entry_point
def load(path: FilePath, projection: str = "auto", variables: int | None = None) -> Loaded:
    """Read a formula (DIMACS), a network (BIF, UAI) or a circuit (c2d, d4, saved), plain or compressed.

    `projection` says which lines of a formula project it: `c p show` and `vp` ("show"), those and `c ind` ("ind"),
    or "none". By default `c ind` lines count unless the file has the others, or states a task without projection.
    `variables` is the number of variables of a d4 circuit, which does not state it.
    """
    if projection not in PROJECTIONS:
        raise data_error("bad-option", f"unknown projection {projection!r}", f"use one of {', '.join(PROJECTIONS)}")
    data = read_whole(path, MOST_BYTES)
    if is_archive(data):
        loaded: Loaded = saved.read_saved(str(path), data)
    else:
        source = source_of(path, data)
        refuse_other_formats(str(path), source.text)
        first = match[1] if (match := _FIRST_WORD.search(source.text)) else ""
        if first in ("o", "a", "t", "f"):
            loaded = nnf.read_d4(source, variables)
        elif first == "nnf":
            loaded = nnf.read_c2d(source)
        elif first.upper() in ("BAYES", "MARKOV"):
            loaded = uai.read_uai(source)
        elif first.startswith(("network", "variable", "probability", "//", "/*")):
            loaded = bif.read_bif(source)
        else:
            loaded = dimacs.read_dimacs(source, projection)
    if projection not in ("auto", "show") and not isinstance(loaded, Formula):
        raise data_error("bad-option", f"{path} is not a formula, so it has no projection to choose")
    if variables is not None and (isinstance(loaded, Network | CompiledNetwork) or loaded.variables != variables):
        raise data_error("bad-option", f"{path} states its own variables", "give their number only for a d4 circuit")
    return loaded
