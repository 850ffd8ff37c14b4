"""Trees as the searches hold them: nested cuts, in which a box is None."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pwaopt.core.tree import TreePartition, threshold_between
from pwaopt.numerics.arrays import Floats, Ints


class Node(NamedTuple):
    """Rows with X[column] ≤ threshold go to `low`, and the others to `high`."""

    column: int
    threshold: float
    low: "Node | None" = None
    high: "Node | None" = None

    def sides(self, X: Floats, rows: Ints) -> tuple[Ints, Ints]:
        is_low = X[rows, self.column] <= self.threshold
        return rows[is_low], rows[~is_low]


Tree = Node | None
# The way from the root to a subtree: True for each turn to the high side.
Path = tuple[bool, ...]


def n_boxes(tree: Tree) -> int:
    return 1 if tree is None else n_boxes(tree.low) + n_boxes(tree.high)


def columns_of(tree: Tree) -> set[int]:
    return set() if tree is None else {tree.column} | columns_of(tree.low) | columns_of(tree.high)


def labels_of(tree: Tree, X: Floats, rows: Ints) -> Ints:
    """The box of each of `rows`, counted from low to high."""
    labels = np.zeros(len(rows), dtype=np.int64)
    if tree is not None:
        is_high = X[rows, tree.column] > tree.threshold
        labels[~is_high] = labels_of(tree.low, X, rows[~is_high])
        labels[is_high] = n_boxes(tree.low) + labels_of(tree.high, X, rows[is_high])
    return labels


def subtrees(
    tree: Tree, X: Floats, rows: Ints, path: Path = ()
) -> Iterator[tuple[Path, Tree, Ints]]:
    """Every subtree and box, from the root down, with its rows."""
    yield path, tree, rows
    if tree is not None:
        low, high = tree.sides(X, rows)
        yield from subtrees(tree.low, X, low, (*path, False))
        yield from subtrees(tree.high, X, high, (*path, True))


def subtree_at(tree: Tree, path: Path, X: Floats, rows: Ints) -> tuple[Node, Ints]:
    """The cut at the end of `path`, with its rows."""
    assert tree is not None
    if not path:
        return tree, rows
    return subtree_at(tree.high if path[0] else tree.low, path[1:], X, tree.sides(X, rows)[path[0]])


def replaced(tree: Tree, path: Path, new: Tree) -> Tree:
    if tree is None or not path:
        return new
    if path[0]:
        return tree._replace(high=replaced(tree.high, path[1:], new))
    return tree._replace(low=replaced(tree.low, path[1:], new))


def tidied(tree: Tree, X: Floats, rows: Ints, min_rows: int = 1) -> Tree:
    """Without the cuts that leave too few rows on a side, and the rest centred in their gaps."""
    if tree is None:
        return None
    low, high = tree.sides(X, rows)
    if min(len(low), len(high)) < min_rows:
        return tidied(tree.low if len(low) > len(high) else tree.high, X, rows, min_rows)
    threshold = threshold_between(X[low, tree.column].max(), X[high, tree.column].min())
    below, above = tidied(tree.low, X, low, min_rows), tidied(tree.high, X, high, min_rows)
    return Node(tree.column, threshold, below, above)


def partition_of(tree: Tree) -> TreePartition:
    """Its modes are the labels of `labels_of`."""

    def splits(node: Tree, first: int) -> Iterator[tuple[int, int, float, int]]:
        if node is not None:
            above = first + n_boxes(node.low)
            yield first, node.column, node.threshold, above
            yield from splits(node.low, first)
            yield from splits(node.high, above)

    return TreePartition(splits(tree, 0))


def tree_of(partition: TreePartition) -> Tree:
    parts: dict[int, Node] = {}
    for mode, column, threshold, above in reversed(partition.splits):
        parts[mode] = Node(column, threshold, parts.get(mode), parts.get(above))
    return parts.get(0)
