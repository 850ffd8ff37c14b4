"""What a user can say about a table, where the file itself leaves doubt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.tables.dates import DATE_ORDERS
from pwaopt.numerics.arrays import Bools

DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}

Listed = str | float | Sequence[str | float]


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`. It describes them."""

    sheet: str | None = None
    header: int | None = None
    names: Listed | None = None
    skip_rows: Listed | None = None
    missing: Listed | None = None
    keep: Listed | None = None
    flags: Listed | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(self.decimal, "decimal mark", DECIMALS)
        if self.date_order is not None:
            check_choice(self.date_order, "date order", DATE_ORDERS)
        if self.header is not None and not (isinstance(self.header, int) and self.header >= 0):
            raise InputError(f"--header must be a row's number or 0, not {self.header!r}")
        if len(numbers_in(self.keep)) < len(entries(self.keep)):
            raise InputError(f"--keep must be numbers, not {self.keep!r}")
        if self.skips(pd.Index([self.header or 0]))[0]:
            raise InputError(f"row {self.header} is in both --header and --skip-rows")

    def skips(self, rows: pd.Index) -> Bools:
        """Which of the row numbers are to be left out."""
        skipped = np.zeros(len(rows), dtype=bool)
        for entry in entries(self.skip_rows):
            if span := re.fullmatch(r"([1-9]\d*)(?:-(\d*))?", entry):
                first = float(span[1])
                last = first if span[2] is None else float(span[2] or "inf")
            if not span or last < first:
                raise InputError(f"--skip-rows must be like 3 or 1-4,90-, not {entry!r}")
            skipped |= (rows >= first) & (rows <= last)
        return skipped


def or_skipping(rows: Sequence[int]) -> str:
    """The end of a message, which offers to leave out the rows at fault if they are few."""
    return f", or give --skip-rows {','.join(map(str, rows))}" if len(rows) <= 20 else ""


def entries(listed: Listed | None) -> list[str]:
    if listed is None:
        return []
    parts = listed.split(",") if isinstance(listed, str) else np.ravel(np.array(listed, object))
    return [text for part in parts if (text := str(part).strip())]


def numbers_in(listed: Listed | None) -> list[float]:
    """The entries that are numbers."""
    return [float(e) for e in entries(listed) if re.fullmatch(r"(?i)[-+]?\d*\.?\d+(e[-+]?\d+)?", e)]
