import math

import numpy as np
import pytest

from pecten import rules
from pecten.rules.evaluation.splits import Split
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.rnnlogic import EM, LinearContribution, TableGenerator
from pecten.rules.rnnlogic.groundings import ground, ground_training
from pecten.rules.rnnlogic.lstm import LSTMGenerator
from pecten.rules.rnnlogic.predictor import fit_weights
from tests.rules.oracle import family, random_triples, ranks, ranks_in


@pytest.mark.parametrize("seed", range(3))
def test_walk_counts_are_matrix_products_without_the_query_edge(seed):
    graph = KnowledgeGraph(random_triples(seed, relations=2))
    chains, (entities, labels, targets) = TableGenerator(range(4), 3).chains, graph.directed_edges()
    for x, label, answer in list(zip(entities.tolist(), labels.tolist(), targets.tolist()))[::9]:
        adjacency = np.zeros((graph.labels, graph.size, graph.size))
        adjacency[labels, entities, targets] = 1
        adjacency[label, x, answer] = adjacency[label ^ 1, answer, x] = 0
        walks = np.array([np.linalg.multi_dot([np.eye(graph.size)[x], *adjacency[c[c >= 0]]]) for c in chains])
        matrix = ground(graph, label, chains, np.array([x]), np.array([answer]), biased=False)
        found = np.zeros_like(walks)
        found[matrix.columns, matrix.candidates[matrix.rows]] = np.expm1(matrix.values)
        assert found == pytest.approx(walks * (adjacency[label, x] == 0), rel=1e-5)


def test_the_lstm_is_a_distribution_and_learns():
    generator, every = LSTMGenerator(np.ones(4, bool), 3, hidden=16), TableGenerator(range(4), 3).chains
    assert np.exp(generator.log_probabilities(0, every)).sum() == pytest.approx(1, abs=1e-4)
    wanted = np.array([[1, 2, -1], [3, 3, 0]], np.int32)
    for _ in range(6):
        generator.update({0: (wanted, np.array([0.8, 0.2]))}, pretraining=True)
    assert generator.best(0, 2).tolist() == wanted.tolist()
    assert [1, 2, -1] in generator.sample(0, 50).tolist()


def test_the_e_step_selects_rules_for_each_query():
    """The second rule does well in sum, but only repeats the first. The third alone serves the last query."""
    gains = np.array([[5.0, 4, 0, 0], [5, 4, 0, 0], [5, 4, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]])
    table = TableGenerator(range(4), 1, rate=1)
    em = EM(KnowledgeGraph(random_triples(0, relations=2)), [0], table, lambda *_: gains, keep=1)
    scored = em.step()[0]
    assert scored.chains[:2].tolist() == [[0], [1]] and scored.most_selected(2).tolist() == [[0], [2]]
    assert np.exp(table.log_probabilities(0, np.array([[0], [2]]))) == pytest.approx([0.75, 0.25])


def test_a_contribution_is_the_answers_lead_over_the_mean_candidate():
    graph, chains = KnowledgeGraph(random_triples(0, relations=2)), TableGenerator(range(4), 2).chains
    matrix = ground_training(graph, 0, chains, 100)
    weights, dense = fit_weights(matrix, len(chains), 10, steps=12), np.zeros((len(matrix.candidates), len(chains) + 2))
    dense[matrix.rows, matrix.columns] = matrix.values
    found = LinearContribution()(graph, 0, chains)
    assert (matrix.answer_rows >= 0).all()
    for query, answer in enumerate(matrix.answer_rows):
        lead = dense[answer] - dense[matrix.row_starts[query] : matrix.row_starts[query + 1]].mean(0)
        assert found[query] == pytest.approx((weights * lead)[:-2], abs=1e-5)


def test_the_whole_method():
    train, valid, test = family()
    outcome = rules.train_rnnlogic(train, valid, test, plus=True, rules=12, max_length=2, rounds=1, epochs=2)
    assert list(outcome.evaluations) == ["frequent", "baseline", "rnnlogic", "rnnlogic+"]
    assert min(each.mrr for each in outcome.evaluations.values()) > 0.75
    assert "mother(X,Y) <= father(X,A), spouse(Y,A)" in {str(rule) for rule in outcome.model.rule_set()}
    assert outcome.model.weighted_rules()[0]["weight"] > 1


def test_ranks_with_a_replaced_generator():
    train, valid, test = family(couples=12)
    model = rules.train_rnnlogic(
        train, valid, test, rules=30, max_length=2, generator=TableGenerator(range(10), 2)
    ).model
    graph = model.graph

    def score(triple, end):
        entity, other = map(graph.entity, triple[::2] if end == "tail" else triple[::-2])
        ((candidates, logits, _),) = model.logits(graph.label(triple[1]) + (end == "head"), np.array([entity]))
        return dict(zip(candidates.tolist(), logits.tolist())).get(other, -math.inf)

    split = Split.of(graph, rules.read_triples(test), "test", [rules.read_triples(valid)])
    assert ranks_in(model.evaluate(split)) == ranks(score, train, valid, test)
