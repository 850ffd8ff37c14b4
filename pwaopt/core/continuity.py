"""How the pieces of a function with affine argmax regions meet."""

from itertools import pairwise

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import matches
from pwaopt.numerics.arrays import Floats


def bend_of(shape: bool | str) -> int:
    """1 for convex, -1 for concave, and 0 where joins may bend either way."""
    return {"convex": 1, "concave": -1}.get(str(shape), 0)


def envelope(weights: Floats) -> tuple[list[int], Floats]:
    """On one column: the modes that win somewhere, from left to right, and where each hands on."""
    slopes, heights = weights.T
    order = [int(np.lexsort((-heights, slopes))[0])]
    knots = []
    while len(steeper := np.flatnonzero(slopes > slopes[order[-1]])):
        crossings = (heights[order[-1]] - heights[steeper]) / (slopes[steeper] - slopes[order[-1]])
        first = np.lexsort((-slopes[steeper], crossings))[0]
        order.append(int(steeper[first]))
        knots.append(crossings[first])
    return order, np.array(knots)


def is_continuous(function: PWAFunction, rows: Floats, shape: bool | str, slack: float) -> bool:
    """Whether neighbouring pieces agree along their boundary, and bend as `shape` says.

    Pieces k and l agree there exactly when their difference is a multiple of the difference of
    their scores. The multiple is positive at a convex join. Differences are measured on `rows`.
    """
    if function.n_modes == 1:
        return True
    rows = _outermost(rows)
    scores = function.partition.scores(rows)
    values = function.pieces[:, 0] @ with_ones(rows[:, function.regress_on] - function.origin).T
    bend = bend_of(shape)
    pairs = matches(function.n_modes)
    if is_line := len(function.partition.columns) == 1:
        pairs = list(pairwise(envelope(function.partition.weights)[0]))
    for k, l in pairs:
        lead, difference = scores[:, k] - scores[:, l], values[k] - values[l]
        multiple = np.linalg.lstsq(lead[:, None], difference)[0]
        if bend:
            multiple = bend * np.maximum(bend * multiple, 0)
        apart = abs(difference - lead * multiple).max()
        # A steep piece magnifies rounding, but must not hide a jump.
        rounding = min(1e-12 * abs(difference).max(), 1e3 * slack)
        if apart > slack + rounding and (is_line or _are_neighbours(function, rows, k, l)):
            return False
    return True


def _outermost(rows: Floats) -> Floats:
    """A sample with each column's extremes: enough to tell affine maps apart."""
    if (step := len(rows) // 5000) < 2:
        return rows
    return np.vstack([rows[::step], rows[rows.argmin(axis=0)], rows[rows.argmax(axis=0)]])


def _are_neighbours(function: PWAFunction, rows: Floats, k: int, l: int) -> bool:
    """Whether regions k and l share a face: a point where they tie and beat all others."""
    from scipy.optimize import linprog

    partition = function.partition
    weights = partition.weights * with_ones(np.ptp(rows[:, partition.columns], axis=0))
    weights = (weights - weights[k]) / (abs(weights - weights[k]).max() or 1.0)
    others = np.delete(weights, [k, l], axis=0)
    width = weights.shape[1] - 1
    best = linprog(
        c=[0] * width + [-1],
        A_ub=with_ones(others[:, :-1]),
        b_ub=-others[:, -1],
        A_eq=[[*weights[l, :-1], 0]],
        b_eq=[-weights[l, -1]],
        bounds=[(None, None)] * width + [(None, 1)],
    )
    return best.fun is not None and best.fun < -1e-9
