"""Estimates for a network, by the estimator that programs use on their derivation graphs."""

from decimal import Decimal

import numpy as np

from pecten.counting.approximate.karp_luby import check_tolerance
from pecten.counting.budget import Budget
from pecten.counting.circuit import FALSE, TRUE
from pecten.counting.circuit.wide import Wide
from pecten.counting.cnf.compiler import is_satisfiable
from pecten.counting.networks.derivations import derivations_of
from pecten.counting.networks.encoding import Encoding
from pecten.counting.networks.product import TableProduct
from pecten.counting.networks.states import impossible_evidence
from pecten.counting.result import Count, Interval
from pecten.errors import limit_error
from pecten.graph.arrange import restricted
from pecten.provenance.base import Draws, Effort, intervals_of
from pecten.provenance.estimate.samples import estimated_pieces
from pecten.provenance.exact.evidence import ImpossibleEvidence, Queries
from pecten.provenance.exact.pieces import joined
from pecten.runtime.jit import Array

USUAL_EPSILON = 0.01
MOST_WORK = 1 << 35  # Worlds times the graph's size, beyond which a count settles for a wider interval.
REMEDY = "allow a larger epsilon"


class NetworkEstimator:
    """For a product of tables, whose slots hold `values`. An estimate is an array of (value, lower, upper)."""

    def __init__(
        self,
        product: TableProduct,
        values: Array,
        epsilon: float | None,
        delta: float,
        seed: int | None,
        budget: Budget,
    ) -> None:
        self._epsilon, self._delta, self._budget = USUAL_EPSILON if epsilon is None else epsilon, delta, budget
        check_tolerance(self._epsilon, delta)
        self._draws = Draws(int(np.random.default_rng(seed).integers(1 << 62)))
        # Sampling cannot show that evidence is impossible.
        is_possible = not (product.entries == FALSE).any() or is_satisfiable(Encoding(product).clauses, budget)
        self._derivations = derivations_of(product, values) if is_possible else None

    def count(self) -> Count:
        """The sum. The sampler's error is absolute, so a small sum is sampled again with more worlds."""
        if self._derivations is None:
            return Count(Decimal(0), "bn", False)
        graph, _, log_scale, _ = self._derivations
        queries = Queries(restricted(graph, graph.roots[-1:]))
        logs = self._estimated(queries, self._epsilon, log=True)[0]
        lower = np.exp(logs[1])
        wanted = max(self._epsilon * np.sqrt(lower / max(1 - lower, 1e-9)) / 2, np.sqrt(queries.graph.size / MOST_WORK))
        if lower > 0 and wanted < self._epsilon:
            logs = self._estimated(queries, wanted, log=True)[0]
        value, least, most = (Wide.of_logs(each + log_scale).decimal() for each in logs)
        return Count(value, "bn", True, interval=Interval(least, most, self._delta))

    def posteriors(self) -> Array:
        """An estimate for each state of each of the product's variables."""
        if self._derivations is None:
            raise impossible_evidence()
        graph = self._derivations.graph
        states, evidence = graph.roots[:-1], graph.roots[-1]
        if not len(states):
            return np.zeros((0, 3))
        roots = states if evidence == TRUE else np.append(states, np.full(len(states), evidence))
        try:
            return self._estimated(Queries(graph.with_roots(roots), bool(evidence != TRUE)), self._epsilon, log=False)
        except ImpossibleEvidence:
            message = "the evidence is possible, but the estimate found no world in which it holds"
            raise limit_error("rare-evidence", message, "leave out the estimate to try exact inference") from None

    def _estimated(self, queries: Queries, epsilon: float, log: bool) -> Array:
        derivations = self._derivations
        assert derivations is not None
        effort = Effort(epsilon=epsilon, delta=self._delta)
        evaluator = joined(estimated_pieces(queries, np.arange(queries.count), effort, False), queries.count)
        found = evaluator(derivations.weights[None], False, log, self._draws)
        self._budget.check_time("estimating", REMEDY)
        ends, margins = intervals_of(found.intervals or found.values)[0], np.array([-1, 1]) * derivations.log_error
        return np.column_stack([found.values[0], ends + margins if log else (ends * np.exp(margins)).clip(0, 1)])
