"""Online prediction with a piecewise-affine model."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pwaopt.core.arrays import check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History, Round
from pwaopt.online.loop import EpochLearner
from pwaopt.online.paper import HingePredictor
from pwaopt.online.practical.committee import Committee
from pwaopt.online.practical.outliers import Screen
from pwaopt.online.practical.seating import Columns
from pwaopt.online.regression import RegressionTask, check_options, check_targets
from pwaopt.online.rows import RowLearner
from pwaopt.online.schedules import Fixed, Geometric, Schedule, Slowing, Triggered, as_schedule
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
    It leaves out lone outliers, and lists them in `left_out`.
    "leader" plays the oracle's answer, and takes all of `ERMProblem`'s options. "paper" is
    Algorithm 1: `horizon` sets `epoch`, `gamma` and `eta` as the proof does, unless they are
    given; `merge_rows` and `merge_gap` are A and Δ_sep; `lyapunov` makes it Algorithm 4.
    """

    STATE = (*EpochLearner.STATE, *RowLearner.SHAPE, "predictor", "screen")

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
        self.screen = Screen(np.empty((2, 0)))

    @property
    def model(self) -> PWAFunction:
        """The present model, with hard boundaries."""
        if not self.rounds:
            raise InputError("the learner has seen no row yet")
        return replace(self.predictor.model(), flat=self.flat, feature_names=self.feature_names)

    @property
    def left_out(self) -> list[int]:
        """The rows, counting from 0, that updates and refits leave out at present as outliers."""
        return list(self.screen.left_out)

    def trusted(self) -> tuple[Floats, Floats]:
        """The inputs and targets of all rows that are not left out."""
        X, Y = self.history.columns
        if rows := self.screen.left_out:
            return np.delete(X, rows, axis=0), np.delete(Y, rows, axis=0)
        return X, Y

    def mode_one(self, x: Any) -> int:
        """The likeliest mode of a row. A region keeps its label from epoch to epoch."""
        return int(self._answer(self._inputs(x))[-1]) if self.rounds else 0

    def step(self, revealed: Round) -> Round:
        x, y = revealed
        if self.n_outputs is None:
            self.adopt(None, len(x), len(y), len(y) == 1)
        answer, learned = self._offer(x, y)
        prediction = answer[:-1].copy()
        if self._squared:
            distance = math.dist(prediction.tolist(), y.tolist())
            loss = distance * distance
        else:
            loss = float(
                self._regression.row_losses(prediction[None], y[None], answer[-1:].astype(int))[0]
            )
        outcome = (loss, prediction, answer[-1])
        # An outlier's loss must not set the level against which the next epoch is watched.
        self._record(revealed, loss if learned else min(loss, self._expected_loss))
        if isinstance(committee := self.predictor, Committee):
            due = not learned and self.screen.hold(self.rounds - 1)
            if (stale := committee.stale(len(self.history), x)) or due:
                self._review(committee)
            if stale:
                committee.refresh(*self.trusted(), self.rounds)
        self._turn()
        return outcome

    def _answer(self, x: Floats) -> Floats:
        return self.predictor.predict(
            self.screen.mended(x, self.rounds) if self.screen.stand_ins else x
        )

    def _offer(self, x: Floats, y: Floats) -> tuple[Floats, bool]:
        """The answer from before the label, and whether the row was usual enough to learn."""
        if isinstance(self.predictor, Committee) and len(self.history):
            if (answer := self.predictor.learn_within(x, y, self.screen.limits)) is not None:
                return answer, True
            if not self.screen.explains(x, y, self.predictor.model()):
                return self._answer(x), False
        return self.predictor.learn(x, y), True

    def _review(self, committee: Committee) -> None:
        """Bring the models in line with a new judgement of which rows are outliers."""
        (X, Y), before = self.history.columns, set(self.screen.left_out)
        self.screen.review(X, Y, committee.model() if committee.refreshed else None)
        if before.issuperset(self.screen.left_out):
            for row in sorted(before.difference(self.screen.left_out)):
                committee.learn(X[row].copy(), Y[row].copy())
        else:
            # An outlier has been learned already, and may have misled the oracle too.
            committee.restart(*self.trusted(), self.rounds)
            self.solution, self.epoch_end = None, self.rounds

    def _renew(self) -> None:
        X, Y = self.trusted()
        problem, start, cold = self._regression.problem(History(X, Y)), None, self.alarmed
        if self.preset == "practical":
            parameters = len(problem.regress_columns) + 1
            modes = min(self.n_modes, int(len(X) / (ROWS_PER_PARAMETER * parameters)))
            if modes < 2:
                return
            problem = replace(problem, n_modes=modes) if modes < self.n_modes else problem
            start = self.model if self.solution is not None else None
            young = self.rounds < YOUNG * parameters * self.n_modes
            cold = cold or (young and len(self.call_rounds) % 3 == 0)
        if (result := self._consult(problem, start, cold=cold)) and result.solution is not None:
            self.predictor.admit(X, Y, result.solution)

    def _prepare(self, names: tuple[str, ...] | None, features: int, outputs: int) -> None:
        task = RegressionTask(self.n_modes, features, outputs, self._options, names)
        sample = task.sample
        predictor: Predictor = Leader(task.fallback())
        if self.preset == "practical":
            columns = Columns(sample.split_columns, sample.regress_columns)
            predictor = Committee.empty(self.n_modes, features, outputs, columns)
            # No row is within these limits, so the first one to meet them brings a review.
            self.screen = Screen(np.outer([np.inf, -np.inf], np.ones(features + 2 * outputs)))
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
        return np.zeros(1) if self.n_outputs is None else self._answer(x)[:-1].copy()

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
