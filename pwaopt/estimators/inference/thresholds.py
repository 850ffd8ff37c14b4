"""An interval for each threshold: the positions that a likelihood-ratio test does not reject."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import f as f_distribution

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.estimators.inference.covariance import density_weights
from pwaopt.estimators.regions import Cut, cuts, has_thresholds
from pwaopt.numerics.arrays import Floats

KNOT_POSITIONS = 2000
CHUNK_CELLS = 2_000_000


class Threshold(NamedTuple):
    estimate: float
    low: float
    high: float


class _SortedRows(NamedTuple):
    """The rows with weight, in the order of the split column `q`."""

    X: Floats
    targets: Floats
    weights: Floats
    q: Floats
    residuals: Floats


def threshold_intervals(
    problem: ERMProblem, function: PWAFunction, freedom: int, *, robust: bool, level: float
) -> list[Threshold]:
    """Each threshold moves between its neighbours, which stay where they are."""
    if not has_thresholds(function.partition):
        return []
    column, found = function.partition.columns[0], cuts(function.partition)
    order = np.argsort(problem.X[:, column], kind="stable")
    order = order[problem.weights[order] > 0]
    X, targets = problem.X[order], problem.targets[order]
    residuals = targets - function.values(X, function.partition.modes(X))
    rows = _SortedRows(X, targets, problem.weights[order], X[:, column], residuals)
    ends = [-math.inf, *(cut.value for cut in found), math.inf]
    intervals = []
    for place, cut in enumerate(found):
        between = (ends[place] < rows.q) & (rows.q <= ends[place + 2])
        if freedom < 1 or not between.any():
            low, high = math.nan, math.nan
        elif problem.continuous:
            low, high = _knot(problem, rows, found, place, freedom, robust, level)
        else:
            near = _SortedRows(*(values[between] for values in rows))
            noise = _noise(problem, rows, freedom)
            low, high = _jump(problem, function, near, cut, noise, robust, level)
        intervals.append(Threshold(cut.value, min(low, cut.value), max(high, cut.value)))
    return intervals


def _noise(problem: ERMProblem, rows: _SortedRows, freedom: int) -> float:
    """What a rise in the loss is divided by, to be a likelihood ratio."""
    if problem.loss_function.is_piecewise_linear:
        density = density_weights(rows.residuals.ravel(), len(rows.q) - freedom).mean()
        return float(rows.weights.mean() / (4 * density))
    floor = 1e-14 * problem.typical_loss
    squares = max(float((rows.weights @ rows.residuals**2).sum()), floor)
    return float(squares / (freedom * rows.targets.shape[1]))


def _jump(
    problem: ERMProblem,
    function: PWAFunction,
    rows: _SortedRows,
    cut: Cut,
    noise: float,
    robust: bool,
    level: float,
) -> tuple[float, float]:
    """Hansen (2000): the ratio at the true threshold has the law (1 − exp(−x/2))²."""
    count = len(rows.q)
    below, above = (function.values(rows.X, np.full(count, k)) for k in (cut.below, cut.above))
    boxed = np.isfinite([problem.lower, problem.upper]).any()
    loss = problem.loss_function
    if loss.is_least_squares and not (boxed or problem.shared or problem.ridge):
        design = _standardised(rows.X[:, function.regress_on])
        left = _running_loss(design, rows.targets - below, rows.weights)
        right = _running_loss(design[::-1], (rows.targets - above)[::-1], rows.weights[::-1])
    else:
        left = np.cumsum(rows.weights * loss(below, rows.targets).sum(axis=1))
        right = np.cumsum((rows.weights * loss(above, rows.targets).sum(axis=1))[::-1])
    # losses[i] is that of cutting after row i.
    losses = left[:-1] + right[-2::-1]
    sizes = np.arange(1, count)
    allowed = (np.diff(rows.q) > 0) & (np.minimum(sizes, count - sizes) >= problem.min_rows)
    if not allowed.any():
        return float(rows.q[0]), float(rows.q[-1])
    if robust and loss.is_least_squares:
        noise = _noise_at(rows, cut.value, np.square(above - below).sum(axis=1)) or noise
    critical = -2 * math.log(1 - math.sqrt(level))
    accepted = np.flatnonzero(allowed & (losses <= losses[allowed].min() + critical * noise))
    return float(rows.q[accepted[0]]), float(rows.q[accepted[-1] + 1])


def _knot(
    problem: ERMProblem,
    rows: _SortedRows,
    found: list[Cut],
    place: int,
    freedom: int,
    robust: bool,
    level: float,
) -> tuple[float, float]:
    """A knot is a regular parameter, so its profile has an F law.

    A step at each other knot stands in for moving that knot.
    """
    knot, root = found[place].value, np.sqrt(rows.weights)[:, None]
    q = (rows.q - knot) / np.ptp(rows.q)
    others = [(cut.value - knot) / np.ptp(rows.q) for cut in found if cut is not found[place]]
    fixed = [rows.X[:, problem.regress_columns], *(np.maximum(q - t, 0) for t in others)]
    design = root * _standardised(np.column_stack([*fixed, *(q > t for t in others)]))
    vectors, values, _ = np.linalg.svd(design, full_matrices=False)
    basis = vectors[:, values > 1e-10 * values[0]]
    left = root * rows.targets - basis @ (basis.T @ (root * rows.targets))

    def gains(positions: Floats) -> Floats:
        """How much a hinge at each position lowers the loss, from sums over the rows above it."""
        first = np.searchsorted(q, positions, side="right")

        def above(values: Floats) -> Floats:
            sums = np.vstack([np.cumsum(values[::-1], axis=0)[::-1], np.zeros(values.shape[1])])
            return np.asarray(sums[first])

        def hinge_times(values: Floats) -> Floats:
            return above(root * q[:, None] * values) - positions[:, None] * above(root * values)

        length = (hinge_times(root * q[:, None]) - positions[:, None] * hinge_times(root))[:, 0]
        free = length - np.square(hinge_times(basis)).sum(axis=1)
        explained = np.square(hinge_times(left)).sum(axis=1)
        return np.asarray(explained / np.where(free > 1e-11 * length, free, np.inf))

    noise = _noise(problem, rows, freedom)
    if problem.loss_function.is_piecewise_linear:
        noise = noise**2 * 4 / rows.weights.mean()  # the median's variance, in a mean's terms
        left = _as_least_squares(rows, root, basis, noise)
    elif robust:
        shift = root[:, 0] * (q > 0)
        pair = np.linalg.qr(np.column_stack([basis, root[:, 0] * np.maximum(q, 0)]))[0]
        influence = np.square(shift - pair @ (pair.T @ shift))
        variance = rows.weights * np.square(rows.residuals).mean(axis=1) * len(q) / freedom
        noise = float(influence @ variance / max(influence.sum(), 1e-300)) or noise
    least = gains(np.zeros(1))[0] - f_distribution.ppf(level, 1, freedom) * noise
    low = max([q[0], *(t for t in others if t < 0)])
    high = min([q[-1], *(t for t in others if t > 0)])
    for _ in range(2):
        grid = np.union1d(np.linspace(low, high, KNOT_POSITIONS), [0.0])
        accepted = np.flatnonzero((gains(grid) >= least) | (grid == 0))
        low, high = grid[max(accepted[0] - 1, 0)], grid[min(accepted[-1] + 1, len(grid) - 1)]
    return float(knot + low * np.ptp(rows.q)), float(knot + high * np.ptp(rows.q))


def _as_least_squares(rows: _SortedRows, root: Floats, basis: Floats, noise: float) -> Floats:
    """Targets on which least squares behaves as absolute loss does: fit + sign(residual)/2f(0)."""
    signs = np.sign(rows.residuals) * math.sqrt(noise / rows.weights.mean())
    targets = root * (rows.targets - rows.residuals + signs)
    return targets - basis @ (basis.T @ targets)


def _noise_at(rows: _SortedRows, value: float, jumps: Floats) -> float:
    """The noise variance near a threshold, weighted by how much the pieces differ there."""
    distance = np.abs(rows.q - value)
    reach = np.quantile(distance, min(1.0, 1.5 * len(distance) ** -0.25))
    kernel = np.maximum(1 - (distance / (reach or 1.0)) ** 2, 0) * jumps * rows.weights
    variance = rows.weights * np.square(rows.residuals).mean(axis=1)
    return float(kernel @ variance / kernel.sum()) if kernel.any() else 0.0


def _standardised(columns: Floats) -> Floats:
    spread = columns.std(axis=0)
    return with_ones((columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1))


def _running_loss(design: Floats, targets: Floats, weights: Floats) -> Floats:
    """The least-squares loss of the first 1, 2, ... rows."""
    table = np.hstack([design, targets]) * np.sqrt(weights)[:, None]
    width, size = design.shape[1], table.shape[1]
    total, losses = np.zeros((size, size)), []
    for chunk in np.array_split(table, table.size * size // CHUNK_CELLS + 1):
        grams = total + np.cumsum(chunk[:, :, None] * chunk[:, None, :], axis=0)
        total = grams[-1]
        square, cross = grams[:, :width, :width], grams[:, :width, width:]
        floor = 1e-11 * np.trace(square, axis1=1, axis2=2)[:, None, None] * np.eye(width)
        explained = (cross * np.linalg.solve(square + floor, cross)).sum(axis=(1, 2))
        losses.append(np.trace(grams[:, width:, width:], axis1=1, axis2=2) - explained)
    return np.concatenate(losses)
