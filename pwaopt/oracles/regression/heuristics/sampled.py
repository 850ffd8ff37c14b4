"""An early solution from a sample, in case the time ends before the full search has one."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.run import Run

# A search on a sample gets this share of the time, and a sample that it can pass over this often.
_SHARE, _PASSES = 0.3, 10
_NARROW = 60

Search = Callable[[Context], None]


def offer_if_instant(problem: ERMProblem, run: Run[PWAFunction], search: Search) -> None:
    """Offer one piece if that takes no time to speak of. A run then never ends empty-handed."""
    is_narrow = problem.n_terms + len(problem.regress_columns) <= _NARROW
    is_simple = problem.interchangeable or problem.n_modes <= 3
    if run.solution is None and is_narrow and is_simple and _evaluation_seconds(problem) < 0.05:
        _offer(problem, run, search, 0, 0.0)


def offer_from_sample(problem: ERMProblem, run: Run[PWAFunction], search: Search) -> None:
    """Offer the fit of a local `search` if the table is large for the time, and else one piece."""
    seconds = run.seconds_left or 0.0
    affordable = int(_SHARE * max(seconds, 1) / _PASSES / _seconds_per_row(problem))
    # On a very large table, the time may allow only one evaluation.
    if run.solution is None and _evaluation_seconds(problem) < 0.5 * max(seconds, 1):
        _offer(problem, run, search, 0, 0.0)
    if len(problem.X) > 2 * max(affordable, _fewest_rows(problem)):
        _offer(problem, run, search, affordable, _SHARE * seconds)
    if run.solution is None:
        _offer(problem, run, search, 0, 0.0)


def _offer(
    problem: ERMProblem, run: Run[PWAFunction], search: Search, size: int, time_limit: float
) -> None:
    sample = _sample(problem, max(size, _fewest_rows(problem)), run.options.seed)
    own = Run(sample, replace(run.options, time_limit=time_limit, progress=None))
    context = Context(sample, own)
    if time_limit == 0 and problem.interchangeable:
        context.offer(context.design.partition(np.eye(problem.n_terms + 1)[-1:]))
    else:
        search(context)
    if own.solution is not None:
        run.offer(own.solution)


def _fewest_rows(problem: ERMProblem) -> int:
    return 100 + 2 * len(problem.regress_columns)


def _evaluation_seconds(problem: ERMProblem) -> float:
    columns = problem.n_terms + len(problem.regress_columns) + problem.n_modes
    return work_prices.EVALUATION(len(problem.X) * columns)


def _seconds_per_row(problem: ERMProblem) -> float:
    """Roughly what a row costs in one fit of pieces and boundaries."""
    columns = problem.n_terms + len(problem.regress_columns) + problem.targets.shape[1]
    seconds = 1e-7 + 2e-8 * (columns + problem.n_modes) + 5e-10 * columns**2
    loss = problem.loss_function
    is_slow = (
        (loss.is_residual and not loss.is_least_squares)
        or problem.margin
        or problem.unit_boundaries
    )
    return float(seconds * (5 * problem.n_modes if is_slow or problem.continuous else 1))


def _sample(problem: ERMProblem, size: int, seed: int) -> ERMProblem:
    total = len(problem.X)
    if size >= total:
        return problem
    rows = np.random.default_rng(seed).choice(total, size, replace=False)
    if not problem.weights[rows].any():
        rows[0] = problem.weights.argmax()
    # A mode's share of the sample may overstate its share of the table.
    expected = (problem.min_rows - 1) * size / total
    return replace(
        problem,
        X=problem.X[rows],
        y=problem.y[rows],
        sample_weight=problem.weights[rows] * total / size,
        min_size=min(size, 1 + math.ceil(expected + 3 * math.sqrt(expected))),
    )
