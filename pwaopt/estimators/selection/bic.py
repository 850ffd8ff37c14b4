"""The Bayesian information criterion of a fit."""

import math

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem

# Below this share of the constant fit's loss, losses differ only by rounding.
EXACT = 1e-14
# A hard boundary that can turn fits more noise than a coefficient does, so BIC charges it more.
OBLIQUE_CHARGE = 1.5


def parameter_count(problem: ERMProblem, modes: int) -> float:
    """Free coefficients, boundary parameters, and the noise level."""
    outputs, width = problem.data_shape[1], len(problem.regress_columns) + 1
    own, terms = width - len(problem.shared_slopes), problem.n_terms
    if problem.chooses_columns:
        terms = math.comb((problem.max_split_columns or 0) + problem.degree, problem.degree) - 1
    # Besides the noise level there are the fixed effects, less what the user has fixed.
    rest = (len(problem.groups[0]) if problem.absorbed else 1) - problem.segments.n_fixed
    if modes == 1:
        return outputs * width + rest
    if problem.continuous:
        return outputs * width + (modes - 1) * (terms + outputs) + rest
    free = math.comb(modes, 2) if problem.partition == "tournament" and terms > 1 else modes - 1
    boundaries = free * (1 + OBLIQUE_CHARGE * (terms - 1) * (problem.partition != "tree"))
    return outputs * (width + (modes - 1) * own) + boundaries + rest


def charge(problem: ERMProblem, solution: PWAFunction) -> float:
    """log(rows) for each parameter, and more as they use up the values (McQuarrie 1999)."""
    rows, parameters = int((problem.weights > 0).sum()), parameter_count(problem, solution.n_modes)
    values = rows * problem.data_shape[1]
    return parameters * math.log(rows) * values / max(values - parameters - 1, 0.5)


def bic(problem: ERMProblem, solution: PWAFunction, objective: float) -> float:
    """−2 × the log-likelihood, plus the `charge` for the parameters."""
    loss, used = problem.loss_function, problem.weights > 0
    count = int(used.sum()) * problem.data_shape[1]
    floor = EXACT ** (loss.power / 2) * problem.typical_loss
    residuals = problem.targets - solution.values(problem.X, solution.partition.modes(problem.X))
    if objective <= floor:
        residuals[:] = 0.0
    mean = max(objective, floor, 1e-300) / count
    deviance = loss.deviance(mean, residuals[used], problem.weights[used])
    return count * deviance + charge(problem, solution)
