"""The preset "practical": which rows the ensemble learns, and what the oracle is asked."""

from dataclasses import dataclass, field, replace

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History
from pwaopt.online.practical.ensemble import Ensemble
from pwaopt.online.practical.initialisation import Columns
from pwaopt.online.practical.outliers import OutlierScreen
from pwaopt.online.predictor import OracleRequest, Predictor, Preset
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Slowing, Triggered

# The oracle is asked for one more mode for each so many rows per parameter of a piece.
ROWS_PER_PARAMETER = 1.5
# Until the history has this many rows per parameter, local optima are common and calls are cheap,
# so every third call is cold.
SHORT_HISTORY = 20


@dataclass(eq=False)
class PracticalPredictor(Predictor):
    """An ensemble that learns every row which the outlier screen lets through."""

    ensemble: Ensemble
    screen: OutlierScreen = field(default_factory=OutlierScreen)
    rounds: int = 0

    def __post_init__(self) -> None:
        self._screen_due = self._refresh_due = False

    def predict(self, x: Floats) -> Floats:
        if self.screen.replacements:
            x = self.screen.imputed(x, self.rounds)
        return self.ensemble.predict(x)

    def learn(self, x: Floats, y: Floats) -> tuple[Floats, bool]:
        ensemble, screen, is_outlier = self.ensemble, self.screen, False
        if (answer := ensemble.learn_within(x, y, screen.limits)) is None:
            is_outlier = self.rounds > 0 and not screen.explains(x, y, self.model())
            answer = self.predict(x) if is_outlier else ensemble.learn(x, y)
        self._screen_due = is_outlier and screen.hold(self.rounds)
        self.rounds += 1
        self._refresh_due = ensemble.stale(self.rounds, x)
        return answer, is_outlier

    def review(self, history: History) -> bool:
        restarted = (self._screen_due or self._refresh_due) and self._screen_again(history)
        if self._refresh_due:
            X, Y = self.training_rows(history)
            self.ensemble.refresh(X, Y, self.rounds)
        return restarted

    def left_out(self) -> list[int]:
        return list(self.screen.left_out)

    def training_rows(self, history: History) -> list[Floats]:
        rows = self.screen.left_out
        return [np.delete(column, rows, axis=0) if rows else column for column in history.columns]

    def request(self, usual: OracleRequest, calls: int) -> OracleRequest | None:
        problem = usual.problem
        parameters = len(problem.regress_columns) + 1
        modes = int(len(problem.X) / (ROWS_PER_PARAMETER * parameters))
        if min(modes, problem.n_modes) < 2:
            return None
        is_short = self.rounds < SHORT_HISTORY * parameters * problem.n_modes
        names = None if problem.feature_names is None else tuple(problem.feature_names)
        start = None if usual.start is None else replace(self.model(), feature_names=names)
        problem = replace(problem, n_modes=modes) if modes < problem.n_modes else problem
        cold = usual.cold or (is_short and calls % 3 == 0)
        return OracleRequest(problem, start, cold, own_restarts=True)

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        self.ensemble.admit(X, Y, answer)

    def model(self) -> PWAFunction:
        return self.ensemble.model()

    def _screen_again(self, history: History) -> bool:
        """Judge anew which rows are outliers. Returns whether the models had to start again."""
        (X, Y), before = history.columns, set(self.screen.left_out)
        self.screen.review(X, Y, self.model() if self.ensemble.refreshed_at else None)
        if before.issuperset(self.screen.left_out):
            for row in sorted(before.difference(self.screen.left_out)):
                self.ensemble.learn(X[row].copy(), Y[row].copy())
            return False
        # An outlier has been learned already, and may have misled the oracle too.
        X, Y = self.training_rows(history)
        self.ensemble.restart(X, Y, self.rounds)
        return True


class PracticalPreset(Preset):
    schedule = Triggered(Slowing())

    def predictor(self, task: RegressionTask) -> Predictor:
        columns = Columns(task.sample.split_columns, task.sample.regress_columns)
        ensemble = Ensemble.empty(task.n_modes, task.n_features, task.n_outputs, columns)
        return PracticalPredictor(ensemble)
