"""A good tree: greedy growth and exchanges by least squares, adapted to the problem as stated."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.tree import TreePartition
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.trees import nodes
from pwaopt.oracles.regression.trees.nodes import Node, Tree
from pwaopt.oracles.regression.trees.squares import BoxSquares, last_of, legal_places

# The work of sweeping every column once. Above it, the search is made on a sample.
_LARGEST_SWEEP = 0.05
# The work after which no further start is tried, and after which no further move is.
_RESTARTS, _MOVES = 0.3, 1.0
_ROUNDS = 6
# A move must gain more than this share of the loss of one piece.
_ROUNDING = 1e-12


def offer_tree(context: Context, tree: Tree) -> float:
    """Fit pieces to the boxes and offer them. Returns the objective."""
    X = context.problem.X
    context.run.spend(fit_price(context))
    tree = nodes.tidied(tree, X, np.arange(len(X)), context.problem.min_rows)
    return context.offer(nodes.partition_of(tree))


def fit_price(context: Context) -> float:
    problem, design = context.problem, context.design
    if problem.loss_function.is_least_squares:
        rotations = design.n_rows * work_prices.ROTATION(design.width * design.table.shape[1])
        return work_prices.FIT_FROM_FACTORS() + rotations
    price = work_prices.FIT_UNDER_TANGENTS if problem.is_penalised else work_prices.FIT_FROM_ROWS
    return price(design.n_rows * design.width)


def search_trees(context: Context, warm: PWAFunction | None = None) -> None:
    """Offer good trees. A warm start is refined, and replaces the search from nothing."""
    problem, squares = context.problem, BoxSquares.of(context)
    whole = Grower(context, squares, problem.min_rows)
    size = int(_LARGEST_SWEEP / squares.row_price / 2 / max(len(problem.split_columns), 1))
    size = max(size, 4 * problem.n_modes * context.design.width)
    grower = whole
    if 2 * size < len(problem.X):
        rows = context.rng.choice(len(problem.X), size, replace=False)
        least = math.ceil(problem.min_rows * size / len(problem.X))
        grower = Grower(context, squares.sample(rows), least)
    if (tree := _usable(context, warm)) is not None:
        offer_tree(context, tree)
    if tree is None:
        tree = grower.cold()
    elif grower is whole or nodes.n_boxes(tree) < problem.n_modes:
        tree = grower.improved(nodes.tidied(tree, grower.X, grower.rows, grower.min_rows))
    if grower is not whole:
        tree = nodes.tidied(tree, whole.X, whole.rows, whole.min_rows)
        tree = Grower(context, squares, problem.min_rows).moved(tree, same_column=True)
    if is_own_loss(context):
        offer_tree(context, tree)
    else:
        _adapt(context, tree)


class Grower:
    """The moves of the local search, on the rows of `squares`."""

    def __init__(self, context: Context, squares: BoxSquares, min_rows: int) -> None:
        self.problem, self.run = context.problem, context.run
        self.squares, self.X, self.min_rows = squares, squares.X, min_rows
        self.rows, self.began = np.arange(len(self.X)), self.run.work
        targets = squares.table[:, context.design.width :]
        self.scale = float(squares.weights @ np.square(targets).sum(axis=1))
        self._cuts: dict[tuple[bytes, Tree, Tree], dict[int, tuple[float, Tree]]] = {}

    def cold(self) -> Tree:
        """The best of the trees that grow from each column's best cut, and from its middle."""
        if self.problem.n_modes == 1:
            return None
        firsts = self._best_cuts(self.rows, self.problem.split_columns)
        roots = [root for _, root in sorted(firsts, key=lambda pair: pair[0]) if root is not None]
        if self.problem.n_modes > 2:
            # A cut that gains nothing alone may be what the next ones need, or leave them room.
            roots += [
                root._replace(threshold=float(np.quantile(self.X[:, root.column], share)))
                for share in (1 / 2, 1 / 3, 2 / 3)
                for root in roots
            ]
        best, least = None, self.squares.loss(self.rows)
        for count, root in enumerate(roots):
            if count and (self._has_spent(_RESTARTS) or least <= self._slack(0)):
                break
            tree = self.improved(nodes.tidied(root, self.X, self.rows, self.min_rows))
            if (loss := self.squares.loss(self.rows, tree)) < least - self._slack(least):
                best, least = tree, loss
        return best

    def improved(self, tree: Tree) -> Tree:
        """Grow the tree, then move its cuts and trade one for another while that helps."""
        tree = self.grown(tree)
        loss = self.squares.loss(self.rows, tree)
        while True:
            for other in self._neighbours(tree):
                new = self.squares.loss(self.rows, other)
                # A cut that gains nothing is dropped.
                is_smaller = nodes.n_boxes(other) < nodes.n_boxes(tree)
                if new < loss + self._slack(loss) * (0.01 if is_smaller else -1):
                    tree, loss = other, new
                    break
            else:
                return tree

    def grown(self, tree: Tree) -> Tree:
        """Add the best cut of any box, again and again."""
        while nodes.n_boxes(tree) < self.problem.n_modes and not self.run.exhausted():
            best, most = None, 0.0
            for path, part, rows in nodes.subtrees(tree, self.X, self.rows):
                if part is None:
                    loss, cut = self._best_cut(rows, self._allowed(tree))
                    if (gain := self.squares.loss(rows) - loss) > max(most, self._slack(loss)):
                        best, most = nodes.replaced(tree, path, cut), gain
            if best is None:
                break
            tree = best
        return tree

    def moved(self, tree: Tree, *, same_column: bool = False) -> Tree:
        """Give each cut in turn its best threshold and column, with the other cuts as they are."""
        for path in [path for path, part, _ in nodes.subtrees(tree, self.X, self.rows[:0]) if part]:
            if self._has_spent(_MOVES):
                break
            node, rows = nodes.subtree_at(tree, path, self.X, self.rows)
            others = nodes.replaced(tree, path, None), node.low, node.high
            columns = [node.column] if same_column else self._allowed(*others)
            loss, cut = self._best_cut(rows, columns, node.low, node.high)
            if loss < self.squares.loss(rows, node) - self._slack(loss):
                tree = nodes.replaced(tree, path, cut)
        return tree

    def _neighbours(self, tree: Tree) -> Iterator[Tree]:
        yield self.grown(self.moved(tree))
        for path, part, _ in nodes.subtrees(tree, self.X, self.rows[:0]):
            for kept in dict.fromkeys((part.low, part.high) if part else ()):
                if self._has_spent(_MOVES):
                    return
                yield self.grown(nodes.replaced(tree, path, kept))

    def _best_cut(
        self, rows: Ints, columns: Iterable[int], low: Tree = None, high: Tree = None
    ) -> tuple[float, Tree]:
        cuts = self._best_cuts(rows, columns, low, high)
        return min(cuts, key=lambda pair: pair[0], default=(math.inf, None))

    def _best_cuts(
        self, rows: Ints, columns: Iterable[int], low: Tree = None, high: Tree = None
    ) -> Iterator[tuple[float, Tree]]:
        """Each column's best cut. Most moves leave most boxes alone, so answers are kept."""
        known = self._cuts.setdefault((rows.tobytes(), low, high), {})
        columns = list(columns)
        is_new = not (low or high or known or self.run.exhausted())
        if is_new and len(columns) > 1 and len(rows) >= 2 * self.min_rows:
            cuts = self.squares.best_cuts(rows, columns, self.min_rows)
            known.update(zip(columns, cuts, strict=True))
        for j in columns:
            if j not in known:
                if self.run.exhausted():
                    return
                known[j] = self.squares.best_cut(rows, j, self.min_rows, low, high)
            yield known[j]

    def _allowed(self, *parts: Tree) -> Iterable[int]:
        """The columns that a new cut may use, beside the cuts in `parts`."""
        used = set().union(*map(nodes.columns_of, parts))
        is_full = len(used) == self.problem.max_split_columns
        return sorted(used) if is_full else self.problem.split_columns

    def _slack(self, loss: float) -> float:
        return _ROUNDING * (loss + _ROUNDING * self.scale)

    def _has_spent(self, work: float) -> bool:
        return self.run.work - self.began > work or self.run.exhausted()


def _usable(context: Context, warm: PWAFunction | None) -> Tree:
    """The warm start's tree, if it is of the problem's class."""
    problem = context.problem
    if warm is None or not isinstance(warm.partition, TreePartition):
        return None
    if warm.n_modes > problem.n_modes or not problem.may_split_on(warm.partition):
        return None
    rows = np.arange(len(problem.X))
    return nodes.tidied(nodes.tree_of(warm.partition), problem.X, rows, problem.min_rows)


def is_own_loss(context: Context) -> bool:
    """Whether `BoxSquares` gives the problem's objective, and not only a guide."""
    problem = context.problem
    return problem.loss_function.is_least_squares and not problem.has_constrained_pieces


def _adapt(context: Context, tree: Tree) -> None:
    """Fit pieces under the problem's own loss, move the cuts to suit them, and repeat."""
    X, rows = context.problem.X, np.arange(len(context.problem.X))
    least = offer_tree(context, tree)
    for _ in range(_ROUNDS if tree else 0):
        if (
            context.run.exhausted()
            or (pieces := context.fit(nodes.labels_of(tree, X, rows))) is None
        ):
            break
        moved = _suited(tree, X, rows, context.pieces.costs(pieces, rows), context.problem.min_rows)
        if not (objective := offer_tree(context, moved)) < least:
            break
        tree, least = moved, objective
    if context.run.solution is None or context.problem.is_penalised:
        offer_tree(context, None)


def _suited(tree: Tree, X: Floats, rows: Ints, costs: Floats, min_rows: int) -> Tree:
    """The best thresholds, from the root down, if row i costs costs[i, k] in box k."""
    if tree is None:
        return None
    order = rows[X[rows, tree.column].argsort(kind="stable")]
    places = legal_places(tree, X, order, min_rows)
    below, above = np.hsplit(costs, [nodes.n_boxes(tree.low)])
    extra = below[order, nodes.labels_of(tree.low, X, order)]
    extra -= above[order, nodes.labels_of(tree.high, X, order)]
    place = places[extra.cumsum()[places - 1].argmin()]
    low = _suited(tree.low, X, order[:place], below, min_rows)
    high = _suited(tree.high, X, order[place:], above, min_rows)
    return Node(tree.column, last_of(X[order, tree.column], place), low, high)
