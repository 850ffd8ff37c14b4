"""Online prediction with a piecewise-affine model."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pwaopt.core.arrays import Floats, check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression import ERMProblem
from pwaopt.online.committee import Committee
from pwaopt.online.history import History, Round
from pwaopt.online.loop import EpochLearner
from pwaopt.online.paper import HingePredictor
from pwaopt.online.regression import RegressionTask, check_options, check_targets
from pwaopt.online.rows import RowLearner
from pwaopt.online.schedules import Fixed, Geometric, Schedule, Slowing, Triggered, as_schedule
from pwaopt.online.seating import Columns
from pwaopt.online.sentinels import has_sentinel
from pwaopt.online.stability import lyapunov_matrix
from pwaopt.oracles.oracle import Oracle, OracleFunction

DEFAULT_METHODS = {"practical": "local", "paper": "auto", "leader": "local"}
PAPER_OPTIONS = ("horizon", "gamma", "eta", "merge_rows", "merge_gap", "lyapunov")
DEFAULT_HORIZON = 1000
# Updates between calls would undo any other constraint.
UPDATABLE = {"split_on", "regress_on", "min_size"}
# The practical preset asks for one more mode for each so many rows per parameter of a piece.
ROWS_PER_PARAMETER = 1.5
# Until the history has this many rows per parameter, local optima are common and calls are cheap,
# so every third call is cold.
YOUNG = 20


class Predictor(Protocol):
    """What is played between oracle calls. An answer is the prediction, then the mode."""

    def predict(self, x: Floats) -> Floats: ...

    def learn(self, x: Floats, y: Floats) -> Floats:
        """Take in a row, and return the answer from before its label."""

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        """Take in the oracle's answer on the whole history."""

    def model(self) -> PWAFunction: ...


@dataclass(eq=False)
class Leader:
    """Plays the oracle's last answer."""

    function: PWAFunction

    def predict(self, x: Floats) -> Floats:
        modes = self.function.partition.modes(x[None])
        return np.append(self.function.values(x[None], modes), modes)

    def learn(self, x: Floats, y: Floats) -> Floats:
        return self.predict(x)

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        self.function = answer

    def model(self) -> PWAFunction:
        return self.function


class OnlinePWA(EpochLearner[PWAFunction], RowLearner):
    """Predicts y from x a row at a time, and refits with the oracle at the end of each epoch.

    Preset "practical" updates pieces and boundaries in every round and blends where it is unsure.
    "leader" plays the oracle's answer, and takes all of `ERMProblem`'s options. "paper" is
    Algorithm 1: `horizon` sets `epoch`, `gamma` and `eta` as the proof does, unless they are
    given; `merge_rows` and `merge_gap` are A and Δ_sep; `lyapunov` makes it Algorithm 4.
    """

    STATE = (*EpochLearner.STATE, *RowLearner.SHAPE, "predictor")

    def __init__(
        self,
        n_modes: int = 2,
        oracle: Oracle | OracleFunction | str | None = None,
        *,
        preset: str = "practical",
        epoch: int | Schedule | None = None,
        **options: Any,
    ) -> None:
        check_choice(preset, "preset", DEFAULT_METHODS)
        settings = {"n_modes": n_modes, "preset": preset, "epoch": epoch, **options}
        paper = {
            name: value for name in PAPER_OPTIONS if (value := options.pop(name, None)) is not None
        }
        check_options(n_modes, options)
        _check_preset(preset, paper, options)
        if preset == "paper":
            self._paper = _paper_parameters(epoch, **paper)
            schedule: Schedule = Fixed(self._paper.pop("epoch"))
        else:
            schedule = Triggered(Slowing() if preset == "practical" else Geometric(1.3, first=4))
        oracle = DEFAULT_METHODS[preset] if oracle is None else oracle
        super().__init__(oracle, schedule if epoch is None else as_schedule(epoch))
        self.n_modes, self.preset, self.settings = n_modes, preset, settings
        self.epoch_end = self.schedule.length(0)
        self._options = options

    @property
    def model(self) -> PWAFunction:
        """The present model, with hard boundaries."""
        if not self.rounds:
            raise InputError("the learner has seen no row yet")
        return replace(self.predictor.model(), flat=self.flat, feature_names=self.feature_names)

    def mode_one(self, x: Any) -> int:
        """The likeliest mode of a row. A region keeps its label from epoch to epoch."""
        return int(self.predictor.predict(self._inputs(x))[-1]) if self.rounds else 0

    def step(self, revealed: Round) -> Round:
        x, y = revealed
        if self.n_outputs is None:
            self.adopt(None, len(x), len(y), len(y) == 1)
        answer = self.predictor.learn(x, y)
        prediction = answer[:-1].copy()
        if self._squared:
            distance = math.dist(prediction.tolist(), y.tolist())
            loss = distance * distance
        else:
            loss = float(
                self._regression.row_losses(prediction[None], y[None], answer[-1:].astype(int))[0]
            )
        outcome = (loss, prediction, answer[-1])
        self._record(revealed, loss)
        if isinstance(self.predictor, Committee) and self.predictor.stale(len(self.history), x):
            self.predictor.refresh(*self._trusted(), self.rounds)
        self._turn()
        return outcome

    def _renew(self) -> None:
        X, Y = self._trusted()
        problem, start, cold = self._regression.problem(History(X, Y)), None, self.alarmed
        if self.preset == "practical":
            parameters = len(problem.regress_columns) + 1
            modes = min(self.n_modes, int(self.rounds / (ROWS_PER_PARAMETER * parameters)))
            if modes < 2:
                return
            problem = replace(problem, n_modes=modes) if modes < self.n_modes else problem
            start = self.model if self.solution is not None else None
            young = self.rounds < YOUNG * parameters * self.n_modes
            cold = cold or (young and len(self.call_rounds) % 3 == 0)
        if (result := self._consult(problem, start, cold=cold)) and result.solution is not None:
            self.predictor.admit(X, Y, result.solution)

    def _trusted(self) -> tuple[Floats, Floats]:
        """The history. The practical preset leaves out sentinels such as −9999."""
        X, Y = self.history.columns
        if self.preset == "practical" and (wild := has_sentinel(X) | has_sentinel(Y)).any():
            return X[~wild], Y[~wild]
        return X, Y

    def _prepare(self, names: tuple[str, ...] | None, features: int, outputs: int) -> None:
        task = RegressionTask(self.n_modes, features, outputs, self._options, names)
        sample = task.sample
        predictor: Predictor = Leader(task.fallback())
        if self.preset == "practical":
            columns = Columns(sample.split_columns, sample.regress_columns)
            predictor = Committee.empty(self.n_modes, features, outputs, columns)
        elif self.preset == "paper":
            if (lyapunov := self._paper["lyapunov"]) is not None:
                lyapunov_matrix(lyapunov, min(outputs, features))
            pieces = np.zeros((self.n_modes, outputs, features + 1))
            predictor = HingePredictor(pieces, np.zeros_like(pieces[:, 0]), **self._paper)
        self._task = self._regression = task
        self.predictor = predictor
        self._squared = self._options.get("loss", "squared") == "squared"

    def check_targets(self, targets: Floats) -> None:
        if self._options:
            check_targets(self._options, targets)

    def _predict_row(self, x: Floats) -> Floats:
        return np.zeros(1) if self.n_outputs is None else self.predictor.predict(x)[:-1].copy()

    def _learn_row(self, x: Floats, y: Floats) -> Floats:
        prediction: Floats = self.step((x, y))[1]
        return prediction


def _check_preset(preset: str, paper: dict[str, Any], options: dict[str, Any]) -> None:
    if paper and preset != "paper":
        raise InputError(f"{min(paper)} belongs to the preset 'paper'")
    allowed = UPDATABLE | ({"coef_bound", "margin"} if preset == "paper" else set())
    for name, value in options.items():
        if preset != "leader" and name not in allowed and value != getattr(ERMProblem, name):
            raise InputError(
                f"the preset {preset!r} cannot keep to {name}: use the preset 'leader'"
            )


def _paper_parameters(
    epoch: int | Schedule | None,
    horizon: int | None = None,
    gamma: float | None = None,
    eta: float | None = None,
    merge_rows: float = 0,
    merge_gap: float = 0.0,
    lyapunov: Any = None,
) -> dict[str, Any]:
    """Equation F.6. Without a horizon, the one that would give the epoch's length is used."""
    T: float = DEFAULT_HORIZON if horizon is None else check_count(horizon, "horizon")
    if horizon is None and epoch is not None and isinstance(fixed := as_schedule(epoch), Fixed):
        T = fixed.rounds ** (18 / 17)
    return {
        "epoch": round(T ** (17 / 18)),
        "gamma": T ** (-1 / 36) if gamma is None else check_amount(gamma, "gamma", positive=True),
        "eta": T ** (-19 / 36) if eta is None else check_amount(eta, "eta", positive=True),
        "merge_rows": check_amount(merge_rows, "merge_rows"),
        "merge_gap": check_amount(merge_gap, "merge_gap"),
        "lyapunov": None if lyapunov is None else lyapunov_matrix(lyapunov),
    }
