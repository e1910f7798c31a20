"""Why an atom was not derived: each rule for it is run one condition at a time, to see how far it gets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pecten.compiler import ir
from pecten.compiler.lowering.binding import bind
from pecten.compiler.passes.strata import Stratum
from pecten.compiler.plan import Plan
from pecten.context.explanations.model import Failure, Place
from pecten.context.explanations.witnesses import Instance, holding, premises, rule_text, weightless
from pecten.engine.database import Database


class _RuleTrial(NamedTuple):
    clause: ir.Clause
    conditions: list[Any]
    stages: list[ir.FlatAtom]  # The bindings after matching the head, and then after each condition.


def nearest_rule(original: Plan, goal: str, run: Callable[[Plan], Database]) -> Failure | None:
    """The rule that came nearest to deriving the atom of `goal`, or None if no head matches that atom."""
    plan = replace(original, kinds=dict(original.kinds), strata=list(original.strata))
    clauses = [clause for stratum in plan.strata for clause in stratum.clauses]
    question = next(clause for clause in clauses if clause.head.relation == goal)
    atom = premises(question)[-1]
    arguments = [literal for literal in question.body if literal is not atom]
    bound = bind(arguments, plan.symbols.constants)
    known = [i for i, term in enumerate(atom.terms) if term in bound.bound or term in plan.symbols.constants]
    asked = ir.FlatAtom("#asked", tuple(atom.terms[i] for i in known), atom.span)
    plan.kinds[asked.relation] = tuple(plan.types[term] for term in asked.terms)
    _add_stratum(plan, asked, bound.ready)
    trials = [
        _trial(plan, clause, replace(asked, terms=tuple(clause.head.terms[i] for i in known)))
        for clause in clauses
        if clause.head.relation == atom.relation
    ]
    database = run(plan)
    misses = [_miss(database, trial) for trial in trials if len(database.tables[trial.stages[0].relation])]
    return max(misses, key=lambda miss: miss[0])[1] if misses else None


def _add_stratum(plan: Plan, head: ir.FlatAtom, body: list[Any]) -> None:
    reads = list(dict.fromkeys(atom.relation for atom in map(ir.atom_of, body) if atom))
    plan.strata.append(Stratum([head.relation], [ir.Clause(head, body, head.span)], None, reads, False))


def _trial(plan: Plan, clause: ir.Clause, asked: ir.FlatAtom) -> _RuleTrial:
    trial, body = _RuleTrial(clause, [], []), [asked]
    pending = [literal for literal in clause.body if not isinstance(literal, ir.Coin | ir.Choice)]
    while True:
        stage = holding(plan, f"#stage {len(plan.strata)}", body, clause.span)
        _add_stratum(plan, stage, list(map(weightless, body)))
        trial.stages.append(stage)
        ready = [literal for literal in pending if not bind([stage, literal], plan.symbols.constants).stuck]
        if not ready:
            return trial
        literal = min(ready, key=partial(_turn, stage))
        pending.remove(literal)
        trial.conditions.append(literal)
        body = [stage, *bind([stage, literal], plan.symbols.constants).ready[1:]]


def _turn(stage: ir.FlatAtom, literal: Any) -> int:
    """Tests come as early as they can, then atoms that share a variable with the stage, and then the other atoms."""
    if not isinstance(literal, ir.FlatAtom):
        return 0
    return 2 if set(literal.terms).isdisjoint(stage.terms) else 1


def _is_written(literal: Any) -> bool:
    """Whether a literal is a condition that the user wrote, and not a step in computing one."""
    if isinstance(literal, ir.Compute):
        return literal.out == ir.TRUE
    return not isinstance(literal, ir.FlatAtom) or not ir.is_always_certain(literal.relation)


def _miss(database: Database, trial: _RuleTrial) -> tuple[tuple[float, int], Failure]:
    """How near the rule came: the share of its conditions that held, and their number."""
    passed = sum(len(database.tables[stage.relation]) > 0 for stage in trial.stages) - 1
    instance = Instance(database, trial.stages[passed], int(database.order_of(trial.stages[passed].relation)[0]))
    held = [instance.text(literal) for literal in trial.conditions[:passed] if _is_written(literal)]
    failed = instance.text(trial.conditions[passed]) if passed < len(trial.conditions) else None
    share = len(held) / max(len(held) + (failed is not None), sum(map(_is_written, trial.conditions)), 1)
    return (share, len(held)), Failure(rule_text(trial.clause.span), Place.of(trial.clause.span), held, failed)
