"""Fixed effects: a constant for each group of rows, such as the years of one firm."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints


class Effects(NamedTuple):
    """A row whose `column` holds `codes[g]` gets `values[g]` added. The codes are sorted."""

    column: int
    codes: Floats
    values: Floats

    def groups(self, rows: Floats) -> Ints:
        """Each row's group, or -1 for a code that is not listed."""
        places = self.codes.searchsorted(rows[:, self.column]).clip(max=len(self.codes) - 1)
        return np.where(self.codes[places] == rows[:, self.column], places, -1)

    def at(self, rows: Floats) -> Floats:
        """Each row's effect. A new group has the average effect, which is 0."""
        return np.append(self.values, 0.0)[self.groups(rows)]


def group_means(table: Floats, weights: Floats, groups: Ints) -> Floats:
    """(groups, columns): the weighted means, which are 0 for a group without weight."""
    totals = np.bincount(groups, weights)
    sums = np.column_stack([np.bincount(groups, weights * column) for column in table.T])
    return sums / np.where(totals > 0, totals, 1.0)[:, None]


def within(table: Floats, weights: Floats, groups: Ints) -> Floats:
    """The within transformation: what a constant for each group leaves of each column."""
    return table - group_means(table, weights, groups)[groups]


def earlier_in_group(table: Floats, groups: Ints) -> Floats:
    """For each row, the sum of the rows before it that are in its group."""
    order = np.argsort(groups, kind="stable")
    sums = np.cumsum(table[order], axis=0) - table[order]
    earlier = np.empty_like(table)
    earlier[order] = sums - sums[groups[order].searchsorted(groups[order])]
    return earlier
