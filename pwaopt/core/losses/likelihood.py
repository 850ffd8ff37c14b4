"""Losses of generalised linear models: half the deviance, with the pieces on the link's scale."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pwaopt.core.losses.base import LossFunction
from pwaopt.numerics.arrays import Floats

if TYPE_CHECKING:
    from pwaopt.numerics.constrained_fits import Fitting


class LikelihoodLoss(LossFunction):
    """The log-likelihood that a row loses against a perfect prediction. It is convex in f."""

    has_fit = has_likelihood = has_link = True
    link_name: ClassVar[str]

    @property
    @abstractmethod
    def largest_mean(self) -> float:
        """Targets and means lie between 0 and this."""

    @abstractmethod
    def link(self, means: Floats) -> Floats:
        """The inverse of `mean`."""

    @abstractmethod
    def variance(self, predictions: Floats) -> Floats:
        """The variance of a target of weight 1, which is also the loss's curvature."""

    def gradient(self, predictions: Floats, targets: Floats) -> Floats:
        return self.mean(predictions) - targets

    def working(self, predictions: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """The weights and residuals of the least-squares problem that the loss resembles here."""
        curvature = np.maximum(self.variance(predictions), 1e-150)
        return curvature, -self.gradient(predictions, targets) / curvature

    def fit(self, fitting: Fitting, start: Floats | None = None) -> tuple[float, Floats]:
        from pwaopt.numerics.newton import fit_likelihood

        return fit_likelihood(self, fitting, start)

    def constant_loss(self, targets: Floats, weights: Floats) -> float:
        if not np.ptp(targets[weights > 0], axis=0).any():
            return float(weights.sum())
        means = (weights @ targets / weights.sum()).clip(1e-300, self.largest_mean * (1 - 1e-15))
        return float(weights @ self(self.link(means), targets).sum(axis=1))

    def deviance(self, mean_loss: float, residuals: Floats, weights: Floats) -> float:
        """Less that of a perfect prediction, which is the same for all fits."""
        return 2 * mean_loss


def x_log_x(values: Any) -> Any:
    return values * np.log(np.where(values > 0, values, 1.0))
