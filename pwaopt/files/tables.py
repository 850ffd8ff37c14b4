"""The one table reader: delimited text, workbooks and Parquet, as people save them."""

import io
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import pandas as pd
import pyarrow as pa

from pwaopt.core.arrays import Floats, as_floats, check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location
from pwaopt.files.cells import DATE_ORDERS, Converter, categories, check_complete
from pwaopt.files.grids import TEXT, sheet_grids, text_grid
from pwaopt.files.headers import body, header_row, key
from pwaopt.files.text import naming, read_bytes, read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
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

        Those in `labels` are categories whatever they hold.
        """
        columns = {name: self.column(name, label=name in labels) for name in names}
        with naming(self.source):
            for name, values in columns.items():
                check_complete(values, self._cells(name), missing_ok=drop_missing)
        frame = pd.DataFrame(columns, index=self.cells.index)
        if drop_missing and (dropped := int(frame.isna().any(axis=1).sum())):
            _log.info(f"Left out {dropped} of {len(frame)} rows for their missing values.")
            return frame.dropna()
        return frame

    def numbers(self, names: Sequence[str]) -> Floats:
        """The columns as a finite (rows, columns) array; dates become seconds since 1970."""
        frame = self.frame(names)
        for name in frame:
            if isinstance(frame[name].dtype, pd.CategoricalDtype):
                sample = frame[name].iloc[0]
                raise InputError(f"{self.source}: column {name!r} holds text, such as {sample!r}")
            frame[name] = as_floats(frame[name], str(name))
        return frame[list(names)].to_numpy(dtype=float).copy()

    def column(self, name: str, *, label: bool = False) -> pd.Series:
        """One column, with its missing values."""
        cells = self._cells(name)
        with naming(self.source):
            if isinstance(cells.dtype, pd.DatetimeTZDtype):
                return pd.Series(cells.dt.tz_convert(None))
            if label or isinstance(cells.dtype, pd.CategoricalDtype):
                return categories(cells.astype(TEXT).fillna(""))
            if cells.dtype.kind in "biuf":
                return cells.astype(float)
            if cells.dtype.kind == "M":
                return cells
            return self.converter.convert(cells.astype(TEXT).fillna(""))

    def _cells(self, name: str) -> pd.Series:
        if (label := self.find(name)) in self.names:
            return self.cells[label]
        return pd.Series(range(1, len(self.cells) + 1), self.cells.index, name=ROW)


def read_table(
    path: Location,
    wanted: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table; "-" is standard input. The `wanted` names help to find its sheet and header."""
    if decimal is not None:
        check_choice(decimal, "decimal mark", DECIMALS)
    if date_order is not None:
        check_choice(date_order, "date order", DATE_ORDERS)
    wanted = [name for name in wanted if name != ROW]
    suffix, separator = Path(path).suffix.lower(), ""
    binary = suffix in (*WORKBOOKS, ".parquet", ".pq")
    content = read_bytes(path) if binary else read_text(path, encoding)
    with naming(path):
        if isinstance(content, str):
            grid, separator = text_grid(content)
            cells = body(grid, wanted)
        elif suffix in WORKBOOKS:
            cells = body(_sheet(content, sheet, wanted), wanted)
        else:
            cells = _parquet(content)
        if cells.empty:
            raise InputError("too few rows: at least 1 needed, 0 present")
    sample = cells.iloc[:: len(cells) // 300 + 1].to_numpy().ravel().tolist() if separator else []
    mark = DECIMALS.get(decimal or "")
    converter = Converter(pd.Series(sample, dtype=TEXT), mark, date_order, separator != ";")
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


def _parquet(content: bytes) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it is not a readable Parquet file: {error}") from None
    frame = frame.reset_index(drop=not all(frame.index.names))
    frame.index += 1
    return frame.rename(columns=lambda name: str(name).strip())
