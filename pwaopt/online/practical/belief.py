"""Kernels that keep a posterior over one PWA model up to date, a row at a time.

Each piece is a Bayesian linear regression. The gate's weights have a Gaussian posterior.
Rows whose mode or sites are in doubt are remembered and visited again.

All of it is in whitened coordinates. `Beliefs` stacks several models; `j` picks one.
"""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import strict, strict_helper
from pwaopt.online.practical.gate import change_mode, mode_chances, refit_sites, score_moments
from pwaopt.online.practical.pieces import likelihood, piece_errors, shift_piece

NEGLIGIBLE = 1e-3  # a smaller change of a row's share is not worth an update
REVISITS = 40  # remembered rows visited again for each row in doubt, while credit lasts
CREDIT = 2.0  # visits earned in each round


class Beliefs(NamedTuple):
    """Sizes: M models, K modes, d inputs, m outputs, p regressors, g gate terms, S slots."""

    counters: Ints  # (M, 3 + K): modes in use, rows remembered, next slot, modes' labels
    frame: Floats  # (M, p + g + m, d + m + 1): (x - centre, y, 1) to (regressors, terms, target)
    centre: Floats  # (M, d)
    pieces: Floats  # (M, K, m + p, p): coefficients, then the inverse Gram matrix
    noise: Floats  # (M, K, m + 1): sums of squared errors, then their count
    gate: Floats  # (M, K g + 2, K g): covariance, the variance of the scores' noise, mean
    rows: Floats  # (M, S, p + g + m): remembered rows, whitened
    marks: Floats  # (M, S, 3 K + 1): shares of the pieces, site precisions, site shifts, mode


@strict_helper
def _whiten(frame: Floats, centre: Floats, x: Floats, row: Floats) -> None:
    """The whitened row for y = 0."""
    for i in range(len(row)):
        total = frame[i, -1]
        for c in range(len(x)):
            total += frame[i, c] * (x[c] - centre[c])
        row[i] = total


@strict_helper
def visit(
    pieces: Floats,
    noise: Floats,
    gate: Floats,
    modes: int,
    row: Floats,
    mark: Floats,
    forced: bool,
    work: Floats,
) -> bool:
    """Bring a row's shares and sites up to date. Returns whether it is still in doubt.

    With `forced` the row keeps its mode, and the gate must agree with it.
    """
    count, p, m = len(pieces), pieces.shape[2], noise.shape[1] - 1
    terms, own = row[p : len(row) - m], int(mark[-1])
    moments, chances, fits = work[: count + 1], work[count + 1, :count], work[count + 2]
    errors, lever = work[count + 3, :m], work[count + 4]
    score_moments(gate, modes, terms, moments)
    doubtful = False
    if forced:
        for k in range(modes):
            fits[k] = 1.0 if k == own else 1e-12
    else:
        mode_chances(moments, modes, mark, chances)
        best = -np.inf
        for k in range(modes):
            leverage = piece_errors(pieces[k], row, errors, lever)
            fits[k] = likelihood(noise[k], errors, leverage, mark[k])
            best = max(best, fits[k])
        total, mode = 0.0, 0
        for k in range(modes):
            fits[k] = math.exp(max(fits[k] - best, -25.0))
            chances[k] *= fits[k]
            total += chances[k]
            if chances[k] > chances[mode]:
                mode = k
        for k in range(modes):
            change = chances[k] / total - mark[k]
            if abs(change) > NEGLIGIBLE:
                shift_piece(pieces[k], noise[k], row, change, errors, lever)
                mark[k] += change
        doubtful = mark[mode] < 1 - 10 * NEGLIGIBLE
        if mode != own:
            change_mode(gate, modes, terms, mark, mode, lever)
            score_moments(gate, modes, terms, moments)
    return refit_sites(gate, modes, terms, mark, fits, moments, lever) or doubtful


@strict
def revisit(beliefs: Beliefs, j: int, visits: int, forced: bool, work: Floats) -> None:
    """Visit remembered rows in turn."""
    counters, rows, marks = beliefs.counters[j], beliefs.rows[j], beliefs.marks[j]
    pieces, noise, gate = beliefs.pieces[j], beliefs.noise[j], beliefs.gate[j]
    for _ in range(visits):
        slot = counters[2] % counters[1]
        counters[2] = slot + 1
        doubtful = visit(pieces, noise, gate, counters[0], rows[slot], marks[slot], forced, work)
        if not doubtful and not forced and counters[1] > len(rows) // 2:
            counters[1] -= 1
            for i in range(rows.shape[1]):
                rows[slot, i] = rows[counters[1], i]
            for i in range(marks.shape[1]):
                marks[slot, i] = marks[counters[1], i]


@strict_helper
def predict(beliefs: Beliefs, x: Floats, span: Floats, answers: Floats, work: Floats) -> None:
    """answers[j] is model j's posterior mean of y, its likeliest mode, and trust in it.

    The mode is -1 if the model's arithmetic has broken down.
    Far from the data a piece is mostly noise, so there the answer is drawn back towards `span`,
    the range of the targets and model 0's prior mean, the further the higher the row's leverage.
    """
    count, p, m = beliefs.pieces.shape[1], beliefs.pieces.shape[3], answers.shape[1] - 2
    row, blank = work[count + 5, : beliefs.rows.shape[2]], work[count + 6, : 3 * count + 1]
    moments, chances = work[: count + 1], work[count + 1, :count]
    priors = work[count + 2]
    for i in range(len(blank)):
        blank[i] = 0.0
    for j in range(len(answers)):
        modes, frame, pieces = beliefs.counters[j, 0], beliefs.frame[j], beliefs.pieces[j]
        if modes == 0:
            continue
        _whiten(frame, beliefs.centre[j], x, row)
        score_moments(beliefs.gate[j], modes, row[p : len(row) - m], moments)
        mode_chances(moments, modes, blank, chances)
        total, mode = 0.0, 0
        for k in range(modes):
            total += chances[k]
            if chances[k] > chances[mode]:
                mode = k
        answers[j, m] = beliefs.counters[j, 3 + mode]
        leverage = 0.0
        for k in range(modes):
            if chances[k] > 1e-6 * total:
                own = piece_errors(pieces[k], row, work[count + 3, :m], work[count + 4])
                leverage += own * (chances[k] / total) ** 2
        answers[j, m + 1] = 1 / (1 + min(leverage, 1e50) ** 2)
        noise = beliefs.noise[j, mode]
        for o in range(m):
            blend = 0.0
            for k in range(modes):
                for a in range(p):
                    blend += chances[k] / total * pieces[k, o, a] * row[a]
            target = len(row) - m + o
            unit = 1 / frame[target, len(x) + o]
            blend = (blend - row[target]) * unit
            slack = 3 * unit * max(leverage - 1, 0.0) * math.sqrt(noise[o] / noise[-1])
            if j == 0:
                priors[o] = -row[target] * unit
            inside = min(max(blend, min(span[0, o], priors[o])), max(span[1, o], priors[o]))
            answers[j, o] = min(max(inside, blend - slack), blend + slack)
        if not (total > 0 and np.isfinite(leverage + answers[j, 0])):
            answers[j, m] = -1.0


@strict_helper
def absorb(beliefs: Beliefs, x: Floats, y: Floats, credit: Floats, work: Floats) -> None:
    """Teach every model a new row."""
    # A literal False would make numba compile `visit` a second time.
    slots, forced = beliefs.rows.shape[1], len(x) < 0
    for j in range(len(credit)):
        counters, frame = beliefs.counters[j], beliefs.frame[j]
        if counters[0] == 0:
            continue
        # The last slot is scratch: with memory full, a row's sites are final at once.
        row, mark = beliefs.rows[j, counters[1]], beliefs.marks[j, counters[1]]
        _whiten(frame, beliefs.centre[j], x, row)
        for o in range(len(y)):
            target = len(row) - len(y) + o
            row[target] += frame[target, len(x) + o] * y[o]
        for i in range(len(mark)):
            mark[i] = 0.0
        pieces, noise, gate = beliefs.pieces[j], beliefs.noise[j], beliefs.gate[j]
        credit[j] += CREDIT
        if visit(pieces, noise, gate, counters[0], row, mark, forced, work):
            counters[1] = min(counters[1] + 1, slots - 1)
            visits = min(REVISITS, counters[1], int(credit[j]))
            credit[j] -= visits
            revisit(beliefs, j, visits, forced, work)
