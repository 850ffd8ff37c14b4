"""Givens rotations and constrained least squares against SciPy."""

import numba
import numpy as np
import pytest
from scipy import linalg, optimize

from pwaopt.numerics.active_set import active_set_bound
from pwaopt.numerics.constrained_fits import Fitting, fit_squared, shortest_solution
from pwaopt.numerics.givens import RSS, equivalent_rows, factors_of


def least_squares(table, weights):
    """The weighted fit of the last column on the others, and its loss."""
    scaled = table * np.sqrt(weights)[:, None]
    theta = linalg.lstsq(scaled[:, :-1], scaled[:, -1], cond=1e-10)[0]
    return theta, np.square(scaled[:, :-1] @ theta - scaled[:, -1]).sum()


def draw(seed, size=4):
    """A table of regressors, ones and a target; weights; and constraints that can be met."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(30, size + 1))
    table[:, -2] = 1.0
    normals = rng.normal(size=(6, size))
    normals[-1] = normals[0]
    floors = normals @ rng.normal(size=size) - rng.uniform(0, 1, 6)
    return table, rng.uniform(0.5, 2, 30), normals, floors


def constrained_minimum(table, weights, normals, floors, ridge=0.0, linear=0.0):
    def objective(theta):
        misses = table[:, :-1] @ theta - table[:, -1]
        return (weights @ misses**2 + np.sum(ridge * theta**2 + linear * theta)) / 100

    found = optimize.minimize(
        objective,
        np.zeros(normals.shape[1]),
        method="SLSQP",
        constraints=optimize.LinearConstraint(normals, floors),
        tol=1e-12,
    )
    assert found.success
    return 100 * found.fun, found.x


@numba.njit
def quick_bound(factor, limits, enough):
    return active_set_bound(factor, limits, 1e9, enough, np.empty(len(factor) - 1))


@pytest.mark.parametrize("seed", range(6))
def test_a_factor_holds_the_loss_and_the_fit_of_its_rows(seed):
    table, weights, *_ = draw(seed)
    if seed % 2:
        table[:, 1] = 2 * table[:, 0]
    labels = np.arange(30) % 3 - 1
    factors = factors_of(table, weights, labels, 2, 4)
    for k, rows in enumerate(equivalent_rows(factors)[0]):
        theta, loss = least_squares(table[labels == k], weights[labels == k])
        assert factors[k][RSS] == pytest.approx(loss)
        assert shortest_solution(rows[:, :-1], rows[:, -1], 1.0) == pytest.approx(theta)


@pytest.mark.parametrize("seed", range(16))
def test_the_constrained_fit_is_the_minimum(seed):
    table, weights, normals, floors = draw(seed)
    normals = np.vstack([normals, np.eye(4), -np.eye(4)])
    floors = np.append(floors, np.full(8, -5.0))
    ridge, linear = np.full(4, seed % 2 * 3.0), seed // 2 % 2 * np.array([9.0, -4, 0, 2])
    bound, theta = fit_squared(
        Fitting(table[:, :-1], table[:, -1], weights, ridge, linear, normals, floors, np.full(4, 5))
    )
    least, expected = constrained_minimum(table, weights, normals, floors, ridge, linear)
    assert least - 1e-4 <= bound <= least + 1e-8
    assert theta == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(16))
def test_the_active_set_bound_rises_to_the_minimum(seed):
    table, weights, normals, floors = draw(seed)
    factor = factors_of(table, weights, np.zeros(30, dtype=np.int64), 1, 4)[0]
    limits = np.column_stack([np.roll(normals, 1, axis=1), floors])  # a factor has the ones first
    least = constrained_minimum(table, weights, normals, floors)[0]
    assert least * (1 - 1e-5) <= quick_bound(factor, limits, np.inf) <= least + 1e-8
    halfway = (factor[RSS] + least) / 2 - 1e-8
    assert halfway <= quick_bound(factor, limits, halfway) <= least + 1e-8
