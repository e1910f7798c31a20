"""Puts an explanation together."""

from dataclasses import replace

import numpy as np

from pecten.compiler.plan import Plan
from pecten.context.explanations.failures import nearest_rule
from pecten.context.explanations.model import Explanation, Influence, Place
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


def explain(knowledge: Knowledge, atom: str, proofs: int, probabilistic: bool) -> Explanation:
    """If it is `probabilistic`, the program means its possible worlds; otherwise its tags are ignored."""
    knowledge = replace(
        knowledge, program=with_atoms(knowledge.program, {GOAL: Observation(atom, True)}), stop_at_goal=False
    )
    provenance, options = WITH_INFLUENCE if probabilistic else UNIT, knowledge.options
    plan, pool = knowledge.plan([GOAL]), knowledge.pool.fork()
    facts = knowledge.facts(plan, provenance, pool)

    def run(plan: Plan, limit: int | None = options.iteration_limit) -> Database:
        return Engine(plan, provenance, replace(options, iteration_limit=limit)).run(facts, pool)

    database = run(plan)
    nodes = database.nodes_of(GOAL)
    result = Explanation(atom, len(nodes) > 0, observations=list(map(str, options.observations)))
    if probabilistic:
        prepared = database.prepare(nodes)
        found = prepared.evaluator(prepared.inputs.weights[None], True, draws=database.draws)
        exists = prepared.exists(found.kept).any() or database.evaluate(nodes).kept.any()
        result.derived = result.derived and bool(exists)
        result.probability, result.method = float(found.values.sum()), found.method
        gradient = prepared.through_pullbacks(pulled(found, np.ones((1, len(nodes)))))
        result.influences = _influences(prepared.inputs, gradient[0])
    if not result.derived:
        result.failure = nearest_rule(plan, GOAL, run)
        return result
    # With witnesses, a recursion takes two rounds for each of its own.
    witnessed, witnesses = with_witnesses(plan, GOAL)
    database = run(witnessed, None if options.iteration_limit is None else 2 * options.iteration_limit + 2)
    result.proofs = ProofFinder(database, witnesses, facts).best(GOAL, proofs, probabilistic)
    return result


def _influences(inputs: UsedInputs, gradient: Array) -> list[Influence]:
    sizes = np.abs(gradient)
    # Under evidence, a fact without influence can be left with the rounding error of a difference.
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1e-14 * sizes.max(initial=0.0))].tolist()
    return [
        Influence(label.text, float(inputs.weights[variable]), float(gradient[variable]), Place.of(label.span))
        for variable, label in zip(order, map(inputs.label, order))
    ]
