"""Prove a controller's step with matrices that its earlier steps left.

Near its target, a controller with squared costs stays in one mode and meets no limit. Its plan is
then the least-squares one, which is linear in the start p = (x₀, 1). Any other sequence of modes
first leaves that mode at some step, by bringing a guard g(u) ≤ 0 up to 0. The costs up to that step
are |R (u − û)|² + c, with û and c from least squares, so such a plan costs at least
c + g(û)² / |R⁻ᵀ ∇g|². Both g(û) and √c are norms of linear maps of p, which are stored.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.tables import NORM, Tables, extended_starts, unsettled_tables
from pwaopt.core.planning.tolerances import ROOM
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.run import Run

_MOST_COORDINATES = 100
# Least squares with a larger condition number would lose too many digits.
_CONDITION = 1e6


class _Certificate(NamedTuple):
    """Maps of p for one mode. Those by step have a row for each rival mode.

    plan, slack      the least-squares plan, and its guards and bounds, which must be below −`room`
    root             √c by step, and last for the whole horizon
    lead, reach      −g(û), and |R⁻ᵀ ∇g|
    """

    plan: Floats
    slack: Floats
    room: Floats
    root: Floats
    lead: Floats
    reach: Floats


def suits_certificate(problem: PlanProblem) -> bool:
    plain = problem.is_affine and problem.power == 2 and problem.low.size <= _MOST_COORDINATES
    return plain and problem.n_scenarios == 1 and problem.reused is not None


def prove_by_certificate(problem: PlanProblem, run: Run[Floats]) -> None:
    """Offer the least-squares plan of the start's mode, and prove it, if both come for free."""
    assert problem.reused is not None
    tables, start = unsettled_tables(problem), np.append(extended_starts(problem)[0], 1.0)
    mode = int((tables.guards[0, 0] @ np.concatenate([start[:-1], problem.idle[0], [1]])).argmax())
    if (key := ("certificate", mode)) not in problem.reused:
        problem.reused[key] = _certificate(tables, mode)
    if (found := problem.reused[key]) is None:
        return
    if (found.slack @ start + found.room @ np.abs(start) >= 0).any():
        return
    *costs, least = ((found.root @ start) ** 2).sum(axis=-1)
    detours = np.array(costs)[:, None] + ((found.lead @ start).clip(0) / found.reach) ** 2
    if (detours >= least).all():
        plan = problem.admissible((found.plan @ start).reshape(problem.low.shape))
        if run.offer(plan) < np.inf:
            run.prove(least * (1 - 1e-8))


def _certificate(tables: Tables, mode: int) -> _Certificate | None:
    _, H, K, m, d = tables.shape
    if tables.linear_cost.any() or tables.integer.any():
        return None
    free = (tables.low < tables.high).ravel()
    n, one = int(free.sum()), np.eye(int(free.sum()) + m + 1)[-1]
    # Everything below is a map of (the free inputs, p).
    plan = np.outer(np.where(free, 0.0, tables.low.ravel()), one)
    plan[free, :n] = np.eye(n)
    x, rivals = np.eye(n + m + 1)[n:-1], np.arange(K) != mode
    guards, costs, bounds = [], [], [plan[free] - np.outer(tables.high.ravel()[free], one)]
    bounds.append(np.outer(tables.low.ravel()[free], one) - plan[free])
    for h, u in enumerate(plan.reshape(H, d, -1)):
        z = np.vstack([x, u, one])
        guards.append((tables.guards[0, h, rivals] - tables.guards[0, h, mode]) @ z)
        x = tables.dynamics[0, h, mode] @ z
        costs.append(tables.costs[0, h, tables.terms == NORM] @ np.vstack([x, u, one]))
    # A cost on the inputs alone is paid whatever the modes.
    is_common = ~tables.costs[0][:, tables.terms == NORM, :m].any(axis=-1)
    roots, leads, reaches = [], [], []
    for h in range(H + 1):
        rows = np.array(costs)[is_common | (np.arange(H) < h)[:, None]]
        padded = np.vstack([rows, np.zeros((len(one), len(one)))])
        R = np.asarray(np.linalg.qr(padded, mode="r"))
        if not (n and np.isfinite(R).all() and np.linalg.cond(R[:n, :n]) < _CONDITION):
            return None
        best = np.vstack([-np.linalg.solve(R[:n, :n], R[:n, n:]), np.eye(m + 1)])
        roots.append(R[n:, n:])
        if h < H:
            leads.append(-guards[h] @ best)
            reaches.append(np.linalg.norm(np.linalg.solve(R[:n, :n].T, guards[h][:, :n].T), axis=0))
    held = np.vstack([*guards, *bounds])
    room = 1e-13 * np.abs(held) @ np.abs(best)
    room[:, -1] += ROOM * np.abs(held[:, :n]).sum(axis=1)
    reach = np.array(reaches) * (1 + 1e-8) + 1e-300
    return _Certificate(plan @ best, held @ best, room, np.array(roots), np.array(leads), reach)
