"""Rough sizes of relations and joins, before anything is evaluated.

They lean low. Demand that turns out not to pay costs a fraction more, while demand that is missed can cost any amount.
"""

from collections.abc import Mapping, Sequence

from pecten.compiler import ir
from pecten.compiler.plan import Plan
from pecten.compiler.rewriting.editing import variables_of
from pecten.foreign.builtin.predicates import INCLUSIVE_RANGE, RANGE

FAN_OUT = 3.0  # The matches of a row in an atom that brings new variables.
SELECTIVITY = {"<": 0.25, "<=": 0.25, "==": 0.1}
REACHED_SHARE = 1 / 8  # Of all values, in a recursive relation with one column.


class Sizes:
    """For one plan, given how many facts each relation has."""

    def __init__(self, plan: Plan, facts: Mapping[str, float]) -> None:
        self._plan = plan
        self.facts = {plan.fact_table(name): count for name, count in facts.items()}
        self.rows: dict[str, float] = {}
        self.scales: dict[str, float] = {}  # The rows of the largest relation that each is made from, but recursions.
        for stratum in plan.strata:
            own = [self.facts.get(name, 0) for name in stratum.relations]
            scale = max([1.0, *own, *(self.scales[name] for name in stratum.reads)])
            for name, count in zip(stratum.relations, own):
                clauses = [clause for clause in stratum.clauses if clause.head.relation == name]
                bases = [clause for clause in clauses if all(each in self.rows for each in _relations(clause.body))]
                own_rows = count + sum(self.of_join(clause.body) for clause in bases)
                if stratum.aggregation:
                    own_rows = self.rows[stratum.aggregation.rows] / FAN_OUT if stratum.aggregation.keys else 1
                self.scales[name] = max(scale, own_rows)
                if stratum.recursive:
                    own_rows = max(own_rows, REACHED_SHARE * self.scales[name] ** min(len(plan.kinds[name]), 2))
                self.rows[name] = max(own_rows, 1)

    def of_join(self, literals: Sequence[ir.Literal]) -> float:
        """The rows of a join that starts with its smallest relation."""
        sizes = {each: size for each in literals if (size := self._of_generator(each)) is not None}
        variables = {each: variables_of(self._plan, [each]) for each in literals}
        steps = [each for each in literals if isinstance(each, ir.Compute)]
        rows, bound = 1.0, set[int]()
        for step in steps:
            rows *= SELECTIVITY.get(step.operator, 1) if step.out == ir.TRUE else 1
        while sizes:
            connected = [each for each in sizes if variables[each] & bound]
            chosen = min(connected or sizes, key=sizes.__getitem__)
            size = sizes.pop(chosen)
            if not variables[chosen] <= bound:
                rows *= min(size, FAN_OUT) if connected else size
            bound |= variables[chosen]
            for step in steps:
                if len(variables[step] - bound) == 1:
                    bound |= variables[step]
        return min(max(rows, 1.0), 1e18)

    def _of_generator(self, literal: ir.Literal) -> float | None:
        constants = self._plan.symbols.constants
        if isinstance(literal, ir.FlatAtom):
            free = sum(term not in constants for term in literal.terms)
            return float(self.rows[literal.relation] ** (free / max(len(literal.terms), 1)))
        if isinstance(literal, ir.Call) and (width := range_width(self._plan, literal)) is not None:
            return max(width, 1)
        return FAN_OUT if isinstance(literal, ir.Call) else None


def range_width(plan: Plan, call: ir.Call) -> int | None:
    """That of a range whose ends are constants."""
    constants = plan.symbols.constants
    if call.predicate in (RANGE, INCLUSIVE_RANGE) and all(end in constants for end in call.inputs):
        return int(constants[call.inputs[1]].value - constants[call.inputs[0]].value)
    return None


def _relations(body: list[ir.Literal]) -> list[str]:
    return [each.relation for each in body if isinstance(each, ir.FlatAtom)]
