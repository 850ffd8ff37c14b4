"""Online prediction with a piecewise-affine model."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.losses import loss_of
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History, Round
from pwaopt.online.leader import LeaderPreset
from pwaopt.online.loop import EpochLearner
from pwaopt.online.paper import PaperPreset
from pwaopt.online.practical.predictor import PracticalPreset
from pwaopt.online.predictor import OracleRequest, Preset
from pwaopt.online.regression import RegressionTask, check_options
from pwaopt.online.rows import RowLearner
from pwaopt.online.schedules import Schedule, as_schedule
from pwaopt.oracles.options import brief_searches
from pwaopt.oracles.oracle import Oracle, OracleFunction
from pwaopt.oracles.regression.heuristics.local import caller_restarts

PRESETS: dict[str, type[Preset]] = {
    "practical": PracticalPreset,
    "paper": PaperPreset,
    "leader": LeaderPreset,
}


class OnlinePWA(EpochLearner[PWAFunction], RowLearner):
    """Predicts y from x a row at a time, and refits with the oracle at the end of each epoch.

    Parameters
    ----------
    n_modes : int, default 2
        The largest number of affine pieces.
    oracle : Oracle, str or callable, optional
        What fits the history: an `Oracle`, a method's name, or a function of a problem and a warm
        start. The default is "auto" for the preset "paper", and "local" for the others.
    preset : {"practical", "paper", "leader"}, default "practical"
        "practical" updates pieces and boundaries in every round, blends where it is unsure, and
        leaves out lone outliers. "paper" is Algorithm 1 of Block, Simchowitz and Tedrake.
        "leader" plays the oracle's last answer.
    epoch : int or Schedule, optional
        The rounds between oracle calls. Each preset has a schedule of its own.
    **options
        Options of `ERMProblem`: "leader" takes all, and the others `split_on`, `regress_on` and
        `min_size`. "paper" also takes `coef_bound` and `margin`; `horizon`, which sets `epoch`,
        `gamma` and `eta` as the proof does unless they are given; `merge_rows` and `merge_gap`,
        the paper's A and Δ_sep; and `lyapunov`, which makes it Algorithm 4.

    Attributes
    ----------
    rounds : int
        The number of rows learned.
    oracle : Oracle
        Its `log` has the status, time and error of each call.
    call_rounds : list of int
        The round of each call.
    failures : int
        The calls that raised or gave no solution. The last model then stays in play.

    Examples
    --------
    >>> import numpy as np
    >>> learner = OnlinePWA(n_modes=2)
    >>> for x in np.sin(np.arange(200.0)):
    ...     learner.learn_one([x], abs(x))
    >>> round(learner.predict_one([-0.5]), 2)
    0.5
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
        check_choice(preset, "preset", PRESETS)
        settings = {"n_modes": n_modes, "preset": preset, "epoch": epoch, **options}
        own = _pop_preset_options(preset, options)
        check_options(n_modes, options)
        _check_problem_options(preset, options)
        self._preset = PRESETS[preset](epoch, **own)
        super().__init__(
            self._preset.METHOD if oracle is None else oracle,
            self._preset.schedule if epoch is None else as_schedule(epoch),
        )
        self.n_modes, self.preset, self.settings = n_modes, preset, settings
        self.epoch_end = self.schedule.length(0)
        self._options, self._loss = options, loss_of(options)

    @property
    def model(self) -> PWAFunction:
        """The present model, with hard boundaries."""
        if not self.rounds:
            raise InputError("the learner has seen no row yet")
        return replace(self.predictor.model(), flat=self.flat, feature_names=self.feature_names)

    @property
    def left_out(self) -> list[int]:
        """The rows, counting from 0, that updates and refits leave out at present as outliers."""
        return self.predictor.left_out() if self.rounds else []

    def mode_one(self, x: Any) -> int:
        """The likeliest mode of a row.

        Parameters
        ----------
        x : sequence or mapping
            The inputs, as for `predict_one`.

        Returns
        -------
        int
            The mode's label. A region keeps its label from epoch to epoch.
        """
        return int(self.predictor.predict(self._inputs(x))[-1]) if self.rounds else 0

    def step(self, revealed: Round) -> Round:
        x, y = revealed
        if self.n_outputs is None:
            self.adopt(None, len(x), len(y), len(y) == 1)
        answer, is_outlier = self.predictor.learn(x, y)
        prediction, mode = answer[:-1].copy(), answer[-1]
        loss = self._regression.row_loss(prediction, y, mode)
        # An outlier's loss must not set the level against which the next epoch is watched.
        self._record(revealed, min(loss, self._expected_loss) if is_outlier else loss)
        if self.predictor.review(self.history):
            self.solution, self.epoch_end = None, self.rounds
        self._turn()
        return loss, prediction, mode

    def _renew(self) -> None:
        X, Y = self.predictor.training_rows(self.history)
        problem = self._regression.problem(History(X, Y))
        usual = OracleRequest(problem, self.solution, self.schedule.is_alarm(self._evidence))
        if request := self.predictor.request(usual, len(self.call_rounds)):
            with brief_searches(), caller_restarts() if request.own_restarts else nullcontext():
                result = self._consult(request.problem, request.start, cold=request.cold)
            if result and result.solution is not None:
                self.predictor.admit(X, Y, result.solution)

    def _prepare(self, names: tuple[str, ...] | None, features: int, outputs: int) -> None:
        task = RegressionTask(self.n_modes, features, outputs, self._options, names)
        self.predictor = self._preset.predictor(task)
        self._task = self._regression = task

    def check_targets(self, targets: Floats) -> None:
        self._loss.check_targets(targets)

    def _predict_row(self, x: Floats) -> Floats:
        return np.zeros(1) if self.n_outputs is None else self.predictor.predict(x)[:-1].copy()

    def _learn_row(self, x: Floats, y: Floats) -> Floats:
        prediction: Floats = self.step((x, y))[1]
        return prediction


def _pop_preset_options(preset: str, options: dict[str, Any]) -> dict[str, Any]:
    """Take the options of all presets out of `options`, and return those that are set."""
    owners = {name: owner for owner, kind in PRESETS.items() for name in kind.OPTIONS}
    given = {name: value for name in owners if (value := options.pop(name, None)) is not None}
    if foreign := min(given.keys() - PRESETS[preset].OPTIONS, default=None):
        raise InputError(f"{foreign} belongs to the preset {owners[foreign]!r}")
    return given


def _check_problem_options(preset: str, options: dict[str, Any]) -> None:
    allowed = PRESETS[preset].PROBLEM_OPTIONS
    for name, value in options.items():
        if allowed is not None and name not in allowed and value != getattr(ERMProblem, name):
            message = f"the preset {preset!r} cannot keep to {name}: use the preset 'leader'"
            raise InputError(message)
