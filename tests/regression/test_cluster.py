"""A proof on a Dask cluster of real processes, on this machine's loopback interface."""

import os
import signal

import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.files import store
from pwaopt.oracles.regression.geometric import parallel
from tests.cli.shell import pwaopt

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "memory_limit": 0}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            **options, dashboard_address=None, scheduler_kwargs=quiet
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def problem(monkeypatch):
    monkeypatch.setattr(parallel, "_ALONE", 1e-4)
    monkeypatch.setattr(parallel, "_REMOTE_TASK", 4e-3)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    return ERMProblem(X, abs(X[:, 0]) + rng.normal(size=150), 3)


def test_the_command_proves_on_a_scheduler(client, problem, tmp_path):
    store.save(problem, tmp_path / "a.json")
    arguments = ["solve", tmp_path / "a.json", "--gap", 0, "--time-limit", 600, "--json"]
    alone = pwaopt(*arguments).json
    with distributed.get_task_stream(client) as stream:
        shared = pwaopt(*arguments, "--scheduler", client.scheduler.address).json
    assert len(stream.data) > 1
    assert (shared["status"], shared["objective"]) == ("optimal", pytest.approx(alone["objective"]))


def test_a_proof_survives_a_worker_that_is_killed_midway(client, problem, caplog):
    alone, victims = solve(problem, gap=0), [min(client.run(os.getpid).values())]

    def kill(progress):
        if progress.nodes > alone.nodes / 4 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    result = solve(problem, gap=0, executor=client.get_executor(), progress=kill, time_limit=600)
    assert not victims
    assert "The executor failed" not in caplog.text
    assert (result.status, result.objective) == ("optimal", pytest.approx(alone.objective))
    assert result.bound <= alone.objective * (1 + 1e-9)
