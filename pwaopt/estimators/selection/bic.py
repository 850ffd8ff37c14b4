"""The Bayesian information criterion of a fit."""

import math

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats

# Below this share of the constant fit's loss, losses differ only by rounding.
EXACT = 1e-14
# A hard boundary that can turn fits more noise than a coefficient does, so BIC charges it more.
TILT_CHARGE = 1.5
TAILS = 3.0  # degrees of freedom of the heavy-tailed errors


def parameter_count(problem: ERMProblem, modes: int) -> float:
    """Free coefficients, boundary parameters, and the noise level."""
    outputs, width = problem.data_shape[1], len(problem.regress_columns) + 1
    own, terms = width - len(problem.shared_slopes), problem.n_terms
    if modes == 1:
        return outputs * width + 1
    if problem.continuous:
        return outputs * width + (modes - 1) * (terms + outputs) + 1
    free = modes - 1 if problem.partition == "argmax" or terms == 1 else math.comb(modes, 2)
    boundaries = free * (1 + TILT_CHARGE * (terms - 1))
    return outputs * (width + (modes - 1) * own) + boundaries + 1


def bic(problem: ERMProblem, solution: PWAFunction, objective: float) -> float:
    """With Laplace errors for absolute loss. For squared loss, with normal errors or, at the price
    of one more parameter, Student's: else a few outliers would pay for a mode of their own."""
    rows = int(np.count_nonzero(problem.weights))
    count, squared = rows * problem.data_shape[1], problem.loss == "squared"
    floor = EXACT ** (1 if squared else 0.5) * problem.typical_loss
    mean = max(objective, floor, 1e-300) / count
    deviance = math.log(2 * math.pi * mean) + 1 if squared else 2 * (math.log(2 * mean) + 1)
    if squared and objective > floor:
        used = problem.weights > 0
        errors = solution.values(problem.X, solution.partition.modes(problem.X)) - problem.targets
        squares = (problem.weights[:, None] * errors**2)[used]
        deviance = min(deviance, _student_deviance(squares.ravel()) + math.log(rows) / count)
    return count * deviance + parameter_count(problem, solution.n_modes) * math.log(rows)


def _student_deviance(squares: Floats) -> float:
    """−2 × the mean log-density, at the likeliest scale that is not far below the errors' own."""
    variance = least = squares.mean() / 10
    for _ in range(8):
        shares = 1 / (TAILS + squares / variance)
        variance = max(shares @ squares / shares.sum(), least)
    constant = math.lgamma(TAILS / 2) - math.lgamma((TAILS + 1) / 2)
    spread = (TAILS + 1) * np.log1p(squares / (TAILS * variance)).mean()
    return float(2 * constant + math.log(TAILS * math.pi * variance) + spread)
