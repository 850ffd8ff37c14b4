"""The data of a continuous fit in one column, as the compiled bound takes it."""

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.regression.continuous.knot_bounds import Line, measure_tents
from pwaopt.oracles.regression.one_column.search import ladder_of
from pwaopt.oracles.regression.subproblems.groups import Groups


def line_of(design: Design, groups: Groups) -> tuple[Line, float]:
    """The data as distinct points, less a linear fit of the other regressors; and the rest."""
    problem = design.problem
    column = problem.regress_columns.index(problem.split_columns[0])
    y, weights = design.targets[:, 0], np.maximum(design.weights, 1e-9 * (design.weights == 0))
    if design.width > 2:
        theta = np.linalg.lstsq(design.regressors, y)[0]
        y = y - np.delete(design.regressors, column, axis=1) @ np.delete(theta, column)
    totals = np.bincount(groups.of_row, weights).astype(float)
    means = np.bincount(groups.of_row, weights * y) / totals
    line = _through(
        groups, design.regressors[groups.leaders, column], means, totals, problem.min_rows
    )
    return line, float(weights @ (y - means[groups.of_row]) ** 2)


def priced_line(
    design: Design, groups: Groups, line: Line, best: PWAFunction
) -> tuple[Line, float] | None:
    """A line whose free loss, plus a constant, is at most the loss of any fit with legal slopes.

    Take a stretch on which `best` has its least slope s, and the isotonic regression ŷ of y − s x
    on it. Any f with slopes of at least s has ‖y − f‖² ≥ ‖y − ŷ‖² + ‖ŷ − f‖² there, with equality
    for `best`. None if no slope is at a bound.
    """
    from scipy.optimize import isotonic_regression

    problem, y = design.problem, line.y.copy()
    slopes = best.pieces[best.partition.modes(design.X[groups.leaders]), 0, 0]
    unit = design.spread[0] / design.height
    for limit, rising in ((problem.lower[0], True), (problem.upper[0], False)):
        is_held = abs(slopes - limit) * unit < 1e-6
        for start, end in np.flatnonzero(np.diff(is_held, prepend=0, append=0)).reshape(-1, 2):
            trend, weights = limit * unit * line.x[start:end], line.weights[start:end]
            fitted = isotonic_regression(y[start:end] - trend, weights=weights, increasing=rising)
            y[start:end] = trend + fitted.x
    if not (paid := float(line.weights @ (y - line.y) ** 2)):
        return None
    return _through(groups, line.x, y, line.weights, problem.min_rows), paid


def _through(groups: Groups, x: Floats, y: Floats, weights: Floats, min_rows: int) -> Line:
    table = np.column_stack([x, np.ones(len(x)), y])
    points = groups._replace(
        table=table, weights=weights, first=np.arange(len(x)), counts=groups.counts[:-1]
    )
    factors = ladder_of(points, 2, 1).factors
    rows_before = np.append(0, groups.counts.cumsum())
    next_gap = rows_before.searchsorted(rows_before + min_rows) - 1
    line = Line(x, y, weights, factors, np.zeros((len(factors), 2)), next_gap)
    measure_tents(line)
    return line
