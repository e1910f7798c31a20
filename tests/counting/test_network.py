import itertools
import math

import numpy as np
import pytest

from pecten.counting import Network, load
from pecten.errors import DataError, LimitError

LABELS = ["<5", "12+", ">=7.5", "Asy/Patch"]


def random_network(random, bayesian=True):
    states = {f"v{v}": LABELS[: random.integers(1, 5)] for v in range(random.integers(1, 7))}
    names, factors = list(states), []
    for place, name in enumerate(names):
        scope = [*map(str, random.permutation(names[:place])[: random.integers(4)]), name]
        shape = [len(states[other]) for other in scope]
        table = random.random(shape) * (random.random(shape) < 0.7)
        table[..., 0] += table.sum(-1) == 0
        factors.append((scope, table / table.sum(-1, keepdims=True) if bayesian else 3 * table))
    return states, factors


def worlds(states, factors, evidence):
    for labels in itertools.product(*states.values()):
        world = dict(zip(states, labels))
        if evidence.items() <= world.items():
            yield world, math.prod(table[tuple(LABELS.index(world[v]) for v in scope)] for scope, table in factors)


def as_bif(states, factors, random):
    lines = ['network "a; b" { property version 1; }', "// A comment."]
    for name, own in states.items():
        lines.append(
            f"variable {name} {{\n type discrete [ {len(own)} ] {{ {', '.join(own)} }};\n property x = (1, 2);\n}}"
        )
    for (*parents, child), table in factors:
        rows = list(zip(itertools.product(*(states[p] for p in parents)), table.reshape(-1, table.shape[-1]).tolist()))
        rows = [f"({', '.join(labels)}) {str(row)[1:-1]};" for labels, row in rows]
        random.shuffle(rows)
        rows[0] = "default" + rows[0].partition(")")[2]
        if not parents or random.random() < 0.3:
            rows = [f"table {str(np.moveaxis(table, -1, 0).ravel().tolist())[1:-1]};"]
        lines.append(f"probability ( {child} {'| ' * bool(parents)}{', '.join(parents)} ) {{ {' '.join(rows)} }}")
    return "\n".join(lines)


def as_uai(states, factors, kind):
    words = [kind, len(states), *map(len, states.values()), len(factors)]
    words += [word for scope, _ in factors for word in (len(scope), *(name[1:] for name in scope))]
    words += [word for _, table in factors for word in (table.size, *table.ravel().tolist())]
    return "\n".join(map(str, words))


@pytest.mark.parametrize("bayesian", [True, False])
def test_queries_equal_enumeration(bayesian, tmp_path):
    for seed in range(60):
        random = np.random.default_rng(seed)
        states, factors = random_network(random, bayesian)
        network = Network(states, factors, bayesian)
        if bayesian:
            (tmp_path / "net").write_text(as_bif(states, factors, random))
            network = load(tmp_path / "net")
        (tmp_path / "uai").write_text(as_uai(states, factors, "BAYES" if seed % 2 else "MARKOV"))
        batch = [{v: str(random.choice(own)) for v, own in states.items() if random.random() < 0.4} for _ in range(3)]
        answers = network.compile().query(batch)
        for column, evidence in enumerate(batch):
            found = list(worlds(states, factors, evidence))
            whole = sum(weight for _, weight in found)
            assert float(network.count(evidence)) == pytest.approx(whole)
            assert answers.probabilities[column] == pytest.approx(whole)
            numbered = {int(name[1:]): LABELS.index(state) for name, state in evidence.items()}
            assert float(load(tmp_path / "uai").count(numbered)) == pytest.approx(whole)
            if not whole:
                assert np.isnan(answers.posteriors["v0"][column]).all()
                with pytest.raises(DataError, match="probability 0"):
                    network.posteriors(evidence)
                continue
            for name, shares in network.posteriors(evidence).items():
                expected = [sum(w for world, w in found if world[name] == state) / whole for state in states[name]]
                assert list(shares.values()) == pytest.approx(expected)
                assert answers.posteriors[name][column] == pytest.approx(expected)
            world, weight = network.most_probable(evidence)
            assert float(weight) == pytest.approx(max(w for _, w in found))
            assert [w for other, w in found if other == world] == pytest.approx([float(weight)])
            possible = [other for other, w in found if w]
            assert all(draw in possible for draw in network.compile().sample(5, evidence, seed))


def test_evidence_far_below_the_range_of_floats():
    states = {name: ["a", "b"] for name in ["cause", *map(str, range(1000))]}
    rare = [[0.01, 0.99], [0.01, 0.99]]
    network = Network(states, [(["cause"], [0.3, 0.7]), *((["cause", str(v)], rare) for v in range(1000))])
    evidence = dict.fromkeys(range(1000), "a")
    assert network.count(evidence).log10 == pytest.approx(-2000)
    answers = network.compile().query([{}, evidence])
    assert answers.log_probabilities == pytest.approx([0, -2000 * math.log(10)], abs=1e-9)
    np.testing.assert_allclose(answers.posteriors["cause"], [[0.3, 0.7]] * 2)


def test_refusals():
    states = {str(v): ["a", "b"] for v in range(60)}
    dense = Network(states, [(pair, np.ones((2, 2))) for pair in itertools.combinations(states, 2)], bayesian=False)
    with pytest.raises(LimitError, match="needs tables of about"):
        dense.count()
    with pytest.raises(DataError, match="its states are a, b"):
        dense.count({"0": "c"})
    with pytest.raises(DataError, match="rows sum to 1"):
        Network({"x": ["a", "b"]}, [(["x"], [0.5, 0.7])])
