"""Rows that the practical learner leaves out, because one of them would spoil a squared loss.

A value is an outlier only while it stands alone. The whole history is judged anew from time to
time, so a jump or a new mode is taken back as soon as more rows show it, and an outlier among the
first rows is found once there is enough to compare it with.
"""

import logging
from dataclasses import dataclass, field

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.online.practical.memory import Rows

_log = logging.getLogger("pwaopt")

# A lone value lies this many ranges beyond the rest of its column. A target may stray less, as
# the oracle would soon give it a piece of its own, and its residual would then show nothing.
INPUT_GAP, TARGET_GAP = 2.0, 0.5
RESIDUAL_GAP = 4.0  # a lone residual is this many times the next largest
ROWS_PER_PARAMETER = 10  # with fewer, residuals say little about the noise
SENTINEL_GAP = 50.0  # a code such as −9999 may recur, this many ranges beyond 99% of its column
SENTINEL_VALUES = 3  # more distinct values out there are a rare mode
JUMP_ROWS = 3  # so many in a row, up to the present, are a new level
LONGEST_LAG = 200


@dataclass(eq=False)
class OutlierScreen:
    """The rows that are left out, and what a new row must meet to be learned without a review.

    `limits` has the least and the largest value of each input, target and error. Each of
    `replacements` is the row, column and value of an outlier, then a likelier value. No row is
    within the first limits, so the first one to meet them brings a review.
    """

    limits: Floats = field(default_factory=lambda: np.array([[np.inf], [-np.inf]]))
    left_out: list[int] = field(default_factory=list)
    replacements: list[tuple[int, int, float, float]] = field(default_factory=list)
    unreviewed: int = 0
    reports: int = 0

    def imputed(self, x: Floats, rounds: int) -> Floats:
        """`x`, with a likelier value wherever a recent outlier comes back as a lag."""
        for row, column, value, replacement in self.replacements:
            if rounds - row <= LONGEST_LAG and (is_lag := x == value).any():
                is_lag &= ~self._within(x) & (np.arange(len(x)) != column)
                x = np.where(is_lag, replacement, x)
        return x

    def explains(self, x: Floats, y: Floats, model: PWAFunction) -> bool:
        """Whether a row is usual, and only lies on the other side of a boundary."""
        return bool(self._within(np.hstack([x, y, *_residuals(model, x[None], y[None])])).all())

    def hold(self, row: int) -> bool:
        """Leave a row out for now. Returns whether to review, which grows rarer if many are."""
        self.left_out.append(row)
        self.unreviewed += 1
        return self.unreviewed > len(self.left_out) // 16

    def keep(self, positions: Ints) -> None:
        """Follow the rows, when only those at these rising positions are kept."""
        pending = self.left_out[len(self.left_out) - self.unreviewed :]
        self.unreviewed = int(np.isin(pending, positions).sum())
        self.left_out = np.flatnonzero(np.isin(positions, self.left_out)).tolist()
        self.replacements = [
            (int(np.searchsorted(positions, entry[0])), *entry[1:])
            for entry in self.replacements
            if entry[0] in positions
        ]

    def shift(self, count: int) -> None:
        """Follow the rows, when so many are put before them."""
        self.left_out = [row + count for row in self.left_out]

    def review(self, rows: Rows, model: PWAFunction | None) -> None:
        """Judge every row again, and report those that are newly left out."""
        X, Y = rows.X, rows.Y
        table, (n, d) = np.hstack([X, Y]), X.shape
        outlying = _outlying_values(table, d)
        out = np.asarray(outlying.any(axis=1))
        if out.sum() > n // 2 + 1:
            outlying[:], out[:] = False, False
        tolerance = np.full(Y.shape[1], np.inf)
        if model is not None and n - out.sum() >= ROWS_PER_PARAMETER * (d + 1):
            roots = np.sqrt(np.minimum(rows.weights, 1.0))[:, None]
            tolerance = _mark_lone_residuals(table, roots * _residuals(model, X, Y), out)
        kept = np.ascontiguousarray(table[~out].T if out.any() else table.T)
        low, high = kept.min(axis=1), kept.max(axis=1)
        reach = INPUT_GAP * _width(low, high)
        self.limits = np.array([np.r_[low - reach, -tolerance], np.r_[high + reach, tolerance]])
        is_moving = has_moved(Y, np.array([low[d:], high[d:]]))
        self.replacements = [] if is_moving else _replacements(table, outlying, out, model)
        known = set(self.left_out[: len(self.left_out) - self.unreviewed])
        self.left_out, self.unreviewed = np.flatnonzero(out).tolist(), 0
        if new := [row for row in self.left_out if row not in known]:
            self._report(int(rows.rounds[new[0]]))

    def _within(self, values: Floats) -> Bools:
        low, high = self.limits[:, : len(values)]
        return np.asarray((low <= values) & (values <= high))

    def _report(self, row: int) -> None:
        self.reports += 1
        if self.reports.bit_count() == 1:  # the 1st, 2nd, 4th, ...: a long run stays readable
            message = (
                "Round %d is an outlier, and is left out unless more like it come (%d in all)."
            )
            _log.warning(message, row + 1, len(self.left_out))


def has_moved(Y: Floats, span: Floats) -> bool:
    """Whether the last two targets differ, and are both far outside the usual `span`.

    That is likelier a move to a new level than two faults, so predictions may follow it.
    """
    latest, (low, high) = Y[-2:], span
    is_far = np.abs(latest - latest.clip(low, high)) > TARGET_GAP * (high - low)
    return bool((is_far.all(axis=0) & (latest[0] != latest[-1])).any())


def _outlying_values(table: Floats, inputs: int) -> Bools:
    outlying = np.zeros(table.shape, dtype=bool)
    if len(table) < 3:
        return outlying
    for column, values in enumerate(np.ascontiguousarray(table.T)):
        ordered = np.sort(values)
        low, high = _sentinel_limits(ordered, values[-JUMP_ROWS:])
        gap = INPUT_GAP if column < inputs else TARGET_GAP
        low, high = _usual_range(ordered[(low <= ordered) & (ordered <= high)], gap)
        outlying[:, column] = (values < low) | (values > high)
    for row, output in np.argwhere(outlying[:, inputs:]):
        outlying[_copies(table, row, inputs + output)] = True
    # After a jump, each lag meets the new level alone at first.
    for row, column in _recent(outlying):
        rows, columns = _copies(table, row, column)
        outlying[row, column] = outlying[rows, columns][rows < row].all()
    return outlying


def _sentinel_limits(ordered: Floats, latest: Floats) -> tuple[float, float]:
    """The interval outside which a sorted column holds only codes for missing values."""
    trimmed = max(len(ordered) // 200, min(len(ordered) // 10, 2))
    low, high = ordered[trimmed], ordered[-1 - trimmed]
    low, high = low - SENTINEL_GAP * (high - low), high + SENTINEL_GAP * (high - low)
    far = set(ordered[(ordered < low) | (ordered > high)].tolist())
    # A code repeats exactly, whereas a new level is usually measured with noise.
    before, last = latest[-2:]
    is_level = {before, last} <= far and 0 < abs(last - before) < max(last - high, low - last)
    if low == high or len(far) > SENTINEL_VALUES or is_level or far.issuperset(latest.tolist()):
        return -np.inf, np.inf
    return low, high


def _usual_range(ordered: Floats, least: float) -> tuple[float, float]:
    """The range of a sorted column without the values that stand alone at its ends."""
    while len(ordered) >= 3:
        # Among a few values, wide gaps arise by chance, or from a mode that has yet to recur.
        gap = max(least, 50 / len(ordered)) + 1000 / (len(ordered) - 2) ** 3
        # The far end may hold an outlier too.
        inner = int(len(ordered) >= 10)
        if ordered[-1] - ordered[-2] > gap * _width(ordered[inner], ordered[-2]):
            ordered = ordered[:-1]
        elif ordered[1] - ordered[0] > gap * _width(ordered[1], ordered[-1 - inner]):
            ordered = ordered[1:]
        else:
            break
    return ordered[0], ordered[-1]


def _width(low: Floats, high: Floats) -> Floats:
    """A constant column has no scale yet. An indicator or a setpoint must be free to move."""
    return np.where(high > low, high - low, 100 * np.maximum(np.abs(low), 1.0))


def _residuals(model: PWAFunction, X: Floats, Y: Floats) -> Floats:
    """Each target's distance from the nearest piece, since a wrong boundary makes no outlier."""
    regressors = with_ones(X[:, model.regress_on] - model.origin)
    nearest = np.full(Y.shape, np.inf)
    for piece in model.pieces:
        np.fmin(nearest, np.abs(Y - regressors @ piece.T), out=nearest)
    return nearest


def _mark_lone_residuals(table: Floats, residuals: Floats, out: Bools) -> Floats:
    """Add rows with a lone residual to `out`. Returns what would be lone in each output now."""
    first = table.shape[1] - residuals.shape[1]
    tolerances = []
    for column, sizes in enumerate(residuals.T, first):
        targets = table[~out, column]
        # On exact data, what is left is rounding and the pull of the prior.
        floor = 1e-4 * np.ptp(targets) + 1e-9 * np.abs(targets).max()
        sizes = np.where(out, 0.0, sizes)
        while out.sum() < len(out) // 2:
            row, rest = int(sizes.argmax()), sizes.copy()
            event = np.r_[row, _copies(table, row, column)[0]]
            # The largest residual may be that of a row which has the outlier as a lag.
            for lag in range(first):
                rows, columns = _copies(table, row, lag)
                if (columns >= first).any() and sizes[rows].min() > sizes[row] / RESIDUAL_GAP:
                    event = np.r_[event, rows]
            rest[event] = 0.0
            if not sizes[row] > RESIDUAL_GAP * max(rest.max(), floor):
                break
            out[event], sizes = True, rest
        tolerances.append(RESIDUAL_GAP * max(sizes.max(), floor))
    return np.array(tolerances)


def _copies(table: Floats, row: int, column: int) -> tuple[Ints, Ints]:
    """The nearby cells that are one measurement with this one, at other lags.

    They have its value, and follow the same value as it does.
    """
    start, end = max(row - LONGEST_LAG, 1), min(row + LONGEST_LAG, len(table))
    value, before = table[row, column], table[max(row - 1, 0), column]
    same = (table[start:end] == value) & (table[start - 1 : end - 1] == before)
    same[:, column] = False
    rows, columns = np.nonzero(same & (value != before) & (same.sum(axis=0) == 1))
    return rows + start, columns


def _recent(outlying: Bools) -> list[tuple[int, int]]:
    start = max(len(outlying) - LONGEST_LAG, 0)
    return [(start + row, column) for row, column in np.argwhere(outlying[start:]).tolist()]


def _replacements(
    table: Floats, outlying: Bools, out: Bools, model: PWAFunction | None
) -> list[tuple[int, int, float, float]]:
    """For each recent outlier, the model's prediction or else its column's last usual value."""
    found: dict[float, tuple[int, int, float, float]] = {}
    d = table.shape[1] if model is None else model.n_features
    for row, column in _recent(outlying):
        if outlying[row, :d].any() and outlying[row, d:].any():
            # A target that follows its input is likely to be real, as when a system is reset.
            continue
        usual = np.flatnonzero(~out[:row])
        replacement = table[usual[-1] if len(usual) else out.argmin(), column]
        if model is not None and column >= d:
            x = table[row : row + 1, :d]
            replacement = model.values(x, model.partition.modes(x))[0, column - d]
        value = float(table[row, column])
        found.setdefault(value, (row, column, value, float(replacement)))
    return list(found.values())
