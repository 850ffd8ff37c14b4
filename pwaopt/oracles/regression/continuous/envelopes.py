"""Continuous fits in several columns: the highest of the pieces, the lowest, or a sum of hinges."""

from itertools import product

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import function_from_pieces, offer_joined
from pwaopt.oracles.regression.heuristics.moves import ScaledRows
from pwaopt.oracles.regression.heuristics.split_merge import SplitMerge

_RESTARTS = 8
_STEPS = 25
_SAMPLE = 2000


def bends_of(shape: bool | str) -> list[bool]:
    """Whether the fit is convex, for each case that `shape` allows."""
    return [True, False] if shape is True else [shape == "convex"]


def start_envelopes(context: Context) -> None:
    """Offer continuous fits from several starts: the local search's regions, and random ones."""
    design, problem, run, rng = context.design, context.problem, context.run, context.rng
    rows = ScaledRows.of(design)
    offer_joined(context, np.zeros(len(rows), dtype=np.int64), np.array([True]))
    if problem.n_modes == 1 or rows.gates.shape[1] == 1 or run.objective <= run.tolerance:
        return
    found = SplitMerge(rows, problem.n_modes, rng, run.exhausted).cold(patience=3)
    starts = [found.labels]
    for _ in range(_RESTARTS):
        sites = rows.gates[rng.integers(len(rows), size=problem.n_modes)]
        starts.append((rows.gates @ sites.T - np.square(sites).sum(axis=1) / 2).argmax(axis=1))
    for convex in bends_of(problem.continuous):
        trials = [_alternate(context, labels, convex) for labels in starts if not run.exhausted()]
        if trials:
            _offer_envelope(context, min(trials, key=lambda trial: trial[0])[1], convex)
    if problem.continuous is True and len(found.scores) > 2 and not run.exhausted():
        _offer_hinges(context, rows, found.scores, found.labels)


def _offer_envelope(context: Context, labels: Ints, convex: bool) -> None:
    """Fit under the joins, and offer that. A mode that is too small goes to its neighbours."""
    design = context.design
    while True:
        used, sizes = np.unique(labels, return_counts=True)
        if sizes.min() >= context.problem.min_rows:
            break
        kept = np.delete(used, sizes.argmin())
        values = design.regressors @ context.pieces.fit(labels)[1][kept, 0].T
        labels = kept[(values if convex else -values).argmax(axis=1)]
    offer_joined(context, labels, np.array([convex]))


def _alternate(context: Context, labels: Ints, convex: bool) -> tuple[float, Ints]:
    """Fit each piece to its rows, then give each row to the highest piece, in turn."""
    design, run = context.design, context.run
    best = (np.inf, labels)
    for _ in range(_STEPS):
        pieces, used = context.pieces.fit(labels)[1], np.unique(labels)
        values = design.regressors @ pieces[used, 0].T
        winners = (values if convex else -values).argmax(axis=1)
        fitted = values[np.arange(len(values)), winners]
        loss = design.weights @ design.problem.loss_function(fitted, design.targets[:, 0])
        if loss < best[0]:
            best = (loss, used[winners])
            if design.unit * loss < run.objective:
                run.offer(function_from_pieces(design, pieces, labels, np.array([convex])))
        if (labels == (labels := used[winners])).all() or loss > 1.5 * best[0]:
            break
    return best


def _offer_hinges(context: Context, rows: ScaledRows, scores: Floats, labels: Ints) -> None:
    """Fits that bend both ways: parallel hinges, or so few that all their cells are modes."""
    modes, terms = context.problem.n_modes, scores.shape[1]
    leaders = np.sort(np.argsort(rows.gates @ scores.T, axis=1)[:, -2:], axis=1)
    pairs, counts = np.unique(leaders, axis=0, return_counts=True)
    boundaries = [scores[k] - scores[l] for k, l in pairs[np.argsort(-counts)][:modes]]
    boundaries = [w / np.linalg.norm(w[:-1]) for w in boundaries if w[:-1].any()]
    for boundary in boundaries[:2]:
        heights = rows.gates[:, :-1] @ boundary[:-1]
        centres = np.sort([heights[labels == k].mean() for k in np.unique(labels)])
        offsets = -(centres[1:] + centres[:-1]) / 2
        hinges = _fit_hinges(context, rows, np.append(boundary[:-1], offsets), parallel=True)
        hinges = hinges[np.argsort(-hinges[:, -1])]
        _offer_cells(context, rows, hinges, np.tri(len(hinges) + 1, len(hinges), -1))
    free: list[Floats] = []
    for boundary in boundaries:
        if 2 << len(free) <= modes and all(abs(w[:-1] @ boundary[:-1]) < 0.9 for w in free):
            free.append(boundary)
    if len(free) > 1:
        hinges = _fit_hinges(context, rows, np.ravel(free), parallel=False).reshape(-1, terms)
        _offer_cells(context, rows, hinges, np.array(list(product((0.0, 1.0), repeat=len(free)))))


def _fit_hinges(context: Context, rows: ScaledRows, start: Floats, *, parallel: bool) -> Floats:
    """Move the hinges by nonlinear least squares on a sample. Parallel ones share a direction."""
    from scipy.optimize import least_squares

    terms = rows.gates.shape[1]
    sample = rows.subset(context.rng.permutation(len(rows))[:_SAMPLE])

    def hinges(point: Floats) -> Floats:
        if not parallel:
            return point.reshape(-1, terms)
        direction, offsets = point[: terms - 1], point[terms - 1 :]
        return np.column_stack([np.tile(direction, (len(offsets), 1)), offsets])

    def residuals(point: Floats) -> Floats:
        return _hinge_fit(sample, hinges(point))[1]

    return hinges(least_squares(residuals, start, max_nfev=30).x)


def _hinge_fit(rows: ScaledRows, hinges: Floats) -> tuple[Floats, Floats]:
    """Least squares on the regressors and on max(hinge, 0): coefficients and residuals."""
    root = np.sqrt(rows.weights)
    basis = np.column_stack([rows.table[:, :-1], (rows.gates @ hinges.T).clip(0)]) * root[:, None]
    theta = np.linalg.lstsq(basis, rows.table[:, -1] * root)[0]
    return theta, basis @ theta - rows.table[:, -1] * root


def _offer_cells(context: Context, rows: ScaledRows, hinges: Floats, cells: Floats) -> None:
    """cells[k, h] is 1 where hinge h is active in mode k."""
    design = context.design
    theta = _hinge_fit(rows, hinges)[0]
    as_pieces = np.linalg.lstsq(design.regressors, rows.gates @ hinges.T)[0].T
    pieces = theta[: design.width] + (cells * theta[design.width :]) @ as_pieces
    partition = design.partition(cells @ hinges @ design.whitening.T)
    context.run.offer(design.function(partition, pieces[:, None]))
