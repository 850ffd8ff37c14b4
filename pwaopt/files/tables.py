"""The one table reader: delimited text, workbooks, Parquet and Stata, as people save them."""

import io
import logging
import struct
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pwaopt.core.arrays import Bools, Floats, as_floats, check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location
from pwaopt.files.cells import Converter, categories, check_complete
from pwaopt.files.dates import DATE_ORDERS
from pwaopt.files.grids import TEXT, sheet_grids, text_grid
from pwaopt.files.headers import body, header_row, key
from pwaopt.files.text import decoded, naming, read_bytes

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
FRAMES: dict[str, tuple[str, Callable[[io.BytesIO], pd.DataFrame]]] = {
    ".parquet": ("Parquet", pd.read_parquet),
    ".pq": ("Parquet", pd.read_parquet),
    ".dta": ("Stata", pd.read_stata),
}
DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
ROW = "row"

_log = logging.getLogger("pwaopt")


@dataclass(frozen=True)
class Table:
    """A file's cells. A column is converted, and can be at fault, only when it is asked for.

    A table with no column called "row" has one all the same, which counts its rows from 1.
    """

    source: str
    cells: pd.DataFrame
    converter: Converter
    _converted: dict[tuple[str, bool], pd.Series] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        """The table's spelling of `name`, whatever its letter case and spaces."""
        found = [label for label in self.names if label == name.strip()]
        found = found or [label for label in self.names if key(label) == key(name)]
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name!r}")
        if not found and name != ROW:
            listed = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
            close = get_close_matches(name, self.names, 1) if len(self.names) > 20 else []
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed}"
            raise InputError(f"{self.source} has no column {name!r}: {hint}")
        return found[0] if found else ROW

    def frame(
        self, names: Sequence[str], *, drop_missing: bool = False, labels: Collection[str] = ()
    ) -> pd.DataFrame:
        """The columns as numbers, dates or categories, indexed by their row in the file.

        Those in `labels` are categories whatever they hold. `attrs["units"]` names their units.
        """
        columns = {name: self.column(name, label=name in labels) for name in names}
        for name, values in columns.items():
            self._check(name, values, missing_ok=drop_missing)
        frame = pd.DataFrame(columns, index=self.cells.index)
        frame.attrs["units"] = {name: v.attrs.get("unit", "") for name, v in columns.items()}
        if drop_missing:
            note_dropped(frame.isna().any(axis=1).to_numpy())
            return frame.dropna()
        return frame

    def numbers(self, names: Sequence[str], *, optional: Collection[str] = ()) -> Floats:
        """The columns as a (rows, columns) array; dates become seconds since 1970.

        Only the `optional` ones may have missing values, which become NaN.
        """
        numbers = np.full((len(self.cells), len(names)), np.nan)
        for place, name in enumerate(names):
            self._check(name, values := self.column(name), missing_ok=name in optional)
            if isinstance(values.dtype, pd.CategoricalDtype):
                sample = values.dropna().iloc[0]
                raise InputError(f"{self.source}: column {name!r} holds text, such as {sample!r}")
            numbers[values.notna(), place] = as_floats(values.dropna(), name)
        return numbers

    def signals(self, names: Sequence[str]) -> Floats:
        """As `numbers`, but a table of just that many columns may call them anything."""
        is_named = {key(name) for name in names} <= set(map(key, self.names))
        return self.numbers(self.names if len(self.names) == len(names) and not is_named else names)

    def column(self, name: str, *, label: bool = False) -> pd.Series:
        """One column, with its missing values."""
        if (name, label) not in self._converted:
            with naming(self.source):
                self._converted[name, label] = self._convert(self._cells(name), label)
        return self._converted[name, label]

    def _convert(self, cells: pd.Series, label: bool) -> pd.Series:
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            return pd.Series(cells.dt.tz_convert(None))
        if label or isinstance(cells.dtype, pd.CategoricalDtype):
            return categories(cells.astype(TEXT).fillna(""))
        if cells.dtype.kind in "biuf":
            return cells.astype(float)
        if cells.dtype.kind == "M":
            return cells
        return self.converter.convert(cells.astype(TEXT).fillna(""))

    def _check(self, name: str, values: pd.Series, *, missing_ok: bool) -> None:
        with naming(self.source):
            check_complete(values, self._cells(name), missing_ok=missing_ok)

    def _cells(self, name: str) -> pd.Series:
        if (label := self.find(name)) in self.names:
            return self.cells[label]
        return pd.Series(range(1, len(self.cells) + 1), self.cells.index, name=ROW)


def note_dropped(dropped: Bools) -> None:
    if dropped.any():
        _log.info(f"Left out {dropped.sum()} of {len(dropped)} rows for their missing values.")


def read_table(
    path: Location,
    wanted: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    content: bytes | None = None,
) -> Table:
    """Read a table; "-" is standard input. The `wanted` names help to find its sheet and header.

    With `content`, `path` is only its name.
    """
    if decimal is not None:
        check_choice(decimal, "decimal mark", DECIMALS)
    if date_order is not None:
        check_choice(date_order, "date order", DATE_ORDERS)
    wanted = [name for name in wanted if name != ROW]
    suffix, separator = Path(path).suffix.lower(), ""
    content = read_bytes(path) if content is None else content
    with naming(path):
        if suffix in WORKBOOKS:
            cells = body(_sheet(content, sheet, wanted), wanted)
        elif suffix in FRAMES:
            cells = _stored_frame(content, *FRAMES[suffix])
        else:
            grid, separator = text_grid(decoded(content, encoding))
            cells = body(grid, wanted)
        if cells.empty:
            raise InputError("too few rows: at least 1 needed, 0 present")
    sample = cells.iloc[:: len(cells) // 300 + 1].to_numpy().ravel().tolist() if separator else []
    mark = DECIMALS.get(decimal or "")
    converter = Converter(pd.Series(sample, dtype=TEXT), mark, date_order, separator or ",")
    return Table(str(path), cells, converter)


def _sheet(content: bytes, sheet: str | None, wanted: Sequence[str]) -> pd.DataFrame:
    """The one sheet that has the wanted columns or, if none has, the largest."""
    grids = dict(sheet_grids(content, sheet))
    tables = [
        name
        for name, grid in grids.items()
        if (header_row(grid, wanted) is not None if wanted else min(grid.shape) > 1)
    ]
    if len(tables) > 1:
        raise InputError(f"the sheets {', '.join(tables)} could all be meant: give --sheet")
    return grids[tables[0]] if tables else max(grids.values(), key=lambda grid: grid.size)


def _stored_frame(
    content: bytes, kind: str, reader: Callable[[io.BytesIO], pd.DataFrame]
) -> pd.DataFrame:
    try:
        frame = reader(io.BytesIO(content))
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise InputError(f"it is not a readable {kind} file: {error}") from None
    if isinstance(frame.index, pd.DatetimeIndex) and "date" not in frame:
        frame.index.name = frame.index.name or "date"
    frame = frame.reset_index(drop=not all(frame.index.names))
    frame.index += 1
    return frame.rename(columns=lambda name: str(name).strip())
