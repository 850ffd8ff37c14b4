"""Which row to branch on. The pick affects speed, never a bound."""

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.lanes import (
    LANES,
    Lanes,
    at_most,
    holding,
    larger,
    load,
    repeat,
    root,
    select,
    smaller,
    store,
)
from pwaopt.oracles.regression.geometric.cones import COUNT, side_totals
from pwaopt.oracles.regression.geometric.node import GROUP, WORK, SearchPath
from pwaopt.oracles.regression.geometric.open_rows import MEAN_ADDED, N_POSSIBLE, Survey
from pwaopt.oracles.regression.subproblems.choices import Choices

# The open groups that are considered.
CANDIDATES = 256


@inner
def pick_group(
    path: SearchPath, choices: Choices, survey: Survey, depth: int, size: int, scores: Floats
) -> int:
    """A surveyed row that halves a wide cone, and whose few possible modes would cost much.

    Halving keeps the cones round, and a round cone leaves the fewest rows open. The measure of it
    is the product of the rays' mean scores on either side of the row. With many modes a wide cone
    may bound no region, so the distance from earlier branching rows counts as much.
    """
    size = min(size, CANDIDATES)
    for i in range(0, size, LANES):
        store(scores, 0, i, repeat(0.0))
    for match in range(len(choices.needs)):
        cone, both_sides = path.cones[depth, match], choices.needs[match, 0]
        both_sides |= choices.needs[match, 1]
        undecided = 0
        for i in range(size):
            undecided += survey.states[i] & both_sides == both_sides
        for i in range(0, size if undecided else 0, LANES):
            above, below = side_totals(path.pool, cone, path.coordinates, i)
            halving = above * below * (undecided / cone[COUNT] ** 2)
            halving = select(holding(survey.states, i, both_sides), halving, 0.0)
            store(scores, 0, i, larger(halving, load(scores, 0, i)))
            path.counters[WORK] += 20 + cone[COUNT] * (6 + 2 * len(path.coordinates))
    for i in range(0, size, LANES):
        added, count = (
            load(survey.figures, MEAN_ADDED, i) + 0.01,
            load(survey.figures, N_POSSIBLE, i),
        )
        score = added * root(added * load(scores, 0, i) * _nearest(path, depth, i))
        store(scores, 0, i, select(at_most(count, 2.0), score, score * 0.7 / (count * count)))
    path.counters[WORK] += size * (4 + depth * len(path.coordinates) // 6)
    best, chosen = 0.0, 0
    for i in range(size):
        if scores[0, i] > best:
            best, chosen = scores[0, i], i
    return int(path.order[chosen])


@inner
def _nearest(path: SearchPath, depth: int, start: int) -> Lanes:
    """The squared distance of the points from `start` on to the nearest row branched on so far."""
    nearest = repeat(4.0)
    for above in range(1, depth + 1):
        group, distance = path.levels[above, GROUP], repeat(1e-12)
        for j in range(path.points.shape[1]):
            offset = load(path.coordinates, j, start) - path.points[group, j]
            distance = distance + offset * offset
        nearest = smaller(distance, nearest)
    return nearest
