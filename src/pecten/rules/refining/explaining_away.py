"""Judging a relation's other rules by what its strong refined rules leave to them.

Suppose that colleagues like each other unless one blocks the other. Hundreds of chains and rules with constants say
"colleagues" in roundabout ways, each is right more often than not, and together they would make a blocked pair look
certain. But all their correct predictions are the refined rule's too, so on their own they are never right.
"""

import numpy as np

from pecten.rules.graph import Edges, KnowledgeGraph, holds, pointed
from pecten.rules.grounding import STEPS, scratch_in, scratch_memory
from pecten.rules.ranking.firing import START, STOP, USE, Firings, RulePlan, fire
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ruleset import RuleSet
from pecten.rules.table import CORRECT, OWN_CORRECT, OWN_PREDICTED, PREDICTED, REFINED, RuleTable
from pecten.runtime.jit import Array, lean_kernel

LEAST_CONFIDENCE = 0.02  # Weaker rules are not worth the work.
_STRONG = 0.5
_LEAST_COVERAGE = 0.25  # Of the relation's triples, by the strong rules together.
_STEPS_PER_QUERY = 200_000
_HITS, _TAKEN, _TAKEN_PREDICTIONS = range(3)


@lean_kernel
def _tally_hits(
    edges: Edges, plan: RulePlan, strengths: Array, entities: Array, budget: int, memory: Array, f: Firings, out: Array
) -> None:
    """Count each use's correct predictions, and those that a better, strong use makes too.

    `strengths` is the confidence of a strong use, and 0 for others. Each triple that such a use takes stands for
    1 / confidence of its predictions.
    """
    g, w, taken_by = pointed(edges), scratch_in(memory, edges.entities), f.scores[0]
    for x in entities:
        if w.state[STEPS] > budget:
            return
        fired = fire(g, w, plan, f, x + 0)[0]
        for i in range(fired):
            use = f.rows[i, USE]
            w.state[STEPS] += 4 * (f.rows[i, STOP] - f.rows[i, START])
            for place in range(f.rows[i, START], f.rows[i, STOP]):
                y = f.candidates[place] + 0
                if not holds(g, x + 0, plan.label, y):
                    continue
                out[_HITS, use] += 1
                if taken_by[y]:
                    out[_TAKEN, use] += 1
                    out[_TAKEN_PREDICTIONS, use] += 1 / taken_by[y]
                else:
                    taken_by[y] = strengths[use]
        for place in range(f.rows[fired - 1, STOP] if fired > 0 else 0):
            taken_by[f.candidates[place]] = 0


def has_strong_rules(families: RuleTable, is_true: int) -> bool:
    """Whether the refined rules that are mostly right cover much of a sample that has `is_true` true pairs."""
    rows = families.rows[families.kinds() == REFINED]
    return bool(
        rows[rows[:, CORRECT] >= _STRONG * (rows[:, PREDICTED] + 5), CORRECT].sum() >= _LEAST_COVERAGE * is_true
    )


def explained_away(table: RuleTable, graph: KnowledgeGraph, label: int, budget: int, seed: int) -> RuleTable:
    """The rules of one relation, with their own counts lowered. About `budget` steps go on queries of `label`."""
    ranker = Ranker(RuleSet(table, graph.entities, graph.relations), graph, max_steps=_STEPS_PER_QUERY)
    uses = ranker.uses(label)
    rows = table.rows[uses.rules].astype(np.float64)
    is_strong = (ranker.kinds[uses.rules] == REFINED) & (uses.confidences[0] >= _STRONG)
    strengths, tally = is_strong * rows[:, CORRECT] / rows[:, PREDICTED], np.zeros((3, len(rows)))
    entities = np.random.default_rng([seed, label]).permutation(graph.subjects(label))
    firings = Firings.empty(graph.size, len(rows), 4 * _STEPS_PER_QUERY)
    memory = scratch_memory(graph, table.chains.shape[1])
    _tally_hits(graph.edges, uses.plan, strengths, entities, budget, memory, firings, tally)
    # A rule that the sample never saw succeed is taken to be like the others that come after a strong one.
    is_later = np.cumsum(is_strong) > is_strong
    usual = tally[:, is_later].sum(1) / max(1, tally[_HITS, is_later].sum())
    hits, taken, taken_predictions = np.where(tally[_HITS] > 0, tally, usual[:, None])
    correct = np.round(rows[:, CORRECT] * (1 - taken / np.maximum(hits, 1)))
    predicted = np.round(rows[:, PREDICTED] - rows[:, CORRECT] * taken_predictions / np.maximum(hits, 1))
    predicted = np.maximum(predicted, np.maximum(correct, 1))
    is_lower = is_later & (correct / (predicted + 5) < uses.confidences[0]) & (taken > 0)
    lowered = table.rows.copy()
    lowered[uses.rules[is_lower], OWN_PREDICTED] = predicted[is_lower]
    lowered[uses.rules[is_lower], OWN_CORRECT] = correct[is_lower]
    return RuleTable(lowered, table.chains, table.conditions)
