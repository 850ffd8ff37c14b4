"""Small coefficients. Solvers take an entry up to 1e-9 for zero, and so solve another program."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Floats
from pwaopt.solvers.program import MatrixProgram

_DROPPED = 1e-9
# A solver's absolute tolerance would bend a row whose entries are all smaller than this.
_SMALL_ROW = 1e-2
# An entry this small matters only on a variable that can go this far.
_SMALL_ENTRY, _FAR = 1e-5, 1e4
# Scaling goes no further than this. Solvers take 1e20 for infinity.
_LARGEST_ENTRY, _LARGEST_SIDE = 1e10, 1e15


def rescaled(program: MatrixProgram) -> tuple[MatrixProgram, Floats]:
    """An equivalent program with fewer small entries, and the units of its variables."""
    program = _with_rows_scaled(program)
    units = _column_units(program)
    if (units == 1).all():
        return program, units
    matrix = program.matrix
    return replace(
        program,
        cost=program.cost * units,
        matrix=_with_entries(matrix, matrix.data * units[matrix.indices]),
        lower=program.lower / units,
        upper=program.upper / units,
    ), units


def without_dropped_entries(program: MatrixProgram) -> MatrixProgram:
    """Give each row the room that its dropped entries could: a relaxation, so bounds hold."""
    matrix, cost = program.matrix, program.cost
    lost = (abs(cost) <= _DROPPED) & (cost != 0)
    lost[[i for i, j, _ in program.products if i == j]] = False
    if (cost[lost] * np.where(cost > 0, program.lower, program.upper)[lost] < -1e-5).any():
        raise SolverError("the objective has a coefficient too small for a solver: rescale it")
    small = np.flatnonzero((abs(matrix.data) <= _DROPPED) & (matrix.data != 0))
    ends = matrix.data[small] * np.array([program.lower, program.upper])[:, matrix.indices[small]]
    matters = abs(ends).max(axis=0) > _DROPPED
    if not matters.any():
        return program
    small, ends = small[matters], ends[:, matters]
    rows, height = _entry_rows(matrix)[small], matrix.shape[0]
    entries = matrix.data.copy()
    entries[small] = 0
    return replace(
        program,
        matrix=_with_entries(matrix, entries),
        row_lower=program.row_lower - np.bincount(rows, ends.max(axis=0), height),
        row_upper=program.row_upper - np.bincount(rows, ends.min(axis=0), height),
    )


def _with_rows_scaled(program: MatrixProgram) -> MatrixProgram:
    matrix, rows = program.matrix, _entry_rows(program.matrix)
    largest = np.zeros(matrix.shape[0])
    np.maximum.at(largest, rows, abs(matrix.data))
    for row, products in program.row_products.items():
        largest[row] = max(largest[row], *(abs(q) for _, _, q in products))
    if not (small := (largest > 0) & (largest < _SMALL_ROW)).any():
        return program
    sides = abs(np.array([program.row_lower, program.row_upper]))
    side = np.where(np.isinf(sides), 0, sides).max(axis=0)
    # In c·z ≤ 0, a binary z switches on a comparison of constants, and a small c is its rounding.
    on_binaries = np.bincount(rows, program.integer[matrix.indices], len(side))
    small &= ~((np.diff(matrix.indptr) == 1) & (on_binaries == 1) & (side == 0))
    factors = np.ones(len(side))
    factors[small] = _power_of_two(1 / np.maximum(largest, side / _LARGEST_SIDE)[small])
    return replace(
        program,
        matrix=_with_entries(matrix, matrix.data * factors[rows]),
        row_products={
            row: [(i, j, float(q * factors[row])) for i, j, q in products]
            for row, products in program.row_products.items()
        },
        row_lower=program.row_lower * factors,
        row_upper=program.row_upper * factors,
    )


def _column_units(program: MatrixProgram) -> Floats:
    """For a variable with a small entry that matters, the unit that centres its entries on 1."""
    cost, columns, sizes = program.cost, program.matrix.indices, abs(program.matrix.data)
    down, up = program.lower < -_FAR, program.upper > _FAR
    # Dropping a cost only lowers the bound, unless the cost falls far.
    least = np.where((cost > 0) & down | (cost < 0) & up, abs(cost), np.inf)
    np.minimum.at(least, columns, np.where(sizes > 0, sizes, np.inf))
    chosen = (least < _SMALL_ENTRY) & (down | up) & ~program.integer
    units = np.ones(len(cost))
    if chosen.any():
        for products in (program.products, *program.row_products.values()):
            chosen[[column for i, j, _ in products for column in (i, j)]] = False
        largest = abs(cost)
        np.maximum.at(largest, columns, sizes)
        least, largest = least[chosen], largest[chosen]
        wanted = np.maximum((least * largest) ** -0.5, _SMALL_ENTRY / least)
        units[chosen] = _power_of_two(np.minimum(wanted, _LARGEST_ENTRY / largest))
    return units


def _power_of_two(factors: Floats) -> Floats:
    """Scaling by a power of two rounds nothing."""
    return np.asarray(2.0 ** np.log2(factors).round().clip(0))


def _entry_rows(matrix: csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _with_entries(matrix: csr_array, entries: Floats) -> csr_array:
    return csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)
