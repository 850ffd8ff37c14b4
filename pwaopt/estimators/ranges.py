"""The range of each mode's training rows, and the new rows that lie outside it."""

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Bools, Floats, Ints

# New rows from the same source often pass the extremes by a little: this share of the range.
SLACK = 0.1


def spans_of(rows: Floats, modes: Ints, n_modes: int) -> Floats:
    """(modes, 2, columns): the lowest and highest value among each mode's rows; 0 without any."""
    spans = np.zeros((n_modes, 2, rows.shape[1]))
    for mode in np.unique(modes):
        own = np.ascontiguousarray(rows[modes == mode].T)
        spans[mode] = own.min(axis=1), own.max(axis=1)
    return spans


def outside(function: PWAFunction, spans: Floats, rows: Floats) -> Bools:
    """Which rows pass their mode's span, in a column that the function uses."""
    used = sorted({*function.regress_on, *function.partition.columns})
    low, high = spans[:, 0, used], spans[:, 1, used]
    slack, modes = SLACK * (high - low), function.partition.modes(rows)
    beyond = (rows[:, used] < (low - slack)[modes]) | (rows[:, used] > (high + slack)[modes])
    return np.asarray(beyond.any(axis=1))
