"""Score many plans at once. The plans lie along the last axis, so every loop vectorises."""

import numpy as np

from pwaopt.core.planning.tables import Tables
from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import kernel
from pwaopt.oracles import work_prices

# Plans scored in one pass: enough to fill the vector units, few enough to stay in cache.
_LANES = 64


def score_plans(tables: Tables, plans: Floats) -> tuple[Floats, Floats]:
    """The objectives of plans (count, H, d), and their summed breaches of the limits."""
    cost, breach = (plans * tables.linear_cost).sum(axis=(1, 2)), np.zeros(len(plans))
    for first in range(0, len(plans), _LANES):
        part = slice(first, first + _LANES)
        lanes = plans[part].transpose(1, 2, 0).copy()
        _roll_out(*tables[:5], tables.power, lanes, cost[part], breach[part])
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
    power: int,
    plans: Floats,
    cost: Floats,
    breach: Floats,
) -> None:
    N, H, K, m, w = dynamics.shape
    lanes = plans.shape[2]
    z, after = np.empty((w - 1, lanes)), np.empty((m, lanes))
    value, best, mode = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for s in range(N):
        for i in range(m):
            for p in range(lanes):
                z[i, p] = starts[s, i]
        for h in range(H):
            for i in range(w - m - 1):
                for p in range(lanes):
                    z[m + i, p] = plans[h, i, p]
            for p in range(lanes):
                best[p] = mode[p] = 0.0
            # Guards are measured from that of mode 0.
            for k in range(1, K):
                offset = guards[s, h, k, w - 1]
                for p in range(lanes):
                    value[p] = offset
                for i in range(w - 1):
                    slope = guards[s, h, k, i]
                    if slope != 0:
                        for p in range(lanes):
                            value[p] += slope * z[i, p]
                for p in range(lanes):
                    wins = value[p] > best[p]
                    mode[p] = k if wins else mode[p]
                    best[p] = value[p] if wins else best[p]
            for k in range(K):
                chosen = 0
                for p in range(lanes):
                    chosen += mode[p] == k
                for r in range(m if chosen else 0):
                    offset = dynamics[s, h, k, r, w - 1]
                    for p in range(lanes):
                        value[p] = offset
                    for i in range(w - 1):
                        slope = dynamics[s, h, k, r, i]
                        if slope != 0:
                            for p in range(lanes):
                                value[p] += slope * z[i, p]
                    for p in range(lanes):
                        new, old = value[p], after[r, p]
                        after[r, p] = new if mode[p] == k else old
            for i in range(m):
                for p in range(lanes):
                    z[i, p] = after[i, p]
            for r in range(costs.shape[2] + limits.shape[1]):
                limit = r - costs.shape[2]
                offset = costs[s, h, r, w - 1] if limit < 0 else limits[h, limit, w - 1]
                for p in range(lanes):
                    value[p] = offset
                for i in range(w - 1):
                    slope = costs[s, h, r, i] if limit < 0 else limits[h, limit, i]
                    if slope != 0:
                        for p in range(lanes):
                            value[p] += slope * z[i, p]
                if limit >= 0:
                    for p in range(lanes):
                        breach[p] += value[p] if value[p] > 0 else 0.0
                elif power == 1:
                    for p in range(lanes):
                        cost[p] += abs(value[p])
                else:
                    for p in range(lanes):
                        cost[p] += value[p] * value[p]
