"""Exact line searches on the hard loss: move one score, and let rows change mode one by one."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.cholesky import eliminate
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.dense import add_outer, copy, heapify, pop
from pwaopt.oracles.regression.heuristics.mixture import GRAM_RIDGE

# A long search refits at about this many of its crossings.
_REFITS = 24


class Band(NamedTuple):
    """The rows that may change mode, and totals over all rows.

    With `costs` (rows, modes) the pieces are fixed. Without, each trial refits them from `grams`.
    `winners` is a tournament's table from outcome to mode, and empty for argmax.
    """

    gates: Floats
    table: Floats
    weights: Floats
    counts: Floats
    costs: Floats
    winners: Ints
    grams: Floats
    sizes: Floats
    width: int
    min_rows: float


@kernel
def search_lines(
    band: Band,
    scores: Floats,
    moved: Ints,
    directions: Floats,
    windows: Ints,
    reach: float,
    noise: Floats,
) -> None:
    """For each a and b, move score `moved[a]` along `directions[a, b]` to the best place.

    After a step t, row i's lead is lead[i] + t · rate[i], so it changes mode at t = −lead[i] /
    rate[i] and the loss is constant in between. A heap yields these crossings in order.

    A search passes at most `windows[a, b]` rows each way, and goes no further than `reach`. Where
    no place is better, the score moves to the middle of its gap.

    Each loss gets the next entry of `noise` added, in a cycle whose length is a power of two.
    """
    gates, rows = band.gates, len(band.gates)
    lead, rate = np.empty(rows), np.empty(rows)
    sides = np.empty((rows, 2), np.int64)
    keys, items = np.empty(rows), np.empty(rows, np.int64)
    grams, sizes = np.empty(band.grams.shape), np.empty(len(band.sizes))
    losses, work = np.empty(len(sizes)), np.empty(band.grams.shape[1:])
    drawn, cycle = 0, len(noise) - 1
    for a in range(len(moved)):
        _sides_of_rows(band, scores, moved[a], lead, sides)
        for b in range(directions.shape[1]):
            for i in range(rows):
                value = 0.0
                for j in range(gates.shape[1]):
                    value += directions[a, b, j] * gates[i, j]
                rate[i] = value
            best, place, middle = np.inf, 0.0, 0.0
            drawn += 1
            first_noise = noise[drawn & cycle]
            for sign in (1.0, -1.0):
                left = 0
                for i in range(rows):
                    keys[left], items[left] = -sign * lead[i] / rate[i], i
                    crossing = (lead[i] > 0) != (sign * rate[i] > 0)
                    left += crossing & (keys[left] < reach) & (sides[i, 0] != sides[i, 1])
                heapify(keys, items, left)
                copy(band.grams, grams)
                copy(band.sizes, sizes)
                losses.fill(-1.0)
                start = _loss(band, grams, sizes, losses, work) + first_noise
                best = min(best, start - 1e-10 * abs(start) - 1e-13)
                middle += 0.5 * sign * min(keys[0] if left else reach, 1.0)
                change, due, stride = 0.0, 0, 1 + windows[a, b] // _REFITS
                for passed in range(min(left, windows[a, b])):
                    at, i = keys[0], pop(keys, items, left)
                    left -= 1
                    side = 1 if lead[i] > 0 else 0
                    old, new = sides[i, side], sides[i, 1 - side]
                    change += _move(band, grams, sizes, i, old, new)
                    losses[old], losses[new] = -1.0, -1.0
                    until = keys[0] if left else min(reach, 2 * at + 1.0)
                    if (passed >= due or len(band.costs)) and until > at * (1 + 1e-7) + 1e-9:
                        due, drawn = passed + stride, drawn + 1
                        loss = (
                            change + noise[drawn & cycle] + _loss(band, grams, sizes, losses, work)
                        )
                        if loss < best:
                            best, place = loss, sign * (at + until) / 2
            place = place if place else middle
            for i in range(rows):
                side = 1 if lead[i] > 0 else 0
                lead[i] += place * rate[i]
                if (lead[i] > 0) != side:
                    _move(band, band.grams, band.sizes, i, sides[i, side], sides[i, 1 - side])
            for j in range(gates.shape[1]):
                scores[moved[a], j] += place * directions[a, b, j]


@kernel
def small_mode_penalty(size: float, least: float) -> float:
    """1000 · max(0, min(3 · size, least − size)).

    It steers a mode that is too small towards a legal size, or towards no rows at all.
    """
    return 1e3 * max(0.0, min(3 * size, least - size))


@inner
def _sides_of_rows(band: Band, scores: Floats, moved: int, lead: Floats, sides: Ints) -> None:
    """Row i is in mode sides[i, 1] while lead[i] is positive, and else in sides[i, 0]."""
    for i in range(len(lead)):
        own, rival, runner, outcome = 0.0, -np.inf, moved, 0
        for k in range(len(scores)):
            value = 0.0
            for j in range(scores.shape[1]):
                value += scores[k, j] * band.gates[i, j]
            if k == moved:
                own = value
            else:
                outcome |= (value < 0) << k
                runner, rival = (k if value > rival else runner), max(value, rival)
        if len(band.winners):
            lead[i] = own
            sides[i, 0], sides[i, 1] = band.winners[outcome | 1 << moved], band.winners[outcome]
        else:
            lead[i], sides[i, 0], sides[i, 1] = own - rival, runner, moved


@inner
def _move(band: Band, grams: Floats, sizes: Floats, i: int, old: int, new: int) -> float:
    """Move row i between modes. Returns the change of cost if the pieces are fixed, and else 0."""
    sizes[old] -= band.counts[i]
    sizes[new] += band.counts[i]
    if len(band.costs):
        return float(band.costs[i, new] - band.costs[i, old])
    add_outer(grams[old], band.table, i, -band.weights[i])
    add_outer(grams[new], band.table, i, band.weights[i])
    return 0.0


@inner
def _loss(band: Band, grams: Floats, sizes: Floats, losses: Floats, work: Floats) -> float:
    """The modes' squared losses and size penalties. A negative entry of `losses` is refitted."""
    total = 0.0
    for k in range(len(sizes)):
        if losses[k] < 0 and not len(band.costs):
            copy(grams[k], work)
            losses[k] = eliminate(work, band.width, GRAM_RIDGE)
        total += max(losses[k], 0.0) + small_mode_penalty(sizes[k], band.min_rows)
    return total
