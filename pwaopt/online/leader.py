"""The preset "leader": follow the leader, with any option of `ERMProblem`."""

from dataclasses import dataclass

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats
from pwaopt.online.predictor import Predictor, Preset
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Geometric, Triggered


@dataclass(eq=False)
class LeaderPredictor(Predictor):
    """Plays the oracle's last answer."""

    function: PWAFunction

    def predict(self, x: Floats) -> Floats:
        modes = self.function.partition.modes(x[None])
        return np.append(self.function.values(x[None], modes), modes)

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        self.function = answer

    def model(self) -> PWAFunction:
        return self.function


class LeaderPreset(Preset):
    PROBLEM_OPTIONS = None
    schedule = Triggered(Geometric(1.3, first=4))

    def predictor(self, task: RegressionTask) -> Predictor:
        return LeaderPredictor(task.fallback())
