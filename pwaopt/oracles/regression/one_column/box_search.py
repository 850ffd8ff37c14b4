"""Branch and bound over the knots of one column, under constraints on its segments."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import combinations, count

import numpy as np

from pwaopt.numerics.arrays import Ints
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.one_column.box_fits import BoxFits
from pwaopt.oracles.regression.one_column.boxes import FIRST, LAST, PINNED, STATE, UNDECIDED
from pwaopt.oracles.regression.one_column.panels import PanelScan, is_free_panel

# Positions tried at once, and boxes split at once: with the compiled bound, and without it.
_GRID, _SLOW_GRID = 64, 12
_BATCH, _SLOW_BATCH = 512, 4
_STARTS, _SWEEPS = 4, 6


class BoxSearch:
    """A box gives each knot a range of gaps. Branching decides a bend, or halves a range."""

    def __init__(self, context: Context) -> None:
        self.context, self.run = context, context.run
        self.fits = BoxFits(context)
        self.sites, problem = self.fits.sites, context.problem
        most = problem.n_modes - 1 - len(self.sites.known)
        # Numbered pieces must all exist. Otherwise fewer free knots are allowed too.
        self.counts = range(most if problem.segments.slopes else 0, most + 1)
        self.is_continuous = bool(problem.continuous)

    def _start(self, tries: int) -> None:
        """Move one knot at a time to its best place, and search the gaps around the result."""
        if is_free_panel(self.context.problem):
            PanelScan(self.context).descend()
            return
        rows_before, rng = self.sites.rows_before, self.context.rng
        for free in self.counts:
            if (free + 1) * self.context.problem.min_rows > rows_before[-1]:
                return
            for attempt in range(tries if free > 1 else 1):
                shares = rng.random(free) if attempt else np.arange(1, free + 1) / (free + 1)
                gaps = rows_before.searchsorted(shares * rows_before[-1]) - 1
                gaps = self._descend(gaps.clip(0, max(len(self.sites.positions) - 1, 0)))
                box = self._pinned(gaps[None])
                for leaf in self.sites.tightened(box):
                    self.fits.offer(leaf)
                is_free = ~np.isin(box[0, FIRST], self.sites.known)
                box[:, :, is_free] += np.array([[-1], [1], [self.sites.bend - PINNED]])
                if free <= 4:
                    self._search([box], is_whole=False)
                if self.run.exhausted() or self.run.objective <= self.run.tolerance:
                    return

    def find(self) -> None:
        """The search without a proof."""
        self._start(_STARTS)
        if self.run.solution is None:
            self._search(self._roots(), is_whole=False)

    def prove(self) -> None:
        self._start(_STARTS if self.counts[-1] > 2 else 1)
        if not self.run.closed:
            self._search(self._roots(), is_whole=True)

    def _descend(self, gaps: Ints) -> Ints:
        size, best = _GRID if self.fits.is_quick else _SLOW_GRID, math.inf
        for _ in range(_SWEEPS if len(gaps) > 1 else 1):
            before = best
            for j in range(len(gaps)):
                low, high = 0, len(self.sites.positions) - 1
                while low <= high and not self.run.exhausted():
                    trials = np.tile(gaps, (size, 1))
                    trials[:, j] = np.linspace(low, high, size).round()
                    boxes = self.sites.tightened(self._pinned(np.unique(trials, axis=0)))
                    losses = self.fits.bounds(boxes, best)
                    if len(boxes) and losses.min() < best and not self.run.exhausted():
                        best, others = losses.min(), np.append(np.delete(gaps, j), self.sites.known)
                        gaps[j] = np.setdiff1d(boxes[losses.argmin(), FIRST], others)[0]
                    if (step := (high - low) // (size - 1)) == 0:
                        break
                    low, high = max(gaps[j] - step, 0), gaps[j] + step
            if not best < before * (1 - 1e-9):
                break
        return gaps

    def _pinned(self, gaps: Ints) -> Ints:
        """The leaves with free knots in the middle of these gaps, beside the known ones."""
        gaps = np.sort(np.hstack([gaps, np.tile(self.sites.known, (len(gaps), 1))]), axis=1)
        return np.stack([gaps, gaps, np.full_like(gaps, PINNED)], axis=1)

    def _roots(self) -> Iterator[Ints]:
        """A box for each number of free knots, and each way to put the known ones among them."""
        known, whole = self.sites.known, [[0], [len(self.sites.positions) - 1], [self.sites.bend]]
        for free in self.counts:
            for places in map(list, combinations(range(free + len(known)), len(known))):
                box = np.tile(whole, (1, 1, free + len(known)))
                box[0, :STATE, places], box[0, STATE, places] = known[:, None], PINNED
                yield box

    def _search(self, roots: Iterable[Ints], *, is_whole: bool) -> None:
        """Best first, a batch at a time. Each fit lies in a box that is closed or queued."""
        run, order, closed = self.run, count(), math.inf
        size, queue = _BATCH if self.fits.is_quick else _SLOW_BATCH, []
        for boxes in roots:
            queue.append((0.0, -next(order), boxes))
            if len(queue) % 1000 == 0 and run.exhausted():
                return
        heapq.heapify(queue)
        while queue and not run.exhausted():
            inherited, _, boxes = heapq.heappop(queue)
            if inherited >= run.cutoff:
                closed, queue, boxes = min(closed, inherited), [], boxes[:0]
            boxes = self.sites.tightened(boxes)
            bounds = np.maximum(self.fits.bounds(boxes, run.cutoff), inherited)
            run.nodes += len(boxes)
            ranked = np.argsort(bounds, kind="stable")
            boxes, bounds = boxes[ranked], bounds[ranked]
            is_leaf = ~self._spans(boxes).any(axis=1)
            for i in np.flatnonzero(is_leaf & (bounds < run.cutoff)):
                if bounds[i] < run.cutoff and not run.exhausted():
                    bounds[i] = max(bounds[i], self.fits.offer(boxes[i]))
            is_open = (bounds < run.cutoff) & ~is_leaf
            closed = min(closed, bounds[~is_open].min(initial=math.inf))
            kept = np.flatnonzero(is_open)
            for part in (kept[first : first + size] for first in range(0, len(kept), size)):
                heapq.heappush(queue, (bounds[part[0]], -next(order), self._split(boxes[part])))
            if is_whole:
                run.prove(min(closed, queue[0][0] if queue else math.inf))

    def _spans(self, boxes: Ints) -> Ints:
        """How much is open about each knot: its further gaps, and a bend that is undecided."""
        is_undecided = self.is_continuous & (boxes[:, STATE] == UNDECIDED)
        return np.asarray(boxes[:, LAST] - boxes[:, FIRST] + is_undecided)

    def _split(self, boxes: Ints) -> Ints:
        """Two boxes for each: its least settled knot gets a bend or, if it has one, is halved."""
        if not self.is_continuous or self.sites.bend:
            return self._halved(boxes)
        knots, rows = self._spans(boxes).argmax(axis=1), np.arange(len(boxes))
        needs_bend = boxes[rows, STATE, knots] == UNDECIDED
        bent = boxes[needs_bend].repeat(2, axis=0)
        rows = np.arange(len(bent))
        bent[rows, STATE, knots[needs_bend].repeat(2)] = 1 - 2 * (rows % 2)
        return np.concatenate([bent, self._halved(boxes[~needs_bend])])

    def _halved(self, boxes: Ints) -> Ints:
        knots, rows = self._spans(boxes).argmax(axis=1), np.arange(len(boxes))
        middle = (boxes[rows, FIRST, knots] + boxes[rows, LAST, knots]) // 2
        left, right = boxes.copy(), boxes.copy()
        left[rows, LAST, knots], right[rows, FIRST, knots] = middle, middle + 1
        return np.concatenate([left, right])
