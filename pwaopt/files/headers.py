"""Finding the table in a grid: its header, and the rows that hold data."""

import logging
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pwaopt.core.errors import InputError
from pwaopt.files.dates import are_dates
from pwaopt.files.patterns import DATE_LIKE, MISSING, matching

MAX_PREAMBLE = 100

_VALUE = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?[.,]?\d[-+\d.,:eE'’\s]*\)?%?")
_SPOILT_VALUE = re.compile(r"(?i)[-+]?inf|\d+(\.\d+)?\s|.*\s\d")
REMARK = "#( .*)?|```.*"
TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average):?")
_log = logging.getLogger("pwaopt")


def key(name: str) -> str:
    """What is left of a name without its letter case, spaces and underscores."""
    return re.sub(r"^#|[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def header_row(grid: pd.DataFrame, wanted: Sequence[str]) -> int | None:
    """The position of the first row that holds all the `wanted` names."""
    keys = {key(name) for name in wanted}
    for position, row in enumerate(grid.head(MAX_PREAMBLE).to_numpy() if keys else ()):
        cells = [cell for cell in row if cell]
        # A title, or a line like "Target,flow", can hold a name too.
        if keys <= set(map(key, cells)) and _reaches_data(grid, position):
            return position
    return None


def body(grid: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """The data rows, under the names in the header."""
    if grid.empty:
        raise InputError("it is empty")
    header = header_row(grid, wanted)
    if header is None:
        header = _likely_header(grid)
    if header < 0:
        names = [f"x{column + 1}" for column in range(grid.shape[1])]
        _log.info(f"The table has no header, so its columns are {', '.join(names)}.")
    else:
        names = [" ".join(name.removeprefix("# ").split()) for name in grid.iloc[header]]
    rows = grid.iloc[header + 1 :]
    if len(empty := np.flatnonzero(np.diff(rows.index) > 1)):
        _log.info(f"Empty rows, such as row {rows.index[empty[0]] + 1}, are skipped.")
    skipped = matching(rows.iloc[:, 0], REMARK)
    if header >= 0:  # files that were joined repeat their header
        skipped |= (rows == grid.iloc[header]).all(axis=1)
    rows = _without_margins(rows[~skipped])
    if not names[0] and len(rows):
        names[0] = _index_name(rows.iloc[:, 0], names)
    named = [column for column, name in enumerate(names) if name]
    beyond = (rows.iloc[:, named[-1] + 1 :] != "").any(axis=1)
    if beyond.any():
        raise InputError(f"row {beyond.idxmax()} has more cells than the header has names")
    return rows.iloc[:, named].set_axis([names[column] for column in named], axis=1)


def _index_name(cells: pd.Series, names: list[str]) -> str:
    """A saved index has no name. It is data if it holds dates."""
    if are_dates(cells) and "date" not in map(key, names):
        return "date"
    if cells.iloc[0] not in ("0", "1"):
        _log.info("The first column has no name, and is left out.")
    return ""


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell) or re.fullmatch(DATE_LIKE, cell))


def _value_columns(rows: pd.DataFrame) -> list[int]:
    """The columns that mostly hold numbers or dates."""
    sample = rows.iloc[:: len(rows) // 50 + 1].to_numpy().T
    return [j for j, cells in enumerate(sample) if 2 * sum(map(_is_value, cells)) > len(cells)]


def _first_data(grid: pd.DataFrame) -> int:
    """The position of the first row with values where the table has them; else 1."""
    columns = _value_columns(grid.iloc[min(len(grid) // 2, MAX_PREAMBLE) :])
    for position, row in enumerate(grid.head(MAX_PREAMBLE).to_numpy()):
        values = [cell for cell in row[columns] if not re.fullmatch(MISSING, cell)]
        if values and all(map(_is_value, values)) and 2 * sum(map(bool, row)) > len(row):
            return position
    return 1


def _reaches_data(grid: pd.DataFrame, position: int) -> bool:
    """Whether the row is as wide as the names of a table: no later text row is wider."""
    widths = (grid.iloc[position : max(_first_data(grid), position + 1)] != "").sum(axis=1)
    return bool(widths.iloc[0] == widths.max())


def _likely_header(grid: pd.DataFrame) -> int:
    """The fullest row of names above the data, the lowest of equals; -1 if there is none."""
    above = grid.head(_first_data(grid)).to_numpy()
    counts = [
        len({cell for cell in row if re.match(r"[^-(\[]", cell) and not _is_value(cell)})
        for row in above
    ]
    return max(reversed(range(len(counts))), key=counts.__getitem__, default=-1)


def _without_margins(rows: pd.DataFrame) -> pd.DataFrame:
    """Without a row of units at the top, and totals and notes at the bottom."""
    if len(rows) < 3 or not (columns := _value_columns(rows)):
        return rows
    top = rows.iloc[0, columns].tolist()
    spoilt = any(_is_value(cell) or _SPOILT_VALUE.match(cell) for cell in top)
    if not spoilt and not all(re.fullmatch(MISSING, cell) for cell in top):
        _log.info(f"Row {rows.index[0]} is taken for units, and left out.")
        rows = rows.iloc[1:]
    while len(rows) > 2:
        label, *others = rows.iloc[-1]
        is_total = TOTAL.fullmatch(label) and (rows.iloc[:, 0] == label).sum() == 1
        is_note = 0 in columns and others and not any(others) and not _is_value(label)
        if not (is_total or is_note):
            break
        _log.info(f"Row {rows.index[-1]} ({label[:30]!r}) is not data, and is left out.")
        rows = rows.iloc[:-1]
    return rows
