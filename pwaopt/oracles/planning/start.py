"""The first plan: sample on a few scenarios, and refine on more and more of them."""

import math
from collections.abc import Callable

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.core.planning import PlanProblem
from pwaopt.oracles.planning.sampling import Sampler, Score
from pwaopt.oracles.run import Run

# For every `stride`-th scenario: how to score plans, and the work of scoring one.
Scorer = Callable[[int], tuple[Score, float]]

_FEW, _SOME = 24, 128


def sampled_plans(
    problem: PlanProblem, run: Run[Floats], scorer: Scorer, warm: Floats | None, restarts: int
) -> Floats:
    """Plans from different basins, best first. They may break the limits."""
    random = np.random.default_rng(run.options.seed)
    N, box = problem.n_scenarios, (problem.low, problem.high)

    def sampler(count: int) -> Sampler:
        return Sampler(*scorer(math.ceil(N / count)), box, run, random)

    few, some, everything = sampler(_FEW), sampler(_SOME), sampler(N)
    plans = few.explore(restarts, rounds=min(6 + problem.low.size, 24))
    if warm is not None:
        plans = np.vstack([[warm], plans])
    plans = some.ranked(plans)[0]
    refined = [some.descend(plan, 0.05, rounds=4) for plan in plans[: math.ceil(restarts / 2)]]
    plans = everything.ranked(np.vstack([refined, plans if warm is None else [warm]]))[0]
    best = some.descend(some.scan(plans[0], 16), 0.03, rounds=4)
    best = everything.ranked(np.array([plans[0], best]))[0][0]
    return np.vstack([[everything.descend(best, 0.02, rounds=10)], plans[1:]])
