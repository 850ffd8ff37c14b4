"""What a run needs from any online problem."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats
from pwaopt.online.constant import ConstantLearner
from pwaopt.online.ftpl import LazyFTPL
from pwaopt.online.history import History, Round
from pwaopt.online.loop import EpochLearner
from pwaopt.online.past import Past
from pwaopt.online.task import Task
from pwaopt.online.tuning import Constants
from pwaopt.oracles.oracle import Oracle


class OnlineInstance(ABC):
    """A source of rounds and the task that they pose. An instance file's `build` returns one.

    Only `stream` and `task` are required; `pwaopt learn` and `run_online` need nothing else.

    Attributes
    ----------
    name : str
        A label for reports.
    rounds : int or None
        The default length of a run. With None, a run lasts until the stream ends.

    Examples
    --------
    >>> from pwaopt.environments.base import PredictionInstance
    >>> from pwaopt.environments.catalogue import environment
    >>> instance = PredictionInstance(environment("planted", {"inputs": 1, "modes": 2}))
    >>> isinstance(instance, OnlineInstance), instance.learners()
    (True, ('pwa', 'ftpl', 'constant'))
    """

    name: str = ""
    rounds: int | None = None

    @abstractmethod
    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        """The rounds, drawn lazily, so that an adversary can look at the learner's `Past`.

        A resumed run draws the earlier rounds again and discards them. So what is drawn from
        `rng` must not depend on the learner, and an adversary's memory is `learner.history`.
        """

    @abstractmethod
    def task(self) -> Task[Any]:
        """The kind of problem that the rounds pose."""

    def learners(self) -> tuple[str, ...]:
        """The learners that can run on it, the default first."""
        return ("ftpl", "constant")

    def oracle_options(self, learner: str, preset: str | None) -> dict[str, Any]:
        """The arguments of the default `Oracle`."""
        return {"method": "auto", "gap": 0.01}

    def constants(self, rounds: int) -> Constants:
        """What the theorems' tuning needs to know."""
        raise InputError("the theorems' tuning needs an instance whose smoothness is known")

    def make_learner(
        self, name: str, oracle: Oracle, rounds: int | None, seed: int, **options: Any
    ) -> EpochLearner[Any]:
        if name == "constant":
            if options:
                raise InputError(f"the learner 'constant' takes no {min(options)}")
            return ConstantLearner(self.task(), oracle=oracle, seed=seed)
        return LazyFTPL(self.task(), oracle=oracle, seed=seed, **self.tuned(rounds, options))

    def tuned(self, rounds: int | None, options: dict[str, Any]) -> dict[str, Any]:
        """`LazyFTPL`'s options, with the option `preset` resolved."""
        options = dict(options)
        check_choice(
            preset := options.pop("preset", "practical"), "preset", ("practical", "theory")
        )
        if preset == "theory":
            options["theory"] = self.constants(rounds or 1)
        return options

    def true_losses(self, learner: EpochLearner[Any]) -> Floats | None:
        """The true model's loss in each round, if there is a true model."""
        return None

    def measures(self, learner: EpochLearner[Any], ledger: History) -> dict[str, Any]:
        """Further figures of a run, by name. `ledger` holds what `learner.step` returned."""
        return {}

    def exported(self, solution: Any) -> Any:
        """What `pwaopt learn --out` saves for the last solution."""
        return solution

    def outcome_names(self) -> list[str]:
        """A name for each number that `learner.step` returns."""
        return ["loss"]
