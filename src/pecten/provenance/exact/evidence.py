"""Conditioning on observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from pecten.counting.bdd.network import cones
from pecten.errors import data_error
from pecten.graph.graph import Graph
from pecten.graph.inputs import UsedInputs
from pecten.graph.nodes import NOT, OR, TRUE
from pecten.graph.recording import Extension
from pecten.provenance.arrays import NUMPY, Arrays
from pecten.provenance.base import FIXED, UNDERFLOW, Draws, Evaluation, Evaluator, Evidence
from pecten.provenance.exact.circuits import Compiled, network_of
from pecten.runtime.jit import Array

BLAME_BUDGET = 1 << 22
MOST_NAMED = 10


@dataclass(eq=False)
class Question:
    """The roots of `graph` are each query together with its condition, and then the conditions.

    A condition is the observations of one sample within one connected part of the graph. Other parts are
    independent of it, so a query pays only for the observations that can bear on it.
    """

    graph: Graph
    given: Array  # For each query, the number of its condition.
    _original: Graph
    _inputs: UsedInputs
    _evidence: Evidence
    _conditions: Array  # For each sample and observation, the number of its condition.

    @classmethod
    def of(cls, graph: Graph, inputs: UsedInputs, evidence: Evidence) -> "Question":
        """The last roots of `graph` are the observations, by sample."""
        shape = (evidence.samples, len(evidence.texts))
        split = len(graph.roots) - shape[0] * shape[1]
        connected = cones(network_of(graph, inputs), graph.roots)
        parts = connected.parts[connected.roots].astype(np.int64)
        queries, observed = graph.roots[:split], graph.roots[split:].reshape(shape)
        keys = (parts[split:].reshape(shape) * shape[0] + np.arange(shape[0])[:, None]).ravel()
        if evidence.query_samples is None:
            varying = parts[split:].reshape(shape)[:, (observed != observed[0]).any(0)]
            if np.isin(parts[:split], varying[varying >= 0]).any():
                message = "the observations differ by sample, and so would this relation, which no input reaches"
                raise data_error("bad-observation", message, "give its facts with each sample, or use a `Module`")
        wanted = parts[:split] * shape[0] + (0 if evidence.query_samples is None else evidence.query_samples)
        order, extension = np.lexsort((observed.ravel(), keys)), Extension(graph)
        conditions = np.append(extension.conjunctions(observed.ravel()[order], keys[order]), TRUE)
        distinct = np.unique(keys)
        given = np.where(np.isin(wanted, distinct), np.searchsorted(distinct, wanted), len(distinct))
        joint = extension.under(extension.gates(OR, queries, conditions[given]), conditions)
        return cls(joint, given, graph, inputs, evidence, np.searchsorted(distinct, keys).reshape(shape))

    @property
    def queries(self) -> int:
        return len(self.given)

    @property
    def varies_by_sample(self) -> bool:
        return self._evidence.samples > 1

    def against(self, chosen: Array) -> Graph:
        """For the `chosen` queries: the condition holds and the query does not."""
        extension, roots = Extension(self.graph), self.graph.roots
        return extension.under(
            extension.gates(OR, extension.gates(NOT, roots[chosen]), roots[self.queries + self.given[chosen]])
        )

    def refuse(self, condition: int | None, weights: Array, place: int | None = None) -> NoReturn:
        """Name a smallest set of observations that makes a condition, or any, impossible under a sample's `weights`."""
        samples, suspects = np.nonzero((self._conditions == condition) | (condition is None))
        nodes = self._original.roots[self.queries :].reshape(self._conditions.shape)[samples[0]]

        def impossible(chosen: list[int]) -> bool:
            extension = Extension(self._original)
            graph = extension.under(extension.conjunctions(nodes[chosen], np.zeros(len(chosen), np.int64)))
            compiled = Compiled(graph, self._inputs, BLAME_BUDGET)
            return bool(compiled.finished[0]) and compiled(weights[None], log=True).values[0, 0] == -np.inf

        texts = [f"`{self._evidence.texts[each]}`" for each in _culprits([], suspects.tolist(), impossible)]
        listed = ", ".join(texts[:MOST_NAMED]) + f" and {len(texts) - MOST_NAMED:,} more" * (len(texts) > MOST_NAMED)
        message = f"the observation {listed} has" if len(texts) == 1 else f"the observations {listed} together have"
        place = int(samples[0]) if self._evidence.samples > 1 else place
        message += " probability 0" + ("" if place is None else f" in sample {place}")
        raise data_error("impossible-evidence", message, "correct or remove an observation, or change the program")


def _culprits(kept: list[int], suspects: list[int], impossible: Callable[[list[int]], bool]) -> Sequence[int]:
    """The suspects that are needed beside `kept`, found by halving."""
    if kept and impossible(kept):
        return []
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    later = _culprits(kept + first, second, impossible)
    return [*_culprits([*kept, *later], first, impossible), *later]


class Posterior:
    """An evaluator that divides each query by its condition, in logarithms where those are too small."""

    def __init__(self, question: Question, joint: Evaluator, arrays: Arrays = NUMPY) -> None:
        self.question, self.joint = question, joint
        self._arrays, self._given = arrays, arrays.placed(question.given)

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        arrays, xp, queries, given = self._arrays, self._arrays.xp, self.question.queries, self._given
        found, in_logs = self.joint(weights, gradient, log, draws), log
        if not log and (found.values[:, queries:] < UNDERFLOW).any():
            found, in_logs = self.joint(weights, gradient, True, draws), True
        above, conditions, direct = found.values[:, :queries], found.values[:, queries:], found.backward
        if in_logs and (conditions == -np.inf).any():
            sample, condition = np.argwhere(arrays.on_host(conditions) == -np.inf)[0].tolist()
            self.question.refuse(condition, arrays.on_host(weights[sample]), sample if len(weights) > 1 else None)
        below = conditions[:, given]
        values = (above - below).clip(max=0.0) if in_logs else (above / below).clip(max=1.0)
        values = xp.exp(values) if in_logs and not log else values

        def backward(seeds: Array) -> Array:
            assert direct is not None
            own = xp.where(above > -np.inf, seeds, 0.0) if log else seeds * values if in_logs else seeds / below
            shared = xp.zeros_like(conditions)
            arrays.add_rows(shared.T, given, -(own if in_logs else own * values).T)
            return direct(xp.hstack([own, shared]))

        return replace(found, values=values, kept=found.kept[:, :queries], backward=direct and backward)
