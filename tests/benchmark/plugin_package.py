"""Oracles and learners as a third party would write them, honest and not."""

import ctypes
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from pwaopt import solve
from pwaopt.online.history import History


def honest(problem, warm_start):
    print("a plug-in may print")
    return solve(problem, warm_start=warm_start)


def bare(problem, warm_start):
    if not hasattr(problem, "X"):
        raise NotImplementedError("regression only")
    return solve(problem, "local").solution


def understates(problem, warm_start):
    result = solve(problem, "local")
    return replace(result, objective=result.objective - 1)


def overclaims(problem, warm_start):
    """Consistent with itself: only a better solution shows that the bound is false."""
    return solve(replace(problem, n_modes=1))


def tampers(problem, warm_start):
    problem.targets[:] = 0
    return solve(replace(problem, y=problem.targets[:, 0]))


def raises(problem, warm_start):
    raise RuntimeError("out of ideas")


def crashes(problem, warm_start):
    os._exit(7)


def hangs(problem, warm_start):
    # PyDLL holds the interpreter's lock, as a stuck kernel would.
    if os.name == "nt":
        ctypes.PyDLL("kernel32").Sleep(1_000_000)
    else:
        ctypes.PyDLL(None).sleep(1000)


def gated(problem, warm_start):
    """Notes its process and its worker, and from the third call on waits for the gate to open."""
    folder = Path(os.environ["GATE"])
    with (folder / "calls").open("a") as calls:
        print(os.getpid(), os.getppid(), file=calls)
    while len((folder / "calls").read_text().splitlines()) > 2 and not (folder / "open").exists():
        time.sleep(0.02)
    return solve(problem)


class Mean:
    def __init__(self, task, oracle, rounds, seed, shrink=0):
        self.total, self.count = np.zeros(getattr(task, "n_outputs", 1)), shrink

    def predict_one(self, x):
        return self.total / max(self.count, 1)

    def learn_one(self, x, y):
        self.total, self.count = self.total + y, self.count + 1


class Unseeded(Mean):
    def predict_one(self, x):
        return self.total + np.random.default_rng().normal()


class Leader:
    """Calls the oracle every 20 rounds, and shows nothing of its schedule."""

    def __init__(self, task, oracle, rounds, seed):
        self.task, self.oracle = task, oracle
        self.history, self.solution = History(), task.fallback()

    def play(self):
        if len(self.history) and len(self.history) % 20 == 0:
            self.solution = self.oracle(self.task.problem(self.history)).solution
        return self.solution

    def step(self, revealed):
        self.history.append(revealed)


class Idle:
    """Plays the fallback, and says that it lost nothing."""

    def __init__(self, task, oracle, rounds, seed):
        self.task = task

    def play(self):
        return self.task.fallback()

    def step(self, revealed):
        return (0.0,)
