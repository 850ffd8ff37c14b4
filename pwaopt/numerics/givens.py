"""Least squares by square-root-free Givens rotations (Gentleman 1973).

A Gram matrix squares the condition number and finds the loss by cancellation, and the usual
cures raise it. Rotations sum the loss directly, so it is fit to be a bound.

A factor has shape (width + 1, width + outputs) and takes the column of ones first. Entry [j, j]
is a squared pivot, the rest of row j is the triangle's row over its pivot, and [width, 0] is the
residual sum of squares.
"""

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.deadline import until_deadline

# The rows times squared columns between two looks at the deadline.
_STRETCH = 100_000_000


@inner
def rotate(factor: Floats, row: Floats, weight: float, first: int, keep: bool) -> float:
    """Rotate `row` into the factor, from column `first`, and return the loss that it adds.

    Without `keep` the factor is left as it was. `row` is overwritten.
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
        factor[width, 0] += added
    return added


@inner
def add_row(factor: Floats, table: Floats, i: int, weight: float, row: Floats, keep: bool) -> float:
    """`rotate` for row i of a design's table. `row` is scratch space."""
    width = len(factor) - 1
    row[0] = table[i, width - 1]
    for j in range(1, len(row)):
        row[j] = table[i, j - 1 if j < width else j]
    return rotate(factor, row, weight, 0 * i, keep)


@inner
def merge(factor: Floats, other: Floats, row: Floats) -> None:
    """Add the rows that `other` stands for."""
    width = len(factor) - 1
    factor[width, 0] += other[width, 0]
    for j in range(width):
        if other[j, j] > 0:
            for c in range(j, len(row)):
                row[c] = other[j, c]
            row[j] = 1.0
            rotate(factor, row, other[j, j], j, j >= 0)


@kernel
def factorise(table: Floats, weights: Floats, labels: Ints, factors: Floats) -> None:
    """Add each row to the factor of its label. A negative label is skipped."""
    row = np.empty(table.shape[1])
    for i in range(len(table)):
        if labels[i] >= 0:
            add_row(factors[labels[i]], table, i, weights[i], row, i >= 0)


def factors_of(table: Floats, weights: Floats, labels: Ints, count: int, width: int) -> Floats:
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
    return rows[:, :, [*range(1, width), 0, *range(width, factors.shape[2])]], factors[:, width, 0]
