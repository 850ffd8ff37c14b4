"""What `OnlinePWA` needs from a preset: its options, and a predictor to play between calls."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Schedule


class OracleAccess(Protocol):
    """The learner's oracle, as a predictor sees it. Calls are logged, and a failure gives None."""

    @property
    def wants_cold(self) -> bool:
        """Whether there is no last answer, or the schedule has found it wrong."""

    def refit(self, X: Floats, Y: Floats) -> PWAFunction | None:
        """The fit to these rows, from the last answer."""

    def fit(
        self, X: Floats, Y: Floats, start: PWAFunction | None, **options: Any
    ) -> PWAFunction | None:
        """The fit with further `options` of `ERMProblem`, from `start` alone or else afresh."""


class Predictor(ABC):
    """What is played between oracle calls. An answer is the prediction, followed by the mode.

    In a round the learner calls `learn`, adds the row to the history, and calls `review` if that
    `is_due`. At the end of an epoch it calls `refit`.
    """

    origin = 0  # the round from which the schedule counts
    is_due = False
    latest: Floats  # the inputs that `learn` last had, with a value in each gap

    @abstractmethod
    def predict(self, x: Floats) -> Floats:
        """The answer for a row. The next call may overwrite it."""

    @abstractmethod
    def model(self) -> PWAFunction:
        """The present model, with hard boundaries."""

    def learn(self, x: Floats, y: Floats, weight: float) -> tuple[Floats, bool]:
        """Take in a row. Returns the answer from before its label, and whether it is an outlier."""
        self.latest = x
        return self.predict(x), False

    def review(self, oracle: OracleAccess) -> bool:
        """Look back after a round. True discards the oracle's last answer, and ends the epoch."""
        return False

    def refit(self, history: History, oracle: OracleAccess) -> None:
        X, Y = history.columns
        if answer := oracle.refit(X, Y):
            self.admit(X, Y, answer)

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        """Take in the oracle's answer on the whole history, unless `refit` does otherwise."""
        raise NotImplementedError

    def interval(self, x: Floats, level: float) -> tuple[Floats, Floats]:
        raise InputError("only the preset 'practical' gives intervals")

    def mode_probabilities(self, x: Floats) -> Floats:
        return np.asarray(np.eye(self.model().n_modes)[int(self.predict(x)[-1])])

    def left_out(self) -> list[int]:
        """The rounds whose rows are not fitted, as outliers."""
        return []

    def changes(self) -> list[Any]:
        return []

    def training_inputs(self, history: History) -> Floats:
        return history.columns[0]

    # The rest is for a preset that `IS_ADAPTIVE`.

    def widen(self, task: RegressionTask, first: Floats) -> None:
        """Get ready for further inputs, whose `first` values come with the next row."""
        raise NotImplementedError

    def stand_in(self) -> "Predictor":
        """A copy that plays while another thread refits this one."""
        raise NotImplementedError


class Preset(ABC):
    """A way to learn. It takes the learner's `epoch`, and those of `OPTIONS` that are set."""

    METHOD: ClassVar[str] = "local"  # of the default oracle
    OPTIONS: ClassVar[tuple[str, ...]] = ()
    # The options of `ERMProblem` that the predictor keeps to between calls; None means all.
    PROBLEM_OPTIONS: ClassVar[tuple[str, ...] | None] = ("split_on", "regress_on", "min_size")
    # Whether its predictor can choose its modes, and takes weights, gaps and further inputs.
    IS_ADAPTIVE: ClassVar[bool] = False

    schedule: Schedule  # the default
    max_rows: int | None = None
    background = False
    chooses_modes = False

    def __init__(self, epoch: int | Schedule | None) -> None:  # noqa: B027
        """Check the options."""

    @abstractmethod
    def predictor(self, task: RegressionTask) -> Predictor:
        """A predictor that has seen no row."""
