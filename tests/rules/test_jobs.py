"""Scoring, completing and auditing."""

import json
import random
from functools import cache

import pytest

from pecten import DataError, PectenWarning, rules
from pecten.rules.prediction import completion
from pecten.rules.ranking import ranker
from tests.rules.oracle import entities_of, family, groundings, random_triples, with_random_conditions

TRAIN, VALID, TEST = family(couples=20)


@cache
def model(is_fitted):
    mined = rules.mine(TRAIN, work=5, max_length=2)
    return rules.fit(mined, TRAIN, VALID) if is_fitted else mined


@cache
def every_new_triple(is_fitted):
    entities, known = entities_of(TRAIN), set(TRAIN)
    triples = [(h, r, t) for h in entities for r in model(is_fitted).relations for t in entities]
    return rules.score(model(is_fitted), TRAIN, [each for each in triples if each not in known])


@pytest.mark.parametrize("is_fitted", [False, True])
def test_complete_gives_the_best_of_all_triples(is_fitted):
    scores = {each[:3]: each.score for each in every_new_triple(is_fitted)}
    ordered, predictor = sorted(scores.values(), reverse=True), rules.Predictor(model(is_fitted), TRAIN)
    for found in (predictor.complete(top=60), predictor.complete(min_score=(ordered[9] + ordered[59]) / 2)):
        assert [each.score for each in found] == pytest.approx(ordered[: len(found)], rel=1e-4)
        assert len(found) >= 10 and not found.note
    assert len(found) == sum(score >= (ordered[9] + ordered[59]) / 2 for score in ordered)
    for each in found[:8]:
        explanation = predictor.explain(*each[:3])
        assert (explanation.score, explanation.reasons[0].rule) == (pytest.approx(each.score, rel=1e-4), each.rule)


def test_complete_says_when_it_asked_only_some_queries(monkeypatch):
    monkeypatch.setattr(completion, "_ALWAYS_ASKED", 0)
    monkeypatch.setattr(completion, "_FIRST_ROUND", 4)
    quick, whole = (rules.complete(model(False), TRAIN, top=15, exhaustive=flag) for flag in (False, True))
    assert "most promising" in quick.note and not whole.note
    assert [each.score for each in quick] == [each.score for each in whole]


def test_complete_lists_more_than_a_shortlist_for_one_query():
    train = [("shop", "stocks", f"item{i}") for i in range(300)] + [("shop", "sells", f"item{i}") for i in range(3)]
    found = rules.complete(rules.parse_rules("95 90 0.9 sells(X,Y) <= stocks(X,Y)"), train, aggregation="max")
    assert len(found) == 297


@pytest.mark.parametrize(("seed", "identity"), [(0, True), (1, True), (2, False)])
def test_a_known_fact_is_scored_without_its_edge_and_its_own_support(seed, identity):
    triples = random_triples(seed, entities=9, count=50)
    mined = rules.mine(triples, work=2, object_identity=identity, max_length=3, grounded_length=2, acyclic_length=2)
    mined = mined[sorted(random.Random(seed).sample(range(len(mined)), 80))]
    mined = with_random_conditions(mined, seed, 10) if identity else mined
    loops = [each for each in triples if each[0] == each[2]]
    for found in rules.score(mined, triples, triples[:6] + loops[:2], aggregation="noisy-or"):
        rest, doubt = [each for each in triples if each != found[:3]], 1
        for rule, confidence in zip(mined, mined.confidences()):
            proposes = found[:3] in dict(groundings(rule, rest, identity))
            if proposes and rule.support > 2 and (rule.body or rule.head.first == "X"):
                doubt *= 1 - confidence * (rule.support - 1) / rule.support
        assert found.is_known and found.score == pytest.approx(1 - doubt)


def test_audit_finds_planted_errors():
    errors = [(f"child{i}_0", "father", f"dad{i + 7}") for i in range(0, 40, 8)]
    known = [each for split in family() for each in split] + errors
    mined = rules.mine(known, work=5, max_length=2)
    found = rules.audit(mined, known, top=len(known))
    assert {each[:3] for each in found} == set(known)
    assert set(errors) <= {each[:3] for each in found[:8]}
    assert rules.explain(mined, known, *found[20][:3]).score == pytest.approx(found[20].score)
    assert rules.audit(mined, known, max_score=found[20].score)[:21] == found[:21]


def test_a_hub_hides_no_rule_from_a_final_score(monkeypatch):
    monkeypatch.setattr(ranker, "_LOOSE_STEPS", 100)
    train = [("q", "in", "hub")] + [(f"p{i}", *edge) for i in range(300) for edge in (("in", "hub"), ("likes", "tea"))]
    given = rules.parse_rules("95 30 0.3 likes(X,Y) <= in(X,A), in(B,A), likes(B,Y)")
    assert rules.complete(given, train, aggregation="max")[0][:4] == ("q", "likes", "tea", pytest.approx(0.3))
    assert rules.audit(given, train, top=302, aggregation="max")[-1].score == pytest.approx(0.29)


def test_which_relation_joins_two_entities():
    head, relation, tail = next(each for each in TEST if each[1] == "mother")
    found = rules.predict(model(True), TRAIN, head=head, tail=tail)
    assert found[0][:3] == (head, relation, tail)
    assert found[0].score == pytest.approx(rules.score(model(True), TRAIN, [found[0][:3]])[0].score)
    with pytest.raises(DataError, match="needs a head"):
        rules.predict(model(True), TRAIN, relation=relation)


def test_score_keeps_the_order_and_says_which_names_are_unknown():
    asked = [TEST[0], ("nobody", "mother", "mum1"), TRAIN[0], TEST[0]]
    with pytest.warns(PectenWarning, match="1 triple with a name that is not in the graph"):
        found = rules.score(model(False), TRAIN, asked)
    assert [each[:3] for each in found] == asked and found[0] == found[3]
    assert [(each.score > 0, each.is_known) for each in found[:3]] == [(True, False), (False, False), (True, True)]
    assert rules.score(model(False), TRAIN, []) == []


def test_an_explanation_gives_the_share_of_features():
    best = rules.complete(model(True), TRAIN, top=1)[0]
    explanation = rules.explain(model(True), TRAIN, *best[:3])
    assert explanation.attribution.rules > 0 and 0 < explanation.attribution.feature_share < 1
    assert "features of the graph" in str(explanation) and json.dumps(explanation.as_dict())
    assert rules.explain(model(False), TRAIN, *best[:3]).attribution is None


@pytest.mark.parametrize("name", ["new.tsv", "new.csv"])
def test_written_triples_read_back_and_stay_text(tmp_path, name):
    tails = ["=1+1", 'say "hi"', "a\tb", "a, b"]
    train = [("a", "p", tail) for tail in tails] + [("b", "q", "c")]
    given = rules.parse_rules("9 9 1 q(X,Y) <= p(X,Y)")
    found = rules.complete(given, train, out=tmp_path / name)
    assert sorted(each.tail for each in found) == sorted(tails)
    assert "'=1+1" in (tmp_path / name).read_text()
    assert rules.score(given, train, tmp_path / name) == found
    with pytest.raises(DataError, match="also an input"):
        rules.score(given, train, tmp_path / name, out=tmp_path / name)
