"""Regret against the best fixed solution in hindsight, as a proven interval."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.loop import EpochLearner
from pwaopt.oracles.oracle import Oracle


class Regret(NamedTuple):
    """`curve[t]` is the learner's loss less the comparator's over the first t + 1 rounds."""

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
    """[loss − objective, loss − bound], for the `losses` of all the learner's rounds.

    The solve is not one of the learner's oracle calls.
    """
    problem = learner.hindsight()
    result = (oracle or Oracle("auto"))(problem, learner.solution)
    if result.stop == "interrupted":
        raise KeyboardInterrupt
    total, bound = float(np.sum(losses)), result.bound
    if isinstance(problem, ERMProblem) and problem.loss_function.has_fit:
        bound = max(bound, 0.0)  # the local search claims no bound, but these losses have one
    if result.solution is None:
        return Regret(-math.inf, total - bound, "hindsight", np.empty(0))
    curve = np.cumsum(losses - learner.task.losses(result.solution, learner.history))
    return Regret(total - result.objective, total - bound, "hindsight", curve)
