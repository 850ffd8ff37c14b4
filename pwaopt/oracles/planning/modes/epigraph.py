"""Costs of the form max |row|, written as a linear program that `minimise` can take."""

from typing import Any

import numpy as np

from pwaopt.core.planning.tables import EXCESS, MAXIMUM
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.interior_point import COST, LIMIT


class Epigraph:
    """Each maximum becomes size·e, for a new unknown e in [0, 2] with ±row ≤ size·e.

    The size is the most that any of its rows can be in the box, so no plan is lost. `rows` and
    `columns` state the new program, and `t` and `y` have room for its answer.
    """

    def __init__(
        self,
        terms: Ints,
        slopes: Floats,
        offsets: Floats,
        rounding: Floats,
        kinds: Ints,
        linear_cost: Floats,
        low: Floats,
        high: Floats,
    ) -> None:
        # Every decided step has all its cost rows, in the order of `terms`.
        costs = np.flatnonzero(kinds == COST)
        follows = np.resize(terms[terms != EXCESS] == MAXIMUM, len(costs))
        in_maximum = follows | np.roll(follows, -1)
        self._moved, group = costs[in_maximum], np.cumsum(~follows[in_maximum]) - 1
        self._kept = np.delete(np.arange(len(kinds)), self._moved)
        own, kept, count = slopes[:, self._moved], self._kept, group.max(initial=-1) + 1
        sizes = np.zeros(count)
        np.maximum.at(
            sizes, group, np.abs(offsets[self._moved]) + np.maximum(-low, high) @ np.abs(own)
        )
        norms = np.abs(own).sum(axis=0) + sizes[group]
        self._norms = np.tile(np.where(norms > 0, norms, 1.0), 2)
        below = -sizes[:, None] * (np.arange(count)[:, None] == group)
        lifted = np.block([[own, -own], [below, below]]) / self._norms
        ends = np.append(offsets[self._moved], -offsets[self._moved])
        self.rows: dict[str, Any] = {
            "slopes": np.ascontiguousarray(
                np.hstack([np.pad(slopes[:, kept], ((0, count), (0, 0))), lifted])
            ),
            "offsets": np.append(offsets[kept], ends / self._norms - np.tile(norms == 0, 2)),
            "rounding": np.append(rounding[kept], np.tile(rounding[self._moved], 2) / self._norms),
            "kinds": np.append(kinds[kept], np.full(len(ends), LIMIT)),
        }
        self.columns = (
            np.append(linear_cost, sizes),
            np.append(low, np.zeros(count)),
            np.append(high, np.full(count, 2.0)),
        )
        self.t, self.y = np.empty(len(low) + count), np.empty(len(kept) + len(ends))

    def multipliers(self) -> Floats:
        """Those of the original rows."""
        found = np.empty(len(self._kept) + len(self._moved))
        above, below = (self.y[len(self._kept) :] / self._norms).reshape(2, -1)
        found[self._kept], found[self._moved] = self.y[: len(self._kept)], above - below
        return found
