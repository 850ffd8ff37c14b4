"""The Cholesky factorisation against SciPy."""

import numba
import numpy as np
import pytest
from scipy import linalg

from pwaopt.numerics.cholesky import back_substitute, cholesky, cholesky_solve, eliminate


@numba.njit
def solve(matrix, x):
    cholesky(matrix, np.zeros(1))
    cholesky_solve(matrix, x)
    return x


@numba.njit
def regress(gram, width):
    solutions = np.empty((len(gram) - width, width))
    loss = eliminate(gram, width, 0.0)
    back_substitute(gram, solutions)
    return loss, solutions


@pytest.mark.parametrize("size", [1, 2, 7, 30])
def test_a_positive_definite_system(size):
    rng = np.random.default_rng(size)
    rows, x = rng.normal(size=(2 * size, size)), rng.normal(size=size)
    expected = linalg.solve(rows.T @ rows, x, assume_a="pos")
    assert solve(np.triu(rows.T @ rows), x) == pytest.approx(expected)


def test_a_lost_pivot_freezes_its_direction():
    matrix = np.array([[1.0, 1, 0], [0, 1, 0], [0, 0, 4]])
    assert solve(matrix, np.array([3.0, 3, 2])) == pytest.approx([3, 0, 0.5])


@pytest.mark.parametrize(("width", "outputs"), [(1, 1), (4, 1), (5, 3)])
def test_least_squares_from_a_gram_matrix(width, outputs):
    table = np.random.default_rng(width).normal(size=(40, width + outputs))
    expected, squares, *_ = linalg.lstsq(table[:, :width], table[:, width:])
    loss, solutions = regress(np.triu(table.T @ table), width)
    assert loss == pytest.approx(squares.sum())
    assert solutions == pytest.approx(expected.T)
