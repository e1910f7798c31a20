"""Holding out a part of the triples that the rules were learned from.

Each triple falls in one of ten parts, by a hash. Without a file of their own, `evaluate` holds out one part and `fit`
another. `fit` also learns from the remaining parts, one at a time.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pecten.errors import data_error
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.mining.miner import mined_again
from pecten.rules.mining.recounting import with_new_counts
from pecten.rules.ruleset import RuleSet
from pecten.rules.tasks import Workers
from pecten.runtime.structures.slots import mixed_words

TEST, VALIDATION, FIRST_SPARE_PART = range(3)
_PARTS = 10
_MOST_HELD_OUT = 20_000  # A larger graph is cut into more parts.
_FEWEST_HELD_OUT = 2


class Fold(NamedTuple):
    """Rules as they would be without the held-out triples, the graph of the other triples, and the held-out ones."""

    rules: RuleSet
    graph: KnowledgeGraph
    held_out: pa.Table


class Folds:
    """The ways to hold out one part of `triples`."""

    def __init__(self, rules: RuleSet, triples: pa.Table, workers: Workers) -> None:
        self._rules, self._triples, self._workers = rules, triples, workers
        whole = KnowledgeGraph(triples, relations=rules.relations)
        hashes = mixed_words(whole.key(*whole.numbered(triples).T))
        self._parts = (hashes >> np.uint64(32)).astype(np.int64) % max(_PARTS, len(triples) // _MOST_HELD_OUT)
        self._settings = rules.checkpoint.settings() if rules.checkpoint and rules.was_mined_from(whole) else None

    def can_mine_again(self) -> bool:
        """Whether the rules are all that `mine` found in these very triples, with nothing fitted to single rules."""
        return self._settings is not None and not self._rules.fitted.is_by_rule()

    def has(self, part: int) -> bool:
        """Whether the part has enough triples, and leaves some."""
        return _FEWEST_HELD_OUT <= int((self._parts == part).sum()) < len(self._parts)

    def rest(self, part: int) -> pa.Table:
        """The triples of the other parts."""
        return self._triples.filter(self._parts != part)

    def without(self, part: int, others: list[pa.Table] | None = None, same_rules: bool = False) -> Fold:
        """Hold out one part. The triples of `others` add their names to the graph.

        Counting the rules again is not enough to make them forget the part, since it also helped to choose them. So
        they are mined again, unless that cannot be done or the caller needs the `same_rules`.
        """
        if not self.has(part):
            hint = "give validation or test triples of your own"
            raise data_error("no-triples", f"{len(self._triples):,} triples are too few to hold a tenth out", hint)
        rules, held_out = self._rules, self._triples.filter(self._parts == part)
        graph = KnowledgeGraph(self.rest(part), [held_out, *(others or [])], rules.relations)
        if self._settings is None or same_rules or not self.can_mine_again():
            rules = replace(rules, table=with_new_counts(rules, graph, self._workers))
        else:
            table = mined_again(rules, graph, self._settings, self._workers)
            rules = replace(rules, table=table, entities=graph.entities)
        return Fold(replace(rules, checkpoint=None), graph, held_out)
