"""A dense interior-point method for small convex programs: Mehrotra's predictor and corrector.

    minimise  linear_cost·t + Σ |cost row|^power + Σ max(hinge row, 0)
    with      other rows ≤ 0  and  low ≤ t ≤ high

Constraints carry a large finite penalty, so that infeasible and flat programs take the same path
as the rest. The bound is valid whether or not the method converges: see `_assess`.

`primal` and `dual` hold the complementary pairs in four blocks. The first two are each row's
negative and positive part, against its multiplier's distance from the two ends of its range. The
last two are the distances from the box's lower and upper sides, against their prices. Squared
costs need no pairs; theirs are carried along and ignored.
"""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.numerics.cholesky import cholesky, cholesky_solve
from pwaopt.numerics.compilation import inner, kernel

COST, HINGE, LIMIT, GUARD, STRICT_GUARD = range(5)

_PENALTY = 1e9
_ITERATIONS = 80


class _Pairs(NamedTuple):
    primal: Floats
    dual: Floats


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
    count = 2 * rows + 2 * n
    pairs = _Pairs(np.empty(count), np.empty(count))
    change, target = _Pairs(np.empty(count), np.empty(count)), np.empty(count)
    value, weight, pull = np.empty(rows), np.empty(rows), np.empty(rows)
    gradient, ray, step, matrix = np.empty(n), np.empty(n), np.empty(n), np.empty((n, n))
    squared = np.empty(rows, dtype=np.bool_)
    for i in range(rows):
        squared[i], value[i] = power == 2 and kinds[i] == COST, offsets[i]
    for j in range(n):
        t[j] = (low[j] + high[j]) / 2
    _add_rows(slopes, t, value)
    size = _start(slopes, value, kinds, squared, linear_cost, pairs, y)

    bound, breach, iteration = -math.inf, math.inf, 0
    for iteration in range(_ITERATIONS):
        linear = 0.0
        for j in range(n):
            gradient[j], ray[j] = linear_cost[j], 0.0
            linear += linear_cost[j] * t[j]
        for i in range(rows):
            value[i] = offsets[i]
        _add_rows(slopes, t, value)
        cost, priced, excess, breach = _assess(value, rounding, kinds, squared, pairs.dual, y, pull)
        _add_columns(slopes, y, gradient)
        _add_columns(slopes, pull, ray)
        if excess > _drop(ray, t, low, high):
            return math.inf, breach, iteration
        cost, candidate = linear + cost, linear + priced + excess - _drop(gradient, t, low, high)
        if candidate > bound:
            bound = candidate
        gap = _complementarity(pairs, squared)
        wanted = precision if finish else max(precision, 0.05 * min(cutoff - cost, abs(cost)))
        settled = cost - bound <= wanted and breach <= (0.0 if finish else 1e-6)
        if bound >= cutoff or settled or not gap > 1e-6 * min(precision, 1e-12 * size):
            break

        _normal_matrix(slopes, squared, pairs, weight, matrix, stop)
        cholesky(matrix, stop)
        if stop[0]:
            break
        for i in range(count):
            target[i] = 0.0
        length = 1.0
        for corrector in range(2):
            _right_side(value, squared, weight, gradient, pairs, target, pull, step)
            _add_columns(slopes, pull, step)
            cholesky_solve(matrix, step)
            length = _pair_changes(slopes, squared, weight, pull, step, pairs, target, change)
            if corrector == 0:
                centre = max(1 - length, 0.02) ** 2 * gap / count
                for i in range(count):
                    target[i] = centre - length * change.primal[i] * change.dual[i]
        if not (length > 1e-10 and _drop(step, t, low, high) < math.inf):
            break
        _move(pairs.primal, length, change.primal)
        _move(pairs.dual, length, change.dual)
        _move(y, length, change.dual)
        _move(t, length, step)
    return bound, breach, iteration


@inner
def _start(
    slopes: Floats,
    value: Floats,
    kinds: Ints,
    squared: Bools,
    linear_cost: Floats,
    pairs: _Pairs,
    y: Floats,
) -> float:
    """Set pairs of about equal products. Returns how much the objective varies over the box."""
    (n, rows), (primal, dual), size = slopes.shape, pairs, 0.0
    for j in range(n):
        size += abs(linear_cost[j])
    for i in range(rows):
        if kinds[i] <= HINGE:
            norm = 0.0
            for j in range(n):
                norm += abs(slopes[j, i])
            size += norm * (2 * abs(value[i]) + norm if squared[i] else 1.0)
    size = size if size > 0 else 1.0
    mu = size / (n + 1) / 4
    for i in range(rows):
        y[i] = 0.0
        if kinds[i] > HINGE:
            primal[i] = max(-value[i], 0.0) + 0.3
            y[i] = dual[i] = mu / primal[i]
            dual[rows + i] = _PENALTY * size
            primal[rows + i] = mu / dual[rows + i]
        else:
            y[i] = 0.5 * (kinds[i] == HINGE)
            dual[i] = dual[rows + i] = 1.0 - y[i]
            primal[i], primal[rows + i] = max(-value[i], 0.0) + mu, max(value[i], 0.0) + mu
    for j in range(2 * rows, len(primal)):
        primal[j], dual[j] = 1.0, mu
    return size


@inner
def _assess(
    value: Floats,
    rounding: Floats,
    kinds: Ints,
    squared: Bools,
    dual: Floats,
    y: Floats,
    pull: Floats,
) -> tuple[float, float, float, float]:
    """The rows' penalised cost, the two parts of their Lagrangian, and their largest breach.

    For every v, v² ≥ y v − y²/4, |v| ≥ y v if |y| ≤ 1, and max(v, 0) ≥ y v if 0 ≤ y ≤ 1. On a
    constraint that holds, y v ≤ 0 if y ≥ 0. So with the multipliers y kept in those ranges, the
    Lagrangian is affine and below the objective on every feasible t, and its least value over the
    box is a lower bound.
    If the constraints' part alone is positive on the whole box, no t is feasible.

    The parts are those of the costs and of the constraints, each less its rounding. `pull` gets
    the constraints' multipliers, with zeros for the costs.
    """
    cost = priced = excess = breach = 0.0
    for i in range(len(value)):
        pull[i] = 0.0
        if squared[i]:
            y[i] = 2 * value[i]
            cost += value[i] ** 2
            priced += value[i] ** 2 - abs(y[i]) * rounding[i]
        elif kinds[i] <= HINGE:
            least = -1.0 * (kinds[i] == COST)
            y[i] = min(max(y[i], least), 1.0)
            cost += max(value[i], least * value[i])
            priced += y[i] * value[i] - abs(y[i]) * rounding[i]
        else:
            pull[i] = y[i] = dual[i]
            cost += y[i] * max(value[i], 0.0)
            breach = max(breach, value[i] - rounding[i])
            excess += y[i] * (value[i] - rounding[i])
    return cost, priced, excess, breach


@inner
def _complementarity(pairs: _Pairs, squared: Bools) -> float:
    """Σ primal · dual, which is 0 at the optimum."""
    (primal, dual), rows, total = pairs, len(squared), 0.0
    for i in range(len(primal)):
        if i >= 2 * rows or not squared[i - rows * (i >= rows)]:
            total += primal[i] * dual[i]
    return total


@inner
def _normal_matrix(
    slopes: Floats, squared: Bools, pairs: _Pairs, weight: Floats, matrix: Floats, stop: Floats
) -> None:
    """The upper triangle of slopes · diag(weight) · slopesᵀ, plus the box's barrier.

    `weight` is set to how fast each row's multiplier moves with the row's value.
    """
    (n, rows), (primal, dual) = slopes.shape, pairs
    for i in range(rows):
        spread = primal[i] / dual[i] + primal[rows + i] / dual[rows + i]
        weight[i] = 2.0 if squared[i] else 1 / spread
    for j in range(n):
        if stop[0]:
            return
        for k in range(j + 1):
            total = 0.0
            for i in range(rows):
                total += slopes[j, i] * slopes[k, i] * weight[i]
            matrix[k, j] = total
        at = 2 * rows + j
        matrix[j, j] += dual[at] / primal[at] + dual[at + n] / primal[at + n]


@inner
def _right_side(
    value: Floats,
    squared: Bools,
    weight: Floats,
    gradient: Floats,
    pairs: _Pairs,
    target: Floats,
    pull: Floats,
    side: Floats,
) -> None:
    """Newton's step to primal · dual = target has the right side `side` + slopes · `pull`."""
    (primal, dual), n, rows = pairs, len(side), len(value)
    for i in range(rows):
        miss = value[i] + target[i] / dual[i] - target[rows + i] / dual[rows + i]
        pull[i] = 0.0 if squared[i] else -weight[i] * miss
    for j in range(n):
        at = 2 * rows + j
        side[j] = target[at] / primal[at] - target[at + n] / primal[at + n] - gradient[j]


@inner
def _pair_changes(
    slopes: Floats,
    squared: Bools,
    weight: Floats,
    pull: Floats,
    step: Floats,
    pairs: _Pairs,
    target: Floats,
    change: _Pairs,
) -> float:
    """How the pairs change with a `step` in t. Returns the share of it that keeps them positive."""
    (n, rows), (primal, dual), (d_primal, d_dual) = slopes.shape, pairs, change
    for i in range(rows):
        d_dual[i] = 0.0
    _add_rows(slopes, step, d_dual)
    for i in range(rows):
        d_dual[i] = 0.0 if squared[i] else weight[i] * d_dual[i] - pull[i]
        d_dual[rows + i] = -d_dual[i]
    for i in range(2 * rows):
        d_primal[i] = (target[i] - primal[i] * d_dual[i]) / dual[i] - primal[i]
    for i in range(rows):
        if squared[i]:
            d_primal[i] = d_primal[rows + i] = 0.0
    for j in range(n):
        d_primal[2 * rows + j], d_primal[2 * rows + n + j] = step[j], -step[j]
    for i in range(2 * rows, len(primal)):
        d_dual[i] = (target[i] - dual[i] * d_primal[i]) / primal[i] - dual[i]
    fastest = 0.0
    for i in range(len(primal)):
        rate = max(-d_primal[i] / primal[i], -d_dual[i] / dual[i])
        fastest = rate if rate > fastest else fastest
    return min(1.0, 0.995 / fastest)


@inner
def _move(values: Floats, length: float, change: Floats) -> None:
    for i in range(len(values)):
        values[i] += length * change[i]


@inner
def _add_rows(slopes: Floats, t: Floats, values: Floats) -> None:
    for j in range(len(t)):
        for i in range(slopes.shape[1]):
            values[i] += slopes[j, i] * t[j]


@inner
def _add_columns(slopes: Floats, weights: Floats, sums: Floats) -> None:
    for j in range(len(sums)):
        total = 0.0
        for i in range(len(weights)):
            total += slopes[j, i] * weights[i]
        sums[j] += total


@inner
def _drop(slope: Floats, t: Floats, low: Floats, high: Floats) -> float:
    """The most that a linear function falls from t within the box."""
    total = 0.0
    for j in range(len(t)):
        total += max(slope[j] * (t[j] - low[j]), slope[j] * (t[j] - high[j]))
    return total
