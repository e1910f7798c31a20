"""From a circuit for the weight of the evidence to one for every query together with it: one pass down, written out."""

import numpy as np

from pecten.counting.circuit import FIRST_LEAF, TRUE, Circuit
from pecten.counting.graphs.problem import Draft, Problem, rows_of
from pecten.runtime.jit import Array


def with_marginals(problem: Problem, total: Circuit, inputs: Array) -> Draft:
    """The roots are each query with the evidence, then each of the variables `inputs` with it, and last the evidence.

    `total` has the problem's leaves and its indicators. An input needs no indicator, since it is a leaf itself.
    """
    forward, size = Draft.of(total), total.slots
    indicators = np.arange(problem.first_indicator, problem.first_node)
    values = np.arange(size, dtype=np.int32)
    values[indicators] = TRUE
    heads, left, right = forward.rows.T
    # The derivative of the total by slot s has the slot size + s.
    rows = [
        rows_of(heads, values[left], values[right]),
        rows_of(size + total.roots[0], TRUE),
        rows_of(size + left, size + heads, values[right]),
        rows_of(size + right, size + heads, values[left]),
    ]
    evidence, slots, of_inputs = values[total.roots], 2 * size, inputs[:0]
    if len(inputs):
        more, slots, of_inputs = _of_inputs(problem, inputs, int(evidence[0]), size)
        rows += more
    return Draft(np.concatenate(rows), slots, np.concatenate([size + indicators, of_inputs, evidence]))


def _of_inputs(problem: Problem, inputs: Array, evidence: int, size: int) -> tuple[list[Array], int, Array]:
    """Each product of the total Z has at most one leaf of a group: a member's weight, or a rest.

    With the member m, the total is its weight times the sum of: the derivative by that weight, those by the rests that
    allow m, and the products that skip the group. Only the last is a difference, and of nothing larger than Z. A rest
    may be 0 and have a vast derivative, so subtracting one of those would lose every digit.
    """
    leaves, groups = problem.leaves, problem.graph.groups
    variables = np.arange(len(groups))
    mentioned, by_single, by_chain, before, after, given, joint = (
        2 * size + part * len(groups) + variables for part in range(7)
    )
    weights, rests = FIRST_LEAF + variables, FIRST_LEAF + len(groups) + np.arange(len(leaves.rests))
    # A single rest allows all members but its own. Of a chain, only the last is read, which allows none of the chain.
    members, earlier = leaves.rests.T
    is_single = earlier < 0
    outside_chain = np.setdiff1d(variables, np.append(members[~is_single], members[earlier[~is_single]]))
    order = np.argsort(groups, kind="stable")
    are_fellows = groups[order[:-1]] == groups[order[1:]]
    previous, following = order[:-1][are_fellows], order[1:][are_fellows]
    rows = [
        rows_of(mentioned[groups], weights, size + weights),
        rows_of(mentioned[groups[members]], rests, size + rests),
        rows_of(by_single[members[is_single]], size + rests[is_single]),
        rows_of(by_chain[groups[members[~is_single]]], size + rests[~is_single]),
        rows_of(before[following], before[previous]),
        rows_of(before[following], by_single[previous]),
        rows_of(after[previous], after[following]),
        rows_of(after[previous], by_single[following]),
        rows_of(given, evidence),
        rows_of(given, mentioned[groups], leaves.minus_one),
        rows_of(given, size + weights),
        rows_of(given, before),
        rows_of(given, after),
        rows_of(given[outside_chain], by_chain[groups[outside_chain]]),
        rows_of(joint, weights, given),
    ]
    return rows, 2 * size + 7 * len(groups), joint[inputs]
