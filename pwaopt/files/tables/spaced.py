"""Tables with spaces between cells, where a name of two words or a blank shifts the columns."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pwaopt.core.errors import InputError
from pwaopt.files.tables.reading import or_skipping

_WORD = re.compile(r'"[^"]*"|[^ ]+')
_COMMENT_SIGN = re.compile(r"[#%;!/*]+")


@dataclass(frozen=True)
class Spacing:
    """The `lines` of a file and its `data` rows, which have values in `width` columns."""

    lines: list[str]
    data: pd.DataFrame
    width: int

    def names(self, row: pd.Series) -> list[str]:
        """The words of a row, without a sign that makes it a comment."""
        words = [word for word in row if word]
        is_counter = len(words) == self.width and self.data.iloc[:2, 0].tolist() == ["1", "2"]
        return words[1:] if _COMMENT_SIGN.fullmatch(words[0]) and not is_counter else words

    def fits(self, row: pd.Series) -> bool:
        """Whether the row has one word for each column."""
        return self.width <= len(self.names(row)) <= self._widths.max()

    def is_header(self, above: pd.DataFrame) -> bool:
        """Whether the first of the rows `above` the data surely names its columns."""
        row, *below = (row for _, row in above.iterrows())
        names, line = self.names(row), self.lines[above.index[0] - 1]
        if not self.fits(row) or len(names) > max(self.width, self._widths.median()):
            return False
        if _COMMENT_SIGN.match(row.iloc[0]):
            worded = [other for other in below if re.search(r"\w", "".join(other))]
            if re.search(r"\w{4}\.$", names[-1]) or not all(map(self.fits, worded)):
                return False
        # Among wide gaps, a single space may lie inside a name.
        spans = [word.span() for word in _WORD.finditer(line)][-len(names) :]
        gaps = [after[0] - before[1] for before, after in pairwise(spans)]
        return not (1 in gaps and max(gaps) > 2) or self._lines_up(spans)

    def check_rows(self, rows: pd.DataFrame) -> None:
        """A short row must show by its alignment that it lacks its last cells."""
        short = rows.index[(rows != "").sum(axis=1) < self.width]
        if bad := [row for row in short if not self._lines_up(self._spans(row))]:
            raise InputError(
                f"row {bad[0]} has fewer cells than the others, and spaces do not show which is "
                f"blank: write NA in its place{or_skipping(bad)}"
            )

    @cached_property
    def _widths(self) -> pd.Series:
        return (self.data != "").sum(axis=1)

    def _spans(self, row: int) -> list[tuple[int, int]]:
        return [word.span() for word in _WORD.finditer(self.lines[row - 1])]

    def _lines_up(self, spans: list[tuple[int, int]]) -> bool:
        """Whether no word lies under or over another column instead of its own."""
        fullest = self.data.index[int(self._widths.argmax())]
        starts, ends = np.array(self._spans(fullest)).T
        overlaps = [(starts < end) & (start < ends) for start, end in spans]
        return all(own[j] or not own.any() for j, own in enumerate(overlaps[: len(starts)]))
