"""Conditioning on observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np

from pecten.counting.bdd.compiler import compile_diagrams
from pecten.counting.bdd.export import to_circuit
from pecten.errors import DataError, Diagnostic, data_error
from pecten.graph.arrange import restricted
from pecten.graph.cones import cones
from pecten.graph.graph import Graph
from pecten.graph.nodes import TRUE
from pecten.graph.recording import Extension
from pecten.provenance.arrays import NUMPY, Arrays, pulled
from pecten.provenance.base import FIXED, UNDERFLOW, Draws, Evaluation, Evaluator, Evidence
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.runtime.jit import Array

BLAME_BUDGET = 1 << 22
MOST_NAMED = 10
IMPOSSIBLE = "impossible-evidence"


class Queries(NamedTuple):
    """The graph's roots are the queries. Under evidence, the condition of each follows."""

    graph: Graph
    has_evidence: bool = False
    samples: Array | None = None  # The sample of each query.

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.graph.roots) // (2 if self.has_evidence else 1)

    def only(self, chosen: Array) -> "Queries":
        roots = self.graph.roots.reshape(-1, self.count)[:, chosen].ravel()
        samples = None if self.samples is None else self.samples[chosen]
        return Queries(restricted(self.graph, roots), self.has_evidence, samples)


class ImpossibleEvidence(Exception):
    """The condition of a query has probability 0 under a row of weights."""

    def __init__(self, row: int, query: int) -> None:
        self.row, self.query = row, query


@dataclass(eq=False)
class Question:
    """Queries with their conditions. Those that were asked are followed by TRUE under each condition, to check it.

    A condition is the observations of one sample within one connected part of the graph. Other parts are
    independent of it, so a query pays only for the observations that can bear on it.
    """

    queries: Queries
    asked: int
    _given: Array  # For each query, the number of its condition.
    _original: Graph
    _evidence: Evidence
    _conditions: Array  # For each sample and observation, the number of its condition.

    @classmethod
    def of(cls, graph: Graph, samples: Array | None, evidence: Evidence) -> "Question":
        """The last roots of `graph` are the observations, by sample. `samples` has the sample of each other root."""
        shape = (evidence.samples, len(evidence.texts))
        asked = len(graph.roots) - shape[0] * shape[1]
        connected = cones(graph, graph.roots)
        parts = connected.parts[connected.graph.roots].astype(np.int64)
        observed = graph.roots[asked:].reshape(shape)
        keys = (parts[asked:].reshape(shape) * shape[0] + np.arange(shape[0])[:, None]).ravel()
        if samples is None:
            varying = parts[asked:].reshape(shape)[:, (observed != observed[0]).any(0)]
            if np.isin(parts[:asked], varying[varying >= 0]).any():
                message = "the observations differ by sample, and so would this relation, which no input reaches"
                raise data_error("bad-observation", message, "give its facts with each sample, or use a `Module`")
        wanted = parts[:asked] * shape[0] + (0 if samples is None or shape[0] == 1 else samples)
        order, extension, distinct = np.lexsort((observed.ravel(), keys)), Extension(graph), np.unique(keys)
        conditions = np.append(extension.conjunctions(observed.ravel()[order], keys[order]), TRUE)
        given = np.where(np.isin(wanted, distinct), np.searchsorted(distinct, wanted), len(distinct))
        given = np.append(given, np.arange(len(distinct)))
        extended = extension.under(graph.roots[:asked], np.full(len(distinct), TRUE), conditions[given])
        queries = Queries(extended, True, None if samples is None else np.append(samples, distinct % shape[0]))
        return cls(queries, asked, given, graph, evidence, np.searchsorted(distinct, keys).reshape(shape))

    def refuse(self, query: int, weights: Array, place: int | None = None) -> NoReturn:
        """Name a smallest set of observations that makes a query's condition impossible under some `weights`."""
        samples, suspects = np.nonzero(self._conditions == self._given[query])
        nodes = self._original.roots[self.asked :].reshape(self._conditions.shape)[samples[0]]

        def impossible(chosen: list[int]) -> bool:
            extension = Extension(self._original)
            graph = extension.under(extension.conjunctions(nodes[chosen], np.zeros(len(chosen), np.int64)))
            diagrams = compile_diagrams(graph, BLAME_BUDGET)
            if not diagrams.finished[0]:
                return False
            return CircuitEvaluator(to_circuit(diagrams, len(weights)))(weights[None], log=True).values[0, 0] == -np.inf

        texts = [self._evidence.texts[each] for each in culprits([], suspects.tolist(), impossible)]
        raise DataError(impossible_observations(texts, int(samples[0]) if self._evidence.samples > 1 else place))


def impossible_observations(texts: Sequence[str], sample: int | None) -> Diagnostic:
    """The complaint about some observations that cannot hold together."""
    listed = ", ".join(f"`{text}`" for text in texts[:MOST_NAMED])
    listed += f" and {len(texts) - MOST_NAMED:,} more" * (len(texts) > MOST_NAMED)
    message = f"the observation {listed} has" if len(texts) == 1 else f"the observations {listed} together have"
    message += " probability 0" + ("" if sample is None else f" in sample {sample}")
    return Diagnostic(IMPOSSIBLE, message, None, "correct or remove an observation, or change the program")


def culprits(kept: list[int], suspects: list[int], impossible: Callable[[list[int]], bool]) -> Sequence[int]:
    """The suspects that are needed beside `kept`, found by halving."""
    if kept and impossible(kept):
        return []
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    later = culprits(kept + first, second, impossible)
    return [*culprits([*kept, *later], first, impossible), *later]


class Posterior:
    """Divides the first half of an evaluator's roots by the second half, in logarithms where those are too small."""

    def __init__(self, joint: Evaluator, arrays: Arrays = NUMPY) -> None:
        self.joint, self._arrays = joint, arrays

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        xp, found, in_logs = self._arrays.xp, self.joint(weights, gradient, log, draws), log
        count = found.values.shape[1] // 2
        if not log and (found.values[:, count:] < UNDERFLOW).any():
            found, in_logs = self.joint(weights, gradient, True, draws), True
        above, below = found.values[:, :count], found.values[:, count:]
        if in_logs and (below == -np.inf).any():
            raise ImpossibleEvidence(*np.argwhere(self._arrays.on_host(below) == -np.inf)[0].tolist())
        values = (above - below).clip(max=0.0) if in_logs else (above / below).clip(max=1.0)
        values = xp.exp(values) if in_logs and not log else values

        def backward(seeds: Array) -> Array:
            own = xp.where(above > -np.inf, seeds, 0.0) if log else seeds * values if in_logs else seeds / below
            return pulled(found, xp.hstack([own, -(own if in_logs else own * values)]))

        return replace(found, values=values, kept=found.kept[:, :count], backward=backward if gradient else None)


class Conditioned:
    """The evaluator of a question's queries, as users see it: what they asked, or an error that names the cause."""

    def __init__(self, question: Question, every: Evaluator, arrays: Arrays = NUMPY) -> None:
        self.question, self.every, self._arrays = question, every, arrays

    def __call__(self, weights: Array, gradient: bool = False, log: bool = False, draws: Draws = FIXED) -> Evaluation:
        xp, asked = self._arrays.xp, self.question.asked
        try:
            found = self.every(weights, gradient, log, draws)
        except ImpossibleEvidence as impossible:
            row = impossible.row
            self.question.refuse(
                impossible.query, self._arrays.on_host(weights[row]), row if len(weights) > 1 else None
            )
        intervals = found.intervals

        def backward(seeds: Array) -> Array:
            return pulled(found, xp.hstack([seeds, xp.zeros_like(found.values[:, asked:])]))

        return replace(
            found,
            values=found.values[:, :asked],
            kept=found.kept[:, :asked],
            backward=backward if gradient else None,
            approximate=None if found.approximate is None else found.approximate[:asked],
            intervals=(lambda: intervals()[:, :asked]) if intervals else None,
        )
