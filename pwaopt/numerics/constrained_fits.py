"""Least squares and least absolute deviations under linear constraints.

A constraint enters only once it is violated, and then as a steep penalty. The penalty is zero
wherever the constraint holds, so the penalised optimum is a lower bound. It needs no full rank.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats
from pwaopt.numerics.deadline import until_deadline
from pwaopt.numerics.least_deviations import least_deviations

_STEEP = 1e5
_MOST_SLACK = 1e9
_ROUNDS = 60


class Fitting(NamedTuple):
    """Minimise Σ weights·loss(targets − rows θ) + ridge·θ² + linear·θ, with normals θ ≥ floors.

    Under squared loss a linear term needs θ bounded: `sizes` is the largest |θ| that the
    constraints allow.
    """

    rows: Floats
    targets: Floats
    weights: Floats
    ridge: Floats
    linear: Floats
    normals: Floats
    floors: Floats
    sizes: Floats


def shortest_solution(rows: Floats, targets: Floats, scale: float) -> Floats:
    """Least squares that ignores directions in which the rows are only rounding at `scale`."""
    left, lengths, right = _truncated_svd(rows, scale)
    return np.asarray((right.T / lengths) @ (left.T @ targets))


def fit_squared(fitting: Fitting) -> tuple[float, Floats]:
    """For loss(r) = r²: a lower bound that is the minimum up to rounding, and its θ."""
    return _generate_constraints(_penalised_squares, fitting)


def fit_absolute(fitting: Fitting) -> tuple[float, Floats]:
    """For loss(r) = |r|: a lower bound that is the minimum up to rounding, and its θ."""
    return _generate_constraints(
        _deviations_with_ridge if fitting.ridge.any() else _penalised_deviations, fitting
    )


def _generate_constraints(
    solve: Callable[[Fitting], tuple[float, Floats]], fitting: Fitting
) -> tuple[float, Floats]:
    """Solve with some of the constraints, add the most violated of the others, and repeat."""
    normals, floors = fitting.normals, fitting.floors
    active = np.full(len(floors), fitting.linear.any())
    for _ in until_deadline(range(_ROUNDS)):
        bound, theta = solve(fitting._replace(normals=normals[active], floors=floors[active]))
        breaches = np.where(active, 0.0, floors - normals @ theta)
        worst = np.argsort(-breaches)[: 2 * len(theta)]
        if not len(worst := worst[breaches[worst] > 1e-14]):
            break
        active[worst] = True
    return bound, theta


def _penalised_squares(fitting: Fitting) -> tuple[float, Floats]:
    """The penalty is M²·(normal·θ − floor − s)², with a slack s ≥ 0 for each constraint.

    Given the slacks, θ has a closed form. What is left is non-negative least squares in s.
    """
    root, linear = np.sqrt(fitting.weights), fitting.linear
    ridge, aims, allowance = fitting.ridge, np.zeros(len(linear)), 0.0
    if linear.any():
        # A ridge far too small to matter turns the linear term into squares.
        slight = 1e-8 * float(abs(linear) @ fitting.sizes)
        ridge = ridge + slight / np.maximum(fitting.sizes, RESOLUTION) ** 2
        aims, allowance = -linear / (2 * np.sqrt(ridge)), slight * len(linear)
    rows = np.vstack([fitting.rows * root[:, None], np.diag(np.sqrt(ridge))])
    lengths = np.linalg.norm(rows, axis=0)
    lengths[lengths <= RESOLUTION] = 1.0
    if linear.any():
        lengths = np.maximum(lengths, 1e4 * np.sqrt(ridge - fitting.ridge))
    normals = fitting.normals / lengths
    steep = _STEEP / np.linalg.norm(normals, axis=1).clip(RESOLUTION)
    if linear.any():
        # The whole box is in from the start. A far side's huge slack would round the fit away.
        steep = np.minimum(steep, _MOST_SLACK / (-fitting.floors).clip(1e-200))
    rows = np.vstack([rows / lengths, steep[:, None] * normals])
    targets = np.concatenate([fitting.targets * root, aims, steep * fitting.floors])
    left, singular, right = _truncated_svd(rows, 0.1)
    first = len(targets) - len(steep)
    if len(steep):
        from scipy.optimize import nnls

        leftover = np.eye(len(targets))[:, first:] - left @ left[first:].T
        rest = left @ (left.T @ targets) - targets
        # A slack that θ can follow for free has a column of pure rounding. A trace of cost
        # keeps it from growing without limit.
        trace = 1e-13 * np.eye(len(steep))
        system = np.vstack([leftover, trace]), np.append(rest, np.zeros(len(steep)))
        targets[first:] += nnls(*system, maxiter=50 * len(steep))[0]
    theta = (right.T / singular) @ (left.T @ targets)
    misses = rows @ theta - targets
    theta /= lengths
    squares = np.square(misses[: len(root)]).sum() + np.square(misses[first:]).sum()
    # Rounding in the largest target moves θ off the optimum, which only raises the squares.
    allowance += min(squares, (4e-15 * abs(targets).max()) ** 2)
    return float(squares + ridge @ theta**2 + linear @ theta - allowance), theta


def _penalised_deviations(fitting: Fitting) -> tuple[float, Floats]:
    """With s = normal·θ − floor, the penalty is M·(|s| − s): one more row, and a linear term."""
    rows, targets, weights, _, linear, normals, floors, _ = fitting
    mass = weights @ abs(rows) + abs(linear) + 1
    is_bound = np.count_nonzero(normals, axis=1) == 1
    lengths = np.linalg.norm(normals / mass, axis=1).clip(1e-300)
    # A bound's multiplier cannot exceed its column's mass, but another constraint's can.
    steep = np.where(is_bound, 1.0, 100.0) / lengths
    theta = np.zeros(len(linear))
    bound = least_deviations(
        np.vstack([rows, normals]),
        np.append(targets, floors),
        np.append(weights, steep),
        linear - steep @ normals,
        theta,
    )
    bound += steep @ floors - 1e-15 * steep @ (abs(floors) + abs(normals) @ abs(theta))
    return float(bound if linear.any() else max(bound, 0.0)), theta


def _deviations_with_ridge(fitting: Fitting) -> tuple[float, Floats]:
    """Replace each θ² by the highest of some tangents, and add tangents until they are tight.

    Tangents lie below θ², so every round gives a lower bound. Their maximum is a linear term plus a
    sum of absolute values, which become rows.
    """
    size = len(fitting.linear)
    # Tangents this far out keep every program bounded.
    worst = fitting.weights @ abs(fitting.targets) + 1
    far = np.sqrt(np.divide(worst, fitting.ridge, out=np.zeros(size), where=fitting.ridge > 0))
    points = np.array([-far, 0 * far, far])
    for _ in until_deadline(range(_ROUNDS)):
        low, high = points[0], points[-1]
        kinks, bends = (points[1:] + points[:-1]) / 2, fitting.ridge * np.diff(points, axis=0)
        lines = fitting._replace(
            rows=np.vstack([fitting.rows, np.tile(np.eye(size), (len(kinks), 1))]),
            targets=np.append(fitting.targets, kinks),
            weights=np.append(fitting.weights, bends),
            linear=fitting.linear + fitting.ridge * (low + high),
        )
        bound, theta = _penalised_deviations(lines)
        bound -= fitting.ridge @ (low**2 + high**2) / 2
        shortfall = fitting.ridge @ np.square(theta - points).min(axis=0)
        if shortfall <= 1e-10 * abs(bound):
            break
        points = np.sort(np.vstack([points, theta]), axis=0)
    return float(bound), theta


def _truncated_svd(rows: Floats, scale: float) -> tuple[Floats, Floats, Floats]:
    left, lengths, right = np.linalg.svd(rows, full_matrices=False)
    kept = lengths > RESOLUTION * max(scale, 1e-3 * lengths.max(initial=0))
    return left[:, kept], lengths[kept], right[kept]
