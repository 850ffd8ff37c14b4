"""The best tree under squared loss, by a recursion in which each box has a cost of its own.

More rows never cost less. So if a cut may lie anywhere in an interval, the rows outside that
interval give a lower bound: the best subtree of those below it, plus the best of those above it.
Each of their boxes may then be short of `min_rows` by the rows in the interval, or even be empty.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.patience import GaveUp, Patience
from pwaopt.oracles.regression.trees.local import offer_tree
from pwaopt.oracles.regression.trees.nodes import Node, Tree
from pwaopt.oracles.regression.trees.squares import BoxSquares, cut_places, last_of
from pwaopt.oracles.regression.trees.sweeps import next_pair_of_cuts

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
        self.squares = BoxSquares.of(context)
        self.X, self.patience = self.squares.X, Patience(context.run)
        self.rows = np.arange(len(self.X))
        counts = {j: len(np.unique(self.X[:, j])) - 1 for j in self.problem.split_columns}
        self.effort = {j: min(count, _MANY_CUTS) for j, count in counts.items() if count}
        self.columns: Sequence[int] = ()

    def prove(self) -> None:
        problem, unit = self.problem, self.context.design.unit
        most = min(problem.n_modes, len(self.X) // problem.min_rows)
        ceiling = self.run.cutoff / unit
        try:
            # The largest trees take nearly all the work, so they show soonest how long it will be.
            for boxes in range(most, 0, -1):
                width = min(problem.max_split_columns or boxes, len(self.effort))
                width = width if width < boxes - 1 else len(self.effort)
                share = (boxes == most) / math.comb(len(self.effort), width)
                for columns in combinations(self.effort, width):
                    self.columns = columns
                    for loss, tree in self._trees(
                        self.rows, boxes, problem.min_rows, ceiling, share
                    ):
                        offer_tree(self.context, tree)
                        ceiling = loss
                        if self.run.closed:
                            return
        except GaveUp:
            return
        self.run.prove(unit * ceiling)

    def _trees(
        self, rows: Ints, boxes: int, min_rows: int, ceiling: float, share: float = 0.0
    ) -> Found:
        """Trees of exactly `boxes` boxes. They make up this `share` of the whole search."""
        if len(rows) < boxes * min_rows or ceiling <= 0:
            return
        if boxes == 1:
            if (loss := self.squares.loss(rows)) < ceiling:
                yield loss, None
            return
        orders = [self.squares.sorted(rows, j) for j in self.columns] if boxes > 2 else []
        for place, column in enumerate(self.columns):
            part = share * self.effort[column] / sum(self.effort[j] for j in self.columns)
            if boxes == 2:
                found = self._pairs(rows, column, min_rows, ceiling, part)
            elif boxes == 3:
                found = self._triples(orders, place, min_rows, ceiling, part)
            else:
                found = self._larger(orders[place], column, boxes, min_rows, ceiling, part)
            for ceiling, tree in found:
                yield ceiling, tree

    def _pairs(self, rows: Ints, column: int, min_rows: int, ceiling: float, share: float) -> Found:
        loss, tree = self.squares.best_cut(rows, column, min_rows)
        if loss < ceiling:
            yield loss, tree
        self._step(share)

    def _triples(
        self,
        orders: list[Ints],
        place: int,
        min_rows: int,
        ceiling: float,
        share: float,
        starts: Floats | None = None,
    ) -> Found:
        """Trees of three boxes whose first cut is on the column at `place` among `columns`.

        With `starts`, each side and second column is searched only from its entry there, and only
        up to its first tree. The entry moves to that tree's first cut, or to infinity.
        """
        squares, column, order = self.squares, self.columns[place], orders[place]
        data, n = (squares.table, squares.weights, squares.prior), len(order)
        losses = squares.running(order), squares.running(order[::-1])
        price, part = squares.row_price, share / 2 / len(self.columns)
        for side, sign in enumerate((1, -1)):
            keys = sign * self.X[:, column]
            sorted_keys = keys[order[::sign]]
            first_cut = keys, sorted_keys, losses[side], losses[1 - side][::-1].copy()
            for k, second in enumerate(self.columns):
                start = -math.inf if starts is None else starts[side, k]
                t = int(sorted_keys.searchsorted(start, "right")) if start < math.inf else n + 1
                while t <= n:
                    second_cut = self.X[:, second], orders[k]
                    t, loss, threshold, steps = next_pair_of_cuts(
                        *data, *first_cut, *second_cut, min_rows, ceiling, t, int(_SLICE / price)
                    )
                    self.run.spend(work_prices.SWEEP() + steps * price)
                    self._step(part * (t > n))
                    if loss < ceiling:
                        root = Node(column, last_of(self.X[order, column], n - t if side else t))
                        below = Node(second, threshold)
                        yield loss, root._replace(high=below) if side else root._replace(low=below)
                        if starts is not None:
                            break
                        ceiling = loss
                if starts is not None:
                    starts[side, k] = last_of(sorted_keys, t) if t <= n else math.inf

    def _larger(
        self, order: Ints, column: int, boxes: int, min_rows: int, ceiling: float, share: float
    ) -> Found:
        """Trees whose first cut is on `column`, by bisecting the places that it may have."""
        values, n = self.X[order, column], len(order)
        everywhere = cut_places(values)
        for low in range(1, boxes):
            high = boxes - low
            places = everywhere[
                (everywhere >= low * min_rows) & (n - everywhere >= high * min_rows)
            ]
            # What a bound rules out for three boxes stays ruled out in a part of its interval.
            starts = np.full((len(self.columns), 2, len(self.columns)), -np.inf)
            stack = [(places, starts)] if len(places) else []
            while stack:
                open_, starts = stack.pop()
                first, last = int(open_[0]), int(open_[-1])
                relaxed = max(min_rows - (last - first), 0)
                sides = [(order[:first], low), (order[last:], high)]
                few, many = sides if low <= high else sides[::-1]
                loss, small = self._best(*few, relaxed, ceiling)
                if len(open_) > 1 and self._has_tree(*many, relaxed, ceiling - loss, starts):
                    middle = max(int(open_.searchsorted((first + last) / 2)), 1)
                    stack += [(open_[middle:], starts.copy()), (open_[:middle], starts)]
                    continue
                if len(open_) == 1 and (
                    many[1] != 3 or self._has_tree(*many, relaxed, ceiling - loss, starts)
                ):
                    rest, large = self._best(*many, min_rows, ceiling - loss)
                    if loss + rest < ceiling:
                        ceiling, below = (
                            loss + rest,
                            (small, large) if low <= high else (large, small),
                        )
                        yield ceiling, Node(column, last_of(values, first), *below)
                self._step(share / (boxes - 1) * len(open_) / len(places))

    def _best(self, rows: Ints, boxes: int, min_rows: int, ceiling: float) -> tuple[float, Tree]:
        """The least loss and its tree. The loss is infinite unless it is below `ceiling`."""
        return [(math.inf, None), *self._trees(rows, boxes, min_rows, ceiling)][-1]

    def _has_tree(
        self, rows: Ints, boxes: int, min_rows: int, ceiling: float, starts: Floats
    ) -> bool:
        if boxes != 3 or ceiling <= 0:
            return any(self._trees(rows, boxes, min_rows, ceiling))
        orders = [self.squares.sorted(rows, j) for j in self.columns]
        for place in np.flatnonzero((starts < math.inf).any(axis=(1, 2))).tolist():
            list(self._triples(orders, place, min_rows, ceiling, 0.0, starts[place]))
        return bool((starts < math.inf).any())

    def _step(self, share: float) -> None:
        self.run.nodes += 1
        self.patience.advance(share)
