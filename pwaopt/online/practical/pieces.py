"""Bayesian linear regression for one piece, with rows of any weight added or taken back.

A `piece` holds a row of coefficients for each output, then the inverse Gram matrix. A `row` starts
with the regressors and ends with the targets. `noise` holds sums of squared errors, then a count.
"""

import math

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import strict_helper

TAILS = 4.0  # degrees of freedom of the Student noise


@strict_helper
def piece_errors(piece: Floats, row: Floats, errors: Floats, lever: Floats) -> float:
    """The piece's errors on a row, and the row's leverage."""
    p, m = piece.shape[1], len(errors)
    for o in range(m):
        total = row[len(row) - m + o]
        for a in range(p):
            total -= piece[o, a] * row[a]
        errors[o] = total
    leverage = 0.0
    for a in range(p):
        total = 0.0
        for b in range(p):
            total += piece[m + a, b] * row[b]
        lever[a] = total
        leverage += total * row[a]
    return max(leverage, 0.0)


@strict_helper
def likelihood(noise: Floats, errors: Floats, leverage: float, share: float) -> float:
    """The log density of a row under a piece that is fitted without it."""
    kept = max(1 - share * leverage, 1e-6)
    distance, volume = 0.0, 0.0
    for o in range(len(errors)):
        variance = noise[o] / noise[-1] * (1 + leverage / kept)
        distance += (errors[o] / kept) ** 2 / variance
        volume += math.log(variance)
    return -0.5 * (volume + (TAILS + len(errors)) * math.log(1 + distance / TAILS))


@strict_helper
def shift_piece(
    piece: Floats, noise: Floats, row: Floats, change: float, errors: Floats, lever: Floats
) -> None:
    """Recursive least squares, for a change of either sign in a row's weight."""
    p, m = piece.shape[1], len(errors)
    step = change / max(1 + change * piece_errors(piece, row, errors, lever), 1e-6)
    for o in range(m):
        noise[o] = max(noise[o] + step * errors[o] ** 2, 0.5 * noise[o])
        for a in range(p):
            piece[o, a] += step * errors[o] * lever[a]
    noise[-1] += change
    for a in range(p):
        for b in range(p):
            piece[m + a, b] -= step * lever[a] * lever[b]


@strict_helper
def forget(piece: Floats, row: Floats, share: float, errors: Floats, lever: Floats) -> None:
    """Discount the past along one row.

    Other directions keep their information, so the gain cannot wind up while they are at rest.
    """
    step = share / (piece_errors(piece, row, errors, lever) + 1e-300)
    for a in range(piece.shape[1]):
        for b in range(piece.shape[1]):
            piece[len(errors) + a, b] += step * lever[a] * lever[b]
