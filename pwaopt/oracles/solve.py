"""The one entry point to all problems and methods."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.core.result import Problem, Progress, Result, Solution
from pwaopt.oracles.options import Options
from pwaopt.oracles.run import Run

# Each module has `run_method(problem, run, warm_start)` and `whole_model(problem)`.
_METHODS = {
    "ERMProblem": "pwaopt.oracles.regression.routes",
    "PlanProblem": "pwaopt.oracles.planning.routes",
}


def solve(
    problem: Problem[Solution],
    method: str = "auto",
    solver: str = "highs",
    time_limit: float | None = None,
    gap: float = 1e-4,
    warm_start: Solution | Result[Solution] | None = None,
    *,
    abs_gap: float = 0.0,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> Result[Solution]:
    """Minimise the problem's objective.

    `method` is "auto" (branch on the geometry), "milp" (the whole Pyomo model in `solver`) or
    "local" (no proof). `solver` is "highs", "ortools" or any name that Pyomo knows. The search
    ends when the objective is within `gap` (relative) or `abs_gap` of a bound, after
    `time_limit` seconds or, without one, after a fixed count of work. Ctrl-C returns the best
    solution so far, with `result.stop == "interrupted"`.
    """
    run = Run(problem, Options(method, solver, time_limit, gap, abs_gap, seed, progress))
    start = warm_start.solution if isinstance(warm_start, Result) else warm_start
    methods = _methods_of(problem)
    try:
        methods.run_method(problem, run, start)
    except KeyboardInterrupt:
        run.stop = "interrupted"
    return run.result()


def pyomo_model(problem: Problem[Any]) -> Any:
    """The whole Pyomo model of a problem: the program that method "milp" solves."""
    return _methods_of(problem).whole_model(problem)


def solve_model(model: Any, **options: Any) -> Result[Any]:
    """Solve a regression model from `pyomo_model`, with any constraints that were added to it.

    The options are `solve`'s `solver`, `time_limit` and `gap`.
    """
    from pwaopt.oracles.regression.milp import solve_stated

    if not hasattr(model, "stated"):
        raise InputError("solve_model needs the model that pyomo_model gives for an ERMProblem")
    run: Run[Any] = Run(model.stated[0], Options(method="milp", **options))
    run.route = "milp"
    solve_stated(model, run)
    return run.result()


def _methods_of(problem: object) -> ModuleType:
    for kind in type(problem).__mro__:
        if kind.__name__ in _METHODS:
            return import_module(_METHODS[kind.__name__])
    raise InputError(f"expected {' or '.join(_METHODS)}, not {type(problem).__name__}")
