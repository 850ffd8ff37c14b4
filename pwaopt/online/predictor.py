"""What `OnlinePWA` needs from a preset: its options, and a predictor to play between calls."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Schedule


class OracleRequest(NamedTuple):
    """A problem for the oracle, and a warm start. With `cold`, the oracle ignores the start.

    `own_restarts` says that the predictor schedules cold calls, so the oracle need add none.
    """

    problem: ERMProblem
    start: PWAFunction | None
    cold: bool = False
    own_restarts: bool = False


class Predictor(ABC):
    """What is played between oracle calls. An answer is the prediction, followed by the mode.

    In a round the learner calls `learn`, adds the row to the history, and calls `review`. At the
    end of an epoch it calls `training_rows`, `request` and, with the oracle's answer, `admit`.
    """

    @abstractmethod
    def predict(self, x: Floats) -> Floats:
        """The answer for a row. The next call may overwrite it."""

    @abstractmethod
    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        """Take in the oracle's answer on the training rows."""

    @abstractmethod
    def model(self) -> PWAFunction:
        """The present model, with hard boundaries."""

    def learn(self, x: Floats, y: Floats) -> tuple[Floats, bool]:
        """Take in a row. Returns the answer from before its label, and whether it is an outlier."""
        return self.predict(x), False

    def review(self, history: History) -> bool:
        """Look back after a round. True discards the oracle's last answer, and ends the epoch."""
        return False

    def left_out(self) -> list[int]:
        """The rows of the history that are not training rows."""
        return []

    def training_rows(self, history: History) -> list[Floats]:
        """The inputs and targets that the oracle is to fit."""
        return history.columns

    def request(self, usual: OracleRequest, calls: int) -> OracleRequest | None:
        """What to ask in place of the `usual` request, after so many calls. None asks nothing."""
        return usual


class Preset(ABC):
    """A way to learn. It takes the learner's `epoch`, and those of `OPTIONS` that are set."""

    METHOD: ClassVar[str] = "local"  # of the default oracle
    OPTIONS: ClassVar[tuple[str, ...]] = ()
    # The options of `ERMProblem` that the predictor keeps to between calls; None means all.
    PROBLEM_OPTIONS: ClassVar[tuple[str, ...] | None] = ("split_on", "regress_on", "min_size")

    schedule: Schedule  # the default

    def __init__(self, epoch: int | Schedule | None) -> None:  # noqa: B027
        """Check the options."""

    @abstractmethod
    def predictor(self, task: RegressionTask) -> Predictor:
        """A predictor that has seen no row."""
