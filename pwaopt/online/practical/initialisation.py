"""From a PWA function and the history to a posterior, and back."""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.online.practical.gate import MEAN, MODE, NOISE, ROW_WEIGHT
from pwaopt.online.practical.memory import Rows
from pwaopt.online.practical.pieces import WEIGHT
from pwaopt.online.practical.posteriors import LABELS, N_MODES, N_ROWS, Posteriors, revisit

SLOTS = 384  # rows that one model remembers
SWEEPS = 4
PRIOR_ROWS = 3.0  # the weight of the pooled noise estimate in each mode's own
PRIOR_VARIANCE = 0.6  # of a whitened coefficient
BLUR = 3.0  # after n rows, the noise on a score difference has deviation BLUR / n


class Columns(NamedTuple):
    """The inputs that the boundaries and the pieces depend on."""

    split_on: tuple[int, ...]
    regress_on: tuple[int, ...]


def empty_posteriors(models: int, modes: int, d: int, m: int, columns: Columns) -> Posteriors:
    p, g = len(columns.regress_on) + 1, len(columns.split_on) + 1
    return Posteriors(
        counters=np.tile([0, 0, 0, *range(modes)], (models, 1)),
        whitening=np.zeros((models, p + g + m, d + m + 1)),
        centre=np.zeros((models, d)),
        pieces=np.zeros((models, modes, m + p, p)),
        noise=np.zeros((models, modes, m + 1)),
        gate=np.zeros((models, modes * g + 2, modes * g)),
        rows=np.zeros((models, SLOTS + 1, p + g + m)),
        factors=np.zeros((models, SLOTS + 1, 3 * modes + 2)),
    )


def initialise(
    post: Posteriors,
    j: int,
    columns: Columns,
    rows: Rows,
    regions: Partition | None,
    work: Floats,
) -> None:
    """Start model j from `regions`, or without them as one affine model.

    The pieces' prior is centred on the affine fit, and an affine model's on the mean or, for a
    target that a regressor carries over, on that regressor.
    """
    X, Y, weights, (n, d) = rows.X, rows.Y, rows.weights, rows.X.shape
    scores = np.zeros((n, 1)) if regions is None else regions.scores(X)
    labels, modes = scores.argmax(axis=1), scores.shape[1]
    carried = _carried(X, Y, columns.regress_on)
    Y = Y - X @ carried.T
    post.centre[j] = centre = _mean(X)
    X = X - centre
    to_regressors, to_terms = (_decorrelation(X, centre, chosen) for chosen in reversed(columns))
    Z, p, g = with_ones(X @ to_regressors.T), len(to_regressors) + 1, len(to_terms) + 1
    trend = np.zeros((Y.shape[1], p))
    trend[:, -1] = _mean(Y)
    if modes > 1:
        weighted = Z.T * weights
        trend += np.linalg.solve(weighted @ Z + 1e-9 * np.eye(p), weighted @ (Y - trend[:, -1])).T
    targets = Y - Z @ trend.T
    scale = _spread(targets, Y[0] + carried @ centre)
    targets /= scale

    whitening = post.whitening[j]
    whitening[:] = 0
    whitening[: p - 1, :d], whitening[p : p + g - 1, :d] = to_regressors, to_terms
    whitening[[p - 1, p + g - 1], -1] = 1
    whitening[p + g :] = -trend @ whitening[:p] / scale[:, None]
    carried_map = np.column_stack([carried, carried @ centre])
    whitening[p + g :, [*range(d), -1]] -= carried_map / scale[:, None]
    whitening[p + g :, d:-1] = np.diag(1 / scale)
    roots = np.sqrt(weights)[:, None]
    _fit_pieces(post.pieces[j, :modes], post.noise[j, :modes], roots * Z, roots * targets, labels)
    post.counters[j, :LABELS] = modes, 0, 0
    post.gate[j] = np.eye(*post.gate[j].shape)
    # Some noise on the scores keeps the posterior from collapsing where no gate fits the data.
    post.gate[j, NOISE, 0] = (BLUR / n) ** 2 + 1e-10
    if modes > 1:
        _start_gate(post, j, scores, Z, with_ones(X @ to_terms.T), targets, weights, work)


def _start_gate(
    post: Posteriors,
    j: int,
    scores: Floats,
    Z: Floats,
    terms: Floats,
    targets: Floats,
    row_weights: Floats,
    work: Floats,
) -> None:
    """Centre model j's gate on `scores`, and fit its posterior to the rows near a boundary."""
    labels, sample = scores.argmax(axis=1), slice(None, None, 1 + len(scores) // 200)
    weights = np.linalg.lstsq(terms[sample], scores[sample])[0].T
    weights -= weights.mean(axis=0)
    weights /= 2 * math.sqrt(np.mean(weights**2)) or 1.0
    post.gate[j, MEAN, : weights.size] = weights.ravel()
    near = _nearest_rows(scores, labels, SLOTS * 3 // 4)
    post.rows[j, : len(near)] = np.hstack([Z[near], terms[near], targets[near]])
    post.factors[j] = 0
    post.factors[j, np.arange(len(near)), labels[near]] = row_weights[near]
    post.factors[j, : len(near), ROW_WEIGHT] = row_weights[near]
    post.factors[j, : len(near), MODE] = labels[near]
    post.counters[j, N_ROWS] = len(near)
    for forced in (True, False):
        revisit(post, j, SWEEPS * len(near), forced, work)


def function_at(post: Posteriors, j: int, columns: Columns) -> PWAFunction:
    """Model j's posterior mean, with hard boundaries and its modes in the order of their labels."""
    (split_on, regress_on), whitening, centre = columns, post.whitening[j], post.centre[j]
    d, p, g, m = len(centre), len(regress_on) + 1, len(split_on) + 1, post.noise.shape[2] - 1
    order = mode_labels(post, j).argsort()
    units = whitening[-m:, d:-1].diagonal()[:, None]
    pieces = (post.pieces[j, order, :m] @ whitening[:p] - whitening[-m:]) / units
    weights = post.gate[j, MEAN].reshape(-1, g)[order] @ whitening[p : p + g]
    regions = Partition(weights[:, [*split_on, -1]], split_on, centre[list(split_on)])
    origin = centre[list(regress_on)]
    return PWAFunction(regions, pieces[..., [*regress_on, -1]], regress_on, origin, d, m == 1)


def mode_labels(post: Posteriors, j: int) -> Ints:
    return post.counters[j, LABELS : LABELS + post.counters[j, N_MODES]]


def _carried(X: Floats, Y: Floats, regress_on: tuple[int, ...]) -> Floats:
    """For each target, a 1 at the regressor that nearly equals it, such as its own last value."""
    X, Y = X[:: 1 + len(X) // 200], Y[:: 1 + len(X) // 200]
    carried = np.zeros((Y.shape[1], X.shape[1]))
    for output, target in enumerate(Y.T if regress_on else ()):
        distances = np.mean((X[:, regress_on] - target[:, None]) ** 2, axis=0)
        if distances.min() <= target.var() / 4:
            carried[output, regress_on[distances.argmin()]] = 1
    return carried


def _mean(rows: Floats) -> Floats:
    """Exact for a constant column."""
    return np.asarray(rows[0] + (rows - rows[0]).mean(axis=0))


def _spread(deviations: Floats, level: Floats) -> Floats:
    """The root mean square of each column; for a constant column, its size or else 1."""
    spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(deviations))
    size = np.abs(level)
    return np.where(spread > 1e-14 * size, spread, np.where(size > 1e-100, size, 1.0))


def _decorrelation(X: Floats, centre: Floats, columns: tuple[int, ...]) -> Floats:
    """The map from centred rows to uncorrelated coordinates of the chosen columns."""
    chosen = X[:, columns]
    scale = _spread(chosen, centre[list(columns)])
    chosen /= scale
    sizes, axes = np.linalg.eigh(chosen.T @ chosen / len(X))
    # A few rows say little about correlations, and a direction that never moved says nothing.
    sizes = np.where(sizes > 1e-13, sizes, 1.0) + math.exp(-1.5 * len(X) / (len(columns) + 1))
    whitening = np.zeros((len(columns), X.shape[1]))
    whitening[:, columns] = (axes / np.sqrt(sizes)).T / scale
    return whitening


def _fit_pieces(pieces: Floats, noise: Floats, Z: Floats, targets: Floats, labels: Ints) -> None:
    """Each mode's posterior. The ridge and the noise variance depend on each other, so iterate."""
    (n, p), m, modes = Z.shape, targets.shape[1], len(pieces)
    joined = np.hstack([Z, targets])
    grams = np.array([(rows := joined[labels == k]).T @ rows for k in range(modes)])
    cross, squares = grams[:, :p, p:], grams[:, p:, p:].diagonal(axis1=1, axis2=2)
    # Few rows can be fitted exactly, which says nothing about the noise. Both guards fade fast.
    least_errors = (modes * p / n) ** 2 * math.exp(-n / (10 * modes * p)) + 1e-12 * n
    caution = 25 * p / n * math.exp(-n / (4 * p)) if modes == 1 else 0.0
    variance = np.ones(m)
    for _ in range(6):
        ridge = max(variance.mean(), 1e-8) / PRIOR_VARIANCE + caution
        inverse = np.linalg.inv(grams[:, :p, :p] + ridge * np.eye(p))
        coefficients = inverse @ cross
        errors = np.maximum(squares - (coefficients * cross).sum(axis=1), 0)
        variance = (errors.sum(axis=0) + least_errors) / n
    pieces[:, :m], pieces[:, m:] = coefficients.transpose(0, 2, 1), inverse
    noise[:, :m] = errors + PRIOR_ROWS * variance
    noise[:, WEIGHT] = grams[:, p - 1, p - 1] + PRIOR_ROWS


def _nearest_rows(scores: Floats, labels: Ints, count: int) -> Ints:
    """The rows nearest to a boundary, and a few of the rest."""
    n = len(scores)
    if n <= count:
        return np.arange(n)
    sample = scores[:: 1 + n // 200]
    units = (sample[:, :, None] - sample[:, None]).std(axis=0) + 1e-200
    gaps = (scores.max(axis=1, keepdims=True) - scores) / units[labels]
    gaps[np.arange(n), labels] = np.inf
    nearness = gaps.min(axis=1)
    nearness[:: 1 + 8 * n // count] = 0
    return np.sort(np.argpartition(nearness, count)[:count])
