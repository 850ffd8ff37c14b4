"""A table's rows as trajectories: what every command that works with lags reads."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.estimators.identification.lags import Lags
from pwaopt.files.tables import ROW, Table, note_dropped
from pwaopt.files.tables.clocks import (
    Timeline,
    find_clocks,
    in_time_order,
    is_clock,
    is_surely_no_input,
)
from pwaopt.files.tables.inputs import usable_inputs
from pwaopt.numerics.arrays import Floats, Ints

_log = logging.getLogger("pwaopt")


@dataclass(frozen=True)
class Series:
    """Trajectories of outputs and inputs. `places` are their rows' positions in the table.

    In a forecast the outputs end before the inputs do.
    """

    outputs: list[Floats]
    inputs: list[Floats]
    places: list[Ints]
    input_names: list[str]

    def predicted(self, lags: Lags) -> Ints:
        return np.concatenate([places[lags.depth :] for places in self.places])

    def known_rows(self, lags: Lags) -> tuple[Floats, Ints]:
        """The rows of lags and their places, up to the first step that has no output."""
        outputs = [
            np.vstack([y, y[-1:]])[: len(u)] for y, u in zip(self.outputs, self.inputs, strict=True)
        ]
        places = [own[lags.depth : len(y)] for own, y in zip(self.places, outputs, strict=True)]
        inputs = [u[: len(y)] for y, u in zip(outputs, self.inputs, strict=True)]
        return lags.table(outputs, inputs)[0], np.concatenate(places)

    def with_inputs(self, table: Table, names: list[str]) -> "Series":
        values = table.numbers(names, optional=self.input_names)
        return Series(self.outputs, [values[run] for run in self.places], self.places, names)


def read_series(
    table: Table,
    outputs: Sequence[str],
    inputs: Sequence[str] | None,
    *,
    trajectory: str | None = None,
    time: str | None = None,
    drop_missing: bool = False,
    forecast: bool = False,
    unused: Sequence[str] = (),
) -> Series:
    """The rows with one label are a trajectory. A dropped row or a gap in time cuts it in two.

    By default the inputs are the columns, other than `unused`, that are not clocks or text.
    With `forecast`, the last rows of a trajectory may lack their outputs.
    """
    runs, unlabelled = [np.arange(len(table.cells))], np.zeros(len(table.cells), dtype=bool)
    taken = [table.find(name) for name in (*outputs, *unused)]
    if trajectory:
        labels = table.frame([trajectory], drop_missing=drop_missing, labels=[trajectory])
        labels = labels.reindex(table.cells.index)
        groups = labels.groupby(trajectory, sort=False, observed=True).indices
        runs, taken = list(map(np.asarray, groups.values())), [*taken, table.find(trajectory)]
        runs, unlabelled = runs or [np.arange(0)], labels[trajectory].isna().to_numpy()
    timeline = Timeline(table, runs)
    if inputs is None:
        inputs = _inputs(timeline, taken + ([table.find(time)] if time else []))
    if both := set(inputs) & set(outputs):
        raise InputError(f"{min(both)!r} is the target: --lags already gives its past")
    clocks = [time] if time else find_clocks(timeline, taken, [*map(table.find, inputs)])
    if clocks and time != ROW:
        runs = in_time_order(timeline, clocks)

    optional = [*outputs, *inputs] if drop_missing else outputs if forecast else ()
    y, u = np.hsplit(table.numbers([*outputs, *inputs], optional=optional), [len(outputs)])
    blank, ahead = np.asarray(np.isnan(y).all(axis=1)), np.zeros(len(y), dtype=bool)
    for run in runs if forecast else ():
        ahead[run] = np.logical_and.accumulate(blank[run][::-1])[::-1] & ~blank[run].all()
    dropped = np.isnan(u).any(axis=1) | (np.isnan(y).any(axis=1) & ~ahead)
    if dropped.any() and not drop_missing:
        table.numbers(outputs)  # names the cell
    note_dropped(dropped)
    # A row without a label may belong to any run that passes it.
    passed = np.cumsum(unlabelled)
    breaks = [dropped[run] | (np.diff(passed[run], prepend=passed[run[:1]]) != 0) for run in runs]
    parts = [
        p for run, own in zip(runs, breaks, strict=True) for p in np.split(run, np.flatnonzero(own))
    ]
    runs = [kept for part in parts if len(kept := part[~dropped[part]])] or [parts[0][:0]]
    measured = [y[run[~ahead[run]]] for run in runs]
    return Series(measured, [u[run] for run in runs], runs, list(inputs))


def _inputs(timeline: Timeline, taken: list[str]) -> list[str]:
    table = timeline.table
    inputs, ramps, others = [], [], []
    for name in usable_inputs(table, taken):
        if table.column(name).dtype.kind == "f" and not is_clock(timeline, name):
            inputs.append(name)
        elif table.column(name).dtype.kind == "f" and not is_surely_no_input(table, name):
            ramps.append(name)
        else:
            others.append(name)
    if ramps:
        with_it, without = (shlex.quote(",".join(n) or "none") for n in (inputs + ramps, inputs))
        raise InputError(
            f"{table.source}: {ramps[0]!r} changes in even steps, as both a clock and a ramp do: "
            f"give --features {with_it} if it is an input, or --features {without} if it is not"
        )
    for name in others:
        _log.info(f"{name!r} is a clock or text, so not an input. --features chooses them.")
    return inputs
