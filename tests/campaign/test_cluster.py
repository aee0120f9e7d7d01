"""Against real `dask scheduler` and `dask worker` processes on loopback, each in a folder of its own."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from hilkit.campaign.run import run_campaign
from hilkit.errors import RunError
from hilkit.report.campaign import write_report

distributed = pytest.importorskip("distributed")

STUDY = """
policies = ["baseline", "mine.onnx"]
vehicles = ["mine.toml"]
strategies = ["wind"]
aircraft = 1
episodes = 300
seeds = 3
"""
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# A worker signals itself as it takes up a piece, since from outside the moment could be missed.
KILLED_AT_WORK = "import os, hilkit.campaign.pieces as p; p.perform = lambda *_: os.kill(os.getpid(), 9)"
OTHER_SOURCE = "import hilkit.campaign.pieces as p; p.source_digest = lambda: 'edited'"


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.started, found = folder, 0, folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", found)
        while not (found.exists() and found.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.url = json.loads(found.read_text())["address"]
        self.client = self.enter_context(distributed.Client(self.url, timeout=300, set_as_default=False))

    def start(self, *arguments):
        self.started += 1
        home = self.folder / f"process-{self.started}"
        home.mkdir()
        with (home / "log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = self.enter_context(subprocess.Popen(command, cwd=home, stdout=log, stderr=log))
        self.callback(process.kill)
        return process

    def add_workers(self, count, *options):
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", ".", *options)
        wanted = len(self.client.nthreads()) + count
        workers = [self.start("worker", self.url, *options) for _ in range(count)]
        self.client.wait_for_workers(wanted, timeout=300)
        return workers


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def test_results_equal_the_local_ones_though_a_worker_is_killed(hilkit, inline, cluster, tables):
    hilkit("export", "robust", "--format", "onnx", "-o", "mine.onnx")
    Path("mine.toml").write_text("[uncertainty]\nwind_u = [-4, 4]\nlatency = [0, 0.1]")
    Path("s.toml").write_text(STUDY)
    assert hilkit("campaign", "s.toml", "-o", "local").status == 0
    cluster.add_workers(1)
    (doomed,) = cluster.add_workers(1, "--preload", KILLED_AT_WORK)

    def remove_the_files(share, detail):
        """Whatever the workers need must have been sent to them."""
        for name in ("mine.onnx", "mine.toml"):
            Path(name).unlink(missing_ok=True)

    write_report(run_campaign("s.toml", "remote", cluster=cluster.url, progress=remove_the_files))
    assert doomed.wait(timeout=300) == -signal.SIGKILL
    assert tables("remote") == tables("local") != {}
    assert not list(cluster.folder.rglob("*.npz"))

    def kill_the_scheduler(share, detail):
        cluster.scheduler.kill()

    with pytest.raises(RunError, match="lost the Dask scheduler"):
        run_campaign("envelope", "lost", cluster=cluster.url, progress=kill_the_scheduler)


def test_a_cluster_without_the_same_hilkit_is_refused(hilkit, cluster, monkeypatch):
    with monkeypatch.context() as impatient:
        impatient.setattr("hilkit.campaign.cluster.NO_WORKER_SECONDS", 0)
        run = hilkit("campaign", "envelope", "--cluster", cluster.url, "-o", "empty")
    assert run.status == 1 and "has had no worker" in run.err

    def let_another_version_join(share, detail):
        if not cluster.client.nthreads():
            cluster.add_workers(1, "--preload", "import hilkit; hilkit.__version__ = '0.0.7'")

    monkeypatch.setattr("hilkit.campaign.cluster.NO_WORKER_SECONDS", 600)
    with pytest.raises(RunError, match=r"a Dask worker has hilkit version 0\.0\.7"):
        run_campaign("envelope", "late", cluster=cluster.url, progress=let_another_version_join)
    run = hilkit("campaign", "envelope", "--cluster", cluster.url, "-o", "out")
    assert (run.status, len(run.err.splitlines())) == (1, 1)
    assert "has hilkit version 0.0.7, and this is version" in run.err
    assert not Path("out").exists()


def test_a_late_worker_with_other_source_is_refused(hilkit, cluster, monkeypatch):
    def let_it_join(share, detail):
        if not cluster.client.nthreads():
            cluster.add_workers(1, "--preload", OTHER_SOURCE)

    monkeypatch.setattr("hilkit.campaign.cluster.NO_WORKER_SECONDS", 600)
    with pytest.raises(RunError, match="with other source code"):
        run_campaign("envelope", "late", cluster=cluster.url, progress=let_it_join)


def test_without_dask_the_advice_is_to_install_from_a_clone(hilkit, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    run = hilkit("campaign", "envelope", "--cluster", "tcp://127.0.0.1:0", "-o", "out")
    assert run.refused("pip install '.[dask]'")


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler_gets_one_line(hilkit, monkeypatch, listening):
    monkeypatch.setattr("hilkit.campaign.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        url = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        run = hilkit("campaign", "envelope", "--cluster", url, "-o", "out")
    assert (run.status, len(run.err.splitlines())) == (1, 1)
    assert f"cannot reach a Dask scheduler at {url}" in run.err
