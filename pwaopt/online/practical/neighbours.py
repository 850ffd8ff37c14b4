"""A correction of the blend from the latest rows, for what no PWA model explains.

Real streams are curved, and their errors persist. So the errors and targets of similar recent rows,
and of the last row, are the regressors of a small recursive least-squares fit of the blend's error.
Where they say nothing, as on planted data, it is switched off: it applies only while it has
been gaining.
"""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import strict_helper
from pwaopt.online.practical.pieces import forget, update_piece

WINDOW = 256  # rows
N_TERMS = 5
PRIOR_VARIANCE = 0.1
FORGETTING = 0.004
LARGEST_ERROR = 4.0  # in usual errors; a shock says little about the rows around it
COUNT, USUAL_DISTANCE, DISTANCE = range(3)  # entries of `tally`


class Neighbours(NamedTuple):
    """Sizes: d inputs, m outputs, W rows, t terms."""

    recent: Floats  # (d + 2 m + 1, W): inputs, targets and errors in a ring, then scratch
    metric: Floats  # (d,): the weight of each input's squared difference
    fits: Floats  # (m, 1 + t, t): for each output a piece, as in pieces.py
    gains: Floats  # (m, 2): discounted sums of the relative gains, and of their squares
    tally: Floats


def empty_neighbours(d: int, m: int) -> Neighbours:
    fits = np.zeros((m, N_TERMS + 1, N_TERMS))
    fits[:, 1:] = PRIOR_VARIANCE * np.eye(N_TERMS)
    recent = np.zeros((d + 2 * m + 1, WINDOW))
    return Neighbours(recent, np.zeros(d), fits, np.zeros((m, 2)), np.zeros(3))


@strict_helper
def correct(
    state: Neighbours,
    x: Floats,
    blend: Floats,
    deviations: Floats,
    ratios: Floats,
    terms: Floats,
    corrected: Floats,
) -> None:
    """Set each output's `terms`, and its `corrected` prediction.

    A recent row at squared distance s has the weight (least s / s)², as in Shepard's method. No
    term is far above the error that is expected here, which is `deviations` times `ratios`.
    """
    recent, tally, d, m = state.recent, state.tally, len(x), len(terms)
    count, last = min(int(tally[COUNT]), WINDOW), (int(tally[COUNT]) - 1) % WINDOW
    weights, least, total = recent[-1], np.inf, 0.0
    for i in range(count):
        weights[i] = 1e-6
    for c in range(d):
        value, unit, column = x[c], state.metric[c], recent[c]
        for i in range(count):
            weights[i] += unit * (column[i] - value) ** 2
    for i in range(count):
        least = min(least, weights[i])
    latest = 1 / (1 + weights[last] / (4 * d))
    for i in range(count):
        weights[i] = (least / weights[i]) ** 2
    tally[DISTANCE] = least if count else 0.0
    nearness = tally[USUAL_DISTANCE] / (tally[USUAL_DISTANCE] + 4 * least)
    for o in range(m):
        total, target, error = 0.0, 0.0, 0.0
        for i in range(count):
            total += weights[i]
            target += weights[i] * recent[d + o, i]
            error += weights[i] * recent[d + m + o, i]
        corrected[o] = blend[o]
        for a in range(N_TERMS):
            terms[o, a] = 0.0
        if total > 0:
            terms[o, 0] = error / total
            terms[o, 1] = nearness * error / total
            terms[o, 2] = nearness * (target / total - blend[o])
            terms[o, 3] = latest * recent[d + m + o, last]
            terms[o, 4] = latest * (recent[d + o, last] - blend[o])
        share = min(max(state.gains[o, 0] / math.sqrt(state.gains[o, 1] + 1e-9), 0.0), 1.0)
        most = 2 * LARGEST_ERROR * deviations[o] * ratios[o]
        for a in range(N_TERMS):
            terms[o, a] = min(max(terms[o, a], -most), most)
            corrected[o] += share * state.fits[o, 0, a] * terms[o, a]


@strict_helper
def remember(
    state: Neighbours,
    x: Floats,
    y: Floats,
    weight: float,
    blend: Floats,
    terms: Floats,
    units: Floats,
    work: Floats,
) -> None:
    """Learn the row that `correct` has just met. `units` are the outputs' usual errors."""
    recent, tally, d, m = state.recent, state.tally, len(x), len(y)
    slot, errors, gain, noise = int(tally[COUNT]) % WINDOW, work[0, :1], work[1], work[2, :2]
    tally[COUNT] += 1
    tally[USUAL_DISTANCE] += (tally[DISTANCE] - tally[USUAL_DISTANCE]) / min(tally[COUNT], 50)
    for c in range(d):
        recent[c, slot] = x[c]
    for o in range(m):
        row, error = terms[o], y[o] - blend[o]
        recent[d + o, slot], most = y[o], LARGEST_ERROR * units[o]
        recent[d + m + o, slot] = min(weight, 1.0) * min(max(error, -most), most)
        left = error
        for a in range(N_TERMS):
            left -= state.fits[o, 0, a] * row[a]
        relative = (error**2 - left**2) / (error**2 + left**2 + (2 * units[o]) ** 2 + 1e-300)
        state.gains[o, 0] += relative - FORGETTING / 2 * state.gains[o, 0]
        state.gains[o, 1] += relative**2 - FORGETTING * state.gains[o, 1]
        # In units that include its own size, no single row can swing the fit.
        row[N_TERMS], size = error, (2 * units[o]) ** 2 + 1e-300
        for a in range(N_TERMS + 1):
            size += row[a] ** 2 / 8
        for a in range(N_TERMS + 1):
            row[a] /= math.sqrt(size)
        noise[0] = noise[1] = 0.0
        update_piece(state.fits[o], noise, row, min(weight, 1.0), errors, gain)
        forget(state.fits[o], row, FORGETTING, errors, gain)
