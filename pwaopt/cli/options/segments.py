"""What is known about the segments of a fit on one column, and its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pwaopt.cli.options import described, names, spelt
from pwaopt.core.errors import InputError

_ENDS = {"first": 0, "last": -1}


@dataclass
class SegmentOptions:
    """The user's text. `keywords` gives the options of `fit`."""

    flat: Annotated[
        str | None, described("0,-1", "Pieces with slope 0, counted from 0; or first, last.")
    ] = None
    piece_slope: Annotated[
        list[str] | None, described("K=LOW:HIGH", "Bound one piece's slope. Repeatable.")
    ] = None
    knots: Annotated[str | None, described("T,U", "Known knots; any others are free.")] = None
    through: Annotated[
        list[str] | None, described("X,Y", "A point on the fit: each input, then y. Repeatable.")
    ] = None
    log: Annotated[str | None, described("A,B", "Inputs or the target to put on a log axis.")] = (
        None
    )

    def keywords(self, inputs: Sequence[str], targets: Sequence[str]) -> dict[str, Any]:
        """Those that are not given are left out."""
        logs = spelt(self.log, [*inputs, *targets]) or []
        if 0 < len(set(logs) & set(targets)) < len(targets):
            raise InputError("--log must name all of the targets, or none")
        keywords = {
            "flat": [_piece(text) for text in names(self.flat) or ()],
            "piece_slopes": dict(map(_piece_slope, self.piece_slope or ())),
            "knots": _values(self.knots),
            "through": [_values(text) for text in self.through or ()],
            "log": [name for name in logs if name not in targets],
            "log_target": bool(set(logs) & set(targets)),
        }
        return {name: value for name, value in keywords.items() if value}


def _piece(text: str) -> int:
    try:
        return _ENDS[text] if text in _ENDS else int(text)
    except ValueError:
        raise InputError(f"a piece is a number, first or last, not {text!r}") from None


def _piece_slope(text: str) -> tuple[int, tuple[float | None, float | None]]:
    piece, _, ends = text.partition("=")
    try:
        low, high = (float(end) if end.strip() else None for end in ends.split(":"))
    except ValueError:
        raise InputError(f"--piece-slope must be like 0=0:2 or last=:0, not {text!r}") from None
    return _piece(piece.strip()), (low, high)


def _values(listed: str | None) -> list[float | str]:
    """Numbers. Other text, such as a date or a level, is left for its column to read."""

    def value(text: str) -> float | str:
        try:
            return float(text)
        except ValueError:
            return text

    return [value(text) for text in names(listed) or ()]
