"""Which rewritings there are, and which of them a plan gets."""

from collections.abc import Container
from typing import NamedTuple

from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.closure import linearized
from pecten.compiler.rewriting.demand import Workload, on_demand
from pecten.compiler.rewriting.sums import summed_early

# The planner applies RANGES, and a part of SUMS.
REWRITINGS = CLOSURE, DEMAND, RANGES, SUMS = "closure", "demand", "ranges", "sums"


class Laws(NamedTuple):
    """What a provenance's ⊕ and ⊗ obey."""

    distributive: bool  # t ⊗ (u ⊕ v) = (t ⊗ u) ⊕ (t ⊗ v), exactly.
    idempotent: bool  # t ⊕ t = t.
    absorptive: bool  # t ⊕ (t ⊗ u) = t.


def rewritten(plan: Plan, laws: Laws, workload: Workload | None, switched_off: Container[str]) -> Plan:
    """A plan with the same results, if each recursion runs to its end. Without a `workload`, all stay whole."""
    if plan.feedback:
        return plan
    regroups = laws.distributive and laws.idempotent
    if regroups and CLOSURE not in switched_off:
        plan = linearized(plan, laws.absorptive)
    if workload and DEMAND not in switched_off:
        plan = on_demand(plan, workload, regroups)
    if laws.distributive and SUMS not in switched_off:
        plan = summed_early(plan)
    return plan
