"""`pwaopt learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pwaopt.cli import options, output
from pwaopt.cli.plots import check_plot, drawing
from pwaopt.core.arrays import check_amount, check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable


def _text(summary: str, metavar: str = "NAME") -> Any:
    return Option(metavar=metavar, help=summary)


def command(
    source: Annotated[
        Path, Argument(help="An online instance (.json), a table, or - for standard input.")
    ],
    target: Annotated[str | None, _text("A table's column or columns to predict.", "NAMES")] = None,
    features: Annotated[str | None, _text("By default all other columns.", "NAMES")] = None,
    lags: Annotated[
        int | None, _text("Predict from N past rows of all those columns.", "N")
    ] = None,
    modes: Annotated[int | None, _text("For a table, 2 by default.", "K")] = None,
    split_on: Annotated[str | None, _text("Features that the regions use.", "NAMES")] = None,
    regress_on: Annotated[
        str | None, _text("Features that the pieces use, or none.", "NAMES")
    ] = None,
    loss: Annotated[str | None, _text("squared, absolute or zero_one.")] = None,
    partition: Annotated[str | None, _text("argmax or tournament.")] = None,
    degree: Annotated[int | None, _text("Of the boundaries.", "R")] = None,
    coef_bound: Annotated[float | None, _text("Bound on coefficients; ftpl needs it.", "X")] = None,
    separation: Annotated[float | None, _text("Least distance between boundaries.", "X")] = None,
    learner: Annotated[str | None, _text("pwa or ftpl; by default the instance's, or pwa.")] = None,
    preset: Annotated[str | None, _text("practical; pwa: paper, leader; ftpl: theory.")] = None,
    perturbation: Annotated[str | None, _text("ftpl: exponential or gaussian.")] = None,
    eta: Annotated[float | None, _text("ftpl: the perturbation's size; 0 for none.", "X")] = None,
    epoch: Annotated[int | None, _text("Rounds between oracle calls.", "N")] = None,
    rounds: Annotated[int | None, _text("By default the instance's, or all rows.", "T")] = None,
    seed: options.Seed = 0,
    method: Annotated[str | None, _text("The oracle: auto, milp, local or a plug-in.")] = None,
    solver: options.Solver = "highs",
    time_limit: Annotated[float | None, _text("For each oracle call.", "SECONDS")] = None,
    gap: Annotated[float | None, _text("The relative gap of each oracle call.", "X")] = None,
    abs_gap: Annotated[float | None, _text("Its absolute gap.", "X")] = None,
    regret: Annotated[
        str, _text("default, proven (against the best in hindsight) or none.")
    ] = "default",
    predictions: Annotated[
        Path | None, _text("Write each round as CSV; - for standard output.", "FILE")
    ] = None,
    checkpoint: Annotated[
        Path | None, _text("Save the run here; resume it if it exists.", "FILE")
    ] = None,
    checkpoint_every: Annotated[float, _text("Time between checkpoints.", "SECONDS")] = 5.0,
    append: Annotated[
        bool, Option("--append", help="The rows come after the checkpoint's.")
    ] = False,
    sheet: Annotated[str | None, _text("The sheet of a workbook.")] = None,
    decimal: Annotated[str | None, _text("The decimal mark: point or comma.")] = None,
    date_order: Annotated[str | None, _text("The order of day and month in dates.")] = None,
    encoding: Annotated[str | None, _text("The table's text encoding.")] = None,
    out: options.Out = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Predict or plan online, a round at a time."""
    from pwaopt.cli import learning
    from pwaopt.environments.base import PredictionInstance
    from pwaopt.estimators.lags import ARXModel, Lags
    from pwaopt.files.checkpoints import resume_run
    from pwaopt.files.streams import open_rows
    from pwaopt.online.instance import OnlineInstance
    from pwaopt.online.run import REGRETS, OnlineRun

    piped = str(predictions) == "-"
    if piped and json:
        raise InputError("--json and --predictions - would both write to standard output")
    _check_outputs(source, checkpoint, out, plot, None if piped else predictions)
    check_plot(plot)
    check_choice(regret, "regret", REGRETS)
    check_amount(checkpoint_every, "--checkpoint-every")
    table, lagged = None, None if lags is None else Lags.of(lags)
    identity: Any
    instance: OnlineInstance
    if source.suffix.lower() == ".json":
        if target or features or lagged or append:
            raise InputError("--target, --features, --lags and --append are for tables")
        instance, identity = learning.open_instance(source)
    elif not (targets := options.names(target)):
        raise InputError("a table needs --target, the column to predict")
    else:
        reading = {
            "sheet": sheet,
            "decimal": decimal,
            "date_order": date_order,
            "encoding": encoding,
        }
        table = open_rows(source, targets, options.names(features), **reading)
        count = table.length and max(table.length - (lags or 0), 1)
        instance = PredictionInstance(learning.Recorded(table, lagged), rounds=count)
        identity = [table.features, table.targets, lags]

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
    driver = learning.Driver(run, checkpoint, checkpoint_every, identity)
    remaining = driver.remaining(recorded=table is not None, append=append)
    interrupted = driver.play(
        remaining, predictions, live_rows=bool(table and table.length is None)
    )
    if interrupted and not len(run.ledger):
        raise typer.Exit(output.INTERRUPTED)
    if out and len(run.ledger):
        model = run.learner.model
        if table and lagged:
            model = ARXModel(model, lagged, tuple(table.targets), tuple(table.features))
        output.write_document(instance.exported(model), out)

    report = run.report("none" if interrupted else regret)
    if json:
        output.print_json(report.figures())
    else:
        (output.note if piped else output.say)("\n".join(learning.summary(report)))
    if plot:
        with drawing(plot) as figure:
            learning.draw(report, instance.name or source.name, figure)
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
