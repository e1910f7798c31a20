"""The linear predictor: a candidate's logit is the sum over rules of a weight times log(1 + walks)."""

import math
from dataclasses import dataclass

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.rnnlogic.groundings import BIASES, Groundings, ground_training
from pecten.runtime.jit import Array, lean_kernel
from pecten.runtime.pointers import i32_pointer, reals

MOST_QUERIES = 2000
_MEMORY = 8


@lean_kernel
def _loss(m: Groundings, weights: Array, logits: Array, gradient: Array) -> float:
    """The cross-entropy of the answers, with its gradient added to `gradient`."""
    loss, rows, columns, by_row = 0.0, i32_pointer(m.rows), i32_pointer(m.columns), reals(logits)
    by_column, slopes = reals(weights), reals(gradient)
    for query in range(len(m.answer_rows)):
        answer, first, stop = m.answer_rows[query], m.row_starts[query], m.row_starts[query + 1]
        if answer == NONE:
            continue
        for row in range(first, stop):
            by_row[row] = 0.0
        for entry in range(m.entry_starts[query], m.entry_starts[query + 1]):
            by_row[rows[entry]] += by_column[columns[entry]] * m.values[entry]
        highest, total = -1e300, 0.0
        for row in range(first, stop):
            highest = max(highest, by_row[row])
        loss += highest - by_row[answer]
        for row in range(first, stop):
            by_row[row] = math.exp(by_row[row] - highest)
            total += by_row[row]
        loss += math.log(total)
        by_row[answer] -= total
        for entry in range(m.entry_starts[query], m.entry_starts[query + 1]):
            slopes[columns[entry]] += by_row[rows[entry]] * m.values[entry] * (1 / total)
    return loss


def _objective(matrix: Groundings, weights: Array, penalty: float) -> tuple[float, Array]:
    gradient = penalty * weights
    loss = _loss(matrix, weights, np.empty(len(matrix.candidates)), gradient)
    return loss + penalty / 2 * (weights @ weights), gradient


def fit_weights(matrix: Groundings, rules: int, penalty: float, steps: int = 30) -> Array:
    """L-BFGS from zero, with an L2 `penalty`. Columns are scaled, because some rules reach far more than others."""
    weights = np.zeros(rules + BIASES)
    scale = 1 / (penalty + 0.02 * np.bincount(matrix.columns, matrix.values**2, len(weights)))
    loss, gradient = _objective(matrix, weights, penalty)
    history: list[tuple[Array, Array]] = []
    for _ in range(steps):
        direction, sizes = -gradient, []
        for move, change in reversed(history):
            sizes.append(move @ direction / (move @ change))
            direction = direction - sizes[-1] * change
        direction *= scale * (history[-1][0] @ history[-1][1] / (history[-1][1] ** 2 @ scale) if history else 0.05)
        for (move, change), size in zip(history, reversed(sizes)):
            direction += (size - change @ direction / (move @ change)) * move
        while (trial := _objective(matrix, weights + direction, penalty))[0] > loss and direction @ direction > 1e-12:
            direction /= 4
        if loss - trial[0] <= 1e-5 * loss:
            break
        history = [*history[1 - _MEMORY :], (direction, trial[1] - gradient)]
        weights, (loss, gradient) = weights + direction, trial
    return weights


def logits_of(matrix: Groundings, weights: Array) -> Array:
    """The logit of each row."""
    return np.bincount(matrix.rows, weights[matrix.columns] * matrix.values, len(matrix.candidates))


@dataclass(frozen=True)
class LinearContribution:
    """RNNLogic's: for each query, what a rule adds to the answer's logit less what it adds to the mean candidate's."""

    penalty: float = 10.0

    def __call__(self, graph: KnowledgeGraph, label: int, chains: Array) -> Array:
        matrix = ground_training(graph, label, chains, MOST_QUERIES)
        weights = fit_weights(matrix, len(chains), self.penalty, steps=12)
        leads = np.zeros((len(matrix.answer_rows), len(weights)), np.float32)
        _leads(matrix, leads)
        return (leads * weights.astype(np.float32))[:, : len(chains)]


@lean_kernel
def _leads(m: Groundings, out: Array) -> None:
    """Each column's value for each query's answer, less its mean over the candidates."""
    for query in range(len(m.answer_rows)):
        if m.answer_rows[query] == NONE:
            continue
        share = 1 / (m.row_starts[query + 1] - m.row_starts[query])
        for entry in range(m.entry_starts[query], m.entry_starts[query + 1]):
            out[query, m.columns[entry]] += m.values[entry] * ((m.rows[entry] == m.answer_rows[query]) - share)
