import inspect
import sys

import numpy as np
import pytest
import torch

import pecten
from pecten import counting, rules
from pecten.counting import Formula
from pecten.nn.circuit import CircuitLayer
from pecten.runtime import memory
from tests.programs import evaluated

MB = 1 << 20
VERSION_2 = {
    "cgroup": "0::/slurm/job_7/step_0/task_0\n",
    "mountinfo": "30 24 0:26 / ROOT/fs rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
    "fs/slurm/job_7/step_0/task_0/memory.max": "max\n",
    "fs/slurm/job_7/memory.max": f"{100 * MB}\n",
    "fs/slurm/job_7/memory.current": f"{90 * MB}\n",
    "fs/slurm/job_7/memory.stat": f"anon {60 * MB}\ninactive_file {20 * MB}\nactive_file {10 * MB}\n",
    "fs/slurm/memory.max": f"{1000 * MB}\n",
    "fs/slurm/memory.current": f"{90 * MB}\n",
}
VERSION_1 = {
    "cgroup": "5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0\n0::/\n",
    "mountinfo": "40 36 0:36 / ROOT/cpu rw - cgroup cgroup rw,cpu\n41 36 0:37 / ROOT/fs rw - cgroup cgroup rw,memory\n",
    "fs/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712\n",
    "fs/slurm/job_7/memory.limit_in_bytes": f"{100 * MB}\n",
    "fs/slurm/job_7/memory.usage_in_bytes": f"{90 * MB}\n",
    "fs/slurm/job_7/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}\n",
}
CONTAINER = {
    "cgroup": "4:memory:/docker/abc\n",
    "mountinfo": "41 36 0:37 /docker/abc ROOT/fs ro - cgroup cgroup rw,memory\n",
    "fs/memory.limit_in_bytes": f"{100 * MB}\n",
    "fs/memory.usage_in_bytes": f"{60 * MB}\n",
}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize("files", [VERSION_2, VERSION_1, CONTAINER])
def test_the_tightest_control_group_decides(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace("ROOT", str(tmp_path)))
    monkeypatch.setattr(memory, "PROC", tmp_path)
    assert memory.available_memory() == 40 * MB


@pytest.mark.parametrize(
    "call",
    [
        lambda: pecten.Map(range(2**58)),
        lambda: Formula.cnf([[1]]).compile().sample(2**58),
        lambda: Formula.cnf([[1]]).compile().counts(np.broadcast_to(0.5, (2**58, 1))),
        lambda: CircuitLayer(Formula.cnf([[1]]))(torch.ones(1, 1).expand(2**58, 1)),
        lambda: pecten.Module(program="type a() rel b() = a()", input_mappings={"a": ()}, output_mappings={"b": ()})(
            a=torch.ones(1).expand(2**58)
        ),
        lambda: evaluated("type a(i32)").add_facts("a", range(2**58)),
        lambda: rules.read_triples(range(2**58)),
    ],
)
def test_running_out_of_memory_is_a_limit_error(call):
    with pytest.raises(pecten.LimitError, match="memory") as caught:
        call()
    assert caught.value.__context__ is None


@pytest.mark.parametrize("package", [counting, rules])
def test_every_public_function_is_an_entry_point(package):
    names = getattr(package, "__all__", None) or dir(package)
    functions = [getattr(package, name) for name in names if name[0] != "_" and name != "extra_module"]
    assert [each for each in filter(inspect.isfunction, functions) if not hasattr(each, "is_entry_point")] == []
