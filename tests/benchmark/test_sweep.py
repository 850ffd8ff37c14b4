"""Whole sweeps through Dask, with real processes to kill."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import nullcontext

import psutil
import pytest

from pwaopt.benchmark import cluster
from pwaopt.benchmark.execute import execute
from pwaopt.benchmark.sources import build
from tests.benchmark.helpers import AFFINE, LIBRARY, ROOT, VEE, table, variant
from tests.cli.shell import pwaopt

NO_DASHBOARD = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start(tmp_path, installed, monkeypatch):
    """Starts `python -m ...` in an empty folder, with the plug-ins, and ends it afterwards."""
    (empty := tmp_path / "empty").mkdir()
    (tmp_path / "calls").touch()
    paths = os.pathsep.join([str(installed), str(ROOT)])
    monkeypatch.setenv("GATE", str(tmp_path))
    environment = os.environ | {"PYTHONPATH": paths}
    started = []

    def launch(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=empty, env=environment))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


def gate_calls(folder):
    return [list(map(int, line.split())) for line in (folder / "calls").read_text().splitlines()]


def test_faults_become_rows_and_the_rest_go_on(tmp_path, installed):
    names = "crashes,raises,broken,understates,honest"
    ran = pwaopt("bench", VEE, "--method", names, "--workers", 1, "--out", tmp_path)
    rows = table(tmp_path / "results.csv")
    assert ran.status == 1
    assert [row["status"] for row in rows] == ["failed"] * 3 + ["feasible", "optimal"]
    causes = ["status 7", "out of ideas", "failed to load"]
    assert all(cause in row["message"] for cause, row in zip(causes, rows, strict=False))
    assert rows[-1]["highspy"]
    assert "2 of 5 runs finished, 3 failed, 1 flagged" in (tmp_path / "report.html").read_text()


def test_a_hung_run_times_out_and_the_next_goes_on(tmp_path, installed):
    options = ["--method", "hangs", "--seeds", 2, "--timeout", 1, "--workers", 1]
    assert pwaopt("bench", VEE, *options, "--out", tmp_path).status == 1
    rows = table(tmp_path / "results.csv")
    assert [row["status"] for row in rows] == ["failed"] * 2
    assert all("timed out after 1 s" in row["message"] for row in rows)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_killing_the_command_loses_no_finished_run(tmp_path, start, name):
    blow = signal.Signals[name]
    out = tmp_path / "out"
    arguments = ["bench", VEE, "--method", "gated", "--seeds", 4, "--workers", 1, "--out", out]
    command = start("pwaopt", *arguments)
    wait_for(lambda: len(gate_calls(tmp_path)) == 3 and len(list(out.glob("runs/[!.]*.json"))) == 2)
    sockets = psutil.Process(command.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    command.send_signal(blow)
    assert command.wait(60) == (130 if blow == signal.SIGINT else -blow)
    wait_for(lambda: gone(gate_calls(tmp_path)[-1][0]))
    if blow == signal.SIGINT:
        assert len(table(out / "results.csv")) == 2
        return
    (tmp_path / "open").touch()
    counts = pwaopt(*arguments, "--json").json
    assert (counts["ran"], counts["reused"], len(gate_calls(tmp_path))) == (2, 2, 5)
    assert pwaopt(*arguments, "--json").json["ran"] == 0


def test_a_real_cluster_survives_a_killed_worker_and_gives_the_local_results(tmp_path, start):
    card = tmp_path / "scheduler.json"
    start("dask", "scheduler", *NO_DASHBOARD, "--port", 0, "--scheduler-file", card)
    address = json.loads(wait_for(lambda: card.exists() and card.read_text()))["address"]
    options = [*NO_DASHBOARD, "--nthreads", 1, "--no-nanny"]
    workers = {w.pid: w for w in (start("dask", "worker", address, *options) for _ in range(2))}

    (data := tmp_path / "data").mkdir()
    shutil.copy(LIBRARY / "nile.csv", data)
    source = {"path": "nile.csv", "target": "flow"}
    variant(LIBRARY / "regression" / "nile.json", data / "a.json", table=source)
    suite = f"""[[experiment]]
        instances = ['a.json']
        oracles = ['gated']
        seeds = 6
        [[experiment]]
        instances = ['{AFFINE}']
        oracles = ['local']
        horizons = [20]
        seeds = 3"""
    (data / "s.toml").write_text(suite)
    out = tmp_path / "out"
    command = start("pwaopt", "bench", data / "s.toml", "--scheduler", address, "--out", out)
    wait_for(lambda: len(gate_calls(tmp_path)) >= 3)
    data.rename(moved := tmp_path / "moved")  # the workers cannot read the user's files
    child, worker = gate_calls(tmp_path)[2]
    workers[worker].kill()
    wait_for(lambda: gone(child))
    (tmp_path / "open").touch()
    assert command.wait(120) == 0

    counts = pwaopt("bench", moved / "s.toml", "--workers", 1, "--out", moved, "--json").json
    assert counts["ran"] == 6 + 3 * 3
    for name in ("results.csv", "calls.csv", "curves.csv"):
        assert table(out / name, timings=False) == table(moved / name, timings=False)


@pytest.mark.parametrize("scheme", ["tcp", "tpc"])
def test_a_scheduler_that_is_not_there_is_one_line(tmp_path, monkeypatch, scheme):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"
        assert (
            "cannot reach" in pwaopt("bench", VEE, "--scheduler", address, "--out", tmp_path).error
        )


def test_only_changed_damaged_and_failed_runs_are_repeated(tmp_path, monkeypatch):
    def here(client, jobs):
        return ((job, execute(build(job.source.text), job.order)) for job in jobs)

    monkeypatch.setattr(cluster, "connected", lambda *given: nullcontext())
    monkeypatch.setattr(cluster, "completed", here)

    def ran(*more):
        paths = [tmp_path / "a.json", tmp_path / "b.json"]
        return pwaopt("bench", *paths, "--out", tmp_path / "out", "--json", *more).json["ran"]

    variant(VEE, tmp_path / "a.json")
    variant(VEE, tmp_path / "b.json", n_modes=3)
    assert [ran(), ran(), ran("--seeds", 2), ran("--gap", 0), ran(), ran("--fresh")] == [
        2,
        0,
        2,
        2,
        0,
        2,
    ]
    variant(VEE, tmp_path / "b.json", n_modes=4)
    assert ran() == 1
    keys = [row["run"] for row in table(tmp_path / "out" / "results.csv")]
    damaged, failed = (tmp_path / "out" / "runs" / f"{key}.json" for key in keys)
    damaged.write_text("{")
    variant(failed, failed, record={"row": {"status": "failed", "message": "timed out"}})
    assert ran() == 2
