"""Regret against the best fixed solution in hindsight, as a proven interval."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.loop import EpochLearner
from pwaopt.oracles.oracle import Oracle


class Regret(NamedTuple):
    """A learner's loss less that of a fixed solution.

    Attributes
    ----------
    low, high : float
        The interval that holds the regret. Against the true model they are equal.
    against : {"truth", "hindsight"}
        Whether the fixed solution is the true model, or the best in hindsight.
    curve : ndarray
        Entry t is the regret over the first t + 1 rounds, against the solution that was found.
    """

    low: float
    high: float
    against: Literal["truth", "hindsight"]
    curve: Floats

    @property
    def value(self) -> float | list[float]:
        return self.low if self.against == "truth" else [self.low, self.high]


def hindsight_regret(
    learner: EpochLearner[Any], losses: Any, oracle: Oracle | None = None
) -> Regret:
    """Regret against the best fixed solution over all of a learner's rounds.

    One solve starts from the learner's last answer and, unless that gives a proof, another starts
    from nothing. Neither is one of the learner's oracle calls.

    Parameters
    ----------
    learner : EpochLearner
        The learner that played the rounds.
    losses : array-like
        Its loss in each round.
    oracle : Oracle, optional
        What finds the best fixed solution. The default is ``Oracle("auto")``.

    Returns
    -------
    Regret
        The interval [loss − objective, loss − bound].

    Examples
    --------
    >>> from pwaopt import OnlinePWA
    >>> x, learner = np.sin(np.arange(30.0)), OnlinePWA(2)
    >>> losses = (learner.learn_many(x, abs(x)) - abs(x)) ** 2
    >>> regret = hindsight_regret(learner, losses)
    >>> bool(np.isclose(regret.high, losses.sum()))  # two pieces fit |x| exactly
    True
    """
    problem = learner.hindsight()
    oracle, results = oracle or Oracle("auto"), []
    starts = [None] if learner.solution is None else [learner.solution, None]
    # A search that starts from the learner's answer can stay stuck where the learner is.
    for start in starts:
        results.append(oracle(problem, start, cold=start is None))
        if results[-1].stop == "interrupted":
            raise KeyboardInterrupt
        if results[-1].status == "optimal":
            break
    result = min(results, key=lambda found: found.objective)
    bound = min(max(found.bound for found in results), result.objective)
    total = float(np.sum(losses))
    if isinstance(problem, ERMProblem) and problem.loss_function.has_fit:
        bound = max(bound, 0.0)  # the local search claims no bound, but these losses have one
    if result.solution is None:
        return Regret(-math.inf, total - bound, "hindsight", np.empty(0))
    curve = np.cumsum(losses - learner.task.losses(result.solution, learner.history))
    return Regret(total - result.objective, total - bound, "hindsight", curve)
