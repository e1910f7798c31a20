"""The inputs that rules make: a coin for a rule's probability, and a choice among the alternatives of a head."""

import numpy as np

from pecten.compiler import ir
from pecten.engine.database import Database
from pecten.engine.facts import bad_tag
from pecten.engine.host.memo import ArgumentMemo
from pecten.errors import Span
from pecten.provenance.base import Provenance, within
from pecten.runtime.jit import Array


def checked_weights(weights: Array, provenance: Provenance, source: str, span: Span) -> Array:
    """The weights without their rounding errors. Raises a DataError if one lies outside the provenance's range."""
    if not provenance.takes_tags or provenance.takes_objects:
        return weights
    fine = within(weights, provenance.lowest, provenance.highest)
    if not fine.all():
        raise bad_tag(f"a tag from {source}", weights[~fine][0], provenance, span)
    return weights.clip(provenance.lowest, provenance.highest)


class Draws:
    """The `ir.Coin` and `ir.Choice` steps of one run."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._choices: dict[object, ArgumentMemo] = {}

    def toss(self, coin: ir.Coin, weights: Array) -> Array:
        """The nodes of new, independent inputs."""
        weights = checked_weights(weights, self.database.provenance, "the rule", coin.span)
        return self.database.new_inputs(weights, "the rule", coin.span)

    def choose(self, choice: ir.Choice, keys: Array) -> Array:
        """For each row of `keys[columns, rows]`, the node of this alternative. The first to ask makes them all."""
        if choice.site not in self._choices:
            self._choices[choice.site] = ArgumentMemo(len(keys), self.database.budget.charge)
        memo = self._choices[choice.site]
        places, fresh = memo.add(keys)
        count = fresh.shape[1]
        groups = np.repeat(np.arange(count), choice.count)
        nodes = self.database.new_inputs(np.ones(len(groups)), "a choice", choice.span, groups=groups, free=True)
        memo.store(nodes[:: choice.count], np.ones(count, np.bool_))
        return memo.results[0, places] + choice.index
