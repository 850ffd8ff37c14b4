"""The inputs and targets that a command line picks from a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pwaopt.cli.options import names
from pwaopt.cli.output import note
from pwaopt.core.arrays import Floats, Ints
from pwaopt.core.errors import InputError
from pwaopt.estimators.encoding import is_identifier
from pwaopt.estimators.lags import Lags
from pwaopt.files.headers import key
from pwaopt.files.tables import Table


@dataclass(frozen=True)
class Series:
    """Trajectories of outputs and inputs. `places` are their rows' positions in the table."""

    outputs: list[Floats]
    inputs: list[Floats]
    places: list[Ints]

    def predicted(self, lags: Lags) -> Ints:
        return np.concatenate([places[lags.depth :] for places in self.places])


@dataclass(frozen=True)
class Dataset:
    """`options` name the columns of X, as `fit` takes them."""

    X: pd.DataFrame
    y: Any
    options: dict[str, Any]


def listed(table: Table, text: str | None) -> list[str] | None:
    """The table's spelling of the names in "a,b", or of one name that has a comma."""
    if text in table.names:
        return [text]
    found = names(text)
    return None if found is None else list(dict.fromkeys(map(table.find, found)))


def plain_dataset(
    table: Table,
    targets: list[str],
    chosen: dict[str, str | None],
    weights: str | None,
    *,
    drop_missing: bool,
) -> Dataset:
    """`chosen` holds the text of --features, --split-on, --regress-on and --categorical."""
    features, split, regress, labels = (
        listed(table, chosen[name])
        for name in ("features", "split_on", "regress_on", "categorical")
    )
    others = [*targets, *([table.find(weights)] if weights else [])]
    if features is None and (split is None or regress is None):
        features = _usable(table, others, labels or [])
    unstated = split is None
    split, regress = (features if part is None else part for part in (split, regress))
    inputs = list(dict.fromkeys([*(features or []), *(regress or []), *(split or [])]))
    if both := set(inputs) & set(targets):
        raise InputError(f"{min(both)!r} is the target, so it cannot be an input too")
    frame = table.frame([*inputs, *others], drop_missing=drop_missing, labels=labels or [])
    _check_numeric(table, frame[others])
    # Left unstated, regressors are screened for collinearity and split columns can be chosen.
    screened = chosen["regress_on"] is None and regress == inputs
    options = {
        "split_on": None if unstated and split == inputs else split,
        "regress_on": None if screened else regress,
        "sample_weight": frame[others[-1]].to_numpy() if weights else None,
    }
    return Dataset(frame[inputs], frame[targets[0] if len(targets) == 1 else targets], options)


def series_inputs(table: Table, targets: list[str], skipped: Sequence[str | None]) -> list[str]:
    """The inputs of a lagged model: every other column that is not a clock or text."""
    inputs = []
    for name in _usable(table, [*targets, *(table.find(name) for name in skipped if name)], []):
        values = table.column(name).dropna()
        steps = np.diff(values.to_numpy()) if values.dtype.kind in "fM" else np.empty(0)
        rising = steps.astype(float)[steps.astype(float) >= 0]
        even = len(rising) > len(steps) / 2 and np.ptp(rising) < 0.01 * rising.mean()
        if values.dtype.kind == "M" and len(steps) and not len(rising):
            raise InputError(
                f"{table.source}: {name!r} runs backwards; lags need oldest rows first"
            )
        if values.dtype.kind == "f" and not even:
            inputs.append(name)
        else:
            note(f"{name!r} is a clock or text, so it is not an input. --features chooses them.")
    return inputs


def series_of(
    table: Table,
    outputs: Sequence[str],
    inputs: Sequence[str],
    trajectory: str | None,
    *,
    drop_missing: bool,
) -> Series:
    """The rows with one label are a trajectory. A dropped row cuts it in two."""
    if both := set(inputs) & set(outputs):
        raise InputError(f"{min(both)!r} is the target: --lags already gives its past")
    label = [trajectory] if trajectory else []
    frame = table.frame([*outputs, *inputs, *label], drop_missing=drop_missing, labels=label)
    _check_numeric(table, frame[[*outputs, *inputs]])
    places = table.cells.index.get_indexer(frame.index).astype(np.int64)
    runs = [np.arange(len(frame))]
    if trajectory:
        groups = frame.groupby(trajectory, sort=False, observed=True).indices
        runs = [np.asarray(run) for run in groups.values()]
    missing = np.setdiff1d(np.arange(len(table.cells)), places)
    dropped_before = np.searchsorted(missing, places)
    runs = [
        part
        for run in runs
        for part in np.split(run, np.flatnonzero(np.diff(dropped_before[run])) + 1)
    ]
    y, u = (frame[list(group)].to_numpy(dtype=float) for group in (outputs, inputs))
    return Series([y[run] for run in runs], [u[run] for run in runs], [places[run] for run in runs])


def lag_list(text: str, option: str) -> int | list[int]:
    """ "2" is lags 1 and 2; "1,12" is those two, and "12," that one."""
    try:
        return [int(lag) for lag in names(text) or []] if "," in text else int(text)
    except ValueError:
        raise InputError(f"{option} must be a count or a list such as 1,12, not {text!r}") from None


def spelt(name: str, columns: Sequence[str]) -> str:
    """The spelling of `name` among `columns`; an unknown name is left for `fit` to refuse."""
    return name if name in columns else next((c for c in columns if key(c) == key(name)), name)


def _usable(table: Table, others: list[str], labels: list[str]) -> list[str]:
    """The columns that are inputs by default: not the empty ones, nor names and remarks."""
    usable = []
    for name in (name for name in table.names if name not in others):
        values = table.column(name, label=name in labels)
        is_text = isinstance(values.dtype, pd.CategoricalDtype) and name not in labels
        if values.isna().all():
            note(f"Column {name!r} is empty, and is left out.")
        elif is_text and (is_identifier(values) or values.nunique() == 1):
            note(f"Column {name!r} holds names or remarks, and is left out.")
        else:
            usable.append(name)
    return usable


def _check_numeric(table: Table, frame: pd.DataFrame) -> None:
    for name, values in frame.items():
        if values.dtype.kind != "f" and len(values):
            sample = str(values.iloc[0])
            raise InputError(f"{table.source}: column {name!r} must hold numbers, not {sample!r}")
