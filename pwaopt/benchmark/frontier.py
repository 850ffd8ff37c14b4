"""Oracle complexity: the fewest calls, over horizons and tunings, that reach average regret ε."""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.benchmark.exponents import LEAST_POINTS, Estimate, estimate, log_slopes, resampled
from pwaopt.numerics.arrays import Floats

LEVELS_PER_HALVING = 4
MOST_HALVINGS = 24


class Frontier(NamedTuple):
    """For each level of ε, the fewest mean calls, which are infinite if no run reaches it.

    `band` is their 95% interval. `exponent` is the p of calls ∝ (1/ε)^p, fitted to the least ε
    `reached` within each of the `budgets` of calls. It is None unless more calls halve ε.
    """

    levels: Floats
    calls: Floats
    band: Floats | None
    budgets: Floats
    reached: Floats
    exponent: Estimate | None


def levels_for(epsilons: Floats) -> Floats:
    """Falling powers of 2^(1/4) that span the positive ones of these average regrets."""
    if not (positive := epsilons[epsilons > 0]).size:
        return np.ones(1)
    top = math.ceil(math.log2(positive.max()))
    halvings = min(top - math.floor(math.log2(positive.min())), MOST_HALVINGS)
    return np.asarray(
        2.0 ** (top - np.arange(halvings * LEVELS_PER_HALVING + 1) / LEVELS_PER_HALVING)
    )


def frontier(calls: Floats, epsilon: Floats, levels: Floats) -> Frontier:
    """`calls` and `epsilon` have the axes (seeds, tunings, rising horizons).

    A tuning reaches ε at a horizon if its mean is at most ε there and at every longer one, so that
    a lucky short run buys nothing. The intervals repeat all of this on resampled seeds.
    """
    calls, epsilon = resampled(calls), resampled(epsilon)
    kept = np.maximum.accumulate(epsilon[..., ::-1], axis=-1)[..., ::-1]
    fewest = np.column_stack(
        [np.where(kept <= level, calls, math.inf).min(axis=(1, 2)) for level in levels]
    )
    band = None
    if len(fewest) > 1:
        band = np.quantile(fewest[1:], [0.025, 0.975], axis=0, method="nearest")
    budgets, reached = _within_budgets(calls[0].ravel(), kept.reshape(len(kept), -1))
    exponent = None
    if len(budgets) >= LEAST_POINTS and reached[0, 0] >= 2 * reached[0, -1]:
        # The experiment sets the calls, and ε is noisy. Regressing on ε would bias p downwards.
        fall = -log_slopes(budgets, reached)
        exponent = estimate(np.where(fall > 1e-9, 1 / np.maximum(fall, 1e-9), math.inf))
    return Frontier(levels, fewest[0], band, budgets, reached[0], exponent)


def _within_budgets(calls: Floats, epsilon: Floats) -> tuple[Floats, Floats]:
    """Each count of calls, up to the one with the least ε, and the least ε within it by resample.

    No log axis has a place for no calls or for a negative regret.
    """
    order = np.argsort(calls)
    calls, reached = calls[order], np.minimum.accumulate(epsilon[:, order], axis=1)
    is_last = np.append(np.diff(calls) > 0, True)
    usable = is_last & (calls > 0) & (reached[0] > 0) & (calls <= calls[reached[0].argmin()])
    return calls[usable], reached[:, usable]
