"""The choice of a compiler for a network.

Elimination has a price that is known ahead. The search is far cheaper where zeros or equal entries cut most branches,
and otherwise far dearer. So it gets a trial for a share of that price, or the whole budget if the price is too high.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.counting.budget import Budget
from pecten.counting.circuit import Circuit
from pecten.counting.cnf.compiler import compile_if_cheaper
from pecten.counting.elimination.buckets import BYTES_PER_ENTRY, MOST_ENTRIES, BucketPlan
from pecten.counting.elimination.ordering import EliminationOrder, Neighbours, OrderSearch, graph_of_cliques
from pecten.counting.networks.encoding import Encoding
from pecten.counting.networks.product import TableProduct
from pecten.errors import LimitError, limit_error

REMEDY = "observe more variables, or estimate with `--approximate` (`Network.approximate` in Python)"
FIRST_ORDERING_TICKS, MOST_ORDERING_TICKS = 2_000_000, 60_000_000
FIRST_TRIAL = 10_000_000  # In entries. It takes about as long as the rest of the ordering, which it may save.
# The search gets no trial where tables take about as long as it needs to read the network.
FEW_ENTRIES, ENTRIES_FOR_EACH_GIVEN = 2_000_000, 200


class Summed(NamedTuple):
    """A circuit for the sum of a product over all its variables."""

    circuit: Circuit
    by_tables: bool


def compile_product(product: TableProduct, leaves: int, uses: int, budget: Budget) -> Summed:
    """A circuit that will have many `uses` is worth a longer look for a small one."""
    return _ProductCompiler(product, leaves, uses, budget).best()


class _ProductCompiler:
    def __init__(self, product: TableProduct, leaves: int, uses: int, budget: Budget) -> None:
        self.product, self.leaves, self.uses, self.budget = product, leaves, uses, budget

    def best(self) -> Summed:
        product, orders = self.product, _orders(self.product)
        price = _price(orders.best(2.0 * self.uses, FIRST_ORDERING_TICKS, self.budget, REMEDY))
        if self._is_worth_a_trial(price) and (circuit := self._by_search(min(price, FIRST_TRIAL))):
            return Summed(circuit, by_tables=False)
        order = orders.best(2.0 * self.uses, MOST_ORDERING_TICKS, self.budget, REMEDY)
        plan = BucketPlan(product.sizes, product.scope_starts, product.scopes, order)
        if not self._is_affordable(plan.entries):
            circuit = self._by_search(np.inf) if self._may_finish() else None
            if circuit is None:
                raise self._too_wide(plan.entries)
            return Summed(circuit, by_tables=False)
        is_dear = plan.entries > 2 * FIRST_TRIAL and self._is_worth_a_trial(plan.entries)
        if is_dear and (circuit := self._by_search(plan.entries)):
            return Summed(circuit, by_tables=False)
        circuit = plan.circuit(product.entries, self.leaves, self.budget, REMEDY)
        return Summed(circuit.with_roots(circuit.roots) if self.uses > 1 else circuit, by_tables=True)

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self.product)

    def _is_affordable(self, entries: float) -> bool:
        return entries <= MOST_ENTRIES and self.budget.allows(BYTES_PER_ENTRY * entries)

    def _is_worth_a_trial(self, price: float) -> bool:
        if price <= FEW_ENTRIES + ENTRIES_FOR_EACH_GIVEN * len(self.product.entries):
            return False
        return bool(self._encoding.is_loose.any())

    def _may_finish(self) -> bool:
        """The search cannot if the variables where it gains nothing are too wide for tables by themselves."""
        product, is_loose = self.product, self._encoding.is_loose
        if not is_loose.any():
            return False
        is_kept = ~is_loose[product.scopes]
        starts = np.append(0, np.cumsum(is_kept))[product.scope_starts].astype(np.int32)
        orders = _orders(product._replace(scope_starts=starts, scopes=product.scopes[is_kept]))
        return _price(orders.best(2.0, FIRST_ORDERING_TICKS, self.budget, REMEDY)) <= MOST_ENTRIES

    def _by_search(self, price: float) -> Circuit | None:
        """None if it does not prove cheaper than tables of this price."""
        clauses, slots = self._encoding.clauses, self._encoding.slots
        shown = np.ones(clauses.variables, np.bool_)
        try:
            return compile_if_cheaper(price, clauses, shown, slots, self.leaves, self.budget)
        except LimitError as error:  # Its remedies are those for a formula.
            cause = error.diagnostics[0]
            if price < np.inf and cause.code != "time-budget":
                return None
            hint = REMEDY if cause.code == "circuit-size" else f"raise the budget, or {REMEDY}"
            raise limit_error(cause.code, cause.message, hint) from None

    def _too_wide(self, entries: float) -> LimitError:
        if entries <= MOST_ENTRIES:
            return self.budget.out_of_memory(f"compiling a network with {entries:,} table entries", REMEDY)
        message = f"exact inference on this network needs tables of about {entries:.1e} entries"
        return limit_error("network-too-wide", message, REMEDY)


def _orders(product: TableProduct) -> OrderSearch:
    count = len(product.sizes)
    graph = Neighbours(*graph_of_cliques(count, product.scope_starts, product.scopes))
    return OrderSearch(graph, np.log2(product.sizes), np.zeros(count, np.bool_))


def _price(order: EliminationOrder) -> float:
    return 2.0 ** min(order.cost, 1000)
