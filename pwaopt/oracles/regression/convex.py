"""Convex fits inside a box, each with a lower bound that does not rest on convergence."""

from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.core.design import RESOLUTION
from pwaopt.oracles.regression.deviations import least_deviations


class Fitting(NamedTuple):
    """Minimise Σ weights·loss(targets − rows θ) + linear·θ, with lower ≤ θ ≤ upper."""

    rows: Floats
    targets: Floats
    weights: Floats
    linear: Floats
    lower: Floats
    upper: Floats

    def contains(self, theta: Floats) -> bool:
        return bool(((self.lower <= theta) & (theta <= self.upper)).all())


def shortest_solution(rows: Floats, targets: Floats, scale: float) -> Floats:
    """Least squares that ignores directions in which the rows are only rounding at `scale`."""
    left, lengths, right = np.linalg.svd(rows, full_matrices=False)
    kept = lengths > RESOLUTION * max(scale, 1e-3 * lengths.max(initial=0))
    return np.asarray((right[kept].T / lengths[kept]) @ (left[:, kept].T @ targets))


def fit_squared(fitting: Fitting) -> tuple[float, Floats]:
    root = np.sqrt(fitting.weights)
    lengths = np.linalg.norm(fitting.rows * root[:, None], axis=0)
    lengths[lengths <= RESOLUTION] = 1.0
    rows, targets = fitting.rows * root[:, None] / lengths, fitting.targets * root
    linear, lower, upper = (
        fitting.linear / lengths,
        fitting.lower * lengths,
        fitting.upper * lengths,
    )
    floor = -np.inf
    if not linear.any():
        theta = shortest_solution(rows, targets, 0.1)
        floor = float(np.square(targets - rows @ theta).sum())
        if fitting.contains(theta / lengths):
            return floor, theta / lengths

    theta = _bounded_squares(rows, targets, linear, lower, upper)
    residuals = rows @ theta - targets
    slope = 2 * residuals @ rows + linear
    slope[abs(slope) <= 10 * RESOLUTION * (np.linalg.norm(targets) + np.linalg.norm(theta))] = 0
    # A convex function lies above its tangent plane, whose least value is at a corner.
    corner = np.where(slope > 0, lower, np.where(slope < 0, upper, theta))
    bound = residuals @ residuals + linear @ theta + slope @ (corner - theta)
    return max(floor, float(bound)), theta / lengths


def fit_absolute(fitting: Fitting) -> tuple[float, Floats]:
    rows, targets, weights, linear, lower, upper = fitting
    if not linear.any():
        theta = np.zeros(len(linear))
        bound = least_deviations(np.ascontiguousarray(rows), targets.copy(), weights, linear, theta)
        if fitting.contains(theta):
            return max(bound, 0.0), theta

    # Each side of the box is a penalty, M·(|θ − end| ∓ (θ − end)), too steep to be worth paying.
    steep = weights @ abs(rows) + abs(linear) + 1
    ends = np.concatenate([lower, upper])
    sides = np.flatnonzero(np.isfinite(ends))
    normals = np.vstack([np.eye(len(linear))] * 2)[sides]
    slopes = np.concatenate([-steep, steep])[sides]
    theta = np.zeros(len(linear)).clip(lower, upper)
    bound = least_deviations(
        np.vstack([rows, normals]),
        np.append(targets, ends[sides]),
        np.append(weights, abs(slopes)),
        linear + slopes @ normals,
        theta,
    )
    rounding = 1e-15 * abs(slopes) @ abs(ends[sides])
    return float(bound - slopes @ ends[sides] - rounding), theta.clip(lower, upper)


def _bounded_squares(
    rows: Floats, targets: Floats, linear: Floats, lower: Floats, upper: Floats
) -> Floats:
    from scipy.optimize import lsq_linear

    if linear.any():
        # A ridge far too small to matter turns the linear term into squares.
        size = np.maximum(np.maximum(-lower, upper), RESOLUTION)
        root = np.sqrt(1e-8 * (abs(linear) @ size)) / size
        rows, targets = np.vstack([rows, np.diag(root)]), np.append(targets, -linear / (2 * root))
    free = lower < upper
    theta = np.where(free, 0.0, lower)
    if free.any():
        rest, box = targets - rows @ theta, (lower[free], upper[free])
        steps = 20 * len(theta)
        theta[free] = lsq_linear(rows[:, free], rest, box, "bvls", tol=1e-16, max_iter=steps).x
    return theta.clip(lower, upper)
