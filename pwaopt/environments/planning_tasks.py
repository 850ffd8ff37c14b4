"""Planning problems on the benchmark systems."""

from typing import Any

import numpy as np

from pwaopt.core.arrays import check_amount, check_count
from pwaopt.core.planning import PlanProblem, check_size
from pwaopt.environments.systems import benchmark


def benchmark_problem(name: str, **changes: Any) -> PlanProblem:
    """A benchmark system's usual task, with any of `PlanProblem`'s arguments changed.

    With `norm="l1"`, states weigh as before, inputs a tenth, and there is no terminal cost.
    """
    task = benchmark(name)
    squared = changes.setdefault("norm", "squared") == "squared"
    usual = {
        "x0": task.x0,
        "horizon": task.horizon,
        "u_bounds": task.u_bounds,
        "x_bounds": task.x_bounds,
        "state_cost": task.state_cost,
        "input_cost": task.input_cost if squared else task.input_cost / 10,
        "terminal_cost": task.terminal_cost if squared else None,
        "state_ref": task.reference,
    }
    return PlanProblem(task.system, **usual | changes)


def noisy_problem(
    name: str, scenarios: int, noise: float = 0.1, seed: int = 0, **changes: Any
) -> PlanProblem:
    """As `benchmark_problem`, with normal noise on each scenario's start, states and inputs."""
    clean = benchmark_problem(name, **changes)
    N, H = check_count(scenarios, "scenarios"), clean.horizon
    check_size(N, H, clean.dynamics.n_modes, clean.n_states, clean.n_inputs)
    random, noise = np.random.default_rng(seed), check_amount(noise, "noise")
    drawn = {
        "x0": random.normal(clean.starts[0], noise, (N, clean.n_states)),
        "state_noise": random.normal(0, noise, (N, H, clean.n_states)),
        "input_noise": random.normal(0, noise, (N, H, clean.n_inputs)),
    }
    return benchmark_problem(name, **changes | drawn)
