"""Optima under logistic and Poisson loss, by enumeration and SciPy."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, xlogy

from tests.regression import brute


def logistic(f, y):
    return np.logaddexp(0, f) - y * f + xlogy(y, y) + xlogy(1 - y, 1 - y), expit(f) - y


def poisson(f, y):
    rate = np.exp(np.minimum(f, 50))
    return rate - y * f - y + xlogy(y, y), rate - y


def least(A, y, w, loss, lower, upper, ridge, cone=()):
    """min Σ w·loss(Aθ, y) + ridge·θ² over a box, with cone @ θ ≥ 0."""
    cone = np.reshape(cone, (-1, A.shape[1]))

    def objective(theta):
        values, slopes = loss(A @ theta, y)
        return w @ values + ridge @ theta**2, (w * slopes) @ A + 2 * ridge * theta

    above = [{"type": "ineq", "fun": lambda t: cone @ t, "jac": lambda t: cone}] * bool(len(cone))
    theta, best = np.clip(np.zeros(A.shape[1]), lower, upper), math.inf
    for _ in range(3):
        theta = minimize(
            objective,
            theta,
            jac=True,
            method="SLSQP",
            bounds=[*zip(lower, upper, strict=True)],
            constraints=above,
            options={"ftol": 1e-15, "maxiter": 300},
        ).x
        if (cone @ theta >= -1e-7).all():
            best = min(best, objective(theta)[0])
    return best


class _Enumeration(brute._Enumeration):
    def __init__(self, X, y, modes, options):
        super().__init__(X, y, modes, options)
        self.function = {"logistic": logistic, "poisson": poisson}[self.loss]

    def _piece(self, members, k):
        rows, ridge = list(members), self.ridge * (not self.shared)
        given = self.w[rows], self.function, self.lower, self.upper, ridge
        return sum(least(self.A[rows], y[rows], *given) for y in self.Y.T)

    def _joint(self, labels):
        width = self.A.shape[1]
        names = [
            [(-1 if j in self.shared else k, j) for j in range(width)] for k in range(self.modes)
        ]
        unknowns = sorted({name for k in set(labels) for name in names[k]})
        place = np.array([[[name == u for u in unknowns] for name in own] for own in names], float)
        A, kinds = np.einsum("ij,iju->iu", self.A, place[labels]), [j for _, j in unknowns]
        given = self.w, self.function, self.lower[kinds], self.upper[kinds], self.ridge[kinds]
        cones = self._joins(labels, place)
        return min(sum(least(A, y, *given, cone) for y in self.Y.T) for cone in cones)


def optimum(X, y, modes, **options):
    """As `brute.optimum`. It is attained, so under separation it is a little above the infimum."""
    return _Enumeration(np.asarray(X, float), np.asarray(y, float), modes, options).optimum()
