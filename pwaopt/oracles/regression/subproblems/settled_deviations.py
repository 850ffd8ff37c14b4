"""The absolute loss of the rows that a search has settled.

From one node to the next a fit moves little, so most rows stay on their side of it. Taking them as
a linear term, since |r| ≥ ±r, gives a bound from a narrow band of rows (Portnoy and Koenker 1997).
"""

import numpy as np

from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import helper, kernel
from pwaopt.numerics.least_deviations import least_deviations

# The first band, as a share of the mean deviation, and the rows from which a band pays.
_BAND, _MANY = 0.15, 600


def settled_bound(
    design: Design, owners: Ints, states: Ints, modes_of: Ints, pieces: Floats
) -> float:
    """A lower bound on the settled rows' piecewise-linear loss, with free pieces."""
    return settled_deviations(design.table, design.weights, owners, states, modes_of, pieces)


@kernel
def settled_deviations(
    table: Floats, weights: Floats, owners: Ints, states: Ints, modes_of: Ints, pieces: Floats
) -> float:
    """A lower bound. Row i belongs to group `owners[i]`, whose possible modes are as in `Choices`.

    `pieces` carries each fit from one call to the next.
    """
    members, bound = np.empty(len(table), np.int64), 0.0
    for k in range(len(pieces)):
        count = 0
        for i in range(len(table)):
            state = states[owners[i]]
            members[count] = i
            count += (modes_of[state] if len(modes_of) else state) == 1 << k
        for output in range(pieces.shape[1]):
            bound += _by_bands(table, weights, members[:count], output, pieces[k, output])
    return bound


@helper
def _by_bands(table: Floats, weights: Floats, members: Ints, output: int, theta: Floats) -> float:
    """Widen the band until its bound meets the loss. The last one holds all rows."""
    count, width = len(members), len(theta)
    rows, targets, own = np.empty((count, width)), np.empty(count), np.empty(count)
    residuals, linear, trial = np.empty(count), np.empty(width), np.empty(width)
    for j in range(width):
        theta[j] = theta[j] if abs(theta[j]) < 100 else 0.0
    share, bound = _BAND if count > _MANY else np.inf, 0.0
    while True:
        loss = total = 0.0
        for place in range(count):
            i = members[place]
            residual = table[i, width + output]
            for j in range(width):
                residual -= table[i, j] * theta[j]
            residuals[place] = residual
            loss, total = loss + weights[i] * abs(residual), total + abs(residual)
        if bound >= (1 - 1e-7) * loss:
            return bound
        reach, near, constant = share * total / count, 0, 0.0
        linear.fill(0.0)
        for place in range(count):
            i = members[place]
            if abs(residuals[place]) > reach:
                pull = weights[i] if residuals[place] > 0 else -weights[i]
                constant += pull * table[i, width + output]
                for j in range(width):
                    linear[j] -= pull * table[i, j]
            else:
                for j in range(width):
                    rows[near, j] = table[i, j]
                targets[near], own[near], near = table[i, width + output], weights[i], near + 1
        for j in range(width):
            trial[j] = theta[j]
        found = least_deviations(rows[:near], targets, own, linear, trial)
        bound = max(bound, constant + found)
        for j in range(width if found > -np.inf else 0):
            theta[j] = trial[j]
        if near == count:
            return bound
        share = 4 * share if share < 1 else np.inf
