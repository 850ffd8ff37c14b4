"""Rows that no boundary can part, merged into groups."""

from typing import NamedTuple

import numpy as np

from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.givens import equivalent_rows, factors_of


class Groups(NamedTuple):
    """Group g owns `table[first[g]:first[g + 1]]`, and `counts[g]` of the problem's rows.

    A large group is replaced by a few rows with the same squared loss, less `floor` in all.
    `leaders[g]` is one of the group's rows in the design, and `of_row[i]` the group of row i.
    """

    table: Floats
    weights: Floats
    first: Ints
    counts: Ints
    leaders: Ints
    of_row: Ints
    floor: float


def group_rows(design: Design, *, shuffle: bool, average: bool = False) -> Groups:
    """Groups in the order of their split columns, or shuffled so that any stretch is a sample.

    With `average`, if a group's regressors are equal too, it becomes one row with its mean targets.
    """
    points = design.X[:, design.problem.split_columns]
    order = np.argsort(points[:, 0])
    leading = points[order, 0]
    starts = np.append(True, leading[1:] != leading[:-1])
    if not starts.all():
        order = np.lexsort(points.T[::-1])
        ranked = points[order]
        starts[1:] = (ranked[1:] != ranked[:-1]).any(axis=1)
    total = int(starts.sum())
    names = np.random.default_rng(0).permutation(total) if shuffle else np.arange(total)
    of_row, leaders = np.empty(len(order), dtype=np.int64), np.empty(total, dtype=np.int64)
    of_row[order], leaders[names] = names[starts.cumsum() - 1], order[starts]
    counts = np.bincount(of_row[: design.n_rows], minlength=total)
    if total == len(order):
        table, weights = design.table.take(leaders, axis=0), design.weights[leaders]
        return Groups(table, weights, np.arange(total + 1), counts, leaders, of_row, 0.0)

    if average and set(design.problem.regress_columns) <= set(design.problem.split_columns):
        table, weights = design.table[leaders], np.bincount(of_row, design.weights).astype(float)
        floor = 0.0
        for c in range(design.width, table.shape[1]):
            offsets = design.table[:, c] - table[of_row, c]
            shifts = np.bincount(of_row, design.weights * offsets) / weights.clip(1e-300)
            table[:, c] += shifts
            floor += float(design.weights @ np.square(offsets - shifts[of_row]))
        return Groups(table, weights, np.arange(total + 1), counts, leaders, of_row, floor)

    is_large = counts > design.table.shape[1]
    large = np.flatnonzero(is_large)
    labels = np.where(is_large, is_large.cumsum() - 1, -1)[of_row]
    factors = factors_of(design.table, design.weights, labels, len(large), design.width)
    short, floors = equivalent_rows(factors)
    table = np.vstack([design.table[labels < 0], short.reshape(-1, design.table.shape[1])])
    weights = np.append(design.weights[labels < 0], np.ones(len(large) * design.width))
    owners = np.append(of_row[labels < 0], large.repeat(design.width))
    order = np.argsort(owners, kind="stable")
    first = np.append(0, np.bincount(owners, minlength=total).cumsum())
    return Groups(table[order], weights[order], first, counts, leaders, of_row, floors.sum())
