"""The best tree under squared loss, by a recursion in which each box has a cost of its own.

More rows never cost less. So if a cut may lie anywhere in an interval, the rows outside that
interval give a lower bound: the best subtree of those below it, plus the best of those above it.
Each of their boxes may then be short of `min_rows` by the rows in the interval, or even be empty.
"""

import math
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.lanes import LANES
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.patience import GaveUp, Patience
from pwaopt.oracles.regression.trees import triples
from pwaopt.oracles.regression.trees.local import offer_tree
from pwaopt.oracles.regression.trees.nodes import Node, Tree
from pwaopt.oracles.regression.trees.squares import BoxSquares, cut_places, last_of, two_boxes

# The work between two looks at the budget.
_SLICE = 0.02
# A column with this many cuts takes about as long as one with any more.
_MANY_CUTS = 16

# Each search yields ever better trees below its ceiling, with their losses.
Found = Iterator[tuple[float, Tree]]


class TreeSearch:
    """Offers the best tree and proves its loss. Under constraints, that is only a lower bound."""

    def __init__(self, context: Context) -> None:
        self.context, self.problem, self.run = context, context.problem, context.run
        self.squares, self.patience = BoxSquares.of(context), Patience(context.run)

    def prove(self) -> None:
        problem, unit, X = self.problem, self.context.design.unit, self.squares.X
        most, ceiling = min(problem.n_modes, len(X) // problem.min_rows), self.run.cutoff / unit
        columns = [j for j in problem.split_columns if np.ptp(X[:, j])]
        sweep = len(X) * math.ceil(2 * len(columns) / LANES) * self.squares.step_price
        try:
            self.patience.expect(sweep * (len(columns) / 2 if most > 2 else 1))
            # The largest trees take nearly all the work, so they show soonest how long it will be.
            for boxes in range(most if columns else 1, 0, -1):
                size = min(problem.max_split_columns or boxes, len(columns))
                size = size if size < boxes - 1 else len(columns)
                share = (boxes == most) / math.comb(len(columns), size)
                for subset in combinations(columns, size):
                    search = _Recursion(self.squares, subset, self.patience)
                    rows = np.arange(len(X))
                    for loss, tree in search.trees(rows, boxes, problem.min_rows, ceiling, share):
                        offer_tree(self.context, tree)
                        ceiling = loss
                        if self.run.closed:
                            return
        except GaveUp:
            return
        self.run.prove(unit * ceiling)


class _Recursion:
    """The searches for trees that cut these columns."""

    def __init__(self, squares: BoxSquares, columns: tuple[int, ...], patience: Patience) -> None:
        self.squares, self.columns, self.patience = squares, columns, patience
        self.values = np.ascontiguousarray(squares.X.T[list(columns)])
        self.rising = self.values.argsort(axis=1)
        shape = (2 * LANES, len(squares.X) + 1)
        self.scratch = squares.space, np.empty(shape, dtype=np.int64), np.empty(shape)
        cuts = np.diff(np.take_along_axis(self.values, self.rising, axis=1)) > 0
        # Each column's share of the work, as a tree's first cut.
        self.shares = (efforts := cuts.sum(axis=1).clip(max=_MANY_CUTS)) / max(efforts.sum(), 1)

    def trees(
        self, rows: Ints, boxes: int, min_rows: int, ceiling: float, share: float = 0
    ) -> Found:
        """Trees of exactly `boxes` boxes. They make up this `share` of the whole search."""
        if len(rows) < boxes * min_rows or ceiling <= 0:
            return
        if boxes == 1:
            if (loss := self.squares.loss(rows)) < ceiling:
                yield loss, None
        elif boxes == 2:
            pairs = two_boxes(self._box(rows), self.columns, min_rows)
            if (best := min(pairs, key=lambda pair: pair[0]))[0] < ceiling:
                yield best
        elif boxes == 3:
            yield from self._triples(self._box(rows), min_rows, ceiling, share)
        else:
            box = self._box(rows)
            for j, low in product(range(len(self.columns)), range(1, boxes)):
                part = share * self.shares[j] / (boxes - 1)
                for loss, tree in self._larger(box, j, (low, boxes - low), min_rows, ceiling, part):
                    yield (ceiling := loss), tree

    def _box(self, rows: Ints) -> triples.SortedBox:
        is_inside = np.zeros(self.values.shape[1], dtype=bool)
        is_inside[rows] = True
        rising = self.rising[is_inside[self.rising]].reshape(len(self.columns), -1)
        self.squares.spend(work_prices.SORTED_BOX(self.rising.size))
        return self.squares.box(self.values, rising)

    def _triples(
        self,
        box: triples.SortedBox,
        min_rows: int,
        ceiling: float,
        share: float = 0.0,
        starts: Floats | None = None,
    ) -> Found:
        """Trees of three boxes. With `starts` none is yielded: it records where they may be.

        starts[side, second] is the key of that pattern's first cut that may still cost less than
        `ceiling`, and is infinite if there is none. A key is a value, negated on a reversed side.
        """
        squares, (sides, n), d = self.squares, box.orders.shape, len(self.columns)
        keys = np.take_along_axis(box.values.repeat(2, axis=0), box.orders, axis=1)
        keys[1::2] *= -1
        places = np.zeros((sides, d), dtype=np.int64)
        if starts is not None:
            places[:] = [
                own.searchsorted(at, "right") for own, at in zip(keys, starts, strict=True)
            ]
            places[starts == np.inf] = n + 1
        pending, best = np.flatnonzero(places <= n), np.full(len(triples.FIELDS), ceiling)
        data = squares.table, squares.weights, squares.prior, *self.scratch, box, min_rows, places
        budget = int(_SLICE / squares.step_price)

        def left() -> float:
            unsearched = 1 - places.ravel()[pending] / (n + 1)
            return float(self.shares[pending // (2 * d)] @ unsearched) / sides if share else 0.0

        while len(pending):
            before = left()
            count, steps, looks = triples.search_triples(
                *data, pending, starts is not None, best, budget
            )
            squares.spend(steps * squares.step_price + work_prices.SECOND_CUTS(looks))
            self.patience.run.nodes += len(pending) - count
            pending = pending[:count]
            if best[triples.LOSS] < ceiling:
                yield (ceiling := float(best[triples.LOSS])), self._tree_of(box, best)
            self.patience.advance(share * (before - left()))
        if starts is not None:
            ends = np.full((sides, 1), np.inf)
            starts[:] = np.take_along_axis(np.hstack([-ends, keys, ends]), places, axis=1)

    def _tree_of(self, box: triples.SortedBox, found: Floats) -> Node:
        side, second, t = found[[triples.SIDE, triples.SECOND, triples.PLACE]].astype(int)
        j, again = side // 2, Node(self.columns[second], float(found[triples.THRESHOLD]))
        values = box.values[j, box.orders[2 * j]]
        if side % 2:
            return Node(self.columns[j], last_of(values, len(values) - t), None, again)
        return Node(self.columns[j], last_of(values, t), again, None)

    def _larger(
        self,
        box: triples.SortedBox,
        j: int,
        boxes: tuple[int, int],
        min_rows: int,
        ceiling: float,
        share: float,
    ) -> Found:
        """Trees with a first cut on column j and so many boxes on its sides, by bisection."""
        values, n = box.values[j, box.orders[2 * j]], box.orders.shape[1]
        places = cut_places(values)
        places = places[(places >= boxes[0] * min_rows) & (n - places >= boxes[1] * min_rows)]
        # The side with fewer boxes is solved first, and leaves the other a lower ceiling.
        few, many = (0, 1) if boxes[0] <= boxes[1] else (1, 0)
        # What a bound rules out for three boxes stays ruled out in a part of its interval.
        starts = np.full((len(box.orders), len(self.columns)), -np.inf)
        stack = [(places, starts)] if len(places) else []
        while stack:
            open_, starts = stack.pop()
            first, last = int(open_[0]), int(open_[-1])
            rows = box.orders[2 * j, :first], box.orders[2 * j, last:]
            relaxed = max(min_rows - (last - first), 0)
            loss, small = float(box.losses[2 * j + few, len(rows[few])]), None
            if boxes[few] > 1:
                loss, small = self._best(rows[few], boxes[few], relaxed, ceiling)
            other = rows[many], boxes[many], relaxed, ceiling - loss
            if self._has_tree(*other, starts):
                if len(open_) > 1:
                    middle = max(int(open_.searchsorted((first + last) / 2)), 1)
                    stack += [(open_[middle:], starts.copy()), (open_[:middle], starts)]
                    continue
                rest, large = self._best(*other)
                if loss + rest < ceiling:
                    ceiling, below = loss + rest, (large, small) if few else (small, large)
                    yield ceiling, Node(self.columns[j], last_of(values, first), *below)
            self.patience.run.nodes += 1
            self.patience.advance(share * len(open_) / len(places))

    def _best(self, rows: Ints, boxes: int, min_rows: int, ceiling: float) -> tuple[float, Tree]:
        """The least loss and its tree. The loss is infinite unless it is below `ceiling`."""
        return [(math.inf, None), *self.trees(rows, boxes, min_rows, ceiling)][-1]

    def _has_tree(
        self, rows: Ints, boxes: int, min_rows: int, ceiling: float, starts: Floats
    ) -> bool:
        if boxes != 3 or ceiling <= 0 or len(rows) < boxes * min_rows:
            return any(self.trees(rows, boxes, min_rows, ceiling))
        list(self._triples(self._box(rows), min_rows, ceiling, starts=starts))
        return bool((starts < math.inf).any())
