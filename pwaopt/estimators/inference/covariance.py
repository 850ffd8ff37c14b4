"""Standard errors of the pieces, given the regions."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import pinvh
from scipy.signal import oaconvolve
from scipy.stats import norm

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.estimators.inference.dependence import memory
from pwaopt.numerics.arrays import Floats, Ints

RANK_TOLERANCE = 1e-12


class Errors(NamedTuple):
    """`errors` has the shape of the coefficients; it is NaN for one that the rows leave open."""

    errors: Floats
    freedom: int


def standard_errors(
    problem: ERMProblem, function: PWAFunction, origin: Floats, *, robust: bool
) -> Errors:
    """Least squares has the classical errors or HC3, with Newey and West's terms if the rows are
    dependent; absolute loss, a kernel sandwich.

    The intercept is the value at `origin`. Continuity is not imposed: a free knot takes up the
    restriction that it would add.
    """
    used = problem.weights > 0
    rows, weights = problem.X[used], problem.weights[used]
    modes = function.partition.modes(rows)
    residuals = problem.targets[used] - function.values(rows, modes)
    regressors = rows[:, function.regress_on]
    centre, spread = regressors.mean(axis=0), regressors.std(axis=0)
    spread[spread == 0] = 1
    # coefficients = to_user @ (coefficients on the scaled columns)
    to_user = np.diag(np.append(1 / spread, 1.0))
    to_user[-1, :-1] = (origin - centre) / spread

    unknown = np.arange(function.n_modes * len(to_user)).reshape(function.n_modes, -1)
    unknown[:, problem.shared_slopes] = unknown[0, problem.shared_slopes]
    model = _LinearModel(with_ones((regressors - centre) / spread), weights, modes, unknown)
    freedom = len(rows) - model.rank - (function.n_modes - 1) * (not problem.continuous)

    errors = np.full(function.pieces.shape, np.nan)
    for output, residual in enumerate(residuals.T if freedom > 0 else ()):
        if problem.loss_function.is_piecewise_linear:
            covariance = model.kernel_sandwich(residual, robust=robust)
        elif robust:
            covariance = model.robust_sandwich(residual, freedom)
        else:
            covariance = model.bread * (weights @ residual**2) / freedom
        for k, (place, _) in enumerate(model.blocks):
            variances = np.diag(to_user @ covariance[place] @ to_user.T)
            errors[k, output] = np.sqrt(np.maximum(variances, 0))

    undetermined = np.eye(unknown.size) - model.bread @ model.information
    for k, own in enumerate(unknown):
        doubt = np.linalg.norm(to_user @ undetermined[own], axis=1)
        errors[k][:, doubt > 1e-3 * np.linalg.norm(to_user, axis=1)] = np.nan
    return Errors(errors, freedom)


class _LinearModel:
    """All pieces as one regression. `unknown[k, j]` numbers mode k's coefficient j."""

    def __init__(self, rows: Floats, weights: Floats, modes: Ints, unknown: Ints) -> None:
        self.rows, self.weights, self.modes, self.unknown = rows, weights, modes, unknown
        self.blocks = [(np.ix_(own, own), modes == k) for k, own in enumerate(unknown)]
        self.information = self.gram(weights)
        self.bread, self.rank = pinvh(self.information, rtol=RANK_TOLERANCE, return_rank=True)

    def gram(self, weights: Floats) -> Floats:
        total = np.zeros((self.unknown.size, self.unknown.size))
        for place, own in self.blocks:
            total[place] += self.rows[own].T @ (weights[own, None] * self.rows[own])
        return total

    def kernel_sandwich(self, residual: Floats, *, robust: bool) -> Floats:
        """H⁻¹ (Σ w² x xᵀ) H⁻¹ with H = 2 Σ w f x xᵀ, for the noise's density f at zero."""
        local = density_weights(residual, self.rank)
        slope = self.gram(self.weights * (local if robust else local.mean()))
        outer = pinvh(2 * slope, rtol=RANK_TOLERANCE)
        return np.asarray(outer @ self.gram(self.weights**2) @ outer)

    def robust_sandwich(self, residual: Floats, freedom: int) -> Floats:
        """HC3, with Newey and West's terms if the residuals are dependent."""
        rows, weights, leverage = self.rows, self.weights, np.zeros(len(residual))
        for place, own in self.blocks:
            leverage[own] = weights[own] * ((rows[own] @ self.bread[place]) * rows[own]).sum(axis=1)
        inflated = weights * residual / np.maximum(1 - leverage, 1e-8)
        # A row that the fit must pass through, such as a dummy's only one, shows no noise.
        pooled = weights * (weights @ residual**2) / freedom
        meat = self.gram(np.where(leverage > 1 - 1e-6, pooled, inflated**2))
        if span := memory(residual):
            scores = np.zeros((len(rows), self.unknown.size))
            np.put_along_axis(scores, self.unknown[self.modes], inflated[:, None] * rows, axis=1)
            # Each coefficient takes a span's worth of noise out of the residuals.
            meat = (meat + _neighbours(scores, span)) / max(1 - span * self.rank / len(rows), 0.25)
        return np.asarray(self.bread @ meat @ self.bread)


def _neighbours(scores: Floats, span: float) -> Floats:
    """What Newey and West add to the sum of the scores' squares."""
    weights = 1 - np.arange(math.ceil(span)) / span
    weights[0] = 0.0
    earlier = oaconvolve(scores, weights[:, None], axes=0)[: len(scores)]
    return np.asarray(scores.T @ earlier + earlier.T @ scores)


def density_weights(residuals: Floats, fitted: int = 0) -> Floats:
    """Kernel weights whose mean estimates the noise's density at zero.

    The `fitted` smallest residuals are zero by construction, and get the others' mean.
    """
    sizes = np.abs(residuals)
    free = np.argsort(sizes)[min(fitted, len(sizes) - 1) :]
    spread = np.median(sizes[free]) / norm.ppf(0.75) or sizes.mean() or 1e-150
    width = 1.4 * spread * len(sizes) ** -0.2
    kernel = norm.pdf(residuals[free], scale=width)
    weights = np.full(len(sizes), kernel.mean())
    weights[free] = kernel
    return weights
