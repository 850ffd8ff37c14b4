"""Squared loss, (y − f)²."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from pwaopt.core.losses.base import ResidualLoss
from pwaopt.numerics.arrays import Floats

if TYPE_CHECKING:
    from pwaopt.numerics.constrained_fits import Fitting

TAILS = 3.0  # degrees of freedom of the heavy-tailed errors


class SquaredLoss(ResidualLoss):
    name = "squared"
    has_likelihood = is_least_squares = True
    power, slopes, rounding = 2, (1.0, 1.0), 1e-7

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        return (predictions - targets) ** 2

    def best_constant(self, targets: Floats) -> Floats:
        return np.asarray(targets.mean(axis=0))

    def fit(self, fitting: Fitting) -> tuple[float, Floats]:
        from pwaopt.numerics.constrained_fits import fit_squared

        return fit_squared(fitting)

    def deviance(self, mean_loss: float, residuals: Floats, weights: Floats) -> float:
        """With normal errors or, at BIC's price for one more parameter, Student's.

        Under normal errors alone, a few outliers would pay for a mode of their own.
        """
        normal = math.log(2 * math.pi * mean_loss) + 1
        if not (squares := (weights[:, None] * residuals**2).ravel()).any():
            return normal
        return min(normal, _student_deviance(squares) + math.log(len(weights)) / len(squares))


def _student_deviance(squares: Floats) -> float:
    """−2 × the mean log-density, at the likeliest scale that is not far below the errors' own."""
    variance = least = squares.mean() / 10
    for _ in range(8):
        shares = 1 / (TAILS + squares / variance)
        variance = max(shares @ squares / shares.sum(), least)
    constant = math.lgamma(TAILS / 2) - math.lgamma((TAILS + 1) / 2)
    spread = (TAILS + 1) * np.log1p(squares / (TAILS * variance)).mean()
    return float(2 * constant + math.log(TAILS * math.pi * variance) + spread)
