"""The one entry point to all problems and methods."""

from collections.abc import Callable
from concurrent.futures import Executor
from importlib import import_module
from types import ModuleType
from typing import Any

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.core.result import Problem, Progress, Result, Solution
from pwaopt.oracles.options import Options, brief_searches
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
    n_jobs: int = 1,
    executor: Executor | None = None,
) -> Result[Solution]:
    """Minimise the problem's objective.

    Ctrl-C returns the best solution so far, with ``result.stop == "interrupted"``.

    Parameters
    ----------
    problem : ERMProblem or PlanProblem
        What to minimise.
    method : {"auto", "milp", "local"}, default "auto"
        "auto" chooses an exact search that suits the problem, "milp" gives the whole Pyomo model
        to `solver`, and "local" looks for a good solution and proves nothing.
    solver : str, default "highs"
        "highs", "ortools", or any installed solver that Pyomo knows. Many routes call none.
    time_limit : float, optional
        Seconds. Without it the search stops after a fixed count of work, about ten seconds'
        worth, so that the same input always gives the same answer.
    gap : float, default 1e-4
        A solution is optimal when its objective is within this relative distance of a bound.
    warm_start : PWAFunction, ndarray or Result, optional
        An earlier answer to start from. It is ignored if it does not suit the problem.
    abs_gap : float, default 0
        As `gap`, in the objective's units. Meeting either is enough.
    seed : int, default 0
        Seeds the local search.
    progress : callable, optional
        Called now and then with a named tuple ``(seconds, objective, bound, gap, nodes)``.
    n_jobs : int, default 1
        Threads for a regression's geometric search, or -1 for one on each core. Only one job
        repeats exactly: with more, another solution within the gap may be returned.
    executor : concurrent.futures.Executor, optional
        Runs the parts of that search instead, such as a Dask client's ``get_executor()``.

    Returns
    -------
    Result
        The best solution found, its objective, a lower bound and a status.

    Raises
    ------
    InputError
        If an option is invalid, or the problem is too large for method "milp".

    Examples
    --------
    >>> from pwaopt import ERMProblem, solve
    >>> result = solve(ERMProblem([0, 1, 2, 3, 4, 5], [0, 1, 2, 9, 8, 7], n_modes=2))
    >>> result.status, result.route
    ('optimal', 'one_column')
    >>> result.solution.predict([1.5, 3.5]).round(6).tolist()
    [1.5, 8.5]
    """
    options = Options(method, solver, time_limit, gap, abs_gap, seed, progress, n_jobs, executor)
    run = Run(problem, options)
    start = warm_start.solution if isinstance(warm_start, Result) else warm_start
    methods = _methods_of(problem)
    try:
        methods.run_method(problem, run, start)
    except KeyboardInterrupt:
        run.stop = "interrupted"
    return run.result()


def solve_briefly(
    problem: Problem[Solution], options: Options, start: Solution | Result[Solution] | None = None
) -> Result[Solution]:
    """`solve` for one of many problems, on one thread and with `brief_searches`."""
    with brief_searches():
        return solve(problem, warm_start=start, **vars(options.alone))


def pyomo_model(problem: Problem[Any]) -> Any:
    """Build the whole Pyomo model of a problem: the program that method "milp" solves.

    Parameters
    ----------
    problem : ERMProblem or PlanProblem
        The problem to state.

    Returns
    -------
    pyomo.environ.ConcreteModel
        A model to inspect, export or extend. For an `ERMProblem`,
        ``model.coefficient[mode, output, j]`` is in the data's units. For a `PlanProblem`,
        ``model.u[step, i]`` is the plan and ``model.x[scenario, step, i]`` the state.
        `solve_model` solves either.

    Examples
    --------
    >>> from pwaopt import ERMProblem, pyomo_model
    >>> model = pyomo_model(ERMProblem([0, 1, 2, 3], [0, 1, 5, 4], n_modes=2, coef_bound=10))
    >>> len(model.coefficient)  # a slope and an intercept for each mode
    4
    """
    return _methods_of(problem).whole_model(problem)


def solve_model(model: Any, **options: Any) -> Result[Any]:
    """Solve a model from `pyomo_model`, with any constraints that were added to it.

    Parameters
    ----------
    model : pyomo.environ.ConcreteModel
        What `pyomo_model` returned.
    **options
        `solver`, `time_limit`, `gap`, `abs_gap` and `progress`, as in `solve`. With
        ``method="milp"`` the solver gets the whole model, even where a search could honour it.

    Returns
    -------
    Result
        Its solution meets the added constraints, and its bound holds under them.

    Examples
    --------
    >>> import pyomo.environ as pyo
    >>> from pwaopt import ERMProblem, pyomo_model, solve_model
    >>> problem = ERMProblem([0, 1, 2], [0, 2, 4], n_modes=1, loss="absolute", coef_bound=10)
    >>> model = pyomo_model(problem)
    >>> model.gentle = pyo.Constraint(expr=model.coefficient[0, 0, 0] <= 1)
    >>> result = solve_model(model)
    >>> result.solver, round(float(result.solution.coefficients[0, 0, 0]), 4)
    ('highs', 1.0)
    """
    from pwaopt.core.planning.problem import PlanProblem

    if not hasattr(model, "stated"):
        raise InputError("solve_model needs the model that pyomo_model gives")
    run: Run[Any] = Run(model.stated[0], Options(**options))
    check_choice(run.options.method, "method", ("auto", "milp"))
    if isinstance(run.problem, PlanProblem):
        from pwaopt.oracles.planning.stated import solve_stated

        solve_stated(model, run)
    else:
        from pwaopt.oracles.regression.user_model import solve_user_model

        solve_user_model(model, run)
    return run.result()


def _methods_of(problem: object) -> ModuleType:
    for kind in type(problem).__mro__:
        if kind.__name__ in _METHODS:
            return import_module(_METHODS[kind.__name__])
    raise InputError(f"expected {' or '.join(_METHODS)}, not {type(problem).__name__}")
