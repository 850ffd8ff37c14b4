"""The affine pieces of a regression model, and the constraints on their coefficients."""

from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.regression.design import Design
from pwaopt.models.declare import constraint, expression
from pwaopt.numerics.arrays import Floats


def dot(numbers: Floats, variables: Any, *index: int) -> Any:
    """Σ_j numbers[j] · variables[index, j]."""
    return sum(number * variables[*index, j] for j, number in enumerate(numbers.tolist()))


def add_pieces(model: Any, design: Design, box: Floats) -> None:
    """θ[k, o] · x̄ is mode k's value for output o. The last regressor is the constant 1."""
    problem, last = design.problem, design.width - 1
    model.regressors = pyo.Set(initialize=range(design.width))
    entries = (model.modes, model.outputs, model.regressors)
    model.theta = pyo.Var(*entries, bounds=lambda _, k, o, j: (-float(box[j]), float(box[j])))
    slope_units = design.height / design.spread
    to_intercept = np.append(-slope_units * design.origin, design.height)

    @expression(model, *entries)
    def coefficient(m: Any, k: int, o: int, j: int) -> Any:
        if j < last:
            return float(slope_units[j]) * m.theta[k, o, j]
        return float(design.level[o]) + dot(to_intercept, m.theta, k, o)

    @constraint(model, *entries)
    def coefficient_bounds(m: Any, k: int, o: int, j: int) -> Any:
        if np.isinf([problem.lower[j], problem.upper[j]]).all():
            return pyo.Constraint.Skip
        unit = float(slope_units[j] if j < last else abs(to_intercept).max())
        low, high = float(problem.lower[j] / unit), float(problem.upper[j] / unit)
        return low, m.coefficient[k, o, j] / unit, high

    @constraint(model, range(1, problem.n_modes), model.outputs, problem.shared_slopes)
    def shared_slope(m: Any, k: int, o: int, j: int) -> Any:
        return m.theta[k, o, j] == m.theta[0, o, j]
