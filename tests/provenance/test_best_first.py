"""Evaluating a recording best first gives what evaluating its arranged graph gives."""

import random

import numpy as np
import pytest

import pecten
from pecten.provenance.arrays import pulled
from pecten.runtime.structures import buckets
from tests.oracles.running import seeds

PROGRAM = """type e(i32, i32), shut(i32)
rel r(a, c) = e(a, c) or (r(a, b), e(b, c), not shut(b))
rel s(x, y) = r(x, y), x < 3
rel s(x, y) = s(a, b), e(a, x), s(y, b)
rel out(x, n) = n := count(y: s(x, y), y < 4), not r(x, x)"""


@pytest.mark.parametrize("provenance", ["diffminmaxprob", "diffmaxmultprob", "difftropical"])
@pytest.mark.parametrize("is_cramped", [False, True])
def test_values_and_gradients_are_those_of_the_graph(provenance, is_cramped, monkeypatch):
    if is_cramped:  # The queue then runs out of room, and the search starts again with more.
        usual = buckets.queue_memory
        monkeypatch.setattr(buckets, "queue_memory", lambda room: (usual(0)[0], usual(room)[1][: 99 + room // 8]))
    for seed in seeds(3):
        rng, ctx = random.Random(seed), pecten.Context(provenance)
        ctx.add_program(PROGRAM)
        ctx.add_facts("e", [(rng.random(), (rng.randrange(14), rng.randrange(14))) for _ in range(40)])
        ctx.add_facts("shut", [(rng.random(), (i,)) for i in range(5)])
        ctx.run()
        database = ctx.database
        roots = np.concatenate([database.nodes_of(name) for name in ("r", "s", "out")])
        graph, inputs = database.graph(roots, [slice(None)])
        evaluator, _ = database.provenance.prepare_recording(database.recording, roots)
        expected = database.provenance.prepare(graph, inputs)(inputs.weights[None], gradient=True)
        found = evaluator(inputs.weights[None], gradient=True)
        np.testing.assert_allclose(found.values, expected.values, rtol=1e-12)
        mixture = np.random.default_rng(seed).random(found.values.shape) * found.kept
        np.testing.assert_allclose(pulled(found, mixture), pulled(expected, mixture), rtol=1e-9, atol=1e-12)
