"""Held-out triples as queries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pecten.errors import Diagnostic, data_error, plural, warn
from pecten.rules.evaluation.metrics import RankingMetrics
from pecten.rules.files.triples import Triples, read_triples
from pecten.rules.graph import KnowledgeGraph, among, distinct
from pecten.rules.ranking.queries import QueryBatch
from pecten.runtime.jit import Array


def read_held_out(triples: Triples, name: str) -> pa.Table:
    """The triples of the split called `name`, which must have some."""
    table = read_triples(triples)
    if not len(table):
        raise data_error("no-triples", f"there are no {name} triples", "give a file with one triple on each line")
    return table


@dataclass(frozen=True)
class Split:
    """The distinct triples of a validation or test set, and their queries in batches."""

    graph: KnowledgeGraph
    triples: Array
    known: Array  # The sorted keys of these triples and of any others that are held out.
    batches: list[QueryBatch]

    @staticmethod
    def of(graph: KnowledgeGraph, table: pa.Table, name: str, also_known: Sequence[pa.Table] = ()) -> "Split":
        """The split called `name`. The triples of `also_known` are only filtered out."""
        triples = graph.numbered(table)
        keys, firsts = np.unique(graph.keys(triples)[: len(triples)], return_index=True)
        is_known = among(graph.key(*graph.directed_edges()), keys)
        if is_known.all():
            raise data_error("leak", f"every {name} triple is also in train", "give triples that train does not have")
        if leaked := int(is_known.sum()):
            message = (
                f"{plural(leaked, f'{name} triple')} of {len(keys):,} {'is' if leaked == 1 else 'are'} also in train"
            )
            warn(Diagnostic("leak", message, None, "such triples are left out, since rules can learn them by heart"))
        triples = triples[np.sort(firsts[~is_known])]
        known = distinct(graph.keys(np.concatenate([triples, *map(graph.numbered, also_known)])))
        return Split(graph, triples, known, QueryBatch.batches(graph, graph.keys(triples), known))

    def sample(self, most: int, seed: int) -> tuple[list[QueryBatch], float]:
        """Batches of up to `most` of the queries in a random order, and the share of all queries that they hold."""
        random = np.random.default_rng(seed)
        queries = np.unique(self.graph.keys(self.triples) // self.graph.size)
        chosen = random.permutation(queries)[:most]
        batches = QueryBatch.batches(self.graph, chosen * self.graph.size, self.known)
        return [batches[i] for i in random.permutation(len(batches))], len(chosen) / len(queries)

    def evaluation(self, answers: Sequence[Any], ties: str = "expected", **notes: Any) -> RankingMetrics:
        """From each batch's `better` and `tied`."""
        keys = np.concatenate([batch.keys(self.graph) for batch in self.batches])
        order = np.argsort(keys)
        places = order[np.searchsorted(keys, self.graph.keys(self.triples), sorter=order)].reshape(2, -1).T
        better, tied = (
            np.concatenate([getattr(each, name) for each in answers])[places] for name in ("better", "tied")
        )
        return RankingMetrics(better, tied, self.triples[:, 1] >> 1, self.graph.relations, ties, notes)
