"""The least squares of boxes, with the problem's penalties but none of its constraints."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import check_deadline
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.subproblems.penalties import penalty_factor
from pwaopt.oracles.regression.trees.nodes import Node, Tree, labels_of, n_boxes
from pwaopt.oracles.regression.trees.sweeps import running_losses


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
        return work_prices.ROTATION(self.prior.size)

    def sorted(self, rows: Ints, column: int) -> Ints:
        return rows.take(self.X[rows, column].argsort(kind="stable"))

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
