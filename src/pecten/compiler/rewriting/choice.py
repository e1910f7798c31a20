"""Which rewritings there are, and which of them a plan gets."""

from collections.abc import Container
from typing import NamedTuple

from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.closure import linearized

# The planner applies RANGES, and a part of SUMS.
REWRITINGS = CLOSURE, RANGES, SUMS = "closure", "ranges", "sums"


class Laws(NamedTuple):
    """What a provenance's ⊕ and ⊗ obey."""

    distributive: bool  # t ⊗ (u ⊕ v) = (t ⊗ u) ⊕ (t ⊗ v), exactly.
    idempotent: bool  # t ⊕ t = t.
    absorptive: bool  # t ⊕ (t ⊗ u) = t.


def rewritten(plan: Plan, laws: Laws, switched_off: Container[str]) -> Plan:
    """A plan with the same results, if each recursion runs to its end."""
    if laws.distributive and laws.idempotent and CLOSURE not in switched_off:
        plan = linearized(plan, laws.absorptive)
    return plan
