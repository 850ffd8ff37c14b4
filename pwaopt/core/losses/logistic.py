"""Logistic loss, for a target that is 0, 1 or a share between them. A piece gives the log-odds."""

from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.losses.likelihood import LikelihoodLoss, x_log_x
from pwaopt.numerics.arrays import Floats


class LogisticLoss(LikelihoodLoss):
    """log(1 + eᶠ) − y·f + y·log y + (1 − y)·log(1 − y)."""

    name, link_name = "logistic", "logit"

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        # In this form nothing overflows, and nothing cancels for a target of 0 or 1.
        loss = np.log1p(np.exp(-abs(predictions))) + predictions * ((predictions > 0) - targets)
        if not np.any(targets * (1 - targets)):
            return loss
        return np.maximum(loss + x_log_x(targets) + x_log_x(1 - targets), 0.0)

    def term(self, prediction: Any, target: float, mode: int) -> Any:
        import pyomo.core as pyo

        constant = float(x_log_x(target) + x_log_x(1 - target))
        return pyo.log(1 + pyo.exp(prediction)) - target * prediction + constant

    def check_targets(self, targets: Floats) -> None:
        if len(wrong := targets[(targets < 0) | (targets > 1)]):
            raise InputError(
                f"logistic loss needs targets from 0 to 1, not {wrong[0]:g}: "
                "for counts of successes, give the trials as exposure"
            )

    @property
    def largest_mean(self) -> float:
        return 1.0

    def mean(self, predictions: Floats) -> Floats:
        small = np.exp(-abs(predictions))
        return np.asarray(np.where(predictions > 0, 1.0, small) / (1 + small))

    def link(self, means: Floats) -> Floats:
        return np.log(means / (1 - means))

    def variance(self, predictions: Floats) -> Floats:
        small = np.exp(-abs(predictions))
        return np.asarray(small / (1 + small) ** 2)

    def gradient(self, predictions: Floats, targets: Floats) -> Floats:
        """As mean − y, but accurate where both are near 1."""
        small = np.exp(-abs(predictions))
        tail = np.copysign(small / (1 + small), predictions)
        return np.asarray(~np.signbit(predictions) - targets - tail)
