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

_FEW, _SOME, _RESTARTS = 24, 128, 6
# The most work that the first annealing may take.
_ANNEALING = 0.5


class Start:
    """Plans from sampling. They may break the limits."""

    def __init__(self, problem: PlanProblem, run: Run[Floats], scorer: Scorer) -> None:
        self._problem, self._random = problem, np.random.default_rng(run.options.seed)
        box = problem.low, problem.high
        self._few, self._some, self.everything = (
            Sampler(*scorer(math.ceil(problem.n_scenarios / count)), box, run, self._random)
            for count in (_FEW, _SOME, problem.n_scenarios)
        )

    def plans(self, warm: Floats | None) -> Floats:
        """The best of several basins, refined, and then the others."""
        some, everything, size = self._some, self.everything, self._problem.low.size
        plans = self._few.explore(_RESTARTS, rounds=min(6 + size, 24))
        plans = some.ranked(plans if warm is None else np.vstack([[warm], plans]))[0]
        refined = [some.descend(plan, 0.05, rounds=4) for plan in plans[: _RESTARTS // 2]]
        plans = everything.ranked(np.vstack([refined, plans if warm is None else [warm]]))[0]
        best = some.descend(some.scan(plans[0], 16), 0.03, rounds=4)
        best = everything.descend(everything.ranked(np.array([plans[0], best]))[0][0], 0.02, 4)
        rounds = min(3 * size, 60, int(_ANNEALING / (64 * everything.work)))
        return np.vstack([[everything.anneal(best, 0.007, rounds)], plans[1:]])

    def another(self, plan: Floats, population: int) -> Floats:
        """Anneal afresh from `plan`, at a spread drawn at random."""
        radius = float(np.exp(self._random.uniform(np.log(0.004), np.log(0.012))))
        return self.everything.anneal(plan, radius, 80, population)
