"""From measurements to the model's state, and to the steady disturbance that explains its errors.

The model is x⁺ = f(x, u) + G d with a constant d (Muske and Badgwell 2002). Once the loop is at
rest, the estimate predicts the measurement exactly, whatever the model's errors.
"""

from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, check_amount, check_choice
from pwaopt.core.errors import InputError
from pwaopt.core.planning.fitted import delayed_states, settled_state
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.terminal import last_system
from pwaopt.numerics.arrays import Floats

# The share of a new offset that is learnt in one step, unless the user gives another.
LEARNING_RATE = 0.3
# The variance of the first guess of the state, in units of that of the noise on it.
_FIRST_VARIANCE = 1e4


class Observer:
    """`state` is the estimate of x, and `offset` that of G d.

    A measured state is taken as it is. So are a lag model's outputs, whose earlier values the
    model itself remembers. Other outputs go through a Kalman filter on the estimate's mode.
    """

    def __init__(
        self, problem: PlanProblem, offset_free: Any, measured: str | None, sensor_noise: Any
    ) -> None:
        check_choice(measured, "kind of measurement", (None, "state", "outputs"))
        self._rate = LEARNING_RATE * offset_free if isinstance(offset_free, bool) else offset_free
        if check_amount(self._rate, "offset_free") > 1:
            raise InputError(f"offset_free must be True, False or at most 1, not {offset_free}")
        self._problem, self._measured = problem, measured
        self._sensor_noise = check_amount(sensor_noise, "sensor_noise", positive=True)
        self.state, self.offset = problem.starts.mean(axis=0), np.zeros(problem.n_states)
        self._last: tuple[PlanProblem, Floats] | None = None
        self._filter: _KalmanFilter | None = None
        self._n_own = problem.n_states - delayed_states(problem.dynamics)

    @property
    def is_offset_free(self) -> bool:
        return bool(self._rate)

    def applied(self, posed: PlanProblem, u: Floats) -> None:
        """Note the input of this step, and the problem whose model predicts its effect."""
        self._last = posed, u

    def observe(self, measurement: Any) -> None:
        y = np.atleast_1d(as_floats(measurement, "the measurement"))
        if self._is_direct(y):
            self._take(y)
            return
        if self._filter is None:
            self._filter = _KalmanFilter(self._problem, self._rate, self._sensor_noise)
        mode, predicted = (None, self.state) if self._last is None else self._predicted()
        change = self._filter.correction(mode, y - self._problem.output_matrix @ predicted)
        self.state, self.offset = predicted + change[0], self.offset + change[1]
        self._last = None

    def _take(self, y: Floats) -> None:
        problem, x = self._problem, self.state
        if self._last is not None and (self._rate or len(y) < len(x)):
            x = self._predicted()[1]
            own = slice(self._n_own)
            self.offset = self.offset.copy()
            self.offset[own] += self._rate * (y[own] - x[own])
        elif len(y) < len(x) and (y != x[: len(y)]).any():
            x = settled_state(problem.dynamics, y, problem.rules.previous)
        self.state, self._last = np.append(y, x[len(y) :]), None

    def _predicted(self) -> tuple[int, Floats]:
        """The posed problem's forecast includes the offset."""
        assert self._last is not None
        posed, u = self._last
        modes, after = posed.dynamics.advance(0, posed.starts, np.tile(u, (len(posed.starts), 1)))
        return int(modes[0]), after.mean(axis=0) + posed.drift[0]

    def _is_direct(self, y: Floats) -> bool:
        """Whether y is the state or a lag model's outputs, rather than other outputs."""
        C, m = self._problem.output_matrix, self._problem.n_states
        can_be_state = y.shape in ((m,), (self._n_own,)) and self._measured != "outputs"
        can_be_outputs = y.shape == (len(C),) and self._measured != "state"
        if can_be_outputs and len(C) in (m, self._n_own) and (np.eye(len(C), m) == C).all():
            return True
        if can_be_state and can_be_outputs:
            raise InputError(
                f"{len(y)} numbers could be the state or the outputs: "
                'give measured="state" or measured="outputs"'
            )
        if not (can_be_state or can_be_outputs):
            others = f", or the outputs ({len(C)},)" if len(C) != m else ""
            raise InputError(f"the state must have shape ({m},){others}, not {y.shape}")
        return can_be_state


class _KalmanFilter:
    """The covariance of (x, d), with noise of unit variance on each state."""

    def __init__(self, problem: PlanProblem, rate: float, sensor_noise: float) -> None:
        if (system := last_system(problem)) is None:
            raise InputError("estimating the state from outputs needs one affine system")
        self._A, C, m = system.A, problem.output_matrix, system.n_states
        if not any(_is_detectable(A, C) for A in system.A):
            raise InputError("the outputs do not reveal the state in any mode: measure more")
        mode = system.modes(problem.starts[0], problem.idle[0])
        self._G = _directions(system.A[mode], system.B[mode], C) if rate else np.zeros((m, 0))
        count = self._G.shape[1]
        self._C = np.pad(C, ((0, 0), (0, count)))
        # With this variance, a filter that measured x itself would learn d at the given rate.
        self._noise = np.diag([1.0] * m + [rate**2 / max(1 - rate, 0.01)] * count)
        self._sensors = np.diag(sensor_noise**2 * (C**2).sum(axis=1))
        self._covariance = self._noise + np.diag([_FIRST_VARIANCE] * m + [0.0] * count)

    def correction(self, mode: int | None, surprise: Floats) -> tuple[Floats, Floats]:
        """The changes of x and of G d, after a step in `mode` or none."""
        P, C, m = self._covariance, self._C, len(self._G)
        if mode is not None:
            step = np.eye(len(P))
            step[:m] = np.hstack([self._A[mode], self._G])
            P = step @ P @ step.T + self._noise
        gain = P @ C.T @ np.linalg.pinv(C @ P @ C.T + self._sensors, hermitian=True)
        rest = np.eye(len(P)) - gain @ C
        self._covariance = rest @ P @ rest.T + gain @ self._sensors @ gain.T
        change = gain @ surprise
        return change[:m], self._G @ change[m:]


def _is_detectable(A: Floats, C: Floats) -> bool:
    """Hautus's test: every motion that does not die out shows in the outputs."""
    lasting = [value for value in np.linalg.eigvals(A) if abs(value) >= 1 - 1e-9]
    pencils = (np.vstack([value * np.eye(len(A)) - A, C]) for value in lasting)
    return all(np.linalg.matrix_rank(pencil) == len(A) for pencil in pencils)


def _directions(A: Floats, B: Floats, C: Floats) -> Floats:
    """G, with a column for each output, such that the outputs at rest reveal d.

    The inputs' own directions are used if they do. Else G spans what (I − A) x cannot reach while
    C x = 0.
    """
    from scipy.linalg import null_space

    hidden = (np.eye(len(A)) - A) @ null_space(C)
    both = np.hstack([hidden, B])
    if both.shape[1] == len(A) == np.linalg.matrix_rank(both):
        return np.asarray(B / np.linalg.norm(B, axis=0))
    return np.asarray(null_space(hidden.T) if hidden.size else np.eye(len(A)))
