"""Counting given rules again, on other triples than those that they were learned from."""

import numpy as np

from pecten.rules.graph import Graph
from pecten.rules.grounding import UNLIMITED
from pecten.rules.mining.constants import CountLongRules
from pecten.rules.mining.paths import CountPaths
from pecten.rules.mining.settings import Settings
from pecten.rules.table import BODY, CONSTANT, END, HEAD, PATH, Table
from pecten.rules.tasks import Task, Workers, results_of

_BODIES_PER_TASK, _RULES_PER_TASK = 128, 4096


def recounted(table: Table, graph: Graph, settings: Settings, workers: Workers) -> Table:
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
    counted = Table.joined([part for part, _ in results_of(tasks, graph, "Counting again", workers)])
    return counted[counted.is_in(table)].without_repeats()
