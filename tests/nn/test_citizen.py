"""The layer behaves as any other `torch.nn.Module` does."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import pecten
from tests.context.helpers import same

ROUTES = pytest.mark.parametrize("listed", [False, True], ids=["tensors", "facts"])


def adder(**options):
    return pecten.Module(
        program="type a(i32), b(i32)\nrel total(x + y) = a(x), b(y)",
        input_mappings={name: pecten.Map(range(3), disjunctive=True) for name in "ab"},
        **{"output_relation": "total", "output_mapping": range(5), "k": 3, **options},
    )


def add(layer, x, listed=False):
    """`x` is [samples, 2, 3]."""
    if not listed:
        return layer(a=x[:, 0], b=x[:, 1])
    facts = {name: [[(p, (i,)) for i, p in enumerate(row)] for row in x[:, side]] for side, name in enumerate("ab")}
    return layer(**facts, disjunctions={name: [[[0, 1, 2]]] * len(x) for name in "ab"})


def convolved(x):
    terms = x[:, 0, :, None] * x[:, 1, None, :]
    return torch.stack([terms.flip(2).diagonal(2 - total, 1, 2).sum(1) for total in range(5)], 1)


def digits(samples=4, dtype=torch.float32):
    return torch.randn(samples, 2, 3, generator=torch.Generator().manual_seed(samples), dtype=dtype).softmax(2)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.logic = torch.nn.Linear(3, 3), adder()

    def forward(self, x):
        return add(self.logic, self.linear(x).softmax(2)) * 2


def test_forward_and_hooks():
    layer, x, seen = adder(), digits().requires_grad_(), []
    same(layer.forward(a=x[:, 0], b=x[:, 1]), convolved(x))
    layer.register_forward_pre_hook(lambda _, args, given: seen.append(sorted(given)), with_kwargs=True)
    layer.register_forward_hook(lambda _, args, out: out + 1)
    same(add(layer, x), convolved(x) + 1)
    assert seen == [["a", "b"]] and not layer.state_dict() and "total" in repr(layer)


@ROUTES
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_results_and_gradients_have_the_inputs_dtype(dtype, listed):
    x = digits().to(dtype).requires_grad_()
    out = add(adder(), x, listed)
    [gradient], [expected] = (torch.autograd.grad(each[:, 1].sum(), x) for each in (out, convolved(x)))
    assert out.dtype == gradient.dtype == dtype
    same(out, convolved(x), 4 * torch.finfo(dtype).eps)
    same(gradient, expected, 4 * torch.finfo(dtype).eps)


def test_results_follow_a_layer_that_was_moved():
    layer = adder().double()
    assert add(layer, digits()).dtype == torch.float64
    assert layer(a=[[(0.1, (0,))]], b=[[(None, (0,))]])[0, 0].item() == 0.1
    assert add(layer.float(), digits()).dtype == torch.float32
    assert add(layer.to("meta"), digits()).device.type == "meta"


@pytest.mark.parametrize("provenance", ["difftopkproofs", "diffaddmultprob", "diffexact"])
@ROUTES
def test_first_and_second_derivatives(provenance, listed):
    layer, logits = adder(provenance=provenance), digits(2, torch.float64).log().requires_grad_()
    assert torch.autograd.gradcheck(lambda z: add(layer, z.softmax(2), listed), logits)
    assert torch.autograd.gradgradcheck(lambda z: add(layer, z.softmax(2), listed), logits)


def test_second_derivatives_at_certainty_and_at_tiny_probabilities():
    x = torch.tensor([[[1.0, 0.0, 0.0], [1e-12, 0.25, 0.75 - 1e-12]]], dtype=torch.float64)
    layer = adder()
    same(
        *(
            torch.autograd.functional.hessian(lambda x, f=f: f(x).square().sum(), x)
            for f in (convolved, lambda x: add(layer, x))
        )
    )


def test_autocast_gives_float32_and_trains():
    net = Net()
    with torch.autocast("cpu", torch.bfloat16):
        out = net(digits(64))
    assert out.dtype == torch.float32
    same(out, net(digits(64)), 0.03)
    out[:, 0].sum().backward()
    assert net.linear.weight.grad.abs().sum() > 0


@ROUTES
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_modes_without_gradients(mode, listed):
    layer, x = adder(), digits().requires_grad_()
    with mode():
        out = add(layer, x, listed)
    assert not out.requires_grad and add(layer, x, listed).requires_grad
    same(out.clone(), convolved(x))


@ROUTES
def test_an_empty_batch(listed):
    x = digits(0).requires_grad_()
    out = add(adder(), x, listed)
    out.sum().backward()
    assert out.shape == (0, 5) and add(adder(output_mapping=(1,)), x, listed).shape == (0,)
    assert add(adder(output_mapping=None), x, listed)[1].shape == (0, 0)


def test_calls_do_not_disturb_each_others_gradients():
    layer, first, second = adder(), digits(3).requires_grad_(), digits(5).requires_grad_()
    outs = [add(layer, first), add(layer, second)]
    outs[0].mul_(1)
    for out, x in [*zip(outs, (first, second))] * 2:
        gradients = [torch.autograd.grad(each[:, 2].sum(), x, retain_graph=True)[0] for each in (out, convolved(x))]
        same(*gradients)


@pytest.mark.skipif(
    not hasattr(torch._C._autograd, "_get_current_graph_task_keep_graph"),
    reason="this PyTorch cannot tell a layer of `retain_graph`",
)
def test_backward_frees_the_layers_state_unless_the_graph_is_retained():
    out = add(adder(), digits().requires_grad_())
    out.sum().backward(retain_graph=True)
    out.sum().backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        out.sum().backward()


def test_each_output_and_each_tag_of_a_context_has_its_own_backward():
    x = digits().requires_grad_()
    for out in add(adder(output_relation=None, output_mappings={"total": range(5), "a": range(3)}), x).values():
        out.sum().backward()
    p, ctx = torch.tensor(0.5, requires_grad=True), adder().ctx
    ctx.add_facts("a", [(p, 0)])
    ctx.add_facts("b", [(0.25, 0), (0.5, 1)])
    ctx.run()
    for tag, _ in ctx.relation("total"):
        tag.backward()
    same(p.grad, 0.75)


def test_checkpointing_and_a_deep_copy():
    net, x = Net(), digits().requires_grad_()
    other = copy.deepcopy(net)
    net(x)[:, 0].sum().backward()
    checkpoint(other, x, use_reentrant=False)[:, 0].sum().backward()
    same(other.linear.weight.grad, net.linear.weight.grad)
    other.logic.ctx.add_rule("total(0) = a(_)")
    assert not torch.allclose(other(x), net(x))
    net.load_state_dict(other.state_dict())


@ROUTES
def test_several_threads_share_a_layer(listed):
    layer = adder()

    def step(samples):
        x = digits(samples).requires_grad_()
        out, expected = add(layer, x, listed), convolved(x)
        same(out, expected)
        same(*(torch.autograd.grad(each[:, 1].sum(), x)[0] for each in (out, expected)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, range(1, 33)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_after_the_parent_has_used_its_threads(start):
    layer, x = adder(), digits(20_000)
    add(layer, x)
    loader = DataLoader(
        [{"a": x[:, 0], "b": x[:, 1]}],
        batch_size=None,
        collate_fn=Call(layer),
        num_workers=1,
        multiprocessing_context=start,
        timeout=120,
    )
    [out] = loader
    same(out, convolved(x))


class Call:
    def __init__(self, layer):
        self.layer = layer

    @torch.no_grad()
    def __call__(self, inputs):
        return self.layer(**inputs)


def test_inside_a_compiled_model():
    net = Net()
    compiled = torch.compile(net, backend="aot_eager")
    for x in (digits(4), digits(7)):
        results = [
            (out := model(x), *torch.autograd.grad(out[:, 0].sum(), net.linear.weight)) for model in (compiled, net)
        ]
        torch.testing.assert_close(*results)


@pytest.mark.filterwarnings("ignore")
def test_a_trace_is_refused_since_it_would_be_wrong():
    with pytest.raises(pecten.DataError, match=r"torch\.compile"):
        torch.jit.trace(Net(), digits())


@ROUTES
def test_inputs_may_be_strided_or_expanded(listed):
    base = digits(1).double().transpose(1, 2).contiguous().requires_grad_()
    x = base.transpose(1, 2).expand(4, 2, 3)
    out, expected = add(adder(), x, listed), convolved(x)
    same(out, expected)
    seeds = torch.arange(5.0).double().expand(4, 5)
    same(*(torch.autograd.grad(each, base, seeds, retain_graph=True)[0] for each in (out, expected)))


@pytest.mark.parametrize("other", [torch.eye(3)[:2], [[(None, 0)], [(None, 1)]]], ids=["tensors", "mixed"])
@pytest.mark.parametrize("change", [torch.Tensor.zero_, torch.Tensor.t_])
def test_changing_an_input_in_place_leaves_the_gradient_and_bars_the_second(change, other):
    leaf = digits(2)[:, 0].double().requires_grad_()
    x = leaf.clone()
    loss = adder()(a=x, b=other).square().sum()
    change(x)
    same(torch.autograd.grad(loss, leaf, retain_graph=True)[0], 2 * leaf)
    with pytest.raises(RuntimeError, match="inplace"):
        torch.autograd.grad(loss, leaf, create_graph=True)


def test_inputs_that_cannot_have_gradients_mix_with_those_that_do():
    with torch.inference_mode():
        frozen = torch.eye(3)[:2]
    for other in (frozen, frozen.bool(), frozen.long()):
        x = digits(2)[:, 0].double().requires_grad_()
        (slope,) = torch.autograd.grad(adder()(a=x, b=other).square().sum(), x, create_graph=True)
        same(slope, 2 * x)
        same(torch.autograd.grad(slope.sum(), x)[0], torch.full((2, 3), 2.0), 1e-5)


@pytest.mark.filterwarnings("ignore")
@ROUTES
@pytest.mark.parametrize("samples", [2, 100])
def test_forward_mode_and_func_transforms_are_refused_since_they_would_give_zero(listed, samples):
    x = digits(samples)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(pecten.DataError, match="forward-mode"):
        add(adder(), torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)), listed)
    with pytest.raises(pecten.DataError, match=r"torch\.func"):
        torch.func.grad(lambda x: add(adder(), x, listed).sum())(x)


def test_the_memory_of_tags_is_reused_only_after_their_backward_pass():
    layer, batches = adder(provenance="diffaddmultprob"), [digits(2000 + i).requires_grad_() for i in range(3)]
    for _ in range(2):
        for out, x in [(add(layer, x), x) for x in batches]:
            same(*(torch.autograd.grad(each[:, 2].sum(), x)[0] for each in (out, convolved(x))))


def test_a_scalar_output_has_first_and_second_derivatives():
    layer, x = adder(output_mapping=(2,)), (digits(3, torch.float64) * 0.9).requires_grad_()
    same(add(layer, x), convolved(x)[:, 2])
    assert torch.autograd.gradgradcheck(lambda x: add(layer, x), x)
