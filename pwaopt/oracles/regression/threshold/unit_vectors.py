"""Boundary vectors of max-norm 1 that put a threshold at t, and the cheapest of them.

Under argmax, mode 0's vector less mode 1's is s·direction·(1, −t), with s at least the separation.
Both vectors lie on the edge of a square, so their difference is a chord, which cuts off one of two
opposite corners. A linear cost is linear in s, and so is least at the shortest or the longest
chord. Between the points −1, 0 and 1 it is also monotone in t, and so is least at an end of a span.
A tournament's one vector is direction·(1, −t) / max(1, |t|).
"""

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import strict


@strict
def vectors(
    t: float, sign: float, direction: float, corner: int, length: float, separation: float
) -> tuple[float, float, float, float]:
    """(slope, intercept) of modes 0 and 1. `length` runs from 0, the shortest chord, to 1.

    `sign` is that of t, or either at 0. A negative `separation` stands for a tournament.
    """
    longest = 2 / max(1.0, abs(t))
    if separation < 0:
        return direction * longest / 2, -direction * t / max(1.0, abs(t)), 0.0, 0.0
    s = direction * (separation + length * (longest - separation))
    level = direction * sign
    if corner:
        return s - direction, -level, -direction, s * t - level
    return direction, level - s * t, direction - s, level


@strict
def cheapest(spans: Floats, direction: float, cost: Floats, separation: float) -> Floats:
    """For each span (low, high, sign): the least cost, and its t, corner and length."""
    best = np.empty((len(spans), 4))
    for i in range(len(spans)):
        best[i, 0] = np.inf
        for choice in range(2 if separation < 0 else 8):
            t, corner, length = spans[i, choice & 1], choice >> 1 & 1, float(choice >> 2)
            a, b, c, d = vectors(t, spans[i, 2], direction, corner, length, separation)
            total = cost[0] * a + cost[1] * b + cost[2] * c + cost[3] * d
            if total < best[i, 0]:
                best[i, 0], best[i, 1], best[i, 2], best[i, 3] = total, t, corner, length
    return best
