"""Exposure: the time or the number of trials in which a row's count was observed."""

from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats
from pwaopt.core.errors import InputError
from pwaopt.core.losses.base import LossFunction
from pwaopt.numerics.arrays import Floats


def as_rates(
    loss: LossFunction, y: Floats, exposure: Any, sample_weight: Any
) -> tuple[Floats, Floats]:
    """The targets and weights that have the likelihood of counts `y` under `exposure`.

    A count y in an exposure e has the deviance of the rate y / e with weight e.
    """
    if not loss.has_link:
        raise InputError("exposure needs loss='poisson' or loss='logistic'")
    sizes = as_floats(exposure, "exposure")
    weights = np.ones(y.shape[:1]) if sample_weight is None else as_floats(sample_weight, "weights")
    for name, values in (("exposure", sizes), ("sample_weight", weights)):
        if values.shape != y.shape[:1]:
            raise InputError(f"{name} must have shape {y.shape[:1]}, not {values.shape}")
    if (sizes < 0).any() or y[sizes == 0].any() or not sizes.any():
        raise InputError("exposure must be positive, or 0 in some rows whose count is 0")
    if loss.name == "logistic" and (sizes < y.T).any():
        raise InputError("a row has more successes than its exposure, which counts the trials")
    return (y.T / np.where(sizes > 0, sizes, 1.0)).T, weights * sizes
