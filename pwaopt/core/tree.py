"""Regions that are boxes, made by cuts on single columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.partition import Partition
from pwaopt.core.polyhedra import Polyhedron
from pwaopt.numerics.arrays import Floats, Ints


class Split(NamedTuple):
    """The points of `mode` with x[column] > threshold move to the new mode `above`."""

    mode: int
    column: int
    threshold: float
    above: int


@dataclass(frozen=True, eq=False, init=False)
class TreePartition(Partition):
    """Boxes from a tree of cuts. Every point starts in mode 0, and the splits apply in order.

    Its `columns` are those that some split uses. Its `weights` score each split by
    threshold - x[column], so that it can be read like any other partition.

    Parameters
    ----------
    splits : iterable of (mode, column, threshold, above)
        Each moves the points of `mode` with x[column] > threshold to the new mode `above`.

    Examples
    --------
    >>> tree = TreePartition([(0, 0, 5.0, 1), (1, 1, 2.0, 2)])
    >>> tree.modes(np.array([[5.0, 9.0], [6.0, 2.0], [6.0, 3.0]])).tolist()
    [0, 1, 2]
    """

    # These follow from the splits.
    weights: Floats = field(init=False, repr=False)
    columns: tuple[int, ...] = field(init=False, repr=False)
    origin: Floats = field(init=False, repr=False)
    kind: str = field(default="tree", init=False, repr=False)
    degree: int = field(default=1, init=False, repr=False)
    rule: None = field(default=None, init=False, repr=False)
    splits: tuple[Split, ...] = ()

    def __init__(self, splits: Iterable[tuple[int, int, float, int]] = ()) -> None:
        stated = tuple(Split(int(k), int(j), float(t), int(new)) for k, j, t, new in splits)
        modes = {0}
        for split in stated:
            if (
                split.mode not in modes
                or split.above in modes
                or not 0 < split.above <= len(stated)
            ):
                raise InputError(f"{split} must cut an earlier mode, and make a new one of its own")
            modes.add(split.above)
        columns = tuple(sorted({split.column for split in stated}))
        weights = np.zeros((len(stated), len(columns) + 1))
        for row, split in zip(weights, stated, strict=True):
            row[[columns.index(split.column), -1]] = -1.0, split.threshold
        super().__init__(weights, columns, np.zeros(len(columns)), "tree")
        object.__setattr__(self, "splits", stated)

    @property
    def n_modes(self) -> int:
        return len(self.splits) + 1

    def modes(self, rows: Floats) -> Ints:
        modes = np.zeros(len(rows), dtype=np.int64)
        for mode, column, threshold, above in self.splits:
            modes[(modes == mode) & (rows[:, column] > threshold)] = above
        return modes

    def in_order(self) -> "TreePartition":
        """The same boxes, numbered so that those below a cut come before those above it."""
        order = [0]
        for split in self.splits:
            order.insert(order.index(split.mode) + 1, split.above)
        return TreePartition(
            (order.index(k), j, t, order.index(new)) for k, j, t, new in self.splits
        )

    def boxes(self, n_features: int) -> tuple[Floats, Floats]:
        """(low, high), each of shape (modes, n_features): mode k has low[k] < x ≤ high[k]."""
        high = np.full((self.n_modes, n_features), np.inf)
        low = -high
        for mode, column, threshold, above in self.splits:
            low[above], high[above] = low[mode], high[mode]
            low[above, column] = max(low[mode, column], threshold)
            high[mode, column] = min(high[mode, column], threshold)
        return low, high

    def polyhedra(self, n_features: int) -> list[Polyhedron]:
        """Each box that is not empty, with only the faces that bound it."""
        axes, regions = np.eye(n_features), []
        for mode, (low, high) in enumerate(zip(*self.boxes(n_features), strict=True)):
            if (low < high).all():
                normals, limits = np.vstack([0.0 - axes, axes]), np.append(0.0 - low, high)
                faces = np.flatnonzero(np.isfinite(limits))
                regions.append(Polyhedron(mode, normals[faces], limits[faces], faces < n_features))
        return regions


def threshold_between(low: float, high: float) -> float:
    """The middle of two values, rounded slightly so that it prints exactly in few digits."""
    middle = low + (high - low) / 2
    for digits in range(max(6, len(f"{abs(middle):.0f}")), 18):
        short = float(f"{middle:.{digits}g}")
        if abs(short - middle) <= (high - low) / 1000 and low <= short < high:
            return short
    return low
