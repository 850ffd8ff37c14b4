"""Continuous fits in one column: branch and bound over the blocks of rows that hold the knots."""

import heapq
import math
from itertools import count

import numpy as np

from pwaopt.core.arrays import Bools, Floats, Ints
from pwaopt.core.continuity import bend_of
from pwaopt.oracles.regression.candidates import Candidates
from pwaopt.oracles.regression.factors import factors_of
from pwaopt.oracles.regression.groups import Groups, group_rows
from pwaopt.oracles.regression.joined import knot_joins, offer_joined
from pwaopt.oracles.regression.knot_bounds import (
    BOUND,
    ESTIMATE,
    WIDEST,
    Line,
    bound_boxes,
    measure_tents,
)
from pwaopt.oracles.regression.one_column import ladder_of

_BEAM = 120
_BATCH = 2048
# The bound tries every pattern of bends.
_MAX_PROVEN_KNOTS = 12


class Knots:
    """The compiled bound knows squared loss on the one column. Python adds the rest."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates, self.run = candidates, candidates.run
        design = self.design = candidates.design
        problem = design.problem
        groups = group_rows(design, shuffle=False)
        self.leaders, self.group_of = groups.leaders, groups.of_row
        self.bend = bend_of(problem.continuous)
        self.line, self.floor = self._line(groups)
        self.line_bounds = problem.loss == "squared" and design.width == 2 and design.weights.all()
        self.line_is_exact = self.line_bounds and candidates.pieces.free
        self.most_knots = 0
        gap = self.line.next_gap[0]
        while self.most_knots < problem.n_modes - 1 and self.line.next_gap[
            min(gap + 1, len(self.leaders))
        ] < len(self.leaders):
            self.most_knots, gap = self.most_knots + 1, self.line.next_gap[gap + 1]

    def start(self) -> None:
        """A beam search down the tree, for each number of knots."""
        offer_joined(
            self.candidates, np.zeros(self.design.n_rows, dtype=np.int64), np.empty(0, bool)
        )
        for knots in range(1, self.most_knots + 1):
            if self.run.objective <= self.run.tolerance or self.run.exhausted():
                return
            boxes = np.ones((1, knots), dtype=np.int64)
            for step in range(knots * (len(self.line.factors).bit_length() - 2)):
                boxes = _halves(boxes, np.full(len(boxes), step % knots))
                estimates = self._bounds(boxes, math.inf)[:, ESTIMATE]
                best = np.argsort(estimates, kind="stable")[
                    : _BEAM * (4 if step < 4 * knots else 1)
                ]
                boxes = boxes[best[estimates[best] < math.inf]]
            for box in boxes[: 1 if self.line_is_exact else 5]:
                self._fit(box, is_leaf=True)

    def prove(self) -> None:
        """Best first, a batch of boxes at a time."""
        run, order = self.run, count()
        one_piece = self.candidates.pieces.fit(np.zeros(self.design.n_rows, dtype=np.int64))[0]
        closed = one_piece if self.most_knots <= _MAX_PROVEN_KNOTS else 0.0
        counts = range(1, min(self.most_knots, _MAX_PROVEN_KNOTS) + 1)
        queue = [(0.0, -next(order), np.ones((1, knots), dtype=np.int64)) for knots in counts]
        heapq.heapify(queue)
        while queue and not run.exhausted():
            boxes = heapq.heappop(queue)[2]
            bounds, widest = self._evaluate(boxes)
            is_open = (bounds < run.cutoff) & (widest >= 0)
            closed = min(closed, bounds[~is_open].min(initial=math.inf))
            kept = np.flatnonzero(is_open)[np.argsort(bounds[is_open], kind="stable")]
            size = _BATCH if self.line_is_exact else 16
            for part in (kept[first : first + size] for first in range(0, len(kept), size)):
                children = _halves(boxes[part], widest[part])
                heapq.heappush(queue, (bounds[part[0]], -next(order), children))
            run.prove(min(closed, queue[0][0] if queue else math.inf))
        if not counts:
            run.prove(closed)

    def _evaluate(self, boxes: Ints) -> tuple[Floats, Ints]:
        """Each box's bound, and the knot to split next: -1 at a leaf."""
        run, cutoff = self.run, self.run.cutoff
        found = self._bounds(
            boxes, cutoff / self.design.unit - self.floor if self.line_bounds else math.inf
        )
        bounds, widest = (
            self.design.unit * (found[:, BOUND] + self.floor),
            found[:, WIDEST].astype(int),
        )
        if self.line_bounds:
            # The compiled bound speaks only of fits below the cutoff.
            bounds = np.minimum(bounds, cutoff)
        else:
            bounds[bounds < math.inf] = 0.0
        if not self.line_is_exact:
            is_leaf = 2 * boxes.min(axis=1) >= len(self.line.factors)
            widest = np.where(is_leaf, -1, boxes.argmin(axis=1))
        pending = np.flatnonzero((bounds < cutoff) & ((widest < 0) | (not self.line_is_exact)))
        for i in pending[np.argsort(bounds[pending], kind="stable")]:
            if bounds[i] < run.cutoff and not run.exhausted():
                bounds[i] = max(bounds[i], self._fit(boxes[i], is_leaf=widest[i] < 0))
        run.nodes += len(boxes)
        run.spend(1e-4 + 6e-7 * boxes.size * boxes.shape[1])
        return bounds, widest

    def _bounds(self, boxes: Ints, cutoff: float) -> Floats:
        found = np.zeros((len(boxes), 3))
        bound_boxes(self.line, boxes, self.bend, cutoff, found)
        return found

    def _fit(self, box: Ints, *, is_leaf: bool) -> float:
        """The bound from the rows outside the blocks. At a leaf, the best fit is offered too."""
        design, leaves = self.design, len(self.line.factors) // 2
        sizes = leaves >> (np.log2(box + 0.5).astype(int))
        low = np.maximum.accumulate(box * sizes - leaves)
        high = np.minimum.accumulate(((box + 1) * sizes - leaves)[::-1])[::-1].clip(
            max=len(self.leaders) - 1
        )
        groups = np.arange(len(self.leaders))
        passed = high.searchsorted(groups, "right")
        labels = np.where(passed == low.searchsorted(groups), passed, -1)[self.group_of]
        factors = factors_of(
            design.table, design.weights, labels, design.problem.n_modes, design.width
        )
        before, after = self.leaders[low], self.leaders[high]

        def branch(knots: Ints, convex: Bools) -> float:
            """Fix the bend of each knot whose pieces do not cross inside its block."""
            joins = knot_joins(knots, before[knots], after[knots], convex)
            bound, pieces = self.candidates.pieces.fit(labels, factors, joins)
            self.run.spend(
                3e-4 + (2e-8 if design.problem.loss == "squared" else 2e-7) * len(labels)
            )
            if bound >= self.run.cutoff:
                return bound
            steps = np.diff(pieces[: len(box) + 1, 0], axis=0)
            rises = [(steps * design.regressors[rows]).sum(axis=1) for rows in (before, after)]
            if len(apart := np.setdiff1d(np.flatnonzero(rises[0] * rises[1] > 0), knots)):
                more = np.append(knots, apart[0])
                return min(branch(more, np.append(convex, bend)) for bend in (True, False))
            if is_leaf:
                bends = rises[1] > rises[0]
                bends[knots] = convex
                offer_joined(self.candidates, labels, bends)
            return bound

        given = np.arange(len(box) if self.bend else 0)
        return branch(given, np.full(len(given), self.bend > 0))

    def _line(self, groups: Groups) -> tuple[Line, float]:
        """The data as distinct points, less a linear fit of the other regressors; and the rest."""
        design, problem = self.design, self.design.problem
        column = problem.regress_columns.index(problem.split_columns[0])
        y, weights = design.targets[:, 0], np.maximum(design.weights, 1e-9 * (design.weights == 0))
        if design.width > 2:
            theta = np.linalg.lstsq(design.regressors, y)[0]
            y = y - np.delete(design.regressors, column, axis=1) @ np.delete(theta, column)
        totals = np.bincount(groups.of_row, weights).astype(float)
        means = np.bincount(groups.of_row, weights * y) / totals
        x = design.regressors[groups.leaders, column]
        table = np.column_stack([x, np.ones(len(x)), means])
        points = groups._replace(
            table=table, weights=totals, first=np.arange(len(x)), counts=groups.counts[:-1]
        )
        factors = ladder_of(points, 2, 1).factors
        rows_before = np.append(0, groups.counts.cumsum())
        next_gap = rows_before.searchsorted(rows_before + problem.min_rows) - 1
        line = Line(x, means, totals, factors, np.zeros((len(factors), 2)), next_gap)
        measure_tents(line)
        return line, float(weights @ (y - means[groups.of_row]) ** 2)


def _halves(boxes: Ints, knots: Ints) -> Ints:
    children = boxes.repeat(2, axis=0)
    rows, columns = np.arange(len(children)), knots.repeat(2)
    children[rows, columns] = 2 * children[rows, columns] + rows % 2
    return children
