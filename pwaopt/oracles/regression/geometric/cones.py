"""The cone of hyperplanes that separate two sets of rows, kept by its extreme rays.

This is the double-description method. A cone is a stretch of a shared pool. While it still holds
whole lines, its first entries are those lines, each in both directions. Bit b of `tight` says
that a ray lies on constraint b.

Leaving a constraint out only enlarges a cone, so whenever there is doubt, the cut is skipped.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner

# Fields of a cone: its first ray in the pool, its counts of rays and of whole lines, and the bits
# that its constraints occupy.
START, COUNT, LINES, BITS = CONE_FIELDS = range(4)
# What `cut` did.
EMPTY, UNCHANGED, CHANGED = range(3)
# Rows of the array that `extremes` fills: its two results, and two running sums.
HIGHEST, LOWEST, _FIRST_SUM, _SECOND_SUM = SCORE_ROWS = range(4)
MAX_RAYS = 6000

# A ray is on a constraint below the first, and off it above the second. Between them rounding
# could make the incidences contradict each other and lose a ray.
_ON, _OFF = 3e-13, 1e-10


@inner
def cut(
    pool: Floats, tight: Ints, top: int, cone: Ints, normal: Floats, values: Floats, sides: Ints
) -> int:
    """Keep the part of `cone` where normal·w > 0, writing the new rays at `top`.

    If a whole line crosses the hyperplane, it becomes a ray, and everything else slides along it
    into the hyperplane. Otherwise the rays above the hyperplane stay, and each edge from one of
    them to a ray below gives a new ray where it crosses. `values` and `sides` are scratch space.
    """
    start, count, lines, bits = cone[START], cone[COUNT], cone[LINES], cone[BITS]
    terms = len(normal)
    rays_above, rays_below = sides[0], sides[1]
    above, below, pivot = 0, 0, -1
    for r in range(count):
        value = 0.0
        for j in range(terms):
            value += pool[start + r, j] * normal[j]
        if _ON < abs(value) < _OFF:
            return UNCHANGED
        values[r] = value = value if abs(value) > _ON else 0.0
        rays_above[above], rays_below[below] = r, r
        above, below = above + (value > 0), below + (value < 0)
        if r < 2 * lines and value > 0 and (pivot < 0 or value > values[pivot]):
            pivot = r
    bit = ~bits & (bits + 1)  # the lowest free one
    if not above:
        return EMPTY
    if not below or bit >= 1 << 62 or top + MAX_RAYS > len(pool):
        return UNCHANGED

    end = top
    for r in range(count):
        if pivot >= 0 and r // 2 != pivot // 2:
            _combine(pool, start + r, values[pivot], start + pivot, -values[r], end)
        elif pivot < 0 and values[r] >= 0:
            _combine(pool, start + r, 1.0, start + r, 0.0, end)
        else:
            continue
        tight[end] = tight[start + r] | (bit if pivot >= 0 or values[r] == 0 else 0)
        end += 1
    if pivot >= 0:
        _combine(pool, start + pivot, 1.0, start + pivot, 0.0, end)
        tight[end] = bits
        cone[START], cone[COUNT] = top, end + 1 - top
        cone[LINES], cone[BITS] = lines - 1, bits | bit
        return CHANGED

    # The two ends of an edge lie on at least this many common constraints.
    shared = terms - lines - 2
    for a in range(above):
        kept = start + rays_above[a]
        for b in range(below):
            lost = start + rays_below[b]
            common = tight[kept] & tight[lost]
            if _ones(common) < shared:
                continue
            # Two degenerate rays can share enough constraints and still not span an edge.
            if min(_ones(tight[kept]), _ones(tight[lost])) > shared + 1:
                holders = 0
                for r in range(start + 2 * lines, start + count):
                    holders += tight[r] & common == common
                if holders > 2:
                    continue
            if end - top == MAX_RAYS:
                return UNCHANGED
            _combine(pool, kept, -values[lost - start], lost, values[kept - start], end)
            tight[end] = common | bit
            end += 1
    bits = bits | bit if lines else 0
    for r in range(top, end):
        bits |= tight[r]
    cone[START], cone[COUNT], cone[BITS] = top, end - top, bits
    return CHANGED


@inner
def extremes(pool: Floats, cone: Ints, chunk: Floats, size: int, scores: Floats) -> None:
    """The highest and lowest score that any ray gives each of `chunk`'s first `size` columns.

    They go to `scores[HIGHEST]` and `scores[LOWEST]`. Every boundary in the cone is a sum of rays
    with weights ≥ 0, so if no ray gives a point a positive score, no such boundary does. Rays go in
    twos and coordinates in fours, to fill the registers.
    """
    high, low, one, two = scores[HIGHEST], scores[LOWEST], scores[_FIRST_SUM], scores[_SECOND_SUM]
    for i in range(size):
        high[i], low[i], one[i], two[i] = -1.0, 1.0, 0.0, 0.0
    last, end = len(chunk) - 4, cone[START] + cone[COUNT]
    for r in range(cone[START], end, 2):
        s = min(r + 1, end - 1)
        for j in range(0, last + 1, 4):
            a, b, c, d = pool[r, j], pool[r, j + 1], pool[r, j + 2], pool[r, j + 3]
            e, f, g, h = pool[s, j], pool[s, j + 1], pool[s, j + 2], pool[s, j + 3]
            x, y, z, w = chunk[j], chunk[j + 1], chunk[j + 2], chunk[j + 3]
            carry = 1.0 if j else 0.0
            if j < last:
                for i in range(size):
                    one[i] = carry * one[i] + a * x[i] + b * y[i] + c * z[i] + d * w[i]
                    two[i] = carry * two[i] + e * x[i] + f * y[i] + g * z[i] + h * w[i]
                continue
            for i in range(size):
                first = carry * one[i] + a * x[i] + b * y[i] + c * z[i] + d * w[i]
                second = carry * two[i] + e * x[i] + f * y[i] + g * z[i] + h * w[i]
                more = first if first > second else second
                less = first if first < second else second
                high[i] = more if more > high[i] else high[i]
                low[i] = less if less < low[i] else low[i]


@inner
def _combine(pool: Floats, first: int, a: float, second: int, b: float, target: int) -> None:
    """Write a·pool[first] + b·pool[second], scaled to length 1, at `target`."""
    length = 0.0
    for j in range(pool.shape[1]):
        pool[target, j] = a * pool[first, j] + b * pool[second, j]
        length += pool[target, j] ** 2
    scale = 1 / np.sqrt(length)
    for j in range(pool.shape[1]):
        pool[target, j] *= scale


@inner
def _ones(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
