"""Absolute loss, |y − f|."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from pwaopt.core.losses.base import ResidualLoss
from pwaopt.numerics.arrays import Floats

if TYPE_CHECKING:
    from pwaopt.numerics.constrained_fits import Fitting


class AbsoluteLoss(ResidualLoss):
    name = "absolute"
    has_likelihood = True
    slopes = (1.0, 1.0)

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        return abs(predictions - targets)

    def best_constant(self, targets: Floats) -> Floats:
        return np.asarray(np.median(targets, axis=0))

    def fit(self, fitting: Fitting) -> tuple[float, Floats]:
        from pwaopt.numerics.constrained_fits import fit_absolute

        return fit_absolute(fitting)

    def deviance(self, mean_loss: float, residuals: Floats, weights: Floats) -> float:
        """With Laplace errors."""
        return 2 * (math.log(2 * mean_loss) + 1)
