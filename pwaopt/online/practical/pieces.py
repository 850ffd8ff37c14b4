"""Bayesian linear regression for one piece, with rows of any weight added or taken back.

A `piece` holds a row of coefficients θ for each output, then the inverse Gram matrix P. A `row`
starts with the regressors z and ends with the targets y. `noise` holds each output's sum of squared
errors, then the rows' total weight.
"""

import math

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import strict_helper

WEIGHT = -1  # the entry of `noise` that holds the total weight
TAILS = 4.0  # degrees of freedom of the Student noise


@strict_helper
def piece_errors(piece: Floats, row: Floats, errors: Floats, gain: Floats) -> float:
    """Set errors = y − θz and gain = Pz, and return the row's leverage h = zᵀPz."""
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
        gain[a] = total
        leverage += total * row[a]
    return max(leverage, 0.0)


@strict_helper
def log_likelihood(
    noise: Floats, errors: Floats, leverage: float, share: float, weight: float
) -> float:
    """The Student log density of a row, up to a constant, under a piece fitted without it.

    The piece holds the row with weight w = `share`. Without it, the error would be e / (1 − wh),
    and its variance σ² (1 + h / (1 − wh)). A row of `weight` below 1 is that much noisier.
    """
    kept = max(1 - share * leverage, 1e-6)
    distance, volume = 0.0, 0.0
    for o in range(len(errors)):
        variance = noise[o] / noise[WEIGHT] * (1 / min(weight, 1.0) + leverage / kept)
        distance += (errors[o] / kept) ** 2 / variance
        volume += math.log(variance)
    return -0.5 * (volume + (TAILS + len(errors)) * math.log(1 + distance / TAILS))


@strict_helper
def update_piece(
    piece: Floats, noise: Floats, row: Floats, change: float, errors: Floats, gain: Floats
) -> None:
    """Recursive least squares, for a change of either sign in a row's weight.

    With s = change / (1 + change · h), θ grows by s e (Pz)ᵀ and P falls by s (Pz)(Pz)ᵀ.
    """
    p, m = piece.shape[1], len(errors)
    step = change / max(1 + change * piece_errors(piece, row, errors, gain), 1e-6)
    for o in range(m):
        noise[o] = max(noise[o] + step * errors[o] ** 2, 0.5 * noise[o])
        for a in range(p):
            piece[o, a] += step * errors[o] * gain[a]
    noise[WEIGHT] += change
    for a in range(p):
        for b in range(p):
            piece[m + a, b] -= step * gain[a] * gain[b]


@strict_helper
def forget(piece: Floats, row: Floats, share: float, errors: Floats, gain: Floats) -> None:
    """Discount the past along one row: P grows by (share / h) (Pz)(Pz)ᵀ.

    Other directions keep their information, so the gain cannot wind up while they are at rest.
    """
    step = share / (piece_errors(piece, row, errors, gain) + 1e-300)
    for a in range(piece.shape[1]):
        for b in range(piece.shape[1]):
            piece[len(errors) + a, b] += step * gain[a] * gain[b]
