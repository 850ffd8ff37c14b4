"""A quick lower bound on small least-squares problems with constraints normal·θ ≥ floor.

Let q be the sum of squares, and v(θ) = floor − normal·θ a constraint's violation. The active
constraints enter as heavy rows, which gives the least of q + M Σ v². If each of them is violated by
the fit without it, then each still has v ≥ 0 in the fit with it. That fit therefore also minimises
the convex function q + M Σ max(v, 0)², which equals q wherever the constraints hold. So every such
set gives a lower bound, and the search for a better set may stop anywhere.

The work grows with the fifth power of the number of unknowns, and θ is only a guide. For a fit to
keep, or for many unknowns, use `constrained_fits.fit_squared`.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import helper, inner
from pwaopt.numerics.givens import RSS, merge, rotate


class _ActiveSet(NamedTuple):
    """The problem, the numbers of the active constraints, and room for their fit."""

    squares: Floats
    limits: Floats
    penalty: float
    active: Ints
    factor: Floats
    row: Floats
    theta: Floats


@helper
def active_set_bound(
    squares: Floats, limits: Floats, penalty: float, enough: float, theta: Floats
) -> float:
    """Add the most violated constraint, drop those that are not needed, and repeat.

    `squares` is the Givens factor of q, each row of `limits` is a normal followed by its floor,
    and `penalty` is M. It stops once the bound is `enough`. `theta` gets the last fit.
    """
    n = len(theta)
    active, factor, row = np.empty(2 * n + 1, np.int64), np.empty((n + 1, n + 1)), np.empty(n + 1)
    state = _ActiveSet(squares, limits, penalty, active, factor, row, theta)
    size, best = 0, -np.inf
    for _ in range(2 * len(active) + 4):
        size = _drop_unneeded(state, size)
        best = max(best, _fit(state, size))
        worst, most = -1, 1e-9
        for i in range(len(limits)):
            violation = _violation(limits, i, theta)
            for a in range(size if violation > most else 0):
                violation = 0.0 if active[a] == i else violation
            if violation > most:
                worst, most = i, violation
        if worst < 0 or best >= enough or size == len(active):
            break
        active[size], size = worst, size + 1
    return best


@inner
def _drop_unneeded(state: _ActiveSet, size: int) -> int:
    """Drop constraints until the fit without any one of them violates it. Returns the new size."""
    active, passed = state.active, 0
    while passed < size:
        tried = active[0]
        for a in range(size - 1):
            active[a] = active[a + 1]
        active[size - 1] = tried
        _fit(state, size - 1)
        is_needed = _violation(state.limits, tried, state.theta) > 0
        size, passed = (size, passed + 1) if is_needed else (size - 1, 0)
    return size


@inner
def _fit(state: _ActiveSet, size: int) -> float:
    """The least of q + M Σ v² over the first `size` active constraints."""
    factor, row, theta, n = state.factor, state.row, state.theta, len(state.theta)
    factor.fill(0.0)
    # Heavy rows go first, which keeps the rotations accurate.
    for a in range(size):
        for j in range(n + 1):
            row[j] = state.limits[state.active[a], j]
        rotate(factor, row, state.penalty, 0, True)
    merge(factor, state.squares, row)
    for j in range(n - 1, -1, -1):
        value = factor[j, n]
        for c in range(j + 1, n):
            value -= factor[j, c] * theta[c]
        theta[j] = value
    return float(factor[RSS])


@inner
def _violation(limits: Floats, i: int, theta: Floats) -> float:
    violation = limits[i, len(theta)]
    for j in range(len(theta)):
        violation -= limits[i, j] * theta[j]
    return float(violation)
