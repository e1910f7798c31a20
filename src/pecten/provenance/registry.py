"""The provenances by name. This is the only place that knows their names."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pecten.errors import data_error, suggest
from pecten.provenance.base import Factoring, Provenance, Tracking
from pecten.provenance.estimate.karp_luby import KarpLuby
from pecten.provenance.exact.compilation import CircuitCache
from pecten.provenance.exact.ladder import Beyond, Exact
from pecten.provenance.objects import symbolic
from pecten.provenance.objects.algebra import Algebra, ObjectProvenance, ScallopProvenance
from pecten.provenance.proofs.top_k import EVERY_PROOF, TopK
from pecten.provenance.semiring.semiring import Semiring

DEFAULT_K = 3
DEFAULT_PROBABILISTIC = "auto"
DEFAULT_DIFFERENTIABLE = "diffauto"
DEFAULT_WITH_K = "difftopkproofs"  # For a layer that is given a `k` and no provenance.


def _complement(a: Any) -> Any:
    return 1 - a


def _nand(a: Any, b: Any) -> Any:
    return a + b * (1 - a)


def _log_add(a: Any, b: Any) -> Any:
    return a if b == -math.inf else b if a == -math.inf else max(a, b) + np.log1p(np.exp(-abs(a - b)))


def _log_complement(a: Any) -> Any:
    return np.log(-np.expm1(a)) if a < 0 else -math.inf


def _multiplying(add: Callable[..., Any], log_add: Callable[..., Any], **options: Any) -> Semiring:
    in_logs = Semiring(-math.inf, 0, log_add, operator.add, _log_complement, ceiling=0, probabilistic=False)
    return Semiring(0, 1, add, operator.mul, _complement, ceiling=1, in_logs=in_logs, **options)


MIN_MAX = Semiring(0, 1, max, min, _complement)
ADD_MULT = _multiplying(operator.add, _log_add)
MAX_MULT = _multiplying(max, max)
NAND_MULT = _multiplying(_nand, lambda a, b: _log_add(a, b + _log_complement(a)), distributive=False)
NAND_MIN = Semiring(0, 1, _nand, min, _complement, distributive=False)
TROPICAL = Semiring(math.inf, 0, min, operator.add, probabilistic=False)
BOOLEAN = replace(MIN_MAX, probabilistic=False)


def _number(semiring: Semiring, **options: Any) -> Callable[[str, int], Provenance]:
    return lambda name, k: semiring.provenance(name, name.startswith("diff"), **options)


def _proofs(name: str, k: int, **options: Any) -> TopK:
    return TopK(
        name,
        Tracking.UNCERTAIN,
        Factoring.INDEPENDENT,
        probabilistic=True,
        differentiable=name.startswith("diff"),
        exclusive=True,
        takes_tags=True,
        gives_tags=True,
        k=k,
        **options,
    )


_OF_WORLDS: dict[str, Any] = {
    "tracking": Tracking.UNCERTAIN,
    **dict.fromkeys(("probabilistic", "exclusive", "takes_tags", "gives_tags", "takes_evidence", "draws"), True),
    "shares_work": False,
}


def _exact(name: str, k: int, beyond: Beyond, usual_budget: int, **options: Any) -> Exact:
    proofs, differentiable = _proofs(DEFAULT_WITH_K, k), name.startswith("diff")
    settings = {**_OF_WORLDS, "differentiable": differentiable, "usual_budget": usual_budget, **options}
    settings["shares_work"] = beyond is not Beyond.BOUNDS
    return Exact(
        name,
        gives_intervals=True,
        proves_independence=True,
        independent=NAND_MULT.provenance(name, discards=False),
        beyond=beyond,
        proofs=proofs,
        cache=CircuitCache() if differentiable else None,
        **settings,
    )


def _symbolic(algebra: Algebra, **options: Any) -> Callable[[str, int], Provenance]:
    settings = {"tracking": Tracking.FACTS, "gives_tags": True, "one": None, **options}
    return lambda name, k: ObjectProvenance(name, algebra=algebra, **settings)


def _cost(value: float) -> float:
    return int(value) if value.is_integer() else value


_COUNTING = {"idempotent": False, "counts": True}
_WITH_GRADIENTS: dict[str, Callable[[str, int], Provenance]] = {
    "addmultprob": _number(ADD_MULT),
    "maxmultprob": _number(MAX_MULT, best_first=True),
    "nandmultprob": _number(NAND_MULT),
    "nandminprob": _number(NAND_MIN),
    "topkproofs": _proofs,
    "topbottomkclauses": partial(_proofs, clauses=True),
    "samplekproofs": partial(_proofs, seed=1234, draws=True),
}
PROVENANCES: dict[str, Callable[[str, int], Provenance]] = {
    "unit": lambda name, k: Provenance(name),
    "bool": _number(BOOLEAN, read=lambda tags: (tags != 0).astype(np.float64), show=bool),
    "natural": _symbolic(symbolic.Natural(), tracking=Tracking.DERIVATIONS, takes_tags=True, one=1.0, **_COUNTING),
    "proofs": _symbolic(symbolic.Proofs(), gives_tags=False, exclusive=True),
    "lineage": _symbolic(symbolic.Lineage()),
    "why": _symbolic(symbolic.Why()),
    "how": _symbolic(symbolic.How(), **_COUNTING),
    "tropical": _number(TROPICAL, best_first=True, show=_cost),
    "difftropical": _number(TROPICAL, best_first=True, weigh=lambda costs: np.exp(-costs)),
    "realtropical": _number(TROPICAL, best_first=True, weigh=lambda costs: np.exp(-costs)),
    "realtropicalproofs": _symbolic(symbolic.CheapestProof(), tracking=Tracking.UNCERTAIN, takes_tags=True),
    "probproofs": lambda name, k: _proofs(name, EVERY_PROOF),
    "exact": partial(_exact, beyond=Beyond.ERROR, usual_budget=100_000_000),
    "diffexact": partial(_exact, beyond=Beyond.ERROR, usual_budget=100_000_000),
    "auto": partial(_exact, beyond=Beyond.ESTIMATE, usual_budget=16_000_000),
    "bounds": partial(_exact, beyond=Beyond.BOUNDS, usual_budget=16_000_000),
    "diffauto": partial(_exact, beyond=Beyond.ESTIMATE, usual_budget=16_000_000),
    "estimate": partial(_exact, beyond=Beyond.ESTIMATE, usual_budget=0),
    "diffestimate": partial(_exact, beyond=Beyond.ESTIMATE, usual_budget=0),
    "karpluby": lambda name, k: KarpLuby(name, proofs=_proofs(name, EVERY_PROOF), **_OF_WORLDS),
    "minmaxprob": _number(MIN_MAX, best_first=True),
    "diffminmaxprob": _number(MIN_MAX, best_first=True, discards=False),
    **_WITH_GRADIENTS,
    **{f"diff{name}": make for name, make in _WITH_GRADIENTS.items()},
    **{f"diff{name}2": _WITH_GRADIENTS[name] for name in ("addmultprob", "nandmultprob", "maxmultprob")},
    "difftopkproofsindiv": _proofs,
    "difftopkproofsdebug": partial(_proofs, gives_proofs=True),
}


def provenance_named(name: str, k: int = DEFAULT_K) -> Provenance:
    if name not in PROVENANCES:
        hint = suggest(str(name), PROVENANCES, f"choose one of {', '.join(sorted(PROVENANCES))}")
        raise data_error("provenance", f"unknown provenance `{name}`", hint)
    if not isinstance(k, int | np.integer) or k < 1:
        raise data_error("provenance", f"`k` must be a positive integer, not {k!r}", "the default is 3")
    return PROVENANCES[name](name, min(int(k), EVERY_PROOF))


# What the context's own questions are answered with, whatever its provenance is.
UNIT, EXACTLY, IN_BOUNDS, WITH_INFLUENCE = map(provenance_named, ("unit", "exact", "bounds", "diffauto"))
IN_ONE_WORLD = provenance_named("diffminmaxprob")  # Boolean evaluation for weights 0 and 1, which discards nothing.


ANY_TAGS = provenance_named(DEFAULT_PROBABILISTIC)  # What facts are read under while no provenance is named.


def default_name(has_probabilities: bool, learns: bool) -> str:
    """For a user who named no provenance. `learns` says that some tag is a tensor that needs a gradient."""
    if not has_probabilities:
        return "unit"
    return DEFAULT_DIFFERENTIABLE if learns else DEFAULT_PROBABILISTIC


def best_proofs(k: int) -> TopK:
    return _proofs("topkproofs", k)


def custom_provenance(definition: ScallopProvenance | Semiring) -> Provenance:
    if isinstance(definition, Semiring):
        return definition.provenance("custom", differentiable=True)
    if not isinstance(definition, ScallopProvenance):
        hint = "pass a `Semiring`, or an instance of a subclass of `ScallopProvenance`"
        raise data_error("provenance", f"{definition!r} is not a provenance", hint)
    return ObjectProvenance(
        "custom",
        Tracking.DERIVATIONS,
        Factoring.NEVER,
        idempotent=False,
        takes_tags=True,
        gives_tags=True,
        takes_objects=True,
        one=None,
        algebra=definition,
    )
