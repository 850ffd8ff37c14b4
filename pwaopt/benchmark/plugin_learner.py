"""A third party's learner, held so that it commits to each round before it sees the round."""

import copy
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import Round
from pwaopt.online.loop import EpochLearner
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Fixed
from pwaopt.online.task import Task
from pwaopt.oracles.oracle import Oracle


class PluginLearner(EpochLearner[Any]):
    """`learner` has `play` and `step`, or else `predict_one` and `learn_one`.

    Its losses are computed here, from what it played.
    """

    def __init__(self, learner: Any, task: Task[Any], oracle: Oracle) -> None:
        super().__init__(oracle, Fixed(1))
        self.learner, self._task = learner, task
        self.plays = hasattr(learner, "play") and hasattr(learner, "step")
        if not (self.plays or (hasattr(learner, "predict_one") and hasattr(learner, "learn_one"))):
            raise InputError("a learner needs play and step, or predict_one and learn_one")
        if not (self.plays or isinstance(task, RegressionTask)):
            raise NotImplementedError("a learner needs play and step to plan")

    @property
    def model(self) -> Any:
        """What an adversary may aim at."""
        shown = self.solution if self.plays else getattr(self.learner, "model", None)
        usable = shown is not None if self.plays else isinstance(shown, PWAFunction)
        return shown if usable else self.task.fallback()

    def step(self, revealed: Round) -> Round:
        copied = copy.deepcopy(revealed)
        if self.plays:
            self.solution = copy.deepcopy(self.learner.play())
            outcome = self.task.play(self.solution, revealed)
            self._note_calls()
            self.learner.step(copied)
        else:
            outcome = self._predict(copied[0], revealed[1])
            self._note_calls()
            self.learner.learn_one(
                copied[0], float(copied[1][0]) if len(copied[1]) == 1 else copied[1]
            )
        self._record(revealed, outcome[0])
        self._note_calls()
        return outcome

    def _note_calls(self) -> None:
        self.call_rounds += [self.rounds] * (self.oracle.calls - len(self.call_rounds))

    def _renew(self) -> None:
        """The learner keeps its own epochs."""

    def _predict(self, x: Floats, y: Floats) -> Round:
        assert isinstance(self.task, RegressionTask)
        prediction = np.array(self.learner.predict_one(x), dtype=float).reshape(-1)
        if prediction.shape != y.shape:
            raise InputError(f"predict_one gave {prediction.size} numbers for {y.size} outputs")
        if self.task.loss_function.predicts_signs:
            prediction = prediction.clip(-1, 1)  # beyond them the loss would be negative
        loss = self.task.row_losses(prediction[None], y[None], np.zeros(1, dtype=np.int64))
        return float(loss[0]), prediction, 0
