"""Find good plans from their scores alone: cross-entropy sampling, then a pattern search."""

import math
from collections.abc import Callable

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.oracles import work_prices
from pwaopt.oracles.run import Run

# The objectives and the breaches of a stack of plans.
Score = Callable[[Floats], tuple[Floats, Floats]]

_POPULATION = 64
_ELITE = 12
_SHAKEN = 5  # steps
# The work of the plans that are scored between two looks at the clock.
_BATCH = 0.1


class Sampler:
    """Searches a box of plans. A smaller breach always beats a smaller objective."""

    def __init__(
        self,
        score: Score,
        work: float,
        box: tuple[Floats, Floats],
        run: Run[Floats],
        random: np.random.Generator,
        admissible: Callable[[Floats], Floats],
    ) -> None:
        self._admissible = admissible
        self._score, self.work, self._run, self._random = score, work, run, random
        self.low, self.high = box

    def ranked(self, plans: Floats) -> tuple[Floats, Floats, Floats]:
        """The plans, best first, with their objectives and breaches."""
        plans, cost, breach = self._scored(plans)
        order = np.lexsort((cost, breach))
        return plans[order], cost[order], breach[order]

    def explore(self, restarts: int, rounds: int) -> Floats:
        """The best plan of each of several independent cross-entropy searches, run together."""
        shape = (restarts, _POPULATION, *self.low.shape)
        idle, each = np.clip(0.0, self.low, self.high), np.arange(restarts)[:, None]
        plans = self._random.uniform(self.low, self.high, shape)
        # Bounds may be far looser than the inputs that matter, so some plans hug the idle one.
        shrink = np.concatenate([[0], np.geomspace(1e-7, 0.3, _ELITE), np.ones(_POPULATION)])
        plans[0] = idle + shrink[:_POPULATION, None, None] * (plans[0] - idle)
        spread = np.zeros((restarts, 1, *self.low.shape))
        for turn in range(rounds):
            flat, cost, breach = self._scored(plans.reshape(-1, *self.low.shape))
            order = np.lexsort((cost.reshape(shape[:2]), breach.reshape(shape[:2])))
            elite = flat.reshape(shape)[each, order[:, :_ELITE]]
            if self._run.exhausted():
                break
            kept = 0.5 if turn else 0.0
            spread = kept * spread + (1 - kept) * elite.std(axis=1, keepdims=True)
            plans = elite.mean(axis=1, keepdims=True) + spread * self._random.standard_normal(shape)
            plans[:, 0] = elite[:, 0]
        return elite[:, 0]

    def descend(self, plan: Floats, radius: float, rounds: int, finest: float = 1e-5) -> Floats:
        """Probe each coordinate both ways, then try mixtures of the moves that the probes suggest.

        The probes' `radius`, a share of the box, shrinks as gains dry up. Wide probes see through
        the small jumps that single scenarios make when they change mode.
        """
        size, random = plan.size, self._random
        axes = np.eye(size).reshape(size, *plan.shape) * (self.high - self.low)
        momentum = np.zeros_like(plan)
        for _ in range(rounds):
            if radius < finest or self._run.exhausted():
                break
            probes, cost, breach = self._scored(
                plan + radius * np.vstack([np.zeros_like(axes[:1]), axes, -axes])
            )
            merit = breach if breach[0] > 0 else np.where(breach > 0, cost[0], cost)
            with np.errstate(all="ignore"):
                up, down = (merit[1:] - merit[0]).reshape(2, size)
                newton = np.nan_to_num(
                    (down - up) / (2 * np.maximum(up + down, 0)), posinf=3, neginf=-3
                )
            move = radius * (self.high - self.low) * newton.clip(-3, 3).reshape(plan.shape)
            count = (_POPULATION - 2, 1, 1)
            taken = random.random((count[0], *plan.shape)) < random.uniform(0.2, 2, count)
            lengths = np.exp(random.uniform(-2, 0.7, count))
            trials = (
                plan + lengths * taken * move + random.uniform(-0.5, 1.5, count).clip(0) * momentum
            )
            best_probe = probes[np.lexsort((cost, breach))[0]]
            best = self.ranked(np.vstack([[best_probe], trials]))[0][0]
            momentum, plan = best - plan, best
            if (np.abs(momentum) <= radius * (self.high - self.low) * 1.001).all():
                radius *= 0.5
        return plan

    def anneal(
        self, plan: Floats, radius: float, rounds: int, population: int = _POPULATION
    ) -> Floats:
        """Follow the weighted mean of the best samples while their spread cools.

        Many scenarios make the objective a smooth bowl with fine ripples. Averaging finds the
        broad, deep troughs among them, where a descent would stop in the nearest.
        """
        weights = np.log(population // 4 + 0.5) - np.log(np.arange(1, population // 4 + 1))
        mean, found = plan, [plan]
        for cooled in np.linspace(0, 1, rounds):
            if self._run.exhausted():
                break
            spread = radius * 18**-cooled * (self.high - self.low)
            steps = spread * self._random.standard_normal((population // 2, *plan.shape))
            plans = self.ranked(mean + np.vstack([steps, -steps[1:], np.zeros_like(steps[:1])]))[0]
            mean = np.average(plans[: len(weights)], axis=0, weights=weights)
            found.append(plans[0])
        return np.asarray(self.ranked(np.array(found))[0][0])

    def shake(self, plan: Floats, count: int) -> Floats:
        """The two best of many plans that differ from this one in a few steps in a row."""
        random, steps = self._random, np.arange(len(plan))[:, None]
        first, spread = random.integers(-2, len(plan)), np.exp(random.uniform(-4.6, -1.9))
        moved = (steps >= first) & (steps < first + _SHAKEN)
        noise = (
            moved * spread * (self.high - self.low) * random.standard_normal((count, *plan.shape))
        )
        return self.ranked(plan + noise)[0][:2]

    def scan(self, plan: Floats, points: int) -> Floats:
        """Try each coordinate across its whole range, to leave a poor basin."""
        for index in np.ndindex(plan.shape):
            if self._run.exhausted():
                break
            trials = np.repeat(plan[None], points, axis=0)
            trials[(slice(1, None), *index)] = np.linspace(
                self.low[index], self.high[index], points - 1
            )
            plan = self.ranked(trials)[0][0]
        return plan

    def _scored(self, plans: Floats) -> tuple[Floats, Floats, Floats]:
        plans = self._admissible(np.minimum(np.maximum(plans, self.low), self.high))
        cost, breach = np.full((2, len(plans)), np.inf)
        size, long = math.ceil(_BATCH / self.work), self.work * len(plans) > _BATCH / 10
        for first in range(0, len(plans), size):
            if long and self._run.seconds_left == 0:
                break
            part = slice(first, first + size)
            cost[part], breach[part] = self._score(plans[part])
        self._run.spend(work_prices.SAMPLING_ROUND() + self.work * len(plans))
        broken = ~np.isfinite(cost + breach)
        return plans, np.where(broken, np.inf, cost), np.where(broken, np.inf, breach)
