"""A quick lower bound on the squared loss of constrained pieces, for the nodes of a search."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.active_set import active_set_bound
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.givens import RSS, WEIGHT, rotate

# A constraint's weight, over that of all rows.
HEAVY = 1e7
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
    """A lower bound on Σ squared loss + ridge·θ² + linear·θ, given each mode's Givens factor.

    The coefficients obey the layout's limits, and at each of the table's `rows`, piece `above` is
    at least piece `below`. Outputs do not interact, so the bound is the sum of an
    `active_set_bound` for each. It stops once the bound is `enough`. `pieces` gets the last fit, in
    the layout's coordinates.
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
        bound, mass = bound + factors[k][RSS], mass + factors[k][WEIGHT]
    squares, row, theta = np.empty((n + 1, n + 1)), np.empty(n + 1), np.empty(n)
    for output in range(outputs):
        bound += as_squares(layout, factors, linear, output, squares, row, theta)
        # Later outputs can lower the sum, through their linear terms.
        goal = enough - bound if output == outputs - 1 else np.inf
        bound += active_set_bound(squares, limits[:count], HEAVY * mass, goal, theta)
        for k in range(modes):
            for j in range(width):
                pieces[k, output, j] = theta[unknown[k, j]]
    return bound if bound < np.inf else -np.inf


@inner
def as_squares(
    layout: Layout,
    factors: Floats,
    linear: Floats,
    output: int,
    squares: Floats,
    row: Floats,
    slope: Floats,
) -> float:
    """Fill `squares` with one output's objective as a sum of squares. Returns what that leaves out.

    With a ridge ρ, a linear term completes the square: ρθ² + cθ = ρ(θ + c/2ρ)² − c²/4ρ. So a slight
    ridge is added, and the most that it can cost within the limits is taken off, which keeps the
    bound valid. `row` and `slope` are scratch space.
    """
    unknown, n, width = layout.unknown, len(slope), linear.shape[2]
    squares.fill(0.0)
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
                rotate(squares, row, factors[k, r, r], 0, True)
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
                rotate(squares, row, ridge, 0, True)
    return constant
