"""The 0-1 loss of a classifier: (1 − f·y)/2, where f and y are −1 or 1."""

from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.losses.absolute import AbsoluteLoss
from pwaopt.core.losses.base import LossFunction
from pwaopt.numerics.arrays import Floats, Ints


class ZeroOneLoss(LossFunction):
    name = "zero_one"
    has_fit = predicts_signs = True
    # For f in [−1, 1] it equals |y − f|/2, which is linear in f and so is least at an end.
    slopes = (0.5, 0.5)

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        return (1 - predictions * targets) / 2

    def check_targets(self, targets: Floats) -> None:
        if (abs(targets) != 1).any():
            raise InputError("the zero_one loss needs targets of -1 or 1")

    def fit_in_closed_form(
        self, targets: Floats, weights: Floats, labels: Ints, linear: Floats
    ) -> tuple[float, Floats]:
        """A mode that predicts s costs Σ w(1 − s·y)/2 + linear·s, so s opposes its coefficient."""
        kept = labels >= 0
        slopes = linear[:, :, 0].copy()
        np.add.at(slopes, labels[kept], -weights[kept, None] * targets[kept] / 2)
        bound = slopes.shape[1] * weights[kept].sum() / 2 - abs(slopes).sum()
        return float(bound), np.where(slopes > 0, -1.0, 1.0)[:, :, None]

    def constant_loss(self, targets: Floats, weights: Floats) -> float:
        return AbsoluteLoss().constant_loss(targets, weights)
