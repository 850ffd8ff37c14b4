"""A compiled lower bound on the squared loss of all fits in a box of knot positions."""

import numpy as np

from pwaopt.numerics.active_set import active_set_bound
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import kernel
from pwaopt.numerics.givens import RSS, WEIGHT, gather, merge, rotate
from pwaopt.oracles.regression.subproblems.active_sets import HEAVY, Layout, as_squares


@kernel
def bound_stretches(
    layout: Layout,
    tree: Floats,
    stretches: Ints,
    equal: Floats,
    at_least: Floats,
    enough: float,
    bounds: Floats,
) -> None:
    """For each box b, bound the loss of the rows whose mode is known, under its constraints.

    Piece k holds the tree's leaves from stretches[b, k, 0] up to stretches[b, k, 1]. Leaving out
    the other rows can only lower the loss. An equality enters as a heavy row, which costs nothing
    where it holds, so the bound stays valid. Work on a box stops once its bound is `enough`.
    """
    modes, n = stretches.shape[1], equal.shape[2] - 1
    factors = np.empty((modes, tree.shape[1], tree.shape[2]))
    linear = np.zeros((modes, 1, tree.shape[1] - 1))
    squares, pinned = np.empty((n + 1, n + 1)), np.empty((n + 1, n + 1))
    table_row, row, theta = np.empty(tree.shape[2]), np.empty(n + 1), np.empty(n)
    heavy = HEAVY * (1 + tree[1][WEIGHT])
    for box in range(len(stretches)):
        factors.fill(0.0)
        bound = 0.0
        for k in range(modes):
            gather(tree, stretches[box, k, 0], stretches[box, k, 1], factors[k], table_row)
            bound += factors[k][RSS]
        if bound < enough:
            as_squares(layout, factors, linear, 0, squares, row, theta)
            pinned.fill(0.0)
            for i in range(equal.shape[1]):
                for j in range(n + 1):
                    row[j] = equal[box, i, j]
                rotate(pinned, row, heavy, 0, True)
            merge(pinned, squares, row)
            extra = active_set_bound(pinned, at_least[box], heavy, enough - bound, theta)
            bound += extra if 0 < extra < np.inf else 0.0
        bounds[box] = bound
