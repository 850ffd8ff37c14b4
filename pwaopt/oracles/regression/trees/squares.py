"""The least squares of boxes, with the problem's penalties but none of its constraints."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import check_deadline, until_deadline
from pwaopt.numerics.givens_lanes import lane_space, sweep_lanes
from pwaopt.numerics.lanes import LANES
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.subproblems.penalties import penalty_factor
from pwaopt.oracles.regression.trees.nodes import Node, Tree, labels_of, n_boxes
from pwaopt.oracles.regression.trees.sweeps import running_losses
from pwaopt.oracles.regression.trees.triples import SortedBox


@dataclass(frozen=True)
class BoxSquares:
    """Losses are in the design's units. `spend` is told the work of each step."""

    X: Floats
    table: Floats
    weights: Floats
    prior: Floats
    spend: Callable[[float], None]

    @classmethod
    def of(cls, context: Context) -> "BoxSquares":
        design = context.design
        X = np.asfortranarray(design.X)
        return cls(X, design.table, design.weights, penalty_factor(design), context.run.spend)

    def sample(self, rows: Ints) -> "BoxSquares":
        """These rows, weighted to stand for all."""
        weights = self.weights[rows] * len(self.X) / len(rows)
        X = np.asfortranarray(self.X[rows])
        return replace(self, X=X, table=self.table[rows], weights=weights)

    @property
    def row_price(self) -> float:
        return work_prices.ROTATION(self.prior.size) + 2 * self._fetch_price

    @property
    def step_price(self) -> float:
        """The price of one row in every lane."""
        return work_prices.ROTATION_IN_LANES(self.prior.size) + LANES * self._fetch_price

    @property
    def _fetch_price(self) -> float:
        """Sweeps visit rows out of order, which is slow once the table outgrows the cache."""
        return work_prices.ROW_FETCH(min(self.table.size, 2_000_000))

    @cached_property
    def space(self) -> Floats:
        return lane_space(self.prior)

    def box(self, values: Floats, rising: Ints) -> SortedBox:
        """Sweep a box both ways along some columns. rising[j] sorts its rows by values[j]."""
        n, data = rising.shape[1], (self.table, self.weights, self.prior, self.space)
        orders, losses = rising.repeat(2, axis=0), np.empty((2 * len(rising), n + 1))
        orders[1::2] = rising[:, ::-1]
        for first in until_deadline(range(0, len(orders), LANES)):
            rows = orders[first : first + LANES]
            steps = sweep_lanes(*data, rows, np.full(len(rows), n), losses[first:])
            self.spend(work_prices.SWEEP(1) + steps * self.step_price)
        return SortedBox(values, orders, losses)

    def best_cuts(self, rows: Ints, columns: list[int], min_rows: int) -> list[tuple[float, Tree]]:
        """`best_cut` between two boxes, for several columns at once."""
        values = self.X.T[columns]
        box = self.box(values, rows[values[:, rows].argsort(axis=1)])
        return two_boxes(box, columns, min_rows)

    def sorted(self, rows: Ints, column: int) -> Ints:
        return np.asarray(rows[self.X[rows, column].argsort(kind="stable")])

    def running(self, rows: Ints, tree: Tree = None) -> Floats:
        """Entry t is the loss of `tree` on the first t of `rows`."""
        check_deadline()
        self.spend(work_prices.SWEEP(n_boxes(tree)) + len(rows) * self.row_price)
        given = np.ascontiguousarray(rows), labels_of(tree, self.X, rows), n_boxes(tree)
        return running_losses(self.table, self.weights, self.prior, *given)

    def loss(self, rows: Ints, tree: Tree = None) -> float:
        return float(self.running(rows, tree)[-1])

    def best_cut(
        self, rows: Ints, column: int, min_rows: int, low: Tree = None, high: Tree = None
    ) -> tuple[float, Tree]:
        """The best threshold on `column` between two subtrees, with all their pieces refitted.

        The loss is infinite if no threshold gives every box `min_rows` rows.
        """
        order, node = self.sorted(rows, column), Node(column, math.nan, low, high)
        if not len(places := legal_places(node, self.X, order, min_rows)):
            return math.inf, None
        below = self.running(order[: places[-1]], low)
        above = self.running(order[places[0] :][::-1], high)
        losses = below[places] + above[len(rows) - places]
        threshold = last_of(self.X[order, column], places[losses.argmin()])
        return float(losses.min()), node._replace(threshold=threshold)


def two_boxes(box: SortedBox, columns: Sequence[int], min_rows: int) -> list[tuple[float, Tree]]:
    """Each column's best cut of the box, with its loss. That is infinite if there is none."""
    values = np.take_along_axis(box.values, box.orders[::2], axis=1)
    losses, n = box.losses[::2] + box.losses[1::2, ::-1], values.shape[1]
    losses[:, 1:-1][values[:, :-1] == values[:, 1:]] = np.inf
    losses[:, :min_rows] = losses[:, max(n + 1 - min_rows, 0) :] = np.inf
    cuts = zip(columns, values, losses.argmin(axis=1), losses.min(axis=1).tolist(), strict=True)
    return [
        (loss, Node(j, last_of(own, place)) if loss < math.inf else None)
        for j, own, place, loss in cuts
    ]


def cut_places(values: Floats) -> Ints:
    """How many of the sorted `values` a cut can have below it, from none to all."""
    is_place = np.ones(len(values) + 1, dtype=bool)
    is_place[1:-1] = values[:-1] < values[1:]
    return np.flatnonzero(is_place)


def last_of(values: Floats, count: int) -> float:
    """The threshold that has the first `count` of the sorted `values` below it."""
    return float(values[count - 1]) if count else -math.inf


def legal_places(node: Node, X: Floats, order: Ints, min_rows: int) -> Ints:
    """The places of the node's cut, among its sorted rows, that give every box `min_rows`."""
    places = cut_places(X[order, node.column])
    first = _rows_needed(node.low, X, order, min_rows)
    last = len(order) - _rows_needed(node.high, X, order[::-1], min_rows)
    return places[(places >= first) & (places <= last)]


def _rows_needed(tree: Tree, X: Floats, rows: Ints, min_rows: int) -> int:
    """How many of `rows`, from the first, give each box `min_rows`; more than all if none do."""
    if tree is None or not min_rows:
        return min_rows
    labels = labels_of(tree, X, rows)
    sizes = np.bincount(labels, minlength=n_boxes(tree))
    if sizes.min() < min_rows:
        return len(rows) + 1
    return int(labels.argsort(kind="stable")[sizes.cumsum() - sizes + min_rows - 1].max()) + 1
