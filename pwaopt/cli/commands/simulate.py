"""`pwaopt simulate`."""

import sys
from typing import Annotated

from typer import Argument

from pwaopt.cli import options, output
from pwaopt.cli.destinations import check_outputs
from pwaopt.cli.options.lags import OrderOptions
from pwaopt.cli.options.reading import ReadingOptions
from pwaopt.cli.options.simulation import SimulationOptions
from pwaopt.cli.plots import drawing
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import write_text


def command(
    model: Annotated[
        str, Argument(help="A model or instance file; or rotation, pendulum, cart_pole, gear_car.")
    ],
    *,
    simulation: SimulationOptions,
    order: OrderOptions,
    out: options.Out = None,
    plot: options.Plot = None,
    json: options.Json = False,
    drop_missing: options.DropMissing = False,
    reading: ReadingOptions,
) -> None:
    """Roll a model forward, and print its trajectories as CSV."""
    import numpy as np

    from pwaopt.cli import rollouts
    from pwaopt.core.system import PWASystem

    check_outputs([model, simulation.inputs], csv=out, plot=plot)
    system, start = rollouts.open_model(model)
    if isinstance(system, PWASystem):
        if order.given or drop_missing:
            raise InputError("--trajectory, --time and --drop-missing are for lag models")
        rollout = rollouts.of_system(system, start, simulation, reading)
    else:
        rollout = rollouts.of_arx(
            system, simulation, reading, drop_missing=drop_missing, **vars(order)
        )
        for kind, figures in rollout.figures.items():
            name = kind.replace("_", " ").capitalize()
            output.note("{}: RMSE {rmse:.6g}, fit {fit:.4g}%".format(name, **figures))
    if not np.isfinite(rollout.states).all():
        output.note("The simulation diverged: some states are not finite.")
    if out:
        write_text(out, rollout.frame().to_csv(index=False, lineterminator="\n"))
    if json:
        output.print_json({"names": rollout.names, "states": rollout.states, **rollout.figures})
    elif not out:
        # On Windows, standard output adds the carriage return itself.
        rollout.frame().to_csv(sys.stdout, index=False, lineterminator="\n")
    if plot:
        with drawing(plot) as figure:
            rollout.draw(figure)
