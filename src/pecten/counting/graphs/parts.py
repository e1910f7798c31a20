"""Compiling one part of a graph: its modules by their structure, the rest together, and then answer by answer."""

from typing import Any

import numpy as np

from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE
from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.graphs.choice import Allowance, Outcome, alone, compile_part
from pecten.counting.graphs.problem import Draft
from pecten.counting.graphs.structure import Structure
from pecten.graph.graph import Graph
from pecten.graph.modules import find_modules, with_variables_for
from pecten.runtime.jit import Array

MOST_FAILURES = 2  # Of single answers. Those after them are larger, and are given up.
# Where an estimate can stand in, an answer may take this part of the budget, or so many fair shares.
SHARE_FOR_AN_ANSWER = 4
# Once a layer has to sample a part, more answers cost it nothing, so it keeps only small circuits beside.
SHARE_BESIDE_SAMPLING = 16


def compiled_parts(
    graph: Graph, complete: Array | None, allowed: Allowance
) -> tuple[list[tuple[ChoiceCircuit, Array]], int]:
    """Circuits, each with the queries that it has, and the work spent. A circuit's last root is the condition."""
    whole = _with_modules(graph, complete, allowed)
    found, work, waiting = [], whole.work, np.flatnonzero(~whole.finished)
    room = allowed.most_edges
    if len(waiting) and room < np.inf:
        room /= SHARE_BESIDE_SAMPLING
        allowed = allowed._replace(budget=allowed.budget // SHARE_BESIDE_SAMPLING)
    if whole.choices is not None and whole.choices.circuit.edges <= room:
        (queries,) = whole.finished.nonzero()
        circuit = whole.choices.circuit
        if len(waiting):
            circuit = circuit.with_roots(circuit.roots[np.append(queries, -1)])
        found.append((ChoiceCircuit(circuit, whole.choices.rests), queries))
        room -= circuit.edges
    if len(whole.finished) == 1 or graph.is_cyclic:  # Diagrams have tried the answers of a cycle one by one already.
        return found, work
    failures, most_work = 0, np.inf if allowed.patient else whole.work + allowed.budget
    share = 1 if allowed.patient else max(SHARE_FOR_AN_ANSWER, len(waiting) // SHARE_FOR_AN_ANSWER)
    for_one = allowed._replace(budget=allowed.budget // share)
    for query in waiting[np.argsort(graph.roots[waiting], kind="stable")].tolist():
        own = _with_modules(alone(graph, query), complete, for_one)
        work += own.work + graph.size // 4
        if own.choices is not None and own.choices.circuit.edges <= room:
            found.append((own.choices, np.array([query])))
            room -= own.choices.circuit.edges + own.choices.circuit.leaves
        else:
            failures += 1
        if failures >= (1 if allowed.patient else MOST_FAILURES) or work > most_work:
            break
    return found, work


def _with_modules(graph: Graph, complete: Array | None, allowed: Allowance) -> Outcome:
    structure, nodes = Structure(graph, allowed.subtracts), np.arange(len(graph.kinds))
    is_gate = structure.terms.needed & (graph.kinds < 0)
    modules = find_modules(graph, is_gate & structure.solves(nodes, negation_too=True))
    if not len(modules):
        return compile_part(graph, complete, allowed)
    known = None if complete is None else np.append(complete, np.zeros(len(modules), np.bool_))
    outcome = compile_part(with_variables_for(graph, modules), known, allowed)
    if outcome.choices is None:
        return outcome
    return outcome._replace(
        choices=_composed(outcome.choices, structure.circuit(np.append(2 * modules, 2 * modules + 1)))
    )


def _composed(top: ChoiceCircuit, bottom: ChoiceCircuit) -> ChoiceCircuit:
    """`top` has more variables than `bottom`, whose roots are the weights of those and then of their negations."""
    variables, count = bottom.variables, top.variables - bottom.variables
    is_plain = top.rests[:, 0] < variables
    numbers = len(bottom.rests) + np.cumsum(is_plain) - 1
    plain = top.rests[is_plain]
    plain[:, 1] = np.where(plain[:, 1] < 0, -1, numbers[plain[:, 1]])
    rests = np.concatenate([bottom.rests, plain])
    minus_one = FIRST_LEAF + variables + len(rests)
    below = np.arange(bottom.circuit.slots, dtype=np.int32)
    below[FIRST_LEAF + bottom.circuit.leaves - 1 :] += len(plain)
    weights, negations = below[bottom.circuit.roots].reshape(2, count)
    of_rests = np.where(is_plain, FIRST_LEAF + variables + numbers, negations[(top.rests[:, 0] - variables).clip(0)])
    first_node = bottom.circuit.slots + len(plain)
    own: list[Any] = [[FALSE, TRUE], FIRST_LEAF + np.arange(variables), weights, of_rests, [minus_one]]
    above = np.concatenate([*own, first_node + np.arange(top.circuit.nodes)], dtype=np.int32)
    rows = np.concatenate([below[Draft.of(bottom.circuit).rows], above[Draft.of(top.circuit).rows]])
    draft = Draft(rows, first_node + top.circuit.nodes, above[top.circuit.roots])
    return ChoiceCircuit(draft.finished(variables + len(rests) + 1), rests)
