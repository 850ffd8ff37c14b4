"""What the rest of the library may ask of a loss. The defaults claim nothing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats, Ints

if TYPE_CHECKING:  # importing it would load numba
    from pwaopt.numerics.constrained_fits import Fitting


@dataclass(frozen=True)
class LossFunction(ABC):
    """The cost of predicting f where the target is y. Its fields are options of `ERMProblem`."""

    name: ClassVar[str]
    # It is never negative, and `fit` needs no solver. The searches need both for a proof.
    has_fit: ClassVar[bool] = False
    # `deviance` is defined, and so are BIC, standard errors and the test for one more mode.
    has_likelihood: ClassVar[bool] = False
    # It depends on y − f alone, so the targets may be centred and scaled.
    is_residual: ClassVar[bool] = False
    # Scaling y − f by c scales the loss by c ** power.
    power: ClassVar[int] = 1
    # It is (y − f)², which the compiled searches update row by row.
    is_least_squares: ClassVar[bool] = False
    # The targets are −1 or 1, and each piece is one of those two constants.
    predicts_signs: ClassVar[bool] = False
    # The pieces are on the scale of a link, such as the log-odds, and `mean` undoes it.
    has_link: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        """The loss, entry by entry, of predictions that `mode` made."""

    def row_losses(self, predictions: Floats, targets: Floats, modes: Ints) -> Floats:
        """Each row's loss, summed over the outputs."""
        return np.asarray(self(predictions, targets).sum(axis=1), dtype=float)

    def mean(self, predictions: Floats) -> Floats:
        """The pieces' values on the scale of the targets."""
        return predictions

    def check_targets(self, targets: Floats) -> None:  # noqa: B027
        """Raise an `InputError` for targets outside the loss's domain."""

    @property
    def differs_by_mode(self) -> bool:
        return False

    @property
    def slopes(self) -> tuple[float, float] | None:
        """(a, b) if the loss is max(a·(y − f), b·(f − y)) ** power: its form in a Pyomo model."""
        return None

    @property
    def is_piecewise_linear(self) -> bool:
        return self.slopes is not None and self.power == 1

    def gradient(self, predictions: Floats, targets: Floats) -> Floats:
        """The slope in f of a convex loss: at a kink, any between its two sides."""
        if self.slopes is None:
            raise NotImplementedError(f"{self.name} loss has no gradient")
        sides = np.where(predictions < targets, -self.slopes[0], self.slopes[1])
        return np.asarray(
            self.power * sides * (sides * (predictions - targets)) ** (self.power - 1)
        )

    def term(self, prediction: Any, target: float, mode: int) -> Any:
        """The loss as a Pyomo expression. The model asks for it only if there are no `slopes`."""
        return self(prediction, target, mode)

    def fit(self, fitting: Fitting) -> tuple[float, Floats]:
        """A lower bound on the least objective of `fitting`, and coefficients that attain it."""
        raise NotImplementedError(f"only a solver can fit pieces under {self.name} loss")

    def fit_in_closed_form(
        self, targets: Floats, weights: Floats, labels: Ints, linear: Floats
    ) -> tuple[float, Floats] | None:
        """As `fit`, for all modes at once, if a formula does it. A label of −1 omits a row."""
        return None

    def constant_loss(self, targets: Floats, weights: Floats) -> float:
        """About the loss of the best constant, which sets the scale of a loss near zero."""
        return float(len(targets))

    def deviance(self, mean_loss: float, residuals: Floats, weights: Floats) -> float:
        """−2 × the mean log-likelihood of a fit, from the residuals of the rows with weight."""
        raise NotImplementedError(f"{self.name} loss has no likelihood")

    def require_likelihood(self, purpose: str, remedy: str = "") -> None:
        if not self.has_likelihood:
            raise InputError(
                f"{purpose} needs squared or absolute loss, or logistic or poisson{remedy}"
            )


class ResidualLoss(LossFunction):
    """A convex loss of the residual y − f, with a fit of its own."""

    has_fit = is_residual = True
    # The share of a constant target by which a fit may miss it through rounding.
    rounding: ClassVar[float] = 1e-2

    @abstractmethod
    def best_constant(self, targets: Floats) -> Floats:
        """For each output, the constant prediction with the least loss."""

    def constant_loss(self, targets: Floats, weights: Floats) -> float:
        if np.ptp(targets, axis=0).any():
            losses = self(self.best_constant(targets), targets)
        else:
            losses = self(0.0, self.rounding * targets)
        return float(weights @ losses.sum(axis=1))
