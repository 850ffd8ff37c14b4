"""Polyhedra, held as rows r with r·(z, 1) ≤ 0: inner points, cells, and invariant sets."""

import math

import highspy
import numpy as np

from pwaopt.numerics.arrays import Bools, Floats

# Distances below this are rounding, once rows have unit slopes and offsets of about 1.
THIN = 1e-8


class Polyhedron:
    """A linear program whose rows come and go, so that each solve starts from the last."""

    def __init__(self, rows: Floats) -> None:
        self._size, self._highs = rows.shape[1] - 1, highspy.Highs()
        self._highs.setOptionValue("output_flag", False)
        self._columns = np.arange(self._size, dtype=np.int32)
        for name in ("primal_feasibility_tolerance", "dual_feasibility_tolerance"):
            self._highs.setOptionValue(name, 1e-10)
        self._highs.setOptionValue("presolve", "off")
        free = np.full(self._size, math.inf)
        self._highs.addVars(self._size, -free, free)
        for row in rows:
            self.add(row)

    def add(self, row: Floats) -> None:
        self._highs.addRow(-math.inf, -row[-1], self._size, self._columns, row[:-1])

    def set_offset(self, index: int, offset: float) -> None:
        self._highs.changeRowBounds(index, -math.inf, -offset)

    def maximum(self, row: Floats) -> float:
        """The largest row·(z, 1). Infinity stands for a program that has no optimum."""
        self._highs.changeColsCost(self._size, self._columns, -row[:-1])
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._highs.clearSolver()
            return math.inf
        return float(row[-1] - self._highs.getObjectiveValue())

    def point(self) -> Floats:
        return np.array(self._highs.getSolution().col_value)


def unit_rows(rows: Floats) -> Floats:
    """The rows that have a slope, scaled to measure distances."""
    rows = rows[rows[:, :-1].any(axis=1)]
    return np.asarray(rows / np.linalg.norm(rows[:, :-1], axis=1, keepdims=True))


def inner_point(rows: Floats) -> Floats | None:
    """The centre of the largest ball inside unit rows, of radius 1 at most, if there is one."""
    size = rows.shape[1] - 1
    radius, one = np.eye(size + 2)[size:]
    ball = Polyhedron(np.vstack([np.insert(rows, size, 1.0, axis=1), radius - one]))
    return ball.point()[:-1] if THIN < ball.maximum(radius) < math.inf else None


def cells(planes: Floats, within: Floats, most: int) -> list[tuple[Bools, Floats]] | None:
    """The cells into which planes cut a polyhedron, or None if there are more than `most`.

    Each has its sides, true where a plane's row is positive, and an inner point. They are sorted
    by their sides, so of two neighbours the one below the plane comes first.
    """
    if (first := inner_point(within)) is None:
        return []
    found = [(within, first)]
    for plane in planes:
        parts = (np.vstack([rows, sign * plane]) for rows, _ in found for sign in (1, -1))
        found = [(rows, point) for rows in parts if (point := inner_point(rows)) is not None]
        if len(found) > most:
            return None
    return [(planes[:, :-1] @ point + planes[:, -1] > 0, point) for _, point in found]


def invariant_set(A: Floats, rows: Floats, most: int) -> Floats | None:
    """The largest set inside `rows` that z⁺ = A z never leaves (Gilbert and Tan 1991).

    It is {z: r·(Aᵏz, 1) ≤ 0 for all rows r and all k}. A row that is implied at one k is implied
    at all later ones. The origin must be strictly inside. None if it needs more than `most` rows.
    """
    kept = fresh = rows / -rows[:, -1:]
    region = Polyhedron(kept)
    while len(fresh):
        later = np.column_stack([fresh[:, :-1] @ A, fresh[:, -1]])
        fresh = later[[region.maximum(row) > 1e-10 for row in later]]
        for row in fresh:
            region.add(row)
        if len(kept := np.vstack([kept, fresh])) > most:
            return None
    needed = np.ones(len(kept), dtype=bool)
    for index, row in enumerate(kept):
        region.set_offset(index, -2.0)
        needed[index] = region.maximum(row) > 1e-10
        region.set_offset(index, -1.0 if needed[index] else -math.inf)
    return unit_rows(kept[needed])
