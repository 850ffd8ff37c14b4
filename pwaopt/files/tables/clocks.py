"""Which column of a table tells the time, and what it says about the order of the rows."""

import logging
import re
from collections.abc import Collection, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from pwaopt.core.errors import InputError
from pwaopt.files.tables import Table
from pwaopt.files.tables.dates import are_dates
from pwaopt.files.tables.grids import TEXT
from pwaopt.numerics.arrays import Floats, Ints

TIME_NAME = re.compile(
    r"t|(?i:time|timestamp|date|zeit|temps|sec|secs|seconds|year|jahr)"
    r"(?i:[ _/(\[]+(s|sec|ms|us|min|h)[)\]]?)?"
)
# These name a clock only if they count evenly.
_COUNT_NAME = re.compile(r"(?i)step|sample")
# Under any other name than these, a column that counts evenly may be an input on a ramp.
_COUNTER_NAME = re.compile(
    r"(?i)((elapsed|unix|sample|record|row|run) ?)?"
    r"([#ijknt]|id|idx|index|no|nr|num|number|obs|row|rec|record|scan|frame|tick|count|counter|"
    r"step|sample|round|iter|iteration|epoch|period|trend|elapsed|(date|time) ?(time|stamp|step)?|"
    r"ms|(sec|second|min|minute|hour|day|week|month|quarter|year)s?)"
    r"([ /(\[]+(s|sec|seconds|ms|us|min|minutes|h|hours|d|days)[)\]]?)?\.?"
)
# A step this many times the longest usual one is a gap. Weekends in daily prices are usual.
_GAP, _USUAL = 1.5, 0.9

_log = logging.getLogger("pwaopt")


class Timeline:
    """A table's columns read as times, along `runs` of row positions. Each is converted once."""

    def __init__(self, table: Table, runs: Sequence[Ints]) -> None:
        self.table, self.runs = table, runs
        self.times = cache(partial(_times, table))

    def steps(self, name: str) -> Floats:
        """The changes of the column from each row to the next of its run."""
        return np.concatenate([np.diff(self.times(name)[run]) for run in self.runs])


def is_clock(timeline: Timeline, name: str) -> bool:
    """Whether the column holds dates, counts evenly, or is named for time and acts so."""
    values = timeline.table.column(name)
    if values.dtype.kind != "f" or values.nunique() < 2:
        return values.dtype.kind == "M"
    if not len(steps := timeline.steps(name)):
        return False
    if not TIME_NAME.fullmatch(name):
        # What goes round in other steps than 1 is a sawtooth input.
        return _is_even(steps) and bool(abs(np.median(steps)) == 1 or np.ptp(np.sign(steps)) == 0)
    # A shuffled clock is even once sorted, unlike a measured duration.
    is_orderly = max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.9
    return bool(is_orderly or _is_even(steps) or _is_even(np.diff(np.unique(values.dropna()))))


def is_surely_no_input(table: Table, name: str) -> bool:
    """Whether a column that acts as a clock also holds dates, or is named as clocks are."""
    is_named = TIME_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name.replace("_", " "))
    return bool(is_named) or table.column(name).dtype.kind == "M"


def find_clocks(timeline: Timeline, taken: Collection[str], inputs: Collection[str]) -> list[str]:
    """The clock, if there is one, and then columns such as a month that go round within it.

    Of dates and named clocks, one that the rows follow is preferred, and then the finest.
    """
    table, clocks, unread = timeline.table, {}, []
    for name in (name for name in table.names if name not in taken):
        try:
            if table.column(name).nunique() > 1 and is_clock(timeline, name):
                clocks[name] = timeline.steps(name)
        except InputError as error:
            # A column that is not used cannot be at fault, unless it may order the rows.
            if TIME_NAME.fullmatch(name) or are_dates(table.cells[name].astype(TEXT).fillna("")):
                unread.append(f"{error}. It may be the clock; --time row keeps the file's order")

    def is_sure(name: str) -> bool:
        is_named = bool(TIME_NAME.fullmatch(name) or _COUNT_NAME.fullmatch(name))
        is_unused = name not in inputs or _is_even(clocks[name])
        return table.column(name).dtype.kind == "M" or (is_named and is_unused)

    def merit(name: str) -> tuple[bool, int]:
        is_followed = (clocks[name] >= 0).all() or (clocks[name] <= 0).all()
        return bool(is_followed), table.column(name).nunique()

    sure = sorted(filter(is_sure, clocks), key=merit)
    if unread and not (sure and merit(sure[-1])[0] and (clocks[sure[-1]] > 0).all()):
        raise InputError(unread[0])
    if sure:
        cycles = [n for n in clocks if n not in (sure[-1], *inputs) and not merit(n)[0]]
        return [sure[-1], *cycles]
    for name in (name for name in clocks if name not in inputs):
        if (clocks[name] < 0).all():
            raise InputError(
                f"{table.source}: {name!r} runs backwards, and lags need the oldest row first: "
                f"give --time {name} to sort by it, or --time row to keep the order"
            )
        if (clocks[name] > 0).all():
            return [name]
    return []


def in_time_order(timeline: Timeline, clocks: Sequence[str]) -> list[Ints]:
    """The runs with their oldest row first, cut where the first clock skips or starts again."""
    table, runs = timeline.table, timeline.runs
    clock, times = clocks[0], timeline.times(clocks[0])
    ordered = [_oldest_first(timeline, clocks, run) for run in runs]
    if any((new != old).any() for new, old in zip(ordered, runs, strict=True)):
        _log.info(f"The rows are put in the order of {clock!r}. --time row keeps the file's order.")
    steps = [np.diff(times[run]) for run in ordered]
    forward = np.concatenate([own[own > 0] for own in steps])
    longest = _GAP * np.quantile(forward, _USUAL, method="lower") if len(forward) else np.inf
    cuts = [np.flatnonzero((own < 0) | (own > longest)) + 1 for own in steps]
    if starts := [run[cut] for run, own in zip(ordered, cuts, strict=True) for cut in own]:
        row, more = table.cells.index[starts[0]], f" and {len(starts) - 1} more" * (len(starts) > 1)
        _log.info(f"{clock!r} jumps at row {row}{more}: no lag reaches across.")
    if len(clocks) == 1 and any((own == 0).any() for own in steps):
        _log.info(f"{clock!r} repeats. If the rows belong to separate runs, give --trajectory.")
    return [part for run, own in zip(ordered, cuts, strict=True) for part in np.split(run, own)]


def _oldest_first(timeline: Timeline, clocks: Sequence[str], run: Ints) -> Ints:
    table, times = timeline.table, timeline.times(clocks[0])
    steps = np.diff(times[run])
    if (steps <= 0).all() and steps.any():
        finer = [timeline.times(name)[run[::-1]] for name in reversed(clocks[1:])]
        return run[::-1][np.lexsort([*finer, times[run[::-1]]])]
    if np.sum(steps < 0) <= len(steps) / 4:
        return run
    if len(np.unique(times[run])) < len(run):
        raise InputError(
            f"{table.source}: {clocks[0]!r} repeats and is out of order: name the column that "
            "labels separate runs with --trajectory, or give --time row to keep the order"
        )
    if (blank := table.column(clocks[0]).iloc[run].isna()).any():
        place = f"row {blank.idxmax()}, column {clocks[0]!r}"
        raise InputError(f"{table.source}: {place}: without its time, the row cannot be sorted")
    return run[np.argsort(times[run])]


def _times(table: Table, name: str) -> Floats:
    """A missing time lies between its neighbours. Numbers such as 202401 count as dates."""
    times = pd.Series(table.numbers([name], optional=[name])[:, 0])
    for layout, first, last in (("%Y%m", 1800e2, 2200e2), ("%Y%m%d", 1800e4, 2200e4)):
        if times.between(first, last).all() and (times % 1 == 0).all():
            dates = pd.to_datetime(times.astype(int).astype(str), format=layout, errors="coerce")
            times = times if dates.isna().any() else (dates - dates.min()).dt.total_seconds()
    return np.asarray(times.interpolate(limit_direction="both"), dtype=float)


def _is_even(steps: Floats) -> bool:
    usual = np.median(steps) if len(steps) else 0.0
    return bool(usual != 0 and np.mean(abs(steps - usual) < 0.11 * abs(usual)) >= 0.75)
