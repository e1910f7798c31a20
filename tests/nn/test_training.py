"""What could go wrong in training without a word: draws, derivatives, underflow and mappings."""

import subprocess
import sys
import warnings

import pytest
import torch
from pytest import approx
from torch.autograd import functional

import pecten
from pecten.counting import Formula
from pecten.nn.circuit import CircuitLayer

DIGIT = pecten.Map(range(10), disjunctive=True)
EVEN = torch.full((1, 10), 0.1)
SAMPLERS = {
    "categorical": {"program": "rel o(a) = a := categorical<1>(b: x(b))"},
    "uniform": {"program": "rel o(a) = a := uniform<1>(b: x(b))"},
    "certain rows": {
        "program": "rel n(i) = i in 0..10  rel pick(a) = a := uniform<1>(b: n(b))  rel o(a) = pick(a), x(a)"
    },
    "proofs": {"program": "rel o(0) = x(_)", "provenance": "diffsamplekproofs", "k": 1},
}


@pytest.mark.parametrize("options", SAMPLERS.values(), ids=SAMPLERS)
def test_draws_are_fresh_in_training_follow_the_seed_and_repeat_in_evaluation(options):
    layer = pecten.Module(**options, input_mappings={"x": DIGIT}, output_mappings={"o": range(10)})
    x = EVEN.clone().requires_grad_()

    def draws():
        return [torch.autograd.grad(layer(x=x).sum(), x)[0].argmax().item() for _ in range(30)]

    torch.manual_seed(0)
    first = draws()
    torch.manual_seed(0)
    assert len(set(first)) > 5 and draws() == first and draws() != first
    layer.eval()
    assert len(set(draws())) == 1


def test_a_layer_that_draws_nothing_leaves_the_generator_alone():
    layer = pecten.Module(program="rel o(a) = x(a)", input_mappings={"x": DIGIT}, output_mappings={"o": range(10)})
    before = torch.get_rng_state()
    layer(x=EVEN), layer(x=[[(0.5, (1,))]])
    assert torch.equal(torch.get_rng_state(), before)


def conjunction(**options):
    layer = pecten.Module(
        program="type a(i32) rel s() = a(0), a(1)", input_mappings={"a": range(2)}, output_mappings={"s": ()}, **options
    )
    return lambda p: layer(a=p)


@pytest.mark.parametrize(
    "product",
    [conjunction(), conjunction(backend="torch"), CircuitLayer(Formula.cnf([[1], [2]]))],
    ids=["host", "device", "circuit"],
)
def test_every_way_to_a_second_derivative(product):
    x, way = torch.tensor([[0.2, 0.7]], dtype=torch.float64), torch.tensor([[1.0, -2.0]], dtype=torch.float64)

    def results(function):
        def loss(p):
            return function(p).sin().sum()

        point = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(loss(point), point, create_graph=True)
        penalty = torch.autograd.grad(slope.square().sum(), point)
        products = [each(loss, x, way)[1] for each in (functional.hvp, functional.vhp, functional.jvp)]
        return penalty, products, functional.hessian(loss, x)

    torch.testing.assert_close(results(product), results(lambda p: p.prod(1)), atol=1e-6, rtol=1e-6)


def test_a_third_derivative_is_refused():
    x = torch.tensor([[0.2, 0.7]], dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(conjunction(log_prob=True)(x), x, create_graph=True)
    (second,) = torch.autograd.grad(first[0, 0], x, create_graph=True)
    assert second[0, 0].item() == approx(-25)
    with pytest.raises(pecten.DataError, match="beyond the second"):
        torch.autograd.grad(second[0, 0], x)


def chain(length, provenance, **options):
    program = f"type x(i32) rel at(0) rel at(i + 1) = at(i), x(i) rel o(0) = at({length}) rel o(1) = x(0)"
    return pecten.Module(program=program, provenance=provenance, input_mappings={"x": range(length)}, **options)


@pytest.mark.parametrize("provenance", ["difftopkproofs", "diffaddmultprob", "diffauto"])
@pytest.mark.parametrize(("length", "dtype"), [(64, torch.float32), (400, torch.float64)])
def test_an_output_that_underflows_names_log_prob(provenance, length, dtype):
    layer = chain(length, provenance, output_mappings={"o": (0,)})
    with pytest.warns(pecten.PectenWarning, match="log_prob"):
        layer(x=torch.full((1, length), 0.1, dtype=dtype))
    with warnings.catch_warnings(action="error"):
        assert layer(x=torch.zeros(1, length, dtype=dtype)).item() == 0


def test_a_small_column_matters_only_if_the_loss_depends_on_it():
    out = chain(64, "diffauto", output_mappings={"o": range(2)})(x=torch.full((1, 64), 0.1, requires_grad=True))
    with warnings.catch_warnings(action="error"):
        out[:, 1].log().backward(retain_graph=True)
    with pytest.warns(pecten.PectenWarning, match="log_prob"):
        (out[:, 0] + 1e-12).log().backward()


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("provenance", ["difftopkproofs", "diffaddmultprob", "diffmaxmultprob", "diffauto"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_finite_loss_of_logarithms_has_finite_gradients(provenance, backend, dtype):
    layer = chain(3, provenance, output_mappings={"o": range(3)}, log_prob=True, backend=backend)
    smallest = torch.finfo(dtype).tiny / 1000
    x = torch.tensor([[0.5, smallest, 0.5], [0.5, 0, 0.5]], dtype=dtype, requires_grad=True)
    out = layer(x=x)
    loss = out[0, 0] + out[1].logcumsumexp(0)[-1]
    loss.backward()
    assert loss.isfinite() and x.grad.isfinite().all() and x.grad[0, 1] > 1e30 and x.grad[0, 0].item() == approx(2)


@pytest.mark.parametrize("mapping", [[19], (19,), range(20, 30)])
def test_an_output_mapping_that_nothing_can_reach(mapping):
    options = {"input_mappings": {"x": DIGIT, "y": DIGIT}, "output_relation": "s", "output_mapping": mapping}
    with pytest.raises(pecten.DataError, match=r"such as `s\(0\)`; for n classes, write `range\(n\)`"):
        pecten.Module(program="rel s(a + b) = x(a), y(b)", **options)(x=EVEN, y=EVEN)


def test_a_layer_has_no_buffer_and_still_follows_a_move():
    layer = chain(2, "diffauto", output_mappings={"o": (0,)})
    assert not list(layer.buffers())
    assert torch.nn.Sequential(layer).double()[0](x=torch.ones(1, 2)).dtype is torch.float64


WITHOUT_PRIVATE_NAMES = """
import torch, torch.autograd.forward_ad as forward_ad
kept = torch._C._are_functorch_transforms_active
vars(torch._C._autograd).pop("_get_current_graph_task_keep_graph", None)
del torch._C._are_functorch_transforms_active
import pecten.tensors.private
torch._C._are_functorch_transforms_active = kept  # PyTorch itself needs it.
import pecten
layer = pecten.Module(program="rel s() = a(0), a(1)", input_mappings={"a": range(2)}, output_mappings={"s": ()})
x = torch.tensor([[0.5, 0.25]], requires_grad=True)
layer(a=x).backward()
assert x.grad.tolist() == [[0.25, 0.5]]
try:
    torch.func.grad(lambda p: layer(a=p).sum())(x)
except pecten.DataError as error:
    print(error)
"""


def test_a_layer_works_without_the_private_functions_of_pytorch():
    done = subprocess.run([sys.executable, "-c", WITHOUT_PRIVATE_NAMES], capture_output=True, text=True)
    assert "does not work under `torch.func`" in done.stdout, done.stderr
