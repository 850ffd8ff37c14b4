"""Growing a tree of boxes by marginal likelihood, then moving and removing its cuts."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pwaopt.core.regression.problem import ERMProblem
from pwaopt.core.tree import Split, TreePartition, threshold_between
from pwaopt.estimators.selection.cuts import Cut, best_cut
from pwaopt.estimators.selection.evidence import LEAST_NOISE, Pooled, ScaledTable
from pwaopt.estimators.selection.serial import REAL_GAIN, inflation
from pwaopt.estimators.solving import CLEAR_MOVE
from pwaopt.numerics.arrays import Floats, Ints

# The logarithm of the odds that a cut needs.
LEAST_GAIN = 1.0
# One cut can be useless where two are not, so growth goes on until it is this far behind its best.
PATIENCE = 6.0
# Residuals count as at most this many deviations when a cut is sought, so outliers buy no mode.
OUTLIER = 6.0
# A box's own noise is averaged with the whole table's, which counts as this many rows.
_POOLED_ROWS = 10
_MOVES = 3


@dataclass(frozen=True)
class Tree:
    """Boxes with their rows' modes and their pieces. `charge` is the price of choosing the cuts."""

    splits: tuple[Split, ...]
    labels: Ints
    fit: Pooled
    charge: float = 0.0

    @property
    def n_modes(self) -> int:
        return len(self.splits) + 1

    @property
    def score(self) -> float:
        return self.fit.score + self.charge


class Growth:
    """Trees for a problem, of at most its `n_modes` boxes. `path` has the best of each size."""

    def __init__(self, problem: ERMProblem, stopped: Callable[[], bool]) -> None:
        self.problem, self.stopped = problem, stopped
        self.table = ScaledTable.of(problem)
        self.X = np.asfortranarray(problem.X)
        self.slopes = np.array(problem.regress_columns, dtype=np.int64)[self.table.varying]
        self.best = Tree((), np.zeros(len(self.X), dtype=np.int64), self.table.root)
        self.path = {1: self.best}

    def search(self) -> None:
        """Leave the chosen tree in `best`."""
        self._grow()
        if self._prune():
            self._grow()
            self._prune()
        if clocks := [j for j in self.problem.split_columns if _is_clock(self.X[:, j])]:
            self._prune_in_time(clocks)
            self._prune()
        self.path[self.best.n_modes] = self.best

    def _grow(self) -> None:
        """Cut the box that gains most. Other gains change little, so old ones rank the boxes."""
        tree, lead = self.best, 0.0
        cuts: dict[int, Cut | None] = {}
        while tree.n_modes < self.problem.n_modes and tree.fit.noise > LEAST_NOISE:
            if self.stopped():
                return
            fresh = [mode for mode in range(tree.n_modes) if mode not in cuts]
            cuts |= {mode: self._cut(tree, mode) for mode in fresh}
            while True:
                mode = max(cuts, key=lambda mode: _worth(cuts[mode]))
                if mode in fresh:
                    break
                cuts[mode] = self._cut(tree, mode)
                fresh.append(mode)
            if (cut := cuts.pop(mode)) is None:
                return
            if (lead := lead + cut.gain - LEAST_GAIN) < -PATIENCE:
                return
            splits = (*tree.splits, Split(mode, cut.column, cut.threshold, tree.n_modes))
            tree = self._moved(self._fitted(splits, tree))
            self.path[tree.n_modes] = tree
            # A gain is measured in the noise before the cut, which understates a near-exact fit.
            price = 2 * math.log(len(self.X)) * (tree.n_modes - self.best.n_modes)
            if lead > 0 or (
                tree.fit.loss < self.best.fit.loss / 2 and tree.score + price < self.best.score
            ):
                self.best, lead = tree, 0.0

    def _cut(self, tree: Tree, mode: int) -> Cut | None:
        table, fit, members = self.table, tree.fit, np.flatnonzero(tree.labels == mode)
        rows = table.rows[members]
        residuals = rows[:, -1] - rows[:, :-1] @ fit.pieces[mode]
        noise = (residuals @ residuals + _POOLED_ROWS * fit.noise) / (len(rows) + _POOLED_ROWS)
        limit = OUTLIER * math.sqrt(noise)
        left = rows[:, -1] - residuals + residuals.clip(-limit, limit) - rows[:, :-2] @ fit.common
        rows = np.column_stack([rows[:, -2], rows[:, :-2], left / math.sqrt(noise)])
        # Nothing is known yet of how much the slopes differ, and one piece has no differences.
        sizes, before = ([1.0], 1.0) if tree.splits else ([1.0, 8.0], 1e-6)
        variances, if_cut = np.outer(sizes, fit.variance), table.first_guess(self.slopes >= 0)
        columns = {
            j: (self.X[members, j], np.maximum(variances, if_cut * (self.slopes == j)) / noise)
            for j in self._open_columns(tree)
        }
        cut = best_cut(rows, columns, before * fit.variance / noise, self.problem.min_rows)
        return cut and cut._replace(noise=noise)

    def _open_columns(self, tree: Tree) -> Sequence[int]:
        used = sorted({split.column for split in tree.splits})
        return used if len(used) == self.problem.max_split_columns else self.problem.split_columns

    def _fitted(self, splits: Sequence[Split], like: Tree, rounds: int = 3) -> Tree:
        if not splits:
            return self.path[1]
        labels = TreePartition(splits).modes(self.X)
        now, before = ({split.column for split in some} for some in (splits, like.splits))
        guess = self.table.first_guess(np.isin(self.slopes, list(now)))
        is_new = np.isin(self.slopes, list(now - before))
        start = replace(like.fit, variance=np.maximum(like.fit.variance, guess * is_new))
        charge = 2 * len(splits) * (math.log(len(self.problem.split_columns)) + LEAST_GAIN)
        return Tree(tuple(splits), labels, self.table.fit(labels, guess, start, rounds), charge)

    def _moved(self, tree: Tree) -> Tree:
        """Move the thresholds that the pieces clearly want elsewhere."""
        for _ in range(_MOVES):
            splits = list(tree.splits)
            for place in range(len(splits)):
                splits[place] = self._best_threshold(splits, place, tree.fit)
            if tuple(splits) == tree.splits:
                break
            tree = self._fitted(splits, tree)
        return tree

    def _best_threshold(self, splits: list[Split], place: int, fit: Pooled) -> Split:
        split, least = splits[place], self.problem.min_rows
        low, high = (TreePartition(_with(splits, place, t)).modes(self.X) for t in _SIDES)
        rows = np.flatnonzero(low != high)
        rows = rows[np.argsort(self.X[rows, split.column], kind="stable")]
        values, low, high = self.X[rows, split.column], low[rows], high[rows]
        below, above = (self.table.residuals(fit.pieces, side, rows) ** 2 for side in (low, high))
        costs = np.cumsum(below - above)  # if the threshold follows this row
        first = max(np.flatnonzero(low == mode)[least - 1] for mode in np.unique(low))
        last = min(np.flatnonzero(high == mode)[-least] for mode in np.unique(high))
        places = first + np.flatnonzero(values[first:last] < values[first + 1 : last + 1])
        best = places[costs[places].argmin()]
        now = np.searchsorted(values, split.threshold, "right") - 1
        noise = max(fit.noise, below[: best + 1].mean(), above[best + 1 :].mean())
        if costs[now] - costs[best] <= CLEAR_MOVE * noise:
            return split
        return split._replace(threshold=threshold_between(values[best], values[best + 1]))

    def _prune(self) -> bool:
        """Take a tree with one box fewer for as long as one scores better. True if any did."""
        first = self.best
        while (tree := self.best).splits and not self.stopped():
            smaller = self._smaller(tree, self.problem.split_columns)
            rivals = [self._fitted(s, tree, 0) for s in smaller if len(s) == len(tree.splits) - 1]
            if not rivals:
                break
            rival = min(rivals, key=lambda one: one.score)
            rival = self._moved(self._fitted(rival.splits, rival))
            if rival.score >= tree.score:
                break
            self.best = rival
        return self.best is not first

    def _prune_in_time(self, clocks: Sequence[int]) -> None:
        """Remove the cuts on these columns that dependent noise explains."""
        ceiling, rows = REAL_GAIN * self.best.fit.loss, len(self.X)
        while (tree := self.best).splits and not self.stopped():
            factor = inflation(self.table.residuals(tree.fit.pieces, tree.labels), tree.n_modes)
            smaller = self._smaller(tree, clocks) if factor > 1 else ()
            rivals = [tree, *(self._fitted(splits, tree) for splits in smaller)]
            rivals = [rival for rival in rivals if rival.fit.loss <= ceiling]
            scores = [
                one.score - rows * math.log(one.fit.noise) * (1 - 1 / factor) for one in rivals
            ]
            # As in BIC, each threshold is a parameter.
            prices = math.log(rows) * np.array([one.n_modes for one in rivals])
            self.best = rivals[int(np.argmin(prices + scores))]
            if self.best is tree:
                return

    def _smaller(self, tree: Tree, columns: Sequence[int]) -> Iterator[tuple[Split, ...]]:
        """The trees in which a cut on these columns has gone, or has moved onto a later one."""
        seen = {tree.splits}
        for place, split in enumerate(tree.splits):
            later = [s.threshold for s in tree.splits[place + 1 :] if s.column == split.column]
            for threshold in (*_SIDES, *later) if split.column in columns else ():
                splits, sizes = _without_empty(_with(tree.splits, place, threshold), self.X)
                is_new = len(splits) < len(tree.splits) and splits not in seen
                if is_new and (not splits or sizes.min() >= self.problem.min_rows):
                    seen.add(splits)
                    yield splits


# The thresholds that send every row below a cut, and every row above it.
_SIDES = (1e300, -1e300)


def _worth(cut: Cut | None) -> float:
    """Boxes are few, so of the likely cuts, the one that saves most loss comes first."""
    if cut is None:
        return -math.inf
    lead = cut.gain - LEAST_GAIN
    return lead * cut.noise if lead > 0 else lead


def _is_clock(values: Floats) -> bool:
    """Whether the rows are in this column's order, and few share a value."""
    steps = np.diff(values)
    return bool(np.count_nonzero(steps) > len(steps) / 4 and steps.min() * steps.max() >= 0)


def _with(splits: Sequence[Split], place: int, threshold: float) -> list[Split]:
    return [*splits[:place], splits[place]._replace(threshold=threshold), *splits[place + 1 :]]


def _without_empty(splits: Sequence[Split], X: Floats) -> tuple[tuple[Split, ...], Ints]:
    """The splits that part some rows, renumbered, and the sizes of their modes."""
    kept: list[Split] = []
    labels, numbers = np.zeros(len(X), dtype=np.int64), {0: 0}
    for mode, column, threshold, above in splits:
        if mode not in numbers:
            continue
        members = labels == numbers[mode]
        moving = members & (X[:, column] > threshold)
        if (moving == members).all():
            numbers[above] = numbers.pop(mode)
        elif moving.any():
            labels[moving] = numbers[above] = len(kept) + 1
            kept.append(Split(numbers[mode], column, threshold, numbers[above]))
    return tuple(kept), np.bincount(labels)
