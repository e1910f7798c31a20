from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pecten import DataError, rules
from pecten.rules import tasks
from pecten.rules.evaluation.splits import Split
from pecten.rules.fitting.calibration import QueryOutcomes, calibrator_gradient
from pecten.rules.fitting.training import GatherLesson, loss_gradient
from pecten.rules.graph import KnowledgeGraph
from pecten.rules.models import BIASES, FEATURES, QUERY_HIDDEN, QUERY_INPUTS, Calibrator, Reranker
from pecten.rules.ranking.probabilities import calibrated_logits
from pecten.rules.ranking.queries import QueryBatch
from pecten.rules.ranking.ranker import Ranker
from pecten.rules.ranking.reranking import RerankerPass, softmax
from tests.rules.oracle import family, random_triples, ranks, ranks_in

TRAIN, VALID, TEST = family()


@cache
def mined():
    return rules.mine(TRAIN, work=20, max_length=3)


@cache
def fitted():
    return rules.fit(mined(), TRAIN, VALID)


@pytest.mark.parametrize("method", ["weights", "clusters", "aggregation"])
def test_fitting_helps_and_is_stored(method, tmp_path):
    misleading = rules.parse_rules(
        "".join(f"100 90 0.9 lives(X,town0) <= {r}(X,A)\n" for r in ("mother", "father", "sibling"))
        + "".join(f"100 30 0.3 mother(X,Y) <= lives(X,A), lives(B,A), {r}\n" for r in ("mother(B,Y)", "spouse(Y,B)"))
        + "".join(
            f"100 30 0.3 mother(X,Y) <= lives(X,A), lives(B,A), sibling({p}), mother(C,Y)\n" for p in ("B,C", "C,B")
        )
        + "100 30 0.3 mother(X,Y) <= lives(X,A), lives(Y,A)\n100 40 0.4 mother(X,Y) <= father(X,A), spouse(Y,A)\n"
    )
    model = rules.fit(misleading, TRAIN, VALID, method)
    model.save(tmp_path / "fitted")
    before, after = (rules.evaluate(each, TRAIN, VALID, TEST) for each in (misleading, tmp_path / "fitted"))
    assert after.by_relation()["mother"]["mrr"] > before.by_relation()["mother"]["mrr"] + 0.05
    assert rules.evaluate(tmp_path / "fitted", TRAIN, VALID, TEST, aggregation="odds").mrr == before.mrr
    assert rules.predict(tmp_path / "fitted", TRAIN, "child3_0") == rules.predict(model, TRAIN, "child3_0")


def test_learned_ranks_are_those_of_predictions_made_without_the_test_set():
    seen = {entity for h, _, t in TRAIN for entity in (h, t)}
    test, predictor = [t for t in TEST if {t[0], t[2]} <= seen][:15], rules.Predictor(fitted(), TRAIN)

    @cache
    def scores(head, relation, tail):
        return {each[:3]: each.score for each in predictor.predict(head, relation, tail, top=999)}

    def score(triple, end):
        return scores(*((*triple[:2], None) if end == "tail" else (None, *triple[1:]))).get(triple, 0)

    assert ranks_in(rules.evaluate(fitted(), TRAIN, None, test)) == ranks(score, TRAIN, [], test)


def test_a_score_means_the_same_in_every_query():
    """Each query has a best candidate, but only a few lack an answer."""
    predictor, missing = rules.Predictor(fitted(), TRAIN), {*VALID, *TEST}
    best = [each for i in range(35) for each in predictor.predict(f"child{i}_0", top=3)]
    true, false = ([each.score for each in best if (each[:3] in missing) == truth] for truth in (True, False))
    assert np.median(true) > 0.3 and max(false) < 0.3 and np.mean(false) < 0.02


def test_the_fitted_model_carries_over_to_new_entities():
    train, valid, test = ([(f"new {h}", r, f"new {t}") for h, r, t in split] for split in family(seed=1))
    plain, learned = (rules.evaluate(each, train, valid, test) for each in (mined(), fitted()))
    assert learned.mrr >= plain.mrr > 0.8
    assert Ranker(fitted(), train).models(0)[0] is fitted().fitted.inductive_reranker is not None
    assert learned.reliability.likely_error < 0.2


def test_fitting_from_one_file_keeps_the_rules_counts():
    known = TRAIN + VALID
    whole = rules.mine(known, work=5, max_length=2)
    model = rules.fit(whole, known)
    assert list(model) == list(whole)
    assert np.mean([each[:3] in TEST for each in rules.complete(model, known, top=40)]) > 0.9
    with pytest.raises(DataError, match="too few"):
        rules.fit(whole, known[:2])


def test_calibration(tmp_path):
    train, valid, test = family(couples=200)
    calibrated, reliability = rules.calibrate(rules.mine(train, work=5, max_length=2), train, valid)
    assert reliability.likely_error < 0.17
    assert reliability.observed[0] < 0.01 and reliability.counts[reliability.observed > 0.35].sum() > 100
    result = rules.evaluate(calibrated, train, valid, test)
    assert result["calibration_error"] < result["calibration_error_of_likely"] < 0.12
    assert "false" in result["assumption"]
    result.reliability.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_feature_that_is_left_out_has_no_effect():
    train, valid, test = family(couples=12)
    model = rules.fit(rules.mine(train, work=1), train, valid, without=["shared neighbours"])
    effects = rules.explain(model, train, *test[0]).attribution.by_feature
    assert effects["shared neighbours"] == 0 != effects["degree"]
    attribution = rules.explain(rules.fit(model, train, valid, without="all"), train, *test[0]).attribution
    assert not any(attribution.by_feature.values()) and attribution.feature_share == pytest.approx(0, abs=1e-6)
    with pytest.raises(DataError, match="did you mean `degree`"):
        rules.fit(model, train, valid, without=["degre"])


def test_fitted_weights_do_not_depend_on_the_threads(monkeypatch):
    (train, valid, _), found = family(couples=12), []
    given = rules.mine(train, work=1).best(kind="path")
    for threads in (1, 3):
        monkeypatch.setattr(tasks, "thread_count", lambda threads=threads: threads)
        model = rules.fit(given, train, valid).fitted
        found.append([vars(model.reranker), vars(model.calibrator)])
    assert found[0][0]["output"].any()
    np.testing.assert_equal(*found)


def test_a_hidden_fact_leaves_the_features_of_a_graph_without_it():
    triples = random_triples(0, entities=12, count=60)
    given = rules.mine(triples, work=1, max_length=2).best(kind="path")
    # These come from the rules' counts, or from counts over the whole graph.
    compared = [i for i, name in enumerate(FEATURES) if "first" not in name and "type" not in name]

    def features(graph, query):
        ranker = Ranker(given, graph)
        raw, lists = ranker.shortlists(query, ranker.uses(query.label))
        return {y: row[compared] for y, row in zip(raw.top[0].tolist(), lists.features[0]) if y >= 0}

    for triple in triples[:15]:
        whole, table = KnowledgeGraph(triples), rules.read_triples([triple])
        (x, label, y), rest = (
            whole.numbered(table)[0],
            KnowledgeGraph([each for each in triples if each != triple], [table]),
        )
        hidden = features(whole, QueryBatch.hiding(int(label), np.array([x]), np.array([y])))
        absent = features(rest, QueryBatch.open(int(label), np.array([x]), 0))
        assert len(hidden.keys() & absent.keys()) > 3
        for candidate in hidden.keys() & absent.keys():
            assert hidden[candidate] == pytest.approx(absent[candidate], abs=1e-5)


def slope(loss, model, name, direction, step):
    up, down = (replace(model, **{name: getattr(model, name) + sign * step * direction}) for sign in (1, -1))
    return (loss(up) - loss(down)) / (2 * step)


def test_the_rerankers_gradient_is_that_of_its_loss():
    ranker, random = Ranker(mined(), TRAIN, [rules.read_triples(VALID)]), np.random.default_rng(0)
    lists, targets, _ = GatherLesson(Split.of(ranker.graph, rules.read_triples(VALID), "valid").batches[0]).run(ranker)
    queries, model = np.arange(len(targets)), Reranker.initial()
    model = replace(model, layer=0.2 * random.normal(size=model.layer.shape), output=random.normal(size=32) / 4)

    model.rows[0, BIASES:] = random.choice([-12, 12], 32)  # Far from the kinks, where slopes are not defined.

    def loss(model):
        shares = softmax(RerankerPass(model, lists, queries).logits, lists.listed)
        return -np.log((shares / (shares + (shares * ~targets).sum(1, keepdims=True) + 1e-300))[targets]).sum()

    forward = RerankerPass(model, lists, queries)
    gradients = forward.gradient(loss_gradient(forward.logits, lists.listed, targets))
    for name, gradient in zip(("rows", "layer", "output"), gradients):
        for _ in range(3):
            direction = random.normal(size=gradient.shape)
            expected = slope(loss, model, name, direction, 1e-3)
            assert (gradient * direction).sum() == pytest.approx(expected, rel=0.02, abs=0.05)


def test_the_calibrators_gradient_is_that_of_its_loss():
    random = np.random.default_rng(0)
    shapes = [(QUERY_INPUTS + 1, QUERY_HIDDEN), QUERY_INPUTS + QUERY_HIDDEN, 4, 2]
    model = Calibrator(*(0.2 * random.normal(size=shape) for shape in shapes))
    inputs, terms = random.normal(size=(9, QUERY_INPUTS)), random.normal(size=(9, 5, 2))
    seen = QueryOutcomes(np.arange(9) % 5, None, inputs, terms, random.random((9, 5)) < 0.3, random.random((9, 5)))

    def loss(model):
        logits = calibrated_logits(model, seen.labels, seen.inputs, seen.terms)[0]
        return (seen.weights * (np.logaddexp(0, logits) - seen.truths * logits)).sum()

    for name, gradient in zip(vars(model), calibrator_gradient(model, seen)):
        direction = random.normal(size=gradient.shape)
        assert (gradient * direction).sum() == pytest.approx(slope(loss, model, name, direction, 1e-6), rel=1e-5)
