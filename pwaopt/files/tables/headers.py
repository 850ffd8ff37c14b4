"""Finding the table in a grid: its header, and the rows that hold data."""

import logging
import re
import unicodedata
from collections.abc import Collection, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from pwaopt.core.errors import InputError
from pwaopt.files.tables.dates import are_dates
from pwaopt.files.tables.patterns import DATE_LIKE, DURATION, MISSING, NUMBER_LIKE, matching
from pwaopt.files.tables.reading import Reading, entries, or_skipping
from pwaopt.files.tables.spaced import Spacing

MAX_PREAMBLE, MAX_UNIT_ROWS = 100, 3

_VALUE = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?[.,]?\d[-+\d.,:eE'’\s]*\)?%?")
_SPOILT_VALUE = re.compile(r"(?i)[-+]?(inf|\d+[\s*]|\d+[.,]\d)|[<>]\d|.*\s\d")
REMARK = "#( .*)?|```.*"
TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average):?")
_log = logging.getLogger("pwaopt")


def key(name: str) -> str:
    """What is left of a name without its letter case, spaces and underscores."""
    return re.sub(r"^#|[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def header_rows(grid: pd.DataFrame, wanted: Sequence[str]) -> list[int]:
    """The positions of the rows that hold all the `wanted` names. Comments come second."""
    if not (keys := {key(name) for name in wanted}):
        return []
    start, found = _first_data(grid), list[int]()
    for position, row in enumerate(grid.head(start + MAX_PREAMBLE).to_numpy()):
        if found and position >= start:
            break
        # A name with commas reaches us in parts.
        names = {key(part) for cell in row if cell for part in (cell, *cell.split(","))}
        # A title, or a line like "Target,flow", can hold a name too.
        if keys <= names and _reaches_data(grid, position, start):
            found.append(position)
    return [p for p in found if not grid.iloc[:, 0].iloc[p].startswith("#")] or found


def body(
    grid: pd.DataFrame, wanted: Sequence[str], reading: Reading, lines: list[str] | None = None
) -> pd.DataFrame:
    """The data rows, under the names in the header. Only a table cut at spaces has `lines`.

    `attrs["header"]` is the header's row, if another one might have been meant.
    """
    grid = grid[~reading.skips(grid.index)]
    if reading.header:
        if reading.header not in grid.index:
            raise InputError(f"--header is {reading.header}, but that row is empty")
        grid = grid.loc[reading.header :]
    if grid.empty:
        raise InputError("it is empty")
    grid = grid.loc[:, (grid != "").any()]
    start = _first_data(grid)
    data = grid.iloc[max(start, 1) if reading.header else start :]
    data = data[~matching(data.iloc[:, 0], REMARK)]
    columns = _value_columns(data)
    spacing = Spacing(lines, data, columns[-1] + 1) if lines and columns else None
    header = _header(grid, wanted, reading, spacing)
    rows = grid.iloc[header + 1 :] if header is not None else _below_titles(grid, reading)
    gaps = rows.index[:-1][np.diff(rows.index) > 1] + 1
    if len(empty := gaps[~reading.skips(gaps)]):
        _log.info(f"Empty rows, such as row {empty[0]}, are skipped.")
    skipped = matching(rows.iloc[:, 0], REMARK)
    if header is not None:  # files that were joined repeat their header
        skipped |= (rows == grid.iloc[header]).all(axis=1)
    rows = _without_margins(rows[~skipped], entries(reading.flags))
    if spacing:
        spacing.check_rows(rows)
    if names := entries(reading.names):
        filled = rows.loc[:, (rows != "").any()]
        rows = filled if filled.shape[1] == len(names) else rows
        check_names(names, spacing.width if spacing else filled.shape[1], rows.shape[1])
    elif header is None:
        rows = rows.loc[:, (rows != "").any()]
        names = [f"x{column + 1}" for column in range(rows.shape[1])]
        _log.info(f"The table has no header, so its columns are {', '.join(names)}.")
    else:
        words = spacing.names(grid.iloc[header]) if spacing else grid.iloc[header]
        names = [" ".join(name.removeprefix("# ").split()) for name in words]
    cells = _named(rows, names, has_remarks=spacing is not None)
    cells.attrs["header"] = grid.index[header] if header is not None and start > 1 else None
    return cells


def check_names(names: Sequence[str], least: int, most: int) -> None:
    if not least <= len(names) <= most:
        raise InputError(f"--names has {len(names)} names, but the table has {least} columns")


def _header(
    grid: pd.DataFrame, wanted: Sequence[str], reading: Reading, spacing: Spacing | None
) -> int | None:
    """The position of the header, if there is one. One that is in doubt is an error."""
    if reading.header == 0 or reading.names:
        return 0 if reading.header else None
    found = [0] if reading.header else header_rows(grid, wanted)
    keys = set(map(key, wanted))
    places = {tuple(key(c) * (key(c) in keys) for c in grid.iloc[position]) for position in found}
    if len(places) > 1:
        first, *_, last = grid.index[found]
        raise InputError(f"rows {first} and {last} could both be the header: give --header ROW")
    header = found[0] if found else _likely_header(grid, keys)
    if header is None or not spacing:
        return header
    start = max(int(grid.index.searchsorted(spacing.data.index[0])), header + 1)
    above = grid.iloc[header:start]
    if spacing.fits(grid.iloc[header]) if reading.header else spacing.is_header(above):
        return header
    is_commented = all(cell.startswith("#") for cell in grid.iloc[:start, 0])
    if is_commented and not reading.header and all(re.fullmatch(r"x\d+", name) for name in keys):
        return None
    row = grid.index[header]
    remedy = f", or give --header {row} if it does" if spacing.fits(grid.iloc[header]) else ""
    raise InputError(
        f"the header is unclear, as row {row} may not have one word over each column: "
        f"name the {spacing.width} columns with --names A,B,...{remedy}"
    )


def _below_titles(grid: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """The rows of a table whose header is absent or replaced. A spoilt first row is data."""
    if reading.header == 0:
        return grid
    start = _first_data(grid)
    columns = _value_columns(grid.iloc[start:])
    while start and _has_values(grid.iloc[start - 1], columns):
        start -= 1
    if start:
        _log.info(f"The data start at row {grid.index[min(start, len(grid) - 1)]}.")
    return grid.iloc[start:]


def _has_values(row: pd.Series, columns: list[int]) -> bool:
    count = sum(bool(re.fullmatch(NUMBER_LIKE, cell)) for cell in row.iloc[columns])
    return 2 * count >= max(len(columns), 1) and not row.iloc[0].startswith("#")


def _named(rows: pd.DataFrame, names: list[str], *, has_remarks: bool) -> pd.DataFrame:
    """The columns that have a name. If it `has_remarks`, a row of numbers can end in words."""
    if names and not names[0] and len(rows):
        names[0] = _index_name(rows.iloc[:, 0], names)
    if not (named := [column for column, name in enumerate(names) if name]):
        raise InputError("too few rows: at least 1 needed, 0 present")
    extra = rows.iloc[:, named[-1] + 1 :]
    if (beyond := (extra != "").any(axis=1)).any():
        row = beyond.idxmax()
        is_worded = not any(map(_is_value, extra[beyond].to_numpy().ravel()))
        if not (has_remarks and is_worded and named[-1] in _value_columns(rows[beyond])):
            raise InputError(
                f"row {row} has more cells than the header has names: name all the columns with "
                f"--names A,B,...{or_skipping(rows.index[beyond].tolist())}"
            )
        _log.info(f"Words after the last column, as in row {row}, are left out.")
    return rows.iloc[:, named].set_axis([names[column] for column in named], axis=1)


def _index_name(cells: pd.Series, names: list[str]) -> str:
    """A saved index has no name. It is data if it holds dates."""
    if are_dates(cells) and "date" not in map(key, names):
        return "date"
    if cells.iloc[0] not in ("0", "1"):
        _log.info("The first column has no name, and is left out.")
    return ""


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell) or re.fullmatch(f"{DATE_LIKE}|{DURATION}", cell))


def _value_columns(rows: pd.DataFrame) -> list[int]:
    """The columns that mostly hold numbers or dates."""
    sample = rows.iloc[:: len(rows) // 50 + 1].to_numpy().T
    return [j for j, cells in enumerate(sample) if 2 * sum(map(_is_value, cells)) > len(cells)]


def _first_data(grid: pd.DataFrame) -> int:
    """The position of the first row with values where the table has them; else 1."""
    is_comment = matching(grid.iloc[:, 0], REMARK).to_numpy()
    plain = grid[~is_comment]
    later = plain.iloc[min(len(plain) // 2, MAX_PREAMBLE) :]
    columns, usual = _value_columns(later), (later.head(MAX_PREAMBLE) != "").sum(axis=1).median()
    for position, row in zip(
        np.flatnonzero(~is_comment), plain.head(MAX_PREAMBLE).to_numpy(), strict=False
    ):
        values = [cell for cell in row[columns] if not re.fullmatch(MISSING, cell)]
        if values and all(map(_is_value, values)) and 2 * sum(map(bool, row)) > usual:
            return int(position)
    return 1


def _reaches_data(grid: pd.DataFrame, position: int, start: int) -> bool:
    """Whether the row is as wide as the names of a table: no later text row is wider."""
    rows = grid.iloc[position : max(start, position + 1)]
    widths = (rows != "").sum(axis=1)
    return not (widths[~matching(rows.iloc[:, 0], REMARK)] > widths.iloc[0]).any()


def _likely_header(grid: pd.DataFrame, keys: Collection[str]) -> int | None:
    """The fullest row of names over the data's columns.

    Of equals it is the one that comes close to most of the wanted `keys`, and then the lowest.
    """
    start = _first_data(grid)
    if grid.iloc[0, 0] == "TOA5" and start > 1:
        return 1  # Campbell's loggers write the station, the names, and then rows of units
    used = (grid.iloc[start:] != "").any().to_numpy() | (start >= len(grid))
    rows = [
        {cell for cell in row[used] if re.match(r"[^-(\[]", cell) and not _is_value(cell)}
        for row in grid.head(start).to_numpy()
    ]

    def merit(position: int) -> tuple[int, int, int]:
        names = list(map(key, rows[position]))
        return len(names), sum(bool(get_close_matches(k, names, 1)) for k in keys), position

    return max(range(len(rows)), key=merit, default=None)


def _without_margins(rows: pd.DataFrame, flags: list[str]) -> pd.DataFrame:
    """Without rows of units at the top, and totals and notes at the bottom."""
    if len(rows) < 3 or not (columns := _value_columns(rows)):
        return rows
    for _ in range(min(MAX_UNIT_ROWS, len(rows) - 2)):
        top = [cell.strip("".join(flags)) for cell in rows.iloc[0, columns]]
        spoilt = any(_is_value(cell) or _SPOILT_VALUE.match(cell) for cell in top)
        is_rule = all(re.fullmatch("[-=_]{4,}", cell) for cell in top)
        if spoilt or (all(re.fullmatch(MISSING, cell) for cell in top) and not is_rule):
            break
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
