"""A bound from planning for each scenario alone, at prices that pull them all to one plan.

For any linear terms that sum to the perturbation, the scenarios' own optima sum to a lower bound.
The terms come from the multipliers of the best plan's convex program. Where the scenarios differ
little, no scenario then gains by leaving that plan, and the bound proves it, at any horizon.
"""

import math

import numpy as np

from pwaopt.core.planning.tables import Tables
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import until_deadline
from pwaopt.oracles import work_prices
from pwaopt.oracles.planning.modes.relaxation import Relaxation, fits_dense
from pwaopt.oracles.planning.modes.search import BestBound, search_paths
from pwaopt.oracles.run import Run

# A trial on this many scenarios must come within this share, or the rest are not worth the work.
_TRIAL, _PROMISING = 6, 0.03


def decomposed_bound(tables: Tables, modes: Ints, run: Run[Floats], budget: float) -> float:
    """`modes` are those of the best plan. Minus infinity if the attempt was given up."""
    N = len(modes)
    if not fits_dense(tables):
        return -math.inf
    precision, each = 0.02 * run.tolerance / N, min(budget / N, 0.3)
    if N > _TRIAL:
        few = slice(None, None, math.ceil(N / _TRIAL))
        bound, best = _bound(tables.scenarios(few), modes[few], run, each, precision)
        if not bound >= best - _PROMISING * abs(best):
            return -math.inf
    return _bound(tables, modes, run, each, precision)[0]


def _bound(
    tables: Tables, modes: Ints, run: Run[Floats], budget: float, precision: float
) -> tuple[float, float]:
    """The bound, and the optimum for these modes. Each scenario has `budget` of work."""
    whole, failed = Relaxation(tables, run.spend), (-math.inf, math.inf)
    if (program := whole.program(modes)) is None:
        return failed
    optimum = whole.solve(program, precision / 1000, finish=True)
    alone = [tables.scenarios(slice(s, s + 1)) for s in until_deadline(range(len(modes)))]
    slopes, first = np.empty((len(modes), *tables.linear_cost.shape)), 0
    for s, scenario in until_deadline(enumerate(alone)):
        relaxation = Relaxation(scenario, run.spend)
        if (own := relaxation.program(modes[s : s + 1])) is None:
            return failed
        # The whole program's rows are those of its scenarios, in order.
        slopes[s] = relaxation.slope(own, optimum.multipliers[first : first + len(own.kinds)])
        first += len(own.kinds)
    linear_costs, total = (tables.linear_cost + slopes.sum(axis=0)) / len(modes) - slopes, 0.0
    for scenario, linear_cost, known in zip(alone, linear_costs, modes, strict=True):
        if run.exhausted():
            return failed
        run.spend(work_prices.SCENARIO_SETUP())
        relaxation = Relaxation(scenario._replace(linear_cost=linear_cost), run.spend)
        goal = BestBound(math.inf, precision, slack=0.0)
        if (own := relaxation.program(known[None])) is not None:
            goal.accept(own, relaxation.solve(own, precision, finish=True))
        total += search_paths(relaxation, goal, run, budget)[0]
    reach = np.maximum(np.abs(tables.low), np.abs(tables.high))
    unpaid = float((np.abs(linear_costs.sum(axis=0) - tables.linear_cost) * reach).sum())
    return total - unpaid if math.isfinite(total - unpaid) else -math.inf, optimum.bound
