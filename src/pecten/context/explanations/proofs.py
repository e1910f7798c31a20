"""The best proof trees of an atom.

The witnesses give a graph without negation. Its inputs are the facts, certain or not, the aggregates' results,
and each rule instance's uncertain side conditions. Its best proofs are sets of those, and a breadth-first search
from such a set gives the shallowest tree.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress

import numpy as np

from pecten.compiler import ir
from pecten.context.explanations.groups import GroupNumbers
from pecten.context.explanations.model import Place, Proof, ProofStep
from pecten.context.explanations.witnesses import Instance, Witness, premises, rule_text, term_columns
from pecten.context.results.worlds import EVERY_INPUT, holding_in
from pecten.counting.graphs.choice import Allowance
from pecten.engine.database import Database, fact_label
from pecten.engine.facts import FactBlock
from pecten.engine.storage.table import Table
from pecten.graph.inputs import Label
from pecten.graph.nodes import FALSE, OR, TRUE
from pecten.graph.recording import Recording
from pecten.graph.simplification import first_derivations
from pecten.provenance.base import ABSENT
from pecten.provenance.exact.ladder import single_circuit
from pecten.provenance.exact.worlds import Worlds
from pecten.provenance.registry import best_proofs
from pecten.runtime.jit import Array

MORE_CANDIDATES = 24
WORLD_BUDGET = 4_000_000

Expansion = tuple[ProofStep, list[int | ProofStep]]  # A step, and its premises: finished leaves, or nodes.


class ProofFinder:
    """Builds that graph from a run with witnesses, and searches it."""

    def __init__(
        self, database: Database, witnesses: Sequence[Witness], facts: Sequence[FactBlock], groups: GroupNumbers
    ) -> None:
        self.database, self.recording = database, Recording()
        self._groups = groups
        self._rows: dict[str, tuple[Table, Array]] = {}  # For each relation, an index and the node of each row.
        self._events: list[Array] = [np.empty(0, np.int64)]  # For each input, its node in the run's own graph.
        self._firsts: list[int] = []  # Where each run of derivations starts, and how to show one of them.
        self._expanders: list[Callable[[int], Expansion]] = []
        self._run_weights = database.recording.inputs.select_all().weights
        self._weights: Array = np.empty(0)  # Those of this graph's own inputs, once it is finished.
        self._aggregates = {each.result for each in database.plan.symbols.aggregations}
        for witness in witnesses:
            self._add_rule(witness)
        for block in facts:
            if block.relation in self._rows:
                self._add_facts(block)

    def best(self, goal: str, count: int, probabilistic: bool) -> list[Proof]:
        """`goal` is a relation without columns, whose one rule has the atom as its last premise."""
        recording, database, root = self.recording, self.database, int(self._rows[goal][1][0])
        graph, inputs = recording.graph(np.array([root]), EVERY_INPUT)
        events, self._weights = np.concatenate(self._events), inputs.weights
        used = graph.kinds[graph.kinds >= 0]
        uncertain = used[events[used] != TRUE]
        if len(uncertain):
            self._weights[uncertain] = database.evaluate(events[uncertain]).values[0]
        found: dict[frozenset[int], float] = {}
        for top, weights in self._searches(count, events, int(database.nodes_of(goal)[0])):
            proofs = best_proofs(top).proofs(graph, weights[None])[0][0]
            candidates = [frozenset(variable for _, variable in proof) for proof in proofs]
            chances, possible = [1.0] * len(proofs), [True] * len(proofs)
            if len(uncertain) and proofs:
                evaluation = database.evaluate(np.array([self._conjunction(events[list(each)]) for each in candidates]))
                chances, possible = evaluation.values[0].tolist(), evaluation.kept[0]
            found.update(compress(zip(candidates, chances), possible))
            if len(found) >= count or len(proofs) < top:
                break
        ranked = sorted(found, key=lambda proof: -found[proof])[:count]
        return [Proof(self._tree(root, list(each)), found[each] if probabilistic else None) for each in ranked]

    def _searches(self, count: int, events: Array, goal: int) -> Iterator[tuple[int, Array]]:
        """(how many candidates to find, under which weights).

        Side conditions are ranked as if they were independent, so some candidates turn out unlikely or impossible.
        The last search keeps to the likeliest world in which the atom holds, where none is.
        """
        database, weights = self.database, self._weights
        yield 2 * count, weights
        yield 2 * count + MORE_CANDIDATES, weights
        graph, inputs = database.graph(np.array([goal]), EVERY_INPUT)
        compiled = single_circuit(graph, Allowance(WORLD_BUDGET))
        if compiled and compiled(inputs.weights[None], log=True).values[0, 0] > -np.inf:
            world = Worlds(compiled.choices, inputs).most_probable()
            yield count, np.where(holding_in(database, events, world[None])[0], weights, ABSENT)

    def _conjunction(self, events: Array) -> int:
        recording = self.database.recording
        chain = recording.nodes(len(events) + 1)
        recording.derive(chain, np.append(TRUE, chain[:-1]), np.append(TRUE, events))
        return int(chain[-1])

    def _tree(self, root: int, variables: list[int]) -> ProofStep:
        kinds, steps = self.recording.kinds, dict[int, ProofStep]()
        given = np.append(TRUE, np.flatnonzero(np.isin(kinds, variables)))
        chosen = first_derivations(self.recording.derivations, len(kinds), given)
        pending, expansions = [root], dict[int, Expansion]()
        while pending:
            node = pending[-1]
            if node not in expansions:
                run = bisect_right(self._firsts, chosen[node]) - 1
                expansions[node] = self._expanders[run](int(chosen[node]) - self._firsts[run])
                pending += [part for part in expansions[node][1] if isinstance(part, int)]
            elif pending.pop() not in steps:
                step, parts = expansions[node]
                for premise in (steps[part] if isinstance(part, int) else part for part in parts):
                    step.premises += premise.premises if premise.kind == "part" else [premise]
                steps[node] = step
        return steps[root].premises[-1]

    def _nodes(self, relation: str, columns: Array) -> Array:
        """The nodes of tuples, or FALSE for those that the run did not keep."""
        if relation not in self._rows:
            table, index = self.database.tables[relation], Table(len(columns))
            index.add(table.columns)
            aggregated = relation in self._aggregates
            nodes = self._leaves(self.database.nodes_of(relation)) if aggregated else self.recording.nodes(len(table))
            self._rows[relation] = index, np.append(nodes, FALSE)
        index, nodes = self._rows[relation]
        return nodes[np.minimum(index.add(columns), len(nodes) - 1)]

    def _leaves(self, events: Array, groups: Array | None = None) -> Array:
        self._events.append(events)
        variables = self.recording.inputs.add(np.ones(len(events)), lambda _: Label(""), groups)
        return self.recording.nodes(len(variables), variables)

    def _derive(self, heads: Array, bodies: Array, expand: Callable[[int], Expansion]) -> None:
        rows = np.flatnonzero(heads != FALSE)
        self._firsts.append(len(self.recording.derivations))
        self._expanders.append(lambda i: expand(int(rows[i])))
        self.recording.derive(heads[rows], bodies[rows])

    def _add_facts(self, block: FactBlock) -> None:
        database, events = self.database, np.full(len(block), TRUE)
        variables = database.variables.get(block, np.full(len(block), -1))
        if (variables >= 0).any():
            kinds = database.recording.kinds
            inputs = np.flatnonzero(kinds >= 0)
            events[variables >= 0] = inputs[np.argsort(kinds[inputs])][variables[variables >= 0]]

        def expand(fact: int) -> Expansion:
            label = fact_label(block, fact, database.pool, database.plan.symbols.relations)
            weight = None if variables[fact] < 0 else float(self._run_weights[variables[fact]])
            group = self._groups.of_fact(block, fact) if database.provenance.exclusive else None
            return ProofStep("fact", label.text, Place.of(label.span), weight, group=group), []

        leaves = self._leaves(events, block.groups if database.provenance.exclusive else None)
        self._derive(self._nodes(block.relation, block.columns), leaves, expand)

    def _add_rule(self, witness: Witness) -> None:
        clause, columns = witness.clause, partial(term_columns, self.database, witness.atom)
        events = self.database.nodes_of(witness.atom.relation)
        bodies = np.full(len(events), TRUE)
        bodies[events != TRUE] = self._leaves(events[events != TRUE])
        nodes = {atom: self._nodes(atom.relation, columns(atom.terms)) for atom in premises(clause)}
        for each in nodes.values():
            bodies = self.recording.gates(OR, bodies, each)

        def expand(row: int) -> Expansion:
            instance, place = Instance(self.database, witness.atom, row), Place.of(clause.span)
            kind = "part" if ir.is_internal(clause.head.relation) else "rule"
            step = ProofStep(kind, instance.text(clause.head), place, rule=rule_text(clause.span))
            return step, list(self._premises(clause, instance, {atom: int(each[row]) for atom, each in nodes.items()}))

        self._derive(self._nodes(clause.head.relation, columns(clause.head.terms)), bodies, expand)

    def _premises(
        self, clause: ir.Clause, instance: Instance, nodes: dict[ir.FlatAtom, int]
    ) -> Iterator[int | ProofStep]:
        for literal in sorted(
            clause.body, key=lambda each: (each.atom if isinstance(each, ir.Not) else each).span.start
        ):
            if isinstance(literal, ir.FlatAtom) and literal.relation in self._aggregates:
                weight = float(self._weights[self.recording.kinds[nodes[literal]]])
                yield ProofStep(
                    "aggregate", instance.text(literal), Place.of(literal.span), weight if weight < 1 else None
                )
            elif isinstance(literal, ir.FlatAtom) and literal in nodes:
                yield nodes[literal]
            elif isinstance(literal, ir.Not):
                yield ProofStep("negation", instance.text(literal))
            elif isinstance(literal, ir.Call) and not ir.is_internal(literal.predicate.name):
                yield ProofStep("predicate", instance.text(literal))
            elif isinstance(literal, ir.Coin) and self.database.provenance.probabilistic:
                yield ProofStep("chance", "the rule fires", Place.of(literal.span), instance.value(literal.tag))
            elif isinstance(literal, ir.Choice) and literal.weights:
                if self.database.provenance.probabilistic:
                    text = f"alternative {literal.index + 1} of {literal.count} is drawn"
                    yield ProofStep(
                        "chance", text, Place.of(literal.span), instance.value(literal.weights[literal.index])
                    )
            elif isinstance(literal, ir.Choice):
                yield ProofStep(
                    "choice", f"head {literal.index + 1} of {literal.count} is chosen", Place.of(literal.span)
                )
