"""Fitted powers with their intervals, beside those that the theorems give."""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.benchmark.page import figure
from pwaopt.benchmark.results import Row
from pwaopt.numerics.arrays import Floats

RESAMPLES = 2000
LEAST_POINTS = LEAST_SEEDS = 3


class Estimate(NamedTuple):
    """The 95% interval comes from resampling whole seeds. With too few seeds there is none."""

    value: float
    interval: tuple[float, float] | None

    @property
    def is_too_wide(self) -> bool:
        low, high = self.interval or (0, 0)
        return not high - low <= 2 * max(abs(self.value), 0.5)

    def __str__(self) -> str:
        if self.is_too_wide:
            return "interval too wide"
        ends = self.interval and " to ".join(figure(round(end, 2) + 0.0) for end in self.interval)
        return figure(round(self.value, 2) + 0.0) + (f" ({ends})" if ends else "")


class Theorem(NamedTuple):
    """The power of 1/ε in the calls, and those of the other three in the regret."""

    calls: float | None = None
    rounds: float | None = None
    smoothness: float | None = None
    dimension: float | None = None


def resampled(values: Floats) -> Floats:
    """The mean over the first axis, which is the seeds, and then the mean of each resample."""
    seeds = len(values)
    shares = np.full((1, seeds), 1 / seeds)
    if seeds >= LEAST_SEEDS:
        draws = np.random.default_rng(0).multinomial(seeds, shares[0], RESAMPLES)
        shares = np.vstack([shares, draws / seeds])
    # Equal counts of calls must stay equal under any weights.
    return np.asarray(values[0] + np.tensordot(shares, values - values[0], 1))


def estimate(values: Floats) -> Estimate:
    """From a figure's value on each row of `resampled`."""
    if len(values) == 1:
        return Estimate(float(values[0]), None)
    low, high = np.quantile(values[1:], [0.025, 0.975], method="nearest")
    return Estimate(float(values[0]), (float(low), float(high)))


def slope(x: Floats, regret: Floats) -> Estimate | None:
    """Of log mean regret against log x, if the means are positive. `regret` is (seeds, levels)."""
    means = resampled(regret)
    return estimate(log_slopes(x, means)) if (means[0] > 0).all() else None


def log_slopes(x: Floats, means: Floats) -> Floats:
    """For each row of `means`. A resampled regret below zero counts as very small."""
    centred = np.log(x) - np.log(x).mean()
    logs = np.log(np.maximum(means, 1e-9 * means[0].max()))
    return np.asarray(logs @ centred / (centred @ centred))


def theorem(row: Row) -> Theorem:
    """What the papers prove for this learner and class, without logarithms."""
    name, options = row["job"].learner.name, row["job"].learner.options
    if not row["smoothness"]:
        return Theorem()
    if name == "pwa" and options.get("preset") == "paper":
        return Theorem(2.0, 35 / 36)  # from T^(1/18) calls
    if name != "ftpl" or (options.get("eta") == 0 and not row["job"].learner.family):
        return Theorem()
    if options.get("perturbation") == "gaussian":
        return Theorem(4.0, 4 / 5, -2 / 5)
    if (degree := int(options.get("degree", row["degree"]))) == 1:
        return Theorem(2.0, 2 / 3, -1 / 3, 1 / 3 if row["class"] == "planning" else 2 / 3)
    power = (4 * degree - 2) / (4 * degree - 1)
    return Theorem(2.0 * degree, power, -power, degree * power)


def verdict(fit: Estimate, proven: float | None) -> str:
    """The theorems are upper bounds, so only a steeper power than theirs is at odds with them."""
    if fit.interval is None:
        return "too few seeds"
    if proven is None:
        return ""
    if fit.is_too_wide:
        return "inconclusive"
    low, high = sorted(math.copysign(1, proven) * end for end in fit.interval)
    if low > abs(proven):
        return "steeper than the theorem's"
    return "flatter than the theorem's" if high < abs(proven) else "agrees"
