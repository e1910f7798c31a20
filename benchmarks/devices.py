"""A training step under both backends and under KLay, on a GPU if there is one and else on CPU tensors.

    python benchmarks/devices.py [--device cuda] [--batch 64 --batch 1024]

KLay's column needs `pip install klaycircuits pysdd`. On a GPU the `numba` column includes the copies to the host.
"""

import importlib.util

import click
import torch
from exact import klay_sum, our_sum, problems, step_times
from torch.utils._python_dispatch import TorchDispatchMode

import pecten

SIDE = 6
SUMS = {"2 digits": [1] * 2, "4 digits": [1] * 4, "two 2-digit numbers": [10, 10, 1, 1]}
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
    print(f"{name:38}{len(logits):6}{numba:9.2f}{levels:9.2f}{peer:>9}{operations.count:12}", flush=True)


@click.command(help=__doc__)
@click.option("--device", default="cuda" if torch.cuda.is_available() else "cpu")
@click.option("--batch", "batches", type=int, multiple=True, default=[64])
def main(device, batches):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    vtrees = ("balanced", "right") if importlib.util.find_spec("klay") else ()
    print(f"{'ms on ' + device:38}{'batch':>6}{'numba':>9}{'torch':>9}{'KLay':>9}{'operations':>12}")
    for batch in batches:
        for name, scales in SUMS.items():
            logits = torch.randn(batch, len(scales), 10, device=device, requires_grad=True)
            peers = [klay_sum(scales, vtree, batch, device) for vtree in vtrees]
            row(f"{name}, diffexact", [our_sum(scales, "diffexact", each) for each in BACKENDS] + peers, logits)
        logits = torch.randn(batch, 2, 10, device=device, requires_grad=True)
        for provenance in ("diffaddmultprob", "difftopkproofs"):
            row(f"2 digits, {provenance}", [our_sum([1, 1], provenance, each) for each in BACKENDS], logits)
        logits = torch.randn(batch, len(problems.grid_edges(SIDE)), 2, device=device, requires_grad=True)
        for provenance in ("diffmaxmultprob", "difftopkproofs"):
            row(f"{SIDE}x{SIDE} grid, {provenance}", [reach(provenance, each) for each in BACKENDS], logits)


if __name__ == "__main__":
    main()
