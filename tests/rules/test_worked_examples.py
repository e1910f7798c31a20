from fractions import Fraction

import numpy as np
import pytest

from pecten import rules
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.rnnlogic import EM, Coverage, TableGenerator
from tests.rules.oracle import ACADEMIC, rows_of

TRAIN = [*rows_of(ACADEMIC / "train.tsv"), ("alice", "grandAdvisor", "carol"), ("bob", "grandAdvisor", "erin")]
TABLE = {
    "grandAdvisor(X,Y) <= advises(X,A), advises(A,Y)": (2, 2),
    "grandAdvisor(X,carol) <= advises(X,A), advises(A,carol)": (1, 1),
    "grandAdvisor(X,erin) <= advises(X,A), advises(A,erin)": (1, 1),
    "grandAdvisor(alice,Y) <= advises(A,Y), advises(alice,A)": (1, 1),
    "grandAdvisor(bob,Y) <= advises(A,Y), advises(bob,A)": (1, 1),
    "affiliated(X,mit) <= advises(X,A), affiliated(A,mit)": (1, 1),
    "affiliated(alice,Y) <= affiliated(A,Y), advises(alice,A)": (1, 1),
    "affiliated(bob,Y) <= affiliated(A,Y), advises(A,bob)": (1, 1),
    "affiliated(X,Y) <= advises(X,A), affiliated(A,Y)": (1, 2),
    "affiliated(X,mit) <= advises(A,X), affiliated(A,mit)": (1, 2),
    "advises(X,bob) <= affiliated(X,A), affiliated(bob,A)": (1, 2),
    "advises(alice,Y) <= affiliated(Y,A), affiliated(alice,A)": (1, 2),
    "affiliated(X,Y) <= advises(A,X), affiliated(A,Y)": (1, 3),
    "advises(X,Y) <= affiliated(X,A), affiliated(Y,A)": (1, 8),
}


@pytest.fixture(scope="module")
def mined():
    lengths = {"max_length": 2, "grounded_length": 2, "acyclic_length": 0, "zero_rules": False}
    return rules.mine(TRAIN, work=100, min_support=1, object_identity=False, head_only=["grandAdvisor"], **lengths)


def test_the_fourteen_rules(mined):
    assert len(mined) == 14
    assert {str(rule): (rule.support, rule.predicted) for rule in mined} == TABLE
    confidences = {Fraction(c).limit_denominator(100) for c in mined.confidences(pessimism=1)}
    assert confidences == {Fraction(2, 3), Fraction(1, 2), Fraction(1, 3), Fraction(1, 4), Fraction(1, 9)}


@pytest.mark.parametrize("aggregation", ["max", "noisy-or"])
@pytest.mark.parametrize(("ties", "mrr"), [("best", 0.6944), ("mean", 0.3425), ("expected", 0.3860)])
def test_ranks(mined, aggregation, ties, mrr):
    result = rules.evaluate(mined, TRAIN, None, ACADEMIC / "test.tsv", ties, aggregation=aggregation, pessimism=1)
    assert (result.better + 1).tolist() == [[3, 3], [1, 1], [1, 2]]
    assert (result.better + result.tied).tolist() == [[12, 13], [13, 12], [1, 2]]
    assert result.mrr == pytest.approx(mrr, abs=5e-5)


@pytest.mark.parametrize(("aggregation", "score"), [("max", 1 / 3), ("noisy-or", 11 / 27)])
def test_score_of_a_candidate(mined, aggregation, score):
    explanation = rules.explain(mined, TRAIN, "bob", "advises", "bob", aggregation=aggregation, pessimism=1)
    assert explanation.score == pytest.approx(score)


def test_em_with_a_table_as_the_generator():
    graph = KnowledgeGraph(TRAIN)
    head, best = graph.label("grandAdvisor"), np.array([[graph.label("advises")] * 2])
    table = TableGenerator(np.flatnonzero(~graph.label_mask(["grandAdvisor"])).tolist(), max_length=2)
    em = EM(graph, [head], table, Coverage(0.5), samples=110, keep=4, prior_weight=0.1)
    assert len(table.chains) == 110
    for probability, first, second in [
        (0.504545, 1.53, -0.47),
        (0.752273, 1.9316, -0.5394),
        (0.876136, 1.9715, -0.6087),
    ]:
        scored = em.step()[head]
        assert scored.chains[:1].tolist() == best.tolist()
        assert scored.scores[:2] == pytest.approx([first, second], abs=5e-5)
        assert np.exp(table.log_probabilities(head, best)) == pytest.approx([probability], abs=5e-7)
