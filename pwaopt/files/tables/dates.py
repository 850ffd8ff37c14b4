"""Text cells as dates: ISO 8601, day and month in either order, and periods such as quarters."""

import numpy as np
import pandas as pd

from pwaopt.files.tables.patterns import DATE_LIKE, MONTHS, matching, refuse

DATE_ORDERS = {"dmy": "%d/%m/", "mdy": "%m/%d/"}
# A year of two digits lies in the hundred years from this one.
FIRST_SHORT_YEAR = 1950

# Spellings that pandas misreads or does not know, and what they mean.
_RESPELT = {
    r"^q([1-4])[- /]?(\d{4})$": r"\2q\1",
    **{rf"^(\d{{4}})[- :]?q{q}$": rf"\1-{3 * q - 2:02}" for q in range(1, 5)},
    r"^(\d{4}) ?m(\d\d?)$": r"\1-\2",
    r"^(\d\d?)[-/.](\d{4})$": r"\2-\1",
    rf"^(\d\d?)({MONTHS})(\d{{4}})$": r"\1 \2 \3",
}
# dateutil reads UTC+01:00 as POSIX does, an hour behind. Without the zone's name it is ahead.
_NAMED_OFFSET = r"(?i)\s*\(?(?:UTC|GMT|Z) ?([-+]) ?(\d\d?)(?::?(\d\d))?\)?(?: \(.*\))?$"
_SHORT_YEAR = rf"(?i)^(\d\d?[-/.]\d\d?[-/.]|(?:\d\d?[- ])?(?:{MONTHS})[a-z]*[- ])(\d\d)( .*|)$"


def are_dates(cells: pd.Series) -> bool:
    if matching(cells, DATE_LIKE).sum() > len(cells) / 2:
        return True
    # A leading zero tells the month 01.2000 from a number.
    return bool(
        matching(cells, r"(0[1-9]|1[0-2])\.(1[89]|20)\d\d").all() and matching(cells, "0.*").any()
    )


def dates_of(cells: pd.Series, order: str | None) -> pd.Series:
    text = cells.str.replace("−", "-")
    if matching(text, r"(?i).*(UTC|GMT|Z) ?[-+].*").any():
        text = text.str.replace(
            _NAMED_OFFSET, lambda m: f" {m[1]}{m[2]:0>2}:{m[3] or '00'}", regex=True
        )
    if not matching(cells, r"\d{4}-\d\d-.*").all():
        for spelling, meaning in _RESPELT.items():
            text = text.str.replace(f"(?i){spelling}", meaning, regex=True)
        text = _with_centuries(text, cells)
    if matching(text, r"\d\d?[-/.]\d\d?[-/.].*").any():
        text = _year_first(text, cells, order)
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        dated = text.where(matching(text.fillna(""), DATE_LIKE))
        dates = pd.to_datetime(dated, format="mixed", errors="coerce", utc=True)
    if dates.isna().any():
        if (zoned := dates.isna() & matching(cells, r".*:\d\d.* [A-Z]{2,4}T")).any():
            refuse(cells, zoned, "has an ambiguous time zone: write an offset such as +01:00")
        refuse(cells, dates.isna(), "is not a date like the others in its column")
    return pd.Series(dates.dt.tz_localize(None))


def _with_centuries(text: pd.Series, cells: pd.Series) -> pd.Series:
    """Years that would lie closer together in other centuries are ambiguous."""
    if not (is_short := matching(text, _SHORT_YEAR)).any():
        return text
    parts = text[is_short].str.extract(_SHORT_YEAR)
    years = (parts[1].astype(int) - FIRST_SHORT_YEAR) % 100 + FIRST_SHORT_YEAR
    seen = np.unique(years)
    if np.diff(seen).max(initial=0) >= 100 - np.ptp(seen):
        refuse(cells[is_short], years == seen[-1], "is ambiguous: write years with four digits")
    return text.mask(is_short, parts[0] + years.astype(str) + parts[2])


def _year_first(text: pd.Series, cells: pd.Series, order: str | None) -> pd.Series:
    """Dates like 01/02/2024, as ISO 8601. With dots the day comes first."""
    parts = text.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b(.*)")
    days = parts[0] + "/" + parts[1] + "/" + parts[2]
    stated = order or ("dmy" if matching(text, r"\d+\..*").all() else None)
    readings = [
        pd.to_datetime(days, format=DATE_ORDERS[each] + "%Y", errors="coerce")
        for each in ([stated] if stated else DATE_ORDERS)
    ]
    first, *others = sorted(readings, key=lambda dates: dates.isna().sum())
    if others and others[0].notna().all() and (differs := first != others[0]).any():
        refuse(cells, differs, "is ambiguous: give --date-order dmy or --date-order mdy")
    return pd.Series(first.dt.strftime("%Y-%m-%d") + parts[3], dtype=text.dtype)
