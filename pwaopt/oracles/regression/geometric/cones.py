"""The cone of hyperplanes that separate two sets of rows, kept by its extreme rays.

This is the double-description method. A cone is a stretch of a shared pool. While it still holds
whole lines, its first entries are those lines, each in both directions. Bit b of `tight` says
that a ray lies on constraint b.

Rays and normals are padded with a zero to an even length, and loops take two entries a step.

Leaving a constraint out only enlarges a cone, so whenever there is doubt, the cut is skipped.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.lanes import Lanes, larger, load, repeat, smaller

# Fields of a cone: its first ray in the pool, its counts of rays and of whole lines, and the bits
# that its constraints occupy.
START, COUNT, LINES, BITS = CONE_FIELDS = range(4)
# What `cut` did.
EMPTY, UNCHANGED, CHANGED = range(3)
MAX_RAYS = 6000

# A ray is on a constraint below the first, and off it above the second. Between them rounding
# could make the incidences contradict each other and lose a ray.
_ON, _OFF = 3e-13, 1e-10


@inner
def cut(
    pool: Floats,
    tight: Ints,
    top: int,
    cone: Ints,
    normal: Floats,
    terms: int,
    values: Floats,
    sides: Ints,
    work: Ints,
) -> int:
    """Keep the part of `cone` where normal·w > 0, writing the new rays at `top`.

    If a whole line crosses the hyperplane, it becomes a ray, and everything else slides along it
    into the hyperplane. Otherwise the rays above the hyperplane stay, and each edge from one of
    them to a ray below gives a new ray where it crosses. `values` and `sides` are scratch space.
    The space has `terms` dimensions. The count of operations is added to `work[0]`.
    """
    start, count, lines, bits = cone[START], cone[COUNT], cone[LINES], cone[BITS]
    rays_above, rays_below, tight_below = sides[0], sides[1], sides[2]
    above, below, pivot = 0, 0, -1
    work[0] += count * (40 + 6 * terms)
    for r in range(count):
        value = 0.0
        for j in range(0, pool.shape[1], 2):
            value += pool[start + r, j] * normal[j] + pool[start + r, j + 1] * normal[j + 1]
        if _ON < abs(value) < _OFF:
            return UNCHANGED
        values[r] = value = value if abs(value) > _ON else 0.0
        rays_above[above], rays_below[below], tight_below[below] = r, r, tight[start + r]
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
            for j in range(0, pool.shape[1], 2):
                pool[end, j], pool[end, j + 1] = pool[start + r, j], pool[start + r, j + 1]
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
    work[0] += 2 * above * below
    for a in range(above):
        kept, found, neighbours = start + rays_above[a], 0, sides[3]
        tight_kept = tight[kept]
        for b in range(below):
            neighbours[np.uint64(found)] = rays_below[b]
            found += _ones(tight_kept & tight_below[b]) >= shared
        for b in range(found):
            lost = start + neighbours[b]
            common = tight_kept & tight[lost]
            # Two degenerate rays can share enough constraints and still not span an edge.
            if min(_ones(tight[kept]), _ones(tight[lost])) > shared + 1:
                holders, work[0] = 0, work[0] + count // 2
                for r in range(start + 2 * lines, start + count):
                    holders += tight[r] & common == common
                if holders > 2:
                    continue
            if end - top == MAX_RAYS:
                return UNCHANGED
            _combine(pool, kept, -values[lost - start], lost, values[kept - start], end)
            tight[end] = common | bit
            end, work[0] = end + 1, work[0] + 60 + 8 * terms
    bits = bits | bit if lines else 0
    for r in range(top, end):
        bits |= tight[r]
    cone[START], cone[COUNT], cone[BITS] = top, end - top, bits
    return CHANGED


@inner
def extremes(pool: Floats, cone: Ints, coordinates: Floats, start: int) -> tuple[Lanes, Lanes]:
    """The highest and lowest score that any ray gives the points from column `start` on.

    Every boundary in the cone is a sum of rays with weights ≥ 0, so if no ray gives a point a
    positive score, no such boundary does.
    """
    high, low, end = repeat(-1.0), repeat(1.0), cone[START] + cone[COUNT]
    for r in range(cone[START], end, 2):
        one, two = _scores(pool, r, min(r + 1, end - 1), coordinates, start)
        high, low = larger(larger(one, two), high), smaller(smaller(one, two), low)
    return high, low


@inner
def side_totals(pool: Floats, cone: Ints, coordinates: Floats, start: int) -> tuple[Lanes, Lanes]:
    """As `extremes`, for the sums of the positive scores and of the negative ones' sizes."""
    above = both = repeat(0.0)
    end = cone[START] + cone[COUNT]
    for r in range(cone[START], end, 2):
        one, two = _scores(pool, r, min(r + 1, end - 1), coordinates, start)
        two = two * (1.0 if r + 1 < end else 0.0)
        above, both = above + (larger(one, 0.0) + larger(two, 0.0)), both + (one + two)
    return above, above - both


@inner
def _scores(pool: Floats, r: int, s: int, coordinates: Floats, start: int) -> tuple[Lanes, Lanes]:
    """The points' scores under two rays, which share the loads."""
    one = two = repeat(0.0)
    for j in range(0, len(coordinates), 2):
        x, y = load(coordinates, j, start), load(coordinates, j + 1, start)
        one = one + pool[r, j] * x + pool[r, j + 1] * y
        two = two + pool[s, j] * x + pool[s, j + 1] * y
    return one, two


@inner
def _combine(pool: Floats, first: int, a: float, second: int, b: float, target: int) -> None:
    """Write a·pool[first] + b·pool[second], scaled to length 1, at `target`."""
    length = 0.0
    for j in range(0, pool.shape[1], 2):
        x = a * pool[first, j] + b * pool[second, j]
        y = a * pool[first, j + 1] + b * pool[second, j + 1]
        pool[target, j], pool[target, j + 1] = x, y
        length += x * x + y * y
    scale = 1 / np.sqrt(length)
    for j in range(0, pool.shape[1], 2):
        pool[target, j], pool[target, j + 1] = scale * pool[target, j], scale * pool[target, j + 1]


@inner
def _ones(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
