"""Quantile loss, max(τ·(y − f), (1 − τ)·(f − y)). About a share τ of the rows lie below its fit."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.losses.base import ResidualLoss
from pwaopt.numerics.arrays import Floats

if TYPE_CHECKING:
    from pwaopt.numerics.constrained_fits import Fitting

# Nearer to 0 or 1, the cheap side's cost is lost in rounding beside the other's.
_EDGE = 1e-6


@dataclass(frozen=True)
class QuantileLoss(ResidualLoss):
    """It claims no likelihood: the asymmetric Laplace law's BIC is too lax in the tails."""

    name = "quantile"

    quantile: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.quantile, Real) and _EDGE <= float(self.quantile) <= 1 - _EDGE):
            raise InputError(
                f"quantile must lie between {_EDGE:f} and {1 - _EDGE:f}, such as 0.9, "
                f"not {self.quantile!r}"
            )

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        above, below = self.slopes
        return np.maximum(above * (targets - predictions), below * (predictions - targets))

    @property
    def slopes(self) -> tuple[float, float]:
        return float(self.quantile), 1 - float(self.quantile)

    def best_constant(self, targets: Floats) -> Floats:
        return np.asarray(np.quantile(targets, self.slopes[0], axis=0, method="inverted_cdf"))

    def fit(self, fitting: Fitting) -> tuple[float, Floats]:
        """The loss is |r|/2 + (τ − ½)·r, so this is least deviations with a linear term."""
        from pwaopt.numerics.constrained_fits import fit_absolute

        skew = (self.slopes[0] - 0.5) * fitting.weights
        linear = fitting.linear - skew @ fitting.rows
        bound, theta = fit_absolute(fitting._replace(weights=fitting.weights / 2, linear=linear))
        # The constant cancels most of the linear term, and rounding there must not lift the bound.
        bound += float(skew @ fitting.targets - 1e-15 * abs(skew) @ abs(fitting.targets))
        return float(bound if fitting.linear.any() else max(bound, 0.0)), theta
