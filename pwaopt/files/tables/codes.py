"""Numbers such as -9999, which loggers and surveys write in place of a missing value."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pwaopt.numerics.arrays import Bools, Floats

_NINES = [float(f"{'9' * whole}.{'9' * places}") for whole in range(2, 11) for places in range(5)]
CODES = frozenset(
    [sign * code for code in (*_NINES, 8888, 7777, 6999, 7999, 32767, 32768) for sign in (-1, 1)]
    + [-9.99, -9.999, 65535]
)
# netCDF, climate models and SCPI instruments fill with numbers of 1e20 and beyond.
FILL = 1e20
# Fewer other values than this show too little of a column's range to doubt a 99.
_FEW = 10


def among(values: Floats, codes: Collection[float]) -> Bools:
    """Which values are one of the codes, also as single precision stores it."""
    with np.errstate(over="ignore"):
        single = np.array([*codes], dtype=np.float32)
    return pd.Index(values).isin(np.append(single, [*codes]).astype(float))


def suspects(values: Floats, kept: Collection[float]) -> list[float]:
    """The values that are likelier to be codes than measurements."""
    is_listed = among(values, CODES) | (abs(values) >= FILL)
    rest = values[~is_listed & ~np.isnan(values)]
    low, high = rest.min(initial=np.inf), rest.max(initial=-np.inf)
    found = np.unique(values[is_listed & ~among(values, kept)]).tolist()
    return [code for code in found if _stands_out(code, low, high, len(rest))]


class Watch:
    """Looks for codes in rows that arrive one at a time.

    If it is `lenient`, it passes as many as a learner that screens outliers can leave out.
    """

    def __init__(self, width: int, kept: Collection[float], *, lenient: bool) -> None:
        self.low, self.high = [np.inf] * width, [-np.inf] * width
        self.count, self.found, self.kept, self.lenient = 0, [0] * width, kept, lenient

    def suspect(self, row: list[float]) -> int | None:
        """The place of a value that is foreign to the rows so far."""
        for j, value in enumerate(row):
            if value not in CODES and abs(value) < FILL:
                self.low[j], self.high[j] = min(self.low[j], value), max(self.high[j], value)
            elif value not in self.kept and _stands_out(
                value, self.low[j], self.high[j], self.count
            ):
                self.found[j] += 1
                if not self.lenient or self.found[j] > max(2, self.count // 200):
                    return j
        self.count += 1
        return None


def _stands_out(code: float, low: float, high: float, count: int) -> bool:
    """Whether a code is foreign to `count` other values, which lie between `low` and `high`."""
    if abs(code) >= FILL:
        return low <= high and max(-low, high) < 1e-9 * FILL
    if count < _FEW and -99.5 < code < 9999:
        return False
    if code < 0:
        return low >= 0 or (code < 1.5 * low and low - code > high - low)
    return low <= high and code > 1.5 * high and code - high > 2 * (high - low)


def complaint(codes: list[float]) -> str:
    listed = ",".join(repr(code).removesuffix(".0") for code in codes)
    return (
        f"looks like a code for a missing value: give --missing={listed} --drop-missing "
        f"to leave such rows out, or --keep={listed} if it was measured"
    )
