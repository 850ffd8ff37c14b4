"""Tournaments on a line under 0-1 loss: three modes with thresholds, or two with a parabola.

With sign s[k] in mode k, the objective is Σ w/2 + prices·s − Σ s[mode]·w·y/2, plus the price of the
boundaries. Each search gives its minimum and who wins each match at each distinct x. A linear
program then finds the boundaries.
"""

from itertools import product

import numpy as np

from pwaopt.core.partition import most_wins, outcome_wins
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.numerics.compilation import strict
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.threshold.scan import FAR, has_only

_KNOWN = {"degree", "partition", "split_on", "regress_on", "coef_bound", "sample_weight"}
# The search cannot be stopped, and that for a parabola takes the square of the rows.
_MOST_ROWS = 20_000


def is_line_tournament(problem: ERMProblem) -> bool:
    return (
        problem.loss_function.predicts_signs
        and problem.partition == "tournament"
        and (problem.n_modes, problem.degree) in ((3, 1), (2, 2))
        and len(problem.split_columns) == problem.targets.shape[1] == 1
        and 0 < len(problem.X) <= _MOST_ROWS
        and not isinstance(problem.perturbation, Anchors)
        and has_only(problem, _KNOWN)
    )


def solve_line_tournament(context: Context) -> None:
    problem, run = context.problem, context.run
    column = problem.X[:, problem.split_columns[0]]
    x, rows, places = np.unique(column, return_index=True, return_inverse=True)
    votes = np.bincount(places, problem.weights * problem.targets[:, 0] / 2).astype(float)
    prices, cost = np.zeros(problem.n_modes), np.zeros(problem.parameter_shapes[1])
    if isinstance(term := problem.perturbation, Linear):
        prices, cost = term.pieces[:, 0, 0], term.boundaries
    search = _three_thresholds if problem.degree == 1 else _parabola
    least, upsets = search(x, votes, prices, cost)
    run.spend(work_prices.THRESHOLD_SCAN(64 * len(x)))

    # The rows beside each change, and at the ends, decide the others if every root is among them.
    changes = (upsets[1:] != upsets[:-1]).any(axis=1)
    kept = np.append(changes, True) | np.append(True, changes)
    kept |= problem.degree == 2 and changes.sum() < 2
    choices = (2 * np.arange(len(cost)) + upsets[kept]).ravel()
    context.offer(context.boundaries.partition(rows[kept].repeat(len(cost)), choices))
    run.prove(problem.weights.sum() / 2 + least)


def _three_thresholds(
    x: Floats, votes: Floats, prices: Floats, cost: Floats
) -> tuple[float, Bools]:
    """Dynamic programming over the set of matches whose threshold lies to the left.

    Arrays have the axes (signs, outcome on the far left, cut). Bit v of an outcome says that match
    v goes to its higher mode.
    """
    signs, starts = np.array([*product((-1.0, 1.0), repeat=3)]), np.arange(8)
    labels = signs.take([most_wins(outcome_wins(outcome, 3)) for outcome in range(8)], axis=1)
    sums = np.append(0, votes.cumsum())
    turns = [_threshold_costs(x, cost[v])[starts >> v & 1] for v in range(3)]
    tables = [(signs @ prices)[:, None, None] - labels[:, :, None] * sums]
    for passed in range(1, 8):
        ways = [tables[passed ^ 1 << v] + turns[v] for v in range(3) if passed >> v & 1]
        gains = labels[:, starts ^ passed, None] * sums
        tables.append(np.minimum.accumulate(np.minimum.reduce(ways) + gains, axis=2) - gains)

    chosen, start = divmod(int(tables[7][..., -1].argmin()), 8)
    passed, cut, upsets = 7, len(x), np.empty((len(x), 3), dtype=bool)
    while passed:
        gains = labels[chosen, start ^ passed] * sums
        entries = {
            v: (tables[passed ^ 1 << v][chosen, start] + turns[v][start] + gains)[: cut + 1]
            for v in range(3)
            if passed >> v & 1
        }
        match = min(entries, key=lambda v: entries[v].min())
        passed, cut = passed ^ 1 << match, int(entries[match].argmin())
        upsets[:, match] = (np.arange(len(x)) >= cut) ^ bool(start >> match & 1)
    return float(tables[7][chosen, start, -1]), upsets


def _threshold_costs(x: Floats, cost: Floats) -> Floats:
    """The least cost·w of w = ∓(1, −t) / max(1, |t|) in each cut: at a row, or at t = ±1."""
    t = np.append(x, [-1.0, 1.0])
    values = np.outer([-1, 1], (cost[0] - cost[1] * t) / np.maximum(1, abs(t)))
    least = np.full((2, len(x) + 1), np.inf)
    least[:, :-1] = values[:, :-2]
    least[:, 1:] = np.minimum(least[:, 1:], values[:, :-2])
    for corner, cut in zip((-2, -1), x.searchsorted(t[-2:]), strict=True):
        least[:, cut] = np.minimum(least[:, cut], values[:, corner])
    return least


def _parabola(x: Floats, votes: Floats, prices: Floats, cost: Floats) -> tuple[float, Bools]:
    """A linear cost is least at a vertex of the cells that the rows cut on the cube's surface.

    A vertex is a corner of the cube, or has a root at a row a. Its other root b is then a row too,
    or puts w = ±(−a − b, 1, a·b) on an edge, where two entries have the same size.
    """
    with np.errstate(all="ignore"):
        others = np.column_stack([1 - x, -1 - x, 1 / x, -1 / x, x / (x - 1), -x / (x + 1)])
    others = others.clip(-(reach := FAR * max(1.0, abs(x).max())), reach)
    corners = np.array([*product((-1.0, 1.0), repeat=3)])
    above = corners @ np.array([x, x * x, np.ones(len(x))]) >= 0
    found = []
    for first, second in product((-1.0, 1.0), repeat=2):
        base = prices @ [first, second] - second * votes.sum()
        extra = (second - first) * votes  # for taking mode 0 in place of mode 1
        totals = base + corners @ cost[0] + above @ extra
        found.append((float(totals.min()), ~above[totals.argmin()]))
        if first != second:
            sums = np.append(0, extra.cumsum())
            total, a, k, way = _best_roots(x, sums, others, x.searchsorted(others), cost[0].copy())
            b = k if k < len(x) else int(x.searchsorted(others[a, k - len(x)]))
            upsets = np.full(len(x), way < 0)
            upsets[min(a, b) : max(a, b)] = way > 0
            tied = [a, b] if k < len(x) else [a]
            upsets[tied] = extra[tied] >= 0
            found.append((base + total, upsets))
    least, upsets = min(found, key=lambda entry: entry[0])
    return least, upsets[:, None]


@strict
def _best_roots(
    x: Floats, sums: Floats, others: Floats, cuts: Ints, cost: Floats
) -> tuple[float, int, int, float]:
    """The least total, and its row a, second root and sign. Roots past the rows are `others`.

    A row at a root takes the mode that suits it.
    """
    count, most = len(x), abs(cost[0]) + abs(cost[1]) + abs(cost[2])
    best = (np.inf, 0, 0, 0.0)
    for a in range(count):
        own = sums[a + 1] - sums[a]
        for k in range(a + 1, count + others.shape[1]):
            if k < count:
                b, cut, other = x[k], k, sums[k + 1] - sums[k]
            else:
                b, cut, other = others[a, k - count], cuts[a, k - count], 0.0
            inside = sums[cut] - sums[a + 1] if cut > a else sums[a] - sums[cut]
            outside, tied = sums[count] - inside - own - other, min(own, 0.0) + min(other, 0.0)
            if tied + min(inside, outside) - most < best[0]:
                slope, level = -x[a] - b, x[a] * b
                price = cost[0] * slope + cost[1] + cost[2] * level
                price /= max(1.0, abs(slope), abs(level))
                if tied + outside + price < best[0]:
                    best = (tied + outside + price, a, k, 1.0)
                if tied + inside - price < best[0]:
                    best = (tied + inside - price, a, k, -1.0)
    return best
