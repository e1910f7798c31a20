"""Two real processes under DistributedDataParallel take the steps that one takes on the whole batch."""

import datetime
import os
import sys

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import pecten

PROCESSES, STEPS, SAMPLES = 2, 3, 8


class Net(torch.nn.Module):
    """It has each kind of learnt tag: in a tensor, in lists, in a shared input, and stored as a parameter's element."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.read = torch.nn.Linear(4, 3)
        self.table, self.trust = torch.nn.Parameter(torch.randn(5)), torch.nn.Parameter(0.3 + 0.4 * torch.rand(2))
        self.logic = pecten.Module(
            program="type a(i32), b(i32), fits(i32), parity(i32)\n"
            "rel total(x + y) = a(x), b(y), fits(x + y), parity(x % 2)",
            provenance="difftopkproofs",
            facts={"parity": [(self.trust[0], 0), (self.trust[1], 1)]},
            input_mappings={"a": range(3), "b": range(3), "fits": range(5)},
            output_relation="total",
            output_mapping=range(5),
        )

    def forward(self, x):
        a, b = self.read(x).softmax(2).unbind(1)
        lists = [list(zip(row, range(3))) for row in b]
        return sum(self.logic(a=a, b=given, fits=self.table.sigmoid()) for given in (b, lists))


def train(model, share):
    optimiser, gradients = torch.optim.SGD(model.parameters(), lr=0.1), []
    for step in range(STEPS):
        x = torch.randn(SAMPLES, 2, 4, generator=torch.Generator().manual_seed(step))
        optimiser.zero_grad()
        (model(x[share]) - 0.5).square().mean().backward()
        optimiser.step()
        gradients.append([parameter.grad.clone() for parameter in model.parameters()])
    return gradients


def work(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    store = dist.FileStore(str(folder / "store"), PROCESSES)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=PROCESSES, timeout=datetime.timedelta(minutes=5))
    model = DistributedDataParallel(Net(seed=rank))  # It gives both the first one's parameters.
    torch.save(train(model, slice(rank, None, PROCESSES)), folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.mark.skipif(sys.platform == "win32" or not dist.is_available(), reason="it needs gloo on a loopback interface")
def test_two_processes_have_the_gradients_of_one(tmp_path):
    expected = train(Net(seed=0), slice(None))
    assert all(gradient.all() for gradient in expected[-1])
    torch.multiprocessing.spawn(work, (tmp_path,), PROCESSES)
    for rank in range(PROCESSES):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)
