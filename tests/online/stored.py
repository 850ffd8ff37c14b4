"""The learners and runs of which each format version keeps a checkpoint.

`python -m tests.online.stored FOLDER` writes them with the installed pwaopt, together with the
losses of the rounds that follow. Stored files are never written again.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from pwaopt import LazyFTPL, OnlinePWA, Oracle, PlanProblem, PWASystem, load, save
from pwaopt.core.planning.systems import NonlinearSystem, PolynomialSystem, VaryingSystem
from pwaopt.files.checkpoints import save_run
from pwaopt.online.planning import PlanTask
from pwaopt.online.run import OnlineRun
from pwaopt.online.schedules import Fixed, Geometric, Power, Slowing, Triggered
from pwaopt.online.tuning import Constants

INSTANCES = Path(__file__).parents[2] / "instances"
STOP, END = 40, 70
SECOND_CHANGE = 410, 500  # where the learner "changing" stops, and ends

SYSTEM = PWASystem([[[0.9]], [[0.5]]], [[[1.0]]] * 2, [[0.0]] * 2, [[1, 0, 0], [0, 0, 0]])
CURVED = PolynomialSystem(SYSTEM.A, SYSTEM.B, SYSTEM.c, np.eye(2, 6), 2)
SMOOTH = NonlinearSystem([lambda x, u: [0.5 * x[0] + u[0]]], lambda x, u: [0], 1, 1)


def planner(system):
    task = PlanTask(PlanProblem(system, [1.0], 2), ("x0",))
    return LazyFTPL(task, oracle="local", epoch=Fixed(25))


def predictor(**options):
    return LazyFTPL(2, oracle="local", coef_bound=4, **options)


LEARNERS = {
    "practical": lambda: OnlinePWA(2, epoch=Triggered(Slowing(1.5), patience=5)),
    "paper": lambda: OnlinePWA(2, "local", preset="paper", epoch=25, lyapunov=np.eye(1)),
    "leader": lambda: OnlinePWA(
        2, Oracle("local", seed=3), preset="leader", epoch=Geometric(2, 8), partition="tournament"
    ),
    "tree": lambda: OnlinePWA(2, preset="leader", epoch=25, partition="tree"),
    "exponential": lambda: predictor(epoch=Power(3, 0.5)),
    "gaussian": lambda: predictor(perturbation="gaussian", epoch=25, theory=Constants(END, 0.5)),
    "planner": lambda: planner(SYSTEM),
    "varying": lambda: planner(VaryingSystem.of([SYSTEM, SYSTEM])),
    "polynomial": lambda: planner(CURVED),
    "nonlinear": lambda: planner(SMOOTH),
}
# The first format version that could hold each of these.
SINCE = {"tree": 2}
# These hold functions, so they are built again and restored.
WITH_FUNCTIONS = ("polynomial", "nonlinear")
RUNS = {
    "run_pwa": ("online/three_segments.json", "pwa", {}),
    "run_ftpl": ("online/threshold.json", "ftpl", {"epoch": 25}),
    "run_planning": ("online_planning/rotation_steady.json", "ftpl", {"epoch": 25}),
}


def play(learner, first, last):
    x = np.sin(np.arange(END)[first:last, None] ** 2.0)
    if isinstance(learner.settings.get("task"), PlanTask):
        return [learner.step((start,))[0] for start in x]
    y = abs(x[:, 0]) + 0.01 * np.cos(99 * x[:, 0])
    return ((learner.learn_many(x, y) - y) ** 2).tolist()


def play_changes(learner, first, last):
    t = np.arange(first, last)
    x = np.sin(t**2.0)
    y = np.where(t // 200 == 1, 2 - x, x) + 0.01 * np.cos(99 * x)
    return ((learner.learn_many(x, y) - y) ** 2).tolist()


def new_run(name, rounds):
    path, learner, options = RUNS[name]
    oracle = {"method": "local"}
    return OnlineRun(load(INSTANCES / path), learner, rounds=rounds, oracle=oracle, **options)


def write(folder):
    for name in [*LEARNERS, *RUNS, "changing"]:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "c.json"
            if name in LEARNERS:
                play(learner := LEARNERS[name](), 0, STOP)
                save(learner, path)
                losses = play(learner, STOP, END)
            elif name == "changing":
                play_changes(learner := OnlinePWA(), 0, SECOND_CHANGE[0])
                save(learner, path)
                losses = play_changes(learner, *SECOND_CHANGE)
            else:
                (run := new_run(name, STOP)).finish("none")
                save_run(run, path, name)
                losses = new_run(name, END).finish("none").losses[STOP:].tolist()
            stored = json.dumps({"file": path.read_text(), "losses": losses})
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(stored.encode(), mtime=0))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
