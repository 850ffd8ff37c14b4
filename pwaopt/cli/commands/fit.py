"""`pwaopt fit`."""

from pathlib import Path
from typing import Annotated

from pwaopt.cli import options, output
from pwaopt.cli.destinations import check_outputs
from pwaopt.cli.options import described, flag
from pwaopt.cli.options.columns import ColumnOptions
from pwaopt.cli.options.inference import InferenceOptions
from pwaopt.cli.options.lags import LagOptions
from pwaopt.cli.options.problem import ProblemOptions
from pwaopt.cli.options.reading import ReadingOptions
from pwaopt.cli.options.segments import SegmentOptions
from pwaopt.cli.options.selection import SelectionOptions
from pwaopt.cli.options.solving import SolvingOptions, WorkerOptions
from pwaopt.cli.plots import drawing
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError


def command(
    data: options.Data,
    *,
    columns: ColumnOptions,
    selection: SelectionOptions,
    past: LagOptions,
    free_run: Annotated[bool, flag("free-run", "Tune a lag model for simulation.")] = False,
    problem: ProblemOptions,
    segments: SegmentOptions,
    inference: InferenceOptions,
    solving: SolvingOptions,
    workers: WorkerOptions,
    out: options.Out = None,
    instance: Annotated[Path | None, described("FILE", "Write the problem as an instance.")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    drop_missing: options.DropMissing = False,
    reading: ReadingOptions,
) -> None:
    """Fit a piecewise-affine model to a table."""
    from pwaopt.cli.fitting.datasets import dataset_of
    from pwaopt.cli.fitting.report import FitReport
    from pwaopt.cli.fitting.tuning import tuned
    from pwaopt.core.losses import loss_of
    from pwaopt.estimators.fitting import fit
    from pwaopt.estimators.identification.refinement import check_tuning
    from pwaopt.estimators.selection.search import default_criterion
    from pwaopt.files.store import save

    check_outputs([data], out, instance, plot=plot)
    _check_combination(columns, past, problem, inference, free_run=free_run)
    table = reading.read(data, options.names(columns.target) or [])
    dataset = dataset_of(table, columns, past, drop_missing=drop_missing, loss=problem.loss)
    stated = selection.keywords() | dataset.options
    stated |= problem.keywords(list(dataset.X.columns), stated["split_on"])
    stated["criterion"] = stated["criterion"] or default_criterion(loss_of(stated))
    targets = list(dataset.y.columns) if dataset.y.ndim > 1 else [dataset.y.name]
    stated |= segments.keywords(list(dataset.X.columns), targets)
    if dataset.lags and (segments.log or columns.absorb):
        raise InputError("--lags takes no --log or --absorb")
    if free_run and any(vars(segments).values()):
        raise InputError("--free-run keeps no constraint on segments")
    if dataset.lags and stated["criterion"] == "cv":
        stated["criterion"] = "blocked-cv"
    if dataset.lags:
        stated.setdefault("partition", "argmax")  # the class that planning and tuning take
    check_tuning("free_run" if free_run else "one_step", stated)
    with workers.keywords() as where:
        with Live() as live:
            fitted = fit(dataset.X, dataset.y, **stated, **vars(solving), **where, progress=live)

        model, report = dataset.model_of(fitted), FitReport.of(fitted, stated["criterion"])
        # Whatever fails or is interrupted from here on, the fit is printed.
        try:
            if instance:
                save(fitted.problem, instance)
            if free_run and fitted.result.stop != "interrupted":
                model, fitted = tuned(fitted, dataset, out)
                report = FitReport.of(fitted, stated["criterion"])
            if out:
                save(model, out)
            if dataset.series:
                report.add_dynamics(model, dataset.series)
            report.add_inference(inference)
        finally:
            output.print_json(report.content) if json else output.say(*report.lines)
    if plot:
        from pwaopt.cli.plots.fits import draw_fit

        with drawing(plot) as figure:
            draw_fit(figure, fitted.model, fitted.problem, inference.level)
    output.finish(fitted.result)


def _check_combination(
    columns: ColumnOptions,
    past: LagOptions,
    problem: ProblemOptions,
    inference: InferenceOptions,
    *,
    free_run: bool,
) -> None:
    """Refuse options of different groups that do not go together."""
    lags, infers = past.parsed(), inference.has_summary or inference.test_modes
    mistakes = {
        "--trajectory, --time and --free-run need --lags": (past.order.given or free_run)
        and not lags,
        "--free-run has no summary or test": free_run and infers,
        "--lags takes no --exposure, and no logistic or poisson loss": lags
        and (columns.exposure or problem.loss in ("logistic", "poisson")),
        "--lags takes no --categorical": columns.categorical and lags,
        "--polyhedra needs boundaries of degree 1": inference.polyhedra and problem.degree > 1,
    }
    for message in (message for message, made in mistakes.items() if made):
        raise InputError(message)
