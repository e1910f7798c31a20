"""Counting given rules again, on other triples than those that they were learned from."""

from dataclasses import replace

import numpy as np

from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import UNLIMITED
from pecten.rules.mining.constants import CountLongRules
from pecten.rules.mining.paths import CountPaths
from pecten.rules.ruleset import RuleSet
from pecten.rules.settings import MiningSettings
from pecten.rules.table import BODY, CONSTANT, CORRECT, END, HEAD, OWN_PREDICTED, PATH, PREDICTED, REFINED, RuleTable
from pecten.rules.tasks import Task, Workers, results_of

_BODIES_PER_TASK, _RULES_PER_TASK = 128, 4096


def recounted(table: RuleTable, graph: KnowledgeGraph, settings: MiningSettings, workers: Workers) -> RuleTable:
    """Those of the rules that have enough support and confidence in `graph`, with their counts there."""
    is_path = table.kinds() == PATH
    chains = table.chains[np.unique(table.rows[is_path, BODY])]
    every_head = np.ones(graph.labels, bool)
    tasks: list[Task] = [
        CountPaths(chains[at : at + _BODIES_PER_TASK], every_head, settings, (settings.seed, at))
        for at in range(0, len(chains), _BODIES_PER_TASK)
    ]
    rows = table.rows[~is_path]
    walks = np.hstack([rows[:, [HEAD, CONSTANT, END]], table.chains[rows[:, BODY]]])
    for at in range(0, len(walks), _RULES_PER_TASK):
        tasks.append(CountLongRules(walks[at : at + _RULES_PER_TASK], settings, UNLIMITED))
    counted = RuleTable.joined([part for part, _ in results_of(tasks, graph, "Counting again", workers)])
    return counted[counted.is_in(table)].without_repeats()


def with_new_counts(rules: RuleSet, graph: KnowledgeGraph, workers: Workers) -> RuleTable:
    """The rules' own table with the counts of `graph`. A rule that mining would not have kept there has no support.

    Refined rules keep their counts: each rests on so many facts that no one of them shows.
    """
    table, places = rules.table_over(graph)
    is_plain = table.kinds() != REFINED
    table, places = table[is_plain], places[is_plain]
    least = int(np.clip(table.rows[:, CORRECT].min(initial=2), 1, 2))
    settings = MiningSettings(min_support=least, min_confidence=0, object_identity=rules.object_identity)
    counted = recounted(table, graph, settings, workers)
    _, ours, theirs = np.intersect1d(table.hashes(), counted.hashes(), return_indices=True)
    rows = rules.table.rows.copy()
    rows[places, PREDICTED:] = 0
    rows[places[ours], PREDICTED:OWN_PREDICTED] = counted.rows[theirs, PREDICTED:OWN_PREDICTED]
    is_own_share_kept = table.kinds()[ours] == PATH  # A chain's own counts rest on many facts, too.
    rows[places[ours], OWN_PREDICTED:] = table.rows[ours, OWN_PREDICTED:] * is_own_share_kept[:, None]
    return replace(rules.table, rows=rows)
