"""The preset "practical": which rows the ensemble learns, and when it starts again."""

import math
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from pwaopt.core.arrays import check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.online.history import History
from pwaopt.online.practical.ensemble import Ensemble
from pwaopt.online.practical.imputation import Imputer, has_gaps
from pwaopt.online.practical.initialisation import Columns
from pwaopt.online.practical.memory import Rows, balanced
from pwaopt.online.practical.outliers import OutlierScreen, has_moved
from pwaopt.online.practical.regimes import MAX_REGIMES, Change, Regimes
from pwaopt.online.practical.selection import Fitter
from pwaopt.online.predictor import OracleAccess, Predictor, Preset
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Schedule, Slowing, Triggered

MAX_ROWS, FEWEST_ROWS = 50_000, 200
MAX_OUTLIERS = 10_000  # that are still listed once their rows are gone
# Until the history has this many rows per parameter, local optima are common and calls are cheap,
# so every third refit is cold.
SHORT_HISTORY = 20
NEW_FEATURE_AGE = 100  # after a new feature, epochs are as short as after so many rounds


@dataclass(eq=False)
class PracticalPredictor(Predictor):
    """An ensemble that learns every row of the present regime which the screen lets through."""

    ensemble: Ensemble
    memory: Rows
    imputer: Imputer
    max_rows: int | None = MAX_ROWS
    chooses_modes: bool = False
    screen: OutlierScreen = field(default_factory=OutlierScreen)
    regimes: Regimes = field(default_factory=Regimes)
    past_outliers: list[int] = field(default_factory=list)
    rounds: int = 0
    age: int = 0  # the rows of the present regime, those that were dropped included
    origin: int = 0
    refits: int = 0
    mean_weight: float = 0.0
    n_weights: int = 0

    def __post_init__(self) -> None:
        self._screen_due = self._refresh_due = self._regimes_due = self._columns_due = False
        self._columns, self._width = self.ensemble.columns, len(self.imputer.mean)
        self._set_room()

    @staticmethod
    def empty(modes: int, features: int, outputs: int, columns: Columns) -> "PracticalPredictor":
        return PracticalPredictor(
            Ensemble.empty(modes, features, outputs, columns),
            Rows.of(np.empty((0, features)), np.empty((0, outputs))),
            Imputer.empty(features),
        )

    def predict(self, x: Floats) -> Floats:
        if len(x) > self._width or has_gaps(x):
            x = self._filled(x[: self._width])
        if self.screen.replacements:
            x = self.screen.imputed(x, len(self.memory))
        return self.ensemble.predict(x)

    def _filled(self, x: Floats) -> Floats:
        if has_gaps(x):
            x = x.copy()
            self.imputer.fill(x[None, : self._width])
            x[np.isnan(x)] = 0.0
        return x

    def interval(self, x: Floats, level: float) -> tuple[Floats, Floats]:
        prediction = self.predict(x)[:-1]
        reach = self.ensemble.half_widths(level) / math.sqrt(self._trust(x))
        return prediction - reach, prediction + reach

    def mode_probabilities(self, x: Floats) -> Floats:
        self.predict(x)
        return self.ensemble.mode_probabilities()

    def learn(self, x: Floats, y: Floats, weight: float) -> tuple[Floats, bool]:
        self.rounds += 1
        if not weight:
            self.latest = self._filled(x)
            return self.predict(x), False
        self.n_weights += 1
        self.mean_weight += (weight - self.mean_weight) / self.n_weights
        ensemble, screen, imputer, is_outlier = self.ensemble, self.screen, self.imputer, False
        row, trust = x[: self._width] if len(x) > self._width else x, 1.0
        if len(imputer.unseen) and not np.isnan(row[imputer.unseen]).all():
            self._columns_due = self.age > 0
        if is_partial := has_gaps(row):
            before, row = (imputer.loss, imputer.count), self._filled(row)
            imputer.record(_loss(ensemble.predict(row), y))
            trust = imputer.trust(ensemble.usual_loss)
        share = weight / self.mean_weight * trust
        if (answer := ensemble.learn_within(row, y, share, trust, screen.limits)) is None:
            is_outlier = self.age > 0 and not screen.explains(row, y, self.model())
            answer = self.predict(row) if is_outlier else ensemble.learn(row, y, share, trust)
        loss = share * _loss(answer, y)
        if is_outlier:
            self._screen_due = screen.hold(self.memory.count)
            if is_partial:
                imputer.loss, imputer.count = before
        else:
            # Errors as small as rounding say nothing about a change.
            loss += 1e-12 * ensemble.variance
            self._regimes_due = self.regimes.add(loss, self.rounds - 1)
        self.memory.append(x, y, weight, loss, self.rounds - 1)
        self.age += 1
        self._refresh_due = ensemble.stale(self.age, row)
        self.is_due = (
            self._screen_due
            or self._refresh_due
            or self._regimes_due
            or self._columns_due
            or self.memory.count >= self._room
        )
        self.latest = self._filled(x) if len(x) > len(row) else row
        return answer, is_outlier

    def review(self, oracle: OracleAccess) -> bool:
        restarted = self._columns_due
        if self._columns_due:
            self._take_up_columns()
        if self._screen_due or self._refresh_due:
            restarted |= self._screen_again()
        if self._refresh_due:
            self.ensemble.refresh(self._training_rows(), self.age)
        if self._regimes_due:
            share = (self.max_rows or MAX_ROWS) // (4 * MAX_REGIMES)
            arguments = self._training_rows(), self.ensemble, self._fitter(oracle)
            if verdict := self.regimes.review(*arguments, self.rounds - 1, share):
                self._begin_regime(*verdict)
                restarted = True
        if len(self.memory) >= self._room:
            self._thin()
        self._screen_due = self._refresh_due = self._regimes_due = self._columns_due = False
        self.is_due = False
        return restarted

    def refit(self, history: History, oracle: OracleAccess) -> None:
        if not self.age:
            return
        rows, fitter, present = self._training_rows(), self._fitter(oracle), self.model()
        modes = present.n_modes + 1 if self.chooses_modes else fitter.most
        is_short = self.age < SHORT_HISTORY * fitter.parameters * modes
        cold = oracle.wants_cold or (is_short and self.refits % 3 == 0)
        if answer := fitter.fit(rows, None if cold else present):
            self.refits += 1
            self.ensemble.admit(rows, answer)

    def widen(self, task: RegressionTask, first: Floats) -> None:
        self.memory.widen(np.where(first == 1, 0.0, np.nan))
        for regime in self.regimes.earlier:
            regime.rows.widen(np.where(first == 1, 0.0, np.nan_to_num(first)))
        self._columns, self._columns_due = _columns_of(task), True
        self.is_due = True

    def stand_in(self) -> Predictor:
        screen = replace(self.screen, left_out=[])
        twin = replace(self, ensemble=deepcopy(self.ensemble), imputer=copy(self.imputer))
        twin.screen, twin.regimes = screen, Regimes()
        twin.memory = self.memory[:0]
        return _StandIn(twin)

    def model(self) -> PWAFunction:
        return self.ensemble.model()

    def left_out(self) -> list[int]:
        return [*self.past_outliers, *self.memory.rounds[self.screen.left_out].astype(int).tolist()]

    def changes(self) -> list[Change]:
        return list(self.regimes.changes)

    def training_inputs(self, history: History) -> Floats:
        return self._training_rows().X

    def _fitter(self, oracle: OracleAccess) -> Fitter:
        return Fitter(oracle, self.ensemble.columns, self.ensemble.capacity, self.chooses_modes)

    def _trust(self, x: Floats) -> float:
        return self.imputer.trust(self.ensemble.usual_loss) if has_gaps(x[: self._width]) else 1.0

    def _screened(self) -> Rows:
        return self.memory[np.delete(np.arange(len(self.memory)), self.screen.left_out)]

    def _training_rows(self) -> Rows:
        return self._completed(self._screened())

    def _completed(self, rows: Rows) -> Rows:
        """Fill the gaps of a copy of some rows, and give them the weights that fits use."""
        rows.weights[:] /= self.mean_weight
        rows.weights[np.isnan(rows.X).any(axis=1)] *= self.imputer.trust(self.ensemble.usual_loss)
        self.imputer.fill(rows.X)
        return rows

    def _screen_again(self) -> bool:
        """Judge anew which rows are outliers. Returns whether the models had to start again."""
        before = set(self.screen.left_out)
        rows = self._judge(self.model() if self.ensemble.refreshed_at else None)
        if before.issuperset(self.screen.left_out):
            usual = np.delete(rows.Y, self.screen.left_out, axis=0)
            if has_moved(rows.Y, np.array([usual.min(axis=0), usual.max(axis=0)])):
                self.ensemble.allow(rows.Y[-1])
            for row in sorted(before.difference(self.screen.left_out)):
                x, y = rows.X[row].copy(), rows.Y[row].copy()
                self.ensemble.learn(x, y, float(rows.weights[row]), 1.0)
            return False
        # An outlier has been learned already, and may have misled the oracle too.
        self.imputer.fit(self._screened().X)
        self.imputer.loss, self.imputer.count = 0.0, 0
        self.ensemble.restart(self._training_rows(), self.age, self.model())
        return True

    def _judge(self, model: PWAFunction | None) -> Rows:
        """Let the screen review all rows, which are returned with their gaps filled."""
        self.imputer.fit(self._screened().X)
        rows = self._completed(self.memory[:])
        self.screen.review(rows, model)
        return rows

    def _take_up_columns(self) -> None:
        """Fit the models again with the new inputs, from the present regions."""
        model, old = self.model(), self.ensemble
        width, outputs = self.memory.X.shape[1], self.memory.n_outputs
        fresh = [*self.imputer.unseen, *range(self._width, width)]
        if np.isnan(self.memory.X[:-1, fresh]).any():
            # The rows so far lack a value, and were predicted this well without it.
            self.imputer.loss, self.imputer.count = old.usual_loss, self.age
            self.origin = max(self.origin, self.rounds - NEW_FEATURE_AGE)
        self._width, self._screen_due, self._refresh_due = width, False, False
        self.imputer.fit(self.memory.X)
        self.screen.review(self._completed(self.memory[:]), None)
        self.ensemble = old.widened(width, outputs, self._columns)
        self.ensemble.restart(self._training_rows(), self.age, model)
        self.ensemble.moved_at = self.age - 1

    def _begin_regime(self, start: int, model: PWAFunction, returning: Rows) -> None:
        """Keep the rows that still hold, and start again from the regions of `model`."""
        self._keep(np.flatnonzero(self.memory.rounds >= start))
        returning.weights[:] *= self.mean_weight
        self.memory = returning + self.memory
        self.screen.shift(len(returning))
        self.age = len(self.memory)
        self.origin = self.rounds - self.age
        self._set_room()
        self._judge(model)
        self.ensemble.restart(self._training_rows(), self.age, model, is_new=True)

    def _thin(self) -> None:
        """Drop a quarter of the rows. The latest quarter stays whole, for finding changes."""
        older, quarter = len(self.memory) - int(self._room) // 4, int(self._room) // 4
        usable = np.delete(np.arange(older), [row for row in self.screen.left_out if row < older])
        modes = self.model().partition.modes(self._completed(self.memory[usable]).X)
        self._keep(np.r_[usable[balanced(modes, 2 * quarter)], older : len(self.memory)])

    def _keep(self, positions: Ints) -> None:
        left_out = np.array(self.screen.left_out, dtype=int)
        dropped = left_out[~np.isin(left_out, positions)]
        self.past_outliers += self.memory.rounds[dropped].astype(int).tolist()
        del self.past_outliers[:-MAX_OUTLIERS]
        self.memory = self.memory[positions]
        self.screen.keep(positions)

    def _set_room(self) -> None:
        self._room = (self.max_rows or math.inf) - self.regimes.n_rows


@dataclass(eq=False)
class _StandIn(Predictor):
    """A copy that predicts and learns while the original is refitted. It keeps no row."""

    twin: PracticalPredictor

    def predict(self, x: Floats) -> Floats:
        return self.twin.predict(x)

    def interval(self, x: Floats, level: float) -> tuple[Floats, Floats]:
        return self.twin.interval(x, level)

    def mode_probabilities(self, x: Floats) -> Floats:
        return self.twin.mode_probabilities(x)

    def learn(self, x: Floats, y: Floats, weight: float) -> tuple[Floats, bool]:
        self.twin.memory.count = 0
        return self.twin.learn(x[: len(self.twin.imputer.mean)], y, weight)

    def model(self) -> PWAFunction:
        return self.twin.model()


class PracticalPreset(Preset):
    OPTIONS = ("max_rows", "background")
    IS_ADAPTIVE = True
    schedule = Triggered(Slowing())

    def __init__(
        self, epoch: int | Schedule | None, max_rows: float = MAX_ROWS, background: bool = False
    ) -> None:
        if not isinstance(background, bool):
            raise InputError(f"background must be True or False, not {background!r}")
        self.background = background
        if max_rows != math.inf:
            self.max_rows = check_count(max_rows, "max_rows", least=FEWEST_ROWS)

    def predictor(self, task: RegressionTask) -> Predictor:
        shape = task.n_modes, task.n_features, task.n_outputs, _columns_of(task)
        empty = PracticalPredictor.empty(*shape)
        return replace(empty, max_rows=self.max_rows, chooses_modes=self.chooses_modes)


def _columns_of(task: RegressionTask) -> Columns:
    return Columns(task.sample.split_columns, task.sample.regress_columns)


def _loss(answer: Floats, y: Floats) -> float:
    distance = math.dist(answer.tolist()[:-1], y.tolist())
    return min(distance * distance, 1e250)
