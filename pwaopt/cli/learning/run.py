"""A run of `pwaopt learn`, with what only the command asks of it."""

from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.online.history import Round
from pwaopt.online.learner import AUTO_MODES, OnlinePWA
from pwaopt.online.run import OnlineRun


class CommandRun(OnlineRun):
    """It can record each round's interval and mode probabilities, and forget old rounds."""

    level: float | None = None
    n_probabilities = 0

    def describe(self, level: float | None, *, probabilities: bool, weighted: bool) -> None:
        """Choose what is recorded. `weighted` says that the rounds have weights."""
        if level is None and not probabilities and not weighted:
            return
        learner = self.learner
        if not (isinstance(learner, OnlinePWA) and learner.takes_raw_rows):
            raise InputError("--level, --probabilities and --weights need the practical preset")
        self.level = level
        if probabilities:
            self.n_probabilities = AUTO_MODES if learner.n_modes == "auto" else int(learner.n_modes)

    def bound_memory(self) -> None:
        """Keep no more rounds than the learner does rows."""
        if isinstance(self.learner, OnlinePWA):
            self.ledger.limit = self.learner.history.limit = self.learner.max_rows

    def identity(self, source: Any) -> Any:
        """What a checkpoint must agree with."""
        is_plain = self.level is None and not self.n_probabilities
        return source if is_plain else [source, self.level, self.n_probabilities]

    def outcome_names(self) -> list[str]:
        names = self.instance.outcome_names()
        ends = () if self.level is None else ("low", "high")
        bounds = [name.replace("prediction", end, 1) for end in ends for name in names[1:-1]]
        return [*names, *bounds, *(f"probability_{k}" for k in range(self.n_probabilities))]

    def step(self, revealed: Round) -> Round:
        learner = self.learner
        if not isinstance(learner, OnlinePWA) or (self.level is None and not self.n_probabilities):
            return learner.step(revealed)
        x, y = revealed[:2]
        ends = () if self.level is None else learner.predict_interval_one(x, self.level)
        extras = [np.broadcast_to(end, y.shape) for end in ends]
        if self.n_probabilities:
            shares = learner.mode_probabilities_one(x)
            extras.append(np.r_[shares, np.zeros(self.n_probabilities - len(shares))])
        return *learner.step(revealed), np.concatenate(extras)
