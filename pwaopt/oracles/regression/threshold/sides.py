"""One output of one piece on the first i rows, for every i: a bound on its loss, and its fit."""

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import inner, kernel

_MOST_PIVOTS = 6
# A sum of n terms is trusted to this share of their sizes, times √n.
_ROUNDING = 2e-15


def sign_fits(
    targets: Floats, weights: Floats, prices: Floats, first: float
) -> tuple[Floats, Floats]:
    """Under 0-1 loss, predicting s costs Σ w/2 + s·(first + Σ price − Σ w·y/2)."""
    halves = weights / 2
    slopes = np.append(first, prices - halves * targets).cumsum()
    return np.append(0, halves).cumsum() - abs(slopes), np.where(slopes > 0, -1.0, 1.0)[:, None]


@kernel
def square_fits(
    rows: Floats, targets: Floats, weights: Floats, prices: Floats, first: Floats, box: Floats
) -> tuple[Floats, Floats]:
    """Minimise q(θ) = Σ w (y − x·θ)² + (first + Σ price)·θ over the box.

    q is convex, so q(θ) + min ∇q(θ)·(θ′ − θ) over θ′ in the box is a bound at any θ, and is the
    minimum at the best θ. That one is followed from row to row by an active-set method, whose
    failure could only weaken the bound.
    """
    count, width = rows.shape
    gram, factor = np.zeros((width, width)), np.zeros((width, width))
    moment, theta, step = np.zeros(width), np.zeros(width), np.zeros(width)
    gradient, bounds = np.zeros(width), np.zeros(count + 1)
    squares, fits = 0.0, np.zeros((count + 1, width))
    for j in range(width):
        moment[j], theta[j] = -first[j] / 2, box[0, j]
    for i in range(count + 1):
        if i:
            weight, y = weights[i - 1], targets[i - 1]
            squares += weight * y * y
            for j in range(width):
                moment[j] += weight * y * rows[i - 1, j] - prices[i - 1, j] / 2
                for k in range(width):
                    gram[j, k] += weight * rows[i - 1, j] * rows[i - 1, k]
        for _ in range(_MOST_PIVOTS):
            value, size, slack = squares, squares, 0.0
            for j in range(width):
                product, reach = 0.0, abs(moment[j])
                for k in range(width):
                    product += gram[j, k] * theta[k]
                    reach += abs(gram[j, k] * theta[k])
                gradient[j] = product - moment[j]
                value += theta[j] * (gradient[j] - moment[j])
                slack += 2 * gradient[j] * (theta[j] - box[int(gradient[j] < 0), j])
                size += 2 * reach * (abs(theta[j]) + box[1, j] - box[0, j])
            rounding = _ROUNDING * size * np.sqrt(i + 1.0)
            bounds[i] = value - slack - rounding
            if slack <= rounding:
                break
            _newton_step(gram, gradient, theta, box, factor, step)
        for j in range(width):
            fits[i, j] = theta[j]
    return bounds, fits


@inner
def _newton_step(
    gram: Floats, gradient: Floats, theta: Floats, box: Floats, factor: Floats, step: Floats
) -> None:
    """Move the coordinates that the box does not hold towards their best, as far as it allows."""
    width = len(theta)
    for j in range(width):
        is_held = theta[j] == box[int(gradient[j] < 0), j]
        for k in range(width):
            factor[j, k] = gram[j, k]
        # A huge diagonal holds a coordinate, and a tiny one sends a flat direction to the box.
        factor[j, j] += 1e100 if is_held else 1e-13 * gram[j, j] + 1e-100
        step[j] = -gradient[j]
    for j in range(width):
        for k in range(j + 1, width):
            ratio = factor[k, j] / factor[j, j]
            step[k] -= ratio * step[j]
            for l in range(j + 1, width):
                factor[k, l] -= ratio * factor[j, l]
    share = 1.0
    for j in range(width - 1, -1, -1):
        for k in range(j + 1, width):
            step[j] -= factor[j, k] * step[k]
        step[j] /= factor[j, j]
        room = box[int(step[j] > 0), j] - theta[j]
        if room != 0 and abs(step[j]) * share > abs(room):
            share = room / step[j]
    for j in range(width):
        # The overshoot puts the coordinate that limits the step exactly on its bound.
        moved = theta[j] + share * (1 + 1e-14) * step[j]
        if moved == moved:
            theta[j] = min(max(moved, box[0, j]), box[1, j])
