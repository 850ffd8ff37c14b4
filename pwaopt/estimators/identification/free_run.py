"""The compiled free run of a lag model with affine argmax regions."""

import math

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import kernel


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

    With a `blur`, modes are mixed by a softmax. Outputs stay between the two rows of `limits`.
    """
    modes, m, width = pieces.shape
    path, row, scores = np.zeros((len(X), m)), np.ones(width), np.zeros(modes)
    for t in range(len(X)):
        for a in range(width - 1):
            row[a] = X[t, a] - centre[a]
        for place in range(len(lags)):
            for o in range(m if lags[place] <= ages[t] else 0):
                row[place * m + o] = path[t - lags[place], o] - centre[place * m + o]
        top, total = 0, 0.0
        for k in range(modes):
            score = 0.0
            for a in range(width):
                score += guards[k, a] * row[a]
            scores[k] = score
            top = k if score > scores[top] else top
        for k in range(modes):
            if k != top and not scores[top] - scores[k] < 30 * blur:
                continue
            share = 1.0 if k == top else math.exp((scores[k] - scores[top]) / blur)
            total += share
            for o in range(m):
                value = 0.0
                for a in range(width):
                    value += pieces[k, o, a] * row[a]
                path[t, o] += share * value
        for o in range(m):
            value = path[t, o] / total + shocks[t, o]
            value = limits[0, o] if value < limits[0, o] else value
            path[t, o] = limits[1, o] if value > limits[1, o] else value
    return path
