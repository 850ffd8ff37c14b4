"""Keeping a controller where its fitted model has data."""

from typing import Any

import numpy as np

from pwaopt.core.planning.checks import interval
from pwaopt.core.planning.fitted import delayed_states
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats

# Shares of the data's range: plans may go this far beyond it, and a loop has left it this far out.
_PLANNED, _LEFT = 0.05, 0.1


class DataRange:
    """The `spans` of a system. A coordinate that the model does not use has no limit."""

    def __init__(self, system: PWASystem) -> None:
        assert system.spans is not None
        self._system, self._spans = system, system.spans
        self._low, self._high = system.spans[:, 0].min(axis=0), system.spans[:, 1].max(axis=0)
        self._width = self._high - self._low

    def bounds(self, problem: PlanProblem) -> dict[str, Any]:
        """The problem's `x_bounds` and `u_bounds`, cut to the data wherever they overlap it."""
        m = problem.n_states
        low, high = self._low - _PLANNED * self._width, self._high + _PLANNED * self._width
        copies = slice(m - delayed_states(problem.dynamics), m)
        low[copies], high[copies] = -np.inf, np.inf
        stated = (None, None) if problem.x_bounds is None else problem.x_bounds
        x_box, whole = interval(stated, "x_bounds", (problem.horizon, m)), problem.rules.integer
        u_low = np.where(whole, np.floor(self._low[m:]), low[m:])
        u_high = np.where(whole, np.ceil(self._high[m:]), high[m:])
        return {
            "x_bounds": _overlap(*x_box, low[:m], high[:m]),
            "u_bounds": _overlap(problem.u_low, problem.u_high, u_low, u_high),
        }

    def departure(self, x: Floats, u: Floats) -> str:
        """What lies beyond the data of the mode in use, or nothing."""
        z, mode = np.append(x, u), int(self._system.modes(x, u))
        low, high = self._spans[mode]
        for i in np.flatnonzero((z < low - _LEFT * self._width) | (z > high + _LEFT * self._width)):
            name = f"state {i}" if i < len(x) else f"input {i - len(x)}"
            return f"{name} is {z[i]:.6g}, but mode {mode} saw {low[i]:.6g} to {high[i]:.6g}"
        return ""

    def excludes_reference(self, problem: PlanProblem) -> bool:
        """Whether the last reference lies beyond every state that plans may take."""
        m = problem.n_states
        if problem.tracks_outputs:
            seen, weights = problem.output_matrix, problem.output_rows
            target = problem.output_targets[0, -1]
        else:
            seen, weights, target = np.eye(m), problem.state_rows, problem.state_targets[0, -1]
        is_known = np.isfinite(self._width[:m])
        centre = (np.where(is_known, self._low[:m], 0) + np.where(is_known, self._high[:m], 0)) / 2
        radius = np.abs(seen) @ np.where(is_known, (0.5 + _PLANNED) * self._width[:m], 1e300)
        return bool(((np.abs(target - seen @ centre) > radius) & weights[0, -1].any(axis=0)).any())


def _overlap(low: Floats, high: Floats, least: Floats, most: Floats) -> tuple[Floats, Floats]:
    meets = ((low <= most) & (least <= high)).all(axis=0)
    return np.where(meets, np.maximum(low, least), low), np.where(
        meets, np.minimum(high, most), high
    )
