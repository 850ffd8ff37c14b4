"""Whether a function meets a regression problem's constraints."""

from dataclasses import replace

import numpy as np

from pwaopt.core.continuity import is_continuous
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition, matches
from pwaopt.core.regression.statement import ProblemStatement
from pwaopt.numerics.arrays import Bools, Floats, Ints

# Relative to the size of what is compared. Solvers keep constraints to about this.
TOLERANCE = 1e-7


def is_feasible(
    problem: ProblemStatement, function: PWAFunction, modes: Ints, in_use: Bools
) -> bool:
    partition = function.partition
    if partition.kind == "argmax":
        partition = replace(partition, weights=partition.weights[in_use])
    sizes = np.bincount(modes, minlength=function.n_modes)
    # In a continuous fit, a piece without rows could bridge a jump between its neighbours.
    counted = sizes if problem.continuous or problem.is_segmented else sizes[sizes > 0]
    return (
        bool((counted >= problem.min_rows).all())
        and _pieces_hold(problem, function)
        and _boundaries_hold(problem, partition)
        and _joins_hold(problem, function)
        and _segments_hold(problem, function, modes)
    )


def margin_of(partition: Partition, rows: Floats, *, rescale: bool) -> float:
    """The least lead of any winner on `rows`; with `rescale`, once the slopes just fit [-1, 1]."""
    scores, slopes = partition.scores(rows), partition.weights[:, :-1]
    if partition.n_modes == 1 or not len(rows):
        return np.inf
    if partition.kind == "tournament":
        leads, size = abs(scores).min(axis=0), abs(slopes).max(axis=1, initial=0)
    else:
        leads = np.diff(np.sort(scores, axis=1)[:, -2:]).min(axis=0)
        size = np.ptp(slopes, axis=0).max(initial=0) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(leads > 0, leads / (size if rescale else 1), 0.0).min())


def _pieces_hold(problem: ProblemStatement, function: PWAFunction) -> bool:
    values = function.coefficients
    if problem.loss_function.predicts_signs:
        return bool((abs(values) == 1).all())
    excess = np.maximum(problem.lower - values, values - problem.upper)
    slack = TOLERANCE * abs(values)
    slack[..., -1] += 1e-15 * abs(values[..., :-1]) @ abs(function.origin)
    shared = values[:, :, list(problem.shared_slopes)]
    agree = not shared.size or np.allclose(shared, shared[0], rtol=TOLERANCE, atol=0)
    return bool(agree and (excess <= slack).all())


def _boundaries_hold(problem: ProblemStatement, partition: Partition) -> bool:
    if problem.margin:
        margin = margin_of(partition, problem.X, rescale=not problem.unit_boundaries)
        if margin < problem.margin * (1 - TOLERANCE):
            return False
    if not problem.unit_boundaries:
        return True
    weights = partition.weights
    # Vectors that nearly coincide can make any regions, so their norms get no leeway.
    if partition.origin.any() or (abs(abs(weights).max(axis=1) - 1) > 1e-13).any():
        return False
    return not problem.separation or all(
        abs(weights[k, :-1] - weights[l, :-1]).max(initial=0) >= problem.separation - TOLERANCE
        for k, l in matches(len(weights))
    )


def _joins_hold(problem: ProblemStatement, function: PWAFunction) -> bool:
    shape = problem.continuous
    return not shape or is_continuous(function, problem.X, shape, _target_slack(problem))


def _segments_hold(problem: ProblemStatement, function: PWAFunction, modes: Ints) -> bool:
    segments = problem.segments
    if segments.slopes and function.n_modes != problem.n_modes:
        return False
    return not segments.is_stated or segments.hold(
        function, problem.X, modes, _target_slack(problem)
    )


def _target_slack(problem: ProblemStatement) -> float:
    """How far apart two values of the fit may be, and still count as equal."""
    # One extreme target must not excuse a jump among the others.
    y = problem.targets[:: max(1, len(problem.X) // 10_000), 0]
    low, high = np.quantile(y, 0.1, method="higher"), np.quantile(y, 0.9, method="lower")
    spread = min(np.ptp(problem.y), 100 * (high - low) or np.inf)
    spread = max(spread, abs(problem.segments.values - low).max(initial=0))
    return float(TOLERANCE * spread + 1e-14 * abs(problem.y).max())
