"""Planning problems on the benchmark systems."""

from typing import Any

from pwaopt.core.planning.noise import ScenarioNoise
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.environments.systems import benchmark


def benchmark_problem(name: str, **changes: Any) -> PlanProblem:
    """A benchmark system's usual task, with any of `PlanProblem`'s arguments changed.

    With another `norm`, states weigh as before, inputs a tenth, and there is no terminal cost.

    Parameters
    ----------
    name : {"rotation", "pendulum", "cart_pole", "gear_car"}
        The system.
    **changes
        Arguments of `PlanProblem`, which replace the usual ones.

    Returns
    -------
    PlanProblem
        The task, with one scenario unless it was changed.

    Examples
    --------
    >>> benchmark_problem("rotation", horizon=3).horizon
    3
    """
    task = benchmark(name)
    squared = changes.setdefault("norm", "squared") == "squared"
    is_regulated = changes.get("terminal") is not None
    usual: dict[str, Any] = {
        "x0": task.x0,
        "horizon": task.horizon,
        "u_bounds": task.u_bounds,
        "x_bounds": task.x_bounds,
        "state_cost": task.state_cost,
        "input_cost": task.input_cost if squared else task.input_cost / 10,
        "terminal_cost": task.terminal_cost if squared and not is_regulated else None,
        "state_ref": task.reference,
    }
    return PlanProblem(task.system, **usual | changes)


def noisy_problem(
    name: str, scenarios: int, noise: float = 0.1, seed: int = 0, **changes: Any
) -> PlanProblem:
    """As `benchmark_problem`, with the same noise on each scenario's start, states and inputs.

    Parameters
    ----------
    name : {"rotation", "pendulum", "cart_pole", "gear_car"}
        The system.
    scenarios : int
        The number of scenarios to draw.
    noise : float, default 0.1
        The deviation of the noise.
    seed : int, default 0
        The seed of the draws.
    **changes
        Arguments of `PlanProblem`, which replace the usual ones.

    Returns
    -------
    PlanProblem
        The task over all scenarios.

    Examples
    --------
    >>> noisy_problem("rotation", 5).n_scenarios
    5
    """
    return ScenarioNoise(noise, noise, noise).scenarios(
        benchmark_problem(name, **changes), scenarios, seed
    )
