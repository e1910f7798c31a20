"""Anytime mining, in rounds of independent tasks.

Each round samples walks, then counts the bodies that were walked most often and the next heads with constants.
A round depends only on the seed and on the rounds before it, so threads and clocks change nothing but how many fit.
"""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pecten.errors import DataError, Diagnostic, data_error, plural, warn
from pecten.rules.files.captions import CaptionSource, read_captions
from pecten.rules.files.triples import Triples
from pecten.rules.formats.loading import RuleSource, as_rules
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.mining.constants import CountHeads, CountLongRules, Heads
from pecten.rules.mining.paths import CountPaths
from pecten.rules.mining.recounting import recounted
from pecten.rules.options import require
from pecten.rules.refining.refiner import LoadRefining, refinable_labels, refining_tasks, unrefined, with_refinements
from pecten.rules.ruleset import RuleSet
from pecten.rules.settings import MiningSettings
from pecten.rules.store import Checkpoint
from pecten.rules.table import CONSTANT, HEAD, REFINED, RuleTable, distinct_rows, padded, reversed_chains, row_hashes
from pecten.rules.tasks import Task, Workers, results_of, workers_of
from pecten.rules.walks import CHAIN, LAST, Walks
from pecten.runtime.entry_points import entry_point
from pecten.runtime.jit import Array
from pecten.runtime.progress import Progress
from pecten.runtime.threads import thread_count

DEFAULT_SECONDS = 10.0
_TRIES_PER_TASK = 1 << 16
_STEPS_PER_TRY = 8
_PATH_STEPS_PER_TASK = 5_000_000
_HEAD_STEPS_PER_TASK = 10_000_000
_LARGEST_SCALE = 8
_MOST_WAITING = 500_000
_IDLE_ROUNDS_TO_STOP = 3
_REFINING_SHARE = 0.25  # Of the budget.
_REFINING_GRACE_SECONDS = 1.25  # What refining still gets if the rounds have run over.
_LEAST_REFINING_STEPS = 20_000_000
_STEPS_TO_REFINE_AGAIN, _STEPS_PER_EDGE_TO_REFINE_AGAIN = 300_000_000, 2000
_STEPS_PER_SECOND = 250_000_000  # A guess, which only sizes the samples of refining.


@dataclass(frozen=True)
class _Sample:
    """A task: what a batch of walks proposes, as distinct rows with their frequencies.

    A row is a walk. One that stands for a path body has NONE before its chain, and serves for its reverse too.
    """

    walks: Walks
    settings: MiningSettings
    width: int

    def run(self, graph: KnowledgeGraph) -> tuple[Array, Array]:
        found, s, length, rows = self.walks.run(graph), self.settings, self.walks.length, []
        if not self.walks.closed:
            dangling = found.copy()
            dangling[:, LAST] = NONE
            rows += [found, dangling]
        elif 1 < length <= s.grounded_length:
            rows.append(found)
        if self.walks.closed and length <= (s.max_length or 0):
            chains, counts = distinct_rows(found[:, CHAIN:])
            mirrored = reversed_chains(chains)
            chains = np.where((row_hashes(mirrored) < row_hashes(chains))[:, None], mirrored, chains)
            rows.append(np.pad(chains, ((0, 0), (CHAIN, 0)), constant_values=NONE))
            frequencies = np.concatenate([*(np.ones(len(each), np.int64) for each in rows[:-1]), counts])
            return distinct_rows(padded(np.concatenate(rows), self.width), frequencies)
        return distinct_rows(padded(np.concatenate(rows), self.width))


@dataclass(frozen=True)
class _InTurn:
    """A task: several others, whose results are dropped."""

    tasks: list[Task]

    def run(self, graph: KnowledgeGraph) -> None:
        for task in self.tasks:
            task.run(graph)


class _Miner:
    def __init__(
        self, graph: KnowledgeGraph, settings: MiningSettings, earlier: Checkpoint | None, workers: Workers
    ) -> None:
        self.graph, self.settings, self.workers, s = graph, settings, workers, settings
        self.wanted = np.ones(graph.labels, bool) if s.relations is None else graph.label_mask(s.relations)
        self.walkable = ~graph.label_mask(s.head_only)
        closed = [n for n in range(1, 1 + max(s.max_length or 0, s.grounded_length)) if n > 1 or s.max_length]
        self.profiles = [(n, True) for n in closed] + [(n, False) for n in range(2, s.acyclic_length + 1)]
        self.width = CHAIN + max((length for length, _ in self.profiles), default=1)
        has_constants = bool(s.grounded_length or s.acyclic_length or s.zero_rules)
        self.heads = Heads.of(graph, self.wanted & has_constants, s)
        options = asdict(replace(s, max_rules=1))
        del options["refine"]  # It has no effect on the rounds.
        key = repr([graph.fingerprint(), options])
        empty = Checkpoint(key, np.empty((0, self.width), np.int32), np.empty(0, np.int64), np.empty(0, np.uint64))
        self.state = earlier if earlier is not None and earlier.key == key else empty
        self.refines = s.refine and s.object_identity and bool(s.max_length)
        self.continues = self.state is earlier
        self.found: list[RuleTable] = []
        self.rules = self.steps = 0

    def load_kernels(self, is_timed: bool) -> None:
        """Run each kind of task on nothing, so that no round has to wait for the compiler.

        Refining needs some of its kernels only in some graphs, so without a clock it compiles them as it goes.
        """
        paths = CountPaths(np.empty((0, 1), np.int32), self.wanted, self.settings, (0,))
        tasks: list[Task] = [self._walks(1, True, 0, 0), paths, self._head_task(0, 0)]
        if max(self.settings.grounded_length, self.settings.acyclic_length) > 1:
            tasks.append(CountLongRules(np.empty((0, self.width), np.int32), self.settings, 0))
        if is_timed and self.refines and refinable_labels(self.graph, self.wanted):
            tasks.append(LoadRefining())
        results_of([_InTurn(tasks)] * len(self.workers), self.graph, "Loading", self.workers)

    def refined(self, table: RuleTable, steps: float, deadline: float) -> tuple[RuleTable, str | None]:
        """The rules with the refinements that `steps` and the `deadline` allow, and what cut that short if anything."""
        tasks = refining_tasks(table, self.graph, self.wanted, self.walkable, self.settings, steps)
        if deadline == np.inf:  # Without a clock, it is the steps that limit how many relations are refined.
            tasks = tasks[: 1 + np.searchsorted(np.cumsum([task.budget for task in tasks]), 2 * steps)]
        results: dict[int, RuleTable] = {}
        with Progress("Refining", total=len(tasks)) as progress:
            stopped = _unless_cut(lambda: self.workers.run(tasks, self.graph, results, progress.update, deadline), self)
        return with_refinements(table, [family for _, family in sorted(results.copy().items())]), stopped

    def is_exhausted(self) -> bool:
        return self.state.idle_rounds >= _IDLE_ROUNDS_TO_STOP

    def _walks(self, length: int, closed: bool, tries: int, part: int) -> Walks:
        seed, heads = (self.settings.seed, self.state.rounds, part), np.flatnonzero(self.wanted).astype(np.int32)
        return Walks(length, closed, tries * bool(len(heads)), seed, heads, self.walkable)

    def _head_task(self, start: int, stop: int) -> CountHeads:
        heads = replace(self.heads, rows=self.heads.rows[start:stop], costs=self.heads.costs[start:stop])
        return CountHeads(heads, self.walkable, self.settings)

    def head_tasks(self, count: int, last_head: int | None = None) -> tuple[list[Task], int]:
        """Up to `count` tasks for the next heads with constants, and the first head that they leave."""
        tasks: list[Task] = []
        at, costs = self.state.heads_done, self.heads.costs[:last_head]
        while at < len(costs) and len(tasks) < count:
            stop = int(np.searchsorted(costs, costs[at] + _HEAD_STEPS_PER_TASK))
            tasks.append(self._head_task(at, stop))
            at = stop
        return tasks, at

    def _body_tasks(self, chosen: Array, per_task: int) -> list[Task]:
        s, is_path = self.settings, chosen[:, 0] == NONE
        chains, walks = np.ascontiguousarray(chosen[is_path, CHAIN:]), chosen[~is_path]
        tasks: list[Task] = [
            CountPaths(chains[at : at + per_task], self.wanted, s, (s.seed, self.state.rounds, at))
            for at in range(0, len(chains), per_task)
        ]
        for at in range(0, len(walks), per_task):
            tasks.append(CountLongRules(walks[at : at + per_task], s, 10 * s.effort))
        return tasks

    def run_round(self, report: Callable[[int], None], deadline: float) -> None:
        """A round that is cut short keeps its rules, and is run again on resuming."""
        state, scale = self.state, min(_LARGEST_SCALE, 1 + self.state.rounds // 2)
        tries = min(_TRIES_PER_TASK, 256 * len(self.graph.edges.targets))
        samples = [
            _Sample(self._walks(length, closed, tries >> 2 * max(0, 3 - length), part), self.settings, self.width)
            for length, closed in self.profiles
            for part in range(2 * scale)
        ]
        sampled: dict[int, tuple[Array, Array]] = {}
        self.workers.run(samples, self.graph, sampled, report, deadline)
        if len(sampled) < len(samples):
            return
        rows, counts = zip((state.waiting, state.frequencies), *sampled.values())
        waiting, frequencies = distinct_rows(np.concatenate(rows), np.concatenate(counts))
        new = np.flatnonzero(~np.isin(row_hashes(waiting), state.counted, assume_unique=True))
        order = new[np.argsort(-frequencies[new], kind="stable")][:_MOST_WAITING]
        per_task = max(1, _PATH_STEPS_PER_TASK // self.settings.effort)
        chosen, rest = waiting[order[: 8 * scale * per_task]], order[8 * scale * per_task :]
        tasks, heads_done = self.head_tasks(4 * scale)
        tasks = self._body_tasks(chosen, per_task) + tasks
        results: dict[int, tuple[RuleTable, int]] = {}
        try:
            self.workers.run(tasks, self.graph, results, report, deadline)
        finally:
            for _, (table, steps) in sorted(results.copy().items()):
                self.found.append(table)
                self.rules, self.steps = self.rules + len(table), self.steps + steps
        self.steps += 1 + _STEPS_PER_TRY * sum(each.walks.tries * each.walks.length for each in samples)
        if len(results) == len(tasks):
            counted = np.concatenate([state.counted, row_hashes(chosen)])
            idle = 0 if tasks else state.idle_rounds + 1
            self.state = Checkpoint(
                state.key, waiting[rest], frequencies[rest], counted, state.rounds + 1, heads_done, idle
            )


@entry_point
def mine(
    train: Triples,
    seconds: float | None = None,
    work: float | None = None,
    resume: RuleSource | None = None,
    cluster: Any = None,
    labels: CaptionSource = None,
    **options: Any,
) -> RuleSet:
    """Learn rules from triples until `seconds` or `work` (in millions of steps) is spent; 10 s if neither is given.

    The same seed and work give the same rules on any number of threads or machines. Ctrl-C returns the rules found so
    far, and `resume` goes on from an earlier result. `cluster` is the address of a Dask scheduler, or a
    `distributed.Client`. `labels` is a dictionary or a file of what to show for each name, which the rules keep.
    `options` are the fields of `MiningSettings`.
    """
    settings, given_captions = MiningSettings(**options), read_captions(labels)
    seconds = DEFAULT_SECONDS if seconds is None and work is None else seconds
    for name, budget in (("seconds", seconds), ("work", work)):
        require(name, budget or 0, 0)
    with workers_of(cluster) as workers:
        earlier = None if resume is None else as_rules(resume)
        if earlier and "object_identity" not in options:
            settings = replace(settings, object_identity=earlier.object_identity)
        if earlier and earlier.checkpoint and earlier.object_identity != settings.object_identity:
            message = f"the rules to resume from were counted with `object_identity={earlier.object_identity}`"
            raise data_error("bad-option", message, "leave that option out, or mine afresh")
        graph = KnowledgeGraph(train, relations=earlier.relations if earlier else ())
        miner = _Miner(graph, settings.adapted_to(graph), earlier.checkpoint if earlier else None, workers)
        kept = [unrefined(earlier.table_over(graph)[0])] if earlier else []
        miner.rules = sum(map(len, kept))
        started = time.monotonic()
        miner.load_kernels(is_timed=seconds is not None)
        if seconds is not None:  # The first run ever compiles, and should still end near its time and have good rules.
            seconds = max(seconds / 2, seconds - (time.monotonic() - started))
        seconds, steps = np.inf if seconds is None else seconds, np.inf if work is None else work * 1e6
        deadline, share = time.monotonic() + seconds, _REFINING_SHARE if miner.refines else 0
        stopped = _unless_cut(lambda: _run(miner, (1 - share) * seconds, (1 - share) * steps), miner)
        table = RuleTable.joined(miner.found)
        if earlier and not earlier.was_mined_from(graph) and stopped != "cluster":
            kept = [recounted(kept[0][~kept[0].is_in(table)], graph, settings, workers)]
        if kept:  # The first count stays.
            table = RuleTable.joined([*kept, table] if miner.continues else [table, *kept]).without_repeats()
        if miner.refines and stopped not in ("interrupted", "cluster"):
            left = max(deadline - time.monotonic(), min(share * seconds / 2, _REFINING_GRACE_SECONDS))
            allowed = min(max(share * steps, _LEAST_REFINING_STEPS), left * _STEPS_PER_SECOND * thread_count())
            table, cut = miner.refined(table, allowed, time.monotonic() + left)
            stopped = cut or stopped
    if earlier and earlier.fitted.parts():
        message = f"the resumed rules no longer have {earlier.fitted.parts()}"
        warn(Diagnostic("not-kept", message, None, "run `fit` on the new rules"))
    if stopped == "max_rules":
        warn(Diagnostic("many-rules", f"mining stopped at {plural(len(table), 'rule')}", None, "raise `max_rules`"))
    captions = (earlier.captions if earlier else {}) | graph.captions | given_captions
    names = (graph.entities, graph.relations)
    return RuleSet(table, *names, settings.object_identity, miner.state, captions=captions, stopped=stopped)


def mined_again(rules: RuleSet, graph: KnowledgeGraph, settings: MiningSettings, workers: Workers) -> RuleTable:
    """What mining would have found in `graph`, which is most of the graph that `rules` were mined from.

    Which chains are met hardly depends on a few triples, so they are only counted again. Which rules with a constant
    are kept does, and so does refining.
    """
    before = rules.table_over(graph)[0]
    miner, table = _Miner(graph, settings, None, workers), unrefined(before)
    is_sampled = (table.rows[:, CONSTANT] == NONE) | (table.lengths() > 1)
    tasks = miner.head_tasks(len(miner.heads.rows), rules.checkpoint.heads_done if rules.checkpoint else 0)[0]
    found = [part for part, _ in results_of(tasks, graph, "Mining again", workers)]
    table = RuleTable.joined([recounted(table[is_sampled], graph, settings, workers), *found])
    wanted = np.isin(np.arange(graph.labels), before.rows[before.kinds() == REFINED, HEAD])
    steps = max(_STEPS_TO_REFINE_AGAIN, _STEPS_PER_EDGE_TO_REFINE_AGAIN * len(graph.edges.targets))
    refining = refining_tasks(table, graph, wanted, miner.walkable, settings, steps)
    return with_refinements(table, results_of(refining, graph, "Refining again", workers))


def _unless_cut(work: Callable[[], str | None], miner: _Miner) -> str | None:
    """What `work` returns; or why it was cut short, so that the rules found so far are not lost."""
    try:
        return work()
    except KeyboardInterrupt:
        return "interrupted"
    except DataError as error:
        if error.diagnostics[0].code != "cluster" or not miner.rules:
            raise
        warn(error.diagnostics[0])
        return "cluster"


def _run(miner: _Miner, seconds: float, steps: float) -> str:
    """Run rounds, and return why they stopped."""
    with Progress("Mining", total=1) as progress:

        def report(_: int) -> None:
            share = max((time.monotonic() - progress.started) / max(seconds, 1e-9), miner.steps / max(steps, 1))
            progress.update(min(1, share), plural(miner.rules, "rule"))

        while not miner.is_exhausted():
            if miner.steps >= steps:
                return "work"
            if time.monotonic() >= progress.started + seconds:
                return "seconds"
            if miner.rules >= miner.settings.max_rules:
                return "max_rules"
            miner.run_round(report, progress.started + seconds)
    return "exhausted"
