"""CPU seconds for each unit of work, on problems that are too hard to finish.

Each case leans on a few of the prices in `pwaopt/oracles/work_prices.py`. Where its figure is
far from 1, scale those prices by it.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.harness import main, print_table, timed
from pwaopt import ERMProblem, PlanProblem
from pwaopt.core.perturbations import Linear
from pwaopt.environments.planning import noisy_problem
from pwaopt.oracles.options import Options
from pwaopt.oracles.planning import routes as planning
from pwaopt.oracles.regression import routes as regression
from pwaopt.oracles.run import Run

SECONDS = 1.5


def regression_cases(seed: int) -> Iterator[tuple[str, ERMProblem]]:
    rng = np.random.default_rng(seed)

    def noise(rows: int, inputs: int, modes: int, **options: Any) -> ERMProblem:
        return ERMProblem(rng.normal(size=(rows, inputs)), rng.normal(size=rows), modes, **options)

    for size in (200, 3, 3), (200, 6, 2), (2000, 2, 4), (2000, 5, 3), (50_000, 3, 2):
        yield f"squared {size}", noise(*size)
    yield "tournament (300, 2, 3)", noise(300, 2, 3, partition="tournament")
    for size in (200, 3, 3), (20_000, 3, 2):
        yield f"absolute {size}", noise(*size, loss="absolute")
    for size in (200, 2, 4), (300, 8, 4):
        yield f"ridge {size}", noise(*size, ridge=1.0)
    yield "absolute, ridge (200, 2, 3)", noise(200, 2, 3, loss="absolute", ridge=1.0)
    yield "convex (500, 3, 4)", noise(500, 3, 4, continuous="convex")
    shapes = noise(200, 2, 3).parameter_shapes
    term = Linear(*(rng.normal(size=shape) for shape in shapes))
    yield "perturbed (200, 2, 3)", noise(200, 2, 3, coef_bound=3, separation=0.3, perturbation=term)
    yield "one column (100000, 1, 10)", noise(100_000, 1, 10)
    yield "free knots (2000, 1, 8)", noise(2000, 1, 8, continuous=True)
    yield "absolute knots (500, 1, 5)", noise(500, 1, 5, continuous=True, loss="absolute")


def planning_cases(seed: int) -> Iterator[tuple[str, PlanProblem]]:
    for count, horizon in (1, 80), (3, 15), (30, 8), (300, 8), (1000, 20):
        problem = noisy_problem("rotation", count, 0.1, seed, horizon=horizon, norm="l1")
        yield f"rotation {count} × {horizon}", problem


def measure(routes: Any, cases: Iterator[tuple[str, Any]]) -> None:
    def rows() -> Iterator[list[Any]]:
        for name, problem in cases:
            routes.run_method(problem, Run(problem, Options(time_limit=0.3)), None)  # loads kernels
            run = Run(problem, Options(time_limit=SECONDS))
            seconds = timed(routes.run_method, problem, run, None)[0]
            yield [name, run.route, seconds, run.work, seconds / max(run.work, 1e-9)]

    print_table(["case", "route", "seconds", "work", "seconds a unit"], rows())


def fits(options: argparse.Namespace) -> None:
    measure(regression, regression_cases(options.first_seed))


def plans(options: argparse.Namespace) -> None:
    measure(planning, planning_cases(options.first_seed))


if __name__ == "__main__":
    main({"fits": fits, "plans": plans}, __doc__)
