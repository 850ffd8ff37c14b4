"""A table of estimates, standard errors and intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t as student

from pwaopt.core.errors import InputError
from pwaopt.core.function import at_zero
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.estimators.inference.covariance import standard_errors
from pwaopt.estimators.inference.dependence import is_dependent, serial_correlation
from pwaopt.estimators.inference.thresholds import Threshold, threshold_intervals
from pwaopt.estimators.model import FittedModel
from pwaopt.estimators.printing.formulas import (
    aligned,
    axes_of,
    digits_for,
    formula_tolerances,
    problem_line,
    threshold_text,
)
from pwaopt.estimators.selection.bic import bic


@dataclass(frozen=True, eq=False)
class Summary:
    """Estimates with their standard errors and intervals. Printing it gives the table.

    Attributes
    ----------
    model : FittedModel
        The model that is summarised.
    coefficients : DataFrame
        A row for each mode, target and term: estimate, std_error, t, p_value, low and high.
    thresholds : DataFrame
        A row for each threshold: estimate, low and high.
    statistics : dict
        r_squared, rmse, bic, and the residual degrees of freedom.
    level : float
        The coverage of the intervals.
    notes : list of str
        What the intervals assume.
    """

    model: FittedModel
    coefficients: pd.DataFrame
    thresholds: pd.DataFrame
    statistics: dict[str, float]
    level: float
    notes: list[str]

    def content(self) -> dict[str, Any]:
        return self.statistics | {
            "level": self.level,
            "coefficients": self.coefficients.reset_index().to_dict("records"),
            "thresholds": self.thresholds.to_dict("records"),
            "notes": self.notes,
        }

    def lines(self) -> list[str]:
        figures = self.statistics
        lines = [
            f"R-squared {figures['r_squared']:.4f}, root mean squared error {figures['rmse']:.6g}, "
            f"BIC {figures['bic']:.6g}, residual degrees of freedom {figures['freedom']}"
        ]
        tails = [f"[{(1 - self.level) / 2:.3g}", f"{(1 + self.level) / 2:.4g}]"]
        table = self.coefficients.reset_index().assign(digits=self._digits())
        for _, own in table.groupby(["mode", "target"], sort=False):
            mode, target = own.iloc[0, :2]
            title = f"Mode {mode}: {target} ({self.model.sizes[mode]} rows)"
            rows = [
                [term, f"{estimate:.{digits}g}", f"{error:.4g}", f"{t:.2f}", f"{p:.3f}"]
                + [f"{end:.{digits}g}" for end in ends]
                for term, estimate, error, t, p, *ends, digits in own.iloc[:, 2:].to_numpy()
            ]
            lines += ["", *aligned([[title, "coef", "std err", "t", "P>|t|", *tails], *rows])]
        if len(self.thresholds):
            axis = axes_of(self.model)[self.model.function.partition.columns[0]]
            rows = [
                [axis.name, threshold_text(self.model, estimate, 7)]
                + [axis.value(end, 15 if axis.start else 7) for end in ends]
                for estimate, *ends in self.thresholds.to_numpy()
            ]
            lines += ["", *aligned([["Threshold", "estimate", *tails], *rows])]
        return [*lines, "", *self.notes]

    def _digits(self) -> list[int]:
        """For each estimate, enough digits for the table to reproduce the predictions."""
        model = self.model
        axes, largest = axes_of(model), np.abs(model.box).max(axis=0)
        sizes = [1.0] + [
            (axes[j].reach / axes[j].unit if axes[j].is_date else largest[j]) or 1.0
            for j in model.function.regress_on
        ]
        tolerances = formula_tolerances(model)[..., None] / sizes / len(sizes)
        return list(map(digits_for, self.coefficients["estimate"], tolerances.ravel()))

    def __repr__(self) -> str:
        head = [problem_line(self.model.problem), f"Status: {self.model.result['status']}"]
        return "\n".join([*head, *self.lines()])


def summarise(problem: ERMProblem, model: FittedModel, *, robust: bool, level: float) -> Summary:
    problem.loss_function.require_likelihood("a summary")
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    function = model.function
    # A date counts days from the start of the data, as it does in the formulas.
    all_axes = axes_of(model)
    axes = [all_axes[j] for j in function.regress_on]
    origin = np.array([axis.start if axis.is_date else 0.0 for axis in axes])
    units = np.array([*(axis.unit for axis in axes), 1.0])
    pieces = at_zero(function.pieces, function.origin - origin)
    errors, freedom = standard_errors(problem, function, origin, robust=robust)
    intercept_first = np.roll(np.arange(errors.shape[2]), 1)
    estimates, errors = ((units * a)[..., intercept_first].ravel() for a in (pieces, errors))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = estimates / errors
    reach = student.ppf((1 + level) / 2, freedom) * errors
    terms = ["intercept", *(axis.symbol if axis.is_date else axis.name for axis in axes)]
    index = [range(function.n_modes), model.targets, terms]
    coefficients = pd.DataFrame(
        {
            "estimate": estimates,
            "std_error": errors,
            "t": ratios,
            "p_value": 2 * student.sf(np.abs(ratios), freedom),
            "low": estimates - reach,
            "high": estimates + reach,
        },
        pd.MultiIndex.from_product(index, names=["mode", "target", "term"]),
    )
    intervals = threshold_intervals(problem, function, freedom, robust=robust, level=level)
    residuals = problem.y - function.predict(problem.X)
    centred = problem.y - np.average(problem.y, axis=0, weights=problem.weights)
    left, total = (np.average(v**2, 0, problem.weights).mean() for v in (residuals, centred))
    statistics = {
        "r_squared": float(1 - left / total) if total else 1.0,
        "rmse": float(np.sqrt(left)),
        "bic": bic(problem, function, model.result["objective"]),
        "freedom": freedom,
    }
    thresholds = pd.DataFrame(intervals, columns=list(Threshold._fields))
    notes = _notes(problem, model, robust=robust, open_ended=bool(np.isnan(errors).any()))
    if left > 1e-12 * total and is_dependent(residuals):
        covered = robust and problem.loss_function.is_least_squares
        notes.append(
            f"Consecutive residuals are correlated ({serial_correlation(residuals):.2f}). "
            + (
                "Standard errors allow for that, but intervals for thresholds do not."
                if covered
                else "All intervals are too narrow; under squared loss, robust errors allow for it."
            )
        )
    return Summary(model, coefficients, thresholds, statistics, level, notes)


def _notes(problem: ERMProblem, model: FittedModel, *, robust: bool, open_ended: bool) -> list[str]:
    kind = "allow for unequal noise" if robust else "assume equal noise in all rows"
    limited = problem.ridge or np.isfinite([problem.lower, problem.upper]).any()
    notes = {
        f"Standard errors are conditional on the regions, and {kind}.": True,
        "They take no account of bounds on coefficients or of a ridge penalty.": limited,
        "An error of nan marks a coefficient that the mode's rows do not determine.": open_ended,
        "Oblique or curved boundaries have no threshold, and so no interval.": (
            model.n_modes > 1 and not model.thresholds
        ),
    }
    return [note for note, applies in notes.items() if applies]
