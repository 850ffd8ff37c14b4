"""Continuous fits in one column: branch and bound over the blocks of rows that hold the knots."""

import heapq
import math
from itertools import count

import numpy as np

from pwaopt.core.continuity import bend_of
from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.numerics.givens import factors_of
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import knot_joins, offer_joined
from pwaopt.oracles.regression.continuous.knot_bounds import (
    BOUND,
    ESTIMATE,
    WIDEST,
    Line,
    bound_boxes,
)
from pwaopt.oracles.regression.continuous.knot_lines import line_of, priced_line
from pwaopt.oracles.regression.subproblems.groups import group_rows
from pwaopt.oracles.regression.subproblems.pieces import Joins

_BEAM = 120
_BATCH = 2048
_REPRICINGS, _PRICED_LINES = 3, 4
# The bound tries every pattern of bends.
_MAX_PROVEN_KNOTS = 12


class Knots:
    """The compiled bound knows squared loss on the one column. Python adds the rest."""

    def __init__(self, context: Context) -> None:
        self.context, self.run = context, context.run
        design = self.design = context.design
        problem = design.problem
        groups = self.groups = group_rows(design, shuffle=False)
        self.leaders, self.group_of = groups.leaders, groups.of_row
        self.bend = bend_of(problem.continuous)
        self.line, self.floor = line_of(design, groups)
        # Lines that price the limits on slopes, each with its constant.
        self.priced: list[tuple[Line, float]] = []
        self._priced_at = math.inf
        self.line_bounds = problem.loss == "squared" and design.width == 2 and design.weights.all()
        self.line_is_exact = self.line_bounds and context.pieces.free
        self.most_knots = 0
        gap = self.line.next_gap[0]
        while self.most_knots < problem.n_modes - 1 and self.line.next_gap[
            min(gap + 1, len(self.leaders))
        ] < len(self.leaders):
            self.most_knots, gap = self.most_knots + 1, self.line.next_gap[gap + 1]

    def start(self) -> None:
        """A beam search down the tree, for each number of knots."""
        offer_joined(self.context, np.zeros(self.design.n_rows, dtype=np.int64), np.empty(0, bool))
        for knots in range(1, self.most_knots + 1):
            if self.run.objective <= self.run.tolerance or self.run.exhausted():
                return
            self._beam(knots, self.line)
            for _ in range(_REPRICINGS):
                if self._reprice():
                    self._beam(knots, self.priced[-1][0])

    def _beam(self, knots: int, line: Line) -> None:
        boxes = np.ones((1, knots), dtype=np.int64)
        for step in range(knots * (len(line.factors).bit_length() - 2)):
            boxes = _halves(boxes, np.full(len(boxes), step % knots))
            estimates = self._bounds(line, boxes, math.inf)[:, ESTIMATE]
            best = np.argsort(estimates, kind="stable")[: _BEAM * (4 if step < 4 * knots else 1)]
            boxes = boxes[best[estimates[best] < math.inf]]
        for box in boxes[: 1 if self.line_is_exact else 5]:
            self._fit(box, is_leaf=True)

    def _reprice(self) -> bool:
        """Add a line for the best fit, if that is new and has a slope at a limit."""
        run = self.run
        if not self.line_bounds or self.line_is_exact or run.solution is None:
            return False
        if run.objective > self._priced_at - run.tolerance:
            return False
        self._priced_at = run.objective
        if priced := priced_line(self.design, self.groups, self.line, run.solution):
            self.priced = [*self.priced[1 - _PRICED_LINES :], priced]
        return priced is not None

    def prove(self) -> None:
        """Best first, a batch of boxes at a time."""
        run, order = self.run, count()
        one_piece = self.context.pieces.fit(np.zeros(self.design.n_rows, dtype=np.int64))[0]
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
        self._reprice()
        room = cutoff / self.design.unit - self.floor if self.line_bounds else math.inf
        found = self._bounds(self.line, boxes, room)
        for line, paid in self.priced:
            other = self._bounds(line, boxes, max(room - paid, 0.0))
            other[:, BOUND] += paid
            found = np.where(other[:, BOUND, None] > found[:, BOUND, None], other, found)
        bounds = self.design.unit * (found[:, BOUND] + self.floor)
        widest = found[:, WIDEST].astype(int)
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
        run.spend(work_prices.KNOT_BOXES(boxes.size * boxes.shape[1] * (1 + len(self.priced))))
        return bounds, widest

    def _bounds(self, line: Line, boxes: Ints, cutoff: float) -> Floats:
        found = np.zeros((len(boxes), 3))
        bound_boxes(line, boxes, self.bend, cutoff, found)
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
        self.run.spend(work_prices.KNOT_LABELS(len(labels)))
        before, after = self.leaders[low], self.leaders[high]

        fitter, ends = self.context.pieces, design.regressors[[before, after]]

        def exactly(joins: Joins) -> tuple[float, Floats]:
            squared = design.problem.loss == "squared"
            self.run.spend(
                (work_prices.FIT_FROM_FACTORS if squared else work_prices.FIT_FROM_ROWS)(
                    len(labels)
                )
            )
            return fitter.fit(labels, factors, joins)

        def apart(pieces: Floats, fixed: Ints) -> tuple[Ints, Bools]:
            """The other knots whose pieces do not cross inside their block, and all bends."""
            first, last = (ends * (pieces[1 : len(box) + 1, 0] - pieces[: len(box), 0])).sum(axis=2)
            misses = first * last > 0
            misses[fixed] = False
            return misses.nonzero()[0], last > first

        def branch(knots: Ints, convex: Bools) -> float:
            """Fix the bend of each knot whose pieces do not cross inside its block."""
            joins = knot_joins(knots, before[knots], after[knots], convex)
            if fitter.is_quick:
                bound, guide = fitter.quick_bound(factors, labels[:0], joins, self.run.cutoff)
                pieces = fitter.space.to_design(guide)
                self.run.spend(work_prices.ACTIVE_SET_BOUND(pieces.size**3))
            else:
                bound, pieces = exactly(joins)
            if bound >= self.run.cutoff:
                return bound
            if is_leaf and fitter.is_quick and not len(apart(pieces, knots)[0]):
                bound, pieces = exactly(joins)
            missed, bends = apart(pieces, knots)
            if len(missed):
                more = np.append(knots, missed[0])
                return min(branch(more, np.append(convex, bend)) for bend in (True, False))
            if is_leaf and bound < self.run.cutoff:
                bends[knots] = convex
                offer_joined(self.context, labels, bends)
            return bound

        given = np.arange(len(box) if self.bend else 0)
        return branch(given, np.full(len(given), self.bend > 0))


def _halves(boxes: Ints, knots: Ints) -> Ints:
    children = boxes.repeat(2, axis=0)
    rows, columns = np.arange(len(children)), knots.repeat(2)
    children[rows, columns] = 2 * children[rows, columns] + rows % 2
    return children
