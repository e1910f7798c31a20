"""The last stage of mining: for each relation, refine its best chains."""

from dataclasses import dataclass

import numpy as np

from pecten.rules import conditions as cond
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.grounding import NONE
from pecten.rules.refining.candidates import end_conditions, fitting_atoms, frequent_chains, path_conditions
from pecten.rules.refining.explaining_away import LEAST_CONFIDENCE, explained_away, has_strong_rules
from pecten.rules.refining.pairs import PairSample
from pecten.rules.refining.search import LEAST_ODDS_RATIO, ConditionSearch, CoveringRule, readability
from pecten.rules.settings import MiningSettings
from pecten.rules.table import (
    ANSWERED,
    ASKED,
    BODY,
    CONSTANT,
    CORRECT,
    END,
    HEAD,
    OWN_CORRECT,
    OWN_PREDICTED,
    PREDICTED,
    REFINED,
    ROW_WIDTH,
    RuleTable,
    lengths_of,
    mirrored_conditions,
    padded,
    reversed_chains,
    row_hashes,
)
from pecten.runtime.jit import Array
from pecten.runtime.structures.ragged import starts_of

_BEST_CHAINS = 16
_LEAST_NEW_SHARE = 0.05
_FEWEST_TRIPLES = 20  # Fewer cannot show that a condition helps.
_LEAST_STEPS, _MOST_STEPS = 2_000_000, 60_000_000  # For one relation.

_Member = tuple[int, CoveringRule]  # A parent's number, and a rule of its family.


@dataclass(frozen=True)
class RefineRelation:
    """A task: the refined rules of one relation, and its other rules with the counts that those leave them."""

    label: int
    rules: RuleTable  # The relation's best path rules, and those of any kind that are not very weak.
    best: Array  # The chains of the former.
    walkable: Array
    settings: MiningSettings
    budget: int

    def run(self, graph: KnowledgeGraph) -> RuleTable:
        """Pairs are listed from the end that has more entities, and the rules are turned round afterwards."""
        s, is_turned = self.settings, len(graph.subjects(self.label ^ 1)) > len(graph.subjects(self.label))
        label = self.label ^ is_turned
        frequent = frequent_chains(graph, label, self.walkable, s.max_length or 0, s.seed)
        parents = _distinct([reversed_chains(self.best) if is_turned else self.best, frequent])
        if not len(parents):
            return RuleTable.joined([])
        short = parents[lengths_of(parents) <= cond.MAX_PATH, : cond.MAX_PATH]
        chains = _distinct([short, fitting_atoms(graph, label, self.walkable)])
        sample = PairSample.of(graph, label, parents, chains, self.budget, s.seed)
        if np.count_nonzero(sample.pairs.is_true) < _FEWEST_TRIPLES // 2:
            return RuleTable.joined([])
        rows_by_parent = [np.flatnonzero(sample.pairs.parents & (1 << parent)) for parent in range(len(parents))]
        on_pairs = path_conditions(sample.pairs, chains)
        on_ends = end_conditions(graph, label, self.walkable, sample, _surprises(sample, rows_by_parent))
        search = ConditionSearch.of(sample, [on_pairs, *on_ends], label, s.min_support)
        table = self._families(search, parents, rows_by_parent)
        table = _turned(table) if is_turned else table
        if not has_strong_rules(table, int(sample.pairs.is_true.sum())):
            return table
        table = explained_away(with_refinements(self.rules, [table]), graph, label, self.budget // 2, s.seed)
        return table[table.rows[:, OWN_PREDICTED] > 0]

    def _families(self, search: ConditionSearch, parents: Array, rows_by_parent: list[Array]) -> RuleTable:
        """The refinements of each chain that has any, and the chain itself with what they leave."""
        sample, chains, refined = search.sample, list[_Member](), list[_Member]()
        odds = {_key(chain): sample.odds(rows) for chain, rows in zip(parents, rows_by_parent)}
        for parent, rows in enumerate(rows_by_parent):
            refinements, left = search.refinements(rows)
            if refinements:
                chains.append((parent, CoveringRule(np.empty((0, cond.WIDTH), np.int32), rows, left)))
            refined += [(parent, each) for each in refinements if _beats_its_paths(sample, each, odds)]
        merits = [self._merit(sample, parents[parent], each) for parent, each in refined]
        members = chains + _without_redundant(sample, refined, merits)
        conditions = np.full((len(members), cond.MAX_CONDITIONS, cond.WIDTH), NONE, np.int32)
        table = np.empty((len(members), ROW_WIDTH), np.int32)
        for body, (_, member) in enumerate(members):
            conditions[body, : len(member.conditions)] = member.conditions
            table[body] = self._row(sample, body, member.rows, member.own_rows)
        return RuleTable(table, parents[[parent for parent, _ in members]], conditions)

    def _merit(self, sample: PairSample, chain: Array, refinement: CoveringRule) -> float:
        labels = np.append(chain, refinement.conditions[:, cond.CHAIN :])
        return float(sample.odds(refinement.rows) * readability(labels, self.label) ** 2)

    def _row(self, sample: PairSample, body: int, rows: Array, own_rows: Array) -> Array:
        pairs, row = sample.pairs, np.zeros(ROW_WIDTH, np.int64)
        row[[HEAD, BODY, CONSTANT, END]] = self.label, body, NONE, NONE
        row[[CORRECT, ANSWERED, ANSWERED + 1]] = np.count_nonzero(pairs.is_true[rows])
        row[PREDICTED] = sample.count(rows)
        row[ASKED] = np.count_nonzero(rows < sample.asked)
        row[ASKED + 1] = sample.count(rows[pairs.y_is_asked[rows]])
        row[OWN_PREDICTED] = max(1, sample.count(own_rows))
        row[OWN_CORRECT] = np.count_nonzero(pairs.is_true[own_rows])
        return row


@dataclass(frozen=True)
class LoadRefining:
    """A task: refine a tiny graph of its own, so that the kernels are ready before the clock starts."""

    def run(self, _: KnowledgeGraph) -> None:
        """Every pair has a second path, so each kernel is reached."""
        graph = KnowledgeGraph([(str(n), name, str(n + 1)) for n in range(_FEWEST_TRIPLES) for name in "pq"])
        rows, chains = np.zeros((1, ROW_WIDTH), np.int32), np.array([[graph.label("q")]], np.int32)
        rows[0, CONSTANT:ASKED] = NONE, NONE, 1, 1
        rules = RuleTable.of_chains(rows, chains)
        RefineRelation(0, rules, chains, np.ones(graph.labels, bool), MiningSettings(), _LEAST_STEPS).run(graph)
        explained_away(rules, graph, 0, _LEAST_STEPS, 0)


def _beats_its_paths(sample: PairSample, refinement: CoveringRule, odds: dict[tuple[int, ...], float]) -> bool:
    """A rule that does no better than one of its second paths alone only says that path's rule again."""
    conditions = refinement.conditions
    paths = conditions[(conditions[:, cond.ON] == cond.ON_PAIR) & (conditions[:, cond.NEGATED] == 0), cond.CHAIN :]
    return all(sample.odds(refinement.rows) >= LEAST_ODDS_RATIO * odds.get(_key(path), 0) for path in paths)


def _without_redundant(sample: PairSample, refined: list[_Member], merits: list[float]) -> list[_Member]:
    """Different chains often lead to much the same rule. Keep those that find true pairs which better ones miss."""
    kept, is_left = [], sample.pairs.is_true.copy()
    for number in np.argsort(np.negative(merits), kind="stable").tolist():
        rows = refined[number][1].rows
        if np.count_nonzero(is_left[rows]) >= _LEAST_NEW_SHARE * np.count_nonzero(sample.pairs.is_true[rows]):
            kept.append(refined[number])
            is_left[rows] = False
    return kept


def _key(chain: Array) -> tuple[int, ...]:
    return tuple(chain[chain != NONE].tolist())


def _distinct(blocks: list[Array]) -> Array:
    width = max(block.shape[1] for block in blocks)
    chains = np.concatenate([padded(block, width) for block in blocks])
    return chains[np.sort(np.unique(row_hashes(chains), return_index=True)[1])]


def _surprises(sample: PairSample, rows_by_parent: list[Array]) -> Array:
    surprises = np.zeros(len(sample.pairs.xs))
    for rows in rows_by_parent:
        is_true = sample.pairs.is_true[rows]
        surprises[rows] += is_true - np.count_nonzero(is_true) / max(1, len(rows))
    return surprises


def _turned(table: RuleTable) -> RuleTable:
    rows = table.rows.copy()
    rows[:, [ASKED, ASKED + 1]] = rows[:, [ASKED + 1, ASKED]]
    return RuleTable(rows, reversed_chains(table.chains), mirrored_conditions(table.conditions))


def refinable_labels(graph: KnowledgeGraph, wanted: Array) -> list[int]:
    """The forward labels of the `wanted` relations that have enough triples."""
    return [
        label for label in range(0, graph.labels, 2) if wanted[label] and graph.label_sizes[label] >= _FEWEST_TRIPLES
    ]


def refining_tasks(
    table: RuleTable, graph: KnowledgeGraph, wanted: Array, walkable: Array, settings: MiningSettings, steps: float
) -> list[RefineRelation]:
    """A task for each `wanted` relation, the largest first, to take about `steps` together."""
    rows, sizes = table.rows, graph.label_sizes
    confidences = rows[:, CORRECT] / (rows[:, PREDICTED] + 5)
    is_path, relations = rows[:, CONSTANT] == NONE, (rows[:, HEAD] >> 1).astype(np.min_scalar_type(graph.labels))
    merits = is_path * confidences * rows[:, CORRECT] / 2.0 ** table.lengths()
    order, starts = np.argsort(relations, kind="stable"), starts_of(relations, len(graph.relations))
    labels = refinable_labels(graph, wanted)
    tasks = []
    for label in sorted(labels, key=lambda label: -sizes[label]):
        own = order[starts[label >> 1] : starts[(label >> 1) + 1]]
        paths = own[is_path[own]]
        best = paths[np.argsort(-merits[paths], kind="stable")[:_BEST_CHAINS]]
        rules = table[own[(confidences[own] >= LEAST_CONFIDENCE) | np.isin(own, best)]].compacted()
        budget = int(np.clip(steps * sizes[label] / sizes[labels].sum(), _LEAST_STEPS, _MOST_STEPS))
        tasks.append(RefineRelation(label, rules, table.chains[rows[best, BODY]], walkable, settings, budget))
    return tasks


def unrefined(table: RuleTable) -> RuleTable:
    """The rules as they were before refining."""
    table = table[table.kinds() != REFINED]
    table.rows[:, [OWN_PREDICTED, OWN_CORRECT]] = 0
    return table


def with_refinements(table: RuleTable, families: list[RuleTable]) -> RuleTable:
    """Add the refined rules of `families` to `table`, and give its rules the counts that those leave them."""
    found = RuleTable.joined(families)
    is_refined = found.kinds() == REFINED
    others = found[~is_refined]
    alike = np.flatnonzero(np.isin(table.rows[:, HEAD], others.rows[:, HEAD]))
    _, ours, theirs = np.intersect1d(table[alike].hashes(), others.hashes(), return_indices=True)
    joined = RuleTable.joined([table, found[is_refined].without_repeats()])
    joined.rows[alike[ours], OWN_PREDICTED:] = others.rows[theirs, OWN_PREDICTED:]
    return joined
