"""Nothing but scalar flags goes to the host. The meta device has no values, so any other copy fails."""

import pytest
import torch

from pecten.counting import Formula
from pecten.nn.circuit import CircuitLayer
from pecten.nn.device import choice
from tests.nn.device.helpers import Watch
from tests.nn.device.programs import SUM, adder, chances, closure

NEGATION = "rel both(x) = a(x) and b(x)\nrel total(n) = n := count(x: a(x) and not both(x))"
PROVENANCES = ["diffminmaxprob", "diffaddmultprob", "diffnandmultprob", "diffexact"]


def meta(*shape):
    return torch.empty(shape, device="meta", requires_grad=True)


def flags_in_a_step(call, tensors):
    with Watch() as watch:
        result = call()
        gradients = torch.autograd.grad(result.sum(), tensors)
    assert result.is_meta and all(each.is_meta for each in gradients)
    return watch.flags


@pytest.mark.parametrize("provenance", PROVENANCES)
@pytest.mark.parametrize(("rules", "pruning"), [(SUM, {"retain_k": 2}), (NEGATION, None)])
def test_the_check_of_the_inputs_is_the_one_flag(provenance, rules, pruning):
    layer, x = adder(provenance, 3, rules=rules, pruning=pruning, backend="torch"), meta(2, 3)
    assert flags_in_a_step(lambda: layer(a=x, b=x), [x]) == 1


@pytest.mark.parametrize(("provenance", "flags"), [("diffmaxmultprob", 3)])
def test_a_level_of_cycles_adds_a_flag_to_each_pass_that_iterates(provenance, flags):
    layer, edges = closure(4, provenance, "path(a, b) and path(b, c)", seed=1, backend="torch")
    x = meta(2, edges)
    assert flags_in_a_step(lambda: layer(edge=x), [x]) == flags


@pytest.mark.parametrize("provenance", ["diffaddmultprob", "diffexact"])
@pytest.mark.parametrize("underflows", [False, True])
def test_logarithms_add_a_flag(provenance, underflows):
    layer, x = adder(provenance, 3, log_prob=True, backend="torch"), meta(2, 3)
    with Watch(lambda number: underflows and number == 2) as watch:
        layer(a=x, b=x).sum().backward()
    assert watch.flags == 2 and x.grad.is_meta
    assert underflows == bool(watch.operations["frexp"] or watch.operations["log1p"])


def test_evidence_adds_a_flag_for_each_circuit():
    layer, x = adder("diffexact", 3, backend="torch"), meta(2, 3)
    layer.ctx.observe("big()")  # Structure solves some sums, and diagrams the others.
    assert flags_in_a_step(lambda: layer(a=x, b=x), [x]) == 3


@pytest.mark.parametrize("logits", [False, True])
def test_the_circuit_layer(logits):
    layer, x = CircuitLayer(Formula.cnf([[1, 2], [-1, 3]]), True, logits, "torch"), meta(2, 3)
    assert flags_in_a_step(lambda: layer(x), [x]) == 1


def test_by_default_a_small_graph_takes_the_host_route_and_so_fails_this_check():
    layer, x = adder("diffexact", 3), meta(2, 3)
    with pytest.raises((NotImplementedError, TypeError), match="meta"):
        flags_in_a_step(lambda: layer(a=x, b=x), [x])


def test_a_device_without_float64_takes_the_host_route(monkeypatch):
    def empty(*_, dtype, device):
        raise TypeError(f"{device} does not support {dtype}")

    x = meta(2, 3)
    assert choice.device_for("auto", [x]) == x.device
    monkeypatch.setattr(choice, "_has_float64", choice._has_float64.__wrapped__)
    monkeypatch.setattr(torch, "empty", empty)
    assert choice.device_for("auto", [x]) is None


def watched_step(layer, inputs):
    layer(**inputs).sum().backward()
    with Watch() as watch:
        layer(**inputs).sum().backward()
    return watch


@pytest.mark.parametrize("provenance", ["diffminmaxprob", "diffaddmultprob", "diffexact"])
def test_operations_follow_the_depth_and_not_the_size(provenance):
    def operations(size):
        x = chances(2, size).softmax(1).requires_grad_()
        return watched_step(adder(provenance, size, backend="torch"), {"a": x, "b": x}).operations.total()

    # 64 times the derivations. A sum of n terms may take log n steps.
    assert operations(32) < 2 * operations(4)


def test_cycles_settle_without_asking_again():
    layer, edges = closure(12, "diffmaxmultprob", "path(a, b) and path(b, c)", seed=1, backend="torch")
    assert watched_step(layer, {"edge": chances(2, edges).requires_grad_()}).flags == 3
