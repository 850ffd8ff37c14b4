"""Bounds on the cost of the last steps, from any state that can precede them.

They are found last step first, so that each search has the bounds of all later ones (Russian doll
search: Verfaillie, Lemaître and Schiex 1996). A free start lowers the cost, and prices on the state
take back what a convex problem would gain from it.
"""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.reach import Reach
from pwaopt.core.planning.tables import Tables
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import until_deadline
from pwaopt.oracles.planning.modes.relaxation import Relaxation
from pwaopt.oracles.planning.modes.search import BestBound, Tails, search_paths
from pwaopt.oracles.run import Run

# No search looks further ahead than this many steps, over all its scenarios.
LONG_WINDOW = 40
# The share of the cost that all searches together may leave unproven.
_SLACK = 0.003
# Bounds with and without prices are compared on this many last steps.
_TRIAL = 6
_MOST_PRICED = 600  # horizon × (states of all scenarios + inputs)


class Path(NamedTuple):
    """A plan's modes (N, H), states (H + 1, N, m), and cost from each step on (H + 1,)."""

    modes: Ints
    states: Floats
    remaining: Floats

    @classmethod
    def of(cls, problem: PlanProblem, plan: Floats, scenarios: slice = np.s_[:]) -> "Path":
        run = problem.replay(plan)
        states = problem.extended(run.states, plan)
        costs = np.append(problem.step_costs(states[:, 1:], run.inputs)[scenarios].sum(axis=0), 0.0)
        return cls(
            run.modes[scenarios], states[scenarios].swapaxes(0, 1), costs[::-1].cumsum()[::-1]
        )

    def priced(self, prices: Floats) -> Floats:
        return np.asarray((prices * self.states).sum(axis=(1, 2)))


def tail_bounds(
    tables: Tables,
    boxes: Reach,
    path: Path | None,
    run: Run[Floats],
    budget: float,
    first: int = 1,
    *,
    known: Tails | None = None,
    priced: bool = True,
    window: int = LONG_WINDOW,
) -> Tails:
    """Bounds for the steps from `first` on. `path` is the best plan's; `known` ones are improved.

    Prices make them exact where the problem is nearly convex, and loosen them elsewhere. The last
    few steps show which holds.
    """
    N, H, _, m, d = tables.shape
    trials = [known or Tails(np.zeros(H + 1), np.zeros((H + 1, N, m)))]
    precision = 0.0 if path is None else _SLACK * path.remaining[0] / H
    if known is None and path is not None and H * (N * m + d) <= _MOST_PRICED and priced:
        prices = state_prices(tables, path.modes, run, 1e-4 * precision)
        trials.append(Tails(np.append(np.full(H, -math.inf), 0.0), prices))
    end = run.work + budget
    for h in until_deadline(range(H - 1, first - 1, -1)):
        for tails in trials:
            # The best plan's own tail is one that the search could find.
            most = math.inf if path is None else (path.remaining - path.priced(tails.prices))[h]
            goal, share = (
                BestBound(most - precision, precision, 0.0),
                (end - run.work) / (h - first + 1),
            )
            found = tail_bound(tables, boxes, tails, h, run, goal, share, max(window // N, 4))
            tails.bounds[h] = max(tails.bounds[h], found)
        if h == max(H - _TRIAL, 1) and path is not None:
            trials = [max(trials, key=lambda t: (t.bounds + path.priced(t.prices))[h:].sum())]
    return trials[0]


def tail_bound(
    tables: Tables,
    boxes: Reach,
    later: Tails,
    first: int,
    run: Run[Floats],
    goal: BestBound,
    budget: float,
    window: int,
) -> float:
    """The least of (cost from step `first` on − price·state), over the reachable states."""
    N, H, _, m, d = tables.shape
    end, loading = min(first + window, H), math.ceil(N * m / d)
    if not math.isfinite(later.bounds[end]):
        return float(later.bounds[end])
    free = _with_free_start(tables.steps(slice(end)), boxes, first)
    free.linear_cost.flat[: N * m] = -later.prices[first].ravel()
    # Without prices, a step costs at least nothing.
    least = -math.inf if later.prices.any() else later.bounds[first + 1]
    bounds = np.concatenate([np.full(loading + 1, least), later.bounds[first + 1 : end + 1]])
    prices = np.concatenate([np.zeros((loading, N, m)), later.prices[first : end + 1]])
    goal.cutoff -= bounds[-1]
    relaxation, dives = Relaxation(free, run.spend, prices), goal.cutoff == math.inf
    bound = search_paths(relaxation, goal, run, budget, bounds - bounds[-1], dives=dives)[0]
    return float(max(bound + bounds[-1], least))


def state_prices(tables: Tables, modes: Ints, run: Run[Floats], precision: float) -> Floats:
    """How the least cost with these modes moves with each scenario's state before each step."""
    N, H, _, m, d = tables.shape

    def nudged(table: Floats, acts: bool) -> Floats:
        own = np.eye(N).reshape(N, 1, *[1] * (table.ndim - 3), N, 1) if acts else np.zeros((N, 1))
        nudges = (own * table[..., None, :m]).reshape(*table.shape[:-1], N * m)
        return np.concatenate([table[..., :-1], nudges, table[..., -1:]], axis=-1)

    # Further inputs nudge the states, by too little to change the multipliers.
    reach = np.full((H, N * m), 1e-9)
    wide = tables._replace(
        guards=nudged(tables.guards, True),
        dynamics=nudged(tables.dynamics, True),
        costs=nudged(tables.costs, False),
        limits=nudged(tables.limits, False),
        low=np.hstack([tables.low, -reach]),
        high=np.hstack([tables.high, reach]),
        linear_cost=np.hstack([tables.linear_cost, np.zeros_like(reach)]),
        integer=np.zeros(d + N * m, dtype=bool),
    )
    prices, relaxation = np.zeros((H + 1, N, m)), Relaxation(wide, run.spend)
    if (program := relaxation.program(modes)) is not None:
        optimum = relaxation.solve(program, precision, finish=True)
        prices[1:H] = relaxation.slope(program, optimum.multipliers)[1:, d:].reshape(-1, N, m)
    return np.nan_to_num(prices, posinf=0.0, neginf=0.0)


def _with_free_start(tables: Tables, boxes: Reach, first: int) -> Tables:
    """The steps from `first` on, after extra steps whose inputs set the states, free of charge."""
    N, _, _, m, d = tables.shape
    extra, rest = math.ceil(N * m / d), tables.steps(slice(first, None))
    guards, dynamics, costs = (
        np.concatenate([np.zeros((N, extra, *table.shape[2:])), table], axis=1)
        for table in (rest.guards, rest.dynamics, rest.costs)
    )
    limits, tolerance, low, high = (
        np.concatenate([np.zeros((extra, *table.shape[1:])), table])
        for table in (rest.limits, rest.tolerance, rest.low, rest.high)
    )
    dynamics[:, :extra, :, :, :m] = np.eye(m)
    for at, (s, i) in enumerate(np.ndindex(N, m)):
        dynamics[s, at // d, :, i, m + at % d] = 1.0
    low.flat[: N * m], high.flat[: N * m] = boxes.x_low[:, first], boxes.x_high[:, first]
    parts = (guards, dynamics, costs, limits, tolerance, low, high)
    rules = tables.power, tables.terms, np.zeros(d, dtype=bool), tables.loose
    return Tables(np.zeros((N, m)), *parts, np.zeros_like(low), *rules)
