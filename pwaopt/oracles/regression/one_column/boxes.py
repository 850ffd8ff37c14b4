"""Boxes of positions for the knots of one column, and the constraints that hold in a box."""

from typing import NamedTuple

import numpy as np

from pwaopt.core.continuity import bend_of
from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import PieceSpace
from pwaopt.numerics.arrays import Floats, Ints

# A box is an array of shape (3, knots). Each knot lies in a gap from FIRST to LAST, and its STATE
# is its bend (1 or -1), UNDECIDED, or PINNED to the gap's own position.
FIRST, LAST, STATE = range(3)
UNDECIDED, PINNED = 0, 2


class Constraints(NamedTuple):
    """For each box, rows (normal, floor) with normal·θ = floor, and others with normal·θ ≥ floor.

    θ is the pieces' unknowns, in the coordinates of `PieceSpace`. A row of zeros says nothing.
    """

    equal: Floats
    at_least: Floats


class Sites:
    """The distinct values of the column: those of rows, of given points and of known knots.

    Gap g lies between sites g and g + 1. A known knot has the gap after its own site, since a row
    at a knot belongs to the piece on its left.
    """

    def __init__(self, design: Design, space: PieceSpace) -> None:
        problem = self.problem = design.problem
        self.design, self.space, stated = design, space, problem.segments
        column = problem.split_columns[0]
        x = design.X[:, column]
        self.x = np.unique(np.concatenate([x, stated.points[:, column], stated.knots]))
        self.of_row, self.known = self.x.searchsorted(x), self.x.searchsorted(stated.knots)
        self.of_point = self.x.searchsorted(stated.points[:, column])
        self.positions = (self.x[:-1] + self.x[1:]) / 2
        self.positions[self.known] = stated.knots
        self.rows_before = np.append(0, np.bincount(self.of_row, minlength=len(self.x)).cumsum())
        # The place of the split column among the regressors, if it is one.
        self.slope = [j for j, c in enumerate(problem.regress_columns) if c == column]
        self.bend = bend_of(problem.continuous)

    def tightened(self, boxes: Ints) -> Ints:
        """The boxes without the gaps that would leave a piece too few rows; empty ones go."""
        boxes, before, least = boxes.copy(), self.rows_before, self.problem.min_rows
        left, right = np.zeros(len(boxes), dtype=np.int64), np.full(len(boxes), before[-1])
        for j in range(boxes.shape[2]):
            first, last = boxes[:, FIRST, j], boxes[:, LAST, -1 - j]
            first[:] = np.maximum(first, before.searchsorted(left + least) - 1)
            last[:] = np.minimum(last, before.searchsorted(right - least, "right") - 2)
            left, right = before.take(first + 1, mode="clip"), before.take(last + 1, mode="clip")
        return boxes[(boxes[:, FIRST] <= boxes[:, LAST]).all(axis=1)]

    @staticmethod
    def modes(boxes: Ints, sites: Ints) -> Ints:
        """(boxes, sites): the mode of each site, or -1 where it depends on a knot's gap."""
        passed = (boxes[:, :STATE, :, None] < sites).sum(axis=2)
        return np.where(passed[:, FIRST] == passed[:, LAST], passed[:, FIRST], -1)

    def leaf(self, labels: Ints, of_points: Ints, convex: Floats | None) -> Ints:
        """The leaf in which the rows and points have these modes, and these knots are convex."""
        sites, modes = np.append(self.of_row, self.of_point), np.append(labels, of_points)
        gaps = np.array([sites[modes <= c].max() for c in range(labels.max())], dtype=np.int64)
        state = np.zeros_like(gaps) if convex is None else 2 * convex[: len(gaps)].astype(int) - 1
        known = gaps.searchsorted(self.known, "right") - 1
        gaps[known], state[known] = self.known, PINNED
        return np.array([gaps, gaps, state])

    def constraints(self, boxes: Ints, clearance: float = 0.0) -> Constraints:
        """What every fit in each box obeys, besides the limits that all pieces share.

        Two pieces meet in [a, b] exactly if their difference d has d(a) ≤ 0 ≤ d(b), a convex bend,
        or the reverse. With a `clearance`, they meet strictly inside.
        """
        unknown = self.space.unknown[: boxes.shape[2] + 1]
        # places[k] takes a row of regressors to its normal in piece k, with room for the floor.
        places = np.eye(unknown.max() + 2)[unknown]
        equal, at_least = ([rows] for rows in self._on_slopes(places))
        equal.append(self._through(boxes, places))
        if self.problem.continuous:
            state, steps = boxes[:, STATE, :, None], np.diff(places, axis=0)
            bends = np.where(state == PINNED, 0, state)

            def difference(x: Floats) -> Floats:
                return np.asarray(np.einsum("bkj,kju->bku", self._on_axis(x), steps))

            equal.append((state == PINNED) * difference(self.positions[boxes[:, FIRST]]))
            for sign, sites in ((-1, boxes[:, FIRST]), (1, boxes[:, LAST] + 1)):
                at_least.append(sign * bends * difference(self.x[sites]))
                at_least[-1][..., -1] = clearance * abs(bends[..., 0])
        return Constraints(_stacked(equal, len(boxes)), _stacked(at_least, len(boxes)))

    def _on_slopes(self, places: Floats) -> tuple[Floats, Floats]:
        floor = np.eye(places.shape[2])[-1]
        if not self.slope:
            return np.empty((0, len(floor))), np.empty((0, len(floor)))
        slopes = places[:, self.slope[0]]
        lower, upper = np.multiply(
            self.problem.segments.slope_box(len(places)), self.space.scale[self.slope[0]]
        )
        is_fixed = lower == upper
        at_least = [self.bend * np.diff(slopes, axis=0)] if self.bend else []
        for sign, end in ((1, lower), (-1, upper)):
            kept = np.isfinite(end) & ~is_fixed
            at_least.append(sign * (slopes[kept] + np.outer(end[kept], floor)))
        return slopes[is_fixed] + np.outer(lower[is_fixed], floor), np.vstack(at_least)

    def _through(self, boxes: Ints, places: Floats) -> Floats:
        table = self.space.table(self.design.point_table)
        modes = self.modes(boxes, self.of_point)
        rows = np.einsum("pj,bpju->bpu", table[:, :-1], places[modes])
        rows[..., -1] = table[:, -1]
        return np.asarray(rows * (modes >= 0)[..., None])

    def _on_axis(self, x: Floats) -> Floats:
        """Regressors for these values of the column. The other slopes are shared, and cancel."""
        design, j = self.design, self.slope[0]
        rows = np.zeros((*x.shape, design.width))
        rows[..., j] = (x - design.origin[j]) / design.spread[j] + self.space.shift[j]
        rows[..., -1] = 1.0
        return rows


def _stacked(parts: list[Floats], count: int) -> Floats:
    return np.concatenate([np.broadcast_to(p, (count, *p.shape[-2:])) for p in parts], axis=1)
