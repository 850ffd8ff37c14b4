"""The dual simplex and least absolute deviations against HiGHS, through SciPy."""

import numpy as np
import pytest
from scipy.optimize import linprog

from pwaopt.numerics.constrained_fits import Fitting, fit_absolute
from pwaopt.numerics.least_deviations import least_deviations
from pwaopt.numerics.simplex import minimise


def draw(seed):
    """Rows, targets, weights and a linear term. Odd seeds have ties and duplicates."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(40, 4))
    table = table.round() if seed % 2 else table
    rows, weights = table[:, :3].copy(), rng.integers(1, 3, 40).astype(float)
    return rows, table[:, 3].copy(), weights, seed // 2 % 2 * 0.8 * weights @ rows


def least_by_highs(rows, targets, weights, linear, normals, floors):
    count, width = rows.shape
    return linprog(
        np.concatenate([linear, weights, weights]),
        A_ub=np.hstack([-normals, np.zeros((len(floors), 2 * count))]),
        b_ub=-floors,
        A_eq=np.hstack([rows, np.eye(count), -np.eye(count)]),
        b_eq=targets,
        bounds=[(None, None)] * width + [(0, None)] * 2 * count,
    ).fun


@pytest.mark.parametrize("seed", range(20))
def test_the_simplex_finds_the_minimum(seed):
    rows, cost, _, _ = draw(seed)
    floors, box = rows @ [0.3, -0.2, 0.1] - np.arange(40) % 3, np.array([[-1.0] * 3, [2.0] * 3])
    bound, vertex = minimise(rows, floors, cost[:3], box)
    least = linprog(cost[:3], -rows, -floors, bounds=box.T).fun
    assert least - 1e-8 <= bound <= least + 1e-10
    assert cost[:3] @ vertex == pytest.approx(least, abs=1e-8)
    assert (rows @ vertex >= floors - 1e-9).all()


def test_an_infeasible_program_gets_a_huge_bound():
    box = np.array([[-5.0], [5.0]])
    assert minimise(np.array([[1.0], [-1.0]]), np.array([1.0, 0.0]), np.ones(1), box)[0] > 1e9


@pytest.mark.parametrize("seed", range(20))
def test_least_deviations_finds_the_minimum(seed):
    rows, targets, weights, linear = draw(seed)
    theta = np.zeros(3)
    bound = least_deviations(rows, targets, weights, linear, theta)
    least = least_by_highs(rows, targets, weights, linear, np.empty((0, 3)), np.empty(0))
    assert least - 1e-7 <= bound <= least + 1e-10
    assert weights @ abs(targets - rows @ theta) + linear @ theta == pytest.approx(least)


def test_an_unbounded_linear_term_gives_no_bound():
    ones = np.ones(3)
    assert least_deviations(np.ones((3, 1)), ones, ones, np.array([4.0]), np.zeros(1)) == -np.inf


@pytest.mark.parametrize("seed", range(20))
def test_constrained_deviations_find_the_minimum(seed):
    rows, targets, weights, linear = draw(seed)
    normals, floors = np.array([[1.0, 0, 0], [0, -1, 0], [1, 1, -1]]), np.array([0.3, 0.1, 0.5])
    fitting = Fitting(rows, targets, weights, np.zeros(3), linear, normals, floors, np.inf)
    bound, theta = fit_absolute(fitting)
    least = least_by_highs(rows, targets, weights, linear, normals, floors)
    assert least - 1e-6 <= bound <= least + 1e-9
    assert weights @ abs(targets - rows @ theta) + linear @ theta == pytest.approx(least)
    assert (normals @ theta >= floors - 1e-9).all()


@pytest.mark.parametrize("seed", range(4))
def test_deviations_with_a_ridge_meet_their_linearisation(seed):
    """θ is optimal exactly if it is optimal with the ridge replaced by its tangent at θ."""
    rows, targets, weights, linear = draw(seed)
    ridge, free = np.array([20.0, 5, 0]), (np.empty((0, 3)), np.empty(0))
    bound, theta = fit_absolute(Fitting(rows, targets, weights, ridge, linear, *free, np.inf))
    value = weights @ abs(targets - rows @ theta) + linear @ theta + ridge @ theta**2
    below = least_by_highs(rows, targets, weights, linear + 2 * ridge * theta, *free)
    assert value - 1e-6 <= bound <= value + 1e-9
    assert below - ridge @ theta**2 == pytest.approx(value, abs=1e-3)
