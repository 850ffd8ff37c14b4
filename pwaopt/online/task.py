"""What lazy FTPL needs to know about a kind of problem."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.result import Problem, Solution
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History, Round
from pwaopt.online.tuning import Constants, Tuning


class Block(NamedTuple):
    """An array of parameters, each within `radius` of the centre of its range."""

    shape: tuple[int, ...]
    radius: float


class Task(ABC, Generic[Solution]):
    """Builds problems from the history, and scores a solution on a round.

    Subclass it to run `LazyFTPL` on a problem of your own. `RegressionTask` and `PlanTask` are the
    two that pwaopt has.

    Examples
    --------
    >>> from pwaopt.online.regression import RegressionTask
    >>> task = RegressionTask(n_modes=2, n_features=1)
    >>> task.loss(task.fallback(), (np.array([1.0]), np.array([3.0])))
    9.0
    """

    @abstractmethod
    def problem(self, history: History, perturbation: Any = None) -> Problem[Solution]:
        """Total loss over `history`, plus `perturbation`. With one, the history may be empty."""

    @abstractmethod
    def loss(self, solution: Solution, revealed: Round) -> float:
        """What `solution` loses in one round."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """All parameters of a solution. Raises `InputError` if they are unbounded."""

    @abstractmethod
    def linear(self, weights: list[Floats]) -> Any:
        """The perturbation Σ ⟨weights[i], block i⟩, in the form that `problem` takes."""

    @abstractmethod
    def loss_scale(self, history: History) -> float:
        """About how much one round's loss differs between solutions. The history is not empty."""

    @abstractmethod
    def fallback(self) -> Solution:
        """What is played when there is nothing to minimise, or no call has succeeded yet."""

    def losses(self, solution: Solution, history: History) -> Floats:
        """What `solution` loses in each round. Override it if it vectorises."""
        return np.array([self.loss(solution, row) for row in zip(*history.columns, strict=True)])

    def play(self, solution: Solution, revealed: Round) -> Round:
        """The loss, then any arrays that a run should record about the round."""
        return (self.loss(solution, revealed),)

    def for_solver(self, problem: Problem[Solution]) -> Problem[Solution]:
        """The problem with whatever limits a mixed-integer solver needs for a proof."""
        return problem

    def theory(self, constants: Constants) -> Tuning:
        """The theorem's η and epoch length under the exponential perturbation."""
        raise InputError(f"no theorem gives a tuning for {type(self).__name__}")
