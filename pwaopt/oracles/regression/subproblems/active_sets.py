"""A quick lower bound on least squares under linear constraints, for the nodes of a search.

The active constraints enter as heavy rows. If each of them is violated by the fit without it, none
holds the fit back wrongly, and the loss is that of a relaxation. So every such set gives a bound,
and the search for a better set may stop anywhere. `convex.py` gives the exact fit.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.givens import merge, rotate

# A constraint's weight, over that of all rows.
_HEAVY = 1e7
# A ridge of this share of its range turns the linear term into squares.
_SLIGHT = 1e-7


class Layout(NamedTuple):
    """The parts of `PieceSpace` that a bound needs."""

    unknown: Ints
    shift: Floats
    lower: Floats
    upper: Floats
    ridge: Floats


@kernel
def constrained_bound(
    layout: Layout,
    factors: Floats,
    linear: Floats,
    table: Floats,
    rows: Ints,
    above: Ints,
    below: Ints,
    enough: float,
    pieces: Floats,
) -> float:
    """At each of the table's `rows`, piece `above` is at least piece `below`.

    It stops once the bound is `enough`. `pieces` gets the last fit, in the layout's coordinates.
    """
    unknown, (modes, outputs, width) = layout.unknown, linear.shape
    n = 0
    for number in unknown.flat:
        n = max(n, int(number) + 1)
    # Each constraint is normal·θ ≥ floor, with the floor last.
    limits, count = np.zeros((2 * unknown.size + len(rows), n + 1)), 0
    for k in range(modes):
        for j in range(width):
            for sign, end in ((1.0, layout.lower[j]), (-1.0, layout.upper[j])):
                if abs(end) < np.inf and (k == 0 or unknown[k, j] != unknown[0, j]):
                    limits[count, unknown[k, j]], limits[count, n] = sign, sign * end
                    count += 1
    for i in range(len(rows)):
        for j in range(width):
            entry = table[rows[i], j] + layout.shift[j]
            limits[count, unknown[above[i], j]] += entry
            limits[count, unknown[below[i], j]] -= entry
        count += 1

    bound, mass = 0.0, 1.0
    for k in range(modes):
        bound, mass = bound + factors[k, width, 0], mass + factors[k, 0, 0]
    base, work = np.empty((n + 1, n + 1)), np.empty((n + 1, n + 1))
    row, theta, active = np.empty(n + 1), np.empty(n), np.empty(2 * n + 1, np.int64)
    for output in range(outputs):
        bound += _gather(layout, factors, linear, output, base, row, theta)
        # Later outputs can lower the sum, through their linear terms.
        goal = enough - bound if output == outputs - 1 else np.inf
        bound += _raise(base, limits[:count], _HEAVY * mass, goal, work, row, theta, active)
        for k in range(modes):
            for j in range(width):
                pieces[k, output, j] = theta[unknown[k, j]]
    return bound if bound < np.inf else -np.inf


@inner
def _gather(
    layout: Layout,
    factors: Floats,
    linear: Floats,
    output: int,
    base: Floats,
    row: Floats,
    slope: Floats,
) -> float:
    """Fill `base` with one output's objective as a sum of squares. Returns what that leaves out."""
    unknown, n, width = layout.unknown, len(slope), linear.shape[2]
    base.fill(0.0)
    slope.fill(0.0)
    reach = 0.0
    for k in range(len(unknown)):
        for r in range(width):
            row.fill(0.0)
            # A factor has the column of ones first, and the layout has it last.
            for c in range(r, width):
                row[unknown[k, c - 1]] = 1.0 if c == r else factors[k, r, c]
            row[n] = factors[k, r, width + output]
            if r == 0:
                row[n] += layout.shift[width + output]
                for j in range(width):
                    row[unknown[k, j]] += layout.shift[j]
            if factors[k, r, r] > 0:
                rotate(base, row, factors[k, r, r], 0 * r, r >= 0)
            if linear[k, output, r]:
                slope[unknown[k, r]] += linear[k, output, r]
                reach += abs(linear[k, output, r]) * max(-layout.lower[r], layout.upper[r])
    constant = 0.0
    for k in range(len(unknown)):
        for j in range(width):
            at, ridge = unknown[k, j], layout.ridge[j]
            if k and at == unknown[0, j]:
                continue
            if slope[at]:
                ridge += _SLIGHT * reach / max(-layout.lower[j], layout.upper[j], 1e-12) ** 2
                constant -= _SLIGHT * reach + (1 + 1e-14) * slope[at] ** 2 / (4 * ridge)
            if ridge > 0:
                row.fill(0.0)
                row[at], row[n] = 1.0, -slope[at] / (2 * ridge)
                rotate(base, row, ridge, 0 * j, j >= 0)
    return constant


@inner
def _raise(
    base: Floats,
    limits: Floats,
    heavy: float,
    enough: float,
    work: Floats,
    row: Floats,
    theta: Floats,
    active: Ints,
) -> float:
    """Add the most violated constraint, drop those that are not needed, and repeat."""
    size, best = 0 * len(active), -np.inf
    for _ in range(2 * len(active) + 4):
        size = _needed(base, limits, active, size, heavy, work, row, theta)
        best = max(best, _fit(base, limits, active, size, heavy, work, row, theta))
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
def _needed(
    base: Floats,
    limits: Floats,
    active: Ints,
    size: int,
    heavy: float,
    work: Floats,
    row: Floats,
    theta: Floats,
) -> int:
    """Drop active constraints until the fit without any one of them violates it."""
    passed = 0
    while passed < size:
        tried = active[0]
        for a in range(size - 1):
            active[a] = active[a + 1]
        active[size - 1] = tried
        _fit(base, limits, active, size - 1, heavy, work, row, theta)
        is_needed = _violation(limits, tried, theta) > 0
        size, passed = (size, passed + 1) if is_needed else (size - 1, 0)
    return size


@inner
def _fit(
    base: Floats,
    limits: Floats,
    active: Ints,
    size: int,
    heavy: float,
    work: Floats,
    row: Floats,
    theta: Floats,
) -> float:
    """Heavy rows go first, which keeps the rotations accurate."""
    n = len(theta)
    work.fill(0.0)
    for a in range(size):
        for j in range(n + 1):
            row[j] = limits[active[a], j]
        rotate(work, row, heavy, 0 * a, a >= 0)
    merge(work, base, row)
    for j in range(n - 1, -1, -1):
        value = work[j, n]
        for c in range(j + 1, n):
            value -= work[j, c] * theta[c]
        theta[j] = value
    return float(work[n, 0])


@inner
def _violation(limits: Floats, i: int, theta: Floats) -> float:
    violation = limits[i, len(theta)]
    for j in range(len(theta)):
        violation -= limits[i, j] * theta[j]
    return float(violation)
