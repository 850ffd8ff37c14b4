"""The compiled search for the best three boxes.

A *pattern* (side, second) names a first cut's column and direction, and a second cut's column. The
first t rows of orders[side] are cut again, and the others stay whole. Side 2j sorts the rows by
column j, and side 2j + 1 is its reverse. losses[side, t] is the loss of one piece on those t rows.

More rows never cost less. So once the best second cut of t rows is known to cost L, a first cut
after u > t rows costs at least L plus the loss of the n − u others, and most u can be skipped. A
second cut that leaves its boxes s rows short of `min_rows` counts towards L only from u = t + s.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.givens import RSS
from pwaopt.numerics.givens_lanes import sweep_lanes
from pwaopt.numerics.lanes import LANES

# The fields of a found tree: its loss, its pattern, t, and the last value below its second cut.
LOSS, SIDE, SECOND, PLACE, THRESHOLD = FIELDS = range(5)


class SortedBox(NamedTuple):
    """values[j, i] is column j in the table's row i. The other fields are described above."""

    values: Floats
    orders: Ints
    losses: Floats


@kernel
def search_triples(
    table: Floats,
    weights: Floats,
    prior: Floats,
    space: Floats,
    rows: Ints,
    sides: Floats,
    box: SortedBox,
    min_rows: int,
    places: Ints,
    pending: Ints,
    first_only: bool,
    best: Floats,
    budget: int,
) -> tuple[int, int, int]:
    """Advance the `pending` patterns from places[side, second], and keep any better tree in `best`.

    A pattern ends past all rows. With `first_only` it ends at its first tree below best[LOSS],
    which is then left as it is. Returns, after about `budget` steps, how many patterns are still
    pending, the steps of the lanes, and the rows that were looked at. `rows` and `sides` are
    scratch space for 2 · LANES sweeps.
    """
    n, d, count = box.orders.shape[1], len(box.values), len(pending)
    lengths, least = np.empty(2 * LANES, np.int64), np.empty(2 * min_rows + 1)
    steps = looks = 0
    while count and steps <= budget:
        # Each pattern has two sweeps: upwards to its last second cut, and downwards to its first.
        batch = min(count, LANES)
        count -= batch
        for b in range(batch):
            side, second = divmod(pending[count + b], d)
            _gather(box, side, second, places[side, second], rows[2 * b :], lengths[2 * b :])
        steps += sweep_lanes(table, weights, prior, space, rows, lengths[: 2 * batch], sides) + 1
        first, looks = count, looks + batch * n
        for b in range(batch):
            pattern = pending[first + b]
            side, second = divmod(pattern, d)
            t, values = places[side, second], box.values[second]
            whole = box.losses[side, t] + prior[RSS]
            threshold = _second_cuts(
                values, rows[2 * b, :t], sides[2 * b :], whole, min_rows, least
            )
            loss = least[0] + box.losses[side ^ 1, n - t]
            if loss < best[LOSS] and t <= n - min_rows:
                if first_only:
                    continue
                best[LOSS], best[SIDE], best[SECOND] = loss, side, second
                best[PLACE], best[THRESHOLD] = t, threshold
            places[side, second] = t = _next_place(box, side, t, min_rows, least, best[LOSS])
            if t <= n:
                pending[count] = pattern
                count += 1
    return count, steps, looks


@inner
def _gather(box: SortedBox, side: int, second: int, t: int, rows: Ints, lengths: Ints) -> None:
    """Sort the side's first t rows by the second column: upwards in rows[0], down in rows[1]."""
    keys, values, sign = box.values[side // 2], box.values[second], 1 - 2 * (side % 2)
    lengths[0] = lengths[1] = count = 0
    if t:
        last = sign * keys[box.orders[side, t - 1]]
        for i in box.orders[2 * second]:
            rows[0, count] = i
            count += sign * keys[i] <= last
        lowest, highest = values[rows[0, 0]], values[rows[0, t - 1]]
        up = down = 0
        for c in range(t):
            rows[1, t - 1 - c] = i = rows[0, c]
            up, down = up + (values[i] < highest), down + (values[i] > lowest)
        lengths[0], lengths[1] = up, down


@inner
def _second_cuts(
    values: Floats, rows: Ints, sides: Floats, whole: float, min_rows: int, least: Floats
) -> float:
    """least[s] becomes the least loss of a cut whose boxes are s rows short. Returns least[0]'s."""
    t, threshold = len(rows), np.inf
    for short in range(len(least)):
        least[short] = np.inf
    # A cut that is new in a larger box may leave all these rows on one side.
    least[min_rows + max(min_rows - t, 0)] = whole
    for c in range(1, t):
        if values[rows[c - 1]] < values[rows[c]]:
            short = max(min_rows - c, 0) + max(min_rows - t + c, 0)
            loss = sides[0, c] + sides[1, t - c]
            if loss < least[short]:
                least[short] = loss
                threshold = threshold if short else values[rows[c - 1]]
    return threshold


@inner
def _next_place(
    box: SortedBox, side: int, t: int, min_rows: int, least: Floats, ceiling: float
) -> int:
    """The first cut after t that `least` does not rule out, or a place past all rows."""
    keys, order, bound = box.values[side // 2], box.orders[side], least[0]
    n = len(order)
    for u in range(t + 1, n - min_rows + 1):
        bound = min(bound, least[min(u - t, 2 * min_rows)])
        if bound + box.losses[side ^ 1, n - u] < ceiling and (
            u == n or keys[order[u - 1]] != keys[order[u]]
        ):
            return u
    return n + 1
