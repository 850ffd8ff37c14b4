"""`pwaopt generate planning`."""

from typing import Annotated

from typer import Option

from pwaopt.cli import options, output
from pwaopt.cli.options.planning import PlanOptions

System = Annotated[str, Option(help="rotation, pendulum, cart_pole or gear_car.")]
Norm = Annotated[str, Option(help="The cost: l1 or squared.")]


def command(
    *,
    system: System = "rotation",
    planning: PlanOptions,
    scenarios: Annotated[int, Option(help="How many scenarios share the plan.")] = 1,
    noise: Annotated[
        float | None,
        Option(help="Deviation on starts, states and inputs. Default: 0.1 for several."),
    ] = None,
    seed: options.Seed = 0,
    out: options.Out = None,
) -> None:
    """A planning problem on a benchmark system."""
    from pwaopt.environments.planning import benchmark_problem, noisy_problem

    changes = planning.changes()
    if noise is None and scenarios == 1:
        problem = benchmark_problem(system, **changes)
    else:
        problem = noisy_problem(system, scenarios, 0.1 if noise is None else noise, seed, **changes)
    output.write_document(problem, out)
