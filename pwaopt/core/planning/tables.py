"""An affine planning problem as tables of rows: the form that models and searches work on."""

from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.systems import VaryingSystem
from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.deadline import until_deadline

# Steps, over all their scenarios, that are worked on between two looks at the clock.
_BLOCK = 50_000
_BY_SCENARIO_AND_STEP = ("guards", "dynamics", "costs")
_BY_STEP = ("limits", "tolerance", "low", "high", "linear_cost")


class Tables(NamedTuple):
    """Every row acts on (x, u, 1), with u from the plan: noises and references are folded in.

    For N scenarios, H steps, K modes, m states, d inputs and w = m + d + 1:

    starts    (N, m)
    guards    (N, H, K, w)      on the state before the step; the first largest is the mode
    dynamics  (N, H, K, m, w)   on the state before the step
    costs     (N, H, rows, w)   on the state after it; each row costs |row|^power
    limits    (H, rows, w)      on the state after it; each row is at most 0
    tolerance (H, rows)         how far a limit may be exceeded
    low, high, linear_cost  (H, d)     the plan's box, and the linear term

    The box is `loose` if it is so much wider than the inputs that matter that nothing can be
    concluded from a region being thin, or from a solver's tolerances.
    """

    starts: Floats
    guards: Floats
    dynamics: Floats
    costs: Floats
    limits: Floats
    tolerance: Floats
    low: Floats
    high: Floats
    linear_cost: Floats
    power: int
    loose: bool = False

    @property
    def shape(self) -> tuple[int, int, int, int, int]:
        """(N, H, K, m, d)"""
        N, H, K, m, _ = self.dynamics.shape
        return N, H, K, m, self.low.shape[1]

    @property
    def floor(self) -> float:
        """The least of the linear term, and so a bound on the objective."""
        return float(np.minimum(self.linear_cost * self.low, self.linear_cost * self.high).sum())

    def scenarios(self, chosen: slice) -> "Tables":
        """Fewer scenarios, with their share of the linear term."""
        fewer = self._sliced(("starts", *_BY_SCENARIO_AND_STEP), chosen)
        return fewer._replace(linear_cost=self.linear_cost * len(fewer.starts) / len(self.starts))

    def steps(self, chosen: slice) -> "Tables":
        return self._sliced(_BY_SCENARIO_AND_STEP, np.s_[:, chosen])._sliced(_BY_STEP, chosen)

    def _sliced(self, names: tuple[str, ...], index: Any) -> "Tables":
        parts: Any = {name: np.ascontiguousarray(getattr(self, name)[index]) for name in names}
        return self._replace(**parts)


def blocks(scenarios: int, steps: int) -> list[slice]:
    """Runs of scenarios, each short enough to work on at once."""
    size = max(_BLOCK // steps, 1)
    return [slice(first, first + size) for first in range(0, max(scenarios, 1), size)]


def tables_of(problem: PlanProblem) -> Tables:
    N, m, d = problem.n_scenarios, problem.n_states, problem.n_inputs
    parts, whole = blocks(N, problem.horizon), list[Floats]()
    charged = np.zeros(m + d, dtype=bool)
    for part in until_deadline(parts):
        *_, costs = rows = _rows_of(problem.scenarios(part) if len(parts) > 1 else problem)
        whole = whole or [np.empty((N, *table.shape[1:])) for table in rows]
        for table, block in zip(whole, rows, strict=True):
            table[part] = block
        charged |= costs.any(axis=(0, 1, 3))
    guards, dynamics, costs = whole
    costs = costs if charged.all() else costs.compress(charged, axis=2)
    limits = np.insert(problem.limits, [m] * d, 0.0, axis=-1)
    tables = (problem.starts, guards, dynamics, costs, limits, problem.limit_tolerance)
    owned = [
        np.require(table, requirements=["C", "W"])
        for table in (*tables, problem.low.copy(), problem.high.copy(), problem.linear_cost.copy())
    ]
    return Tables._make([*owned, problem.power, False])


def _rows_of(problem: PlanProblem) -> tuple[Floats, Floats, Floats]:
    """The guards, dynamics and costs."""
    system = problem.dynamics
    assert isinstance(system, VaryingSystem)
    N, H, K = problem.n_scenarios, problem.horizon, system.n_modes
    m, d = problem.n_states, problem.n_inputs
    x, u = slice(0, m), slice(m, m + d)

    guards = np.empty((N, H, K, m + d + 1))
    guards[:] = system.guards - system.guards[:, :, :1]
    dynamics = np.empty((N, H, K, m, m + d + 1))
    dynamics[..., x], dynamics[..., u] = system.A, system.B
    dynamics[..., -1] = system.c + problem.state_shifts[:, :, None]
    costs = np.zeros((N, H, m + d, m + d + 1))
    costs[:, :, x, x], costs[:, :, u, u] = problem.state_rows, problem.input_rows
    targets = np.concatenate([problem.state_targets, problem.input_targets], axis=-1)
    costs[..., -1] = -np.einsum("shrj,shj->shr", costs[..., :-1], targets)
    for table in (guards, dynamics, costs):
        table[..., -1] += np.einsum("sh...j,shj->sh...", table[..., u], problem.input_shifts)
    _settle_fixed_modes(problem, guards, dynamics)
    return guards, dynamics, costs


def _settle_fixed_modes(problem: PlanProblem, guards: Floats, dynamics: Floats) -> None:
    """Where no plan can change a mode, let the replay choose it, and make the guards constant.

    A start on a boundary is then decided as the system itself decides it, rounding included.
    """
    N, H, K, m, _ = dynamics.shape
    replayed, moved = problem.replay(problem.idle).modes, np.zeros((N, m), dtype=bool)
    for h in range(H):
        free = np.hstack([moved, np.tile(problem.low[h] < problem.high[h], (N, 1))])
        fixed = ~((guards[:, h, :, :-1] != 0) & free[:, None]).any(axis=(1, 2))
        if not fixed.any() and moved.all():
            return
        chosen = np.eye(K)[replayed[fixed, h]]
        guards[fixed, h] = 0.0
        guards[fixed, h, :, -1] = chosen - chosen[:, :1]
        own = dynamics[np.arange(N), h, replayed[:, h], :, :-1]
        moved = ((own != 0) & free[:, None]).any(axis=-1) | ~fixed[:, None]
