"""The best tree under any loss and constraints, by branch and bound on intervals of thresholds.

Each shape of tree, with a column for every cut, is searched in turn. A row is settled if all
thresholds in the intervals send it to the same box, and the settled rows' fit is a lower bound.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pwaopt.core.tree import TreePartition
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.patience import GaveUp, Patience
from pwaopt.oracles.regression.trees.local import fit_price, offer_tree
from pwaopt.oracles.regression.trees.nodes import tree_of


class OpenCut(NamedTuple):
    """Rows of `mode` stay if X[column] ≤ `low`, and move to a new mode if X[column] ≥ `high`."""

    mode: int
    column: int
    low: float
    high: float


Cuts = tuple[OpenCut, ...]


class IntervalSearch:
    """Offers the best tree, and proves its objective."""

    def __init__(self, context: Context) -> None:
        self.context, self.problem, self.run = context, context.problem, context.run
        self.X, self.patience = self.problem.X, Patience(context.run)
        self.low, self.high = self.X.min(axis=0), self.X.max(axis=0)
        self.columns = [j for j in self.problem.split_columns if self.low[j] < self.high[j]]
        # The least bound of any node that has left the search.
        self.bound = math.inf

    def prove(self) -> None:
        most = min(self.problem.n_modes, len(self.X) // self.problem.min_rows)
        try:
            for count in range(most):
                for cuts, share in self._shapes((), count, float(count == most - 1)):
                    self._search(cuts, share)
        except GaveUp:
            return
        self.run.prove(self.bound)

    def _shapes(self, cuts: Cuts, count: int, share: float) -> Iterator[tuple[Cuts, float]]:
        """Each way to go on to `count` cuts. Cutting modes in rising order lists a tree once."""
        if len(cuts) == count:
            yield cuts, share
            return
        used = sorted({cut.column for cut in cuts})
        columns = used if len(used) == self.problem.max_split_columns else self.columns
        modes = range(cuts[-1].mode if cuts else 0, len(cuts) + 1)
        for mode in modes:
            for j in columns:
                longer = (*cuts, OpenCut(mode, j, self.low[j], self.high[j]))
                yield from self._shapes(longer, count, share / len(modes) / len(columns))

    def _search(self, shape: Cuts, whole: float) -> None:
        stack = [(shape, whole)]
        while stack:
            cuts, share = stack.pop()
            labels, open_values = self._settled(cuts)
            bound = self._bound(labels, len(cuts) + 1)
            if bound < self.run.cutoff and labels.min() < 0:
                s = max(range(len(cuts)), key=lambda s: len(open_values[s]))
                middle = float(np.sort(open_values[s])[len(open_values[s]) // 2])
                for half in (cuts[s]._replace(low=middle), cuts[s]._replace(high=middle)):
                    stack.append(((*cuts[:s], half, *cuts[s + 1 :]), share / 2))
                share = 0.0
            else:
                if bound < self.run.cutoff:
                    splits = ((c.mode, c.column, c.low, new) for new, c in enumerate(cuts, 1))
                    offer_tree(self.context, tree_of(TreePartition(splits)))
                self.bound = min(self.bound, bound)
            self.patience.advance(share)

    def _settled(self, cuts: Cuts) -> tuple[Ints, list[Floats]]:
        """Each row's mode or -1, and for each cut the values of the rows that it leaves open."""
        labels, open_values = np.zeros(len(self.X), dtype=np.int64), []
        for new, (mode, column, low, high) in enumerate(cuts, 1):
            values = self.X[:, column]
            leaves = (labels == mode) & (values > low)
            is_open = leaves & (values < high)
            labels[leaves], labels[is_open] = new, -1
            open_values.append(values[is_open])
        return labels, open_values

    def _bound(self, labels: Ints, boxes: int) -> float:
        self.run.nodes += 1
        self.run.spend(fit_price(self.context))
        counts = np.bincount(labels + 1, minlength=boxes + 1)
        if (self.problem.min_rows - counts[1:]).clip(0).sum() > counts[0]:
            return math.inf
        return self.context.pieces.fit(labels)[0]
