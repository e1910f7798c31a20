"""The tags of a run's relations. What several relations share is evaluated once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pecten.batch.grounded import Grounded
from pecten.batch.layout import Layout
from pecten.engine.database import Database
from pecten.errors import LimitError
from pecten.provenance.base import EXACT, Evaluation
from pecten.runtime.jit import Array

LEAST_WORTH_SHARING = 20_000  # Derivations. A smaller graph is evaluated again for each relation.
COMPANION_SHARE = 0.1  # How much other relations may add to the work of the one that is asked for.


class Tags(NamedTuple):
    """Those of one relation's tuples, in ascending order."""

    rows: Array  # The place of each tuple in the relation's table.
    values: Array
    tensor: Any  # The values again, if gradients can flow from them.
    proofs: list[Any] | None
    any_method: str | None  # That of the least exact root that was evaluated with these.
    approximate: Array | None  # The tuples that it is about, if the others are exact.
    intervals: Callable[[], Array] | None  # For estimates.

    @property
    def method(self) -> str | None:
        return self.any_method if self.approximate is None or self.approximate.any() else EXACT

    def part(self, tuples: slice) -> "Tags":
        tensor = None if self.tensor is None else self.tensor[tuples]
        proofs = None if self.proofs is None else self.proofs[tuples]
        intervals = _chosen(self.intervals, tuples) if self.intervals else None
        approximate = None if self.approximate is None else self.approximate[tuples]
        return Tags(self.rows[tuples], self.values[tuples], tensor, proofs, self.any_method, approximate, intervals)


class TagStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.completions: dict[str, TagStore] = {}  # For a relation that the run left partial, one that has it all.
        self._found: dict[tuple[str, bool], Tags] = {}

    def of(self, name: str) -> Tags:
        key = name, self._learns()
        if key not in self._found and (companions := self._companions(name)):
            self.evaluate_together([name, *companions])
        if key not in self._found:
            self._evaluate([name])
        return self._found[key]

    def evaluate_together(self, names: Sequence[str]) -> None:
        """Work ahead for relations that will be read. If that passes a limit, each gets its own try when it is."""
        names = [name for name in names if (name, self._learns()) not in self._found]
        if len(names) > 1 and self.database.provenance.shares_work:
            try:
                self._evaluate(names)
            except LimitError:
                return

    def _learns(self) -> bool:
        if not self.database.provenance.differentiable or not self.database.recording.inputs.with_objects():
            return False
        from pecten.tensors.tags import is_learning

        return is_learning()

    def _companions(self, name: str) -> list[str]:
        """The user's other relations whose tags cost little once those of `name` are being computed."""
        database, plan = self.database, self.database.plan
        if len(database.recording.derivations) < LEAST_WORTH_SHARING or plan.keyed:
            return []
        needed = {name}
        for stratum in reversed(plan.strata):
            if not needed.isdisjoint(stratum.relations):
                needed.update(stratum.relations, stratum.reads)
        shared = sum(database.derivations.get(each, 0) for each in needed)
        extra: dict[str, int] = {}  # The derivations that each relation needs beyond those.
        for stratum in plan.strata:
            own = sum(database.derivations.get(each, 0) for each in stratum.relations)
            beyond = 0 if stratum.relations[0] in needed else own + sum(extra[each] for each in stratum.reads)
            extra.update(dict.fromkeys(stratum.relations, beyond))
        others = [each for each in plan.symbols.user_relations() if each in extra and each != name]
        others = [each for each in others if each not in plan.partial]
        costs = sorted((extra[each] + len(database.tables[each]), each) for each in others)
        totals = np.cumsum([cost for cost, _ in costs])
        is_cheap = (totals <= COMPANION_SHARE * shared) & (shared >= LEAST_WORTH_SHARING)
        return [each for (_, each), cheap in zip(costs, is_cheap) if cheap]

    def _evaluate(self, names: Sequence[str]) -> None:
        """In a batch, the relations must all have samples, or none of them."""
        database, orders = self.database, list(map(self.database.order_of, names))
        nodes = np.concatenate([database.nodes_of(name)[order] for name, order in zip(names, orders)])
        samples = None
        if names[0] in database.plan.keyed:
            samples = np.concatenate(
                [database.tables[name].rows[order, 0].astype(int) for name, order in zip(names, orders)]
            )
        grounded = Grounded(database, Layout(nodes, [], samples))
        evaluation, tensor = _evaluated(grounded, database)
        exists, end = grounded.exists(evaluation.kept)[0], 0
        for name, order in zip(names, orders):
            first, end = end, end + len(order)
            (kept,) = (exists[first:end] | (order < database.tables[name].given)).nonzero()
            self._found[name, self._learns()] = _selected(evaluation, tensor, order[kept], first + kept)


def _evaluated(grounded: Grounded, database: Database) -> tuple[Evaluation, Any]:
    """With the values as a tensor too, if some tags are tensors."""
    if not grounded.stored:
        return grounded.evaluate(grounded.weights(()), draws=database.draws), None
    from pecten.tensors.passes import stored_pass

    return stored_pass(grounded, grounded.stored, database.draws)


def _selected(evaluation: Evaluation, tensor: Any, rows: Array, roots: Array) -> Tags:
    if tensor is not None:
        from pecten.tensors.tags import gathered

        tensor = gathered(tensor[0], roots)
    proofs = [evaluation.proofs[0][root] for root in roots] if evaluation.proofs else None
    approximate = None if evaluation.approximate is None else evaluation.approximate[roots]
    intervals = _chosen(evaluation.intervals, (0, roots)) if evaluation.intervals else None
    return Tags(rows, evaluation.values[0][roots], tensor, proofs, evaluation.method, approximate, intervals)


def _chosen(intervals: Callable[[], Array], index: Any) -> Callable[[], Array]:
    return lambda: intervals()[index]
