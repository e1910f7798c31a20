import pickle

import numpy as np
import pytest

from pecten import DataError, rules
from pecten.rules import tasks
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.mining import miner
from pecten.rules.ruleset import Variable
from pecten.rules.table import ASKED
from tests.rules.oracle import family, groundings, random_triples


def listing(rule_set):
    return sorted((str(rule), rule.support, rule.predicted) for rule in rule_set)


@pytest.mark.parametrize("identity", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_counts_are_those_of_the_definition(seed, identity):
    triples = random_triples(seed, entities=8, relations=2, count=26)
    lengths = {"max_length": 5 if identity else 3, "grounded_length": 3, "acyclic_length": 2}
    mined = rules.mine(triples, work=10, object_identity=identity, **lengths)
    assert {rule.kind for rule in mined} >= {"path", "constant", "dangling", "zero"}
    assert len(set(map(str, mined))) == len(mined)
    for rule, row in zip(mined, mined.table.rows):
        found = groundings(rule, triples, identity)
        predicted, place = {head for head, _ in found}, 0 if isinstance(rule.head.first, Variable) else 2
        correct = {head for head, body in found if head in triples and (rule.kind != "path" or head not in body)}
        subjects = {triple[place] for triple in triples if triple[1] == rule.head.relation}
        asked = {head for head in predicted if head[place] in subjects}
        expected = (len(correct), len(predicted if rule.body else asked), len(asked))
        assert (rule.support, rule.predicted, row[ASKED]) == expected, str(rule)


def test_every_kind_of_rule_is_found():
    triples = [(f"p{i}", *rest) for i in range(5) for rest in [("likes", f"p{i}"), ("is", "vain"), ("owns", f"m{i}")]]
    triples += [(f"m{i}", "shows", f"p{i}") for i in range(5)]
    assert {
        "owns(X,Y) <= shows(Y,X)",
        "likes(X,X) <= is(X,vain)",
        "is(X,vain) <= likes(X,X)",
        "is(X,vain) <= owns(X,A)",
        "is(X,vain) <= ",
    } <= set(map(str, rules.mine(triples, work=10)))


def test_a_hub_is_counted_without_being_scanned():
    triples = [("hub", "has", f"n{i}") for i in range(12_000)] + [
        (f"s{i}", "has", f"n{j}") for i in (0, 1) for j in (0, 1)
    ]
    mined = rules.mine(triples, work=1, max_length=0)
    assert ("has(X,n0) <= has(X,n1)", 3, 3) in listing(mined)


def test_a_large_body_is_estimated_from_a_sample():
    triples = [(f"a{i}", "p", f"b{i}") for i in range(30_000)] + [(f"a{i}", "q", f"b{i}") for i in range(0, 30_000, 4)]
    (rule,) = rules.mine(triples, work=1, max_length=1).best(relation="q", kind="path")
    assert rule.predicted == 2000
    assert rule.confidence == pytest.approx(0.25, abs=0.04)


DENSE = random_triples(0, entities=60, relations=12, count=1500)


def test_work_repeats_on_any_number_of_threads_and_order_of_lines(monkeypatch):
    first = rules.mine(DENSE, work=20, seed=3)
    monkeypatch.setattr(tasks, "thread_count", lambda: 1)
    second = rules.mine(DENSE[::-1], work=20, seed=3)
    assert first.stopped == "work"
    assert np.array_equal(first.table.rows, second.table.rows)
    assert not np.array_equal(first.table.rows, rules.mine(DENSE, work=20, seed=4).table.rows)


def test_ctrl_c_keeps_rules_and_resuming_loses_none(monkeypatch, tmp_path):
    whole, run, calls = rules.mine(DENSE, work=1e6, max_length=2), miner.CountPaths.run, iter(range(1000))

    def interrupted(task, graph):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return run(task, graph)

    with monkeypatch.context() as patch:
        patch.setattr(miner.CountPaths, "run", interrupted)
        patch.setattr(tasks, "thread_count", lambda: 1)
        part = rules.mine(DENSE, work=1e6, max_length=2)
    assert (part.stopped, whole.stopped) == ("interrupted", "exhausted")
    assert 0 < len(part) < len(whole)
    part.save(tmp_path / "part")
    assert listing(rules.mine(DENSE, work=1e6, max_length=2, resume=tmp_path / "part")) == listing(whole)


def test_resuming_goes_on_from_the_last_round():
    first = rules.mine(DENSE, work=1)
    second = rules.mine(DENSE, work=1, resume=first)
    assert (first.checkpoint.rounds, second.checkpoint.rounds) == (1, 2)
    assert len(second) > len(first)


def test_resuming_keeps_the_meaning_of_the_earlier_rules():
    first = rules.mine(DENSE, work=1, object_identity=False)
    second = rules.mine(DENSE, work=1, resume=first)
    assert (second.object_identity, second.checkpoint.rounds) == (False, 2)
    with pytest.raises(DataError, match="object_identity=False"):
        rules.mine(DENSE, work=1, resume=first, object_identity=True)


def test_resuming_on_other_triples_counts_every_rule_again():
    before = random_triples(0, entities=8, relations=2, count=40)
    after = before[8:]
    first = rules.mine(before, work=5, max_length=2, acyclic_length=2)
    afresh = listing(rules.mine(after, work=5, max_length=2, acyclic_length=2))
    resumed = listing(rules.mine(after, work=0, resume=first))
    earlier = set(map(str, first))
    assert resumed == [each for each in afresh if each[0] in earlier]
    assert 0 < len(resumed) < len(first)


def test_seconds_stop_mining():
    assert rules.mine(DENSE, seconds=0.05, max_length=5).stopped == "seconds"


def test_tasks_survive_pickling():
    graph = KnowledgeGraph(family()[0])
    task = miner.CountPaths(np.array([[0, 1]], np.int32), np.ones(graph.labels, bool), rules.MiningSettings(), (0,))
    copy, graph_copy = pickle.loads(pickle.dumps((task, graph)))
    assert copy.run(graph_copy)[0].rows.tolist() == task.run(graph)[0].rows.tolist() != []


def test_heads_can_be_chosen():
    assert {rule.head.relation for rule in rules.mine(family()[0], work=5, relations=["lives"])} == {"lives"}


@pytest.mark.parametrize("options", [{"seconds": -1}, {"max_length": 99}, {"relations": ["r"]}, {"work": float("nan")}])
def test_bad_options(options):
    with pytest.raises(DataError):
        rules.mine(DENSE, **options)


def test_options_may_be_numpy_numbers():
    triples, options = random_triples(0, entities=8, relations=2, count=26), {"effort": 1000, "max_length": 2}
    as_numpy = {name: np.int32(value) for name, value in options.items()}
    assert listing(rules.mine(triples, work=1, **as_numpy)) == listing(rules.mine(triples, work=1, **options)) != []
