"""Values such as −9999 that a logger writes in place of a measurement."""

import numpy as np

from pwaopt.core.arrays import Bools, Floats

# A sentinel lies this many ranges beyond the range of 99% of its column.
_RANGES = 50
# More distinct values out there than this are a rare mode, and must be learned.
_DISTINCT = 3


def has_sentinel(rows: Floats) -> Bools:
    sample = np.sort(rows[:: 1 + len(rows) // 2000], axis=0)
    low, high = sample[len(sample) // 200], sample[-1 - len(sample) // 200]
    reach = np.where(high > low, _RANGES * (high - low), np.inf)
    is_far, found = (rows < low - reach) | (rows > high + reach), np.zeros(len(rows), dtype=bool)
    for column in np.flatnonzero(is_far.any(axis=0)):
        if len(np.unique(rows[is_far[:, column], column])) <= _DISTINCT:
            found |= is_far[:, column]
    return found
