import random
from functools import cache

import numpy as np
import pytest

from pecten import DataError, PectenWarning, rules
from pecten.rules.fitting import training
from pecten.rules.ranking import ranker
from tests.rules.oracle import AGGREGATE, family, fired, groundings, random_triples, ranks, ranks_in


@cache
def world(seed, identity):
    triples = random_triples(seed, entities=10, count=75)
    train, valid, test = triples[:-16], triples[-16:-10], triples[-10:]
    mined = rules.mine(train, work=5, object_identity=identity, max_length=4, grounded_length=2, acyclic_length=2)
    chosen = mined[sorted(random.Random(seed).sample(range(len(mined)), 150))]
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
                assert sorted([(a.first, a.relation, a.second) for a in facts] for facts in found) == sorted(expected)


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


@pytest.mark.parametrize("method", ["weights", "clusters", "aggregation"])
def test_fitting_helps_and_is_stored(method, tmp_path):
    train, valid, test = family()
    misleading = rules.parse_rules(
        "".join(f"100 90 0.9 lives(X,town0) <= {r}(X,A)\n" for r in ("mother", "father", "sibling"))
        + "".join(f"100 30 0.3 mother(X,Y) <= lives(X,A), lives(B,A), {r}\n" for r in ("mother(B,Y)", "spouse(Y,B)"))
        + "".join(
            f"100 30 0.3 mother(X,Y) <= lives(X,A), lives(B,A), sibling({p}), mother(C,Y)\n" for p in ("B,C", "C,B")
        )
        + "100 30 0.3 mother(X,Y) <= lives(X,A), lives(Y,A)\n100 40 0.4 mother(X,Y) <= father(X,A), spouse(Y,A)\n"
    )
    rules.fit(misleading, train, valid, method).save(tmp_path / "fitted")
    before, after = (rules.evaluate(each, train, valid, test) for each in (misleading, tmp_path / "fitted"))
    assert after.by_relation()["mother"]["mrr"] > before.by_relation()["mother"]["mrr"] + 0.05
    assert rules.evaluate(tmp_path / "fitted", train, valid, test, aggregation="discounted").mrr == before.mrr


def test_learned_ranks_are_those_of_predictions_made_without_the_test_set():
    train, valid, test = family()
    fitted, seen = rules.fit(family_rules(), train, valid), {entity for h, _, t in train for entity in (h, t)}
    test, predictor = [t for t in test if {t[0], t[2]} <= seen][:25], rules.Predictor(fitted, train)

    @cache
    def scores(head, relation, tail):
        return {each[:3]: each.score for each in predictor.predict(head, relation, tail, top=999)}

    def score(triple, end):
        return scores(*((*triple[:2], None) if end == "tail" else (None, *triple[1:]))).get(triple, 0)

    assert ranks_in(rules.evaluate(fitted, train, None, test)) == ranks(score, train, [], test)


def test_calibration(tmp_path):
    train, valid, test = family(couples=300)
    calibrated, reliability = rules.calibrate(rules.mine(train, work=5, max_length=2), train, valid)
    assert reliability.error < 0.03
    assert reliability.observed[0] < 0.1 and reliability.observed[-1] > 0.6
    result = rules.evaluate(calibrated, train, valid, test)
    assert result["calibration_error"] < 0.05 and "false" in result["assumption"]
    result.reliability.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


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


def test_fitted_weights_do_not_depend_on_the_threads(monkeypatch):
    train, valid, _ = family(couples=30)
    mined, found = rules.mine(train, work=5), []
    monkeypatch.setattr(training, "_WORTH_THREADS", 0)
    for threads in (1, 3):
        monkeypatch.setattr(training, "thread_count", lambda threads=threads: threads)
        fitted = rules.fit(mined, train, valid).fitted
        found.append([fitted.parameters, fitted.offsets])
    assert found[0][1].any()
    np.testing.assert_equal(*found)
