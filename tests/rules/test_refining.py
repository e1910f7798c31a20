import json
import random
from collections import Counter
from functools import cache
from itertools import permutations

import numpy as np
import pytest

from pecten import PectenWarning, rules
from tests.rules.oracle import groundings, random_triples

PEOPLE = [f"p{i}" for i in range(90)]


@cache
def world(kind):
    """Triples, and for each pair of colleagues whether `likes` holds. A tenth of `likes` is missing."""
    rng = random.Random(0)
    firm, town, grade = ({person: rng.randrange(count) for person in PEOPLE} for count in (9, 3, 2))
    colleagues = [(a, b) for a, b in permutations(PEOPLE, 2) if firm[a] == firm[b]]
    triples = [(person, "works", f"firm{firm[person]}") for person in PEOPLE]
    if kind == "second path":
        triples += [(person, "lives", f"town{town[person]}") for person in PEOPLE]
        truth = {(a, b): town[a] == town[b] for a, b in colleagues}
    elif kind == "end":
        triples += [(person, "grade", ("junior", "senior")[grade[person]]) for person in PEOPLE]
        truth = {(a, b): grade[a] > grade[b] for a, b in colleagues}
    elif kind == "negation":
        blocked = set(rng.sample(colleagues, len(colleagues) // 3))
        triples += [(a, "blocks", b) for a, b in sorted(blocked)]
        truth = {pair: pair not in blocked for pair in colleagues}
    else:
        papers = [rng.choice(colleagues[::3]) for _ in range(450)]
        triples = [
            (who, how, f"paper{i}") for i, pair in enumerate(papers) for who, how in zip(pair, ("wrote", "read"))
        ]
        truth = {pair: count > 1 for pair, count in Counter(papers).items()}
    likes = [(a, "likes", b) for (a, b), holds in truth.items() if holds]
    triples += [each for number, each in enumerate(likes) if number % 10]
    return triples, truth, rules.mine(triples, work=5, max_length=2, relations=["likes"])


KINDS = {
    "second path": ("works(Y,", "lives(Y,"),
    "end": ("works(Y,", "grade(X,senior)", "grade(Y,junior)"),
    "negation": ("works(Y,", "not blocks(X,Y)"),
    "count": ("at least 2 of (wrote(X,A), read(Y,A))",),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_rule_is_found_and_near_misses_score_low(kind):
    triples, truth, mined = world(kind)
    assert any(all(part in str(rule) for part in KINDS[kind]) for rule in mined.best(kind="refined", top=3))
    scored = [each for each in rules.score(mined, triples, [(a, "likes", b) for a, b in truth]) if not each.is_known]
    hidden, missed = (
        [each.score for each in scored if truth[each.head, each.tail] == holds] for holds in (True, False)
    )
    assert np.mean(hidden) > 0.8 and np.mean(missed) < 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_counts_are_those_of_the_definition_and_beat_the_chains(kind):
    triples, _, mined = world(kind)
    chains = {rule.body: rule.confidence for rule in mined.best(kind="path")}
    for rule in mined.best(kind="refined", top=2):
        predicted = {head for head, _ in groundings(rule, triples)}
        assert (rule.support, rule.predicted) == (len(predicted & set(triples)), len(predicted)), str(rule)
        assert rule.confidence > chains[rule.body]


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_refined(seed):
    mined = rules.mine(random_triples(seed, entities=120, relations=4, count=2500), work=5, max_length=2)
    assert len(mined.best(kind="path")) > 100 and not mined.best(kind="refined")


def test_a_chain_is_judged_by_what_its_refinements_leave_only_while_they_are_there():
    mined = world("negation")[2]
    place = [str(rule) for rule in mined].index("likes(X,Y) <= works(X,A), works(Y,A)")
    assert mined.confidences()[place] < 0.01
    assert mined[[place]].confidences() == pytest.approx([0.6], abs=0.03)


def test_refined_rules_are_stored_and_exported(tmp_path):
    triples, _, mined = world("end")
    mined.save(tmp_path / "store")
    assert list(rules.load(tmp_path / "store")) == list(mined)
    assert rules.load(tmp_path / "store").confidences().tolist() == mined.confidences().tolist()
    rules.export(mined.best(kind="refined", top=1), tmp_path / "rules.json")
    assert len(json.loads((tmp_path / "rules.json").read_text())[0]["conditions"]) == 2
    with pytest.warns(PectenWarning, match=r"leaves out \d+ refined"):
        rules.export(mined, tmp_path / "rules.txt")
    chains = rules.mine(triples, work=5, max_length=2, relations=["likes"], refine=False)
    assert sorted(map(str, rules.load(tmp_path / "rules.txt"))) == sorted(map(str, chains))


def test_resuming_refines_afresh():
    triples, _, mined = world("count")
    resumed = rules.mine(triples, work=5, max_length=2, relations=["likes"], resume=mined)
    assert sorted(resumed) == sorted(mined)
