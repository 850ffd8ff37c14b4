"""Compiled sweeps along a column, which give the least squares on both sides of every cut.

Each piece's Givens factor starts as `prior`, which holds the penalties on slopes as rows.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import helper, kernel
from pwaopt.numerics.givens import RSS, add_row


@kernel
def running_losses(
    table: Floats, weights: Floats, prior: Floats, rows: Ints, labels: Ints, n_labels: int
) -> Floats:
    """Entry t is the loss of the first t of `rows`, with one piece for each of their `labels`."""
    factors = np.empty((n_labels, len(prior), prior.shape[1]))
    for k in range(n_labels):
        _copy(prior, factors[k])
    losses, row = np.empty(len(rows) + 1), np.empty(table.shape[1])
    losses[0] = n_labels * prior[RSS]
    for t, i in enumerate(rows):
        losses[t + 1] = losses[t] + add_row(factors[labels[t]], table, i, weights[i], row, True)
    return losses


@kernel
def next_pair_of_cuts(
    table: Floats,
    weights: Floats,
    prior: Floats,
    keys: Floats,
    sorted_keys: Floats,
    inner: Floats,
    outer: Floats,
    values: Floats,
    order: Ints,
    min_rows: int,
    ceiling: float,
    t: int,
    budget: int,
) -> tuple[int, float, float, int]:
    """Find three boxes that cost less than `ceiling`, with the first cut after t or more rows.

    The t rows with the lowest `keys` cost inner[t] as one piece, and are cut again by their
    `values`, which `order` sorts. The others stay whole, and cost outer[t].

    More rows never cost less. So once the best second cut of t rows is known to cost L, a first
    cut after u > t rows costs at least L + outer[u], and most u can be skipped. A second cut that
    leaves its boxes s rows short of `min_rows` counts towards L only from u = t + s.

    Returns t, the loss, the highest value below the second cut, and the rows rotated. The loss is
    infinite if `budget` rows ran out before t, or if no cut is left: then t is past all rows.
    """
    n, steps = len(order), 0
    rows, below = np.empty(n, dtype=np.int64), np.empty(n + 1)
    least = np.empty(2 * min_rows + 1)
    factor, row = np.empty_like(prior), np.empty(table.shape[1])
    while t <= n - min_rows:
        if steps > budget:
            return t, np.inf, 0.0, steps
        count = 0
        for i in order if t else order[:0]:
            if keys[i] <= sorted_keys[t - 1]:
                rows[count] = i
                count += 1
        for short in range(len(least)):
            least[short] = np.inf
        # A cut that is new in a larger box may leave all these rows on one side.
        least[min_rows + max(min_rows - t, 0)] = inner[t] + prior[RSS]
        best = np.inf
        last = t - 1
        while last > 0 and values[rows[last - 1]] == values[rows[last]]:
            last -= 1
        _copy(prior, factor)
        for c in range(last):
            add_row(factor, table, rows[c], weights[rows[c]], row, True)
            below[c + 1] = factor[RSS]
        _copy(prior, factor)
        c = t - 1
        while c > 0 and values[rows[c]] > values[rows[0]]:
            add_row(factor, table, rows[c], weights[rows[c]], row, True)
            if values[rows[c - 1]] < values[rows[c]]:
                short = max(min_rows - c, 0) + max(min_rows - t + c, 0)
                if below[c] + factor[RSS] < least[short]:
                    least[short] = below[c] + factor[RSS]
                    best = best if short else values[rows[c - 1]]
            c -= 1
        steps += last + t - c + n // 32 + 2
        if least[0] + outer[t] < ceiling:
            return t, least[0] + outer[t], best, steps
        bound, first = least[0], t
        for t in range(first + 1, n + 2):
            bound = min(bound, least[min(t - first, 2 * min_rows)])
            is_cut = t == n or (t < n and sorted_keys[t - 1] < sorted_keys[t])
            if is_cut and bound + outer[t] < ceiling:
                break
    return n + 1, np.inf, 0.0, steps


@helper
def _copy(source: Floats, target: Floats) -> None:
    """A slice assignment takes seconds to compile."""
    for j in range(len(source)):
        for c in range(source.shape[1]):
            target[j, c] = source[j, c]
