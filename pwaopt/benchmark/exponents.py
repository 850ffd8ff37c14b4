"""The exponent p in calls ∝ (1/ε)^p, where ε is the average regret."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pwaopt.benchmark.results import Row
from pwaopt.numerics.arrays import Floats

RESAMPLES = 2000
LEAST_POINTS = LEAST_SEEDS = 3
# With one horizon the points lie along the runs. Those before this share of it are left out.
EARLIEST_SHARE = 1 / 16


class ExponentFit(NamedTuple):
    """Means over seeds at each of `rounds`. An infinite exponent: ε does not fall."""

    rounds: Floats
    calls: Floats
    epsilon: Floats
    seeds: int
    exponent: float
    interval: tuple[float, float] | None
    regret_rate: float


def fit_exponent(rounds: Floats, calls: Floats, regret: Floats) -> ExponentFit | None:
    """`calls` and `regret` are (seeds, horizons). The interval holds 95%, resampling whole seeds.

    The horizon is what the experiment sets and ε is what is noisy, so the exponent is the ratio
    of two slopes against log T. Regressing calls on ε itself would bias it towards zero.
    """
    usable = (regret.mean(axis=0) > 0) & (calls.mean(axis=0) > 0)
    if usable.sum() < LEAST_POINTS:
        return None
    rounds, calls, regret = rounds[usable], calls[:, usable], regret[:, usable]
    centred = np.log(rounds) - np.log(rounds).mean()

    def slope(values: Floats) -> Floats:
        # A resampled regret can be negative; it then counts as very small.
        logs = np.log(np.maximum(values, 1e-9 * np.abs(values).max()))
        return np.asarray(logs @ centred / (centred @ centred))

    def exponents(shares: Floats) -> Floats:
        rise, fall = slope(shares @ calls), 1 - slope(shares @ regret)
        return np.where(fall > 1e-9, rise / np.maximum(fall, 1e-9), math.inf)

    seeds = len(regret)
    even, interval = np.full(seeds, 1 / seeds), None
    if seeds > 1:
        draws = np.random.default_rng(0).multinomial(seeds, even, RESAMPLES) / seeds
        low, high = np.quantile(exponents(draws), [0.025, 0.975], method="nearest")
        interval = float(low), float(high)
    epsilon, rate = even @ regret / rounds, float(slope(even @ regret))
    return ExponentFit(rounds, even @ calls, epsilon, seeds, float(exponents(even)), interval, rate)


def has_horizons(rows: Sequence[Row]) -> bool:
    return len({row["rounds"] for row in rows}) >= LEAST_POINTS


def fit_runs(rows: Sequence[Row]) -> ExponentFit | None:
    """The fit to one learner's runs: over their horizons, or along the longest if there are few."""
    horizons = sorted({row["rounds"] for row in rows})
    if not has_horizons(rows):
        curves = [row["curve"] for row in rows if row["rounds"] == horizons[-1]]
        rounds = np.array(curves[0]["round"], dtype=float)
        late = rounds >= EARLIEST_SHARE * rounds[-1]
        along = (
            np.array([c[name] for c in curves])[:, late] for name in ("oracle_calls", "regret")
        )
        return fit_exponent(rounds[late], *along)
    runs = {(row["seed"], row["rounds"]): row for row in rows}
    seeds = sorted({seed for seed, _ in runs if all((seed, T) in runs for T in horizons)})
    if not seeds:
        return None
    tables = (
        np.array([[runs[seed, T][name] for T in horizons] for seed in seeds], dtype=float)
        for name in ("oracle_calls", "regret")
    )
    return fit_exponent(np.array(horizons, dtype=float), *tables)


def theorem(row: Row) -> float | None:
    """The exponent that the papers prove for this learner and class, if they prove one."""
    name, options = row["job"].learner.name, row["job"].learner.options
    if not row["smoothness"]:
        return None
    if name == "pwa":
        # Regret T^(35/36) from T^(1/18) calls.
        return 2.0 if options.get("preset") == "paper" else None
    if name != "ftpl" or options.get("eta") == 0:
        return None
    if options.get("perturbation") == "gaussian":
        return 4.0
    return 2.0 * int(options.get("degree", row["degree"]))


def verdict(fit: ExponentFit, proven: float | None) -> str:
    """The theorems are upper bounds, so only an exponent above theirs is at odds with them."""
    if fit.exponent == math.inf:
        return "average regret does not fall"
    if proven is None or fit.interval is None:
        return ""
    if fit.seeds < LEAST_SEEDS:
        return "too few seeds"
    if fit.interval[0] > proven:
        return "above the theorem's"
    if fit.interval[1] == math.inf:
        return "inconclusive"
    return "below the theorem's" if fit.interval[1] < proven else "agrees"
