"""The problem that a controller solves at each step."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pwaopt.core.planning.checks import ahead, by_step
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.terminal import last_system, resting_points
from pwaopt.numerics.arrays import Floats

# The arguments of `PlanProblem` that differ at a step, such as a moving reference.
Changes = Callable[[int], Mapping[str, Any]]


class Poser:
    """Moves a problem's references and forecast on, and starts it from the present state."""

    def __init__(self, problem: PlanProblem, changes: Changes | None) -> None:
        self._problem, self._changes = problem, changes
        self._first: PlanProblem | None = None
        sizes = {
            "state_ref": problem.n_states,
            "input_ref": problem.n_inputs,
            "y_ref": len(problem.output_matrix),
            "forecast": problem.disturbance_gain.shape[1],
        }
        signals = {
            name: by_step(values, name, size)
            for name, size in sizes.items()
            if (values := getattr(problem, name)) is not None
        }
        self._moving = {name: rows for name, rows in signals.items() if rows.shape[-2] > 1}

    def changes_at(self, step: int, forecast: Any) -> dict[str, Any]:
        """The arguments that differ from those of the problem, apart from its start."""
        horizon = self._problem.horizon
        changes: dict[str, Any] = {
            n: ahead(rows, step, horizon) for n, rows in self._moving.items()
        }
        changes |= self._changes(step) if self._changes else {}
        return changes if forecast is None else changes | {"forecast": forecast}

    def pose(
        self, changes: Mapping[str, Any], x: Floats, u_prev: Floats, offset: Floats | None
    ) -> PlanProblem:
        """With an `offset`, the forecast gains it and the references become points of rest."""
        given = self._problem
        if not changes and offset is None:
            self._first = self._first or replace(given, system=given.dynamics, x0=x, u_prev=u_prev)
            return self._first.starting_at(x, u_prev)
        start: dict[str, Any] = {"system": given.dynamics, **changes, "x0": x, "u_prev": u_prev}
        if offset is None:
            return replace(given, **start)
        unregulated: dict[str, Any] = start | {"terminal": None}
        plain = replace(given, **unregulated)
        shifted: dict[str, Any] = {"disturbance": None, "forecast": plain.drift + offset}
        plain = replace(plain, **shifted)
        if (system := last_system(plain)) is not None:
            points = resting_points(plain, system).points
            shifted["input_ref"] = points[:, plain.n_states :].clip(plain.u_low, plain.u_high)
            if plain.tracks_outputs:
                shifted["state_ref"] = points[:, : plain.n_states]
        return replace(given, **start | shifted)
