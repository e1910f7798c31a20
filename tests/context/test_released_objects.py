"""Public objects that the first release pickled, whose classes have since moved or changed."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx

import pecten


@pytest.fixture(scope="module")
def saved():
    return pickle.loads((Path(__file__).parent / "objects-format-1.pickle").read_bytes())


def test_layers(saved):
    x = torch.tensor([[0.5, 0.25]])
    assert saved["default_layer"](a=x).item() == 0.125
    assert saved["semiring"](a=x).item() == 0.25
    assert saved["circuit_layer"](x).item() == 0.625
    assert saved["jax"](a=np.array([[0.5, 0.25]])).item() == 0.125


def test_formulas_and_networks(saved):
    assert int(saved["formula"].count().value) == 3
    for name in ("network", "compiled_network"):
        assert saved[name].posteriors({"b": "u"})["a"]["x"] == approx(0.625)


def test_contexts(saved):
    plain, observed = saved["default_context"], saved["observed_context"]
    plain.run()
    observed.run()
    assert (plain.provenance, list(plain.relation("a"))) == ("unit", [()])
    assert observed.relation("a").tags == [approx(2 / 3, rel=0.01)]


def test_small_objects(saved):
    assert saved["mapping"].shape == (3,) and saved["mapping"].disjunctive
    assert saved["stopwatch"].seconds == 0
    assert saved["provenance_class"] is pecten.Provenance
