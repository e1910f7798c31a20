"""Puts an explanation together."""

from dataclasses import replace

import numpy as np

from pecten.compiler.plan import Plan
from pecten.context.explanations.explanation import AtomExplanation
from pecten.context.explanations.failures import nearest_rule
from pecten.context.explanations.groups import GroupNumbers
from pecten.context.explanations.model import Influence, Place
from pecten.context.explanations.proofs import ProofFinder
from pecten.context.explanations.witnesses import with_witnesses
from pecten.engine.database import Database, Observation
from pecten.engine.run import Engine
from pecten.graph.inputs import UsedInputs
from pecten.knowledge.atoms import with_atoms
from pecten.knowledge.knowledge import Knowledge
from pecten.provenance.arrays import pulled
from pecten.provenance.registry import UNIT, WITH_INFLUENCE
from pecten.runtime.jit import Array

GOAL = "#explained"


def explain(knowledge: Knowledge, atom: str, proofs: int, probabilistic: bool) -> AtomExplanation:
    """If it is `probabilistic`, the program means its possible worlds; otherwise its tags are ignored."""
    knowledge = replace(
        knowledge, program=with_atoms(knowledge.program, {GOAL: Observation(atom, True)}), stop_at_goal=False
    )
    provenance = WITH_INFLUENCE if probabilistic else UNIT
    options = knowledge.options
    plan, pool = knowledge.plan([GOAL]), knowledge.pool.fork()
    facts = knowledge.facts(plan, provenance, pool)

    def run(plan: Plan, limit: int | None = options.iteration_limit) -> Database:
        return Engine(plan, provenance, replace(options, iteration_limit=limit)).run(facts, pool)

    database = run(plan)
    nodes = database.nodes_of(GOAL)
    groups = GroupNumbers()
    result = AtomExplanation(atom, len(nodes) > 0, observations=list(map(str, options.observations)))
    if probabilistic:
        prepared = database.prepare(nodes)
        found = prepared.evaluator(prepared.inputs.weights[None], True, draws=database.draws)
        exists = prepared.exists(found.kept).any() or database.evaluate(nodes).kept.any()
        result.derived = result.derived and bool(exists)
        result.probability, result.method = float(found.values.sum()), found.method
        gradient = prepared.through_pullbacks(pulled(found, np.ones((1, len(nodes)))))
        result.influences = _influences(database, prepared.inputs, gradient[0], groups)
    if not result.derived:
        result.failure = nearest_rule(plan, GOAL, run)
        return result
    # With witnesses, a recursion takes two rounds for each of its own.
    witnessed, witnesses = with_witnesses(plan, GOAL)
    database = run(witnessed, None if options.iteration_limit is None else 2 * options.iteration_limit + 2)
    result.proofs = ProofFinder(database, witnesses, facts, groups).best(GOAL, proofs, probabilistic)
    return result


def _influences(database: Database, inputs: UsedInputs, gradient: Array, groups: GroupNumbers) -> list[Influence]:
    sizes = np.abs(gradient)
    # Under evidence, a fact without influence can be left with the rounding error of a difference.
    count = np.count_nonzero(sizes > 1e-14 * sizes.max(initial=0.0))
    order = np.argsort(-sizes, kind="stable")[:count]
    influences = []
    for variable, group in zip(order.tolist(), groups.of_inputs(database, inputs, order)):
        label, weight = inputs.label(variable), float(inputs.weights[variable])
        influences.append(Influence(label.text, weight, float(gradient[variable]), Place.of(label.span), group))
    return influences
