"""A column of text cells as numbers, dates or categories. An ambiguous one is an error."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from pwaopt.core.errors import InputError

MISSING = r"(?i)|na|n/a|n\.a\.|nan|nat|null|none|[-–—?.]|#[a-z/0]+[!?]?"
NUMBER_LIKE = r"(?i)[-+−(]?[$€£¥]? ?[-+−]?([.,]?\d.*|inf|infinity)"
DATE_LIKE = (
    r"(?i)\d{4}[-/]\d\d?\b.*|\d\d?([-/]\d\d?[-/]|\.\d\d?\.)(\d\d|\d{4})\b.*|\d{4}\.\d\d?\.\d\d?"
    r"|\d{4}[- ]?q[1-4]|(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d.*"
)
# How a number is written when its decimal mark is a point, or a comma.
STYLES = {
    mark: rf"(?i)[-+]?((([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    r"(e[-+]?\d+)?|inf|infinity)"
    for mark, group in (".,", ",.")
}
DATE_ORDERS = {"dmy": "%d/%m/", "mdy": "%m/%d/"}

_log = logging.getLogger("pwaopt")


def matching(cells: pd.Series, pattern: str) -> pd.Series:
    found = compute.match_substring_regex(pa.array(cells), f"^(?:{pattern})$")
    return pd.Series(found.to_numpy(zero_copy_only=False), cells.index, dtype=bool)


@dataclass(frozen=True)
class Converter:
    """Converts the columns of one table. `sample` is some of its cells, as evidence of style.

    `usual_point` says that 1.234 has a decimal point unless the file shows otherwise.
    """

    sample: pd.Series
    decimal: str | None = None
    date_order: str | None = None
    usual_point: bool = True

    def convert(self, cells: pd.Series) -> pd.Series:
        """Missing cells become NaN or NaT."""
        if self._plain_points:
            try:
                values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
                return pd.Series(values, cells.index)
            except pa.ArrowInvalid:
                pass
        present = cells[~matching(cells, MISSING)]
        if not matching(present, r"[ -~]*").all():
            present = present.str.normalize("NFKC")
        if len(present) and matching(present, "(?i)true|false").all():
            values = (present.str.lower() == "true").astype(float)
        elif matching(present, DATE_LIKE).sum() > len(present) / 2:
            values = self._dates(present)
        elif matching(present, NUMBER_LIKE).sum() >= len(present) / 2:
            values = self._numbers(present)
        else:
            return categories(cells)
        converted: pd.Series = values.reindex(cells.index)
        return converted

    @cached_property
    def _shown_marks(self) -> set[str]:
        return _decisive_marks(self.sample)

    @cached_property
    def _plain_points(self) -> bool:
        marks = self._shown_marks
        return self.decimal == "." or (
            not self.decimal and (marks == {"."} or (self.usual_point and not marks))
        )

    def _numbers(self, cells: pd.Series) -> pd.Series:
        text = _without_unit(cells.str.replace("−", "-"))
        text = text.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
        readable = {mark: matching(text, style) for mark, style in STYLES.items()}
        mark = self.decimal or max(readable, key=lambda mark: readable[mark].sum())
        if not readable[mark].all():
            _refuse(cells, ~readable[mark], "is not a number like the others in its column")
        doubtful = text.str.contains("[.,]").astype(bool)
        if not self.decimal and doubtful.any() and all(fits.all() for fits in readable.values()):
            if len(self._shown_marks) == 1:
                (mark,) = self._shown_marks
            elif not self.usual_point or text.str.contains(",").any():
                _refuse(cells, doubtful, "is ambiguous: give --decimal point or --decimal comma")
        digits = text.str.replace(f"[{',' if mark == '.' else '.'} '’]", "", regex=True)
        return pd.Series(digits.str.replace(",", ".").to_numpy(dtype=float), cells.index)

    def _dates(self, cells: pd.Series) -> pd.Series:
        if matching(cells, r"\d\d?[-/.]\d\d?[-/.].*").any():
            dates = self._ordered_dates(cells)
        else:
            text = cells.str.replace(r"^(\d{4})[- ]?[qQ]", r"\1Q", regex=True)
            dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
            if dates.isna().any():
                dated = text.where(matching(text, DATE_LIKE))
                dates = pd.to_datetime(dated, format="mixed", errors="coerce", utc=True)
        if dates.isna().any():
            _refuse(cells, dates.isna(), "is not a date like the others in its column")
        return pd.Series(dates.dt.tz_localize(None))

    def _ordered_dates(self, cells: pd.Series) -> pd.Series:
        """Dates like 01/02/2024. With dots the day comes first."""
        parts = cells.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b(.*)")
        days = parts[0] + "/" + parts[1] + "/" + parts[2]
        year = "%Y" if len(parts[2].dropna().iloc[0]) == 4 else "%y"
        stated = self.date_order or ("dmy" if matching(cells, r"\d+\..*").all() else None)
        readings = [
            pd.to_datetime(days, format=DATE_ORDERS[order] + year, errors="coerce")
            for order in ([stated] if stated else DATE_ORDERS)
        ]
        first, *others = sorted(readings, key=lambda dates: dates.isna().sum())
        if others and others[0].notna().all() and (differs := first != others[0]).any():
            _refuse(cells, differs, "is ambiguous: give --date-order dmy or --date-order mdy")
        stamps = first.dt.strftime("%Y-%m-%d") + parts[3]
        dates = pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True)
        if dates.isna().any():
            return pd.to_datetime(stamps, format="mixed", errors="coerce", utc=True)
        return dates


def categories(cells: pd.Series) -> pd.Series:
    """Only an empty cell is missing here: NA can be a region, and None a treatment."""
    labels = cells.where(cells != "").str.normalize("NFKC").astype("category")
    levels = labels.cat.categories
    alike = levels[levels.str.casefold().str.rstrip(".").duplicated(keep=False)]
    if len(alike):
        shown = " and ".join(map(repr, alike[:2]))
        _log.info(f"Column {cells.name!r} has {shown}, which count as different categories.")
    return labels


def check_complete(values: pd.Series, cells: pd.Series, *, missing_ok: bool) -> None:
    if values.dtype.kind == "f" and (infinite := pd.Series(np.isinf(values))).any():
        _refuse(cells, infinite, "is infinite")
    if not missing_ok and values.isna().any():
        _refuse(cells, values.isna(), "is a missing value; fill it in, or give --drop-missing")


def _decisive_marks(cells: pd.Series) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    point, comma = (matching(cells, style) for style in STYLES.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _without_unit(cells: pd.Series) -> pd.Series:
    """Strip a currency sign or a unit, if every cell has the same one."""
    for found in re.findall(r"[$€£¥] ?|\s?[^\d\s.,)-][^\d]*\d?$", "".join(cells.iloc[:1])):
        unit = found if found[0] in "$€£¥" else found + "\0"
        ended = cells + "\0"
        is_exponent = re.fullmatch(r"(?i)e[-+]?\d|inf.*", found)
        if not is_exponent and ended.str.contains(unit, regex=False).all():
            cells = ended.str.replace(unit, "").str.rstrip("\0")
    return cells


def _refuse(cells: pd.Series, bad: pd.Series, complaint: str) -> NoReturn:
    row, cell = bad.idxmax(), str(cells[bad].iloc[0])
    shown = repr(cell[:40]) if cell else "an empty cell"
    raise InputError(f"row {row}, column {cells.name!r}: {shown} {complaint}")
