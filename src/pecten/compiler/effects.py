"""What a stratum depends on beside its facts. This is the only rule for what a later run may reuse."""

import enum

from pecten.compiler import ir
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.values import types as t


class Effect(enum.Flag):
    """Something beside its facts that a stratum's result depends on."""

    NONE = 0
    CALLBACKS = enum.auto()  # It calls users' code that is not `pure`, and so may answer otherwise next time.
    FILES = enum.auto()  # It reads a file, which may change.
    TENSORS = enum.auto()  # It holds tensors as values, which an optimiser may change.
    DRAWS = enum.auto()  # It draws random numbers.
    ENTITIES = enum.auto()  # It holds entities, which are numbered as the run meets them.
    READS_TAGS = enum.auto()  # An aggregate reads tags, which then decide what tuples there are.
    CHOICES = enum.auto()  # It shares exclusive inputs with other strata, and only the run that made them knows them.
    FEEDBACK = enum.auto()  # A later stratum gives it demand.


# The same facts may give other tuples next time.
VOLATILE = Effect.CALLBACKS | Effect.TENSORS | Effect.DRAWS
# The order in which rows are derived shows in the result.
ORDERED = Effect.CALLBACKS | Effect.DRAWS | Effect.ENTITIES
# Its words mean something only in the pool of their own run.
POOLED = Effect.TENSORS | Effect.ENTITIES

_SAMPLERS = {"uniform", "categorical"}
# These read weights, or which tuples are stored, so the tags so far are evaluated first.
_READ_TAGS = {
    *("weighted_sum", "weighted_avg", "enumerate", "sort", "argsort", "rank"),
    *("top", "unique", "normalize", "softmax", *_SAMPLERS),
}


def reads_tags(aggregation: ir.Aggregation) -> bool:
    """Whether an aggregate's tuples depend on the values of its rows' tags."""
    return aggregation.bang or aggregation.operator in _READ_TAGS or bool(aggregation.options.get("all"))


class Effects:
    """The effects of each of a plan's strata. A stratum is reusable only if all that it reads is."""

    def __init__(self, plan: Plan) -> None:
        self._own = {stratum: _effects_of(plan, stratum) for stratum in plan.strata}
        self.anywhere = Effect.ENTITIES if plan.symbols.constructors else Effect.NONE
        for effects in set(self._own.values()):
            self.anywhere |= effects

    def of(self, stratum: Stratum) -> Effect:
        """A stratum's own effects, without those of what it reads."""
        return self._own[stratum]


def _effects_of(plan: Plan, stratum: Stratum) -> Effect:
    found = Effect.NONE
    from_files = [plan.fact_table(name) for name in plan.symbols.input_files]
    for name in stratum.relations:
        if name in from_files:
            found |= Effect.FILES
        if name in plan.feedback:
            found |= Effect.FEEDBACK
        if t.TENSOR in plan.kinds[name]:
            found |= Effect.TENSORS
        if t.ENTITY in plan.kinds[name]:
            found |= Effect.ENTITIES
    if stratum.aggregation and reads_tags(stratum.aggregation):
        found |= Effect.READS_TAGS
        if stratum.aggregation.operator in _SAMPLERS:
            found |= Effect.DRAWS
    for clause in stratum.clauses:
        for literal in clause.body:
            inner = literal.atom if isinstance(literal, ir.Not) else literal
            if isinstance(inner, ir.Choice) or (isinstance(inner, ir.Call) and inner.predicate.exclusive):
                found |= Effect.CHOICES
            if _is_impure(plan, inner):
                found |= Effect.CALLBACKS
    return found


def _is_impure(plan: Plan, literal: ir.Literal) -> bool:
    if isinstance(literal, ir.Call):
        return not literal.predicate.pure
    if isinstance(literal, ir.Compute) and plan.is_external(literal):
        return not plan.symbols.library.functions[literal.operator[1:]].pure
    return False
