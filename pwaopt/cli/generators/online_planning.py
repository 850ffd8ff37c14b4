"""`pwaopt generate online-planning`."""

from typing import Annotated

from typer import Option

from pwaopt.cli import options, output
from pwaopt.cli.generators.planning import Norm, System


def command(
    system: System = "rotation",
    horizon: Annotated[int, Option(help="Steps in a plan.")] = 4,
    norm: Norm = "l1",
    environment: Annotated[str, Option(help="steady, switching or drifting.")] = "steady",
    noise: Annotated[
        float, Option(help="Deviation of the noise on starts, states and inputs.")
    ] = 0.1,
    rounds: Annotated[int, Option(min=1, help="The default length of a run.")] = 1000,
    out: options.Out = None,
) -> None:
    """Online planning on a benchmark system, for `pwaopt learn`."""
    from pwaopt.core.planning.noise import ScenarioNoise
    from pwaopt.environments.planning import benchmark_problem
    from pwaopt.environments.planning_instance import OnlinePlanning
    from pwaopt.environments.planning_rounds import PlanEnvironment

    problem = benchmark_problem(system, horizon=horizon, norm=norm, x_bounds=None)
    rounds_of = PlanEnvironment(problem, ScenarioNoise(noise, noise, noise), environment)
    output.write_document(OnlinePlanning(rounds_of, rounds, f"{system}, {environment}"), out)
