"""`pwaopt control`."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pwaopt.cli import options, output
from pwaopt.cli.destinations import check_outputs
from pwaopt.cli.options.reading import ReadingOptions
from pwaopt.cli.options.solving import StepSolvingOptions
from pwaopt.cli.plots import drawing
from pwaopt.cli.progress import Live
from pwaopt.files.atomic import write_text

if TYPE_CHECKING:
    from pwaopt.core.planning.problem import PlanProblem
    from pwaopt.online.control import Changes, ClosedLoop


def command(
    instance: Annotated[Path, Argument(help="A planning instance file.")],
    *,
    steps: Annotated[int, Option(help="How many steps to run.")] = 50,
    plant: Annotated[
        Path | None,
        Option(metavar="FILE", help="The system to control, if not the instance's own."),
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="TABLE", help="The state to track, a row for each step.")
    ] = None,
    noise: Annotated[float, Option(help="Deviation of the noise on the plant's state.")] = 0.0,
    solving: StepSolvingOptions,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the run as CSV.")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    reading: ReadingOptions,
) -> None:
    """Run receding-horizon control: plan, apply the first input, repeat."""
    from pwaopt.cli.plots.trajectories import draw_trajectories
    from pwaopt.core.planning.noise import ScenarioNoise
    from pwaopt.files.store import load, load_system
    from pwaopt.online.control import closed_loop
    from pwaopt.oracles.oracle import Oracle

    check_outputs([instance, plant, reference], csv=out, plot=plot)
    problem = load(instance, "planning")
    system = None if plant is None else load_system(plant, "planning")
    with Live() as live, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no plan at step")  # the summary counts them
        run = closed_loop(
            problem,
            steps,
            plant=getattr(system, "dynamics", system),
            noise=ScenarioNoise(state=noise),
            oracle=Oracle(**vars(solving)),
            changes=None if reference is None else _tracking(problem, reference, reading),
            seed=solving.seed,
            progress=lambda done: live.show(f"step {done} of {steps}"),
        )
    if out and len(run.inputs):
        write_text(out, _table(run))
    if json:
        output.print_json(
            run.figures() | {"states": run.states, "inputs": run.inputs, "modes": run.modes}
        )
    else:
        output.say(*_summary(run.figures(), run.states[-1]))
    if plot and len(run.inputs):
        with drawing(plot) as figure:
            draw_trajectories(figure, run.states, run.inputs, run.modes)
    if run.stop:
        raise Exit(output.INTERRUPTED if run.stop == "interrupted" else 1)
    if run.figures()["steps_without_plan"]:
        raise Exit(1)


def _tracking(problem: PlanProblem, path: Path, reading: ReadingOptions) -> Changes:
    from pwaopt.estimators.identification.lags import column_names
    from pwaopt.online.control import ahead

    rows = reading.read(path).signals(column_names(None, problem.n_states, "x"))
    return lambda step: {"state_ref": ahead(rows, step, problem.horizon)}


def _summary(figures: dict[str, Any], last: Any) -> list[str]:
    lines = [
        f"{figures['steps']} steps, cost {figures['cost']:.9g}; "
        f"{figures['proven_steps']} plans proven optimal",
        "Last state: " + " ".join(f"{value:.6g}" for value in last),
    ]
    if figures["steps"]:
        median, longest = (1000 * figures[f"{which}_seconds"] for which in ("median", "max"))
        lines.append(f"Time for a step: median {median:.1f} ms, longest {longest:.1f} ms")
    if count := figures["steps_without_plan"]:
        lines.append(
            f"Steps with no plan within the limits, which played the least breach: {count}"
        )
    if count := figures["steps_out_of_bounds"]:
        lines.append(f"Steps that ended outside the state bounds: {count}")
    return lines + [f"Stopped: {figures['stop']}"] * bool(figures["stop"])


def _table(run: ClosedLoop) -> str:
    """One row for each step: its state, and what was done there."""
    from pwaopt.estimators.identification.lags import column_names

    m, d = run.states.shape[1], run.inputs.shape[1]
    header = ["step", *column_names(None, m, "x"), *column_names(None, d, "u")]
    rows: list[list[Any]] = [[*header, "mode", "cost", "status", "seconds"]]
    for h, u in enumerate(run.inputs):
        rows.append(
            [h, *run.states[h], *u, run.modes[h], run.costs[h], run.statuses[h], run.seconds[h]]
        )
    return "".join(",".join(map(str, row)) + "\n" for row in rows)
