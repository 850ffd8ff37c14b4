"""A delimited file or a workbook as grids of text cells, indexed by row number from 1."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.tables.reading import Reading

TEXT = pd.StringDtype("pyarrow")
SEPARATORS = "\t;,|"
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 100_000
_NUMBER = re.compile(r"(?<!\S)[-+]?[.,]?\d\S*")


def text_grid(text: str, reading: Reading) -> tuple[pd.DataFrame, str]:
    """The cells, and the separator between them."""
    if "\0" in text[:100]:
        raise InputError(
            "it is not a table of text: other formats need their suffix, and UTF-32 needs "
            "--encoding utf-32"
        )
    separator, width = _layout(text, reading)
    if separator == " ":
        text = re.sub(r"(?m)^ +| +(?=\r?$)|(?<= ) +", "", text)
    uneven: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number] = next(_records(row.text, separator), [])
        return "skip"

    labels = [str(column) for column in range(width)]
    content = f"{text}\n\n".encode()
    even = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(column_names=labels, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
    )
    grid: pd.DataFrame = even.to_pandas(types_mapper=lambda _: TEXT)
    grid.columns = pd.RangeIndex(width)
    grid.index = pd.RangeIndex(1, len(grid) + len(uneven) + 1).difference(list(uneven))
    if uneven:
        widest = max(map(len, uneven.values()))
        padded = [cells + [""] * (widest - len(cells)) for cells in uneven.values()]
        rest = pd.DataFrame(padded, index=list(uneven), dtype=TEXT)
        grid = pd.concat([grid, rest]).sort_index().fillna("")
    # The empty line added above is the last row, unless an open quote swallowed it.
    if "".join(grid.iloc[-1]):
        raise InputError(f"row {grid.index[-1]} opens a quote that is never closed")
    return _trimmed(grid, quoted=' "' in text), separator


def sheet_grids(content: bytes, sheet: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """The name and cells of each sheet, or of the one named."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None:
            check_choice(sheet, "sheet", book.sheet_names)
        for name in book.sheet_names if sheet is None else [sheet]:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            cells = [[_spelt(cell) for cell in row] for row in rows]
            yield name, _trimmed(pd.DataFrame(cells, index=range(1, len(rows) + 1), dtype=TEXT))
    except CalamineError as error:
        raise InputError(f"it is not a readable workbook: {error}") from None


def _spelt(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _records(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text[:SAMPLE_CHARACTERS], newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _layout(text: str, reading: Reading) -> tuple[str, int]:
    """The separator that cuts most lines into equally many cells, and that count."""
    lines = io.StringIO(text[:SAMPLE_CHARACTERS], newline=None).readlines()
    rows = pd.RangeIndex(1, len(lines) + 1)
    kept = compress(lines, ~reading.skips(rows) & (rows >= (reading.header or 0)))
    sample = [line.strip(" \n") for line in kept if line.strip() and not line.startswith("#")]
    del sample[SAMPLE_ROWS:]

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(record) for record in _records("\n".join(sample), separator))
        return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 1))

    scores = {separator: agreement(separator) for separator in SEPARATORS + " "}
    most = max(scores[separator][0] for separator in SEPARATORS)
    # Decimal commas can cut as evenly as the true separator does, so commas come late.
    best = next(separator for separator in SEPARATORS if scores[separator][0] >= 0.7 * most)
    if 2 * most < len(sample):
        # Titles above and remarks beside the numbers make the widths uneven.
        later = [len(_NUMBER.findall(line)) > 1 for line in sample[len(sample) // 2 :]]
        is_spaced = scores[" "][0] > max(most, 0.8 * len(sample)) or np.mean(later) > 0.8
        best = " " if is_spaced else best
    if best == "," and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in sample[1:]):
        # One column of decimal commas, under a header of one name.
        best = ";" if len(sample) > 1 and "," not in sample[0] else best
    return best, scores[best][1]


def _trimmed(grid: pd.DataFrame, *, quoted: bool = False) -> pd.DataFrame:
    """Without stray spaces, empty rows and empty columns."""
    for column in grid:
        cells = grid[column].str.strip()
        grid[column] = cells.str.replace(r'^"(.*)"$', r"\1", regex=True) if quoted else cells
    filled = (grid != "").to_numpy(dtype=bool)
    return grid.iloc[np.flatnonzero(filled.any(axis=1)), np.flatnonzero(filled.any(axis=0))]
