"""A local search under logistic or Poisson loss, by iteratively reweighted least squares.

Near a fit, the loss resembles a weighted sum of squares, on which the local searches are fast.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.losses.likelihood import LikelihoodLoss
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import offer_joined
from pwaopt.oracles.run import Run

_ROUNDS = 5
# A row's weight stays above this share of the mean, so that no working target is extreme.
_LIGHTEST = 1e-3


def reweight(context: Context, search: Callable[[Context], None]) -> None:
    """Improve the run's solution, or one piece, by a least-squares `search` around it."""
    problem, run = context.problem, context.run
    if problem.has_free_knots:
        offer_joined(context, np.zeros(len(problem.X), dtype=np.int64), np.empty(0, bool))
    for _ in range(_ROUNDS if problem.n_modes > 1 else 0):
        if run.solution is None or run.objective <= run.tolerance or run.exhausted():
            return
        working, before = _working_problem(problem, run.solution), run.objective
        own = Run(working, replace(run.options, time_limit=run.seconds_left, progress=None))
        search(Context(working, own))
        run.spend(own.work)
        if own.solution is not None:
            _offer_regions(context, own.solution)
        if run.objective > before - run.tolerance:
            return


def _working_problem(problem: ERMProblem, best: PWAFunction) -> ERMProblem:
    loss = problem.loss_function
    assert isinstance(loss, LikelihoodLoss)
    values = best.values(problem.X, best.partition.modes(problem.X))
    variances = loss.variance(values).mean(axis=1)
    curvature = np.maximum(variances, _LIGHTEST * variances.mean() + 1e-12)
    targets = values - loss.gradient(values, problem.targets) / curvature[:, None]
    weights = problem.weights * curvature / 2
    return replace(
        problem, loss="squared", y=targets.reshape(problem.y.shape), sample_weight=weights
    )


def _offer_regions(context: Context, found: PWAFunction) -> None:
    problem = context.problem
    if not problem.has_free_knots:
        context.offer(found.partition)
        return
    labels = found.partition.modes(problem.X)
    slopes = found.pieces[:, 0, problem.regress_columns.index(problem.split_columns[0])]
    is_convex = np.diff(slopes) > 0
    if isinstance(problem.continuous, str):
        is_convex[:] = problem.continuous == "convex"
    offer_joined(context, labels, is_convex)
