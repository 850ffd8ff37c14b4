"""A task with a closed-form oracle: choose θ in [-1, 1] to minimise Σ z θ."""

from dataclasses import dataclass

import numpy as np

from pwaopt.online.instance import OnlineInstance
from pwaopt.online.task import Block, Task


@dataclass
class Slope:
    rounds: np.ndarray
    tilt: float

    def evaluate(self, theta):
        return float((self.rounds.sum() + self.tilt) * theta[0])

    def gap_scale(self, theta, objective):
        return 1.0


def corner(problem, warm_start):
    return np.array([-1.0 if problem.rounds.sum() + problem.tilt > 0 else 1.0])


class SlopeTask(Task):
    def problem(self, history, perturbation=None):
        return Slope(history.columns[0] if len(history) else np.empty(0), perturbation or 0.0)

    def loss(self, solution, revealed):
        return float(solution[0] * revealed[0])

    def blocks(self):
        return [Block((1,), 1.0)]

    def linear(self, weights):
        return float(weights[0][0])

    def loss_scale(self, history):
        return 1.0

    def fallback(self):
        return np.zeros(1)


class Coins(OnlineInstance):
    rounds = 50

    def stream(self, rng, learner):
        while True:
            yield (rng.choice([-1.0, 1.0]),)

    def task(self):
        return SlopeTask()
