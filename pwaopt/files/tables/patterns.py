"""What the text of a cell can look like, and the error that names a cell."""

from typing import NoReturn

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from pwaopt.core.errors import InputError

# Among categories only these are missing: None can be a treatment, and - a sign.
MISSING_LABEL = r"(?i:|n/a|n\.a\.|nan|null|#[a-z/0]+[!?]?)|NA"
MISSING = rf"{MISSING_LABEL}|(?i:na|nat|none)|[-–—?*:./#_]+"
NUMBER_LIKE = r"(?i)[-+−(]?[$€£¥]? ?[-+−]?([.,]?\d.*|inf|infinity)"
DURATION = r"(-?\d+ days? \+?|-)?\d+:\d\d:\d\d([.,]\d+)?|\d\d?:\d\d"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
DATE_LIKE = (
    r"(?i)\d{4}[-/]\d\d?\b.*|\d\d?([-/]\d\d?[-/]|\.\d\d?\.)(\d\d|\d{4})\b.*|\d{4}\.\d\d?\.\d\d?"
    r"|\d{4}[- :]?q[1-4]|q[1-4][- /]?\d{4}|\d{4} ?m\d\d?|\d\d?[-/]\d{4}"
    rf"|(\d\d?[- ])?({MONTHS})[a-z]*\W+\d.*|\d\d?({MONTHS})\d{{4}}"
)


def matching(cells: pd.Series, pattern: str) -> pd.Series:
    found = compute.match_substring_regex(pa.array(cells), f"^(?:{pattern})$")
    return pd.Series(found.to_numpy(zero_copy_only=False), cells.index, dtype=bool)


def refuse(cells: pd.Series, bad: pd.Series, complaint: str) -> NoReturn:
    row, cell = bad.idxmax(), str(cells[bad].iloc[0])
    shown = repr(cell[:40]) if cell else "an empty cell"
    raise InputError(f"row {row}, column {cells.name!r}: {shown} {complaint}")
