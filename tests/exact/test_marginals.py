"""What diagrams cannot compile within the budget goes to the model counter."""

import contextlib

import numpy as np
import pytest

import pecten
from tests.exact.helpers import context, tags
from tests.exact.test_generated import cases, observations, posterior
from tests.oracles.running import assert_same


@pytest.fixture
def counter_alone(monkeypatch):
    """With it, a budget of 0 stops the diagrams and not the counter."""
    monkeypatch.setattr("pecten.provenance.exact.marginals.STEPS_PER_CHECK", 0)


def test_every_state_of_a_long_hidden_markov_model_is_exact():
    rng, steps, states = np.random.default_rng(0), 200, range(3)
    first, moves, signs = (rng.dirichlet([3] * 3, size) for size in (None, 3, 3))
    seen = rng.integers(3, size=steps)

    def choice(name, key, chances):
        return f"rel {name} = {{{'; '.join(f'{p:.17f}::({key}, {i})' for i, p in enumerate(chances))}}}"

    lines = [choice("state", 0, first), "rel state(t + 1, b) = state(t, a), move(t, a, b)"]
    lines += [choice("move", f"{t}, {a}", moves[a]) for t in range(steps - 1) for a in states]
    lines += [choice("sign", f"{t}, {a}", signs[a]) for t in range(steps) for a in states]
    lines += ["rel seen(t, s) = state(t, a), sign(t, a, s)"]
    ctx = context("\n".join(lines), "auto", 2e6, [f"seen({t}, {each})" for t, each in enumerate(seen)])
    forward, backward = [first * signs[:, seen[0]]], [np.ones(3)]
    for t in range(1, steps):
        forward.append(forward[-1] @ moves * signs[:, seen[t]])
        backward.insert(0, moves @ (signs[:, seen[-t]] * backward[0]))
    expected = np.multiply(forward, backward) / forward[-1].sum()
    found = ctx.relation("state")
    assert found.method == "exact" and found.tags == pytest.approx(expected.ravel().tolist(), abs=1e-9)


def test_the_counter_equals_the_possible_worlds(counter_alone):
    counted = 0
    for seed, (program, text, every) in enumerate(cases()[:40]):
        observed, texts = observations(program, every, seed) if seed % 2 else ((), ())
        expected, total = posterior(program, every, observed)
        ctx = context(text, "exact", 0, texts)
        for name in program.derived if total else ():
            with contextlib.suppress(pecten.LimitError):  # A cycle.
                found = tags(ctx, name)
                assert_same({name: found}, expected, f"{text}\ngiven {texts}")
                counted += any(0.001 < tag < 0.999 for tag in found.values())
    assert counted > 5


def test_the_counter_names_impossible_evidence(counter_alone):
    text = "rel die = {0.1::1; 0.2::2; 0.7::3; 0.0::4} rel 0.5::rain()"
    assert context(text, "exact", 0, ["not die(3)"]).relation("die").tags == pytest.approx([1 / 3, 2 / 3, 0, 0])
    with pytest.raises(pecten.PectenError, match=r"observation `not die\(_\)` has"):
        context(text, "exact", 0, ["rain()", "not die(_)"]).relation("rain")
