"""Each proof of structure and each compiler on random graphs, against evaluating the graph in every world."""

import numpy as np
import pytest
from pytest import approx

from pecten.counting.circuit.choices import ChoiceCircuit
from pecten.counting.graphs import choice, parts
from pecten.counting.graphs.elimination import Elimination
from pecten.counting.graphs.marginals import with_marginals
from pecten.counting.graphs.problem import Problem
from pecten.counting.graphs.search import search
from pecten.counting.graphs.structure import Structure
from pecten.counting.graphs.sweep import sweep
from pecten.graph.factoring import factored
from pecten.graph.independence import ORDERS, group_ranks, independence
from pecten.graph.nodes import TRUE
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.runtime.threads import NEVER_STOP
from tests.exact.graphs import ACYCLIC, cycle, hierarchy, joint_probabilities, random_graph, truth_table
from tests.oracles.running import seeds


def values_of(choices, weights):
    return CircuitEvaluator(choices)(weights[None]).values[0]


def groups_beneath(graph):
    found = []
    for node, kind in enumerate(graph.kinds):
        children = [
            *graph.left[graph.starts[node] : graph.starts[node + 1]],
            *graph.right[graph.starts[node] : graph.starts[node + 1]],
        ]
        found.append({graph.groups[kind]} if kind >= 0 else set().union(*(found[child] for child in children)))
    return found


@pytest.mark.parametrize("family", ACYCLIC)
def test_what_is_proved_independent_or_exclusive_is_so(family):
    proved = np.zeros(3, int)
    for seed in seeds(60):
        graph, weights = random_graph(family, seed)
        structure, (holds, _), beneath = Structure(graph), truth_table(graph, weights), groups_beneath(graph)
        terms, (within, between) = structure.terms, independence(graph, structure.terms)
        leaders, exclusive, _ = structure.families
        for node in np.flatnonzero(terms.needed & (graph.kinds < 0)):
            own = [terms.factors[terms.firsts[t] : terms.firsts[t + 1]] for t in range(*graph.starts[node : node + 2])]
            supports = [[beneath[literal >> 1] for literal in term] for term in own]
            wholes = [set().union(*each) for each in supports]
            assert not within[node] or all(sum(map(len, each)) == len(whole) for each, whole in zip(supports, wholes))
            assert not between[node] or sum(map(len, wholes)) == len(set().union(*wholes))
            true_terms = sum((holds[term >> 1] != (term & 1)[:, None]).all(0) for term in own)
            assert not exclusive[node] or true_terms.max() <= 1
            assert holds[leaders == leaders[node]].sum(0).max() <= 1
            proved += within[node], between[node] and len(own) > 1, leaders[node] != node
    assert proved[0] > 20 and proved[1:].sum() > 5


@pytest.mark.parametrize("subtracts", [False, True])
@pytest.mark.parametrize("family", [*ACYCLIC, cycle])
def test_structure_gives_the_probability_of_what_it_solves_before_and_after_factoring(family, subtracts):
    solved_roots = np.zeros(2, int)
    for seed in seeds(60):
        graph, weights = random_graph(family, seed)
        before = Structure(graph, subtracts)
        after = Structure(factored(graph, before.tangled), subtracts)
        expected = truth_table(graph, weights)[0][graph.roots]
        for turn, structure in enumerate((before, after)):
            holds, chances = truth_table(structure.graph, weights)
            assert (holds[structure.graph.roots] == expected).all(), seed
            (nodes,) = structure.solves(np.arange(len(holds))).nonzero()
            found = values_of(structure.circuit(structure.terms.literals[nodes]), weights)
            assert found == approx(holds[nodes] @ chances, abs=1e-12), seed
            solved_roots[turn] += structure.solves(structure.graph.roots[:1])[0]
    assert family is not hierarchy or solved_roots[1] > 2 * solved_roots[0]


def by_sweep(graph, complete, seed):
    problem = Problem.of(graph, complete, through_tuples=True)
    ranks = group_ranks(problem.terms, len(graph.groups))[seed % ORDERS]
    return problem, sweep(problem, ranks, 10**7, NEVER_STOP).draft


def by_elimination(graph, complete, seed):
    elimination = Elimination(graph, complete, 1.0)
    return elimination.problem, elimination.draft()


def by_search(graph, complete, seed):
    problem = Problem.of(graph, complete)
    return problem, search(problem, 10**8)


@pytest.mark.parametrize("compiler", [by_sweep, by_elimination, by_search])
@pytest.mark.parametrize("family", ACYCLIC)
def test_each_compiler_gives_every_query_and_every_input_under_evidence(family, compiler):
    for seed in seeds(40):
        graph, weights = random_graph(family, seed, queries=1 + seed % 5)
        totals = np.bincount(graph.groups, weights * np.isin(np.arange(len(weights)), graph.kinds))
        complete = np.isclose(totals, 1, 0, 1e-14)[graph.groups] if seed % 3 == 0 else None
        problem, draft = compiler(graph, complete, seed // 2)
        expected, (inputs,) = joint_probabilities(graph, weights), (graph.kinds >= 0).nonzero()
        if compiler is by_sweep and not problem.required.any():
            draft = draft._replace(roots=np.append(draft.roots, TRUE))
        else:
            draft = with_marginals(
                problem, draft.finished(problem.leaves.count + len(problem.queries)), graph.kinds[inputs]
            )
            expected = joint_probabilities(
                graph.with_roots(np.concatenate([graph.roots[:-1], inputs, graph.roots[-1:]])), weights
            )
        found = values_of(ChoiceCircuit(draft.finished(problem.leaves.count), problem.leaves.rests), weights)
        assert found == approx(expected, abs=1e-12), seed


@pytest.mark.parametrize("family", [*ACYCLIC, cycle])
def test_a_part_with_its_modules_and_its_gradient(family):
    for seed in seeds(40):
        graph, weights = random_graph(family, seed, queries=[1, 1, 3, 12][seed // 2 % 4])
        [(choices, queries)], _ = parts.compiled_parts(graph, None, choice.Allowance(10**7))
        assert len(queries) == len(graph.roots) - 1
        found = CircuitEvaluator(choices)(weights[None], gradient=True)
        assert found.values[0] == approx(joint_probabilities(graph, weights), abs=1e-12), seed
        random = np.random.default_rng(seed)
        mixture, way = random.random(len(graph.roots)), 1e-6 * random.normal(size=len(weights))
        change = joint_probabilities(graph, weights + way) - joint_probabilities(graph, weights - way)
        assert 2 * found.backward(mixture[None])[0] @ way == approx(change @ mixture, abs=1e-13), seed
