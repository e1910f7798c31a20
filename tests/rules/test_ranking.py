import random
from functools import cache

import numpy as np
import pytest

from pecten import DataError, PectenWarning, rules
from pecten.rules.evaluation.holding_out import TEST, Folds
from pecten.rules.ranking import ranker
from pecten.rules.tasks import CORES
from tests.rules.oracle import (
    AGGREGATE,
    family,
    fired,
    groundings,
    random_triples,
    ranks,
    ranks_in,
    with_random_conditions,
)


@cache
def world(seed, identity):
    triples = random_triples(seed, entities=10, count=75)
    train, valid, test = triples[:-16], triples[-16:-10], triples[-10:]
    mined = rules.mine(train, work=5, object_identity=identity, max_length=4, grounded_length=2, acyclic_length=2)
    chosen = mined[sorted(random.Random(seed).sample(range(len(mined)), 150))]
    chosen = with_random_conditions(chosen, seed, 20) if identity else chosen
    return chosen, train, valid, test, fired(chosen, train)


WORLDS = pytest.mark.parametrize(("seed", "identity"), [(0, True), (1, True), (2, True), (3, False)])


@WORLDS
@pytest.mark.parametrize("aggregation", AGGREGATE)
def test_ranks_are_those_of_the_definition(seed, identity, aggregation):
    mined, *splits, confidences = world(seed, identity)
    expected = ranks(lambda *key: AGGREGATE[aggregation](confidences.get(key, [])), *splits)
    assert ranks_in(rules.evaluate(mined, *splits, aggregation=aggregation)) == expected


def test_dropping_linked_candidates():
    mined, train, valid, test, confidences = world(0, True)
    linked = [{h, t} for h, _, t in train]
    expected = ranks(lambda t, end: [] if {t[0], t[2]} in linked else confidences.get((t, end), []), train, valid, test)
    assert ranks_in(rules.evaluate(mined, train, valid, test, aggregation="max+", drop_linked=True)) == expected


@WORLDS
def test_explanations_hold_every_rule_and_grounding(seed, identity):
    mined, train, _, test, confidences = world(seed, identity)
    predictor = rules.Predictor(mined, train)
    for triple in test[:5]:
        for end in ("tail", "head"):
            explanation = predictor.explain(*triple, top=999, groundings=9999, asked=end)
            assert [reason.weight for reason in explanation.reasons] == confidences.get((triple, end), [])
            for rule, _, found in explanation.reasons:
                expected = [body for head, body in groundings(rule, train, identity) if head == triple]
                found = [[(a.first, a.relation, a.second) for a in facts] for facts in found]
                if rule.conditions:  # Its facts alone ground the rule, apart from what it negates.
                    positive = rule._replace(conditions=tuple(c for c in rule.conditions if not c.is_negated))
                    assert set(found[0]) <= set(train) and triple in dict(groundings(positive, found[0]))
                else:
                    assert sorted(found) == sorted(expected)


def test_pca_confidence_counts_only_subjects_that_have_the_relation():
    train = [(f"p{i}", "works", f"c{i % 2}") for i in range(8)] + [(f"p{i}", "lives", f"c{i % 2}") for i in range(3)]
    train.append(("p3", "lives", "c0"))
    mined = rules.mine(train, work=1, max_length=1).best(relation="lives", kind="path")
    for measure, expected in (("standard", 3 / 8), ("pca", 3 / 4)):
        (best,) = rules.predict(mined, train, "p7", "lives", confidence=measure, pessimism=0)
        assert best == ("p7", "lives", "c1", pytest.approx(expected))


def test_a_step_limit_is_reported():
    train = [(f"n{i}", "in", "hub") for i in range(3000)] + [("n0", "near", "n1")]
    rule = rules.parse_rules("9 3 0.3 near(X,Y) <= in(X,A), in(Y,A)")
    limited, free = (rules.evaluate(rule, train, None, [("n2", "near", "n3")], max_steps=steps) for steps in (100, 0))
    assert (limited["queries_with_skipped_rules"], free["queries_with_skipped_rules"]) == (2, 0)
    assert (limited.tied.max(), free.tied.max()) == (3001, 2999)


def test_a_hub_hides_no_rule_from_one_query(monkeypatch):
    monkeypatch.setattr(ranker, "_LOOSE_STEPS", 100)
    train = [("q", "in", "hub")] + [(f"p{i}", *edge) for i in range(500) for edge in (("in", "hub"), ("likes", "tea"))]
    rule = rules.parse_rules("100 10 0.1 likes(X,Y) <= in(X,A), in(B,A), likes(B,Y)")
    assert rules.predict(rule, train, "q", "likes")[0].tail == "tea"
    assert rules.explain(rule, train, "q", "likes", "tea").fired == 1
    with pytest.warns(PectenWarning, match="some rules were skipped"):
        assert rules.predict(rule, train, "q", "likes", max_steps=100) == []


def test_test_triples_in_train_are_left_out():
    mined, train, valid, test, _ = world(0, True)
    with pytest.warns(PectenWarning, match="2 test triples of 12 are also in train"):
        leaky = rules.evaluate(mined, train, valid, test + train[:2])
    assert ranks_in(leaky) == ranks_in(rules.evaluate(mined, train, valid, test))
    with pytest.raises(DataError, match="every test triple"):
        rules.evaluate(mined, train, valid, train)


def test_unseen_names_are_ranked_by_chance():
    mined, train, *_ = world(0, True)
    result = rules.evaluate(mined, train, None, [("new", "unheard", "e0")])
    assert ranks_in(result) == [[(0, 11), (0, 11)]]
    assert result.by_relation()["unheard"]["hits@10"] == pytest.approx(10 / 11)


@cache
def family_rules():
    return rules.mine(family()[0], work=20, max_length=3)


def test_the_values_of_a_functional_relation_exclude_each_other():
    train = [(f"p{i}", "gender", "mf"[i % 2]) for i in range(400)]
    train += [(name, "acts", film) for name in ("p0", "new") for film in ("western", "musical")]
    given = rules.parse_rules("995 900 0.9 gender(X,m) <= acts(X,western)\n995 800 0.8 gender(X,f) <= acts(X,musical)")
    open_query = {each.tail: each.score for each in rules.predict(given, train, "new", "gender")}
    assert open_query == pytest.approx({"m": 9 / 14, "f": 4 / 14}, abs=0.03)
    second_value = 0.8 * (0.5 / 401) / 0.05
    assert rules.predict(given, train, "p0", "gender") == [("p0", "gender", "f", pytest.approx(second_value))]
    assert rules.predict(given, train, None, "gender", "f")[1] == ("p0", "gender", "f", pytest.approx(second_value))


def test_each_side_and_the_baseline_of_frequency():
    mined, train, valid, test, _ = world(0, True)
    result = rules.evaluate(mined, train, valid, test)

    def frequency(triple, end):
        return sum(each[1:] == triple[1:] if end == "tail" else each[:2] == triple[:2] for each in train)

    assert ranks_in(result.baseline) == ranks(frequency, train, valid, test)
    worst = rules.evaluate(mined, train, valid, test, ties="worst")
    for side, end in enumerate(("tail", "head")):
        assert worst.by_side()[end]["mrr"] == pytest.approx(np.mean(1 / (worst.better + worst.tied)[:, side]))


def test_mining_again_gives_the_rules_with_constants_that_mining_gives():
    triples = rules.read_triples(random_triples(0, entities=40, relations=2, count=900))
    folds = Folds(rules.mine(triples, work=5, max_length=2), triples, CORES)
    afresh = rules.mine(folds.rest(TEST), work=5, max_length=2)
    assert sorted(folds.without(TEST).rules.best(kind="constant")) == sorted(afresh.best(kind="constant")) != []


def test_a_test_set_that_is_held_out_of_train_is_not_known_to_the_rules():
    noise = random_triples(0, entities=150, relations=2, count=1500)
    mined = rules.mine(noise, work=5, max_length=2)
    result = rules.evaluate(mined, noise)
    with pytest.warns(PectenWarning, match="cannot be mined again"):
        rules.evaluate(mined.best(kind="path"), noise)
    assert 100 < result["triples"] < 200
    assert result.mrr < 0.06  # Chance gives 0.04.
    others = random_triples(1, entities=150, relations=2, count=600)
    known, unknown = (np.mean([each.score for each in rules.score(mined, noise, some)]) for some in (noise, others))
    assert known == pytest.approx(unknown, rel=0.25)


def test_rankings_written_and_scored(tmp_path):
    train, valid, test = family()
    result = rules.evaluate(family_rules(), train, valid, test, rankings=tmp_path / "rankings", top=1000)
    listed = rules.evaluate_rankings(tmp_path / "rankings", train, valid, test)
    assert ((result.better <= listed.better) & (listed.better < result.better + result.tied)).all()
    assert [each.triple for each in rules.read_rankings(tmp_path / "rankings")] == test


def test_unknown_names_get_a_suggestion():
    with pytest.raises(DataError, match="did you mean `mum1`"):
        rules.predict(family_rules(), family()[0], "mmu1", "spouse")
    with pytest.raises(DataError, match="did you mean `spouse`"):
        rules.predict(family_rules(), family()[0], "mum1", "spose")
