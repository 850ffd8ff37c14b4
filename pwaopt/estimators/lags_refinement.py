"""Tuning a lag model for its free run, not for one step ahead.

A one-step fit is biased by noise in its own regressors, and its small errors add up in a free run.
The free-run error is not smooth in the boundaries, so they are blurred and then sharpened.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from pwaopt.core.arrays import Floats, Ints
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.estimators.lags import ARXModel, paired
from pwaopt.online.dynamics import dense_guards, dense_pieces
from pwaopt.oracles.jit import kernel

# Blurs, in deviations of the scores. The last stage is exact, and moves the pieces alone.
BLURS = (0.3, 0.1, 0.03, 0.01, 0.0)
STEPS = 25  # of Gauss-Newton in each stage
PULL = 0.03  # towards the one-step fit, against the free run's error at the start of a stage
ESCAPE = 20.0  # a run this many deviations from the mean output has diverged
MAX_WORK = 2e9  # rows × parameters²


def refined(starts: Sequence[ARXModel], y: Any, u: Any = None) -> ARXModel:
    """The least free-run error that a local search finds from any start, with a preference for
    models that stay bounded under other inputs."""
    return min((_search(start, y, u) for start in starts), key=lambda found: found[0])[1]


def _search(model: ARXModel, y: Any, u: Any) -> tuple[tuple[bool, float], ARXModel]:
    function, (X, Y) = model.function, model.rows(y, u)
    ages = np.concatenate([np.arange(len(rows) - model.lags.depth) for rows, _ in paired(y, u)])
    centre, level, scale = X.mean(axis=0), Y.mean(axis=0), float(Y.std(axis=0).max()) or 1.0
    pieces, guards = (_about(maps(function), centre) for maps in (dense_pieces, dense_guards))
    guards -= guards.mean(axis=0)
    guards /= ((X - centre) @ guards[:, :-1].T).std() or 1.0
    axes = [
        _axes(X - centre, chosen) for chosen in (function.regress_on, function.partition.columns)
    ]
    split = len(pieces) * Y.shape[1] * len(axes[0])
    size = split + len(guards) * len(axes[1])
    if len(X) * size**2 > MAX_WORK:
        raise InputError(f"{size} parameters on {len(X)} rows are too many to tune for a free run")
    lags = np.array(model.lags.outputs, dtype=np.int64)

    def moved(change: Floats) -> tuple[Floats, Floats]:
        on_pieces = change[:split].reshape(*pieces.shape[:2], -1) @ axes[0]
        return pieces + 0.1 * scale * on_pieces, guards + change[split:].reshape(
            len(guards), -1
        ) @ axes[1]

    def errors(change: Floats, blur: float) -> Floats:
        path = _free_run(*moved(change), X, centre, lags, ages, blur, level, 100 * scale)
        return (path - Y).ravel() / scale

    def residuals(change: Floats, blur: float, pull: float) -> Floats:
        return np.concatenate([errors(change, blur), pull * change])

    def rank(change: Floats) -> tuple[bool, float]:
        paths = (
            _free_run(*moved(change), rows, centre, lags, ages, 0.0, level, 100 * scale)
            for rows in trials
        )
        escapes = any(np.abs(path - level).max() > ESCAPE * scale for path in paths)
        return escapes, float(np.linalg.norm(errors(change, 0.0)))

    # The same inputs, shifted in time, a little larger, and also mirrored.
    trials, driven = [X.copy() for _ in range(4)], slice(len(lags) * Y.shape[1], None)
    for count, rows in enumerate(trials, 1):
        shifted = np.roll(X - centre, count * len(X) // 5, axis=0)
        rows[:, driven] = (centre + 1.2 * (-1) ** count * shifted)[:, driven]

    change = best = np.zeros(size)
    for blur in BLURS:
        pull = PULL * min(float(np.linalg.norm(errors(change, blur))), 0.2 * math.sqrt(Y.size))
        change = least_squares(
            residuals, change, args=(blur, pull), max_nfev=STEPS, x_scale="jac"
        ).x
        best = min(best, change, key=rank)
    return rank(best), replace(model, function=_function(function, *moved(best), centre))


def _about(maps: Floats, centre: Floats) -> Floats:
    """Maps of (x, 1) as maps of (x − centre, 1)."""
    maps[..., -1] += maps[..., :-1] @ centre
    return maps


def _axes(rows: Floats, columns: tuple[int, ...]) -> Floats:
    """The affine maps that a search may add: each chosen column in its own units, and 1."""
    units = np.append(rows.std(axis=0), 1.0)
    return np.diag(1 / np.where(units > 0, units, np.inf))[[*columns, -1]]


def _function(like: PWAFunction, pieces: Floats, guards: Floats, centre: Floats) -> PWAFunction:
    split, regress = list(like.partition.columns), list(like.regress_on)
    regions = replace(like.partition, weights=guards[:, [*split, -1]], origin=centre[split])
    return replace(
        like, partition=regions, pieces=pieces[..., [*regress, -1]], origin=centre[regress]
    )


@kernel
def _free_run(
    pieces: Floats,
    guards: Floats,
    X: Floats,
    centre: Floats,
    lags: Ints,
    ages: Ints,
    blur: float,
    level: Floats,
    reach: float,
) -> Floats:
    """Each row's output, with simulated lags wherever its trajectory is `ages` steps old.

    Outputs stay within `reach` of `level`, so that an unstable trial has a finite error.
    """
    modes, m, width = pieces.shape
    path, row, scores = np.zeros((len(X), m)), np.ones(width), np.zeros(modes)
    for t in range(len(X)):
        for a in range(width - 1):
            simulated = a < len(lags) * m and lags[a // m] <= ages[t]
            row[a] = (path[t - lags[a // m], a % m] if simulated else X[t, a]) - centre[a]
        top, total = 0, 0.0
        for k in range(modes):
            scores[k] = 0.0
            for a in range(width):
                scores[k] += guards[k, a] * row[a]
            top = k if scores[k] > scores[top] else top
        for k in range(modes):
            share = math.exp((scores[k] - scores[top]) / blur) if blur > 0 else 1.0 * (k == top)
            total += share
            for o in range(m):
                for a in range(width):
                    path[t, o] += share * pieces[k, o, a] * row[a]
        for o in range(m):
            path[t, o] = min(max(path[t, o] / total, level[o] - reach), level[o] + reach)
    return path
