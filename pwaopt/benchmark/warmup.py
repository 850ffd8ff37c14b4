"""Tiny solves that load libraries and kernels, so that no run is charged for them."""

from functools import cache
from typing import Any

from pwaopt.core.losses import LOSSES
from pwaopt.core.planted import planted
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.oracles.options import METHODS
from pwaopt.oracles.solve import solve


def warm_up(built: Any, method: str | None, solver: str, learner: str | None = None) -> None:
    """Prepare for a problem or, with `learner`, for an online instance."""
    problem = built
    if learner:
        task = built.task()
        problem = task.sample if hasattr(task, "sample") else task.template
        method = method or ("local" if learner == "pwa" else "auto")
    if learner == "pwa":
        _learn()
    if (method := method or "auto") not in METHODS:
        return
    if isinstance(problem, ERMProblem):
        inputs, loss = min(max(problem.n_terms, 1), 2), problem.loss_function.name
        _fit(method, solver, inputs, loss, problem.continuous, problem.coef_bound is not None)
    else:
        _plan(method, solver, problem.norm, bool(learner) or problem.n_scenarios > 1)


@cache
def _fit(method: str, solver: str, inputs: int, loss: str, continuous: Any, boxed: bool) -> None:
    x, y, *_ = planted(12 if method == "milp" else 40, inputs, 2, 0)
    if LOSSES[loss].predicts_signs:
        y = (y > y.mean()) * 2.0 - 1
    bound = 1.0 if boxed else None
    solve(ERMProblem(x, y, 2, loss=loss, continuous=continuous, coef_bound=bound), method, solver)


@cache
def _plan(method: str, solver: str, norm: str, scenarios: bool) -> None:
    from pwaopt.environments.planning import noisy_problem

    count = 20 if scenarios and method != "milp" else 1
    solve(noisy_problem("rotation", count, horizon=2, norm=norm, x_bounds=None), method, solver)


@cache
def _learn() -> None:
    from pwaopt.online.learner import OnlinePWA

    OnlinePWA(2).learn_many(*planted(40, 2, 2, 0)[:2])
