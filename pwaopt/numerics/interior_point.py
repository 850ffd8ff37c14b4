"""A dense interior-point method for the small convex programs that fixed modes leave.

    minimise  linear_cost·t + Σ |cost row|^power   with  other rows ≤ 0  and  low ≤ t ≤ high

The bound is the Lagrangian of the current multipliers, minimised over the box, less its rounding.
It is valid whether or not the method converges. Constraints carry a large finite penalty, so that
infeasible and flat programs take the same path as the rest.
"""

import math

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import helper, kernel

COST, LIMIT, GUARD, STRICT_GUARD = range(4)

_PENALTY = 1e9
_ITERATIONS = 80


@helper
def _factor(matrix: Floats, stop: Floats) -> None:
    """Cholesky, in place. A pivot lost to rounding freezes its direction."""
    for i in range(len(matrix)):
        if stop[0]:
            return
        for j in range(i + 1):
            entry = matrix[i, j]
            for k in range(j):
                entry -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = entry / matrix[j, j]
            else:
                matrix[i, i] = math.sqrt(entry) if entry > 1e-15 * matrix[i, i] else 1e150


@helper
def _substitute(factor: Floats, x: Floats) -> None:
    for i in range(len(x)):
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] /= factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * x[i]


@helper
def _add_rows(slopes: Floats, t: Floats, values: Floats) -> None:
    for j in range(len(t)):
        for i in range(len(values)):
            values[i] += slopes[j, i] * t[j]


@helper
def _add_columns(slopes: Floats, weights: Floats, sums: Floats) -> None:
    for j in range(len(sums)):
        total = 0.0
        for i in range(len(weights)):
            total += slopes[j, i] * weights[i]
        sums[j] += total


@helper
def _add_gram(slopes: Floats, weights: Floats, gram: Floats, stop: Floats) -> None:
    for j in range(len(gram)):
        if stop[0]:
            return
        for k in range(j + 1):
            total = 0.0
            for i in range(len(weights)):
                total += slopes[j, i] * slopes[k, i] * weights[i]
            gram[j, k] += total


@helper
def _drop(slope: Floats, t: Floats, low: Floats, high: Floats) -> float:
    """The most that a linear function falls from t within the box."""
    total = 0.0
    for j in range(len(t)):
        total += max(slope[j] * (t[j] - low[j]), slope[j] * (t[j] - high[j]))
    return total


@kernel
def minimise(
    slopes: Floats,
    offsets: Floats,
    rounding: Floats,
    kinds: Ints,
    power: int,
    linear_cost: Floats,
    low: Floats,
    high: Floats,
    cutoff: float,
    precision: float,
    finish: bool,
    t: Floats,
    y: Floats,
    stop: Floats,
) -> tuple[float, float, int]:
    """Return a bound, the breach of the constraints at t, and the iterations taken.

    Row i is slopes[:, i]·t + offsets[i]; the box is 2 wide and constraints have slopes of unit
    1-norm. The point and the multipliers are left in t and y. Unless told to `finish`, it stops
    once it is clear on which side of `cutoff` the optimum lies.
    """
    n, rows = slopes.shape
    pairs = 2 * rows + 2 * n
    # Complementary pairs: each row's negative and positive part against its multiplier's distance
    # from the two ends of its range, then the distances from the box's sides against their prices.
    primal, dual, goal = np.empty(pairs), np.empty(pairs), np.empty(pairs)
    d_primal, d_dual = np.zeros(pairs), np.zeros(pairs)
    value, weight, pull, moved = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows)
    gradient, ray, step, matrix = np.empty(n), np.empty(n), np.empty(n), np.empty((n, n))
    size = 0.0
    for j in range(n):
        t[j] = (low[j] + high[j]) / 2
        size += abs(linear_cost[j])
    for i in range(rows):
        value[i], weight[i] = offsets[i], 0.0
    _add_rows(slopes, t, value)
    for i in range(rows):
        if kinds[i] == COST:
            for j in range(n):
                weight[i] += abs(slopes[j, i])
            size += weight[i] * (2 * abs(value[i]) + weight[i] if power == 2 else 1.0)
    size = size if size > 0 else 1.0
    mu = size / (n + 1) / 4
    for i in range(rows):
        y[i] = 0.0
        if kinds[i] != COST:
            primal[i] = max(-value[i], 0.0) + 0.3
            y[i] = dual[i] = mu / primal[i]
            dual[rows + i] = _PENALTY * size
            primal[rows + i] = mu / dual[rows + i]
        else:
            dual[i] = dual[rows + i] = 1.0
            primal[i], primal[rows + i] = max(-value[i], 0.0) + mu, max(value[i], 0.0) + mu
    for j in range(2 * rows, pairs):
        primal[j], dual[j] = 1.0, mu
    # Squares have no pairs of their own; theirs are carried along, and ignored.
    smooth = np.empty(rows, dtype=np.bool_)
    for i in range(rows):
        smooth[i] = power == 2 and kinds[i] == COST

    bound, breach, iteration = -math.inf, math.inf, 0
    for iteration in range(_ITERATIONS):
        cost = lagrangian = certificate = error = breach = 0.0
        for j in range(n):
            gradient[j], ray[j] = linear_cost[j], 0.0
            cost += linear_cost[j] * t[j]
        lagrangian = cost
        for i in range(rows):
            value[i] = offsets[i]
        _add_rows(slopes, t, value)
        for i in range(rows):
            pull[i] = 0.0
            if smooth[i]:
                y[i] = 2 * value[i]
                cost += value[i] ** 2
                lagrangian += value[i] ** 2
            elif kinds[i] == COST:
                y[i] = min(max(y[i], -1.0), 1.0)
                cost += abs(value[i])
                lagrangian += y[i] * value[i]
            else:
                pull[i] = y[i] = dual[i]
                cost += y[i] * max(value[i], 0.0)
                breach = max(breach, value[i] - rounding[i])
                certificate += y[i] * (value[i] - rounding[i])
            error += abs(y[i]) * rounding[i] if kinds[i] == COST else 0.0
        _add_columns(slopes, y, gradient)
        _add_columns(slopes, pull, ray)
        if certificate > _drop(ray, t, low, high):
            return math.inf, breach, iteration
        candidate = lagrangian + certificate - error - _drop(gradient, t, low, high)
        if candidate > bound:
            bound = candidate
        mu = 0.0
        for i in range(pairs):
            if i >= 2 * rows or not smooth[i - rows * (i >= rows)]:
                mu += primal[i] * dual[i]
        wanted = precision if finish else max(precision, 0.05 * min(cutoff - cost, abs(cost)))
        settled = cost - bound <= wanted and breach <= (0.0 if finish else 1e-6)
        if bound >= cutoff or settled or not mu > 1e-6 * min(precision, 1e-12 * size):
            break

        for i in range(rows):
            spread = primal[i] / dual[i] + primal[rows + i] / dual[rows + i]
            moved[i] = 2.0 if smooth[i] else 1 / spread
        for j in range(n):
            for k in range(j):
                matrix[j, k] = 0.0
            at = 2 * rows + j
            matrix[j, j] = dual[at] / primal[at] + dual[at + n] / primal[at + n]
        _add_gram(slopes, moved, matrix, stop)
        _factor(matrix, stop)
        if stop[0]:
            break
        for i in range(pairs):
            goal[i] = 0.0
        length = 1.0
        for corrector in range(2):
            for i in range(rows):
                miss = value[i] + goal[i] / dual[i] - goal[rows + i] / dual[rows + i]
                pull[i] = 0.0 if smooth[i] else -moved[i] * miss
                d_dual[i] = 0.0
            for j in range(n):
                at = 2 * rows + j
                step[j] = goal[at] / primal[at] - goal[at + n] / primal[at + n] - gradient[j]
            _add_columns(slopes, pull, step)
            _substitute(matrix, step)
            _add_rows(slopes, step, d_dual[:rows])
            for i in range(rows):
                d_dual[i] = 0.0 if smooth[i] else moved[i] * d_dual[i] - pull[i]
                d_dual[rows + i] = -d_dual[i]
            for i in range(2 * rows):
                d_primal[i] = (goal[i] - primal[i] * d_dual[i]) / dual[i] - primal[i]
            for i in range(rows):
                if smooth[i]:
                    d_primal[i] = d_primal[rows + i] = 0.0
            for j in range(n):
                d_primal[2 * rows + j], d_primal[2 * rows + n + j] = step[j], -step[j]
            for i in range(2 * rows, pairs):
                d_dual[i] = (goal[i] - dual[i] * d_primal[i]) / primal[i] - dual[i]
            fastest = 0.0
            for i in range(pairs):
                rate = max(-d_primal[i] / primal[i], -d_dual[i] / dual[i])
                fastest = rate if rate > fastest else fastest
            length = min(1.0, 0.995 / fastest)
            if corrector == 0:
                centre = max(1 - length, 0.02) ** 2 * mu / pairs
                for i in range(pairs):
                    goal[i] = centre - length * d_primal[i] * d_dual[i]
        if not (length > 1e-10 and _drop(step, t, low, high) < math.inf):
            break
        for i in range(pairs):
            primal[i] += length * d_primal[i]
            dual[i] += length * d_dual[i]
        for i in range(rows):
            y[i] += length * d_dual[i]
        for j in range(n):
            t[j] += length * step[j]
    return bound, breach, iteration
