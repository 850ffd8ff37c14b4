"""Array types, and the size below which a scaled number is rounding."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# On scaled data, anything smaller than this counts as rounding: a row is on a boundary, or a
# column depends on the others.
RESOLUTION = 1e-12
