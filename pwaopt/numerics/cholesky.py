"""The Cholesky factorisation of small symmetric matrices, for use inside kernels.

It is the form without square roots, A = Uᵀ D⁻¹ U, where U is upper triangular and D is its
diagonal. Only the upper triangle of A is read, and U overwrites it. LAPACK would cost more to call
than these sizes take, and it gives up on a singular matrix.

Loops that start at a variable count in unsigned integers. Numba then leaves out its check for a
negative index, which would keep them from being vectorised.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import inner


@inner
def eliminate(matrix: Floats, pivots: int, ridge: float) -> float:
    """Factor the leading block A of [[A, B], [Bᵀ, C]], which has `pivots` rows, plus ridge · I.

    Returns the trace of C − Bᵀ A⁻¹ B. For the Gram matrix of [X, Y], that is the residual sum of
    squares of Y on X. A ridge raises it, so with one the result is never a lower bound.
    """
    remainder = 0.0
    for i in range(len(matrix)):
        _reduce_row(matrix, i, min(i, pivots))
        if i < pivots:
            matrix[i, i] = max(matrix[i, i], 0.0) + ridge
        else:
            remainder += matrix[i, i]
    return max(remainder, 0.0)


@inner
def back_substitute(matrix: Floats, solutions: Floats) -> None:
    """After `eliminate`, fill `solutions` with (A⁻¹ B)ᵀ."""
    count, pivots = solutions.shape
    for column in range(count):
        for a in range(pivots):
            solutions[column, a] = matrix[a, pivots + column]
        _solve_upper(matrix, solutions[column])


@inner
def cholesky(matrix: Floats, stop: Floats) -> None:
    """Factor the whole matrix, or give up once `stop[0]` is set.

    A pivot that is lost to rounding becomes huge, so that solutions do not move in its direction.
    """
    for i in range(len(matrix)):
        if stop[0]:
            return
        diagonal = matrix[i, i]
        _reduce_row(matrix, i, i)
        if not matrix[i, i] > 1e-15 * diagonal:
            matrix[i, i] = 1e300


@inner
def cholesky_solve(factor: Floats, x: Floats) -> None:
    """After `cholesky`, overwrite x with A⁻¹ x."""
    for a in range(len(x)):
        multiple = x[a] / factor[a, a]
        for b in range(np.uint64(a + 1), np.uint64(len(x))):
            x[b] -= multiple * factor[a, b]
    _solve_upper(factor, x)


@inner
def _reduce_row(matrix: Floats, i: int, pivots: int) -> None:
    """Subtract from row i its part along each of the first `pivots` rows, which are finished."""
    for a in range(pivots):
        multiple = matrix[a, i] / matrix[a, a]
        if multiple == 0:  # common in a banded matrix
            continue
        for c in range(np.uint64(i), np.uint64(len(matrix))):
            matrix[i, c] -= multiple * matrix[a, c]


@inner
def _solve_upper(factor: Floats, x: Floats) -> None:
    """Overwrite x with U⁻¹ x."""
    for a in range(len(x) - 1, -1, -1):
        value = x[a]
        for b in range(np.uint64(a + 1), np.uint64(len(x))):
            value -= factor[a, b] * x[b]
        x[a] = value / factor[a, a]
