"""Which column of a table tells the time, and what it says about the order of the rows."""

import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from pwaopt.core.arrays import Floats, Ints
from pwaopt.core.errors import InputError
from pwaopt.files.tables import Table

TIME_NAME = re.compile(
    r"t|(?i:time|timestamp|zeit|temps|step|sample|sec|secs|seconds|year|jahr)"
    r"(?i:[ _/(\[]+(s|sec|ms|us|min|h)[)\]]?)?"
)
# A step this many times the longest usual one is a gap. Weekends in daily prices are usual.
_GAP, _USUAL = 1.5, 0.9

_log = logging.getLogger("pwaopt")


def is_clock(table: Table, name: str, runs: Sequence[Ints]) -> bool:
    """Whether the column holds dates, is named for time, or moves in even steps."""
    values = table.column(name)
    if values.dtype.kind != "f":
        return values.dtype.kind == "M"
    steps = np.concatenate([np.diff(values.to_numpy()[run]) for run in runs])
    steps = steps[np.isfinite(steps)]
    usual = np.median(steps) if len(steps) else 0.0
    is_even = usual != 0 and np.mean(abs(steps - usual) < 0.1 * abs(usual)) >= 0.75
    # A shuffled clock has few distinct steps once sorted, unlike a measured duration.
    spacing = np.unique(np.diff(np.unique(values.dropna())).round(9))
    is_orderly = np.mean(steps >= 0) > 0.9 or (steps <= 0).all() if len(steps) else False
    return bool(is_even or (TIME_NAME.fullmatch(name) and (is_orderly or len(spacing) < 4)))


def find_clock(table: Table, runs: Sequence[Ints], taken: Collection[str]) -> str | None:
    """The finest of the dates and named clocks; else a counter that only rises."""
    clocks = []
    for name in (name for name in table.names if name not in taken):
        with suppress(InputError):  # a column that is not used cannot be at fault
            if is_clock(table, name, runs) and table.column(name).notna().all():
                clocks.append(name)
    if sure := [n for n in clocks if table.column(n).dtype.kind == "M" or TIME_NAME.fullmatch(n)]:
        return max(sure, key=lambda name: table.column(name).nunique())
    for name in clocks:
        times = table.numbers([name])[:, 0]
        steps = np.concatenate([np.diff(times[run]) for run in runs])
        if (steps < 0).all():
            raise InputError(
                f"{table.source}: {name!r} runs backwards, and lags need the oldest row first: "
                f"give --time {name} to sort by it, or --time row to keep the order"
            )
        if (steps > 0).all():
            return name
    return None


def in_time_order(table: Table, clock: str, runs: Sequence[Ints]) -> list[Ints]:
    """The runs with their oldest row first, cut where the clock skips or starts again."""
    times = table.numbers([clock])[:, 0]
    ordered = [_oldest_first(table, clock, times, run) for run in runs]
    if any((new != old).any() for new, old in zip(ordered, runs, strict=True)):
        _log.info(f"The rows are put in the order of {clock!r}. --time row keeps the file's order.")
    steps = [np.diff(times[run]) for run in ordered]
    forward = np.concatenate([own[own > 0] for own in steps])
    longest = _GAP * np.quantile(forward, _USUAL, method="lower") if len(forward) else np.inf
    cuts = [np.flatnonzero((own < 0) | (own > longest)) + 1 for own in steps]
    rows = pd.Index(table.cells.index)
    if starts := [run[cut] for run, own in zip(ordered, cuts, strict=True) for cut in own]:
        more = f" and {len(starts) - 1} more" * (len(starts) > 1)
        _log.info(f"{clock!r} jumps at row {rows[starts[0]]}{more}: no lag reaches across.")
    if any((own == 0).any() for own in steps):
        _log.info(f"{clock!r} repeats. If the rows belong to separate runs, give --trajectory.")
    return [part for run, own in zip(ordered, cuts, strict=True) for part in np.split(run, own)]


def _oldest_first(table: Table, clock: str, times: Floats, run: Ints) -> Ints:
    steps = np.diff(times[run])
    if len(np.unique(times[run])) == len(run) and np.sum(steps < 0) > len(steps) / 4:
        return run[np.argsort(times[run])]
    if (steps <= 0).all() and steps.any():
        return run[::-1]
    if np.sum(steps < 0) > len(steps) / 4:
        raise InputError(
            f"{table.source}: {clock!r} repeats and is out of order: name the column that labels "
            "separate runs with --trajectory, or give --time row to keep the order"
        )
    return run
