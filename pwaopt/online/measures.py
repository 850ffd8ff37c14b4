"""How well a learner found the true modes and parameters."""

from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.online.dynamics import dense_pieces


def confusion(first: Ints, second: Ints, count: int) -> Ints:
    return np.bincount(first * count + second, minlength=count**2).reshape(count, count)


def best_matching(labels: Ints, targets: Ints, count: int) -> Ints:
    """The permutation of `count` labels under which `labels` agree most often with `targets`."""
    from scipy.optimize import linear_sum_assignment

    return np.asarray(linear_sum_assignment(confusion(labels, targets, count), maximize=True)[1])


def mode_mistakes(played: Any, true: Any) -> int:
    """Rounds with the wrong mode, under the one relabelling that makes fewest."""
    played, true = np.asarray(played, dtype=np.int64), np.asarray(true, dtype=np.int64)
    matching = best_matching(played, true, max(played.max(), true.max()) + 1)
    return int((matching[played] != true).sum())


def parameter_errors(model: PWAFunction, truth: PWAFunction, X: Floats) -> Floats:
    """For each true mode, ‖Θ̂ − Θ*‖_F to the piece that takes most of its rows (Theorem 11).

    A mode that holds no row of `X` gets NaN.
    """
    count = max(model.n_modes, truth.n_modes)
    shared = confusion(truth.partition.modes(X), model.partition.modes(X), count)[: truth.n_modes]
    errors = dense_pieces(model)[shared.argmax(axis=1)] - dense_pieces(truth)
    return np.where(shared.any(axis=1), np.linalg.norm(errors, axis=(1, 2)), np.nan)
