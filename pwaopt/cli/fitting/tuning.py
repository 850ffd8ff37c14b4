"""The step of `--free-run`."""

from pathlib import Path

from pwaopt.cli.fitting.datasets import Dataset
from pwaopt.cli.output import note
from pwaopt.estimators.fitting import Fit
from pwaopt.estimators.identification import refinement
from pwaopt.estimators.identification.arx import ARXModel
from pwaopt.files.store import save


def tuned(fitted: Fit, dataset: Dataset, out: Path | None) -> tuple[ARXModel, Fit]:
    """The lag model, tuned if that helps. If tuning fails, `out` gets the one-step fit."""
    model, series, seed = dataset.model_of(fitted), dataset.series, fitted.options.seed
    assert series is not None
    try:
        model, verdict = refinement.refined(
            model, fitted.problem, series.outputs, series.inputs, seed
        )
    except BaseException:
        if out:
            save(model, out)
            note(f"Tuning did not finish, so {out} holds the one-step fit.")
        raise
    return model, fitted.with_function(model.function, verdict)
