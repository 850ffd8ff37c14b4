"""The data of a continuous fit in one column, as the compiled bound takes it."""

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.regression.continuous.knot_bounds import (
    SortedPoints,
    limit_interpolation_errors,
)
from pwaopt.oracles.regression.one_column.search import segment_tree
from pwaopt.oracles.regression.subproblems.groups import Groups


def sorted_points(design: Design, groups: Groups) -> tuple[SortedPoints, float]:
    """The data as distinct points, less a linear fit of the other regressors; and a constant.

    With no other regressors, any fit's loss is its loss on the points plus that constant: the
    squares about the mean y at each x.
    """
    problem = design.problem
    column = problem.regress_columns.index(problem.split_columns[0])
    y, weights = design.targets[:, 0], np.maximum(design.weights, 1e-9 * (design.weights == 0))
    if design.width > 2:
        theta = np.linalg.lstsq(design.regressors, y)[0]
        y = y - np.delete(design.regressors, column, axis=1) @ np.delete(theta, column)
    totals = np.bincount(groups.of_row, weights).astype(float)
    means = np.bincount(groups.of_row, weights * y) / totals
    data = _with_tree(
        groups, design.regressors[groups.leaders, column], means, totals, problem.min_rows
    )
    return data, float(weights @ (y - means[groups.of_row]) ** 2)


def isotonic_points(
    design: Design, groups: Groups, data: SortedPoints, best: PWAFunction
) -> tuple[SortedPoints, float] | None:
    """New targets ŷ and a constant, which bound every fit whose slopes are within their limits.

    Take a stretch on which `best` has the least slope s that is allowed. The functions with slopes
    of at least s form a convex set, and the projection ŷ of y on it is an isotonic regression of y
    − s x. As for any projection on a convex set, each f in it has

        ‖y − f‖² ≥ ‖y − ŷ‖² + ‖ŷ − f‖².

    So a bound for the targets ŷ that ignores the limits, plus ‖y − ŷ‖², is a bound for y under
    them. An upper limit works alike. Returns None if no slope of `best` is at a limit.
    """
    from scipy.optimize import isotonic_regression

    problem, y = design.problem, data.y.copy()
    slopes = best.pieces[best.partition.modes(design.X[groups.leaders]), 0, 0]
    unit = design.spread[0] / design.height
    for limit, rising in ((problem.lower[0], True), (problem.upper[0], False)):
        is_held = abs(slopes - limit) * unit < 1e-6
        for start, end in np.flatnonzero(np.diff(is_held, prepend=0, append=0)).reshape(-1, 2):
            trend, weights = limit * unit * data.x[start:end], data.weights[start:end]
            fitted = isotonic_regression(y[start:end] - trend, weights=weights, increasing=rising)
            y[start:end] = trend + fitted.x
    if not (constant := float(data.weights @ (y - data.y) ** 2)):
        return None
    return _with_tree(groups, data.x, y, data.weights, problem.min_rows), constant


def _with_tree(
    groups: Groups, x: Floats, y: Floats, weights: Floats, min_rows: int
) -> SortedPoints:
    table = np.column_stack([x, np.ones(len(x)), y])
    singles = groups._replace(
        table=table, weights=weights, first=np.arange(len(x)), counts=groups.counts[:-1]
    )
    factors = segment_tree(singles, 2, 1).factors
    rows_before = np.append(0, groups.counts.cumsum())
    next_gap = rows_before.searchsorted(rows_before + min_rows) - 1
    data = SortedPoints(
        x, y, weights, factors, np.zeros(len(factors)), np.zeros(len(factors)), next_gap
    )
    limit_interpolation_errors(data)
    return data
