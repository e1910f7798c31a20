import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from pecten.counting import Formula, Network, load
from pecten.counting.networks import choice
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


def with_equal_entries(factors, random):
    """Each table ignores its first variable under one state of its second, so that its entries merge."""
    for _, table in factors:
        if table.ndim > 2:
            state = random.integers(table.shape[1])
            table[:, state] = table[0, state]
        elif table.ndim == 2 and random.random() < 0.3:
            table[0] = 1 / table.shape[1]


def random_evidence(states, random):
    """States, sets of states and likelihoods, some of them 0 or above 1."""
    evidence = {}
    for name, own in states.items():
        some = [str(state) for state in random.permutation(own)[: random.integers(1, len(own) + 1)]]
        forms = [some[0], some[0], set(some), some, {state: 2 * random.random() for state in some}]
        if random.random() < 0.5:
            evidence[name] = [*forms, random.random(len(own))][random.integers(6)]
    return evidence


def likelihood(finding, state):
    if isinstance(finding, np.ndarray):
        return finding[LABELS.index(state)]
    if isinstance(finding, dict):
        return finding.get(state, 0)
    return state == finding if isinstance(finding, str) else state in finding


def worlds(states, factors, evidence):
    for labels in itertools.product(*states.values()):
        world = dict(zip(states, labels))
        if weight := math.prod(likelihood(finding, world[name]) for name, finding in evidence.items()):
            entries = (table[tuple(LABELS.index(world[v]) for v in scope)] for scope, table in factors)
            yield world, weight * math.prod(entries)


def numbered(finding, states):
    """As the states of a UAI file are named."""
    if isinstance(finding, str):
        return states.index(finding)
    return {place: likelihood(finding, state) for place, state in enumerate(states)}


@pytest.fixture(params=["tables", "search"])
def compiler(request, monkeypatch):
    def by_search(self):
        return choice.Summed(self._by_search(np.inf), by_tables=False)

    if request.param == "search":
        monkeypatch.setattr(choice._ProductCompiler, "best", by_search)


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
def test_queries_equal_enumeration(bayesian, compiler, tmp_path):
    for seed in range(40):
        random = np.random.default_rng(seed)
        states, factors = random_network(random, bayesian)
        with_equal_entries(factors, random)
        network = Network(states, factors, bayesian)
        if bayesian:
            (tmp_path / "net").write_text(as_bif(states, factors, random))
            network = load(tmp_path / "net")
        (tmp_path / "uai").write_text(as_uai(states, factors, "BAYES" if seed % 2 else "MARKOV"))
        batch = [random_evidence(states, random) for _ in range(3)]
        network.compile().save(tmp_path / "saved")
        compiled = load(tmp_path / "saved")
        answers = compiled.query(batch)
        for column, evidence in enumerate(batch):
            found = list(worlds(states, factors, evidence))
            whole = sum(weight for _, weight in found)
            assert float(network.count(evidence)) == pytest.approx(whole)
            assert answers.probabilities[column] == pytest.approx(whole)
            by_number = {int(name[1:]): numbered(finding, states[name]) for name, finding in evidence.items()}
            assert float(load(tmp_path / "uai").count(by_number)) == pytest.approx(whole)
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
            assert all(draw in possible for draw in compiled.sample(5, evidence, seed))


def test_evidence_far_below_the_range_of_floats(compiler):
    states = {name: ["a", "b"] for name in ["cause", *map(str, range(1000))]}
    rare = [[0.01, 0.99], [0.01, 0.99]]
    network = Network(states, [(["cause"], [0.3, 0.7]), *((["cause", str(v)], rare) for v in range(1000))])
    evidence = dict.fromkeys(range(1000), "a")
    assert network.count(evidence).log10 == pytest.approx(-2000)
    answers = network.compile().query([{}, evidence])
    assert answers.log_probabilities == pytest.approx([0, -2000 * math.log(10)], abs=1e-9)
    np.testing.assert_allclose(answers.posteriors["cause"], [[0.3, 0.7]] * 2)


def test_a_circuit_of_format_version_2_opens():
    compiled = load(Path(__file__).with_name("version-2.circuit"))
    assert float(compiled.count()) == pytest.approx(0.41 * 2 + 0.59 * 0.5)
    assert compiled.posteriors({"b": "y"})["a"]["y"] == pytest.approx(27 / 41)


def test_samples_follow_the_posterior(compiler):
    states, factors = random_network(np.random.default_rng(7), bayesian=False)
    compiled = Network(states, factors, bayesian=False).given({"v0": np.linspace(0.5, 2, len(states["v0"]))})
    draws = pickle.loads(pickle.dumps(compiled)).sample(4000, seed=0)
    for name, shares in compiled.posteriors().items():
        frequencies = [np.mean([draw[name] == state for draw in draws]) for state in shares]
        assert frequencies == pytest.approx(list(shares.values()), abs=0.03)


def test_a_network_too_wide_for_tables_goes_to_the_search():
    """Of 60 switches at most one is on, and a table for each pair says so."""
    states = {str(v): ["off", "on"] for v in range(60)}
    factors = [(pair, [[1, 1], [1, 0]]) for pair in itertools.combinations(states, 2)]
    network = Network(states, [*factors, *(([name], [1, 1 + int(name)]) for name in states)], bayesian=False)
    assert float(network.count()) == pytest.approx(1 + 60 * 61 / 2)
    assert network.posteriors({"0": "off"})["9"]["on"] == pytest.approx(10 / (60 * 61 / 2))
    world, weight = network.most_probable({"3": {"on": 50, "off": 1}})
    assert ([name for name in world if world[name] == "on"], float(weight)) == (["3"], 200)


@pytest.mark.parametrize("clauses", [40, 200])
def test_a_formula_as_a_network_has_its_count(clauses, monkeypatch):
    """The search gets both its trials, and may lose them to the tables."""
    monkeypatch.setattr(choice, "FEW_ENTRIES", -np.inf)
    monkeypatch.setattr(choice, "FIRST_TRIAL", 1)
    random = np.random.default_rng(0)
    rows = [(1 + random.permutation(45)[:3]) * random.choice((-1, 1), 3) for _ in range(clauses)]
    factors = [(abs(row), np.ones((2, 2, 2))) for row in rows]
    for row, (_, table) in zip(rows, factors):
        table[tuple((row < 0).astype(int))] = 0
    network = Network(dict.fromkeys(range(1, 46), "ft"), factors, bayesian=False)
    assert float(network.count()) == pytest.approx(Formula.cnf([row.tolist() for row in rows], 45).count().value)


def dense_network(table):
    states = {str(v): ["a", "b"] for v in range(60)}
    return Network(states, [(pair, table) for pair in itertools.combinations(states, 2)], bayesian=False)


def test_refusals():
    dense = dense_network([[2, 1], [1, 2]])
    one_zero = Network(dense.states, [*dense.factors, (["0", "1"], [[1, 1], [1, 0]])], bayesian=False)
    for network in (dense, one_zero):
        with pytest.raises(LimitError, match=r"(?s)needs tables of about.*--approximate"):
            network.count()
    with pytest.raises(LimitError, match=r"(?s)time budget.*--approximate"):
        dense_network([[1, 1], [1, 2]]).count(seconds=0.2)
    with pytest.raises(DataError, match="rows sum to 1"):
        Network({"x": ["a", "b"]}, [(["x"], [0.5, 0.7])])


@pytest.mark.parametrize(
    ("finding", "cause"),
    [
        (2, "its states are 0, 1"),
        ({0, 2}, "its states are 0, 1"),
        (set(), "allows no state"),
        ([0, 1], "could be states or likelihoods"),
        ([0.5], "1 likelihood for 2 states"),
        ({0: -1}, "likelihood `-1`"),
        ({0: "high"}, "likelihood `high`"),
        ([0.5, math.nan], "likelihood `nan`"),
    ],
)
def test_bad_evidence(finding, cause):
    with pytest.raises(DataError, match=cause):
        Network({"x": [0, 1]}, [(["x"], [0.5, 0.5])]).count({"x": finding})
