"""Which row to branch on."""

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.oracles.jit import helper
from pwaopt.oracles.regression.choices import Choices
from pwaopt.oracles.regression.factors import add_row
from pwaopt.oracles.regression.groups import Groups
from pwaopt.oracles.regression.node import GROUP, OPEN, Path


@helper
def pick_group(
    path: Path,
    groups: Groups,
    choices: Choices,
    depth: int,
    row: Floats,
    prices: Floats,
    tune: Floats,
) -> int:
    points, factors, marks, states, modes_of = (
        path.points,
        path.factors[depth],
        path.marks,
        path.states,
        choices.modes,
    )
    table, weights, first, order = groups.table, groups.weights, groups.first, path.order
    unsettled = marks[depth, OPEN]
    best, chosen = -1.0, order[0]
    sample = min(unsettled, int(tune[0]))
    for s in range(sample):
        member = order[(s + depth * sample) % unsettled]
        nearest = 4.0
        for above in range(1, depth + 1):
            distance = 0.0
            for j in range(points.shape[1]):
                distance += (points[member, j] - points[marks[above, GROUP], j]) ** 2
            nearest = min(nearest, distance)
        modes = modes_of[states[member]] if len(modes_of) else states[member]
        total, least, count, product = 0.0, np.inf, 0, 1.0
        r = first[member]
        for k in range(len(factors)):
            if modes >> k & 1:
                price = add_row(factors[k], table, r, weights[r], row, r < 0)
                total, least, count = total + price, min(least, price), count + 1
                product *= price + tune[1]
        score = (
            (nearest + 1e-9) ** tune[2]
            * (total / count + tune[1]) ** tune[3]
            * (least + tune[1]) ** tune[4]
            * count ** tune[5]
            * product ** (tune[6] / count)
            / points[member, -1] ** tune[7]
        )
        if score > best:
            best, chosen = score, member
    path.trail[-1, 1] += sample * (10 * depth + 150 * len(factors))
    for k in range(len(factors)):
        prices[k] = add_row(factors[k], table, first[chosen], weights[first[chosen]], row, k < 0)
    return int(chosen)
