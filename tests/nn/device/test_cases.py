"""Cases that generated programs seldom reach, under both backends."""

import copy
import pickle
import random

import pytest
import torch

import pecten
from pecten.counting import Formula
from pecten.nn.circuit import CircuitLayer
from pecten.nn.device import choice, device
from tests.nn.device.helpers import DEVICE, assert_backends_agree, step
from tests.nn.device.programs import adder, chain, chances, closure
from tests.oracles.running import seeds

FAMILIES = ["diffaddmultprob", "diffmaxmultprob", "diffexact"]


@pytest.mark.parametrize("provenance", ["diffminmaxprob", "diffmaxmultprob"])
@pytest.mark.parametrize("rule", ["path(a, b) and link(b, c)", "path(a, b) and path(b, c)"])
def test_cycles(provenance, rule):
    for seed in seeds(3):
        layer, edges = closure(5, provenance, rule, seed, k=1 + seed % 3)
        assert_backends_agree(layer, {"edge": chances(4, edges, seed=seed)})


def test_a_tie_on_a_cycle_gives_its_gradient_to_one_of_the_best_paths():
    layer, edges = closure(6, "diffmaxmultprob")
    x = torch.full((1, edges), 0.5, dtype=torch.float64)
    _, values, gradient = assert_backends_agree(layer, {"edge": x}, gradients=False)
    # The derivatives of a product of n halves add up to 2n times it, so this holds only for shortest paths.
    assert values.count_nonzero() > 6
    torch.testing.assert_close(gradient.sum(), step(layer, "numba", {"edge": x})[2].sum())


@pytest.mark.parametrize("provenance", [*FAMILIES, "diffnandmultprob"])
def test_logarithms_of_products_that_underflow(provenance):
    x = (chances(3, 40) * 1e-12).float()
    x[1, 7], x[2] = 0, 0.9
    _, values, gradient = assert_backends_agree(chain(40, provenance, log_prob=True), {"item": x})
    assert values[0, 0] < -1000 and values[1, 0] == -torch.inf and gradient[0].isfinite().all()


@pytest.mark.parametrize("provenance", FAMILIES)
def test_what_underflows_in_float32_is_not_discarded(provenance):
    layer = chain(3, provenance, output_mapping=None)
    tuples, values, _ = assert_backends_agree(layer, {"item": torch.full((1, 3), 1e-30)})
    assert (tuples, values.tolist(), values.dtype) == ([[()]], [[0]], torch.float32)


@pytest.mark.parametrize("provenance", FAMILIES)
@pytest.mark.parametrize("inferred", [False, True])
@pytest.mark.parametrize(
    "pruning", [{"retain_k": 2}, {"retain_threshold": 0.2}, {"retain_k": 2, "sample_strategy": "categorical"}]
)
def test_masks(provenance, inferred, pruning):
    layer = adder(provenance, 5, inferred, pruning=pruning)
    inputs = {"a": chances(2, 5).softmax(1), "b": torch.full((2, 5), 0.2).double()}
    takes_host = inferred and "prob" in provenance  # A mask cannot say which tuples these derive.
    if "sample_strategy" in pruning:
        inputs = {name: torch.eye(5).double()[[1, 3]] * 0.9 for name in inputs}
    _, values, gradient = assert_backends_agree(layer, inputs, on_device=not takes_host)
    assert values.any() and not gradient.all()


@pytest.mark.parametrize("log_prob", [False, True])
@pytest.mark.parametrize("scale", [1, 1e-200])
def test_evidence(log_prob, scale):
    layer = adder("diffexact", log_prob=log_prob)
    layer.ctx.observe("total(2)", False)
    layer.ctx.observe("big()")
    inputs = {name: chances(3, 4, seed=seed).softmax(1) * 0.9 * scale for seed, name in enumerate("ab")}
    values = assert_backends_agree(layer, inputs)[1]
    torch.testing.assert_close((values.exp() if log_prob else values).sum(1), torch.ones(3).double())


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.1, float("nan"), 0, 0], "sample 1.*NaN"),
        ([0.1, 0, -0.2, 0], "sample 1.*-0.2"),
        ([0.5, 0.6, 0, 0], "sample 1.*sum to 1.1"),
        ([1, 0, 0, 0], "`big\\(\\)` has probability 0 in sample 1"),
    ],
)
def test_errors_name_the_place(row, message, listed):
    layer = adder("diffexact")
    layer.ctx.observe("big()")
    x = torch.tensor([[0.25] * 4, row])
    with pytest.raises(pecten.PectenError, match=message):
        step(layer, "torch", {"a": x, "b": x}, listed)


@pytest.mark.parametrize("provenance", FAMILIES)
def test_a_batch_in_chunks(provenance, monkeypatch):
    monkeypatch.setattr(device, "CHUNK_BYTES", 1)
    assert_backends_agree(adder(provenance, inferred=True), {"a": chances(3, 4) / 4, "b": chances(3, 4, seed=1) / 4})


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("provenance", "options"),
    [
        ("diffsamplekproofs", {}),
        ("difftopkproofs", {}),
        ("diffaddmultprob", {"rules": "rel total(x) = x := top<2>(y: a(y) and b(y))"}),
    ],
)
def test_what_needs_the_host_takes_its_route(provenance, options, listed):
    layer, x = adder(provenance, **options), chances(2, options.get("size", 4)).softmax(1)
    expected = step(adder(provenance, **options).eval(), "numba", {"a": x, "b": x}, listed)
    layer.eval()
    torch.testing.assert_close(step(layer, "torch", {"a": x, "b": x}, listed), expected)
    assert (layer.counts.on_host, layer.counts.on_device) == (1, 0)


@pytest.mark.parametrize("listed", [False, True])
def test_a_learnable_tag_and_a_shared_input(listed):
    trust, found = torch.nn.Parameter(torch.tensor(0.5, device=DEVICE)), {}
    table, x = (each.to(DEVICE).requires_grad_() for each in (chances(4) / 4, chances(3, 4) / 4))
    layer = adder("diffaddmultprob")
    layer.ctx.add_rule("total(x) = a(x)", tag=trust)
    for backend, value in [("torch", 0.5), ("torch", 0.25), ("numba", 0.25)]:
        layer.backend, a = backend, layer.ctx.knowledge.mappings["a"].process_tensor(x) if listed else x
        trust.data.fill_(value)
        result = layer(a=a, b=table)
        found[backend] = result, torch.autograd.grad(result.square().sum(), [trust, table, x])
    torch.testing.assert_close(found["torch"], found["numba"])


@pytest.mark.parametrize("listed", [False, True])
def test_second_derivatives(listed):
    layer = adder("diffaddmultprob", 3, backend="torch", log_prob=True)
    mapping, x = layer.ctx.knowledge.mappings["a"], (0.1 + chances(1, 3) / 5).to(DEVICE).requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: layer(a=mapping.process_tensor(x) if listed else x, b=x), [x])
    assert bool(layer.counts.on_host) == listed


def test_each_output_has_its_own_backward_and_may_be_changed_in_place():
    layer, x = adder("diffexact", backend="torch", log_prob=True), (chances(2, 4) / 4).to(DEVICE).requires_grad_()
    expected = torch.autograd.grad(layer(a=x, b=x).sum(), x)[0]
    layer(a=x, b=x).mul_(2).sum().backward()
    torch.testing.assert_close(x.grad, 2 * expected)
    for result in layer(a=x, b=x, output_mappings={"total": range(7), "big": ()}).values():
        result.sum().backward()
    assert not torch.allclose(x.grad, 3 * expected)


def test_a_layer_that_ran_on_a_device_is_still_an_ordinary_module():
    layer, x = adder("diffexact", backend="torch"), (chances(2, 4) / 4).to(DEVICE, torch.bfloat16)
    with torch.inference_mode():
        first = layer(a=x, b=x)
    assert first.dtype is torch.bfloat16 and layer(a=x[:0], b=x[:0]).shape == (0, 7)
    for other in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert other.backend == "torch" and torch.equal(other(a=x.requires_grad_(), b=x), first)
        other(a=x, b=x).sum().backward()
    with pytest.raises(pecten.PectenError, match="unknown backend 'cuda'"):
        adder("diffexact", backend="cuda")


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("kind", ["chances", "hard", "weights", "signed", "tiny", "logits", "extreme logits"])
def test_the_circuit_layer(kind, log, monkeypatch):
    monkeypatch.setattr(device, "CHUNK_BYTES", 100_000)
    for seed in seeds(3):
        rng = random.Random(seed)
        clauses = [[rng.choice((-1, 1)) * v for v in rng.sample(range(1, 9), 3)] for _ in range(12)]
        formula, x, y = Formula.cnf(clauses, variables=9).compile(), chances(2, 3, 9, seed=seed), chances(2, 3, 9)
        arguments = {
            "chances": [x],
            "hard": [x.round()],
            "weights": [5 * x, y],
            "signed": [x - 0.3, y],
            "tiny": [x * 1e-60, y * 1e-50],
            "logits": [8 * x - 4],
            "extreme logits": [4000 * x - 2000],
        }[kind]
        found = []
        for backend, place in (("numba", "cpu"), ("torch", DEVICE)):
            layer = CircuitLayer(formula, log, "logits" in kind, backend)
            if backend == "torch":
                monkeypatch.setattr(layer, "_on_host", None)
            given = [each.detach().to(place).requires_grad_() for each in arguments]
            values = layer(*given)
            found.append([values, *torch.autograd.grad(values, given, torch.ones_like(values))])
        torch.testing.assert_close(*found, check_device=False, equal_nan=True, rtol=1e-9, atol=1e-12)


def test_the_circuit_layer_refuses_bad_weights():
    layer = CircuitLayer(Formula.cnf([[1, 2]]), backend="torch")
    for weights, message in (([0.5, torch.nan], "NaN"), ([0.5], "shape")):
        with pytest.raises(pecten.PectenError, match=message):
            layer(torch.tensor(weights, device=DEVICE))


@pytest.mark.parametrize(
    ("derivations", "values", "samples", "levels", "wins"),
    [(100, 39, 64, 2, False), (10**6, 4000, 1024, 2, True), (10**6, 4000, 1024, 5000, False), (10**6, 10, 1, 2, False)],
)
def test_the_device_is_chosen_only_for_much_work_in_few_levels(derivations, values, samples, levels, wins, monkeypatch):
    monkeypatch.setattr(choice, "thread_count", lambda: 1)
    assert choice.device_wins(derivations, values, samples, levels) == wins
