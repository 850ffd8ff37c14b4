"""Many least-squares sweeps at once: the rotations of `givens`, with one sweep in each lane."""

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.givens import RSS
from pwaopt.numerics.lanes import LANES, Lanes, at_most, larger, load, repeat, select, store


def lane_space(prior: Floats) -> Floats:
    """Room for a factor, a row and its weight in each lane. It starts a cache line."""
    size = (prior.size + prior.shape[1] + 1) * LANES
    space = np.zeros(size + 8)
    return space[-space.ctypes.data // 8 % 8 :][:size].reshape(-1, LANES)


@kernel
def sweep_lanes(
    table: Floats,
    weights: Floats,
    prior: Floats,
    space: Floats,
    rows: Ints,
    lengths: Ints,
    losses: Floats,
) -> int:
    """losses[s, t] becomes the loss of `prior` and rows[s, :t], for t up to lengths[s].

    A lane that ends one sweep takes up the next. Returns the number of steps that all lanes made.
    """
    width, columns = len(prior) - 1, prior.shape[1]
    row, weight = prior.size, prior.size + columns
    sweeps, places = np.empty(LANES, dtype=np.int64), np.empty(LANES, dtype=np.int64)
    for lane in range(LANES):
        sweeps[lane] = -1
    entries, waiting, steps = space[row:], 0, 0
    while True:
        is_busy = False
        for lane in range(LANES):
            s = sweeps[lane]
            if s >= 0:
                places[lane] += 1
                losses[s, places[lane]] = losses[s, places[lane] - 1] + space[weight, lane]
            while (s < 0 or places[lane] == lengths[s]) and waiting < len(lengths):
                s, places[lane], waiting = waiting, 0, waiting + 1
                losses[s, 0] = prior[RSS]
                for j in range(width):
                    for c in range(j, columns):
                        space[j * columns + c, lane] = prior[j, c]
            sweeps[lane] = s = s if s >= 0 and places[lane] < lengths[s] else -1
            i, is_busy = rows[s, places[lane]] if s >= 0 else 0, is_busy or s >= 0
            space[weight, lane] = weights[i] if s >= 0 else 0.0
            for j in range(columns):
                entries[j, lane] = table[i, j]
        if not is_busy:
            return steps
        ones = load(entries, width - 1, 0)
        for j in range(width - 1, 0, -1):
            store(entries, j, 0, load(entries, j - 1, 0))
        store(entries, 0, 0, ones)
        store(space, weight, 0, _rotate(space, width, columns, row, load(space, weight, 0)))
        steps += 1


@inner
def _rotate(space: Floats, width: int, columns: int, row: int, weight: Lanes) -> Lanes:
    """As `givens.rotate`. Entry [j, c] of the factors is space[j · columns + c]."""
    size = repeat(0.0)
    for j in range(width):
        entry = load(space, row + j, 0)
        size = larger(size, entry * entry)
    noise = weight * RESOLUTION**2 * size
    for j in range(width):
        entry, pivot = load(space, row + j, 0), load(space, j * columns + j, 0)
        skipped = at_most(pivot, 0.0) & at_most(weight * entry * entry, noise)
        entry = select(skipped, 0.0, entry)
        grown = pivot + weight * entry * entry
        inverse = 1.0 / select(skipped, 1.0, grown)
        cosine, sine = select(skipped, 1.0, pivot * inverse), weight * entry * inverse
        weight = weight * cosine
        for c in range(j + 1, columns):
            value, old = load(space, row + c, 0), load(space, j * columns + c, 0)
            store(space, row + c, 0, value - entry * old)
            store(space, j * columns + c, 0, cosine * old + sine * value)
        store(space, j * columns + j, 0, grown)
    added = repeat(0.0)
    for c in range(width, columns):
        added = added + weight * load(space, row + c, 0) * load(space, row + c, 0)
    return added
