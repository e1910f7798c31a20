"""Rule stores of earlier format versions, as the members and description of the newest."""

from typing import Any

import numpy as np

from pecten.rules import conditions as cond
from pecten.rules.models import COEFFICIENTS, FLOORS, GAINS, PRIORS, SHARES, Reranker
from pecten.rules.table import OWN_PREDICTED, ROW_WIDTH
from pecten.runtime.archives import check_array

# Where each of a label's parameters now lies. Version 1 had 8 channels, then one for their total, and 9 features.
_VERSION_1_PLACES = np.r_[
    COEFFICIENTS : COEFFICIENTS + 40,
    SHARES : SHARES + 48,
    GAINS : GAINS + 8,
    FLOORS - 1,
    FLOORS : FLOORS + 8,
    PRIORS - 1,
    PRIORS : PRIORS + 9,
]


def upgrade_version_1(description: dict[str, Any], members: dict[str, Any]) -> None:
    """Change both in place. What was fitted keeps the scoring that it was fitted under, and so its scores."""
    check_array("columns", members["columns"], "i", OWN_PREDICTED, None)
    members["columns"] = np.pad(members["columns"], ((0, ROW_WIDTH - OWN_PREDICTED), (0, 0)))
    members["conditions"] = np.empty((len(members["chains"]), 0, cond.WIDTH), np.int32)
    description["captions"] = {}
    fitted = description["fitted"] = dict(description["fitted"])
    is_fitted = fitted["choices"] or any(name.startswith("fitted/") for name in members)
    fitted["scoring"] = {"aggregation": "discounted"} if is_fitted else {}
    for name in ("parameters", "offsets"):
        fitted.pop(name, None)
    if "fitted/parameters" in members:
        parameters, initial = members.pop("fitted/parameters"), Reranker.initial()
        check_array("parameters", parameters, "f", None, len(_VERSION_1_PLACES))
        rows = initial.rows.repeat(len(parameters), 0)
        rows[:, _VERSION_1_PLACES] = parameters
        arrays = {"rows": rows, "layer": initial.layer, "output": initial.output, "used": initial.used}
        arrays["offsets"] = members.pop("fitted/offsets")
        members |= {f"fitted/reranker/{name}": array for name, array in arrays.items()}
        fitted["reranker"] = {}
