"""What counts as rounding in a planning problem: for its limits, and for its gap."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from pwaopt.core.arrays import Floats, with_ones
from pwaopt.core.planning_systems import VaryingSystem

if TYPE_CHECKING:
    from pwaopt.core.planning import PlanProblem

# How far each input of a returned plan can move without changing a mode.
ROOM = 1e-9


def limit_tolerance(problem: PlanProblem) -> Floats:
    """1e-9 of the states' size and at most 1e-6, unless rounding alone is larger."""
    sizes = np.abs(problem.starts).max(axis=0, initial=0.0)
    for plan in (problem.low, problem.high):
        early = problem.replay(plan).states[:, : problem.n_states + 1]
        sizes = np.fmax(sizes, np.abs(early).max(axis=(0, 1), initial=0.0))
    rows = np.abs(problem.limits)
    rounding = 2e-15 * rows @ with_ones(_term_sizes(problem))
    return np.asarray(np.maximum(np.minimum(1e-9 * rows[..., :-1] @ sizes, 1e-6), rounding))


def _term_sizes(problem: PlanProblem) -> Floats:
    """For each state, the size of the terms that one step adds up."""
    if not isinstance(system := problem.dynamics, VaryingSystem):
        return np.zeros(problem.n_states)
    A, B, c = (np.abs(part).max(axis=(0, 1, 2)) for part in system.parts[:3])
    start = np.abs(problem.starts).max(axis=0, initial=0.0)
    idle = np.abs(np.clip(0.0, problem.u_low, problem.u_high)).max(axis=0)
    return np.asarray(A @ start + B @ idle + c)


def negligible_costs(problem: PlanProblem) -> tuple[float, float]:
    """The cost that counts as zero, and the least scale of the gap of any other.

    Neither may grow with the origin of a state or an input, beyond its rounding.
    """
    if not problem.is_affine:
        return 1e-304, _sliver(problem)
    assert isinstance(problem.dynamics, VaryingSystem)
    gains = np.abs(problem.dynamics.B).max(axis=(0, 1, 2))

    def price(share: float) -> float:
        moves = share * np.minimum(problem.high - problem.low, 2.0).max(axis=0)
        drift = gains @ moves + 1e-14 * _term_sizes(problem)
        pairs = (problem.state_rows, drift), (problem.input_rows, moves)
        total = sum(float(((np.abs(rows) @ by) ** problem.power).sum()) for rows, by in pairs)
        return total if 0 < total < math.inf else 1e-304

    rounding = price(1e-12)
    return max(min(price(4 * ROOM), 1e-6), rounding), 1e4 * rounding


def _sliver(problem: PlanProblem) -> float:
    """What a solver cannot tell from zero: a sliver of the first step's cost at rest."""
    resting = [problem.idle, (problem.low + problem.high) / 2]
    if problem.feedback is None and problem.n_scenarios:
        resting.append(problem.input_targets[0].clip(problem.low, problem.high))
    run = problem.replay(np.array(resting))
    with np.errstate(all="ignore"):
        first = np.abs(problem.step_costs(run.states[..., 1:, :], run.inputs)[..., 0]).sum(axis=-1)
    least = 1e-4**problem.power * float(first.min())
    return least if 0 < least < math.inf else 1e-300
