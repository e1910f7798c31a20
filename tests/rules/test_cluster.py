"""Mining and ranking on a real Dask cluster, whose processes these tests start on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import distributed
import numpy as np
import pytest

import pecten
from pecten import rules
from pecten.cli import main
from pecten.rules import cluster as clusters
from pecten.rules.mining import miner
from pecten.runtime.progress import Progress
from tests.rules.oracle import family, random_triples

TRAIN, VALID, TEST = family(couples=30)
DENSE = random_triples(0, entities=25, relations=3, count=200)
MINING = {"work": 12, "max_length": 3, "effort": 1_000_000, "seed": 5}  # Three rounds of small tasks.
LOOPBACK = "127.0.0.1:0"


class Machines:
    """A scheduler in this process, and workers in others."""

    def __init__(self):
        options = {"dashboard": False, "dashboard_address": LOOPBACK}
        self.scheduler = distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options
        )
        self.address, self.workers = self.scheduler.scheduler_address, []
        self.client = distributed.Client(self.address, set_as_default=False)

    def start(self, count=1, path=None):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--host=127.0.0.1"]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", f"--dashboard-address={LOOPBACK}"]
        environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
        self.workers += [subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) for _ in range(count)]

    def staffed(self, count, **options):
        self.start(count - len(self.workers), **options)
        eventually(lambda: len(self.client.nthreads()) == count)
        return self

    def kill(self, count):
        for _ in range(count):
            worker = self.workers.pop(0)
            worker.kill()
            worker.wait()

    def close(self):
        self.kill(len(self.workers))
        self.client.close()
        self.scheduler.close()

    def is_idle(self):
        return not self.scheduler.scheduler.tasks


def eventually(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def lasting():
    with contextlib.closing(Machines()) as machines:
        yield machines


@pytest.fixture
def two(lasting):
    return lasting.staffed(2)


@pytest.fixture
def empty():
    with contextlib.closing(Machines()) as machines:
        yield machines


@pytest.fixture(scope="module")
def alone():
    return rules.mine(DENSE, **MINING)


@pytest.fixture
def in_mid_run(monkeypatch):
    """Calls a function once, when a round has some results and other tasks are still with the workers."""

    def arrange(action):
        run_round, pending = miner._Miner.run_round, [action]

        def watched(self, report, deadline):
            def reported(done):
                if pending and done and self.rules:
                    pending.pop()()
                report(done)

            run_round(self, reported, deadline)

        monkeypatch.setattr(miner._Miner, "run_round", watched)
        return pending

    return arrange


def test_the_same_rules_as_one_process(two, alone, monkeypatch):
    monkeypatch.setattr(miner.CountPaths, "run", None)  # Only the workers can count now.
    found = rules.mine(DENSE, cluster=two.client, **MINING)
    assert list(found) == list(alone) and found.checkpoint.rounds == alone.checkpoint.rounds > 1
    assert two.client.status == "running"
    eventually(two.is_idle)


@pytest.mark.parametrize("method", ["weights", "clusters"])
def test_the_same_fit_and_ranks_as_one_process(two, method):
    mined, found = rules.mine(TRAIN, work=5), []
    for cluster in (None, two.address):
        fitted = rules.fit(mined, TRAIN, VALID, method, cluster=cluster)
        fitted = rules.calibrate(fitted, TRAIN, VALID, cluster)[0]
        result = rules.evaluate(fitted, TRAIN, VALID, TEST, cluster=cluster)
        found.append([result.better, result.tied, fitted.fitted.calibration])
    np.testing.assert_equal(*found)


def test_the_commands(two, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, triples in (("train", TRAIN), ("test", TEST)):
        (tmp_path / name).write_text("".join("\t".join(triple) + "\n" for triple in triples))
    expected = rules.evaluate(rules.mine("train", work=5), "train", None, "test").as_dict()
    monkeypatch.setattr(rules.tasks._Cores, "run", None)
    assert main(f"rules mine train --work 5 --out rules --cluster {two.address}".split()) == 0
    assert main(f"rules eval rules --train train --test test --format json --cluster {two.address}".split()) == 0
    assert json.loads(capsys.readouterr().out) == expected
    assert main(f"rules fit rules --train train --valid test --out fit --cluster {two.address}".split()) == 0


def test_progress_and_ctrl_c(two, in_mid_run, ctrl_c, monkeypatch):
    lines = []
    monkeypatch.setattr(Progress, "update", lambda self, done=0, detail="": lines.append((self.label, detail)))
    in_mid_run(lambda: ctrl_c(0))
    found = rules.mine(DENSE, work=1e9, max_length=5, cluster=two.address)
    assert found.stopped == "interrupted" and len(found) > 0
    assert len({detail for label, detail in lines if label == "Mining"}) > 1
    eventually(two.is_idle)


def test_the_time_limit_holds_though_the_workers_hang(two, in_mid_run, monkeypatch):
    def hang():
        for worker in two.workers:
            worker.send_signal(signal.SIGSTOP)
        for module in (clusters, miner):  # At most half a second is left.
            monkeypatch.setattr(module, "time", later)

    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 999.5, sleep=time.sleep)
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 1e6)
    pending = in_mid_run(hang)
    try:
        found = rules.mine(DENSE, seconds=1000, max_length=5, cluster=two.client)
    finally:
        for worker in two.workers:
            worker.send_signal(signal.SIGCONT)
    assert found.stopped == "seconds" and len(found) > 0 and not pending


@pytest.mark.parametrize("killed", [1, 2])
def test_the_same_rules_when_workers_are_killed(two, alone, in_mid_run, killed, monkeypatch):
    """With both goes every copy of the graph."""
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 300)
    pending = in_mid_run(lambda: (two.kill(killed), two.start(killed - 1)))
    assert list(rules.mine(DENSE, cluster=two.address, **MINING)) == list(alone)
    assert not pending


def test_the_same_ranks_when_a_worker_is_killed(two, alone, monkeypatch):
    splits = (DENSE[50:], None, DENSE[:50])
    expected = rules.evaluate(alone, *splits)

    def update(progress, done=0, detail=""):
        if progress.label == "Ranking" and done and len(two.workers) == 2:
            two.kill(1)

    monkeypatch.setattr(Progress, "update", update)
    found = rules.evaluate(alone, *splits, cluster=two.address)
    np.testing.assert_equal([found.better, found.tied], [expected.better, expected.tied])
    assert len(two.workers) == 1


def test_losing_every_worker_keeps_the_rules_so_far(lasting, alone, in_mid_run, monkeypatch):
    machines = lasting.staffed(max(1, len(lasting.workers)))
    in_mid_run(lambda: (machines.kill(len(machines.workers)), monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 0.5)))
    with pytest.warns(pecten.PectenWarning, match="has had no worker"):
        found = rules.mine(DENSE, cluster=machines.address, **MINING)
    assert found.stopped == "cluster" and 0 < len(found) < len(alone)
    assert set(found) < set(rules.mine(DENSE, resume=found, **MINING))


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("__init__.py", "raise ModuleNotFoundError('No module named pecten')", "cannot import pecten"),
        ("version.py", "__version__ = '0.0.0'", "has pecten 0.0.0, and this process has"),
    ],
)
def test_a_worker_with_no_pecten_or_another(empty, tmp_path, file, text, message):
    (tmp_path / "pecten").mkdir()
    (tmp_path / "pecten/__init__.py").touch()
    (tmp_path / "pecten" / file).write_text(text)
    with pytest.raises(pecten.DataError, match=f"the worker tcp://127.0.0.1:.* {message}.*\nhelp: .*pip install"):
        rules.mine(TRAIN, cluster=empty.staffed(1, path=tmp_path).address)


def test_a_wrong_address(monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        for address in (f"tcp://127.0.0.1:{port}", f"nonsense://127.0.0.1:{port}", "127.0.0.1:port"):
            with pytest.raises(pecten.DataError, match="there is no Dask scheduler at"):
                rules.mine(TRAIN, cluster=address)
        unused.listen()
        with pytest.raises(pecten.DataError, match=r"no Dask scheduler at .*no answer"):
            rules.mine(TRAIN, cluster=f"127.0.0.1:{port}")
    for address in ("", 8786):
        with pytest.raises(pecten.DataError, match="neither an address nor"):
            rules.mine(TRAIN, cluster=address)


def test_a_missing_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, clusters.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(pecten.DataError, match=r"pip install 'pecten\[dask\]'"):
        rules.mine(TRAIN, cluster="an address")
