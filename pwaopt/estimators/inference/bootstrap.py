"""A wild bootstrap test of K modes against K + 1."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.estimators.selection.bic import EXACT
from pwaopt.estimators.selection.search import Split, quick_method
from pwaopt.estimators.selection.serial import is_dependent, serial_correlation
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.options import Options
from pwaopt.oracles.solve import solve_briefly
from pwaopt.oracles.workers import results_of


class ModeTest(NamedTuple):
    """`statistic` is n (L_K − L_{K+1}) / L_{K+1}. A small `p_value` speaks for one more mode."""

    modes: int
    statistic: float
    p_value: float
    draws: int

    def __str__(self) -> str:
        return (
            f"Test of {self.modes} mode{'s' * (self.modes != 1)} against {self.modes + 1}: "
            f"statistic {self.statistic:.4g}, p = {self.p_value:.3g} ({self.draws} bootstrap draws)"
        )


def one_more_mode(
    problem: ERMProblem, null: PWAFunction, splits: Sequence[Split], options: Options, draws: int
) -> ModeTest:
    """Each draw flips the signs of the null fit's residuals, and repeats the whole search.

    Where rows depend on their neighbours, it flips the innovations of an AR(1) process instead.
    In a panel, the rows of a group flip together.
    """
    from scipy.signal import lfilter

    check_count(draws, "draws", least=19)
    problem.loss_function.require_likelihood("the test")
    if problem.loss_function.has_link:
        raise InputError("the test needs squared or absolute loss: compare the fits' BIC instead")
    modes = null.n_modes
    if len(problem.X) < (modes + 1) * problem.min_rows:
        needed = (modes + 1) * problem.min_rows
        raise InputError(f"too few rows for the test: {needed} needed, {len(problem.X)} present")

    quick = replace(options.alone, time_limit=None, progress=None)
    statistic = partial(_statistic, problem, null, splits, quick)
    fitted = null.predict(problem.X)
    rng = np.random.default_rng(options.seed)
    shape = (len(fitted),) + (1,) * (fitted.ndim - 1)
    observed, alternative = statistic(problem.y)
    # A break that the null fit misses would look like dependence, so the wider fit decides.
    carry = 0.0
    if not problem.absorbed and is_dependent(problem.y - alternative.predict(problem.X)):
        carry = serial_correlation(problem.y - fitted)
    shocks = lfilter([1, -carry], [1], problem.y - fitted, axis=0)
    groups = problem.groups[1] if problem.absorbed else slice(None)
    flipped = (shocks * rng.choice([-1.0, 1.0], shape)[groups] for _ in range(draws))
    samples = (fitted + lfilter([1], [1, -carry], each, axis=0) for each in flipped)
    results = results_of((partial(statistic, y) for y in samples), options)
    beaten = sum(value >= observed for value, _ in results)
    return ModeTest(modes, observed, (1 + beaten) / (1 + draws), draws)


def _statistic(
    problem: ERMProblem, null: PWAFunction, splits: Sequence[Split], options: Options, y: Floats
) -> tuple[float, PWAFunction]:
    """The test's statistic for these targets, and their best fit with one more mode."""
    floor = EXACT * problem.typical_loss + 1e-300

    def best(count: int, start: PWAFunction) -> tuple[float, PWAFunction]:
        results = []
        for split in splits if count > 1 else splits[:1]:
            variant = replace(problem, y=y, n_modes=count, split_on=split)
            quick = replace(options, method=quick_method(variant, "auto"))
            usable = start if variant.may_split_on(start.partition) else None
            results.append(solve_briefly(variant, quick, usable))
            if results[-1].stop == "interrupted":
                raise KeyboardInterrupt
        winner = min(results, key=lambda result: result.objective)
        return max(winner.objective, floor), winner.solution or start

    fewer, function = best(null.n_modes, null)
    more, alternative = best(null.n_modes + 1, function)
    return len(y) * max(fewer / more - 1, 0.0), alternative
