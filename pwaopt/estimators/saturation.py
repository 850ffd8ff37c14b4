"""Fits whose likelihood has no maximum, because a piece can part the zeros from the other rows."""

import numpy as np
from scipy.linalg import orth

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.core.losses.likelihood import LikelihoodLoss
from pwaopt.core.regression.problem import ERMProblem

# Along some direction, the rows of a saturated mode keep less than this share of their variance.
_VANISHED = 1e-8


def saturated_modes(problem: ERMProblem, function: PWAFunction) -> list[int]:
    """The modes in which some coefficients have run off towards infinity."""
    loss = problem.loss_function
    if not isinstance(loss, LikelihoodLoss):
        return []
    modes = function.partition.modes(problem.X)
    variances = loss.variance(function.values(problem.X, modes))
    least = _VANISHED * (np.average(problem.targets, 0, problem.weights).mean() or 1.0)
    found = []
    for mode in np.unique(modes).tolist():
        rows = problem.X[modes == mode][:, function.regress_on]
        rows = rows - rows[0]
        basis = orth(with_ones(rows / abs(rows).max(axis=0).clip(1e-300)), 1e-10)
        grams = (basis.T * variances[modes == mode].T[:, None, :]) @ basis
        if np.linalg.eigvalsh(grams).min() < least:
            found.append(mode)
    return found


def saturation_notes(problem: ERMProblem, function: PWAFunction) -> list[str]:
    return [
        f"Mode {mode} predicts some rows with certainty, so the size of its coefficients is "
        "arbitrary. A larger min_size, a ridge or fewer modes may avoid that."
        for mode in saturated_modes(problem, function)
    ]
