"""The inputs and targets that a command line picks from a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pwaopt.cli.options import names
from pwaopt.cli.output import note
from pwaopt.core.errors import InputError
from pwaopt.estimators.identification.lags import Lags
from pwaopt.files.tables import ROW, Table
from pwaopt.files.tables.headers import key
from pwaopt.files.tables.inputs import usable_inputs
from pwaopt.files.tables.series import Series, read_series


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
    return None if found is None else table.find_all(found)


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
        features = usable_inputs(table, others, labels or [])
        if not (features or regress) and split is None:
            note("The table has no inputs, so the regions use the row number.")
            split = [ROW]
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


def lags_of(lags: str | None, input_lags: str | None) -> Lags | None:
    """From the text of --lags and --input-lags."""
    if lags is None and input_lags is None:
        return None
    own = _lag_list(lags or "0", "--lags")
    if input_lags is None:
        return Lags.of(own)
    return Lags.of(own, _lag_list(input_lags, "--input-lags") or [0])


def lagged_dataset(
    table: Table,
    targets: list[str],
    lags: Lags,
    chosen: dict[str, str | None],
    weights: str | None,
    **reading: Any,
) -> tuple[Dataset, Series, Lags]:
    """The rows of lags. A column that --split-on names without a lag is taken at the present.

    `reading` has the options of `read_series`.
    """
    inputs, unused = listed(table, chosen["features"]), [weights] if weights else []
    series = read_series(table, targets, inputs, unused=unused, **reading)
    inputs = series.input_names
    lags = lags if inputs else Lags.of(lags.outputs, [])
    terms = lags.names(targets, inputs)
    split, regress = (spelt(chosen[name], terms) for name in ("split_on", "regress_on"))
    known = {key(name) for name in (*table.names, ROW) if name not in targets}
    present = {n: table.find(n) for n in split or () if n not in terms and key(n) in known}
    if split and present:
        inputs = list(dict.fromkeys([*inputs, *present.values()]))
        series = series.with_inputs(table, inputs)
        lags, regress = (
            Lags.of(lags.outputs, [0, *lags.inputs]),
            terms if regress is None else regress,
        )
        split = [f"{present[name]}_lag0" if name in present else name for name in split]
    rows, y = lags.table(series.outputs, series.inputs)
    X = pd.DataFrame(rows, columns=lags.names(targets, inputs))
    for term in lags.names([], [name for name in inputs if table.column(name).dtype.kind == "M"]):
        X[term] = pd.to_datetime(X[term], unit="s")
    options: dict[str, Any] = {"split_on": split, "regress_on": regress}
    if weights:
        options["sample_weight"] = table.numbers([weights])[series.predicted(lags), 0]
    return Dataset(X, pd.DataFrame(y, columns=targets).squeeze(axis=1), options), series, lags


def spelt(text: str | None, columns: Sequence[str]) -> list[str] | None:
    """The names in "a,b" as `columns` spell them; an unknown one is left for `fit` to refuse."""
    if (found := [text] if text and text in columns else names(text)) is None:
        return None
    spellings = {key(column): column for column in reversed(columns)}
    return [name if name in columns else spellings.get(key(name), name) for name in found]


def _lag_list(text: str, option: str) -> int | list[int]:
    """ "2" is lags 1 and 2; "1,12" is those two, and "12," that one."""
    try:
        return [int(lag) for lag in names(text) or []] if "," in text else int(text)
    except ValueError:
        raise InputError(f"{option} must be a count or a list such as 1,12, not {text!r}") from None


def _check_numeric(table: Table, frame: pd.DataFrame) -> None:
    for name, values in frame.items():
        if values.dtype.kind != "f" and len(values):
            sample = str(values.iloc[0])
            raise InputError(f"{table.source}: column {name!r} must hold numbers, not {sample!r}")
