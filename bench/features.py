"""Every feature beyond the plain fit, on awkward data at three sizes, with default options."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from bench.awkward_data import SHAPES, draw, draw_log, draw_plan, draw_system
from bench.harness import main, print_table, time_and_gap, timed
from pwaopt import LazyFTPL, OnlinePWA, PWARegressor, pyomo_model, solve
from pwaopt.core.planning.noise import ScenarioNoise
from pwaopt.environments.noise import Noise
from pwaopt.environments.planning_instance import OnlinePlanning
from pwaopt.environments.planning_rounds import PlanEnvironment
from pwaopt.estimators.identification import identify, identify_arx
from pwaopt.estimators.lags_online import OnlineARX
from pwaopt.online.control import closed_loop
from pwaopt.online.run import run_online
from pwaopt.online.simulation import simulate


class Feature(NamedTuple):
    """`prepare(shape, size, seed)` gives the call to time. That returns its `Result`, if any."""

    unit: str
    sizes: tuple[int, int, int]
    prepare: Callable[[str, int, int], Callable[[], Any]]


def on_table(job: Callable[..., Any], inputs: int = 2, small: int = 200) -> Feature:
    def prepare(shape: str, rows: int, seed: int) -> Callable[[], Any]:
        return partial(job, *draw(shape, rows, inputs, seed))

    return Feature("rows", (small, 10 * small, 100 * small), prepare)


def on_log(job: Callable[..., Any]) -> Feature:
    def prepare(shape: str, steps: int, seed: int) -> Callable[[], Any]:
        return partial(job, *draw_log(shape, steps, seed))

    return Feature("steps", (200, 5000, 50_000), prepare)


def on_scenarios(job: Callable[..., Any], horizon: int, **options: Any) -> Feature:
    def prepare(shape: str, count: int, seed: int) -> Callable[[], Any]:
        return partial(job, draw_plan(shape, count, horizon, seed, **options))

    return Feature("scenarios", (5, 50, 500), prepare)


def on_horizon(job: Callable[..., Any], **options: Any) -> Feature:
    def prepare(shape: str, horizon: int, seed: int) -> Callable[[], Any]:
        return partial(job, draw_plan(shape, 1, horizon, seed, **options))

    return Feature("steps", (4, 10, 100), prepare)


def fitted(x: Any, y: Any, **options: Any) -> Any:
    return PWARegressor(**{"n_modes": 2} | options).fit(x, y).result_


def one_by_one(learner: Callable[[], Any], x: Any, y: Any) -> None:
    made = learner()
    for row, target in zip(x, y, strict=True):
        made.predict_one(row)
        made.learn_one(row, target)


def online_arx(states: Any, u: Any) -> None:
    learner = OnlineARX(2, lags=2)
    for y, push in zip(states[:, 0], u, strict=True):
        learner.predict_one(push)
        learner.learn_one(y, push)


def simulation(shape: str, steps: int, seed: int) -> Callable[[], Any]:
    return partial(simulate, draw_system(shape, seed), [1, 1], steps, noise=Noise(0.1))


def control(shape: str, steps: int, seed: int) -> Callable[[], Any]:
    problem = draw_plan(shape, 1, 10, seed)
    return partial(closed_loop, problem, steps, noise=ScenarioNoise(state=0.05))


def online_planning(shape: str, rounds: int, seed: int) -> Callable[[], Any]:
    environment = PlanEnvironment(draw_plan(shape, 1, 4, seed), ScenarioNoise(0.1, 0.1, 0.1))
    return partial(run_online, OnlinePlanning(environment, rounds))


FEATURES = {
    "fit": on_table(fitted),
    "modes-auto": on_table(partial(fitted, n_modes="auto")),
    "modes-cv": on_table(partial(fitted, n_modes="auto", criterion="cv")),
    "convex": on_table(partial(fitted, continuous="convex")),
    "monotone": on_table(partial(fitted, n_modes=3, continuous=True, monotone={0: 1}), 1),
    "quadratic": on_table(partial(fitted, degree=2), 1),
    "summary": on_table(lambda x, y: PWARegressor(2).fit(x, y).summary(robust=True), 1),
    "test-modes": on_table(lambda x, y: PWARegressor(1).fit(x, y).test_modes(), 1),
    "online": on_table(partial(one_by_one, OnlinePWA), small=1000),
    "online-batch": on_table(lambda x, y: OnlinePWA().learn_many(x, y), small=1000),
    "online-leader": on_table(partial(one_by_one, partial(OnlinePWA, preset="leader"))),
    "online-paper": on_table(partial(one_by_one, partial(OnlinePWA, preset="paper"))),
    "ftpl": on_table(partial(one_by_one, partial(LazyFTPL, coef_bound=4)), small=30),
    "ftpl-gaussian": on_table(
        partial(one_by_one, partial(LazyFTPL, coef_bound=4, perturbation="gaussian")), small=30
    ),
    "identify": on_log(lambda x, u: identify(x, u).result),
    "identify-arx": on_log(lambda x, u: identify_arx(x[:, 0], u, lags=2).result),
    "free-run": on_log(lambda x, u: identify(x, u, tune="free_run", method="local")),
    "online-arx": on_log(online_arx),
    "simulate": Feature("steps", (200, 5000, 50_000), simulation),
    "plan": on_horizon(solve),
    "plan-squared": on_horizon(solve, norm="squared", x_bounds=(-4, 4)),
    "plan-scenarios": on_scenarios(solve, 5),
    "plan-local": on_scenarios(partial(solve, method="local"), 20),
    "plan-feedback": on_scenarios(partial(solve, method="local"), 10, feedback=(-2, 2)),
    "plan-model": on_scenarios(pyomo_model, 10),
    "control": Feature("steps", (10, 100, 1000), control),
    "online-planning": Feature("rounds", (20, 200, 2000), online_planning),
}


def sweep(name: str, options: argparse.Namespace) -> None:
    unit, sizes, prepare = FEATURES[name]
    prepare(SHAPES[0], sizes[0], options.first_seed + 1)()

    def rows() -> Iterator[list[str]]:
        for size in sizes:
            runs = [timed(prepare(shape, size, options.first_seed)) for shape in SHAPES]
            yield [f"{size} {unit}", *(time_and_gap(*run) for run in runs)]

    print_table([name, *SHAPES], rows())


if __name__ == "__main__":
    main({name: partial(sweep, name) for name in FEATURES}, __doc__)
