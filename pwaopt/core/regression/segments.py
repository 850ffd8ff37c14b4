"""What a user states about the segments of one column: slopes, known knots and points."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, plain
from pwaopt.core.continuity import envelope
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Segments:
    """The options `flat`, `piece_slopes`, `knots` and `through`, as numbers.

    `slopes` has (piece, low, high) for the slope in the split column, and a negative piece counts
    from the right. `knots` is sorted. The fit takes the `values` at the rows `points`.
    """

    slopes: tuple[tuple[int, float, float], ...]
    knots: Floats
    points: Floats
    values: Floats

    @classmethod
    def of(cls, options: Mapping[str, Any], width: int) -> "Segments":
        """Read the options of a problem whose X has `width` columns."""
        knots = as_floats(listed(options.get("knots")), "knots")
        if knots.ndim != 1 or len(np.unique(knots)) < len(knots):
            raise InputError("knots must be a list of different numbers")
        points = listed_points(options.get("through"), width)
        through = as_floats(points, "through").reshape(-1, width + 1)
        slopes = _slope_limits(options.get("flat"), options.get("piece_slopes"))
        return cls(slopes, np.sort(knots), through[:, :-1], through[:, -1])

    def options(self) -> dict[str, Any]:
        """The options that state these segments, as plain lists. Those not needed are None."""
        bounds = {piece: [low, high] for piece, low, high in self.slopes if low or high}
        options = {
            "flat": [piece for piece, low, high in self.slopes if not (low or high)],
            "piece_slopes": bounds,
            "knots": self.knots,
            "through": np.column_stack([self.points, self.values]),
        }
        return {name: plain(value) or None for name, value in options.items()}

    @property
    def is_stated(self) -> bool:
        return bool(self.slopes or len(self.knots) or len(self.points))

    @property
    def n_fixed(self) -> int:
        """The number of parameters that these constraints fix."""
        slopes = {piece for piece, low, high in self.slopes if low == high}
        return len(slopes) + len(self.knots) + len(self.points)

    @property
    def least_modes(self) -> int:
        """The fewest pieces in which each knot has a place, and each number names another piece."""
        numbers = [piece for piece, *_ in self.slopes]
        return max(max([-1, *numbers]) + 1 - min([0, *numbers]), len(self.knots) + 1)

    def slope_box(self, n_modes: int) -> tuple[Floats, Floats]:
        """The least and greatest slope of each piece, from left to right."""
        lower, upper = np.full(n_modes, -np.inf), np.full(n_modes, np.inf)
        for piece, low, high in self.slopes:
            lower[piece], upper[piece] = max(lower[piece], low), min(upper[piece], high)
        return lower, upper

    def hold(self, function: PWAFunction, rows: Floats, modes: Ints, slack: float) -> bool:
        """Whether `function` meets these constraints, missing a point by at most `slack`."""
        partition = function.partition
        column, (order, cuts) = partition.columns[0], envelope(partition.weights)
        if self.slopes:
            slopes = function.pieces[order, 0, function.regress_on.index(column)]
            lower, upper = self.slope_box(len(order))
            if (np.maximum(lower - slopes, slopes - upper) > 1e-7 * abs(slopes)).any():
                return False
        x, cuts = rows[:, column], cuts + partition.origin
        for knot in self.knots:
            near = np.flatnonzero(abs(cuts - knot) <= 1e-9 * np.ptp(x) + 1e-14 * abs(knot))
            if not any((np.isin(modes, order[: c + 1]) == (x <= knot)).all() for c in near):
                return False
        fitted = function.values(self.points, partition.modes(self.points))[:, 0]
        return bool((abs(fitted - self.values) <= slack + 1e-12 * abs(self.values)).all())


def listed_points(through: Any, width: int) -> list[list[Any]]:
    """A list for each point: its `width` inputs, and then its target."""
    if not all(map(np.iterable, listed(through))):
        raise InputError(f"through must list points, such as [(0, 0)], not {through!r}")
    points = [[value for part in point for value in listed(part)] for point in listed(through)]
    if any(len(point) != width + 1 for point in points):
        raise InputError(f"each point of through needs {width + 1} numbers: the inputs, then y")
    return points


def is_slope_range(pair: Any) -> bool:
    """Whether this is (low, high), each a number or None."""
    return (isinstance(pair, Sized) and len(pair) == 2) and all(
        end is None or (isinstance(end, Real) and end == end)
        for end in pair  # type: ignore[attr-defined]
    )


def listed(values: Any) -> list[Any]:
    """None as no values, and a single value as a list of one."""
    if values is None:
        return []
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _slope_limits(flat: Any, bounds: Any) -> tuple[tuple[int, float, float], ...]:
    if not isinstance(bounds, Mapping | None):
        raise InputError("piece_slopes must be a mapping from pieces to (low, high)")
    limits = []
    for piece, pair in [*((piece, (0, 0)) for piece in listed(flat)), *(bounds or {}).items()]:
        if isinstance(piece, bool) or not isinstance(piece, Integral):
            raise InputError(f"a piece is named by its number, such as 0 or -1, not {piece!r}")
        if not is_slope_range(pair):
            raise InputError(f"piece_slopes[{piece}] must be (low, high), numbers or None")
        low, high = pair
        ends = -math.inf if low is None else float(low), math.inf if high is None else float(high)
        limits.append((int(piece), *ends))
    return tuple(limits)
