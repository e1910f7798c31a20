"""A training step under both backends and under KLay, on a GPU if there is one and else on CPU tensors.

    python benchmarks/devices.py [--device cuda] [--batch 64 --batch 1024]

KLay's column needs `pip install klaycircuits pysdd`. On a GPU the `numba` column includes the copies to the host.
The expected times are those by which `backend="auto"` chooses.
"""

import importlib.util
import itertools
from unittest import mock

import click
import torch
from exact import klay_sum, our_sum, problems, step_times
from torch.utils._python_dispatch import TorchDispatchMode

import pecten
from pecten.nn.device import choice

SIDE = 6
SUMS = {"2 digits": [1] * 2, "4 digits": [1] * 4, "two 2-digit numbers": [10, 10, 1, 1]}
WIDE = 50
BACKENDS = ("numba", "torch")


class Operations(TorchDispatchMode):
    """Counts the operations that are not views, each of which launches about one kernel on a GPU."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += not function.is_view
        return function(*args, **(kwargs or {}))


def reach(provenance, backend):
    layer = pecten.Module(
        program="type edge(i32, i32)\nrel at(0)\nrel at(b) = at(a) and (edge(a, b) or edge(b, a))",
        provenance=provenance,
        input_mappings={"edge": list(problems.grid_edges(SIDE))},
        output_mappings={"at": range(SIDE**2)},
        backend=backend,
    )
    return lambda chances: layer(edge=chances[..., 0])


def product(provenance, backend):
    """A wide graph with one level: the product of two tables."""
    table = {0: range(WIDE), 1: range(WIDE)}
    layer = pecten.Module(
        program="type e(i32, i32), f(i32, i32)\nrel both(a, c) = e(a, b) and f(b, c)",
        provenance=provenance,
        input_mappings={"e": table, "f": table},
        output_mappings={"both": list(itertools.product(range(WIDE), repeat=2))},
        backend=backend,
    )
    return lambda chances: layer(e=chances[:, 0], f=chances[:, 1])


def expected(layer, logits):
    """The milliseconds that the choice of a backend expects on the host and on the device, and what it would take."""
    with mock.patch("pecten.nn.calls.on_device", wraps=choice.on_device) as asked:
        layer(logits.softmax(-1))
    grounded, tensors = asked.call_args.args[1:]
    derivations, values, samples = choice.sizes_of(grounded, tensors)
    levels = choice.on_device("torch", grounded, tensors).levels
    taken = "torch" if choice.device_wins(derivations, values, samples, levels) else "numba"
    host, device = (
        choice.host_seconds(derivations, values, samples),
        choice.device_seconds(derivations, levels, samples),
    )
    return f"{1000 * host:12.2f}{1000 * device:9.2f}{taken:>7}"


def row(name, layers, logits):
    seeds = torch.rand_like(layers[0](logits.softmax(-1)))

    def loss(results):
        return (results * seeds).sum()

    (numba, levels, *klay), gradients = step_times(layers, logits, loss, 20)
    for gradient in gradients[1:]:
        torch.testing.assert_close(gradients[0], gradient)
    with Operations() as operations:
        loss(layers[1](logits.softmax(-1))).backward()
    peer = f"{min(klay):.2f}" if klay else ""
    measured = f"{numba:9.2f}{levels:9.2f}{peer:>9}{operations.count:12}"
    print(f"{name:38}{len(logits):6}{measured}{expected(layers[1], logits)}", flush=True)


@click.command(help=__doc__)
@click.option("--device", default="cuda" if torch.cuda.is_available() else "cpu")
@click.option("--batch", "batches", type=int, multiple=True, default=[64])
def main(device, batches):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    vtrees = ("balanced", "right") if importlib.util.find_spec("klay") else ()
    measured = f"{'numba':>9}{'torch':>9}{'KLay':>9}{'operations':>12}"
    print(f"{'ms on ' + device:38}{'batch':>6}{measured}{'expected':>12}{'':9}{'auto':>7}")
    for batch in batches:
        for name, scales in SUMS.items():
            logits = torch.randn(batch, len(scales), 10, device=device, requires_grad=True)
            peers = [klay_sum(scales, vtree, batch, device) for vtree in vtrees]
            row(f"{name}, diffexact", [our_sum(scales, "diffexact", each) for each in BACKENDS] + peers, logits)
        logits = torch.randn(batch, 2, 10, device=device, requires_grad=True)
        row("2 digits, diffaddmultprob", [our_sum([1, 1], "diffaddmultprob", each) for each in BACKENDS], logits)
        logits = torch.randn(batch, len(problems.grid_edges(SIDE)), 2, device=device, requires_grad=True)
        for provenance in ("diffmaxmultprob", "diffexact"):
            row(f"{SIDE}x{SIDE} grid, {provenance}", [reach(provenance, each) for each in BACKENDS], logits)
        logits = torch.randn(batch, 2, WIDE, WIDE, device=device, requires_grad=True)
        row(f"{WIDE}x{WIDE} tables, diffaddmultprob", [product("diffaddmultprob", each) for each in BACKENDS], logits)


if __name__ == "__main__":
    main()
