"""One scenario over a long horizon, a window at a time: a plan, and bounds on its tails."""

import math

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.planning.reach import Reach
from pwaopt.core.planning.tables import Tables
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import OutOfTime, until_deadline
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.relaxation import ConvexProgram, Optimum, Relaxation
from pwaopt.oracles.planning.modes.search import BestBound, Tails, search_paths
from pwaopt.oracles.run import Run

WINDOW = 10
# A window's plan is searched for this much work, and this many of its steps are kept.
_ROLLING_WORK, _KEPT = 0.02, 4
# The share of the cost that all windows together may leave unproven.
_SLACK = 0.003
# Bounds with and without prices are compared on this many last steps.
_TRIAL = 6
_MOST_PRICED = 600  # horizon × (states + inputs)


class _BestModes(BestBound):
    found: tuple[Ints, Floats] | None = None

    def accept(self, program: ConvexProgram, optimum: Optimum) -> bool:
        self.found = program.modes[0], optimum.plan
        return super().accept(program, optimum)


def receding_horizon_plan(tables: Tables, polisher: Polisher, precision: float) -> None:
    """Offer the modes that receding-horizon control would follow."""
    run, H, x = polisher.run, tables.shape[1], tables.starts[0]
    modes, plan, first = np.empty((1, H), dtype=np.int64), np.clip(0.0, tables.low, tables.high), 0
    while first < H:
        window = tables.steps(slice(first, first + WINDOW))._replace(starts=x[None].copy())
        goal = _BestModes(math.inf, precision, slack=_SLACK)
        search_paths(Relaxation(window, run.spend), goal, run, _ROLLING_WORK)
        if goal.found is None:
            if first and run.exhausted():
                run.offer(polisher.problem.admissible(plan))
            return
        end = H if first + WINDOW >= H else first + _KEPT
        modes[0, first:end], plan[first:end] = (part[: end - first] for part in goal.found)
        for h in range(first, end):
            x = tables.dynamics[0, h, modes[0, h]] @ with_ones(np.append(x, plan[h]))
        first = end
    try:
        polisher.settle(modes, plan)
    except (OutOfTime, KeyboardInterrupt):
        run.offer(polisher.problem.admissible(plan))
        raise


def tail_bounds(
    tables: Tables, boxes: Reach, polisher: Polisher, precision: float, budget: float
) -> Tails:
    """They are found last step first, so that each search has the bounds of all later ones.

    Prices make them exact where the problem is nearly convex, and loosen them elsewhere. The last
    few steps show which holds.
    """
    run, (_, H, _, m, d) = polisher.run, tables.shape
    trials, states = [Tails(np.zeros(H + 1), np.zeros((H + 1, m)))], np.zeros((H + 1, m))
    if run.solution is not None and H * (m + d) <= _MOST_PRICED:
        path = polisher.problem.replay(run.solution)
        trials.append(Tails(np.zeros(H + 1), state_prices(tables, path.modes, run, precision)))
        states = polisher.problem.extended(path.states, run.solution)[0]
        precision = max(precision, _SLACK * path.costs[0] / H)
    for h in until_deadline(range(H - 1, 0, -1)):
        for tails in trials:
            tails.bounds[h] = tail_bound(tables, boxes, tails, h, run, precision, budget / H)
        if h == max(H - _TRIAL, 1):
            along = [t.bounds[h:].sum() + (t.prices * states)[h:].sum() for t in trials]
            trials = [trials[int(np.argmax(along))]]
    return trials[0]


def tail_bound(
    tables: Tables,
    boxes: Reach,
    later: Tails,
    first: int,
    run: Run[Floats],
    precision: float,
    budget: float,
    window: int = WINDOW,
) -> float:
    """The least of (cost from step `first` on − price·state), over the reachable states."""
    _, H, _, m, d = tables.shape
    end, loading = min(first + window, H), math.ceil(m / d)
    if not math.isfinite(later.bounds[end]):
        return float(later.bounds[end])
    free = _with_free_start(tables.steps(slice(end)), boxes, first)
    free.linear_cost.flat[:m] = -later.prices[first]
    # Without prices, a step costs at least nothing.
    least = -math.inf if later.prices.any() else later.bounds[first + 1]
    bounds = np.concatenate([np.full(loading + 1, least), later.bounds[first + 1 : end + 1]])
    prices = np.vstack([np.zeros((loading, m)), later.prices[first : end + 1]])
    relaxation = Relaxation(free, run.spend, prices)
    goal = BestBound(math.inf, precision, slack=0.0)
    bound = search_paths(relaxation, goal, run, budget, bounds - bounds[-1])[0]
    return float(max(bound + bounds[-1], least))


def state_prices(tables: Tables, modes: Ints, run: Run[Floats], precision: float) -> Floats:
    """How the least cost with these modes moves with the state before each step."""
    _, H, _, m, d = tables.shape

    def nudged(table: Floats, acts: bool) -> Floats:
        return np.concatenate([table[..., :-1], acts * table[..., :m], table[..., -1:]], axis=-1)

    # Further inputs nudge the state, by too little to change the multipliers.
    reach = np.full((H, m), 1e-9)
    wide = tables._replace(
        guards=nudged(tables.guards, True),
        dynamics=nudged(tables.dynamics, True),
        costs=nudged(tables.costs, False),
        limits=nudged(tables.limits, False),
        low=np.hstack([tables.low, -reach]),
        high=np.hstack([tables.high, reach]),
        linear_cost=np.hstack([tables.linear_cost, np.zeros_like(reach)]),
        integer=np.zeros(d + m, dtype=bool),
    )
    prices, relaxation = np.zeros((H + 1, m)), Relaxation(wide, run.spend)
    if (program := relaxation.program(modes)) is not None:
        optimum = relaxation.solve(program, precision, finish=True)
        prices[1:H] = relaxation.slope(program, optimum.multipliers)[1:, d:]
    return np.nan_to_num(prices, posinf=0.0, neginf=0.0)


def _with_free_start(tables: Tables, boxes: Reach, first: int) -> Tables:
    """The steps from `first` on, after extra steps whose inputs set the state, free of charge."""
    _, _, _, m, d = tables.shape
    extra, rest = math.ceil(m / d), tables.steps(slice(first, None))
    guards, dynamics, costs = (
        np.concatenate([np.zeros((1, extra, *table.shape[2:])), table], axis=1)
        for table in (rest.guards, rest.dynamics, rest.costs)
    )
    limits, tolerance, low, high = (
        np.concatenate([np.zeros((extra, *table.shape[1:])), table])
        for table in (rest.limits, rest.tolerance, rest.low, rest.high)
    )
    dynamics[0, :extra, :, :, :m] = np.eye(m)
    for i in range(m):
        dynamics[0, i // d, :, i, m + i % d] = 1.0
    low.flat[:m], high.flat[:m] = boxes.x_low[0, first], boxes.x_high[0, first]
    parts = (guards, dynamics, costs, limits, tolerance, low, high)
    rules = tables.power, tables.terms, np.zeros(d, dtype=bool), tables.loose
    return Tables(np.zeros((1, m)), *parts, np.zeros_like(low), *rules)
