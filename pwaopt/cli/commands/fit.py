"""`pwaopt fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pwaopt.cli import options, output
from pwaopt.cli.options import described
from pwaopt.cli.plots import check_plot, drawing
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable

TUNED = "The formulas are tuned for a free run. The status is that of the one-step fit."


def _flag(name: str, explanation: str) -> Any:
    return Option(f"--{name}", help=explanation)


@options.reads_tables
def command(
    data: options.Data,
    target: Annotated[str, described("Y", "The column to predict, or several: a,b.")],
    features: Annotated[str | None, described("A,B", "The inputs. Default: all others.")] = None,
    split_on: Annotated[
        str | None, described("A,B|auto", "What regions use; auto finds the best single column.")
    ] = None,
    regress_on: Annotated[str | None, described("A,B|none", "What pieces use.")] = None,
    categorical: Annotated[str | None, described("A,B", "Numbers that are only codes.")] = None,
    weights: Annotated[str | None, described("W", "A column of row weights.")] = None,
    modes: Annotated[str, described("K|auto", "At most this many modes.")] = "2",
    min_size: Annotated[
        float | None, described("N", "Rows in a mode, or a share. Default: 3 for each coefficient.")
    ] = None,
    criterion: Annotated[str, described("bic|cv|blocked-cv", "How auto chooses.")] = "bic",
    max_modes: Annotated[int, Option(help="The most modes that auto tries.")] = 12,
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5,
    search_split: Annotated[
        bool, _flag("search-split", "Split on the best one of --split-on.")
    ] = False,
    lags: options.Lags = None,
    input_lags: options.InputLags = None,
    trajectory: options.Trajectory = None,
    time: options.Time = None,
    free_run: Annotated[bool, _flag("free-run", "Tune a lag model for simulation.")] = False,
    loss: Annotated[str, Option(help="squared, absolute or zero_one.")] = "squared",
    partition: Annotated[str, Option(help="argmax or tournament.")] = "argmax",
    degree: Annotated[int, Option(help="The degree of the boundaries.")] = 1,
    continuous: Annotated[bool, _flag("continuous", "No jumps between pieces.")] = False,
    convex: Annotated[bool, _flag("convex", "Continuous and convex.")] = False,
    concave: Annotated[bool, _flag("concave", "Continuous and concave.")] = False,
    increasing: Annotated[str | None, described("A,B", "The fit never falls in these.")] = None,
    decreasing: Annotated[str | None, described("A,B", "The fit never rises in these.")] = None,
    slope: Annotated[
        list[str] | None,
        described("A=LOW:HIGH", "Bound a slope; omit an end for none. Repeatable."),
    ] = None,
    shared: Annotated[str | None, described("A,B", "Slopes that all modes share.")] = None,
    ridge: Annotated[float, Option(help="A penalty on squared slopes.")] = 0.0,
    coef_bound: Annotated[float | None, Option(help="A box on all coefficients.")] = None,
    margin: Annotated[float | None, Option(help="A gap between rows and boundaries.")] = None,
    separation: Annotated[float | None, Option(help="A gap between boundary vectors.")] = None,
    summary: Annotated[bool, _flag("summary", "Standard errors and intervals.")] = False,
    robust: Annotated[bool, _flag("robust", "A summary that allows for unequal noise.")] = False,
    level: Annotated[float, Option(help="The coverage of intervals.")] = 0.95,
    test_modes: Annotated[bool, _flag("test-modes", "Test these modes against one more.")] = False,
    draws: Annotated[int, Option(min=19, help="Bootstrap draws of the test.")] = 199,
    polyhedra: Annotated[bool, _flag("polyhedra", "Give the regions as A x <= b.")] = False,
    method: options.Method = "auto",
    solver: options.Solver = "highs",
    time_limit: options.TimeLimit = None,
    gap: options.Gap = 1e-4,
    seed: options.Seed = 0,
    out: options.Out = None,
    instance: Annotated[Path | None, described("FILE", "Write the problem as an instance.")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    drop_missing: options.DropMissing = False,
    **reading: Any,
) -> None:
    """Fit a piecewise-affine model to a table."""
    from pwaopt.cli import datasets
    from pwaopt.cli.fit_report import Report
    from pwaopt.estimators.fitting import fit
    from pwaopt.estimators.identification.arx import ARXModel
    from pwaopt.estimators.identification.refinement import check_tuning, refined
    from pwaopt.files.store import save
    from pwaopt.files.tables import read_table

    for path in (out, instance):
        check_writable(path, inputs=(data,))
    check_plot(plot)
    past = datasets.lags_of(lags, input_lags)
    mistakes = {
        "--convex and --concave exclude each other": convex and concave,
        "--trajectory, --time and --free-run need --lags": (trajectory or time or free_run)
        and not past,
        "--free-run has no summary or test": free_run and (summary or robust or test_modes),
        "--lags takes no --categorical": categorical and past,
        "--level must lie between 0 and 1, such as 0.95": not 0 < level < 1,
        "--polyhedra needs boundaries of degree 1": polyhedra and degree > 1,
        "--out and --instance name the same file": out and out == instance,
    }
    for message in (message for message, made in mistakes.items() if made):
        raise InputError(message)

    table = read_table(data, options.names(target) or [], **reading)
    if not (targets := datasets.listed(table, target)):
        raise InputError("--target names no column")
    if split_on == "auto" and "auto" not in table.names:
        split_on, search_split = None, True
    chosen = {"features": features, "split_on": split_on, "regress_on": regress_on}
    if past:
        dataset, series, past = datasets.lagged_dataset(
            table,
            targets,
            past,
            chosen,
            weights,
            trajectory=trajectory,
            time=time,
            drop_missing=drop_missing,
        )
        criterion = "blocked-cv" if criterion == "cv" else criterion
    else:
        chosen["categorical"] = categorical
        dataset = datasets.plain_dataset(table, targets, chosen, weights, drop_missing=drop_missing)
    columns = list(dataset.X.columns)
    slopes = _slope_options(columns, increasing, decreasing, slope or [])
    ordered = set(slopes["monotone"] or ())
    ordered &= set(columns if dataset.options["split_on"] is None else dataset.options["split_on"])
    if ordered and not (continuous or convex or concave):
        raise InputError(
            f"the fit could jump back in {min(ordered)!r}: add --continuous, "
            "or limit only its slopes with --slope"
        )
    stated: dict[str, Any] = {
        **dataset.options,
        **slopes,
        "shared": datasets.spelt(shared, columns),
        "min_size": int(min_size) if min_size is not None and min_size.is_integer() else min_size,
        "loss": loss,
        "partition": partition,
        "degree": degree,
        "continuous": "convex" if convex else "concave" if concave else continuous,
        "ridge": ridge,
        "coef_bound": coef_bound,
        "margin": margin,
        "separation": separation,
    }
    check_tuning("free_run" if free_run else "one_step", stated)
    with Live() as live:
        fitted = fit(
            dataset.X,
            dataset.y,
            int(modes) if modes.isdecimal() else modes,
            **stated,
            criterion=criterion,
            max_modes=max_modes,
            folds=folds,
            search_split=search_split,
            method=method,
            solver=solver,
            time_limit=time_limit,
            gap=gap,
            seed=seed,
            progress=live,
        )
    model: Any = fitted.model
    if past:
        model = ARXModel(model.function, past, tuple(targets), tuple(series.input_names))
    report = Report(fitted)
    report.add_model(criterion)
    # Whatever fails or is interrupted from here on, the fit is printed.
    try:
        if instance:
            save(fitted.problem, instance)
        if free_run and fitted.result.stop != "interrupted":
            try:
                model = refined(model, fitted.problem, series.outputs, series.inputs, seed)
            except BaseException:
                if out:
                    save(model, out)
                    output.note(f"Tuning did not finish, so {out} holds the one-step fit.")
                raise
            fitted = fitted.with_function(model.function, TUNED)
            report = Report(fitted)
            report.add_model(criterion)
        if out:
            save(model, out)
        if past:
            report.add_dynamics(model, series)
        if polyhedra:
            report.add_polyhedra()
        if summary or robust:
            report.add_summary(robust=robust, level=level)
        if test_modes and fitted.result.stop != "interrupted":
            output.note(f"Testing with {draws} bootstrap draws...")
            report.add_test(draws)
    finally:
        output.print_json(report.content) if json else output.say(*report.lines)
    if plot:
        from pwaopt.cli.fit_plots import draw_fit

        with drawing(plot) as figure:
            draw_fit(figure, fitted.model, fitted.problem)
    output.finish(fitted.result)


def _slope_options(
    columns: Sequence[str], increasing: str | None, decreasing: str | None, slopes: list[str]
) -> dict[str, Any]:
    from pwaopt.cli.datasets import spelt

    rising, falling = (spelt(text, columns) or [] for text in (increasing, decreasing))
    if both := set(rising) & set(falling):
        raise InputError(f"{min(both)!r} is in both --increasing and --decreasing")
    bounds = {}
    for text in slopes:
        name, _, ends = text.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(":"))
            (column,) = spelt(name, columns) or []
        except ValueError:
            raise InputError(f"--slope must be like x=0:2 or x=0:, not {text!r}") from None
        bounds[column] = (low, high)
    monotone = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    return {"monotone": monotone or None, "slope_bounds": bounds or None}
