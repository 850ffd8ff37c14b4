"""The values that a regression model's variables take at a solution found without it."""

from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats, Ints


def set_values(model: Any, design: Design, labels: Ints, theta: Floats, w: Floats) -> None:
    """For argmax regions, with errors counted in the design's units."""
    z = np.eye(len(theta))[labels]
    shares = np.einsum("ij,koj,ik->iko", design.regressors, theta, z)
    residuals, used = design.targets - shares.sum(axis=1), np.asarray(z.any(axis=0))
    above, below = design.problem.loss_function.slopes or (0.0, 0.0)
    charged = abs(theta) * used[:, None, None]
    shared = list(design.problem.shared_slopes)
    charged[:, :, shared] = abs(theta[:, :, shared])
    error = np.maximum(above * residuals, -below * residuals)
    values = {"z": z, "theta": theta, "w": w, "share": shares, "error": error}
    for name, array in (values | {"used": used, "spare": ~used, "charged": charged}).items():
        for index, variable in getattr(model, name, {}).items():
            variable.set_value(float(array[index]), skip_validation=True)
    # Each absolute value has four rows, of which the first says value ≤ magnitude.
    for number, magnitude in getattr(model, "magnitude", {}).items():
        value = pyo.value(model.absolutes[4 * number - 3].expr.args[0])
        magnitude.set_value(abs(value), skip_validation=True)
        model.side[number].set_value(int(value > 0))
