import math
import random

import pytest

import pecten
from pecten import rules
from tests.rules.oracle import family, fired, random_triples, with_random_conditions


@pytest.mark.parametrize("identity", [True, False])
def test_the_engine_gives_the_same_answers(identity):
    names = {"e0": 'say "hi"\\', "e1": "X", "r0": "/a/b c"}
    train = [tuple(names.get(each, each) for each in triple) for triple in random_triples(1)]
    mined = rules.mine(train, work=1, object_identity=identity, acyclic_length=2)
    kinds = [mined.table.kinds() == kind for kind in range(5)]
    mined = mined[
        [i for kind in kinds for i in random.Random(0).sample(kind.nonzero()[0].tolist(), min(8, kind.sum()))]
    ]
    if identity:
        mined = with_random_conditions(with_random_conditions(mined, 0, 8), 1, 8)
    context = pecten.Context("exact")
    context.add_program(rules.to_program(mined, train))
    context.run()
    found = {(triple, end): p for end in ("tail", "head") for p, triple in context.relation(f"predicted_{end}")}
    assert found == pytest.approx({key: 1 - math.prod(1 - c for c in cs) for key, cs in fired(mined, train).items()})
    predictions = rules.predict(mined, train, "e2", top=99, aggregation="noisy-or")
    assert predictions and [each.score for each in predictions] == pytest.approx(
        [found[each[:3], "tail"] for each in predictions]
    )


def test_tuning_through_a_module_corrects_misleading_counts():
    train, valid, test = family()
    given = rules.parse_rules(
        "100 20 0.2 mother(X,Y) <= father(X,A), spouse(Y,A)\n100 70 0.7 mother(X,Y) <= lives(X,A), lives(Y,A)"
    )
    tuned = rules.tune(given, train, valid, steps=60, rate=0.1)
    good, bad = tuned.confidences()
    assert good > 0.5 and bad < 0.1
    assert rules.evaluate(tuned, train, valid, test).mrr > rules.evaluate(given, train, valid, test).mrr
