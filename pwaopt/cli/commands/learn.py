"""`pwaopt learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pwaopt.cli import options, output
from pwaopt.cli.options import described
from pwaopt.cli.plots import check_plot, drawing
from pwaopt.core.arrays import check_amount, check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable


@options.reads_tables
def command(
    source: Annotated[
        Path, Argument(help="An online instance (.json), a table, or - for standard input.")
    ],
    target: Annotated[
        str | None, described("NAMES", "A table's column or columns to predict.")
    ] = None,
    features: Annotated[str | None, described("NAMES", "By default all other columns.")] = None,
    categorical: Annotated[str | None, described("NAMES", "Numbers that are only codes.")] = None,
    lags: options.Lags = None,
    input_lags: options.InputLags = None,
    trajectory: options.Trajectory = None,
    time: options.Time = None,
    modes: Annotated[int | None, described("K", "For a table, 2 by default.")] = None,
    split_on: Annotated[str | None, described("NAMES", "Features that the regions use.")] = None,
    regress_on: Annotated[
        str | None, described("NAMES", "Features that the pieces use, or none.")
    ] = None,
    loss: Annotated[str | None, described("NAME", "squared, absolute or zero_one.")] = None,
    partition: Annotated[str | None, described("NAME", "argmax or tournament.")] = None,
    degree: Annotated[int | None, described("R", "Of the boundaries.")] = None,
    coef_bound: Annotated[
        float | None, described("X", "Bound on coefficients; ftpl needs it.")
    ] = None,
    separation: Annotated[
        float | None, described("X", "Least distance between boundaries.")
    ] = None,
    learner: Annotated[
        str | None, described("NAME", "pwa or ftpl; by default the instance's, or pwa.")
    ] = None,
    preset: Annotated[
        str | None, described("NAME", "practical; pwa: paper, leader; ftpl: theory.")
    ] = None,
    perturbation: Annotated[str | None, described("NAME", "ftpl: exponential or gaussian.")] = None,
    eta: Annotated[
        float | None, described("X", "ftpl: the perturbation's size; 0 for none.")
    ] = None,
    epoch: Annotated[int | None, described("N", "Rounds between oracle calls.")] = None,
    rounds: Annotated[int | None, described("T", "By default the instance's, or all rows.")] = None,
    seed: options.Seed = 0,
    method: Annotated[
        str | None, described("NAME", "The oracle: auto, milp, local or a plug-in.")
    ] = None,
    solver: options.Solver = "highs",
    time_limit: Annotated[float | None, described("SECONDS", "For each oracle call.")] = None,
    gap: Annotated[float | None, described("X", "The relative gap of each oracle call.")] = None,
    abs_gap: Annotated[float | None, described("X", "Its absolute gap.")] = None,
    regret: Annotated[
        str, described("NAME", "default, proven (against the best in hindsight) or none.")
    ] = "default",
    predictions: Annotated[
        Path | None, described("FILE", "Write each round as CSV; - for standard output.")
    ] = None,
    checkpoint: Annotated[
        Path | None, described("FILE", "Save the run here; resume it if it exists.")
    ] = None,
    checkpoint_every: Annotated[float, described("SECONDS", "Time between checkpoints.")] = 5.0,
    append: Annotated[
        bool, Option("--append", help="The rows come after the checkpoint's.")
    ] = False,
    drop_missing: options.DropMissing = False,
    out: options.Out = None,
    plot: options.Plot = None,
    json: options.Json = False,
    **reading: Any,
) -> None:
    """Predict or plan online, a round at a time."""
    from pwaopt.cli import learn_report
    from pwaopt.cli.datasets import lags_of
    from pwaopt.cli.learn_driver import Driver
    from pwaopt.cli.learn_sources import Recorded, open_instance
    from pwaopt.environments.base import PredictionInstance
    from pwaopt.files.checkpoints import resume_run
    from pwaopt.files.tables.streams import RowRequest, open_rows
    from pwaopt.online.instance import OnlineInstance
    from pwaopt.online.run import REGRETS, OnlineRun

    piped = str(predictions) == "-"
    if piped and json:
        raise InputError("--json and --predictions - would both write to standard output")
    _check_outputs(source, checkpoint, out, plot, None if piped else predictions)
    check_plot(plot)
    output.check_csv(predictions)
    check_choice(regret, "regret", REGRETS)
    check_amount(checkpoint_every, "--checkpoint-every")
    table, lagged = None, lags_of(lags, input_lags)
    if (trajectory or time) and not lagged:
        raise InputError("--trajectory and --time need --lags")
    if categorical and lagged:
        raise InputError("--lags takes no --categorical")
    identity: Any
    instance: OnlineInstance
    if source.suffix.lower() == ".json":
        if target or features or lagged or append:
            raise InputError("--target, --features, --lags and --append are for tables")
        instance, identity = open_instance(source)
    elif not (targets := options.names(target)):
        raise InputError("a table needs --target, the column to predict")
    else:
        chosen = options.names(features), lagged, options.names(categorical) or ()
        screens = learner in (None, "pwa") and preset in (None, "practical")
        request = RowRequest(targets, *chosen, trajectory, time, drop_missing, screens)
        table = open_rows(source, request, **reading)
        recorded = Recorded(table, lagged)
        instance = PredictionInstance(recorded, rounds=table.length)
        identity = [table.features, table.targets, list(recorded.feature_names or ())]

    choices = _given(
        n_modes=modes, split_on=options.names(split_on), regress_on=options.names(regress_on)
    )
    choices |= _given(loss=loss, partition=partition, degree=degree, coef_bound=coef_bound)
    choices |= _given(
        separation=separation, preset=preset, perturbation=perturbation, eta=eta, epoch=epoch
    )
    oracle = _given(method=method, solver=solver, time_limit=time_limit, gap=gap, abs_gap=abs_gap)
    run = OnlineRun(instance, learner, rounds=rounds, seed=seed, oracle=oracle, **choices)
    if checkpoint and checkpoint.exists():
        resume_run(run, checkpoint, identity)
        output.note(f"Resuming after round {len(run.ledger)}.")
    driver = Driver(run, checkpoint, checkpoint_every, identity)
    remaining = driver.remaining(recorded=table is not None, append=append)
    interrupted = driver.play(
        remaining, predictions, live_rows=bool(table and table.length is None)
    )
    if interrupted and not len(run.ledger):
        raise typer.Exit(output.INTERRUPTED)
    if out and len(run.ledger):
        model = recorded.model_of(run.learner) if table else instance.exported(run.learner.model)
        output.write_document(model, out)
    report = run.report("none" if interrupted else regret)
    if json:
        output.print_json(report.figures())
    else:
        (output.note if piped else output.say)("\n".join(learn_report.summary(report)))
    if plot:
        with drawing(plot) as figure:
            learn_report.draw(report, instance.name or source.name, figure)
    if interrupted:
        raise typer.Exit(output.INTERRUPTED)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _check_outputs(source: Path, *paths: Path | None) -> None:
    written = [path for path in paths if path is not None]
    for path in written:
        check_writable(path, inputs=(source,))
        if sum(path.resolve() == other.resolve() for other in written) > 1:
            raise InputError(f"{path} is named for two outputs, and one would be lost")
