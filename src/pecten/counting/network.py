"""Bayesian and Markov networks, and the product of tables that a query sums."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE
from pecten.counting.networks.choice import compile_product
from pecten.counting.networks.compiled import Answers, CompiledNetwork
from pecten.counting.networks.product import SlotTable, TableProduct
from pecten.counting.networks.states import Findings, StateSpace
from pecten.counting.result import Count, Estimate
from pecten.errors import data_error, plural
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array

if TYPE_CHECKING:
    from pecten.counting.networks.estimates import NetworkEstimator

__all__ = ["Answers", "CompiledNetwork", "Network"]  # Pickles name all three by this module.

MOST_AXES = 32
MOST_TABLE_ENTRIES = 100_000_000
ROW_TOLERANCE = 0.02
BATCH_USES = 100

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


@entry_point
class Network:
    """Variables with named states, and `factors`: pairs of some variables and a table with an axis for each.

    In a Bayesian network each variable comes last in one factor, after its parents, and rows are divided by their
    sums. Otherwise the tables are any weights, and the "probability" of evidence is its unnormalised total weight.
    The queries here compile for their own evidence, and `compile` does so for any.

    Evidence maps a variable to its state, `"wet"`; to a set of possible states, `{"wet", "damp"}`; or to the
    likelihood of a finding in each state, `{"wet": 0.9, "damp": 0.3}`, where a state that is left out has 0.
    """

    def __init__(self, states: Mapping[str, Sequence[str]], factors: Factors, bayesian: bool = True) -> None:
        self.states = {str(name): [str(state) for state in own] for name, own in states.items()}
        self.bayesian = bayesian
        self.factors = [([str(name) for name in scope], np.asarray(table, np.float64)) for scope, table in factors]
        self._check()
        if bayesian:
            self.factors = [(scope, table / table.sum(axis=-1, keepdims=True)) for scope, table in self.factors]
        self._space = StateSpace(self.states)
        # A circuit's leaves are an indicator for each state, then the distinct parameters other than 0 and 1.
        everything = np.concatenate([[0.0, 1.0], *(table.ravel() for _, table in self.factors)])
        self.parameters, which = np.unique(everything, return_inverse=True)
        slots = np.where(everything == 1, TRUE, FIRST_LEAF + self._space.rows + which).astype(np.int32)
        slots[everything == 0] = FALSE
        ends = list(accumulate((table.size for _, table in self.factors), initial=2))
        self._tables = [
            ([self._space.numbers[name] for name in scope], slots[begin:end].reshape(table.shape))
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _space=StateSpace(state["states"]))  # The first release pickled no `_space`.

    def __repr__(self) -> str:
        return f"<Network: {plural(len(self.states), 'variable')}>"

    def compile(self, seconds: float | None = None, megabytes: float | None = None) -> CompiledNetwork:
        """One circuit for any evidence, which pays off over many queries."""
        return self._compile({}, True, BATCH_USES, Budget(seconds, megabytes))

    def count(
        self, evidence: Findings | None = None, seconds: float | None = None, megabytes: float | None = None
    ) -> Count:
        """The probability of the evidence."""
        return self._compile(evidence or {}, False, 1, Budget(seconds, megabytes)).count()

    def given(
        self, evidence: Findings | None = None, seconds: float | None = None, megabytes: float | None = None
    ) -> CompiledNetwork:
        """A circuit with this evidence built in, which is smaller and quicker to make than `compile`'s."""
        return self._compile(evidence or {}, True, 1, Budget(seconds, megabytes))

    def posteriors(self, evidence: Findings | None = None) -> dict[str, dict[str, float]]:
        """The probability of each state of each variable, given the evidence."""
        return self.given(evidence).posteriors()

    def most_probable(self, evidence: Findings | None = None) -> tuple[dict[str, str], Decimal]:
        """The most probable explanation: a state for every variable, and its probability together with the evidence."""
        return self.given(evidence).most_probable()

    def approximate(
        self,
        evidence: Findings | None = None,
        epsilon: float | None = None,
        delta: float = 0.05,
        seed: int | None = None,
        seconds: float | None = None,
    ) -> Count:
        """An estimate of `count`, whose `interval` holds the truth with probability at least 1 - `delta`.

        It aims at a relative error of `epsilon`, 0.01 by default. Rare evidence leaves the interval far wider.
        """
        likelihoods = self._space.indicators([evidence or {}])[:, 0]
        product = self._product(likelihoods, every_variable=False)
        return self._estimator(product, likelihoods, epsilon, delta, seed, Budget(seconds).started()).count()

    def approximate_posteriors(
        self,
        evidence: Findings | None = None,
        epsilon: float | None = None,
        delta: float = 0.05,
        seed: int | None = None,
        seconds: float | None = None,
    ) -> dict[str, dict[str, Estimate]]:
        """Estimates of `posteriors`, each as (value, lower, upper). Here `epsilon` is an absolute error."""
        space = self._space
        likelihoods = space.indicators([evidence or {}])[:, 0]
        product = self._product(likelihoods, every_variable=True)
        estimator = self._estimator(product, likelihoods, epsilon, delta, seed, Budget(seconds).started())
        found = np.ones((space.rows, 3))  # An observed variable is not in the product.
        found[np.isin(np.arange(len(space.sizes)), product.originals).repeat(space.sizes)] = estimator.posteriors()
        found[likelihoods == 0] = 0
        return space.by_name(map(Estimate._make, found.tolist()))

    def _estimator(self, product: TableProduct, likelihoods: Array, *settings: Any) -> "NetworkEstimator":
        from pecten.counting.networks.estimates import NetworkEstimator  # It loads the provenances.

        return NetworkEstimator(product, np.concatenate([[0.0, 1.0], likelihoods, self.parameters]), *settings)

    def _compile(self, evidence: Findings, every_variable: bool, uses: int, budget: Budget) -> CompiledNetwork:
        budget, space = budget.started(), self._space
        likelihoods = space.indicators([evidence])[:, 0]
        product = self._product(likelihoods, every_variable)
        circuit, by_tables = compile_product(product, space.rows + len(self.parameters), uses, budget)
        # The search sums a free variable apart from its table, and that sum exceeds 1.
        return CompiledNetwork(space, circuit, self.parameters, likelihoods, bounded=self.bayesian and by_tables)

    def _product(self, likelihoods: Array, every_variable: bool) -> TableProduct:
        """Unless `every_variable` is asked about, it has only the indicators and tables that the total needs."""
        space, starts = self._space, self._space.starts
        is_possible, is_plain = likelihoods > 0, likelihoods == 1
        possible, plain = np.add.reduceat(np.array([is_possible, is_plain], np.int64), space.firsts, axis=1)
        (observed,), (rows,) = (possible == 1).nonzero(), is_possible.nonzero()
        states = rows[possible.cumsum()[observed] - 1] - space.firsts[observed]
        indicators = np.arange(FIRST_LEAF, FIRST_LEAF + space.rows, dtype=np.int32)
        indicators[~is_possible] = FALSE
        tables, indicated = self._tables, list(range(len(space.sizes)))
        if not every_variable:
            indicators[is_plain] = TRUE
        if not every_variable and self.bayesian:
            (informed,) = (plain < space.sizes).nonzero()
            tables = self._ancestral(informed.tolist())
            indicated = informed[(possible * plain)[informed] != 1].tolist()  # A plainly observed one weighs 1.
        tables = tables + [([v], indicators[starts[v] : starts[v + 1]]) for v in indicated]
        return TableProduct.of(space.sizes, tables, dict(zip(observed.tolist(), states.tolist())))

    def _ancestral(self, variables: Iterable[int]) -> list[SlotTable]:
        """The tables of some variables and their ancestors. The others sum to 1."""
        table_of = {scope[-1]: (scope, table) for scope, table in self._tables}
        tables, waiting = [], list(variables)
        while waiting:
            if found := table_of.pop(waiting.pop(), None):
                tables.append(found)
                waiting += found[0]
        return tables
