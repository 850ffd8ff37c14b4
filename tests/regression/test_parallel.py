"""Proofs on threads and executors give the optimum of one job, and valid bounds when stopped."""

import logging
import pickle
from concurrent.futures import Executor, Future
from functools import cache, partial

import numpy as np
import pytest

from pwaopt import ERMProblem, InputError, solve
from pwaopt.oracles import run
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression.geometric import parallel, search
from pwaopt.oracles.workers import results_of

CASES = {
    "squared": (120, 3, {}),
    "least size": (100, 3, {"min_size": 20}),
    "tournament": (24, 3, {"partition": "tournament"}),
    "absolute": (50, 2, {"loss": "absolute"}),
    "convex": (40, 2, {"continuous": "convex"}),
}


def problem_of(case):
    rows, modes, options = CASES[case]
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 2)).round(1)
    return ERMProblem(X, abs(X[:, 0]) + rng.normal(size=rows), modes, **options)


@cache
def optimum(case):
    result = solve(problem_of(case), gap=0)
    assert result.status == "optimal"
    return result.objective


class Pickling(Executor):
    """Runs each task at once on a pickled copy, and fails from task number `lasts` on."""

    def __init__(self, lasts=np.inf):
        self.tasks, self.lasts = 0, lasts

    def submit(self, task):
        future, self.tasks = Future(), self.tasks + 1
        if self.tasks > self.lasts:
            future.set_exception(RuntimeError("lost"))
        else:
            future.set_result(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))())))
        return future


@pytest.fixture(autouse=True)
def short_tasks(monkeypatch):
    """Small problems then go through splits, resumed tasks, passes and a full memory."""
    for name, value in ("_ALONE", 1e-5), ("_THREAD_TASK", 1e-3), ("_REMOTE_TASK", 1e-3):
        monkeypatch.setattr(parallel, name, value)
    monkeypatch.setattr(parallel, "_LARGE", 400)
    monkeypatch.setattr(parallel, "TREE_NODES", 2000)
    monkeypatch.setattr(search, "_FIRST_DIVE", 3e-3)
    monkeypatch.setattr(search, "_IMPROVEMENT", 1e-3)
    monkeypatch.setattr(search, "_HOPELESS", np.inf)


def assert_proven(result, case):
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum(case), rel=1e-7)
    assert result.bound <= optimum(case) * (1 + 1e-9)


@pytest.mark.parametrize("case", CASES)
def test_an_executor_proves_the_same_optimum(case):
    executor = Pickling()
    assert_proven(solve(problem_of(case), gap=0, executor=executor, time_limit=600), case)
    assert executor.tasks > 1


@pytest.mark.parametrize("jobs", [3, -1])
def test_threads_prove_the_same_optimum(jobs):
    assert_proven(solve(problem_of("squared"), gap=0, n_jobs=jobs, time_limit=600), "squared")


def test_a_stopped_proof_has_a_valid_bound(monkeypatch):
    best, bounds = optimum("squared"), []
    monkeypatch.setattr(run.Run, "exhausted", stop_after_nodes(4000))
    result = solve(problem_of("squared"), executor=Pickling(), progress=bounds.append)
    assert (result.status, result.stop) == ("feasible", "work_limit")
    assert 0 < max(step.bound for step in bounds) <= best <= result.objective + 1e-9


def stop_after_nodes(nodes):
    def exhausted(self):
        if self.options.is_parallel and self.nodes > nodes:
            self.stop = "work_limit"
        return self.stop != "finished"

    return exhausted


def test_ctrl_c_keeps_the_solution_and_the_bound():
    def interrupt(step):
        if step.nodes > 4000:
            raise KeyboardInterrupt

    result = solve(problem_of("squared"), n_jobs=2, progress=interrupt, time_limit=600)
    assert result.stop == "interrupted"
    assert result.bound <= optimum("squared") <= result.objective + 1e-9 < np.inf


def test_a_broken_executor_loses_nothing(caplog):
    with caplog.at_level(logging.WARNING, "pwaopt"):
        result = solve(problem_of("squared"), gap=0, executor=Pickling(lasts=5), time_limit=600)
    assert_proven(result, "squared")
    assert caplog.text.count("The executor failed") == 1


def test_results_come_in_order_and_errors_are_raised():
    options = Options(n_jobs=3)
    assert list(results_of((partial(pow, i, 2) for i in range(20)), options)) == [
        i * i for i in range(20)
    ]
    with pytest.raises(ZeroDivisionError):
        list(results_of([partial(divmod, 1, 0)], Options(executor=Pickling(lasts=0))))


@pytest.mark.parametrize("option", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"executor": "tcp://here"}])
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        solve(problem_of("squared"), **option)
