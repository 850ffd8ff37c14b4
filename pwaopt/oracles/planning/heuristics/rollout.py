"""Score many plans at once. The plans lie along the last axis, so every loop vectorises."""

import numpy as np

from pwaopt.core.planning.tables import EXCESS, MAXIMUM, Tables
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import kernel
from pwaopt.numerics.switching import dots, step_all
from pwaopt.oracles import work_prices

# Plans scored in one pass: enough to fill the vector units, few enough to stay in cache.
_LANES = 64


def score_plans(tables: Tables, plans: Floats) -> tuple[Floats, Floats]:
    """The objectives of plans (count, H, d), and their summed breaches of the limits."""
    cost, breach = (plans * tables.linear_cost).sum(axis=(1, 2)), np.zeros(len(plans))
    limits = tables.limits.copy()
    limits[..., -1] -= tables.tolerance / 2  # a plan may sit exactly on a bound of its rate
    rows = tables.guards, tables.dynamics, tables.costs, limits, tables.terms
    for first in range(0, len(plans), _LANES):
        part = slice(first, first + _LANES)
        lanes = plans[part].transpose(1, 2, 0).copy()
        _roll_out(tables.starts, *rows, tables.power, lanes, cost[part], breach[part])
    return cost, breach


def scoring_work(tables: Tables) -> float:
    """The work of scoring one plan."""
    return work_prices.COMPILED_ROLLOUT(
        tables.dynamics.size + tables.guards.size + tables.costs.size
    )


@kernel
def _roll_out(
    starts: Floats,
    guards: Floats,
    dynamics: Floats,
    costs: Floats,
    limits: Floats,
    terms: Ints,
    power: int,
    plans: Floats,
    cost: Floats,
    breach: Floats,
) -> None:
    """Add each plan's costs to `cost`, and its Σ max(limit row, 0) to `breach`."""
    N, H, _, m, w = dynamics.shape
    lanes = plans.shape[2]
    z, after = np.empty((w - 1, lanes)), np.empty((m, lanes))
    value, best, modes = np.empty(lanes), np.empty(lanes), np.empty(lanes, dtype=np.int64)
    for s in range(N):
        for i in range(m):
            for p in range(lanes):
                z[i, p] = starts[s, i]
        for h in range(H):
            for i in range(w - m - 1):
                for p in range(lanes):
                    z[m + i, p] = plans[h, i, p]
            step_all(guards[s, h], dynamics[s, h], z, value, best, modes, after)
            for i in range(m):
                for p in range(lanes):
                    z[i, p] = after[i, p]
            for r in range(costs.shape[2]):
                dots(costs[s, h, r], z, value)
                if terms[r] == EXCESS:
                    for p in range(lanes):
                        cost[p] += value[p] if value[p] > 0 else 0.0
                elif terms[r] == MAXIMUM:
                    for p in range(lanes):
                        rise = max(abs(value[p]) - best[p], 0.0)
                        cost[p] += rise
                        best[p] += rise
                else:
                    for p in range(lanes):
                        best[p] = abs(value[p]) if power == 1 else value[p] * value[p]
                        cost[p] += best[p]
            for r in range(limits.shape[1]):
                dots(limits[h, r], z, value)
                for p in range(lanes):
                    breach[p] += value[p] if value[p] > 0 else 0.0
