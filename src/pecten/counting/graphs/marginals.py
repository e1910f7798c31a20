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
    """The total Z is linear in the weights w of a group. So with member m it is w[m] (Z + Z'[m] - Σ w[k] Z'[k])."""
    leaves, groups = problem.leaves, problem.graph.groups
    variables, minus = np.arange(len(groups)), leaves.minus_one
    by_weight, mean, given, joint = (2 * size + part * len(groups) + variables for part in range(4))
    # A rest is an earlier one less a weight, so its derivative goes to both.
    by_rest = 2 * size + 4 * len(groups) + np.arange(len(leaves.rests))
    members, earlier = leaves.rests.T
    rows = [
        rows_of(by_rest, size + FIRST_LEAF + len(groups) + np.arange(len(by_rest))),
        rows_of(by_rest[earlier[earlier >= 0]], by_rest[earlier >= 0]),
        rows_of(by_weight, size + FIRST_LEAF + variables),
        rows_of(by_weight[members], by_rest, minus),
        rows_of(mean[groups], FIRST_LEAF + variables, by_weight),
        rows_of(given, evidence),
        rows_of(given, by_weight),
        rows_of(given, mean[groups], minus),
        rows_of(joint, FIRST_LEAF + variables, given),
    ]
    return rows, 2 * size + 4 * len(groups) + len(by_rest), joint[inputs]
