"""A real Dask scheduler and two workers, which listen on this machine's loopback address only."""

import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from bayesfilter_sim import check_scenario, load_scenario
from bayesfilter_sim.batch import cluster as module
from running.helpers import noisy, parked, results, room, wait_until

distributed = pytest.importorskip("distributed")

LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Cluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: dict[int, subprocess.Popen]


@pytest.fixture
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOCAL, "--scheduler-file", "at"]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=log))
            stack.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0")
        options = "--nthreads", "1", "--no-nanny", "--local-directory", "."
        workers = [dask("worker", *options) for _ in range(2)]
        wait_until(lambda: (folder / "at").exists() and (folder / "at").read_bytes().endswith(b"}"))
        address = json.loads((folder / "at").read_bytes())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, scheduler, {worker.pid: worker for worker in workers})


def test_a_cluster_from_healthy_to_gone(cluster, run, diary, monkeypatch):
    """One test, since each stage takes away a process that the earlier ones need."""
    same_outputs_as_here(cluster, run)
    with monkeypatch.context() as patch:
        patch.setattr(module, "code_fingerprint", lambda: "another")
        ran = run("test", "a.toml", "--scheduler", cluster.address)
        assert ran.status == 2 and "another version" in ran.err
    a_worker_dies_and_the_files_are_gone(cluster, diary)

    for worker in cluster.workers.values():
        worker.kill()
    with monkeypatch.context() as patch:
        patch.setattr(module, "NO_WORKERS_S", 0)
        ran = run("test", "a.toml", "--scheduler", cluster.address)
        assert ran.status == 2 and "no workers" in ran.err

    census = module._ThreadCount.__call__
    monkeypatch.setattr(
        module._ThreadCount, "__call__", lambda self: (census(self), cluster.scheduler.kill())[0]
    )
    ran = run("test", "a.toml", "--scheduler", cluster.address)
    assert ran.status == 2 and "connection was lost" in ran.err and "Traceback" not in ran.err


def same_outputs_as_here(cluster, run):
    path = noisy("a.toml", expect={"rmse": 0.05})
    for place, options in {"here": (), "there": ("--scheduler", cluster.address)}.items():
        outputs = "--json", f"{place}.json", "--csv", place
        assert run("test", path, "--seeds", 6, *outputs, *options).status == 1
    assert results("here.json") == results("there.json")
    assert Path("here/a-seed5.csv").read_bytes() == Path("there/a-seed5.csv").read_bytes()


def a_worker_dies_and_the_files_are_gone(cluster, diary):
    robot = {"start": [1.5, 1.5], "drive": "point"}
    top = {"world": {"map": "room.yaml"}, "robot": robot, "duration": 2.0}
    path = parked("gone/b.toml", top=top, diary=diary.folder, expect={"rmse": 0.5})
    room("gone/room.yaml")
    scenario = load_scenario(path)
    shutil.rmtree("gone")
    diary.hold_from(5)
    with ThreadPoolExecutor(1) as background:
        there = background.submit(check_scenario, scenario, 20, scheduler=cluster.address)
        # Both are now in the middle of a run. The one that started first holds the scenario.
        wait_until(lambda: len(set(diary.pids[4:])) == 2 or there.done())
        cluster.workers[diary.pids[0]].kill()
        diary.release()
    assert set(diary.pids) == set(cluster.workers) and len(diary.pids) > 20
    here = check_scenario(scenario, 20)
    assert there.result().filters == here.filters and there.result().failures == here.failures
    assert here.filters["off"].median.rmse < here.filters["off"].worst.rmse


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    monkeypatch.setattr(module, "ANSWER_S", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        status, _, err = run("test", parked("a.toml"), "--scheduler", address)
    assert status == 2 and f"{address}: no Dask scheduler answered" in err


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port"])
def test_what_is_not_an_address(run, address):
    status, _, err = run("test", parked("a.toml"), "--scheduler", address)
    assert status == 2 and "must be an address such as" in err


def test_without_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = run("test", parked("a.toml"), "--scheduler", "")
    assert status == 2 and '"cluster" extra' in err
