"""Weighted model counting: formulas and Bayesian networks to circuits, and circuits to counts.

>>> Formula.cnf([[1, 2], [-1, 3]]).count()
Count(4)
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pecten.counting.compiled import CompiledFormula
    from pecten.counting.formats import load
    from pecten.counting.formats.uai import load_evidence
    from pecten.counting.formula import Formula
    from pecten.counting.network import Network
    from pecten.counting.networks.compiled import Answers, CompiledNetwork
    from pecten.counting.result import Count, Estimate

# Exact inference imports only the circuit format, so the rest loads on first use.
_MODULES = {
    "Answers": "networks.compiled",
    "CompiledFormula": "compiled",
    "CompiledNetwork": "networks.compiled",
    "Count": "result",
    "Estimate": "result",
    "Formula": "formula",
    "Network": "network",
    "load": "formats",
    "load_evidence": "formats.uai",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
