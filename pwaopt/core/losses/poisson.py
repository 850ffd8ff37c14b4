"""Poisson loss, for counts or rates. A piece gives the logarithm of the rate."""

import math
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.losses.likelihood import LikelihoodLoss, x_log_x
from pwaopt.numerics.arrays import Floats

# The exponential of a larger prediction would overflow in a sum.
_LARGEST = 600.0


class PoissonLoss(LikelihoodLoss):
    """eᶠ − y·f − y + y·log y."""

    name, link_name = "poisson", "log"

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        # In this form nothing cancels near a perfect prediction.
        excess = np.minimum(predictions - np.log(np.where(targets > 0, targets, 1.0)), _LARGEST)
        return np.where(targets > 0, targets * (np.expm1(excess) - excess), np.exp(excess))

    def term(self, prediction: Any, target: float, mode: int) -> Any:
        import pyomo.core as pyo

        return pyo.exp(prediction) - target * prediction + float(x_log_x(target) - target)

    def check_targets(self, targets: Floats) -> None:
        if (targets < 0).any():
            raise InputError(f"poisson loss needs targets of 0 or more, not {targets.min():g}")

    def deviance(self, mean_loss: float, residuals: Floats, weights: Floats) -> float:
        """Counts that vary more than Poisson's law allows get the likeliest dispersion above 1.

        Otherwise their noise would pay for modes of its own.
        """
        return 2 * mean_loss if 2 * mean_loss <= 1 else 1 + math.log(2 * mean_loss)

    @property
    def largest_mean(self) -> float:
        return math.inf

    def mean(self, predictions: Floats) -> Floats:
        return np.asarray(np.exp(np.minimum(predictions, _LARGEST)))

    def link(self, means: Floats) -> Floats:
        return np.log(means)

    def variance(self, predictions: Floats) -> Floats:
        return self.mean(predictions)
