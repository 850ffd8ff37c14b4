"""Which row to branch on."""

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.givens import add_row
from pwaopt.oracles.regression.geometric.node import GROUP, UNSETTLED, WORK, SearchPath
from pwaopt.oracles.regression.subproblems.choices import Choices, possible_modes
from pwaopt.oracles.regression.subproblems.groups import Groups

_SAMPLE = 48


@inner
def pick_group(
    path: SearchPath, groups: Groups, choices: Choices, depth: int, row: Floats, added_loss: Floats
) -> int:
    """A row far from earlier branching rows, whose few possible modes would cost much.

    Its wrong modes then fail soon, and its right one settles many rows. `added_loss` gets the
    loss that the group's first row would add to each mode. The pick affects speed, never a bound.
    """
    points, factors, levels = path.points, path.factors[depth], path.levels
    table, weights, first = groups.table, groups.weights, groups.first
    unsettled = levels[depth, UNSETTLED]
    best, chosen, sample = -1.0, path.order[0], min(unsettled, _SAMPLE, 12 + unsettled // 12)
    for s in range(sample):
        member = path.order[(s + depth * sample) % unsettled]
        nearest = 4.0
        for above in range(1, depth + 1):
            distance = 1e-9
            for j in range(points.shape[1]):
                distance += (points[member, j] - points[levels[above, GROUP], j]) ** 2
            nearest = min(nearest, distance)
        modes, r = possible_modes(choices.modes, path.states[member]), first[member]
        total, count = 0.0, 0
        for k in range(len(factors)):
            if modes >> k & 1:
                total += add_row(factors[k], table, r, weights[r], row, False) + 0.01
                count += 1
        # Points are unit vectors, so a small last coordinate levels a row far from the centre.
        score = nearest * total / (count * points[member, -1]) ** 2
        if score > best:
            best, chosen = score, member
    path.counters[WORK] += sample * (10 * depth + 150 * len(factors))
    for k in range(len(factors)):
        added_loss[k] = add_row(
            factors[k], table, first[chosen], weights[first[chosen]], row, False
        )
    return int(chosen)
