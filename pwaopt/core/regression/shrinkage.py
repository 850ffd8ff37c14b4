"""The penalty that pulls each piece's slopes towards those of a common fit."""

from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.losses.base import LossFunction
from pwaopt.numerics.arrays import RESOLUTION, Floats


class Shrinkage(NamedTuple):
    """A piece pays Σ prices[j] · (slope[o, j] − common[o, j])², in the user's units."""

    prices: Floats
    common: Floats

    @classmethod
    def of(
        cls,
        strengths: Floats,
        common: Floats | None,
        regressors: Floats,
        targets: Floats,
        weights: Floats,
        loss: LossFunction,
    ) -> "Shrinkage":
        """A strength of 1 costs as much as a typical row, so it does not depend on any unit."""
        x, spread = _centred(regressors, weights)
        y, heights = _centred(targets, weights)
        height = float(np.sqrt(np.square(heights).mean())) or 1.0
        typical = weights[weights > 0].mean()
        if loss.has_link:  # separated classes have no common fit, and a link has no unit
            return cls(strengths * typical * spread**2, np.zeros((y.shape[1], len(spread))))
        if common is None:
            sizes = np.where(spread > 0, spread, np.inf)
            common = _one_piece(x / sizes, y / height, weights / typical, loss) * height / sizes
        return cls(strengths * typical * spread**2 * height ** (loss.power - 2), common)


def _centred(columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The columns less their weighted means, and their standard deviations."""
    shares = weights / weights.sum()
    # Subtracting a row first leaves a constant column at exactly zero.
    centred = columns - columns[weights.argmax()]
    centred -= shares @ centred
    return centred, np.sqrt(shares @ centred**2)


def _one_piece(x: Floats, y: Floats, weights: Floats, loss: LossFunction) -> Floats:
    """The (outputs, regressors) slopes of the best single piece on centred, scaled data."""
    if loss.is_least_squares:
        root = np.sqrt(weights)[:, None]
        return np.linalg.lstsq(x * root, y * root, rcond=RESOLUTION)[0].T.astype(float)
    from pwaopt.numerics.constrained_fits import Fitting

    rows, zeros = with_ones(x), np.zeros(x.shape[1] + 1)
    free = zeros, zeros, np.empty((0, len(zeros))), np.empty(0), zeros + np.inf
    return np.array([loss.fit(Fitting(rows, column, weights, *free))[1][:-1] for column in y.T])
