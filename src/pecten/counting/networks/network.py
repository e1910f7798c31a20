"""Bayesian and Markov networks, answered by compiling them to circuits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.counting.circuit.wide import Wide
from pecten.counting.elimination import buckets
from pecten.counting.result import Count
from pecten.errors import DataError, data_error, plural, suggest
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

MOST_AXES = 32
MOST_TABLE_ENTRIES = 100_000_000
ROW_TOLERANCE = 0.02
BATCH_USES = 100

Evidence: TypeAlias = Mapping[Any, Any]
Factors: TypeAlias = Sequence[tuple[Sequence[str], Any]]


def is_bayesian(states: Mapping[str, Sequence[str]], factors: Factors, tolerance: float) -> bool:
    """Whether each variable is last in one table, whose rows sum to 1, and none is its own ancestor."""
    parents = {scope[-1]: scope[:-1] for scope, _ in factors if scope}
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        return False
    one_each = len(parents) == len(factors) == len(states)
    return one_each and all(
        table.max() <= 2 and np.abs(table.sum(axis=-1) - 1).max() <= tolerance for _, table in factors
    )


def _impossible() -> DataError:
    return data_error("zero-count", "the evidence has probability 0, so nothing follows from it", "check the evidence")


@entry_point
class Network:
    """Variables with named states, and `factors`: pairs of some variables and a table with an axis for each.

    In a Bayesian network each variable comes last in one factor, after its parents, and rows are divided by their
    sums. Otherwise the tables are any weights, and the "probability" of evidence is its unnormalised total weight.
    Evidence maps variables to states. The queries here compile for their own evidence; `compile` does so for any.
    """

    def __init__(self, states: Mapping[str, Sequence[str]], factors: Factors, bayesian: bool = True) -> None:
        self.states = {str(name): [str(state) for state in own] for name, own in states.items()}
        self.bayesian = bayesian
        self.factors = [([str(name) for name in scope], np.asarray(table, np.float64)) for scope, table in factors]
        self._check()
        if bayesian:
            self.factors = [(scope, table / table.sum(axis=-1, keepdims=True)) for scope, table in self.factors]
        self.row_starts = list(accumulate(map(len, self.states.values()), initial=0))
        self._numbers = {name: number for number, name in enumerate(self.states)}
        self._rows = {
            name: {state: begin + place for place, state in enumerate(own)}
            for (name, own), begin in zip(self.states.items(), self.row_starts)
        }
        # A circuit's leaves are an indicator for each state, then the distinct parameters other than 0 and 1.
        everything = np.concatenate([[0.0, 1.0], *(table.ravel() for _, table in self.factors)])
        self.parameters, which = np.unique(everything, return_inverse=True)
        slots = np.where(everything == 1, TRUE, FIRST_LEAF + self.row_starts[-1] + which).astype(np.int32)
        slots[everything == 0] = FALSE
        ends = list(accumulate((table.size for _, table in self.factors), initial=2))
        self._tables = [
            ([self._numbers[name] for name in scope], slots[begin:end].reshape(table.shape))
            for (scope, table), (begin, end) in zip(self.factors, pairwise(ends))
        ]

    def _check(self) -> None:
        if not self.states or not all(0 < len(own) == len(set(own)) for own in self.states.values()):
            raise data_error("bad-network", "a network needs variables, each with one or more different states")
        for scope, table in self.factors:
            shape = tuple(len(self.states.get(name, ())) for name in scope)
            if table.shape != shape or 0 in shape or len(set(scope)) < len(scope):
                message = f"the table over {scope} has shape {table.shape}, but its variables have {shape} states"
                raise data_error("bad-network", message, "give one axis to each variable, and declare each")
            if not (table.min() >= 0 and table.max() < np.inf):
                raise data_error("bad-network", f"the table over {scope} has a negative or infinite entry, or NaN")
        if self.bayesian and not is_bayesian(self.states, self.factors, ROW_TOLERANCE):
            message = "each variable must come last in one table, whose rows sum to 1, and none be its own ancestor"
            raise data_error("bad-network", message, "for a Markov network, pass bayesian=False")

    def __repr__(self) -> str:
        return f"<Network: {plural(len(self.states), 'variable')}>"

    def row(self, variable: Any, state: Any) -> int:
        """Where a state lies among all the variables' states, end to end."""
        variable, state = str(variable), str(state)
        if variable not in self._rows:
            hint = suggest(variable, self._rows, f"the first variables are {', '.join(list(self._rows)[:8])}")
            raise data_error("unknown-variable", f"the network has no variable `{variable}`", hint)
        if state not in self._rows[variable]:
            hint = f"its states are {', '.join(self.states[variable][:30])}"
            raise data_error("unknown-state", f"`{state}` is not a state of `{variable}`", hint)
        return self._rows[variable][state]

    def indicators(self, batch: Sequence[Evidence]) -> Array:
        """[states, batch]: 0 for each state that a set of evidence rules out, else 1."""
        known = self._rows
        try:
            rows = [known[variable][state] for evidence in batch for variable, state in evidence.items()]
        except (KeyError, TypeError):
            rows = [self.row(variable, state) for evidence in batch for variable, state in evidence.items()]
        chosen, columns = np.array(rows, np.int64), np.repeat(np.arange(len(batch)), [len(e) for e in batch])
        sizes = np.diff(self.row_starts)
        unobserved = np.ones((len(sizes), len(batch)))
        unobserved[np.repeat(np.arange(len(sizes)), sizes)[chosen], columns] = 0
        matrix = np.repeat(unobserved, sizes, axis=0)
        matrix[chosen, columns] = 1
        return matrix

    def compile(self, seconds: float | None = None, megabytes: float | None = None) -> "CompiledNetwork":
        """One circuit for any evidence, which pays off over many queries."""
        return self._compile({}, True, BATCH_USES, Budget(seconds, megabytes))

    def count(
        self, evidence: Evidence | None = None, seconds: float | None = None, megabytes: float | None = None
    ) -> Count:
        """The probability of the evidence."""
        return self._compile(evidence or {}, False, 1, Budget(seconds, megabytes)).count()

    def given(
        self, evidence: Evidence | None = None, seconds: float | None = None, megabytes: float | None = None
    ) -> "CompiledNetwork":
        """A circuit with this evidence built in, which is smaller and quicker to make than `compile`'s."""
        return self._compile(evidence or {}, True, 1, Budget(seconds, megabytes))

    def posteriors(self, evidence: Evidence | None = None) -> dict[str, dict[str, float]]:
        return self.given(evidence).posteriors()

    def most_probable(self, evidence: Evidence | None = None) -> tuple[dict[str, str], Decimal]:
        return self.given(evidence).most_probable()

    def _compile(self, evidence: Evidence, every_variable: bool, uses: int, budget: Budget) -> "CompiledNetwork":
        budget, starts = budget.started(), self.row_starts
        rows = {str(variable): self.row(variable, state) for variable, state in evidence.items()}
        observed = {self._numbers[name]: row - starts[self._numbers[name]] for name, row in rows.items()}
        tables, slots = self._tables, np.arange(FIRST_LEAF, FIRST_LEAF + starts[-1], dtype=np.int32)
        if every_variable or not self.bayesian:
            tables = tables + [([v], slots[begin:end]) for v, (begin, end) in enumerate(pairwise(starts))]
        else:
            tables = self._ancestral(observed)
        sizes, scopes, scope_starts, entries = np.diff(starts), [], [0], [slots[:0]]
        observed |= dict.fromkeys(np.flatnonzero(sizes == 1).tolist(), 0)
        for scope, table in tables:
            if not observed.keys().isdisjoint(scope):
                table = table[tuple([observed.get(variable, slice(None)) for variable in scope])]
                scope = [variable for variable in scope if variable not in observed]
            scopes += scope
            scope_starts.append(len(scopes))
            entries.append(table.ravel())
        present, members = np.unique(np.array(scopes, np.int32), return_inverse=True)
        arrays = (sizes[present], np.array(scope_starts, np.int32), members.astype(np.int32), np.concatenate(entries))
        return CompiledNetwork(self, buckets.eliminate(*arrays, starts[-1] + len(self.parameters), uses, budget))

    def _ancestral(self, variables: Iterable[int]) -> list[tuple[list[int], Array]]:
        """The tables of some variables and their ancestors. The others sum to 1."""
        table_of = {scope[-1]: (scope, table) for scope, table in self._tables}
        tables, waiting = [], list(variables)
        while waiting:
            if found := table_of.pop(waiting.pop(), None):
                tables.append(found)
                waiting += found[0]
        return tables


@dataclass(frozen=True, slots=True, eq=False)
class Answers:
    """For each set of evidence: its probability, the natural logarithm of that, and the posteriors.

    `posteriors[variable]` is [batch, states], and is NaN for evidence of probability 0.
    """

    probabilities: Array
    log_probabilities: Array
    posteriors: dict[str, Array]


@entry_point
@dataclass(frozen=True, slots=True, eq=False)
class CompiledNetwork:
    """Made by `Network.compile` or `Network.given`. Each query is one pass up the circuit and at most one down."""

    network: Network
    circuit: Circuit

    def _evaluate(self, batch: Sequence[Evidence], gradient: bool) -> tuple[Wide, Array]:
        network = self.network
        indicators = network.indicators(batch)
        values, slopes = self.circuit.value_and_log_gradient(indicators, network.bayesian, network.parameters, gradient)
        indicators *= slopes
        return values, indicators

    def count(self, evidence: Evidence | None = None) -> Count:
        """The probability of the evidence."""
        value = self._evaluate([evidence or {}], False)[0].decimal()
        return Count(value, "bn", value > 0)

    def posteriors(self, evidence: Evidence | None = None) -> dict[str, dict[str, float]]:
        """The probability of each state of each variable, given the evidence."""
        values, shares = self._evaluate([evidence or {}], True)
        if not values.mantissa[0]:
            raise _impossible()
        flat = iter(shares[:, 0].tolist())
        return {name: dict(zip(states, flat)) for name, states in self.network.states.items()}

    def query(self, batch: Sequence[Evidence]) -> Answers:
        """The answers for many sets of evidence at once."""
        values, shares = self._evaluate(batch, True)
        shares[:, values.mantissa == 0] = np.nan
        spans = zip(self.network.states, pairwise(self.network.row_starts))
        return Answers(values.floats(), values.log(), {name: shares[begin:end].T for name, (begin, end) in spans})

    def _leaves(self, evidence: Evidence | None) -> Array:
        return np.concatenate([self.network.indicators([evidence or {}])[:, 0], self.network.parameters])

    def _worlds(self, chosen: Array) -> list[dict[str, str]]:
        labels = [(name, state) for name, states in self.network.states.items() for state in states]
        return [dict(labels[row] for row in np.flatnonzero(mask[: len(labels)]).tolist()) for mask in chosen]

    def most_probable(self, evidence: Evidence | None = None) -> tuple[dict[str, str], Decimal]:
        """The most probable explanation: a state for every variable, and its joint probability."""
        weight, chosen = self.circuit.best(self._leaves(evidence))
        if not weight.mantissa:
            raise _impossible()
        return self._worlds(chosen[None])[0], weight.decimal()

    def sample(self, draws: int, evidence: Evidence | None = None, seed: int | None = None) -> list[dict[str, str]]:
        """Independent draws from the posterior."""
        total, chosen = self.circuit.sample(self._leaves(evidence), draws, np.random.default_rng(seed))
        if not total.mantissa:
            raise _impossible()
        return self._worlds(chosen)
