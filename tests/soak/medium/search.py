"""Runs the medium-sized trials of a range of seeds. Even seeds are programs, and odd ones graphs."""

from collections import Counter

from tests.oracles.values import Undecidable
from tests.soak.medium.graph_trials import GraphTrial
from tests.soak.medium.program_trials import ProgramTrial
from tests.soak.search import fault_of

CPU_SECONDS = 120
MOST_PLACES, MOST_GATES = 300, 3_000


def search(seeds, scale=1.0):
    """Counts, and a report for each fault. `scale` makes the largest trials smaller."""
    counts, reports = Counter(), []
    for seed in seeds:
        trial = GraphTrial(seed, MOST_GATES * scale) if seed % 2 else ProgramTrial(seed, MOST_PLACES * scale)
        counts["programs"] += 1
        try:
            if fault := fault_of(trial, CPU_SECONDS):
                counts[f"fault: {fault[0]}"] += 1
                reports.append(f"Seed {seed}: {fault[0]}: {fault[1]}\n{trial}\n")
        except Undecidable as reason:
            counts[f"not judged: {reason}"] += 1
        counts[f"with up to {10 ** len(str(trial.counts['derivations'])):>7,} derivations"] += 1
        counts += trial.counts
    return counts, reports


def missing_too_often(counts):
    """The kinds of estimate of which more than one interval in a hundred missed."""
    kinds = [name.removeprefix("intervals: ") for name in counts if name.startswith("intervals: ")]
    return [kind for kind in kinds if 100 * counts[f"intervals that miss: {kind}"] > counts[f"intervals: {kind}"]]
