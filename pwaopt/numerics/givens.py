"""Least squares by square-root-free Givens rotations (Gentleman 1973).

A Gram matrix squares the condition number and finds the loss by cancellation, and the usual cures
raise it. Rotations sum the loss directly, so it can serve as a lower bound.

A table has the columns [regressors, 1, targets], of which the first `width` are fitted. Its factor
has shape (width + 1, width + outputs), and moves the column of ones to the front. With XᵀWX = UᵀDU
and U unit upper triangular, entry [j, j] is D[j], and the rest of row j is that of U, followed by
the rotated targets. So the first row holds the total weight and then the columns' means.
"""

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.deadline import until_deadline

# Where a factor holds the total weight of its rows, and their residual sum of squares.
WEIGHT, RSS = (0, 0), (-1, 0)

# The rows times squared columns between two looks at the deadline.
_STRETCH = 100_000_000


@inner
def rotate(factor: Floats, row: Floats, weight: float, first: int, keep: bool) -> float:
    """Rotate `row` into the factor, from column `first`, and return the loss that it adds.

    That is w r² / (1 + w xᵀ(XᵀWX)⁻¹x), for a row x with weight w and residual r under the fit so
    far. An entry that is only rounding never starts a new pivot. Without `keep` the factor is left
    as it was. `row` is overwritten.
    """
    width, columns = len(factor) - 1, factor.shape[1]
    size = 0.0
    for j in range(first, width):
        size = max(size, abs(row[j]))
    noise = weight * (RESOLUTION * size) ** 2
    for j in range(first, width):
        entry, pivot = row[j], factor[j, j]
        gain = weight * entry * entry
        if pivot == 0 and gain <= noise:
            continue
        inverse = 1 / (pivot + gain)
        cosine, sine = pivot * inverse, weight * entry * inverse
        weight *= cosine
        for c in range(j + 1, columns):
            value = row[c]
            row[c] = value - entry * factor[j, c]
            if keep:
                factor[j, c] = cosine * factor[j, c] + sine * value
        if keep:
            factor[j, j] = pivot + gain
    added = 0.0
    for c in range(width, columns):
        added += weight * row[c] * row[c]
    if keep:
        factor[RSS] += added
    return added


@inner
def add_row(factor: Floats, table: Floats, i: int, weight: float, row: Floats, keep: bool) -> float:
    """`rotate` for row i of a table. `row` is scratch space."""
    width = len(factor) - 1
    row[0] = table[i, width - 1]
    for j in range(1, len(row)):
        row[j] = table[i, j - 1 if j < width else j]
    return rotate(factor, row, weight, 0, keep)


@inner
def merge(factor: Floats, other: Floats, row: Floats) -> None:
    """Add the rows that `other` stands for: its own rows of U, with weights D, and its loss."""
    width = len(factor) - 1
    factor[RSS] += other[RSS]
    for j in range(width):
        if other[j, j] > 0:
            for c in range(j, len(row)):
                row[c] = other[j, c]
            row[j] = 1.0
            rotate(factor, row, other[j, j], j, True)


@inner
def gather(factors: Floats, start: int, stop: int, total: Floats, row: Floats) -> None:
    """Merge into `total` the segment tree nodes that cover the leaves `start` to `stop` − 1."""
    start, stop = start + len(factors) // 2, stop + len(factors) // 2
    while start < stop:
        if start & 1:
            merge(total, factors[start], row)
        if stop & 1:
            merge(total, factors[stop - 1], row)
        start, stop = (start + 1) // 2, stop // 2


@kernel
def factorise(table: Floats, weights: Floats, labels: Ints, factors: Floats) -> None:
    """Add each row to the factor of its label. A negative label is skipped."""
    row = np.empty(table.shape[1])
    for i in range(len(table)):
        if labels[i] >= 0:
            add_row(factors[labels[i]], table, i, weights[i], row, True)


def factors_of(table: Floats, weights: Floats, labels: Ints, count: int, width: int) -> Floats:
    """The factor of the table's rows with each label from 0 to `count` − 1."""
    factors = np.zeros((count, width + 1, table.shape[1]))
    step = 1 + _STRETCH // table.shape[1] ** 2
    for first in until_deadline(range(0, len(table), step)):
        rows = slice(first, first + step)
        factorise(table[rows], weights[rows], labels[rows], factors)
    return factors


def equivalent_rows(factors: Floats) -> tuple[Floats, Floats]:
    """For each factor, `width` table rows with its loss up to a constant; and the constants."""
    width = factors.shape[1] - 1
    diagonal = np.arange(width)
    rows = factors[:, :width].copy()
    rows[:, diagonal, diagonal] = 1.0
    rows *= np.sqrt(factors[:, diagonal, diagonal])[:, :, None]
    return rows[:, :, [*range(1, width), 0, *range(width, factors.shape[2])]], factors[:, *RSS]
