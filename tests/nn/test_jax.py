import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import pecten

PROGRAM = """
    type a(i32), b(i32)
    rel total(x + y) = a(x), b(y)
    rel differ() = a(x), not b(x)
    rel best(x) = x := top<1>(y: a(y))"""
A, B = np.random.default_rng(0).dirichlet(np.ones(3), (2, 4)).astype(np.float32)


def settings(**options):
    mappings = {"a": pecten.Map(range(3), disjunctive=True), "b": range(3)}
    return {"program": PROGRAM, "input_mappings": mappings, "output_mappings": {"total": range(5)}, **options}


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 1, "log_prob": True},
        {"provenance": "diffminmaxprob", "retain_topk": {"a": 2}},
        {"provenance": "diffaddmultprob", "output_mappings": {"total": [2, 9, 2], "differ": ()}},
        {"k": 3, "output_mappings": {"differ": (), "best": [0, 1, 0, 2]}},
    ],
    ids=["exact", "log", "pruned", "several", "sampler"],
)
def test_values_and_gradients_equal_pytorchs(options, wrap):
    def loss(layer, a, b):
        out = layer(a=a, b=b)
        return sum((each * each).sum() for each in (out.values() if isinstance(out, dict) else [out]))

    layer, tensors = pecten.JaxModule(**settings(**options)), [torch.tensor(x, requires_grad=True) for x in (A, B)]
    expected = loss(pecten.Module(**settings(**options)), *tensors)
    value, gradients = wrap(jax.value_and_grad(lambda a, b: loss(layer, a, b), (0, 1)))(A, B)
    np.testing.assert_allclose(value, expected.item(), rtol=1e-5)
    np.testing.assert_allclose(gradients, torch.stack(torch.autograd.grad(expected, tensors)), rtol=1e-4, atol=1e-6)


def test_vmap_with_shared_inputs_per_sample_gradients_and_jacobians():
    layer = pecten.JaxModule(**settings(provenance="diffaddmultprob"))

    def single(a, b):
        return layer(a=a[None], b=b[None])[0]

    close(jax.jit(jax.vmap(single))(A, B), jax.vmap(jnp.convolve)(A, B))
    for function in (jax.jacrev, lambda f: jax.grad(lambda a, b: f(a, b)[1] * f(b, a)[2])):
        close(*(jax.jit(jax.vmap(function(f), (0, None)))(A, B[0]) for f in (single, jnp.convolve)))
    pairs = [jax.vmap(jax.vmap(f, (0, None)), (None, 0))(A, B) for f in (single, jnp.convolve)]
    close(*pairs)


def test_dtypes_an_empty_batch_and_pickling():
    layer = pecten.JaxModule(**settings())
    expected = layer(a=A, b=B)
    assert layer.method == "exact" and layer(a=A[:0], b=B[:0]).shape == (0, 5)
    assert jax.jit(layer)(a=A.astype(jnp.bfloat16), b=B.astype(jnp.bfloat16)).dtype == jnp.bfloat16
    close(pickle.loads(pickle.dumps(layer))(a=A, b=B), expected)
    layer.ctx.add_rule("total(4)")
    close(pecten.JaxModule.over(layer.ctx, "total", (4,))(a=A, b=B), layer(a=A, b=B)[:, 4])
    close(layer(a=A, b=B)[:, 4], np.ones(4))


def test_bad_uses_say_what_to_do():
    layer = pecten.JaxModule(**settings())
    sampled = {"a": pecten.Map(range(3), retain_k=1, sample_strategy="categorical")}
    for call, message in [
        (lambda: layer(a=A, b=B[:, :2]), r"`b` has the shape \(4, 2\)"),
        (lambda: layer(a=A, b=B[:1]), "number of samples"),
        (lambda: layer(a=A, b=-B), "`b`, sample 0"),
        (lambda: layer(a=A, b=[[(0.5, (1,))]] * 4), "only as an array"),
        (lambda: pecten.JaxModule(**settings(output_mappings={"total": None})), "mapping for each output"),
        (lambda: pecten.JaxModule(**settings(input_mappings=sampled))(a=A), "no key"),
    ]:
        with pytest.raises(pecten.DataError, match=message):
            call()


def test_it_does_not_import_pytorch():
    code = """import sys, jax, pecten
layer = pecten.JaxModule(program="type a(i32)", input_mappings={"a": [7]}, output_mappings={"a": (7,)}, k=1)
print(jax.grad(lambda x: layer(a=x)[0])(jax.numpy.full((1, 1), 0.5)), "torch" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[[1.]] False"


def test_an_input_without_a_batch_axis_is_shared_and_passes_are_timed():
    layer = pecten.JaxModule(
        program="rel both(x) = a(x), b(x)",
        input_mappings={"a": range(2), "b": range(2)},
        output_relation="both",
        output_mapping=range(2),
    )
    batch = jnp.array([[0.1, 0.2], [0.3, 0.5]])
    with pecten.Stopwatch() as watch:
        gradient = jax.grad(lambda shared: layer(a=shared, b=batch).sum())(jnp.array([0.5, 0.5]))
    np.testing.assert_allclose(gradient, [0.4, 0.7], rtol=1e-6)
    assert watch.forward > 0 and watch.backward > 0
