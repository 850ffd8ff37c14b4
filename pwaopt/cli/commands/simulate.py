"""`pwaopt simulate`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pwaopt.cli import options, output
from pwaopt.cli.plots import check_plot, drawing
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable, write_text


@options.reads_tables
def command(
    model: Annotated[
        str, Argument(help="A model or instance file; or rotation, pendulum, cart_pole, gear_car.")
    ],
    x0: Annotated[
        str | None, Option(metavar="A,B", help="By default the model's own start, or 0.")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="H", help="By default one for each input, or 20.")
    ] = None,
    inputs: Annotated[
        Path | None,
        Option(metavar="TABLE", help="A row for each step, or a plan; by default zeros."),
    ] = None,
    gains: Annotated[
        str | None, Option(metavar="JSON", help="Feedback: a matrix, or one for each mode.")
    ] = None,
    lyapunov: Annotated[
        str | None, Option(metavar="JSON", help="First make the model stable for this P.")
    ] = None,
    noise: Annotated[float, Option(help="The size of the state noise.")] = 0.0,
    noise_kind: Annotated[str, Option(help="gaussian, ball or uniform.")] = "gaussian",
    samples: Annotated[int, Option(help="The number of trajectories.")] = 1,
    seed: options.Seed = 0,
    trajectory: options.Trajectory = None,
    time: options.Time = None,
    out: options.Out = None,
    plot: options.Plot = None,
    json: options.Json = False,
    drop_missing: options.DropMissing = False,
    **reading: Any,
) -> None:
    """Roll a model forward, and print its trajectories as CSV."""
    import numpy as np

    from pwaopt.cli import rollouts
    from pwaopt.core.system import PWASystem
    from pwaopt.environments.noise import Noise
    from pwaopt.files.tables import read_table
    from pwaopt.files.tables.series import read_series
    from pwaopt.online.stability import stabilised

    check_writable(out, inputs=(model, inputs or model))
    check_plot(plot)
    output.check_csv(out)
    system, start = rollouts.open_model(model)
    sampler = Noise(noise, noise_kind)
    read = partial(read_table, **reading)
    if isinstance(system, PWASystem):
        if trajectory or time or drop_missing:
            raise InputError("--trajectory, --time and --drop-missing are for lag models")
        given = None if inputs is None else rollouts.inputs_of(system, inputs, read)
        feedback = rollouts.numbers(gains, "--gains")
        if lyapunov is not None:
            system = stabilised(system, rollouts.numbers(lyapunov, "--lyapunov"), feedback)
        first = start if x0 is None else rollouts.numbers(x0, "--x0")
        rollout = rollouts.of_system(
            system, first, given, steps, noise=sampler, samples=samples, gains=feedback, seed=seed
        )
    elif x0 or gains or lyapunov:
        raise InputError("--x0, --gains and --lyapunov are for state-space models")
    elif inputs is None:
        raise InputError("a lag model needs --inputs, a table with its columns to start from")
    else:
        outputs = system.output_names
        series = read_series(
            read_table(inputs, outputs, **reading),
            outputs,
            system.input_names,
            forecast=True,
            trajectory=trajectory,
            time=time,
            drop_missing=drop_missing,
        )
        rollout = rollouts.of_arx(system, series, steps, sampler, samples, seed)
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
