"""The compiled free run of a lag model with affine argmax regions."""

import math

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import kernel
from pwaopt.numerics.switching import choose_mode, dot

# A mode whose score is this many times the blur behind has no weight to speak of.
_NEGLIGIBLE = 30


@kernel
def free_run(
    pieces: Floats,
    guards: Floats,
    X: Floats,
    centre: Floats,
    lags: Ints,
    ages: Ints,
    shocks: Floats,
    blur: float,
    limits: Floats,
) -> Floats:
    """Each row's output, with simulated lags wherever its trajectory is `ages` steps old.

    The output is pieces[k]·z + shocks[t], with z = (row − centre, 1) and k the first argmax of
    guards·z. With a `blur`, it mixes the pieces in proportion to exp(guards[k]·z / blur). Outputs
    stay between the two rows of `limits`.
    """
    modes, m, width = pieces.shape
    path, row, scores = np.zeros((len(X), m)), np.ones(width), np.zeros(modes)
    for t in range(len(X)):
        for a in range(width - 1):
            row[a] = X[t, a] - centre[a]
        for place in range(len(lags)):
            for o in range(m if lags[place] <= ages[t] else 0):
                row[place * m + o] = path[t - lags[place], o] - centre[place * m + o]
        top, total = choose_mode(guards, row, scores), 0.0
        for k in range(modes):
            if k != top and not scores[top] - scores[k] < _NEGLIGIBLE * blur:
                continue
            share = 1.0 if k == top else math.exp((scores[k] - scores[top]) / blur)
            total += share
            for o in range(m):
                path[t, o] += share * dot(pieces[k, o], row)
        for o in range(m):
            value = path[t, o] / total + shocks[t, o]
            value = limits[0, o] if value < limits[0, o] else value
            path[t, o] = limits[1, o] if value > limits[1, o] else value
    return path
